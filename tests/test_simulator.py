import pandas as pd
import pytest

from fraudops import simulate


def test_it_is_seeded_ordered_and_exactly_as_long_as_asked():
    table = simulate(50_000, seed=1)
    assert len(table) == 50_000
    assert table["time"].is_monotonic_increasing
    assert table.equals(simulate(50_000, seed=1))
    assert not table["amount"].equals(simulate(50_000, seed=2)["amount"])


def test_it_has_rhythm_late_labels_and_fraud_that_no_amount_gives_away():
    table = simulate(200_000)
    hours, days = table["time"].dt.hour.value_counts(), table["time"].dt.day_of_week.value_counts()
    assert hours[12] > 5 * hours[3]
    assert days[5] > 1.3 * days[6]
    frauds = table[table["is_fraud"] == 1]
    assert len(frauds) / len(table) == pytest.approx(0.01, rel=0.3)
    assert 0.05 < (frauds["label_time"] - frauds["time"] > pd.Timedelta("7D")).mean() < 0.4
    assert table.nlargest(len(frauds), "amount")["is_fraud"].mean() < 0.3


@pytest.mark.parametrize(
    ("drift", "measure", "growth"),
    [
        ("amount", lambda t: t["amount"].median(), 1.4),
        ("category", lambda t: t["category"].nunique(), 1.1),
        ("fraud_rate", lambda t: t["is_fraud"].mean(), 1.5),
        ("pattern", lambda t: t["is_fraud"][t["category"] == "pharmacy"].mean(), 4),
    ],
)
def test_drift_starts_on_its_day(drift, measure, growth):
    table = simulate(300_000, drift=drift, drift_day=60)
    after = table["time"] >= table["time"].min().normalize() + pd.Timedelta("60D")
    assert measure(table[after]) > growth * measure(table[~after])
