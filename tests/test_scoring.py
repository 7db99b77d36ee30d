import re
import sys

import numpy as np
import pandas as pd
import pytest
from support import call, contents, edit, make

from fraudops import InputError
from fraudops.detector.detector import Detector
from fraudops.tuning.dataset import Dataset


def probabilities(workspace, table):
    return workspace.score(table)["fraud_probability"]


def test_the_command_writes_one_row_per_row_and_changes_nothing(trained, future, tmp_path):
    shuffled = future.drop_duplicates("time").sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "in.csv", index=False)
    before = contents(trained.layout.root)
    call("fraudops", "-C", trained.layout.root, "score", "in.csv", "-o", "out.csv", cwd=tmp_path)
    out = pd.read_csv(tmp_path / "out.csv")
    assert list(out) == [
        "transaction_id",
        "fraud_probability",
        "decision",
        "model_version",
        "reasons",
        "cause",
        "rules",
        "policy_version",
        "expected_saving",
    ]
    assert list(out["transaction_id"]) == list(shuffled["transaction_id"])
    in_order = probabilities(trained, shuffled.sort_index())
    np.testing.assert_allclose(out["fraud_probability"], in_order[shuffled.index], atol=1e-9)
    assert set(out["model_version"]) == {1}
    assert contents(trained.layout.root) == before


def test_scoring_loads_none_of_the_training_stack(trained, future, tmp_path):
    future.to_parquet(tmp_path / "in.parquet")
    code = "import fraudops, sys; fraudops.Workspace().score(sys.argv[1]); print(*sys.modules)"
    done = call(sys.executable, "-c", code, tmp_path / "in.parquet", cwd=trained.layout.root)
    heavy = {"prefect", "dvc", "optuna", "great_expectations", "mlflow", "tensorflow"}
    assert not heavy & set(done.stdout.split())


@pytest.mark.parametrize("seed", range(4))
def test_no_score_changes_with_later_rows_or_labels_not_yet_known(trained, future, seed):
    rng = np.random.default_rng(seed)
    now = future["time"].iloc[rng.integers(len(future) // 2, len(future))]
    changed, later, young = future.copy(), future["time"] > now, future["label_time"] >= now
    if seed % 2:  # a time that only repeats the payment's is none
        changed["label_time"], young = future["time"], future["time"] >= now - pd.Timedelta("7D")
    honest = probabilities(trained, changed)[~later]
    changed.loc[later, "amount"] *= 100
    changed.loc[young, "is_fraud"] = 1 - changed.loc[young, "is_fraud"]
    np.testing.assert_allclose(probabilities(trained, changed)[~later], honest, atol=1e-12)
    np.testing.assert_allclose(probabilities(trained, changed[~later]), honest, atol=1e-12)


def test_labels_in_the_file_become_history_at_their_own_times_or_after_the_delay(trained, future):
    unlabelled = probabilities(trained, future.drop(columns="is_fraud"))
    early, undated = (
        future["time"][probabilities(trained, table) != unlabelled].min()
        for table in (future, future.drop(columns="label_time"))
    )
    assert future["label_time"].min() < early < future["time"].min() + pd.Timedelta("7D") < undated


@pytest.mark.parametrize("dropped", [[], ["transaction_id"]])
def test_ledger_rows_that_went_through_32_bit_floats_count_once(trained, past, dropped):
    rows = past[-1500:].drop(columns=dropped)
    pd.testing.assert_frame_equal(
        trained.score(rows.astype({"amount": "float32"})), trained.score(rows)
    )


def test_a_row_that_is_in_the_file_twice_counts_once(trained, future):
    twice = pd.concat([future[:600], future[300:900]])
    pd.testing.assert_frame_equal(
        trained.score(twice), trained.score(future[:900]).loc[twice.index]
    )


def test_the_budget_counts_across_calls_and_a_payment_only_once(copied, future):
    edit(copied.layout.root / "params.yaml", policy={"alert_budget": 3})
    halves = [copied.score(half) for half in (future[::2], future[1::2], future[::2])]
    reviewed = pd.concat(halves[:2])["decision"] == "review"
    assert reviewed.groupby(future["time"].dt.date).sum().max() == 3
    again = pd.concat(halves[1:])["decision"] == "review"
    assert again.groupby(future["time"].dt.date).sum().max() == 3
    assert again.sum() > 0.8 * reviewed.sum()


@pytest.mark.parametrize("with_id", [True, False])
def test_rows_from_the_ledger_get_the_features_that_training_gave_them(trained, past, with_id):
    data = trained.layout.data
    dataset, detector = Dataset.load(data / "preprocess"), Detector.load(data / "evaluate/detector")
    rows = dataset.splits.tests[0].check[::2]
    table = past.iloc[dataset.source[rows]].drop(columns=[] if with_id else ["transaction_id"])
    expected = 1 / (1 + np.exp(-detector.logit(dataset.features[rows])))
    np.testing.assert_allclose(probabilities(trained, table), expected, atol=1e-9)


def test_strangers_gaps_and_extra_columns_are_scored(trained, future):
    odd = future.head(3).astype({"card_id": "str", "category": "str"}).assign(note="hello")
    odd["card_id"], odd["category"], odd["amount"] = ["new", None, "new"], "unseen", [5, None, -3]
    assert probabilities(trained, odd).between(0, 1).all()
    assert trained.score(future.head(0)).empty
    with pytest.raises(InputError, match="lacks these columns: amount"):
        trained.score(future.drop(columns="amount"))


def test_every_alert_has_reasons_in_words(trained, future):
    scored = trained.score(future)
    alerts = scored["decision"] != "approve"
    assert alerts.sum() > 20
    assert (scored["reasons"][~alerts] == "").all()
    assert scored["reasons"][alerts].str.count("; ").value_counts().idxmax() == 2
    assert scored["reasons"][alerts].str.fullmatch(r"[^;]+ [^;]+(; [^;]+){0,2}").all()


@pytest.mark.parametrize("pipeline", ["gbdt", "tp_ert", "ann", "rnn", "lstm"])
def test_the_first_reason_is_the_true_cause_in_every_family(tmp_path, pipeline):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["speed", "age", "a", "b"])
    table["place"] = rng.choice(["home", "town", "casino"], 3000, p=[0.6, 0.35, 0.05])
    table["fraud"] = (table["speed"] > 1.6) | (table["place"] == "casino")
    workspace = make(tmp_path, table, [pipeline], trials=1)
    workspace.run()
    new = pd.DataFrame({"speed": [2.5, 0], "age": 0.3, "a": 0, "b": 0, "place": ["home", "casino"]})
    first = workspace.score(new)["reasons"].str.split("; ").str[0]
    assert list(first) == ["speed is 2.50", "place is casino"]


def test_a_new_policy_applies_at_once_and_retrains_nothing(copied, future):
    before = copied.score(future)
    edit(copied.layout.root / "params.yaml", policy={"review_cost": 15, "alert_budget": 2})
    after = copied.score(future)
    assert after["fraud_probability"].equals(before["fraud_probability"])
    assert 0 < (after["decision"] == "review").groupby(future["time"].dt.date).sum().max() <= 2
    with copied.graph() as graph:
        ran = [stage.name for stage in graph.stages if graph.run(stage.name)]
    assert ran == ["plan", "evaluate", "register"]
    assert copied.status()["challenger"] is None


def test_no_card_or_merchant_id_is_in_a_report_a_detector_or_mlflow(trained):
    files = [*contents(trained.layout.mlruns), *contents(trained.layout.data / "evaluate")]
    assert len(files) > 10
    for path in [*files, trained.layout.expectations]:
        assert not re.search(rb"C000\d{4}|M000\d{3}", path.read_bytes()), path


def test_a_table_too_large_for_one_pass_gets_the_same_answers(copied, future, monkeypatch):
    edit(copied.layout.root / "params.yaml", policy={"alert_budget": 3})
    shuffled = future.sample(frac=1, random_state=0)
    whole = copied.score(shuffled)
    monkeypatch.setattr("fraudops.detector.scoring._CELLS_AT_ONCE", 50_000)
    pd.testing.assert_frame_equal(copied.score(shuffled), whole)
