"""A DVC remote, and team settings whose servers are missing."""

import os
import re
import shutil
import subprocess

import mlflow
import pytest
from support import BIN, call, contents, edit, free_ports

import fraudops


def dvc(root, *arguments):
    done = call("dvc", *arguments, cwd=root, env={"PATH": f"{BIN}:{os.defpath}"})
    return set(re.findall(r"Running stage '(.+)'", done.stdout + done.stderr))


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def test_a_colleague_pulls_a_retraining_and_never_loses_their_ledger(copied, decayed, tmp_path):
    root, clone = copied.layout.root, fraudops.Workspace(tmp_path / "clone")
    edit(root / "params.yaml", pipelines=["gbdt"])
    for stage in ("resample", "train"):
        shutil.rmtree(root / "data" / stage / "ann")
    copied.ingest(decayed[:-300])
    assert copied.run()["champion"]["version"] == 2
    dvc(root, "remote", "add", "--default", "team", tmp_path / "remote")
    dvc(root, "push")
    for command in (["init"], ["add", "."], ["commit", "-m", "."], ["clone", ".", "../clone"]):
        git(root, *command)

    dvc(clone.layout.root, "pull")
    assert dvc(clone.layout.root, "repro") == {"plan", "register"}
    assert clone.score(decayed[-300:]).equals(copied.score(decayed[-300:]))
    uri = clone.status()["tracking_uri"]
    champion = mlflow.MlflowClient(uri, uri).get_model_version_by_alias("fraudops", "champion")
    assert int(champion.version) == 2

    shutil.rmtree(clone.layout.mlruns / "detectors")
    clone.stage("register")
    assert len(clone.score(decayed[-5:], model=1)) == 5

    clone.ingest(decayed[-300:-200])
    copied.ingest(decayed[-200:])
    copied.stage("register")
    shutil.copytree(root / "data/shared", clone.layout.data / "shared", dirs_exist_ok=True)
    before = contents(clone.layout.ledger)
    with pytest.raises(fraudops.InputError, match="ledger and the one in data/shared"):
        clone.run()
    assert contents(clone.layout.ledger) == before

    dead = f"127.0.0.1:{free_ports()[0]}"
    edit(root / "params.yaml", team={"mlflow": f"http://{dead}"})
    with pytest.raises(fraudops.FraudopsError, match=r"team\.mlflow.*refused"):
        copied.run()
    assert copied.rollback()["champion"]["version"] == 1
    assert set(copied.score(decayed[-5:])["model_version"]) == {1}
    edit(root / "params.yaml", team={"optuna_database": f"postgresql://{dead}/optuna"})
    with pytest.raises(fraudops.FraudopsError, match=r"team\.optuna_database.*refused"):
        copied.run()


@pytest.mark.parametrize(
    "team",
    [
        {"mlflow": "http://me:secret@127.0.0.1:1"},
        {"optuna_database": "postgresql://me:secret/x@127.0.0.1:1/optuna"},
        {"prefect_database": "postgresql://127.0.0.1:1/prefect?password=secret"},
    ],
)
def test_a_password_in_the_settings_is_refused_and_not_repeated(trained, team, tmp_path):
    shutil.copy(trained.layout.root / "params.yaml", tmp_path)
    edit(tmp_path / "params.yaml", team=team)
    with pytest.raises(fraudops.InputError, match="password") as refused:
        fraudops.Workspace(tmp_path).status()
    assert "secret" not in str(refused.value)
