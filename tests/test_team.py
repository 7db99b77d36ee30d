"""A DVC remote, and team settings whose servers are missing."""

import os
import re
import shutil
import subprocess

import mlflow
import pytest
from support import BIN, call, contents, edit, free_ports, unpack

import fraudops


def dvc(root, *arguments):
    done = call("dvc", *arguments, cwd=root, env={"PATH": f"{BIN}:{os.defpath}"})
    return set(re.findall(r"Running stage '(.+)'", done.stdout + done.stderr))


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def commit(root):
    for command in (["init"], ["add", "."], ["commit", "-m", "."]):
        git(root, *command)


def test_in_git_an_experiment_leaves_the_champion_and_gc_the_first_commit(copied, tmp_path):
    root, registry = copied.layout.root, copied.layout.mlruns / "registry.json"
    dvc(root, "remote", "add", "--default", "team", tmp_path / "remote")
    dvc(root, "push")
    commit(root)
    before, first = registry.read_text(), (root / "data/metrics.json").read_text()

    dvc(root, "exp", "run", "--name=alone", "-S", "pipelines=[ann]", "-S", "policy.review_cost=9")
    assert registry.read_text() == before
    assert [experiment["name"] for experiment in copied.experiments()] == ["alone"]
    assert "alone" in call("dvc", "exp", "show", "--csv", cwd=root).stdout
    assert "money_saved" in call("dvc", "metrics", "diff", cwd=root).stdout
    commit(root)
    dvc(root, "push")
    dvc(root, "gc", "--all-commits", "--cloud", "--force")

    git(root, "clone", ".", "../clone")
    git(tmp_path / "clone", "checkout", "HEAD~1")
    dvc(tmp_path / "clone", "pull")
    assert (tmp_path / "clone/data/metrics.json").read_text() == first
    with pytest.raises(fraudops.InputError, match="fraudops share"):
        fraudops.Workspace(tmp_path / "clone").run()


def test_a_workspace_of_the_first_release_loses_no_scm_once_it_is_in_git(tmp_path):
    workspace = unpack("format-1.tar.xz", tmp_path)
    config = workspace.layout.root / ".dvc/config"
    workspace.status()
    assert "no_scm" in config.read_text()  # without which DVC wouldn't run here
    commit(workspace.layout.root)
    workspace.status()
    assert config.read_text().split() == [
        "[core]",
        *["analytics", "=", "false", "check_update", "=", "false"],
    ]


def test_a_workspace_starts_a_repository_only_where_git_does_not_keep_it(tmp_path, past):
    git(tmp_path, "init")
    (tmp_path / ".gitignore").write_text("/build/")
    for folder, own in (("kept/w", False), ("build/w", True)):
        fraudops.init(tmp_path / folder, past[:3000])
        assert (tmp_path / folder / ".git").exists() == own


def test_a_colleague_pulls_a_retraining_and_never_loses_their_ledger(copied, decayed, tmp_path):
    root, clone = copied.layout.root, fraudops.Workspace(tmp_path / "clone")
    edit(root / "params.yaml", pipelines=["gbdt"])
    for stage in ("resample", "train"):
        shutil.rmtree(root / "data" / stage / "ann")
    copied.ingest(decayed[:-300])
    assert copied.run()["champion"]["version"] == 2
    dvc(root, "remote", "add", "--default", "team", tmp_path / "remote")
    assert not (root / "data/shared").exists()
    copied.share()
    dvc(root, "push")
    commit(root)
    git(root, "clone", ".", "../clone")

    dvc(clone.layout.root, "pull")
    assert dvc(clone.layout.root, "repro") == {"plan", "register"}
    assert clone.score(decayed[-300:]).equals(copied.score(decayed[-300:]))
    uri = clone.status()["tracking_uri"]
    champion = mlflow.MlflowClient(uri, uri).get_model_version_by_alias("fraudops", "champion")
    assert int(champion.version) == 2

    shutil.rmtree(clone.layout.mlruns / "detectors")
    clone.adopt()
    assert len(clone.score(decayed[-5:], model=1)) == 5

    clone.ingest(decayed[-300:-200])
    copied.ingest(decayed[-200:])
    copied.share()
    shutil.copytree(root / "data/shared", clone.layout.data / "shared", dirs_exist_ok=True)
    before = contents(clone.layout.ledger)
    with pytest.raises(fraudops.InputError, match="fraudops adopt"):
        clone.run()
    with pytest.raises(fraudops.InputError, match="ledger and the one in data/shared"):
        clone.adopt()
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
