"""`fraudops up`: Prefect's server, the deployments and MLflow's UI, all on loopback.

A server that the team runs elsewhere is used, and not started.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException

from fraudops.config.layout import Layout
from fraudops.config.team import Team, with_driver
from fraudops.errors import FraudopsError, InputError
from fraudops.tracking import databases, store, updates

log = logging.getLogger(__name__)
_HOST = "127.0.0.1"
_STARTUP_SECONDS = 240


@dataclass(frozen=True)
class Services:
    prefect: str
    mlflow: str
    deployment: str
    layout: Layout
    processes: dict[str, subprocess.Popen[bytes]]

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise FraudopsError(f"{name} stopped. See {self.layout.local / name}.log.")

    def wait(self) -> None:
        """Block until interrupted, or until a service stops."""
        while True:
            self.check()
            time.sleep(0.5)

    def _await(self, ready: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _STARTUP_SECONDS
        while time.monotonic() < deadline:
            self.check()
            if ready():
                return
            time.sleep(0.3)
        raise FraudopsError(f"{what} didn't start. See the logs in {self.layout.local}.")


@contextmanager
def running(layout: Layout, prefect_port: int, mlflow_port: int) -> Iterator[Services]:
    team = layout.settings().team
    own = {"prefect": prefect_port} if team.prefect_database or not team.prefect else {}
    own |= {"mlflow": mlflow_port} if team.mlflow_database or not team.mlflow else {}
    _require_free({f"--{name}-port": port for name, port in own.items()})
    urls = {"prefect": str(team.prefect_api).removesuffix("/api"), "mlflow": str(team.mlflow)}
    urls |= {name: f"http://{_HOST}:{port}" for name, port in own.items()}
    services = Services(urls["prefect"], urls["mlflow"], f"train/{team.name}", layout, {})
    api = f"{services.prefect}/api"
    environment = os.environ | {
        "PREFECT_HOME": str(layout.local / "prefect"),
        "PREFECT_API_URL": api,
        "PREFECT_RUNNER_POLL_FREQUENCY": "3",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    for setting in ("mlflow_database", "prefect_database", "optuna_database"):
        if database := getattr(team, setting):
            databases.require(database, setting)
    if team.prefect_database:
        url = with_driver(team.prefect_database, "asyncpg")
        environment["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = url
    if "prefect" not in own and not _answers(f"{api}/health", elsewhere=True):
        raise FraudopsError(f"team.prefect: no Prefect server answers at {team.prefect}.")
    layout.local.mkdir(exist_ok=True)
    with ExitStack() as stack:

        def start(name: str, *arguments: str) -> None:
            output = stack.enter_context((layout.local / f"{name}.log").open("wb"))
            services.processes[name] = process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=layout.root,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            stack.callback(_stop, process)

        def start_server(name: str, *arguments: str) -> None:
            start(name, "-m", name, "server", *arguments, "--host", _HOST, "--port", f"{own[name]}")

        if "prefect" in own:
            start_server("prefect", "start")
        if "mlflow" in own:
            start_server("mlflow", *_mlflow_store(layout, team), "--workers", "1")
            services._await(lambda: _answers(f"{services.mlflow}/health"), "MLflow")
        try:
            updates.require_server(layout, team)
        except InputError as error:  # ingesting and monitoring can go on all the same
            log.warning("Training will be refused. %s", error)
        if "prefect" in own:
            services._await(lambda: _answers(f"{api}/health"), "Prefect")
        # A deployment outlives its runner, so that it exists doesn't show that this one serves it.
        start("deployments", "-u", "flows/deployments.py")
        said = layout.local / "deployments.log"
        services._await(lambda: b"being served" in said.read_bytes(), "The deployments")
        yield services


def _mlflow_store(layout: Layout, team: Team) -> list[str]:
    if team.mlflow_database:
        backend = ["--backend-store-uri", with_driver(team.mlflow_database)]
        return [*backend, "--artifacts-destination", str(layout.mlruns / "served")]
    from fraudops.tracking.mirror import Mirror

    Mirror(layout, team)  # makes the store, so that the server and a run don't both try to
    backend = ["--backend-store-uri", store.uri(layout), "--no-serve-artifacts"]
    return [*backend, "--default-artifact-root", store.artifacts(layout)]


def _answers(url: str, elsewhere: bool = False) -> bool:
    """Only a server elsewhere may lie behind the environment's proxy."""
    proxies = urllib.request.ProxyHandler(None if elsewhere else {})
    with (
        suppress(OSError, HTTPException),
        urllib.request.build_opener(proxies).open(url, timeout=5),
    ):
        return True
    return False


def _require_free(ports: dict[str, int]) -> None:
    with ExitStack() as held:
        for option, port in ports.items():
            try:
                held.enter_context(socket.create_server((_HOST, port)))
            except (OSError, OverflowError):
                raise InputError(
                    f"Port {port} is not free. Choose another with {option}."
                ) from None


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ask the process and its children to stop, then insist."""
    for request, patience in ((signal.SIGTERM, 15), (signal.SIGKILL, 5)):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, request)
            process.wait(patience)
