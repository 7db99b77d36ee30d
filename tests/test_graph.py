"""One graph behind three doors, with the real DVC, Prefect and MLflow."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support import BIN, call, edit, eventually, make

import fraudops


def repro(workspace):
    """The stages that `dvc repro` ran."""
    done = call("dvc", "repro", cwd=workspace.layout.root)
    return set(re.findall(r"Running stage '(.+)'", done.stdout + done.stderr))


def run(workspace, **options):
    with workspace.graph(**options) as graph:
        return {stage.name for stage in graph.stages if graph.run(stage.name)}


ALWAYS = {"plan", "register"}


def test_dvc_repro_gives_the_same_detector_as_the_command(trained, past, future, tmp_path):
    workspace = make(tmp_path / "with space", past, ["gbdt", "ann"])
    assert len(repro(workspace)) == 9
    pd.testing.assert_frame_equal(workspace.score(future), trained.score(future), check_exact=True)
    assert repro(workspace) == run(workspace) == ALWAYS


def test_each_pipeline_is_finished_before_the_next_and_names_only_its_direct_needs(copied):
    with copied.graph("lstm,gbdt") as graph:  # params.yaml doesn't list lstm
        stages = [(stage.name, set(stage.after)) for stage in graph.stages]
    assert stages == [
        ("plan", set()),
        ("validate", {"plan"}),
        ("preprocess", {"validate"}),
        ("resample@lstm", {"preprocess"}),
        ("train@lstm", {"resample@lstm"}),
        ("resample@gbdt", {"preprocess"}),
        ("train@gbdt", {"resample@gbdt"}),
        ("evaluate", {"train@lstm", "train@gbdt"}),
        ("register", {"evaluate"}),
    ]


def test_editing_one_pipeline_reruns_it_and_what_follows(copied, future):
    assert run(copied) == ALWAYS
    champion = copied.score(future)
    edit(copied.layout.root / "pipelines/gbdt.yaml", resamplers=["undersample"])
    assert run(copied) == ALWAYS | {"resample@gbdt", "train@gbdt", "evaluate"}
    status = copied.status()
    assert (status["champion"]["version"], status["challenger"]["version"]) == (1, 2)
    assert copied.score(future).equals(champion)
    assert set(copied.score(future, model="challenger")["model_version"]) == {2}


OWN = """from sklearn.naive_bayes import GaussianNB
class Bayes(GaussianNB):
    def predict_proba(self, x):
        return super().predict_proba(x.clip(-{0}, {0}))
"""


def test_a_class_in_the_workspace_is_kept_with_its_detector_and_an_edit_retrains(copied, future):
    root, rows = copied.layout.root, future[:300]
    recipe = "model: estimator\nestimator: mine.Bayes\nspace: {var_smoothing: 0.1}"
    (root / "pipelines/bayes.yaml").write_text(recipe)
    edit(root / "params.yaml", pipelines=["bayes"])
    with pytest.raises(fraudops.InputError, match=r"bayes\.yaml.*No module named 'mine'"):
        copied.run()
    (root / "mine.py").write_text(OWN.format(3))
    copied.run()
    before = copied.score(rows, model=2)

    (root / "mine.py").write_text(OWN.format(1))
    assert repro(copied) == ALWAYS | {"train@bayes", "evaluate"}
    (root / "mine.py").unlink()
    assert copied.score(rows, model=2).equals(before)
    after = copied.score(rows, model=3)["fraud_probability"]
    assert not after.equals(before["fraud_probability"])

    rows.to_parquet(root / "rows.parquet")
    out = root / "scores.parquet"
    call("fraudops", "-C", root, "score", root / "rows.parquet", "-o", out, "--model=2")
    assert pd.read_parquet(out)["fraud_probability"].tolist() == list(before["fraud_probability"])


def test_changed_code_reruns_only_the_stages_behind_it(copied, tmp_path):
    package = tmp_path / "site" / "fraudops"
    shutil.copytree(Path(fraudops.__file__).parent, package)
    with (package / "models/gbdt.py").open("a") as source:
        source.write("\nCHANGED = True\n")
    env = {"PYTHONPATH": str(package.parent)}
    said = call("fraudops", "-C", copied.layout.root, "run", env=env).stderr
    assert set(re.findall(r"(\S+): [\d.]+ s", said)) == ALWAYS | {"train@gbdt", "evaluate"}


def test_the_pipelines_option_holds_for_one_run_and_a_failure_costs_only_itself(copied):
    recipes = {
        "logistic": "model: estimator\nestimator: sklearn.linear_model.LogisticRegression",
        "broken": "model: estimator\nestimator: sklearn.svm.SVC\nspace: {no_such: 1}",
    }
    for name, recipe in recipes.items():
        (copied.layout.root / f"pipelines/{name}.yaml").write_text(recipe)
    results = copied.run(pipelines="broken,logistic,gbdt")
    assert {entry["pipeline"] for entry in results["leaderboard"]} - {"blend"} == {
        "logistic",
        "gbdt",
    }
    assert "no_such" in results["not_trained"]["broken"]["reason"]
    assert run(copied) == ALWAYS | {"evaluate"}
    assert copied.status()["challenger"] is None


def test_a_spent_budget_still_gives_a_detector_and_is_not_mistaken_for_a_full_run(copied):
    results = copied.run(budget="1s")
    assert [entry["pipeline"] for entry in results["leaderboard"]] == ["gbdt"]
    assert results["not_trained"]["ann"]["status"] == "skipped"
    with copied.graph() as graph:
        graph.run("plan")
    stale = json.loads(call("dvc", "status", "--json", cwd=copied.layout.root).stdout)
    assert {"train@gbdt", "train@ann"} <= stale.keys()


def test_a_stage_that_the_user_adds_runs_too(copied):
    mine = {
        "cmd": "cp data/metrics.json kept.json",
        "deps": ["data/metrics.json"],
        "outs": ["kept.json"],
    }
    edit(copied.layout.root / "dvc.yaml", stages={"mine": mine})
    assert run(copied) == ALWAYS | {"mine"}
    assert json.loads((copied.layout.root / "kept.json").read_text())["ap"] > 0.3


def test_settings_edited_during_a_run_are_not_recorded_as_done(copied):
    edit(copied.layout.root / "params.yaml", seed=1)
    with copied.graph() as graph:
        edit(copied.layout.root / "params.yaml", seed=2)
        with pytest.raises(fraudops.InputError, match="changed during the run"):
            graph.run("preprocess")
    with copied.graph() as graph:
        assert graph.run("preprocess")


def test_a_second_writer_is_told_who_holds_the_workspace_and_readers_go_on(copied):
    with copied.layout.writing():
        refused = call("fraudops", "-C", copied.layout.root, "run", code=1)
        status = call("fraudops", "-C", copied.layout.root, "status", "--json")
    assert f"Process {os.getpid()} is writing" in refused.stderr
    assert json.loads(status.stdout)["champion"]["version"] == 1


def test_a_check_waits_for_the_writer_and_dvc_does_not_break_in(copied):
    root = copied.layout.root
    with copied.graph() as graph:
        # Not as our child, which would be refused: a writer may be waiting for its children.
        command = ["setsid", "--fork", BIN / "fraudops", "-C", root, "monitor"]
        check = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "Unable to acquire lock" in call("dvc", "repro", cwd=root, code=255).stderr
        assert graph.run("plan")
        assert f"Waiting for process {os.getpid()}" in check.stderr.readline()
    assert json.loads(check.communicate(timeout=120)[0])["verdict"] == "ok"


def test_a_run_between_two_stages_of_dvc_is_refused_and_dvc_goes_on(copied):
    root = copied.layout.root
    pause = "touch paused; while [ -e paused ]; do sleep 0.1; done"
    stages = {"pause": {"cmd": f"{pause}; touch done", "deps": ["data/plan"], "outs": ["done"]}}
    register = {
        "cmd": "${stage} register",
        "always_changed": True,
        "deps": ["data/evaluate", "done"],
    }
    edit(root / "dvc.yaml", stages=stages | {"register": register})
    with subprocess.Popen([BIN / "dvc", "repro", "--quiet"], cwd=root) as dvc:
        try:
            eventually((root / "paused").exists)
            with pytest.raises(fraudops.FraudopsError, match=f"Process {dvc.pid} is writing"):
                copied.run()
        finally:
            (root / "paused").unlink(missing_ok=True)
    assert dvc.returncode == 0
    assert run(copied) == ALWAYS
