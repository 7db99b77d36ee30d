"""`fraudops up`, with the real Prefect and MLflow servers."""

import signal
import socket
import subprocess

import httpx
import pandas as pd
import pytest
from support import BIN, call, edit, eventually, free_ports, make

ELSEWHERE = {"Origin": "http://elsewhere.example"}


@pytest.fixture(scope="module")
def up(tmp_path_factory, past):
    workspace, ports = make(tmp_path_factory.mktemp("up"), past, ["gbdt", "ann"]), free_ports()
    edit(workspace.layout.root / "params.yaml", schedule={"monitor": "* * * * *"})
    options = [f"--prefect-port={ports[0]}", f"--mlflow-port={ports[1]}"]
    command = [BIN / "fraudops", "-C", workspace.layout.root, "up", *options]
    urls = f"http://127.0.0.1:{ports[0]}/api", f"http://127.0.0.1:{ports[1]}/api/2.0/mlflow"
    prefect, mlflow = (httpx.Client(base_url=url, timeout=60, trust_env=False) for url in urls)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, prefect, mlflow:
        try:
            assert str(ports[0]) in process.stdout.readline()
            client = {"PREFECT_API_URL": urls[0], "PREFECT_HOME": str(tmp_path_factory.mktemp("c"))}
            call("prefect", "deployment", "run", "train/fraudops", "--watch", env=client)
            yield workspace, prefect, mlflow
        finally:
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def test_a_deployment_gives_the_same_detector_with_a_task_for_each_stage(up, trained, future):
    workspace, prefect, _ = up
    pd.testing.assert_frame_equal(
        workspace.score(future, 1), trained.score(future), check_exact=True
    )
    tasks = prefect.post("task_runs/filter", json={"flows": {"name": {"any_": ["train"]}}}).json()
    by_name = {task["name"]: task for task in tasks}
    assert len(by_name) == 9
    assert by_name["train@ann"]["task_inputs"]["wait_for"]


def test_neither_server_answers_another_origin(up):
    _, prefect, mlflow = up
    search = {"url": "experiments/search", "json": {"max_results": 9}}
    assert "fraudops" in mlflow.post(**search).text
    assert mlflow.post(**search, headers=ELSEWHERE).status_code == 403
    assert "access-control-allow-origin" not in prefect.get("health", headers=ELSEWHERE).headers
    asking = ELSEWHERE | {"Access-Control-Request-Method": "POST"}
    assert prefect.options("flows/", headers=asking).is_client_error
    unasked = ELSEWHERE | {"Content-Type": "text/plain"}  # what a page may send without asking
    assert prefect.post("flows/", content='{"name": "planted"}', headers=unasked).is_client_error


def test_the_schedule_finds_decay_retrains_and_promotes_by_itself(up, decayed):
    workspace, prefect, mlflow = up
    edit(workspace.layout.root / "params.yaml", pipelines=["gbdt"])
    (inbox := workspace.layout.data / "inbox").mkdir(exist_ok=True)
    decayed.to_csv(inbox / "new.csv", index=False)

    def champion():
        alias = mlflow.get("registered-models/alias?name=fraudops&alias=champion")
        return alias.json()["model_version"]["version"]

    eventually(lambda: champion() == "2", seconds=400)
    assert workspace.status()["changes"][-1]["action"] == "gate"
    deployments = prefect.post("deployments/filter", json={}).json()
    crons = {s["schedule"]["cron"] for d in deployments for s in d["schedules"]}
    assert crons == {"* * * * *", "30 2 1 * *"}
