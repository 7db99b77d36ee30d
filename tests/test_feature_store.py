"""The scorer's past in memory gives the features that the whole ledger would."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudops.config.settings import DAY, FeatureSettings, Roles
from fraudops.errors import InputError
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import decided
from fraudops.ledger.history import History
from fraudops.ledger.labels import NO_TIME, Labels
from fraudops.ledger.records import Records
from fraudops.reading.cells import as_text, text_of
from fraudops.serving.feature_store import FeatureStore

payment = st.fixed_dictionaries(
    {
        "day": st.integers(0, 12).map(float),
        "card": st.sampled_from(["a", "A", None]),
        "shop": st.sampled_from(["x", "y", None]),
        "kind": st.sampled_from(["web", "WEB", "till", None]),
        "amount": st.none() | st.integers(-5, 500).map(float),
        "lat": st.none() | st.floats(-90, 90),
        "lon": st.floats(-180, 180),
    }
)
label = st.tuples(st.integers(0, 99), st.integers(0, 1), st.none() | st.integers(0, 14))


@settings(max_examples=80)
@given(
    events=st.lists(st.tuples(payment, st.booleans(), st.none() | label), min_size=4, max_size=20),
    built=st.integers(1, 3),
    unlabelled=st.sampled_from(["unknown", "legitimate"]),
    early_labels=st.booleans(),
)
def test_in_any_order_of_arrival_and_whenever_it_was_built(events, built, unlabelled, early_labels):
    columns = {"time": "day", "amount": "amount", "entities": ["card", "shop"]}
    roles = Roles(label="y", time_unit="d", label_delay="1d", unlabelled=unlabelled, **columns)
    extra = [{"by": ["card", "kind"], "windows": ["3d"]}]
    spec = FeatureSpec(
        roles=roles,
        settings=FeatureSettings(windows=["1d", "5d"], extra=extra),
        kinds={},
        early_labels=early_labels,
        pairs=[("card", "shop"), ("shop", "card"), ("card", "kind")],
        coordinates=["lat", "lon"],
        **dict.fromkeys(["numbers", "categories", "dates", "clock"], ()),
    )
    builder, store, labels = matrix.Builder(spec), None, []
    types = dict.fromkeys(["card", "shop", "kind"], "str") | {"amount": float, "lat": float}
    table = pd.DataFrame([row for row, *_ in events]).astype(types)
    decisions = decided.parse(pd.Series([["approve", "decline"][event[1]] for event in events]))

    def ledger(rows):
        return Records(table[:rows], Labels.of(labels), decisions[:rows], np.arange(rows))

    for number, (row, declined, labelled) in enumerate(events):
        if number == built:
            ids = pd.Series(map(str, range(number)), dtype="str")
            store = FeatureStore(builder.history, ledger(number), ids)
        if store:
            time = int(row["day"] * DAY)
            served, blocks = builder.start({}, np.array([time]))
            builder.history.fill(store.admit(str(number), time, row, declined, 0), blocks)
            history, position = History.of(ledger(number + 1), roles)
            batch = matrix.build(spec, table[number : number + 1], history, position[-1:])
            np.testing.assert_array_equal(served.numbers, batch.numbers)
        if labelled:
            target, value, day = labelled[0] % (number + 1), *labelled[1:]
            labels.append((target, value, NO_TIME if day is None else day * DAY))
            if store:
                store.label(str(target), Labels.of([(0, *labels[-1][1:])]))
        if store:
            store.commit()
    assert store.find(str(len(events) - 1))


@given(st.text(" 0197.-+eE,NA?éé", max_size=8) | st.integers(-(10**18), 10**18))
def test_one_cell_is_read_as_its_column_would_be(cell):
    def read(how):
        try:
            return how()
        except ValueError, InputError:
            return "refused"

    column = read(lambda: as_text(pd.Series([cell])).fillna("missing").item())
    assert read(lambda: text_of(cell) or "missing") == column
