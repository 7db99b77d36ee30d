"""Reading a stretch of the ledger gives what reading all of it would."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
from interrupting import copy_of, cut_short
from support import assert_same_history, edit, history_of, make_small, records, serving

import fraudops
from fraudops.config.layout import Layout
from fraudops.config.settings import DAY
from fraudops.detector.detector import Manifest
from fraudops.features import matrix
from fraudops.ledger import clock, index, windows
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.lifecycle import retention
from fraudops.monitoring import verdict
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Registry


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(index, "BLOCK", 1024)


@pytest.fixture
def grown(tmp_path, past, future):
    """Its rows are out of order in places, and some old ones have late chargebacks."""
    workspace = fraudops.init(tmp_path / "w", past.drop(past.index[500:560]))
    workspace.ingest(future[::-1])
    workspace.ingest(past[500:560])
    late = past[past["is_fraud"] == 0][:900:30]
    workspace.ingest(late[["transaction_id"]].assign(is_fraud=1))
    return workspace


def opened(workspace):
    return Ledger(workspace.layout.ledger), workspace.layout.settings().data


def test_rows_are_found_by_time_with_and_without_the_stored_index(grown):
    (ledger, roles), whole = opened(grown), history_of(grown)
    index.forget(ledger)
    for start, end in np.sort(np.random.default_rng(0).choice(whole.time, (6, 2))):
        expected = whole.arrival[(start <= whole.time) & (whole.time <= end)]
        assert index.Times(ledger, roles).between(start, end).tolist() == sorted(expected)
    assert index.Times(ledger, roles).newest.tolist() == clock.newest(whole.time).tolist()
    assert list((grown.layout.local / "index").glob("times-*"))


@pytest.mark.parametrize("hashes", ["distinct", "shared"])
def test_rows_are_found_by_id(grown, monkeypatch, hashes):
    ledger, roles = opened(grown)
    index.forget(ledger)
    if hashes == "shared":
        real = index._hashes
        monkeypatch.setattr(index, "_hashes", lambda ids: real(ids) >> 54 << 54)
    ids = ledger.read(roles, [roles.id]).table[roles.id]
    rows = np.random.default_rng(0).choice(len(ids), 300)
    asked = pd.concat([ids[rows], pd.Series([*(f"no {n}" for n in range(999)), None], dtype="str")])
    found = index.Ids(ledger, roles)
    assert found.find(asked).tolist() == [*rows, *[-1] * 1000]
    assert [found.row_of(id) for id in asked[295:305]] == [*rows[295:], *[-1] * 5]


def test_a_window_gives_the_features_that_the_whole_ledger_does(grown, trained):
    (ledger, roles), whole = opened(grown), history_of(grown)
    spec = Manifest.load(Registry.load(trained.layout).require("champion").folder(trained.layout))
    short = spec.spec.settings.model_copy(update={"windows": ("1d", "7d")})
    spec = spec.spec.model_copy(update={"settings": short})
    first = int(whole.time[-1] - 2 * DAY)
    numbers = windows.rows(ledger, roles, first - matrix.Builder(spec).history.horizon)
    part = History.of(ledger.read(roles, rows=numbers), roles)[0]
    assert len(part) < len(whole) / 4 and numbers[0] < 100

    def features(history):
        rows = np.flatnonzero(history.time >= first)
        return matrix.build(spec, history.table.iloc[rows], history, rows).numbers

    np.testing.assert_allclose(features(part), features(whole), rtol=1e-5)


@pytest.fixture(scope="module")
def years():
    table = fraudops.simulate(20_000, days=800, seed=1, fraud_rate=0.08)
    table[["time", "label_time"]] -= pd.Timedelta(weeks=200)  # or the last would be in the future
    day = (table["time"] - table["time"].min()).dt.days
    return lambda first, end: table[day.between(first, end - 1)]


@pytest.fixture(scope="module")
def aged(tmp_path_factory, years):
    """Two years of payments, and a champion from the middle of them."""
    workspace = make_small(tmp_path_factory.mktemp("aged") / "w", years(0, 60), trials=1)
    edit(
        workspace.layout.root / "params.yaml",
        features={"windows": ["1d", "30d"], "discover": False},
    )
    for first in range(60, 360, 100):
        workspace.ingest(years(first, first + 100))
    workspace.run()
    workspace.ingest(years(360, 780))
    return workspace


def test_a_check_of_two_stretches_finds_what_one_of_the_whole_ledger_does(aged, tmp_path):
    layout = copy_of(aged, tmp_path / "w").layout
    settings, registry = layout.settings(), Registry.load(layout)
    part, whole = Observed.for_check(layout, settings), Observed(layout, settings)
    assert len(part.history) < 0.6 * len(whole.history)
    ours, theirs = verdict.check(part, registry), verdict.check(whole, registry)
    assert ours.pop("retrain")["due"] == theirs.pop("retrain")["due"]
    assert ours == theirs and ours["performance"]["metrics"]


def test_a_check_scores_only_the_rows_that_are_new_to_it(aged, years, tmp_path, monkeypatch):
    workspace, scored, build = copy_of(aged, tmp_path / "w"), [], matrix.build
    workspace.monitor()
    workspace.ingest(years(780, 783))
    monkeypatch.setattr(
        matrix, "build", lambda *given: scored.append(len(given[1])) or build(*given)
    )
    workspace.monitor()
    assert sum(scored) == len(years(780, 783))


def test_scoring_reads_what_the_model_and_the_rules_can_see(aged, years, tmp_path, monkeypatch):
    workspace, read = copy_of(aged, tmp_path / "w"), []
    new = years(780, 783).drop(columns=["is_fraud", "label_time"])
    table, whole = pd.concat([years(200, 203)[new.columns], new]), years(0, 783)
    counts = [
        (
            whole["card_id"].eq(card)
            & (time - whole["time"]).between(pd.Timedelta(0), pd.Timedelta("300D"))
        ).sum()
        - 1
        for card, time in zip(table["card_id"], table["time"], strict=True)
    ]
    rule = "- {name: odd, when: card_id.count_300d % 2 = 1, then: review, shadow: true}"
    workspace.layout.rules.write_text(rule)
    scored = workspace.score(table)
    assert (scored["rules"] != "").tolist() == [count % 2 == 1 for count in counts]
    with serving(workspace) as client:
        served = pd.DataFrame(client.post("/score", json=records(new)).json(), new.index)
    assert served["rules"].tolist() == scored["rules"][new.index].tolist()
    np.testing.assert_allclose(served["fraud_probability"], scored["fraud_probability"][new.index])

    def noted(*arguments, rows=windows.rows):
        read.append(len(found := rows(*arguments)))
        return found

    monkeypatch.setattr(windows, "rows", noted)
    assert aged.score(table)["fraud_probability"].equals(scored["fraud_probability"])
    assert 0 < sum(read) < len(whole) / 5


def test_retention_drops_only_what_nothing_needs_and_moves_no_row(aged, years, tmp_path):
    kept, short = copy_of(aged, tmp_path / "kept"), copy_of(aged, tmp_path / "short")
    edit(short.layout.root / "params.yaml", retention="1d")
    late = years(170, 171)[["transaction_id"]].assign(is_fraud=1)
    for workspace in (kept, short):
        workspace.ingest(late)
        workspace.ingest(years(780, 790))
    first = len(years(0, 160))
    assert (Ledger(kept.layout.ledger).kept.start, Ledger(short.layout.ledger).kept.start) == (
        0,
        first,
    )
    assert not list(short.layout.ledger.glob("0000000[12]/*.parquet"))
    whole, rest = history_of(kept), history_of(short)
    assert_same_history(rest, whole.where(whole.arrival >= first))
    assert rest.arrival.tolist() == whole.arrival[first:].tolist()
    new = years(790, 800)
    pd.testing.assert_frame_equal(short.score(new), kept.score(new))
    assert short.monitor()["performance"] == kept.monitor()["performance"]
    with serving(short) as client:
        answer = client.post(
            "/score", json=records(new.drop(columns=["is_fraud", "label_time"]))[0]
        )
    assert short.audit(answer.json()["transaction_id"])["features_exact"]
    assert short.erase("card_id", new["card_id"].iloc[0])["still_in"] == []
    assert short.run()["challenger"]["version"] == 2


def test_retention_survives_a_kill_at_each_step(aged, years, tmp_path, monkeypatch):
    whole = history_of(aged)
    for step in itertools.count():
        layout = Layout(tmp_path / str(step))
        shutil.copytree(aged.layout.ledger, layout.ledger)
        layout.mlruns.symlink_to(aged.layout.mlruns)
        settings = aged.layout.settings().model_copy(update={"retention": "1d"})
        killed = cut_short(monkeypatch, step, retention.apply, layout, settings)
        left = Ledger(layout.ledger).history(settings.data)
        assert_same_history(left, whole.where(whole.arrival >= left.arrival.min()))
        retention.apply(layout, settings)
        ledger = Ledger(layout.ledger)
        assert ledger.kept.start == len(years(0, 160))
        assert not list(layout.ledger.glob("0000000[12]/*.parquet"))
        if not killed:
            break
    assert step > 5
