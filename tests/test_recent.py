"""The scorer's past in memory gives the features that the whole ledger would."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudops.config.settings import DAY, FeatureSettings, Roles
from fraudops.errors import InputError
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import NO_TIME, History
from fraudops.reading.cells import as_text, text_of
from fraudops.serving.feature_store import FeatureStore

payment = st.fixed_dictionaries(
    {
        "day": st.integers(0, 12).map(float),
        "card": st.sampled_from(["a", "A", None]),
        "shop": st.sampled_from(["x", "y", None]),
        "kind": st.sampled_from(["web", "WEB", "till", None]),
        "amount": st.none() | st.integers(-5, 500).map(float),
    }
)
label = st.tuples(st.integers(0, 99), st.integers(0, 1), st.integers(0, 14))


@settings(max_examples=40)
@given(
    events=st.lists(st.tuples(payment, st.none() | label), min_size=4, max_size=20),
    built=st.integers(1, 10),
    unlabelled=st.sampled_from(["unknown", "legitimate"]),
)
def test_in_any_order_of_arrival_and_whenever_it_was_built(events, built, unlabelled):
    columns = {"time": "day", "amount": "amount", "entities": ["card", "shop"]}
    roles = Roles(label="y", time_unit="d", label_delay="1d", unlabelled=unlabelled, **columns)
    extra = [{"by": ["card", "kind"], "windows": ["3d"]}]
    spec = FeatureSpec(
        roles=roles,
        settings=FeatureSettings(windows=["1d", "5d"], extra=extra),
        kinds={},
        pairs=[("card", "shop"), ("shop", "card"), ("card", "kind")],
        **dict.fromkeys(["numbers", "categories", "dates", "clock"], ()),
    )
    builder, recent, labels, latest = matrix.Builder(spec), None, [], {}
    types = dict.fromkeys(["card", "shop", "kind"], "str") | {"amount": float}
    table = pd.DataFrame([row for row, _ in events]).astype(types)

    def ledger(rows):
        return table[:rows], pd.DataFrame(labels, columns=["row", "label", "known_at"], dtype=int)

    for number, (row, labelled) in enumerate(events):
        if number == built:
            ids = pd.Series(map(str, range(number)), dtype="str")
            recent = FeatureStore(builder.history, *ledger(number), ids)
        if recent:
            time = int(row["day"] * DAY)
            served, blocks = builder.start({}, np.array([time]))
            recent.admit(str(number), time, row, 0)
            builder.history.fill(recent.gathered(), blocks)
            history, position = History.of(*ledger(number + 1), roles)
            batch = matrix.build(spec, table[number : number + 1], history, position[-1:])
            np.testing.assert_array_equal(served.numbers, batch.numbers)
        if labelled:
            target, value, day = labelled[0] % (number + 1), *labelled[1:]
            was, when = latest.get(target, (0 if unlabelled == "legitimate" else -1, NO_TIME))
            if value != was:  # the ledger, too, keeps only labels that are news
                latest[target] = (value, max(when, day * DAY))
                labels.append((target, *latest[target]))
                if recent:
                    recent.label(str(target), *latest[target])
        if recent:
            recent.commit()


@given(st.text(" 0197.-+eE,NA?éé", max_size=8) | st.integers(-(10**18), 10**18))
def test_one_cell_is_read_as_its_column_would_be(cell):
    def read(how):
        try:
            return how()
        except (ValueError, InputError):
            return "refused"

    column = read(lambda: as_text(pd.Series([cell])).fillna("missing").item())
    assert read(lambda: text_of(cell) or "missing") == column
