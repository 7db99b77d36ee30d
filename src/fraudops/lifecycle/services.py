"""`fraudops up`: Prefect's server, the deployments, MLflow's UI and the desk, all on loopback.

A server that the team runs elsewhere is used, and not started. Monitoring goes on without MLflow.
"""

import logging
import os
import socket
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException

from fraudops.config import git
from fraudops.config.layout import Layout
from fraudops.config.team import Team, with_driver
from fraudops.errors import FraudopsError, InputError
from fraudops.lifecycle import watch
from fraudops.lifecycle.processes import Processes, supervising
from fraudops.tracking import databases, store, updates

log = logging.getLogger(__name__)
_HOST = "127.0.0.1"
_STARTUP_SECONDS = 240
_DESK_PORT = 8100
_POLL_SECONDS, _RETRY_SECONDS = 2, 15  # between looks at MLflow's aliases


@dataclass(frozen=True)
class Services:
    """The servers' addresses, and the name of the training deployment."""

    prefect: str
    mlflow: str
    desk: str
    deployment: str
    layout: Layout
    processes: Processes

    @property
    def runs(self) -> str:
        """The address of the workspace's runs in MLflow's UI."""
        experiment = store.SyncState.load(self.layout, self.layout.settings().team).experiment
        page = f"/#/experiments/{experiment}/runs?workflowType=machine_learning"
        return self.mlflow + page if experiment else self.mlflow

    def check(self) -> None:
        """Raise if the flows can no longer run."""
        for name in ("prefect", "deployments"):
            if message := self.processes.stopped(name):
                raise FraudopsError(message)

    def wait(self) -> None:
        """Block until interrupted, or until the flows can no longer run."""
        told = set()
        while True:
            self.check()
            for name in ("mlflow", "desk"):
                if name not in told and (message := self.processes.stopped(name)):
                    log.warning("%s The flows go on without its pages.", message)
                    told.add(name)
            time.sleep(0.5)

    def wait_until(self, ready: Callable[[], object], what: str) -> None:
        """Poll until `ready`. Raise if that takes too long, or if the flows can no longer run."""
        deadline = time.monotonic() + _STARTUP_SECONDS
        while time.monotonic() < deadline:
            self.check()
            if ready():
                return
            time.sleep(0.3)
        raise FraudopsError(f"{what} didn't start. See the logs in {self.layout.local}.")


@contextmanager
def running(
    layout: Layout, prefect_port: int, mlflow_port: int, desk_port: int | None
) -> Iterator[Services]:
    """Start the servers that the team doesn't run elsewhere, and stop them at the end.

    Yields:
        The services, once the deployments are being served.
    """
    team = layout.settings().team
    own = {}  # the ports of the servers to start here
    if team.prefect_database or not team.prefect:
        own["prefect"] = prefect_port
    if team.mlflow_database or not team.mlflow:
        own["mlflow"] = mlflow_port
    urls = {"prefect": str(team.prefect_api).removesuffix("/api"), "mlflow": str(team.mlflow)}
    urls |= {name: f"http://{_HOST}:{port}" for name, port in own.items()}
    api = f"{urls['prefect']}/api"
    environment = {"FRAUDOPS_MLFLOW_UI": urls["mlflow"], **os.environ} | {
        "PREFECT_HOME": str(layout.local / "prefect"),
        "PREFECT_API_URL": api,
        "PREFECT_RUNNER_POLL_FREQUENCY": "3",
    }
    for setting in ("prefect_database", "optuna_database"):
        if database := getattr(team, setting):
            databases.require(database, setting)
    if team.prefect_database:
        url = with_driver(team.prefect_database, "asyncpg")
        environment["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = url
    if "prefect" not in own and not _responds(f"{api}/health", elsewhere=True):
        raise FraudopsError(f"team.prefect: no Prefect server answers at {team.prefect}.")
    git.remove_no_scm(layout.root)
    with supervising(layout) as processes:
        desk_port = desk_port or _port_for_desk(list(own.values()))
        own["desk"] = desk_port
        _require_free({f"--{name}-port": port for name, port in own.items()})
        desk = f"http://{_HOST}:{desk_port}"
        services = Services(
            urls["prefect"], urls["mlflow"], desk, f"train/{team.name}", layout, processes
        )
        processes.start("desk", ["-m", "fraudops", "desk", f"--port={desk_port}"], environment)
        if "prefect" in own:
            address = ["--host", _HOST, "--port", str(prefect_port)]
            processes.start("prefect", ["-m", "prefect", "server", "start", *address], environment)
        try:
            if "mlflow" in own:
                _start_mlflow(services, team, mlflow_port)
            updates.require_server(layout, team)
            updates.open_store(layout, team)
        except FraudopsError as error:
            log.warning("Ingesting and monitoring go on without MLflow. %s", error)
        if "prefect" in own:
            services.wait_until(lambda: _responds(f"{api}/health"), "Prefect")
        _start_deployments(services, team, environment)
        services.wait_until(
            lambda: processes.stopped("desk") or _responds(f"{desk}/name"), "The desk"
        )
        with _following_mlflow(layout):
            yield services


def _start_mlflow(services: Services, team: Team, port: int) -> None:
    layout, processes = services.layout, services.processes
    if team.mlflow_database:
        databases.require(team.mlflow_database, "mlflow_database")
        options = ["--backend-store-uri", with_driver(team.mlflow_database)]
        options += ["--artifacts-destination", str(layout.mlruns / "served")]
    elif updates.open_store(layout, team):  # which makes it, or the server and a run would both try
        options = ["--backend-store-uri", store.uri(layout), "--no-serve-artifacts"]
        options += ["--default-artifact-root", store.artifacts(layout)]
    else:
        raise FraudopsError("Its store can't be used.")
    options += ["--host", _HOST, "--port", str(port), "--workers", "1"]
    options += ["--uvicorn-opts=--no-access-log"]  # our own looks would fill it
    settings = {
        "MLFLOW_ENABLE_AI_GATEWAY": "false",  # a proxy to language models, which nothing here uses
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "QueuePool",
    }
    processes.start("mlflow", ["-m", "mlflow", "server", *options], os.environ | settings)
    health = f"{services.mlflow}/health"
    services.wait_until(lambda: processes.stopped("mlflow") or _responds(health), "MLflow")
    if message := processes.stopped("mlflow"):
        raise FraudopsError(message)


def _start_deployments(services: Services, team: Team, environment: dict[str, str]) -> None:
    processes = services.processes
    processes.start("orphans", ["-m", "fraudops.lifecycle.orphans", team.name], environment)
    if processes.started["orphans"].wait():
        raise FraudopsError(f"Can't end the runs that were left: {processes.stopped('orphans')}")
    # A deployment outlives its runner, so that it exists doesn't show that this one serves it.
    processes.start("deployments", ["-u", "flows/deployments.py"], environment)
    output = services.layout.local / "deployments.log"
    services.wait_until(lambda: b"being served" in output.read_bytes(), "The deployments")


@contextmanager
def _following_mlflow(layout: Layout) -> Iterator[None]:
    """Take up, from a thread, the aliases that people move."""
    stopping = threading.Event()

    def follow() -> None:
        reached = True
        while not stopping.wait(_POLL_SECONDS if reached else _RETRY_SECONDS):
            try:
                reached = watch.follow_mlflow(layout)
            except Exception as error:  # params.yaml may be half edited
                log.warning("Can't follow MLflow's aliases for now: %s", error)
                reached = False

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_RETRY_SECONDS)


def _responds(url: str, elsewhere: bool = False) -> bool:
    """Whether a GET succeeds. Only a server `elsewhere` may lie behind the environment's proxy."""
    proxies = urllib.request.ProxyHandler(None if elsewhere else {})
    with (
        suppress(OSError, HTTPException),
        urllib.request.build_opener(proxies).open(url, timeout=5),
    ):
        return True
    return False


def _port_for_desk(reserved: list[int]) -> int:
    """The usual one or, if another workspace's desk has that, any that is free."""
    if _DESK_PORT not in reserved:
        with suppress(OSError), socket.create_server((_HOST, _DESK_PORT)):
            return _DESK_PORT
    with socket.create_server((_HOST, 0)) as free:
        return free.getsockname()[1]


def _require_free(ports: dict[str, int]) -> None:
    with ExitStack() as held:
        for option, port in ports.items():
            try:
                held.enter_context(socket.create_server((_HOST, port)))
            except OSError, OverflowError:
                raise InputError(
                    f"Port {port} is not free. Choose another with {option}."
                ) from None
