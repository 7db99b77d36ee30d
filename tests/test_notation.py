"""Numbers, dates and labels as people write them, and those that read two ways."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudops import InputError
from fraudops.config.settings import Notation
from fraudops.reading import roles, schema


def read(kind, values, beside=None, **notation):
    table = pd.DataFrame({"x": values} | ({"y": beside} if beside else {}))
    return schema.conform(table, dict.fromkeys(table, kind), Notation(**notation))["x"].tolist()


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("date", ["01/01/2025", "03/04/2025"], "row 2, could have the day or the month first"),
        ("date", ["2025-01-02", "4111"], "row 2, is not a date"),
        ("date", ["2025-01-02", "2025-13-01"], "row 2, is not a date"),
        ("date", ["2025-01-02", "10:30:00"], "row 2, is not a date"),
        ("date", ["13/01/25", "14/01/25", "01/15/25"], "row 3, is not a date"),
        ("number", ["1,234", "5,678"], "thousands or decimals"),
        ("number", ["950", "1.234"], "row 2, has a separator"),
        ("number", ["1.5", "4111x"], "row 2, is not a number"),
        ("number", ["1.5", "2.5", "3,5"], "row 3, doesn't fit the decimal point"),
        ("number", [1.5, np.inf], "row 2, is infinite"),
        ("number", [1, 10**400], "row 2, is infinite"),
        ("text", [b"\xff4111"], "bytes that are not text"),
        ("label", ["1", "4111"], "row 2, is not a label"),
        ("text", [4111111111111111111.0], "lost digits"),
        ("text", ["a", 4111111111111111111.0], "row 2, has lost digits"),
        ("text", np.array([41111111], "float32"), "lost digits"),
    ],
)
def test_a_doubtful_value_is_refused_by_its_place_and_never_quoted(kind, values, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(kind, pd.Series(values, dtype=object if isinstance(values, list) else None))
    assert "4111" not in str(refusal.value)


def test_the_column_settles_a_doubt_then_the_table_then_the_setting():
    assert read("number", ["1,234"], decimal="point") == [1234]
    assert read("number", ["1.234"], decimal="comma") == [1234]
    assert read("number", ["1,234E-05"]) == [1.234e-5]
    assert read("number", ["1,234"], beside=["0,5"]) == [1.234]
    assert read("number", ["1,234", "0.5"], beside=["0,5"] * 2) == [1234, 0.5]
    assert read("date", ["01/02/2025"], beside=["13/02/2025"]) == [datetime(2025, 2, 1)]


def test_a_table_overrules_the_setting_but_a_slip_does_not():
    assert read("number", ["1,234"] * 3, ["0,5"] * 3, decimal="point") == [1.234] * 3
    assert read("number", ["12,5"], decimal="point") == [12.5]
    with pytest.raises(InputError, match="says point"):
        read("number", ["1.234", "12,5"], decimal="point")
    with pytest.raises(InputError, match="says day_first"):
        read("date", ["01/02/2025", "01/13/2025"], date_order="day_first")


@pytest.mark.parametrize(
    ("amounts", "mark"), [(["1,5", "2"], "comma"), (["1.5", "2"], "point"), ([1.5, 2], None)]
)
def test_init_remembers_the_mark_that_the_table_shows(amounts, mark):
    assert roles.infer(pd.DataFrame({"amount": amounts, "fraud": [0, 1]}), {}).roles.decimal == mark


@settings(max_examples=30)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_an_amount_reads_back_in_any_notation(cents, marks):
    written = [f"€{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert read("number", [*written, "(€5)"]) == [*(n / 100 for n in cents), -5]


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y, %H:%M:%S",
        "%Y/%m/%d %I:%M %p",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%dT%H:%M:%S.%f+0000",
    ],
)
def test_dates_read_back_in_the_usual_spellings(form):
    dates = [datetime(2025, 2, 1, 9, 30), datetime(2025, 5, 13, 22, 5), datetime(1999, 12, 3)]
    assert read("date", [date.strftime(form) for date in dates]) == dates


def test_a_zone_is_converted_to_utc():
    written = ["2025-01-13T11:00+01:00", "Jan 13 2025 11:00 GMT+1", "13/01/2025 05:00 -0500"]
    assert read("date", written) == [datetime(2025, 1, 13, 10)] * 3


def test_labels_read_in_the_usual_spellings():
    assert read("label", ["1.0", "Y", " yes", "TRUE", "1,0", "0.0", "n", "No"]) == [1] * 5 + [0] * 3
    assert np.isnan(read("label", ["?", "NA", ""])).all()


def test_no_column_becomes_categories_in_silence():
    table = pd.DataFrame({"fraud": [0, 1] * 100, "abroad": ["0", "1"] * 99 + ["0", "x"]})
    with pytest.raises(InputError, match="'abroad', data row 200, is not a number"):
        roles.infer(table, {})
    notes = roles.infer(table.assign(abroad=["0", "1", "2", "3+"] * 50), {}).notes
    assert notes == ["abroad mixes numbers with other text, so it is read as categories."]


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m%d%H%M%S"])
def test_a_date_without_separators_is_not_a_count_of_seconds(form):
    dates = pd.date_range("2025-01-25", periods=40)
    table = pd.DataFrame({"date": dates.strftime(form).astype(int), "fraud": [0, 1] * 20})
    assert roles.infer(table, {}).table["date"].tolist() == dates.tolist()
