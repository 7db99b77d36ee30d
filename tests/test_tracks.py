"""A busy entity's track keeps its totals and tallies between requests, and no feature shows it."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

from fraudops.config.settings import DAY, FeatureSettings, Roles
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import decided
from fraudops.ledger.history import History
from fraudops.ledger.labels import Labels
from fraudops.ledger.records import Records
from fraudops.serving.feature_store import FeatureStore


@pytest.mark.parametrize(
    ("early_labels", "label_history"), [(True, True), (False, True), (True, False)]
)
@pytest.mark.parametrize("unlabelled", ["unknown", "legitimate"])
def test_a_long_track_gives_batch_features_through_drafts_late_rows_and_reversals(
    unlabelled, early_labels, label_history, monkeypatch
):
    monkeypatch.setattr("fraudops.serving.tracks.LONG", 8)
    monkeypatch.setattr("fraudops.serving.feature_store._BUSY", 50)
    luck, count, built = np.random.default_rng(0), 400, 100
    late = luck.integers(0, 4, count) * (luck.random(count) < 0.1)
    table = pd.DataFrame(
        {
            "day": np.maximum(np.arange(count) // 8 / 2 - late, 0),
            "card": luck.zipf(1.5, count).astype(str),
            "shop": "busy",
            "amount": luck.integers(1, 500, count).astype(float),
        }
    )
    columns = {"time": "day", "amount": "amount", "entities": ["card", "shop"]}
    roles = Roles(label="y", time_unit="d", label_delay="1d", unlabelled=unlabelled, **columns)
    spec = FeatureSpec(
        roles=roles,
        settings=FeatureSettings(windows=["1d", "5d"], label_history=label_history),
        kinds={},
        early_labels=early_labels,
        pairs=[("shop", "card")],
        **dict.fromkeys(["numbers", "categories", "dates", "clock"], ()),
    )
    builder, labels, rows = matrix.Builder(spec), [], table.to_dict("records")
    times = (table["day"] * DAY).to_numpy(np.int64)

    def ledger(end):
        return Records(table[:end], Labels.of(labels), decided.undecided(end), np.arange(end))

    store = FeatureStore(builder.history, ledger(built), pd.Series(range(built)).astype("str"))
    for first in range(built, count, 5):
        if luck.random() < 0.3:  # a request that fails
            lost = builder.start({}, times[:2])[1]
            for slot, id in enumerate(["lost", "lost too"]):
                groups = store.admit(id, int(times[first]), rows[0] | {"card": id}, True, slot)
                builder.history.fill(groups, lost)
            store.label("lost", Labels.of([(0, 1, times[first] + 1)]))
            store.label(str(first - 9), Labels.of([(0, luck.integers(2), times[first] - DAY)]))
            store.discard()
        served, blocks = builder.start({}, times[first + 2 : first + 5])
        for number, slot in enumerate([-1, -1, 0, 1, 2], first):  # two are another scorer's
            groups = store.admit(str(number), int(times[number]), rows[number], False, slot)
            builder.history.fill(groups, blocks)
        for slot, number in enumerate(range(first + 2, first + 5)):
            history, position = History.of(ledger(number + 1), roles)
            batch = matrix.build(spec, table[number : number + 1], history, position[-1:])
            np.testing.assert_array_equal(served.numbers[slot], batch.numbers[0])
        for target in luck.integers(first - 30, first + 5, 6).tolist():
            labels.append(
                (target, luck.integers(2), times[first] + luck.integers(-2, 3) * DAY // 2)
            )
            store.label(str(target), Labels.of([(0, *labels[-1][1:])]))
        store.commit()

    # The scorer seldom collects cycles, so a store that it replaces must go without that.
    gc.disable()
    try:
        facts = weakref.ref(store.find("0").facts.base)
        del store
        assert facts() is None
    finally:
        gc.enable()
