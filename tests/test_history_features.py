"""The compiled features against a slow, obvious reference, on tables full of ties and edges."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudops.config.settings import FeatureSettings, Roles
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History
from fraudops.ledger.labels import Labels
from fraudops.ledger.records import Records

HOUR = 3600
WINDOWS = {"12h": 12 * HOUR, "1d": 24 * HOUR, "3d": 72 * HOUR}
LONG, HORIZON = ("1d", "3d"), WINDOWS["3d"]

# Times on a 12-hour grid land on each other, on window edges and on the label delay.
moments = st.integers(0, 12).map(lambda n: n * 12 * HOUR)
rows = st.fixed_dictionaries(
    {
        "t": moments,
        "card": st.sampled_from(["a", "a", "a", "b", None]),
        "shop": st.sampled_from(["x", "y", "z"]),
        "amount": st.sampled_from([0.0, 1.0, 4.0, 4.0, 6.25, 9.0, 2500.0, -4.0, math.nan]),
        "lat": st.sampled_from([0.0, 0.0, 1.0, 90.0, math.nan]),
        "lon": st.just(10.0),
        "y": st.sampled_from([0.0, 0.0, 1.0, math.nan]),
        "seen": moments.map(float),
        "reversed": st.none() | st.none() | moments,  # how long after its first label
        "done": st.sampled_from(["approve", "approve", "decline"]),
    }
)
tables = st.lists(rows, min_size=1, max_size=40)


def labels_of(row, delay):
    """Its labels, each with when it became known."""
    if row["y"] not in (0, 1):
        return []
    known = row["t"] + delay
    if row["seen"] > row["t"]:
        a_date = row["seen"] % (24 * HOUR) == 0 and row["t"] % (24 * HOUR) and row["seen"] < known
        known = min(row["seen"] + 24 * HOUR, known) if a_date else row["seen"]
    if row.get("reversed") is None:
        return [(row["y"], known)]
    return [
        (row["y"], known),
        (1 - row["y"], max(known, row["t"] + delay) + row["reversed"] + HOUR),
    ]


def standing(row, delay, now):
    """The row with the label that it had just before that moment, if any."""
    for number, (label, known) in reversed(list(enumerate(labels_of(row, delay)))):
        hidden = row["done"] == "decline" and (number, label) == (0, 0) and row["seen"] <= row["t"]
        if known < now and not hidden:
            return row | {"y": label, "known": known}
    return None


def computed(records, delay, label_history=True, only=None):
    roles = Roles(
        label="y",
        time="t",
        amount="amount",
        entities=("card", "shop"),
        label_time="seen",
        decision="done",
        label_delay=f"{delay}s",
    )
    extra = {"by": ["card", "shop"], "windows": ["1d"]}
    spec = FeatureSpec(
        roles=roles,
        settings=FeatureSettings(
            windows=WINDOWS.keys(), sequence=3, extra=[extra], label_history=label_history
        ),
        kinds={},
        numbers=(),
        categories=(),
        dates=(),
        clock=(),
        pairs=(("card", "shop"), ("shop", "card")),
        coordinates=("lat", "lon"),
    )
    stored = Records.of(pd.DataFrame(records), roles)
    later = [(n, *label) for n, r in enumerate(records) for label in labels_of(r, delay)[1:]]
    reversals = Labels.of((n, label, known * 1_000_000) for n, label, known in later)
    stored = replace(stored, labels=Labels.concat([stored.labels, reversals]))
    history, position = History.of(stored, roles)
    wanted = position if only is None else position[only]
    numbers = matrix.build(spec, history.table.iloc[wanted], history, wanted).numbers
    return pd.DataFrame(numbers, columns=[feature.name for feature in spec.features()])


def activity(name, row, earlier, windows):
    out = {f"{name}.since_last": min([windows[-1][1]] + [row["t"] - r["t"] for r in earlier])}
    for window, length in windows:
        amounts = [r["amount"] for r in earlier if r["t"] > row["t"] - length]
        mean = sum(amounts) / max(len(amounts), 1)
        out[f"{name}.count_{window}"] = len(amounts)
        out[f"{name}.amount_sum_{window}"] = sum(amounts)
        out[f"{name}.amount_mean_{window}"] = mean
        out[f"{name}.amount_ratio_{window}"] = row["amount"] / mean if mean > 0 else 1
    return out


def outcomes(name, now, known):
    frauds, legit = ([r for r in known if r["y"] == kind] for kind in (1, 0))
    run = known[known.index(legit[-1]) + 1 :] if legit else known
    out = {
        f"{name}.fraud_run": len(run),
        f"{name}.fraud_run_age": now - run[0]["t"] if run else 0,
        f"{name}.since_fraud": now - frauds[-1]["t"] if frauds else 2 * HORIZON,
        f"{name}.since_first_fraud": now - frauds[0]["t"] if frauds else 2 * HORIZON,
        f"{name}.since_legit": now - legit[-1]["t"] if legit else 2 * HORIZON,
        f"{name}.last_fraud_amount": frauds[-1]["amount"] if frauds else 0,
    }
    for window in LONG:
        labels = [r["y"] for r in known if r["known"] > now - WINDOWS[window]]
        out[f"{name}.frauds_{window}"] = sum(labels)
        out[f"{name}.fraud_rate_{window}"] = sum(labels) / max(len(labels), 1)
    return out


def habit(name, row, earlier, usual):
    amounts = np.array([max(r["amount"], 0) for r in usual])
    mean, excess, large = amounts.sum() / max(len(usual), 1), 0, []
    if len(usual) >= 3 and mean > 0:
        roots = np.sqrt(amounts)
        deviation = math.sqrt(roots.var() + (roots.mean() / 4) ** 2 / len(usual))
        excess = (math.sqrt(max(row["amount"], 0)) - roots.mean()) / deviation
        bar = (roots.mean() + 2.5 * deviation) ** 2
        large = [row["t"] - r["t"] for r in earlier if r["amount"] > bar]
    return {
        f"{name}.usual_amount": mean,
        f"{name}.usual_ratio": row["amount"] / mean if mean > 0 else 1,
        f"{name}.usual_excess": excess,
        f"{name}.since_large": min([HORIZON, *large]),
        **{f"{name}.large_{w}": sum(age < WINDOWS[w] for age in large) for w in LONG},
    }


def pairs(by, other, row, earlier):
    recent = [r for r in earlier if r["t"] > row["t"] - HORIZON]
    same = [r for r in recent if r[other] == row[other]]
    out = {
        f"{by}.{other}.since_seen": row["t"] - same[-1]["t"] if same else HORIZON,
        f"{by}.{other}.count": len(same),
        f"{by}.{other}.share": len(same) / max(len(recent), 1),
    }
    for w in LONG:
        values = {r[other] for r in recent if r["t"] > row["t"] - WINDOWS[w]}
        out[f"{by}.{other}.distinct_{w}"] = len(values)
    return out


def places(name, row, recent):
    """Along one meridian, a degree is 111.19 km."""
    placed = [r for r in recent if not math.isnan(r["lat"])]
    travel = [-1, -1, -1]
    if placed and not math.isnan(row["lat"]):
        km = [abs(r["lat"] - row["lat"]) * 6371 * math.pi / 180 for r in placed]
        travel = [km[-1], km[-1] * HOUR / max(row["t"] - placed[-1]["t"], 60), min(km)]
    names = (f"{name}.{own}" for own in ("km_from_last", "km_an_hour", "km_from_nearest"))
    return dict(zip(names, travel, strict=True))


def reference(records, delay, label_history):
    table = [
        r
        | {
            "n": n,
            "amount": np.nan_to_num(r["amount"]),
        }
        for n, r in enumerate(records)
    ]
    ordered = sorted(table, key=lambda r: (r["t"], r["n"]))  # ties go by arrival
    for row in table:
        out, now, before = {}, row["t"], ordered[: ordered.index(row)]
        for by, other in (("card", "shop"), ("shop", "card")):
            earlier = [r for r in before if row[by] is not None and r[by] == row[by]]
            out |= activity(by, row, earlier, list(WINDOWS.items())) | pairs(
                by, other, row, earlier
            )
            for name, length in WINDOWS.items():
                recent = (r for r in earlier if r["t"] > now - length)
                out[f"{by}.declines_{name}"] = sum(r["done"] == "decline" for r in recent)
            labelled = filter(None, (standing(r, delay, now) for r in earlier))
            known = [r for r in labelled if r["known"] > now - HORIZON]
            known.sort(key=lambda r: r["known"])
            if label_history:
                out |= outcomes(by, now, known)
                usual = [r for r in known if r["y"] == 0]
            else:
                usual = [r for r in earlier if now - HORIZON < r["t"] < now]
            out |= habit(by, row, earlier, usual)
            within = [r for r in earlier if r["t"] > now - HORIZON]
            out |= places(by, row, within[-16:])
            if by == "card":
                both = [r for r in earlier if r["shop"] == row["shop"]]
                out |= activity("card + shop", row, both, [("1d", WINDOWS["1d"])])
                for lag in (1, 2):
                    found = len(earlier) >= lag and now - earlier[-lag]["t"] < HORIZON
                    out[f"card.lag{lag}.amount"] = earlier[-lag]["amount"] if found else 0
                    out[f"card.lag{lag}.age"] = now - earlier[-lag]["t"] if found else HORIZON
        yield out


@settings(max_examples=200)
@given(tables, st.sampled_from([0, 24 * HOUR]), st.booleans())
def test_every_feature_equals_the_reference(records, delay, label_history):
    actual = computed(records, delay, label_history)
    expected = pd.DataFrame(reference(records, delay, label_history))
    assert set(actual) == set(expected)
    for name in actual:
        wanted = pytest.approx(list(expected[name]), rel=1e-5, abs=1e-5, nan_ok=True)
        assert list(actual[name]) == wanted, name


@given(tables, tables, moments, st.sampled_from([0, 24 * HOUR]))
def test_later_rows_and_labels_not_yet_known_change_nothing(records, others, now, delay):
    past = [r for r in records if r["t"] <= now]
    unknown = [all(known >= now for _, known in labels_of(r, delay)) for r in past]
    flipped = [r | {"y": 1 - r["y"]} if flip else r for r, flip in zip(past, unknown, strict=True)]
    later = [r | {"t": now + r["t"]} for r in others]  # some tie with `now`, and arrive after
    if past:
        changed = computed(flipped + later, delay).head(len(past))
        pd.testing.assert_frame_equal(changed, computed(past, delay), check_exact=True)


@given(tables, st.data())
def test_a_row_gets_the_same_features_alone_as_with_all_the_others(records, data):
    row = data.draw(st.integers(0, len(records) - 1))
    alone = computed(records, HOUR, only=[row])
    np.testing.assert_array_equal(alone.iloc[0], computed(records, HOUR).iloc[row])


def test_an_early_label_counts_at_once_and_a_reversal_replaces_it():
    payment = {"card": "a", "shop": "x", "amount": 4.0, "y": math.nan, "seen": math.nan}
    payment |= {"lat": 0.0, "lon": 0.0}
    fraud = payment | {"t": 0, "y": 1.0, "seen": 1.0 * HOUR, "reversed": 0}  # at 25 hours
    later = [payment | {"t": hours * HOUR} for hours in (1, 2, 26)]
    features = computed([fraud, *later], 24 * HOUR)[1:]
    assert features["card.frauds_3d"].tolist() == [0, 1, 0]
    assert features["card.usual_amount"].tolist() == [0, 0, 4]
