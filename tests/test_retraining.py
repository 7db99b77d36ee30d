"""From decay to a new champion and back."""

import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
from support import call, contents, edit, make_small

import fraudops
from fraudops.config.layout import read_json
from fraudops.monitoring import gate


@pytest.fixture(scope="module")
def retrained(trained, decayed, tmp_path_factory):
    """After `monitor --retrain` with manual promotion, and without a column that was there."""
    root = shutil.copytree(trained.layout.root, tmp_path_factory.mktemp("r") / "w", symlinks=True)
    edit(root / "params.yaml", retrain={"promotion": "manual"}, pipelines=["gbdt"])
    workspace = fraudops.Workspace(root)
    workspace.ingest(decayed[:-300])
    return workspace, workspace.monitor(retrain=True)


@pytest.fixture
def waiting(retrained, tmp_path):
    shutil.copytree(retrained[0].layout.root, tmp_path / "w", symlinks=True)
    return fraudops.Workspace(tmp_path / "w")


def alias(workspace, name):
    uri = workspace.status()["tracking_uri"]
    return int(mlflow.MlflowClient(uri, uri).get_model_version_by_alias("fraudops", name).version)


def test_decay_starts_a_warm_search_that_weighs_recent_rows(retrained, trained):
    workspace, result = retrained
    assert (result["verdict"], result["retrain"]["done"]) == ("degraded", True)
    old, new = (read_json(w.layout.data / "train/gbdt/result.json") for w in (trained, workspace))
    assert new["trials"][0]["params"] == old["params"]
    assert new["params"]["half_life"]
    assert "better beyond chance" in result["live"]
    assert "waits for `fraudops promote`" in result["live"]


def test_the_gate_judges_on_rows_that_neither_trained_on(retrained):
    workspace, result = retrained
    (part,) = workspace.layout.data.glob("snapshot/0*")
    time = pd.read_parquet(part / "transactions.parquet")["time"]
    learnt = np.flatnonzero(~pd.read_parquet(part / "facts.parquet")["unfit"])
    judgement = read_json(workspace.layout.mlruns / "registry.json")["judgement"]
    mature = time <= time.max() - pd.Timedelta("7D")
    assert 30 <= judgement["frauds"] < judgement["rows"] <= (mature[learnt.max() + 1 :]).sum()
    assert result["challenger"]["trained_through"] == time[learnt.max()].value // 1000


def test_a_better_challenger_waits_until_the_rules_fit_it(waiting):
    layout = waiting.layout
    edit(layout.root / "params.yaml", retrain={"promotion": "automatic"})
    layout.rules.write_text("- {name: gone, when: client.count_1h > 5, then: review}")
    assert gate.decide(layout, layout.settings()).champion == 1
    layout.rules.write_text("")
    assert gate.decide(layout, layout.settings()).champion == 2


def test_the_cooldown_holds_and_a_second_run_does_nothing(waiting, decayed):
    with waiting.graph() as graph:
        assert {stage.name for stage in graph.stages if graph.run(stage.name)} == {
            "plan",
            "register",
        }
    assert "no fraud has matured" in waiting.monitor()["retrain"]["reason"]
    waiting.ingest(decayed)
    assert "cooldown" in waiting.monitor(retrain=True)["retrain"]["reason"]
    edit(waiting.layout.root / "params.yaml", retrain={"cooldown": "1d"})
    assert waiting.monitor()["retrain"]["due"]


def test_a_rollback_is_at_once_recorded_and_respected_by_the_gate(waiting, decayed):
    root, rows = waiting.layout.root, decayed[-50:]
    edit(root / "params.yaml", retrain={"promotion": "automatic"})
    assert waiting.monitor()["model_version"] == alias(waiting, "champion") == 2
    with waiting.layout.writing():  # as during a training run
        assert "version 2 was rolled back" in call("fraudops", "-C", root, "rollback").stdout
    assert set(waiting.score(rows)["model_version"]) == {alias(waiting, "champion")} == {1}
    assert waiting.monitor()["model_version"] == 1
    with pytest.raises(fraudops.InputError, match="no earlier champion"):
        waiting.rollback()
    status = waiting.promote()
    changes = status["changes"]
    assert [c["action"] for c in changes] == ["first", "gate", "rollback", "promote"]
    assert changes[1]["evidence"]["gains"]["ap"]["gain"] > 0
    assert changes[1]["data_hash"] == status["champion"]["data_hash"] == status["data_hash"]


def test_a_worse_detector_from_the_same_data_is_judged_on_validation_and_needs_force(copied):
    recipe = (
        "model: estimator\nestimator: sklearn.tree.DecisionTreeClassifier\nspace: {max_depth: 1}"
    )
    (copied.layout.root / "pipelines/stump.yaml").write_text(recipe)
    live = copied.run(pipelines="stump")["live"]
    assert live.startswith("Version 1 is live")
    assert "worse beyond chance" in live
    assert "validation rows" in live
    with pytest.raises(fraudops.InputError, match="--force"):
        copied.promote()
    assert copied.promote(force=True)["champion"]["version"] == 2


def test_a_leaking_column_that_stops_coming_does_not_become_a_feature(tmp_path, past, future):
    workspace = make_small(tmp_path, past[:6000].assign(outcome=past["is_fraud"] * 2), trials=1)
    assert "gives the label away" in workspace.run()["left_out"]["outcome"]
    workspace.ingest(past[6000:9000])
    assert "came without it" in workspace.run()["left_out"]["outcome"]


def test_replay_shows_that_retraining_pays_and_changes_nothing(tmp_path, past, decayed):
    workspace = make_small(tmp_path, pd.concat([past[-9000:], decayed]), trials=1)
    before = contents(workspace.layout.ledger)
    result = workspace.replay(start=str(decayed["time"].min().date() + pd.Timedelta("4D")))
    never, weekly, triggered = result["strategies"].values()
    assert never["retrains"] == []
    assert weekly["retrains"] == list(np.arange(7, result["days"], 7))
    assert result["verdicts"][triggered["retrains"][0] - 1] != "ok"
    assert triggered["metrics"]["gain"]["value"] > 0
    assert "Gain over never" in (workspace.layout.monitor / "replay.svg").read_text()
    assert contents(workspace.layout.ledger) == before
    assert workspace.status()["champion"] is None
