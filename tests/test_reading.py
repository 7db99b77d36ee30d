"""The roles that are inferred, and the columns that are left out."""

import numpy as np
import pandas as pd
import pytest

from fraudops.config.settings import FeatureSettings
from fraudops.errors import InputError
from fraudops.features import screening
from fraudops.ledger.history import History
from fraudops.ledger.records import Records
from fraudops.reading import files, roles, schema


def test_a_label_time_that_is_a_number_is_no_feature(past):
    days = (past[["time", "label_time"]] - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    inferred = roles.infer(past.assign(**days), {}).roles
    assert (inferred.label_time, inferred.time_unit, inferred.label_delay) == (
        "label_time",
        "d",
        "7d",
    )


def test_roles_are_inferred_and_given_ones_win(past):
    inferred = roles.infer(past, {}).roles
    assert (inferred.label, inferred.id, inferred.time) == ("is_fraud", "transaction_id", "time")
    assert (inferred.amount, inferred.label_time) == ("amount", "label_time")
    assert (inferred.entities, inferred.label_delay) == (("card_id", "merchant_id"), "7d")
    given = roles.infer(past, {"entities": ["Merchant ID"], "label_delay": "2d"}).roles
    assert (given.entities, given.label_delay) == (("merchant_id",), "2d")


def test_a_guessed_short_delay_keeps_labels_out_of_the_features(past):
    reading = roles.infer(past.head(2000), {})
    assert (reading.roles.label_delay, reading.label_history) == ("1d", False)


def test_ids_and_giveaways_are_left_out_but_strong_honest_columns_stay(past):
    rng, fraud, n = np.random.default_rng(0), past["is_fraud"].to_numpy(), len(past)
    table = past.assign(
        case_opened=np.where(fraud * rng.random(n) > 0.6, rng.random(n), np.nan),
        scenario=fraud * rng.integers(0, 3, n),
        outcome=np.where(fraud, "charged back", rng.choice(["settled", "refunded"], n)),
        points=fraud * 10 + rng.random(n),
        seconds=(past["time"] - past["time"].min()).dt.total_seconds(),
        receipt=[f"r{i}" for i in range(n)],
        surname=[f"s{i % 90}" for i in range(n)],
        flag=rng.random(n) < np.where(fraud, 0.9, 0.001),
        closed=past["time"] + pd.to_timedelta(rng.integers(0, 9, n), "D"),
        nothing=None,
        risk=fraud * 3 + rng.normal(size=n),
    )
    reading = roles.infer(table, {})

    def choose(chosen):
        history = History.of(Records.of(reading.table, chosen), chosen)[0]
        return screening.choose(history, np.arange(n), fraud, chosen, FeatureSettings())

    spec, left_out = choose(reading.roles)
    assert {*spec.numbers, *spec.categories} == {"amount", "abroad", "risk", "category", "channel"}
    leaks = {name for name, why in left_out.items() if why.startswith("gives the label away")}
    assert leaks == {"case_opened", "scenario", "outcome", "points", "flag"}
    assert "later than the transaction" in left_out["closed"]
    assert "points" in choose(reading.roles.model_copy(update={"keep": ("points",)}))[0].numbers


def test_the_order_of_dates_is_remembered_for_files_too_short_to_show_it(past):
    reading = roles.infer(past.assign(time=past["time"].dt.strftime("%d/%m/%Y %H:%M:%S")), {})
    assert reading.table["time"].equals(past["time"])
    one_day = schema.conform(
        pd.DataFrame({"t": ["05/03/2025"]}), {"t": "date"}, reading.roles.notation
    )
    assert one_day["t"][0] == pd.Timestamp("2025-03-05")


def test_a_file_sorted_by_label_within_each_day_is_shuffled(past):
    dated = past.assign(time=past["time"].dt.normalize())
    assert not roles.infer(dated.sample(frac=1, random_state=1), {}).notes
    table = roles.infer(dated.sort_values("is_fraud"), {}).table
    place = pd.Series(range(len(table))).groupby(table["time"]).rank(pct=True)
    assert place[table["is_fraud"] == 1].mean() == pytest.approx(0.5, abs=0.05)


def test_a_weighted_sample_gets_no_history(past):
    assert roles.infer(past, {}).roles.followed
    assert not roles.infer(past.assign(w=2), {"weight": "w"}).roles.followed


@pytest.mark.parametrize(("unit", "scale"), [("us", 1), ("ns", 1000)])
def test_fine_epoch_times_are_the_time_and_no_card_numbers(past, unit, scale):
    table = past[:3000].drop(columns="label_time")
    reading = roles.infer(table.assign(time=table["time"].astype("int64") * scale), {})
    assert (reading.roles.time, reading.roles.time_unit) == ("time", unit)


def test_a_time_with_many_bad_cells_is_refused_and_not_passed_over(past):
    time = past["time"][:3000].astype("str")
    with pytest.raises(InputError, match=r"'time'.*not a date"):
        roles.infer(past[:3000].assign(time=time.mask(time.index % 9 == 0, "unknown")), {})


def test_a_named_index_is_a_column(tmp_path):
    table = pd.DataFrame({"amount": [1.0, 2.0]}, pd.RangeIndex(7, 9, name="id"))
    table.to_parquet(tmp_path / "t.parquet")
    for source in (table, tmp_path / "t.parquet"):
        assert files.read_table(source)["id"].tolist() == [7, 8]


def test_odd_spellings_are_read_rightly_or_refused():
    dates = schema.as_date(pd.Series(["13-Jan-72", "2025-01-13 10:00 UTC +1"]))
    assert dates.astype("str").tolist() == ["1972-01-13 00:00:00", "2025-01-13 09:00:00"]
    for odd in ("12€50", "12 5"):
        with pytest.raises(InputError, match="not a number"):
            schema.as_number(pd.Series(["€ 1 234 567", odd], name="amount"))
