"""The roles that are inferred, and the columns that are left out."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

import fraudops
from fraudops.cli.main import main
from fraudops.config.parsing import load_yaml
from fraudops.config.recipe import Recipe
from fraudops.config.settings import FeatureSettings, Roles
from fraudops.errors import InputError
from fraudops.features import screening
from fraudops.ledger.history import History
from fraudops.ledger.records import Records
from fraudops.lifecycle import creation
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


def small(past, **columns):
    return past[:3000].drop(columns="label_time").assign(**columns)


@pytest.mark.parametrize(
    ("words", "given", "expected"),
    [
        (["Não", "SIM", "Não"], {}, [0, 1, 0]),
        (["ok", "bad", "ok"], {"fraud_values": ["Bad"]}, [0, 1, 0]),
        ([0, 1, 2], {"fraud_values": ["1"], "legit_values": ["0"]}, [0, 1, np.nan]),
        ([1, 0, 1], {"fraud_values": ["0"]}, [0, 1, 0]),
        ([None, "x", None], {"fraud_values": ["x"]}, [np.nan, 1, np.nan]),
    ],
)
def test_labels_come_in_any_words_and_later_files_keep_to_them(words, given, expected):
    table = pd.DataFrame({"amount": [1.0, 2, 3], "fraud": words})
    found = roles.infer(table, given)
    np.testing.assert_array_equal(found.table["fraud"], expected)
    assert (found.roles.unlabelled == "legitimate") == (words[0] is None)
    later = schema.conform(table[::-1], {"fraud": "label"}, found.roles.notation)
    np.testing.assert_array_equal(later["fraud"], expected[::-1])
    with pytest.raises(InputError, match="is not a label"):
        schema.conform(table.assign(fraud="new"), {"fraud": "label"}, found.roles.notation)


@pytest.mark.parametrize(
    "parts",
    [
        {"date": "%Y-%m-%d", "time": "%H:%M:%S"},
        {"date": "%Y%m%d", "time": "%H%M%S"},
        {"year": "%Y", "month": "%b", "day": "%d", "time": "%I:%M:%S %p"},
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"},
    ],
)
def test_a_time_is_put_together_from_its_parts(past, parts):
    time = small(past)["time"]
    table = (
        small(past)
        .drop(columns="time")
        .assign(**{n: time.dt.strftime(f) for n, f in parts.items()})
    )
    for given in ({}, {"time": list(parts)}):
        found = roles.infer(table, given)
        assert found.table[found.roles.time].tolist() == time.tolist()
        assert found.roles.ignore == tuple(parts)


@pytest.mark.parametrize("name", ["time", "posted"])
@pytest.mark.parametrize(
    "form", ["%d%b%Y:%H:%M:%S", "%Y-%m-%d-%H.%M.%S", "%Y年%m月%d日 %H时%M分%S"]
)
def test_a_time_that_cant_be_read_stops_init_until_it_is_explained(past, name, form):
    time = small(past)["time"]
    table = small(past).drop(columns="time").assign(**{name: time.dt.strftime(form)})
    with pytest.raises(InputError, match=f"'{name}' looks like a time.*--derive"):
        roles.infer(table, {})
    found = roles.infer(table, {"derive": {"event_time": f"strptime({name}, '{form}')"}})
    assert found.table[found.roles.time].tolist() == time.tolist()
    assert roles.infer(table, {"ignore": [name]}).roles.time is None


def test_a_code_is_not_a_quantity(past):
    n = np.arange(3000)
    typed = small(past, issuer=(548_293 + n % 40).astype(str), id_01=n % 9, card_bin=n % 40)
    kinds = roles.infer(typed, {}).kinds
    assert [kinds[name] for name in ("issuer", "card_bin", "id_01")] == ["text", "text", "number"]
    text = typed.assign(band=np.where(n == 2999, "U", n % 7), count=n % 7).astype("str")
    kinds = roles.infer(text, {"categories": ["abroad"], "numbers": ["card_bin"]}).kinds
    assert [kinds[name] for name in ("band", "abroad")] == ["text", "text"]
    assert [kinds[name] for name in ("count", "card_bin")] == ["number", "number"]


def test_roles_are_found_by_their_values(past):
    table = small(past, outcome=np.where(past["amount"][:3000] > 99, "Declined", "approved"))
    table["card_id"] = "411111******" + table["card_id"].str[-4:]
    table["transaction_id"] += 5000
    found = roles.infer(table.rename(columns={"card_id": "a", "transaction_id": "b"}), {}).roles
    assert (found.decision, found.entities, found.id) == ("outcome", ("a", "merchant_id"), "b")


def test_two_currencies_are_refused_unless_converted(past):
    yen = np.arange(3000) % 2 == 0
    signed = small(past, amount=np.where(yen, "¥1500", "$10.00"))
    with pytest.raises(InputError, match=r"dollars \(\$\) and yen \(¥\)"):
        roles.infer(signed, {})
    with pytest.raises(InputError, match="2 currencies, such as JPY and USD"):
        roles.infer(small(past, currency=np.where(yen, "JPY", "USD")), {})
    usd = "CAST(trim(amount, '$¥') AS DOUBLE) / if(amount LIKE '¥%', 150, 1)"
    assert set(roles.infer(signed, {"derive": {"usd": usd}, "amount": "usd"}).table["usd"]) == {10}
    notation = roles.infer(signed[~yen], {}).roles.notation
    with pytest.raises(InputError, match="would mix dollars"):
        schema.conform(signed[yen], {"amount": "number"}, notation)


@pytest.mark.parametrize(
    ("rate", "costs"),
    [(1, (5, 50, 15, 100)), (150, (500, 5000, 1500, 10_000)), (0.001, (0.005, 0.05, 0.015, 0.1))],
)
def test_the_default_costs_follow_the_amounts(tmp_path, past, rate, costs):
    table = small(past, amount=past["amount"] * rate * 45 / past["amount"][:3000].median())
    policy = fraudops.init(tmp_path, table).layout.settings().policy
    assert (
        policy.review_cost,
        policy.false_decline_cost,
        policy.fraud_cost,
        policy.default_amount,
    ) == costs


def test_the_command_that_init_prints_mends_what_is_missing(tmp_path, past, capsys):
    small(past).drop(columns="merchant_id").rename(columns={"card_id": "k 1"}).to_csv(
        tmp_path / "t.csv"
    )
    assert (
        main(["init", str(tmp_path / "w"), "--data", str(tmp_path / "t.csv"), "--ignore", "abroad"])
        == 0
    )
    shown = capsys.readouterr().out
    assert re.search(r"amount +number +amount +named as", shown) and "There is no card" in shown
    assert main(shlex.split(re.search(r"  fraudops (init .*)", shown)[1])) == 0
    mended = fraudops.Workspace(tmp_path / "w-2").layout.settings().data
    assert (mended.entities, mended.ignore) == (("k 1",), ("abroad",))


def test_yaml_is_read_as_people_write_it(tmp_path):
    (tmp_path / "r.yaml").write_text(
        "model: ann\nspace: {a: 1e-3, b: [1e-2, '1e5'], c: {low: 1e-4, high: 1}}"
    )
    space = load_yaml(Recipe, tmp_path / "r.yaml").space
    assert (space["a"], space["b"], space["c"].low) == (0.001, [0.01, "1e5"], 0.0001)
    (tmp_path / "d.yaml").write_text("label: y\nnow: 2025-04-10\nfraud_values: [yes, 2]")
    assert load_yaml(Roles, tmp_path / "d.yaml").now == pd.Timestamp("2025-04-10")


@pytest.mark.parametrize("now", ["2025-02-20", "2025-02-20 12:00:00", "2025-02-20T12:00:00Z"])
def test_an_unquoted_now_is_made_fit_for_dvc(tmp_path, past, now):
    layout, path = fraudops.init(tmp_path, small(past)).layout, tmp_path / "params.yaml"
    path.write_text(path.read_text().replace("now: null", f"now: {now}"))
    meant = layout.settings()
    creation.quote_now(layout)
    assert layout.settings() == meant and meant.data.now.day == 20
    assert yaml.safe_load(path.read_text())["data"]["now"] == now
