"""Reading a stretch of the ledger gives what reading all of it would."""

import numpy as np
import pandas as pd
import pytest
from support import history_of

import fraudops
from fraudops.config.settings import DAY
from fraudops.features import matrix
from fraudops.ledger import clock, index, windows
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(index, "BLOCK", 256)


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
    from fraudops.detector.detector import Manifest
    from fraudops.registry.versions import Registry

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
