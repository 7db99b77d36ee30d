import re
import shutil

import mlflow
import pandas as pd
import pytest
import yaml
from support import contents, edit, make

import fraudops


def client(workspace):
    uri = workspace.status()["tracking_uri"]
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    return mlflow.MlflowClient(uri, uri)


def runs(workspace):
    tracker = client(workspace)
    return tracker.search_runs([tracker.get_experiment_by_name("fraudops").experiment_id])


def test_each_pipeline_has_a_run_with_its_trials_nested(trained):
    every = runs(trained)
    parents = {r.info.run_name: r for r in every if "mlflow.parentRunId" not in r.data.tags}
    lock = yaml.safe_load((trained.layout.root / "dvc.lock").read_text())
    for entry in trained.results()["leaderboard"]:
        run = parents.pop(entry["pipeline"])
        assert run.data.metrics["test_ap"] == entry["test"]["ap"]["value"]
        assert run.data.params["data_hash"] == lock["stages"]["validate"]["outs"][0]["md5"]
        nested = [r for r in every if r.data.tags.get("mlflow.parentRunId") == run.info.run_id]
        assert len(nested) == (0 if entry["pipeline"] == "blend" else 2)
        files = {artifact.path for artifact in client(trained).list_artifacts(run.info.run_id)}
        assert files == {"report.html", "curves.svg"}
    assert not parents


def test_the_champion_loads_through_mlflow_and_takes_raw_rows(copied, future):
    client(copied)
    scored = mlflow.pyfunc.load_model("models:/fraudops@champion").predict(future)
    pd.testing.assert_frame_equal(scored, copied.score(future).reset_index(drop=True))


def test_a_model_taken_out_of_its_workspace_asks_for_its_history(
    trained, future, tmp_path, monkeypatch
):
    shutil.copytree(next((trained.layout.mlruns / "detectors").iterdir()), tmp_path / "model")
    with pytest.raises(fraudops.InputError, match="FRAUDOPS_WORKSPACE"):
        mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(future)
    monkeypatch.setenv("FRAUDOPS_WORKSPACE", str(trained.layout.root))
    assert len(mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(future)) == len(future)


def test_registering_again_after_an_interruption_adds_nothing(copied):
    before = len(runs(copied))
    (copied.layout.mlruns / "registry.json").unlink()  # the last thing that register writes
    copied.run()
    assert len(runs(copied)) == before
    assert len(client(copied).search_model_versions()) == 1
    assert copied.status()["champion"]["version"] == 1


def test_a_copy_leaves_the_original_alone_and_works_after_a_move(trained, copied, future, tmp_path):
    original = contents(trained.layout.root)
    edit(copied.layout.root / "params.yaml", pipelines=["gbdt"], seed=1)
    copied.run()
    assert contents(trained.layout.root) == original

    moved = fraudops.Workspace(copied.layout.root.rename(tmp_path / "moved"))
    assert moved.score(future).equals(trained.score(future))
    for alias, number in (("champion", 1), ("challenger", 2)):
        assert (
            client(moved)
            .get_model_version_by_alias("fraudops", alias)
            .source.startswith(str(moved.layout.root))
        )
        model = mlflow.pyfunc.load_model(f"models:/fraudops@{alias}")
        assert set(model.predict(future)["model_version"]) == {number}


def test_the_report_is_self_contained_and_keeps_users_text_as_text(tmp_path, past):
    name = "<script>$x^$</script>"
    table = past.assign(**{name: past["channel"].astype("str") + "<img src=x>"})
    workspace = make(tmp_path, table.drop(columns="channel"), trials=1)
    edit(tmp_path / "params.yaml", report={"segment": name})
    workspace.run()
    page = (tmp_path / "data/evaluate/report.html").read_text()
    assert not re.search(r"<script|<img|<link|href=\"[^#]", page)
    assert "online&lt;img src=x&gt;" in page
    for title in (
        "ROC",
        "Calibration",
        "Money against",
        "Search history",
        "Over time",
        "Confusion",
    ):
        assert title in page
