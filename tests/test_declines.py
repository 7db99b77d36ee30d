"""A declined payment gets no label, and everything that learns or judges allows for that."""

import json

import numpy as np
import pandas as pd
import pytest
from support import edit, history_of, make, make_small, records, serving, with_declines

import fraudops
from fraudops.config.settings import DAY, Roles
from fraudops.ledger import decided, feed, labels
from fraudops.ledger.eligibility import Eligible
from fraudops.ledger.history import History
from fraudops.ledger.records import Records
from fraudops.ledger.store import Ledger
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Registry
from fraudops.tuning.dataset import Dataset

LABELS = ["transaction_id", "is_fraud", "label_time"]


@pytest.mark.parametrize("unlabelled", ["unknown", "legitimate"])
def test_an_earlier_systems_declines_are_features_and_never_legitimate(tmp_path, past, unlabelled):
    table = with_declines(past)
    workspace = make(tmp_path, table, decision="outcome")
    edit(tmp_path / "params.yaml", data={"unlabelled": unlabelled})
    for stage in ("plan", "validate", "preprocess"):
        workspace.stage(stage)
    dataset, declined = Dataset.load(tmp_path / "data/preprocess"), table["outcome"] == "Declined"
    assert not declined[dataset.arrival].any()
    assert "outcome" not in dataset.spec.kinds
    counted = dataset.features.numbers[:, dataset.spec.names.index("card_id.declines_90d")]
    np.testing.assert_array_equal(
        counted, declined.groupby(table["card_id"]).cumsum()[dataset.arrival]
    )


@pytest.mark.parametrize("confirmed", [0, 0.5, 1])
def test_explored_reviews_stand_for_the_declines(confirmed):
    luck = np.random.default_rng(0).random((4, 60_000))
    would_be = luck[0] < 0.3
    fraud, explored = luck[1] < np.where(would_be, 0.8, 0.02), would_be & (luck[2] < 0.1)
    known = ~would_be | explored | (fraud & (luck[3] < confirmed))
    table = pd.DataFrame({"t": np.linspace(0, 50, 60_000), "y": np.where(known, fraud, 0.0)})
    roles = Roles(label="y", time="t", time_unit="d")
    stored = Records.of(table, roles)
    words = np.where(explored, "review", np.where(would_be, "decline", "approve"))
    causes = np.where(explored, "exploration", "model")
    stored.decisions[:] = decided.parse(pd.Series(words), pd.Series(causes), chance=0.1)
    eligible = Eligible(History.of(stored, roles)[0])
    used = eligible.label >= 0
    assert (used == known).all()
    estimate = np.bincount(eligible.label[used], eligible.weight[used])
    assert estimate == pytest.approx(np.bincount(fraud), rel=0.03)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Five weeks of decisions in which most fraud is declined, and so never labelled."""
    table = fraudops.simulate(40_000, days=130, seed=4, fraud_rate=0.05)
    past, future = table[:29_000], table[29_000:]
    workspace = make_small(tmp_path_factory.mktemp("live") / "w", past, trials=1)
    edit(workspace.layout.root / "params.yaml", policy={"false_decline_cost": 10})
    workspace.run()
    scores = workspace.score(future.drop(columns=LABELS[1:]))
    workspace.ingest(future.drop(columns=LABELS[1:]))
    assert workspace.ingest(scores)["decisions"] == len(future)
    workspace.ingest(future[scores["decision"] != "decline"][LABELS])
    return workspace, future.join(scores[["decision", "cause"]])


@pytest.mark.parametrize("unlabelled", ["unknown", "legitimate"])
def test_hidden_labels_are_no_decay_and_the_monitor_reports_what_was_decided(live, unlabelled):
    workspace, rows = live
    assert (rows.query("is_fraud == 1")["decision"] == "decline").mean() > 0.3
    changes = {"data": {"unlabelled": unlabelled}, "policy": {"false_decline_cost": 500}}
    edit(workspace.layout.root / "params.yaml", **changes)
    result = workspace.monitor()
    assert not [found for found in result["evidence"] if found["name"] != "scores"]
    week = rows[rows["time"] > rows["time"].max() - pd.Timedelta("7D")]
    assert result["decided"]["declines"] == (week["decision"] == "decline").sum()
    assert result["decided"]["explored"] == (week["cause"] == "exploration").sum()
    performance = result["performance"]
    week = rows[rows["time"].dt.floor("min").between(performance["start"], performance["end"])]
    declines = (week["decision"] == "decline").sum()
    assert performance["metrics"]["declines"]["value"] == performance["estimated"] == declines
    assert performance["frauds"] == pytest.approx(week["is_fraud"].sum(), rel=0.15)


def test_a_daily_file_of_chargebacks_shows_no_fraud_as_legitimate_first():
    roles = Roles(label="fraud", time="time", label_delay="7d", unlabelled="legitimate")
    time, hour = np.array([1, 2, 3]), DAY // 24
    in_time, late = (0, 1, 7 * DAY + 20 * hour), (1, 1, 30 * DAY)
    known = labels.when_known(labels.Labels.of([in_time, late]), time, roles)
    counted = labels.standing(known, time, np.zeros(3, bool), roles, early=True)
    events = zip(counted.row, counted.label, counted.known_at, strict=True)
    assert list(events) == [in_time, (1, 0, 8 * DAY + 2), (2, 0, 8 * DAY + 3), late]


def test_ingested_scores_keep_their_causes_and_their_real_chance(tmp_path, past, future):
    earlier = past.assign(decision="approve")
    workspace = make_small(tmp_path / "w", earlier, trials=1, decision="decision")
    workspace.run()
    policy = {"alert_budget": 2, "false_decline_cost": 1}
    edit(workspace.layout.root / "params.yaml", policy=policy, data={"unlabelled": "legitimate"})
    rows = future.drop(columns=LABELS[1:])
    scores = workspace.score(rows)
    workspace.ingest(rows)
    workspace.ingest(scores)
    observed = Observed(workspace.layout, workspace.layout.settings())
    stored = observed.history.decisions[len(past) :]
    assert [decided.CAUSES[cause] for cause in stored["cause"]] == scores["cause"].tolist()
    assert 0 < stored["chance"].max() < 0.05
    # The monitor follows the edit of `unlabelled` as `score` does.
    champion = Registry.load(workspace.layout).require("champion")
    judged = observed.scores.probability(champion, np.arange(len(past), len(observed.history)))
    np.testing.assert_allclose(judged, scores["fraud_probability"], atol=1e-6)


def test_served_refunds_are_reported_and_stop_neither_a_run_nor_a_backtest(copied, future):
    rule = {"type": "expect_column_values_to_not_be_null", "column": "abroad"}
    rule["row_condition"] = {
        "type": "comparison",
        "column": {"name": "amount"},
        "operator": ">",
        "parameter": 5000,
    }
    with copied.layout.expectations.open("a") as rules:
        rules.write(f"- {json.dumps(rule)}\n")
    rows = future[:2000].assign(amount=future["amount"].mask(future.index % 4 == 0, -5.0))
    rows = rows.assign(abroad=rows["abroad"].mask(rows.index % 50 == 1))
    burst = pd.concat([rows[-1:]] * 600).assign(card_id="stolen", amount=0.5, is_fraud=1)
    burst["transaction_id"] = range(10**6, 10**6 + 600)
    with serving(copied) as client:
        for body in (rows[:1000], burst.assign(time=rows["time"].iloc[999]), rows[1000:]):
            client.post("/score", json=records(body)).raise_for_status()
    result = copied.monitor()
    assert [(f["kind"], f["name"]) for f in result["evidence"][:1]] == [("bad_data", "amount")]
    assert "abroad" not in [f["name"] for f in result["evidence"] if f["kind"] == "bad_data"]
    for stage in ("plan", "validate"):
        copied.stage(stage)
    snapshot = History.load(
        *History.parts(copied.layout.data / "snapshot"), copied.layout.settings().data
    )
    assert snapshot.unfit[snapshot.table["amount"] < 0].all()
    start = rows["time"].min().ceil("D")
    fold = copied.backtest("21d", "5d", 1, str(start), pipelines="gbdt", keep_known_cards=True)[
        "folds"
    ][0]
    window = rows["time"].between(start, start + pd.Timedelta("5D"), "left") & (rows["amount"] > 0)
    assert 0.9 * window.sum() < fold["rows"] <= window.sum()
    history, layout = history_of(copied), copied.layout
    broken = feed.inspect(
        Ledger(layout.ledger), history, layout.settings().data, layout.expectations
    ).broken
    np.testing.assert_array_equal(broken, history.table["amount"] < 0)
