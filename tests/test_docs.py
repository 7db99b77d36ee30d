"""The commands of the README, the guide and the tutorial, with the real servers."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pandas as pd
import pytest
from support import BIN, edit, eventually, free_ports, needs

import fraudops

ROOT = Path(__file__).parents[1]
ELSEWHERE = {"Origin": "http://elsewhere.example"}


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@contextmanager
def shell(commands, folder):
    """With the environment activated. Whatever is left of it afterwards gets Ctrl-C."""
    path, home = f"{BIN}{os.pathsep}{os.environ['PATH']}", str(folder.parent / "prefect")
    with subprocess.Popen(
        ["bash", "-ec", commands],
        cwd=folder,
        env=os.environ | {"PATH": path, "PREFECT_HOME": home, "NO_PROXY": "127.0.0.1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
                process.communicate(timeout=60)
    assert process.returncode == 0


def run(commands, folder):
    with shell(commands, folder) as process:
        said = process.communicate(timeout=600)[0]
        assert process.returncode == 0, commands + said
    return said


def test_the_readme_leads_from_a_file_to_scores(tmp_path, past, future):
    past[-7000:].to_csv(tmp_path / "transactions.csv", index=False)
    future.drop(columns=["is_fraud", "label_time"]).to_csv(tmp_path / "new.csv", index=False)
    lines = "".join(blocks("README.md")).splitlines()
    first, *others = (line for line in lines if not line.startswith("make "))
    assert re.search(r"card_id +text +card .+\nmerchant_id +text +entity ", run(first, tmp_path))
    edit(tmp_path / "work/params.yaml", pipelines=["gbdt"], search={"trials": 1})
    said = run("\n".join(others), tmp_path)
    assert "gbdt: trial 1 of 1" in said  # progress, though there is no terminal
    assert Path(re.search(r"Report: +(.+)", said)[1]).is_file()
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["transaction_id"].tolist() == future["transaction_id"].tolist()


def test_the_guide_leads_from_an_export_to_a_live_scorer(tmp_path):
    needs(shutil.which("curl"), "curl is not installed")
    (port,) = free_ports(1)
    said = ""
    with ExitStack() as servers:
        for block in blocks("docs/guide.md"):
            block = re.sub(r"\b8000\b", str(port), block)
            if block.startswith("fraudops -C work serve"):  # in a terminal of its own
                output = servers.enter_context(shell(f"exec {block}", tmp_path)).stdout
                assert any("http://" in line for line in output)
            elif block != "fraudops -C work up\n":  # the tutorial's test runs those servers
                said += run(block, tmp_path)

    roles = re.search(r"```\n(column .*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)[1]
    assert roles in said
    assert re.search(r'"decision":"(review|decline)"', said)
    assert re.search(r"Added 0 transactions and [1-9]\d* labels", said)
    assert re.search(r"Cases waiting: [1-9]", said)
    assert json.loads((tmp_path / "verdict.json").read_text())["verdict"] == "ok"
    assert fraudops.Workspace(tmp_path / "restored").audit("t1")["label"] == 1


def test_the_tutorial_leads_to_a_promotion_and_back(tmp_path):
    needs(shutil.which("curl"), "curl is not installed")
    (folder := tmp_path / "week").mkdir()
    ports = dict(zip((8000, 4200, 5000), free_ports(3), strict=True))  # the one change to the text
    workspace, said = fraudops.Workspace(folder), ""

    with ExitStack() as servers:
        scorer, prefect, mlflow = (
            servers.enter_context(
                httpx.Client(base_url=f"http://127.0.0.1:{port}{api}", timeout=60, trust_env=False)
            )
            for port, api in zip(ports.values(), ("", "/api", "/api/2.0/mlflow"), strict=True)
        )
        for block in blocks("docs/tutorial.md"):
            block = re.sub(r"\b(8000|4200|5000)\b", lambda port: str(ports[int(port[0])]), block)
            if block.startswith(("fraudops serve", "fraudops up")):  # in a terminal of its own
                output = servers.enter_context(shell(f"exec {block}", folder)).stdout
                assert any("http://" in line for line in output)
                continue
            if block.startswith("fraudops rollback"):
                check_the_promotion(workspace, scorer, mlflow)
                promotion = workspace.status()["changes"][-1]
            said += run(block, folder)
        check_prefect(prefect)
        check_that_no_server_answers_another_origin(prefect, mlflow)
        runs = mlflow.post("runs/search", json={"experiment_ids": ["1"]}).json()["runs"]
    for port in ports.values():
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))

    assert "gbdt - baseline" in said
    assert "train@gbdt: up to date" in said  # after the costs changed
    settings = (run["data"]["params"] for run in runs if run["info"]["run_name"].endswith(": gbdt"))
    costs = [p["value"] for params in settings for p in params if p["key"] == "review_cost"]
    assert sorted(costs) == ["12.0", "12.0", "5.0"]
    assert "for lack of labels" in said
    assert json.loads((folder / "verdict.json").read_text())["verdict"] == "ok"
    assert re.search(r'"decision":"(review|decline)".*rolled back.*jewellery', said, re.DOTALL)
    status = workspace.status()
    assert status["changes"][-1]["action"] == "rollback"
    assert status["champion"]["version"] == promotion["previous"]
    assert "Version {previous} is live: version {champion} was".format(**promotion) in said
    check_that_the_command_learns_what_the_flow_did(workspace)


def check_the_promotion(workspace, scorer, mlflow):
    status = workspace.status()
    assert status["changes"][-1]["action"] == "gate"
    assert status["champion"]["data_hash"] != status["changes"][0]["data_hash"]
    version = status["champion"]["version"]
    alias = mlflow.get("registered-models/alias?name=fraudops&alias=champion").json()
    assert alias["model_version"]["version"] == str(version)
    eventually(lambda: scorer.get("health").json()["model_version"] == version)


def check_prefect(prefect):
    tasks = prefect.post("task_runs/filter", json={"flows": {"name": {"any_": ["train"]}}}).json()
    by_name = {task["name"]: task for task in tasks}
    assert len(by_name) == 9
    assert by_name["train@bayes"]["task_inputs"]["wait_for"]
    flows = prefect.post("flow_runs/filter", json={"sort": "START_TIME_ASC"}).json()
    scheduled, started, *_ = (flow for flow in flows if flow["state_type"] == "COMPLETED")
    assert scheduled["auto_scheduled"]
    assert started["parent_task_run_id"]  # the monitor asked for the retraining
    assert (scheduled["state_name"], scheduled["tags"][-1]) == ("Degraded", "degraded")
    pages = {a["key"]: a["data"] for a in prefect.post("artifacts/filter", json={}).json()}
    assert "| gbdt" in pages["leaderboard"]
    assert all(
        re.search(r"is live.*/runs/\w+/artifacts/report", page, re.S) for page in pages.values()
    )
    assert pages.keys() == {"leaderboard", "verdict"}
    deployments = prefect.post("deployments/filter", json={}).json()
    crons = {s["schedule"]["cron"] for d in deployments for s in d["schedules"]}
    fields = (f for d in deployments for f in d["parameter_openapi_schema"]["properties"].values())
    assert {bool(field.get("description")) for field in fields} == {True}
    assert crons == {"* * * * *", "30 2 1 * *"}


def check_that_no_server_answers_another_origin(prefect, mlflow):
    search = {"url": "experiments/search", "json": {"max_results": 9}}
    assert "fraudops" in mlflow.post(**search).text
    assert mlflow.post(**search, headers=ELSEWHERE).status_code == 403
    assert "access-control-allow-origin" not in prefect.get("health", headers=ELSEWHERE).headers
    asking = ELSEWHERE | {"Access-Control-Request-Method": "POST"}
    assert prefect.options("flows/", headers=asking).is_client_error
    unasked = ELSEWHERE | {"Content-Type": "text/plain"}  # what a page may send without asking
    assert prefect.post("flows/", content='{"name": "planted"}', headers=unasked).is_client_error


def check_that_the_command_learns_what_the_flow_did(workspace):
    def learnt(results):
        return {entry["pipeline"]: entry["digest"] for entry in results["leaderboard"]}

    by_flow = learnt(workspace.results())
    assert {"gbdt", "bayes"} <= by_flow.keys()
    for name in ("preprocess", "resample", "studies", "train", "evaluate"):
        shutil.rmtree(workspace.layout.data / name)
    assert learnt(workspace.run()) == by_flow
