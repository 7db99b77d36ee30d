"""The Compose file's own commands, settings and health checks, as plain processes on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import mlflow
import psutil
import pytest
from replicas import HAPROXY
from support import BIN, call, edit, eventually, make, needs, records

import fraudops

INFRA = Path(__file__).parents[1] / "infra"
SECRETS = {"PGPASSWORD": "p@ss/word-of-this-test", "FRAUDOPS_API_KEY": "the-key-of-this-test"}
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


def compose(**variables):
    needs(shutil.which("docker-compose"), "docker-compose is not installed")
    command = ["docker-compose", "-f", INFRA / "compose.yaml", "config", "--format=json"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_file_is_valid_and_has_no_default_password_or_open_port():
    given = SECRETS | {"FRAUDOPS_WORKSPACE": "/w"}
    for service in json.loads(compose(**given).stdout)["services"].values():
        assert service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert not any(secret in str(service.get("command")) for secret in SECRETS.values())
    for name in given:
        refused = compose(**given | {name: ""})
        assert refused.returncode and name in refused.stderr


class Stack:
    """The services, with each container's host, port and folder replaced by one here."""

    def __init__(self, workspace, folder):
        self.workspace, self.folder = workspace, folder
        with ExitStack() as held:
            self.ports = {
                port: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for port in (5432, 5000, 4200, 8080, 8000, 8001, 8002)
            }
        (folder / "haproxy.cfg").write_text(self._here((INFRA / "haproxy.cfg").read_text()))
        text = self._here(compose(**SECRETS, FRAUDOPS_WORKSPACE="/w").stdout)
        text = text.replace("/opt/fraudops/infra", str(folder))
        text = re.sub("/artifacts|/home/fraudops", lambda m: f"{folder}{m[0]}", text)
        self.services = json.loads(text)["services"]
        self.environment = {name: v for name, v in os.environ.items() if name[:7] != "MLFLOW_"}
        self.environment |= {
            "PATH": f"{BIN}:{POSTGRES}:{os.defpath}:/usr/sbin",
            "HOME": str(folder),
        }

    def _here(self, text):
        hosts = r"0\.0\.0\.0|\b(postgres|mlflow|prefect|scorer-\d)(?=:\d{4})"
        ports = rf"\b({'|'.join(map(str, self.ports))})\b"
        return re.sub(ports, lambda m: str(self.ports[int(m[0])]), re.sub(hosts, "127.0.0.1", text))

    @contextmanager
    def started(self, name, command=None, **options):
        service = self.services[name]
        options = {"cwd": self.workspace.layout.root, "start_new_session": True} | options
        environment = self.environment | service.get("environment", {})
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                command or service["command"], env=environment, stdout=log, stderr=log, **options
            )
        service["process"] = process
        try:
            yield
        finally:
            for request in (signal.SIGINT, signal.SIGKILL):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, request)
                    process.wait(20 if name == "runner" else 3)  # it has its own to stop

    def healthy(self, name):
        service = self.services[name]
        assert service["process"].poll() is None, (self.folder / f"{name}.log").read_text()
        check = service["healthcheck"]["test"][1:]
        return not subprocess.run(check, env=self.environment, capture_output=True).returncode

    @contextmanager
    def postgres(self):
        """What the image's entry point does. PostgreSQL refuses to run as root."""
        given, port = self.services["postgres"]["environment"], self.ports[5432]
        user = {"user": "postgres"} if os.getuid() == 0 else {}
        with tempfile.TemporaryDirectory() as home:
            Path(home, "password").write_text(given["POSTGRES_PASSWORD"])
            if user:
                shutil.chown(home, "postgres")
            login = ["-U", given["POSTGRES_USER"], "--pwfile=password", "--auth=scram-sha-256"]
            initdb = [POSTGRES / "initdb", "--no-sync", "-E", "UTF8", *login, "db"]
            subprocess.run(initdb, cwd=home, check=True, **user)
            server = ["postgres", "-F", "-D", "db", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
            with self.started("postgres", server, cwd=home, **user):
                eventually(lambda: self.healthy("postgres"))
                psql = [POSTGRES / "psql", "-f", INFRA / "databases.sql", self.url("postgres")]
                subprocess.run(psql, env=SECRETS, check=True)
                yield

    def url(self, database):
        return f"postgresql://fraudops@127.0.0.1:{self.ports[5432]}/{database}"

    def count(self, database, table):
        psql = [POSTGRES / "psql", "-Atc", f"SELECT count(*) FROM {table}", self.url(database)]
        return int(subprocess.check_output(psql, env=SECRETS))


@pytest.fixture(scope="module")
def stack(tmp_path_factory, past):
    """After one run of the training deployment."""
    needs(POSTGRES, "PostgreSQL is not installed")
    workspace = make(tmp_path_factory.mktemp("workspace"), past[-7000:])
    edit(workspace.layout.root / "params.yaml", schedule={"monitor": None, "reoptimise": None})
    stack = Stack(workspace, tmp_path_factory.mktemp("stack"))
    # As docs/team.md has it, for commands on the host.
    edit(workspace.layout.root / "params.yaml", team={"decisions_database": stack.url("decisions")})
    stack.mlflow = f"http://127.0.0.1:{stack.ports[5000]}"
    with (
        pytest.MonkeyPatch.context() as host,
        stack.postgres(),
        stack.started("mlflow"),
        stack.started("prefect"),
    ):
        host.setenv("PGPASSWORD", SECRETS["PGPASSWORD"])
        eventually(lambda: stack.healthy("mlflow") and stack.healthy("prefect"), 240)
        with stack.started("runner"):
            eventually(lambda: stack.healthy("runner"))
            client = {"PREFECT_API_URL": f"http://127.0.0.1:{stack.ports[4200]}/api"}
            client["PREFECT_HOME"] = str(stack.folder / "client")
            call("prefect", "deployment", "run", "train/fraudops", "--watch", env=client)
            yield stack


def test_a_deployment_fills_the_databases_and_the_scorers_answer(stack, future):
    assert stack.count("optuna", "trials") == 2
    assert stack.count("mlflow", "runs") == 3
    assert stack.count("prefect", "flow_run WHERE state_type = 'COMPLETED'") == 1
    assert not (stack.workspace.layout.mlruns / "mlflow.db").exists()
    expected = stack.workspace.score(future[:1])["fraud_probability"].iloc[0]
    needs(HAPROXY, "HAProxy is not installed")
    with stack.started("scorer-1"), stack.started("scorer-2"), stack.started("proxy"):
        eventually(lambda: all(map(stack.healthy, ("scorer-1", "scorer-2", "proxy"))))
        answer = httpx.post(
            f"http://127.0.0.1:{stack.ports[8000]}/score",
            json=records(future[:1].drop(columns=["is_fraud", "label_time"], errors="ignore"))[0],
            headers={"Authorization": f"Bearer {SECRETS['FRAUDOPS_API_KEY']}"},
            trust_env=False,
        )
    assert answer.json()["fraud_probability"] == pytest.approx(expected, abs=1e-6)
    assert stack.count("decisions", "decisions") == 1
    for log in stack.folder.glob("*.log"):
        assert SECRETS["PGPASSWORD"] not in log.read_text()


def test_a_colleague_loads_the_champion_from_the_server(stack, future, monkeypatch):
    monkeypatch.setenv("FRAUDOPS_WORKSPACE", str(stack.workspace.layout.root))
    mlflow.set_tracking_uri(stack.mlflow)
    mlflow.set_registry_uri(stack.mlflow)
    try:
        scored = mlflow.pyfunc.load_model("models:/fraudops@champion").predict(future)
    finally:
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)
    assert scored.equals(stack.workspace.score(future).reset_index(drop=True))


def test_an_alias_moved_on_the_server_is_taken_up_by_the_runner(stack):
    workspace, root = stack.workspace, stack.workspace.layout.root
    edit(root / "pipelines/gbdt.yaml", space={"trees": 10})
    edit(root / "params.yaml", team={"mlflow": stack.mlflow}, retrain={"promotion": "manual"})
    assert workspace.run()["champion"]["version"] == 1
    client = mlflow.MlflowClient(stack.mlflow, stack.mlflow)
    client.set_registered_model_alias("fraudops", "champion", "2")
    eventually(lambda: workspace.status()["champion"]["version"] == 2)
    eventually(lambda: "challenger" not in client.get_registered_model("fraudops").aliases)


def test_a_restart_ends_the_runs_of_a_killed_runner_and_checks_go_on(stack):
    api = f"http://127.0.0.1:{stack.ports[4200]}/api"
    with httpx.Client(base_url=api, trust_env=False) as prefect:
        deployment = prefect.get("deployments/name/monitor/fraudops").json()["id"]

        def check():
            run = prefect.post(f"deployments/{deployment}/create_flow_run", json={}).json()["id"]
            return lambda: prefect.get(f"flow_runs/{run}").json()["state_type"]

        with stack.workspace.layout.writing():  # which keeps the check waiting
            killed = check()
            eventually(lambda: killed() == "RUNNING")
            up = psutil.Process(stack.services["runner"]["process"].pid)
            runner, *others = up.children(recursive=True)
            for process in others:  # the check is left behind, and can't report its own end
                process.suspend()
            for process in (up, runner):
                process.kill()
            with stack.started("runner"):
                eventually(lambda: killed() == "CRASHED")
                assert not [p for p in others if p.is_running() and p.status() != "zombie"]
                later = check()
                eventually(lambda: later() != "SCHEDULED")
                assert later() in ("PENDING", "RUNNING")


def test_another_workspace_must_take_a_name_of_its_own(stack, copied):
    edit(copied.layout.root / "params.yaml", team={"mlflow": stack.mlflow})
    with pytest.raises(fraudops.InputError, match=r"team\.name"):
        copied.run()
    edit(copied.layout.root / "params.yaml", team={"name": "other"})
    with copied.graph() as graph:
        assert {s.name for s in graph.stages if graph.run(s.name)} == {"plan", "register"}
    client = mlflow.MlflowClient(stack.mlflow, stack.mlflow)
    for name, workspace in (("fraudops", stack.workspace), ("other", copied)):
        champion = client.get_model_version_by_alias(name, "champion")
        assert champion.tags["digest"] == workspace.status()["champion"]["digest"]
