"""`fraudops up`: Prefect's server, the deployments and MLflow's UI, all on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError, InputError
from fraudops.tracking import store

_HOST = "127.0.0.1"
_STARTUP_SECONDS = 240
_DEPLOYMENT = "train/fraudops"


@dataclass(frozen=True)
class Services:
    prefect: str
    mlflow: str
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

    def _await(self, url: str) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + _STARTUP_SECONDS
        while time.monotonic() < deadline:
            self.check()
            with suppress(OSError), direct.open(url, timeout=5):
                return
            time.sleep(0.3)
        raise FraudopsError(f"{url} didn't answer. See the logs in {self.layout.local}.")


@contextmanager
def running(layout: Layout, prefect_port: int, mlflow_port: int) -> Iterator[Services]:
    _require_free({"--prefect-port": prefect_port, "--mlflow-port": mlflow_port})
    layout.local.mkdir(exist_ok=True)
    services = Services(
        f"http://{_HOST}:{prefect_port}", f"http://{_HOST}:{mlflow_port}", layout, {}
    )
    environment = os.environ | {
        "PREFECT_HOME": str(layout.local / "prefect"),
        "PREFECT_API_URL": f"{services.prefect}/api",
        "PREFECT_RUNNER_POLL_FREQUENCY": "3",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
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

        start(
            "prefect",
            "-m",
            "prefect",
            "server",
            "start",
            "--host",
            _HOST,
            "--port",
            f"{prefect_port}",
        )
        from fraudops.tracking.mirror import Mirror

        Mirror(layout)  # makes the store, so that the server and a run don't both try to
        locations = ["--backend-store-uri", store.uri(layout), "--no-serve-artifacts"]
        locations += ["--default-artifact-root", store.artifacts(layout)]
        address = ["--host", _HOST, "--port", f"{mlflow_port}", "--workers", "1"]
        start("mlflow", "-m", "mlflow", "server", *locations, *address)
        services._await(f"{services.prefect}/api/health")
        start("deployments", "flows/deployments.py")
        services._await(f"{services.prefect}/api/deployments/name/{_DEPLOYMENT}")
        services._await(f"{services.mlflow}/health")
        yield services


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
