"""Files as people save them, the roles that are inferred, and the columns that are left out."""

import gzip

import numpy as np
import pandas as pd
import pytest

from fraudops import InputError
from fraudops.config.settings import FeatureSettings
from fraudops.data import files, roles, schema
from fraudops.data.history import History, take_labels
from fraudops.features import screening

CLEAN = "card,when,amount,shop,fraud\n0042,2025-01-13 10:00,1234.5,Café,1\n4000123412341234567,2025-02-01 09:30,,Bar,0\n"  # noqa: E501
KINDS = {"card": "text", "when": "date", "amount": "number", "shop": "text", "fraud": "label"}
FORMS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "semicolons": CLEAN.replace(",", ";").replace("1234.5", "1.234,50 €").encode(),
    "dollars": CLEAN.replace("1234.5", '"$1,234.50"').replace(",,", ",NA,").encode(),
    "title and gaps": f"Export\n{CLEAN},,,,\n\n".encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n  \n", 1).encode(),
    "headers": CLEAN.replace("card,when", " CARD ,When").encode(),
    "words": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n").encode(),
    "day first": CLEAN.replace("2025-01-13", "13/01/2025")
    .replace("2025-02-01", "01/02/2025")
    .encode(),
    "zones": CLEAN.replace(" 10:00", "T11:00+01:00").replace(" 09:30", "T09:30Z").encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["a [1].csv", "a.csv.gz"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form, name):
    (tmp_path / name).write_bytes(gzip.compress(FORMS[form]) if "gz" in name else FORMS[form])
    table = schema.conform(files.read_table(tmp_path / name), KINDS).fillna({"amount": -1})
    assert table.to_numpy().tolist() == [
        ["0042", pd.Timestamp("2025-01-13 10:00"), 1234.5, "Café", 1],
        ["4000123412341234567", pd.Timestamp("2025-02-01 09:30"), -1, "Bar", 0],
    ]


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("date", ["01/02/2025", "03/04/2025"], "day or the month first"),
        ("date", ["2025-01-02", "4111"], "row 2, is not a date"),
        ("number", ["1,234", "5,678"], "thousands or decimals"),
        ("number", ["1.5", "4111x"], "row 2, is not a number"),
        ("number", [1.5, np.inf], "row 2, is infinite"),
        ("label", ["1", "4111"], "row 2, is not a label"),
        ("text", [4111111111111111111.0], "lost digits"),
    ],
)
def test_a_doubtful_value_is_refused_by_its_place_and_never_quoted(kind, values, message):
    with pytest.raises(InputError, match=message) as refusal:
        schema.conform(pd.DataFrame({"x": values}), {"x": kind})
    assert "4111" not in str(refusal.value)


@pytest.mark.parametrize("row", [0, 2, 30_000])
def test_a_row_with_an_extra_cell_is_refused_and_nothing_is_dropped(tmp_path, row):
    lines = [f"{n},{n % 7}.5,{n % 2}" for n in range(30_001)]
    lines[row] += ",4111"
    (tmp_path / "t.csv").write_text("\n".join(["id,amount,fraud", *lines]))
    with pytest.raises(InputError, match="as many cells") as refusal:
        files.read_table(tmp_path / "t.csv")
    assert "4111" not in str(refusal.value)


def test_a_label_time_that_is_a_number_is_no_feature(past):
    days = (past[["time", "label_time"]] - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    inferred = roles.infer(past.assign(**days), {}).roles
    assert (inferred.label_time, inferred.time_unit, inferred.label_delay) == (
        "label_time",
        "d",
        "7d",
    )


def test_csv_output_holds_no_live_formula(tmp_path):
    table = pd.DataFrame({"=id": ["=1+1", "@x", "-2+3", "-5", "ok"], "p": -0.5})
    files.write_table(table, tmp_path / "out.csv")
    first = [line.split(",")[0] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert first == ["'=id", "'=1+1", "'@x", "'-2+3", "-5", "ok"]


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
        history = History.of(*take_labels(reading.table, chosen), chosen)[0]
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
