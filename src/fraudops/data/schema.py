"""Giving columns their types. Errors name a row, never a value, which could be a card number."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from fraudops.config.settings import UNITS, Notation, Roles
from fraudops.errors import InputError, unknown

Kind = Literal["number", "text", "date", "label"]

_MISSING = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A"]
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_ORNAMENTS = "[$€£¥'’ \u00a0\u202f]"  # noqa: RUF001 (currency signs, and separators of thousands)
# The thousands separator and the decimal mark: how a number is written with them.
_NOTATIONS = {
    (",", "."): rf"[+-]?[1-9]\d{{0,2}}(,\d{{3}})+(\.\d+)?|{_NUMBER}",
    (".", ","): r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?([eE][+-]?\d+)?",
}
_CODE = r"0\d+|\d{16,}"  # a number would lose its leading zero or its last digits
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})(,?[ T].*)?"
)
_LABELS = {
    **dict.fromkeys(["1", "y", "yes", "t", "true", "fraud"], 1.0),
    **dict.fromkeys(["0", "n", "no", "f", "false", "legit", "legitimate", "genuine"], 0.0),
}


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column that `name` means, whatever its case and spacing."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).casefold()

    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if plain(column) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def require_column(name: str, columns: Iterable[str]) -> str:
    columns = list(columns)
    if (found := find_column(name, columns)) is None:
        raise unknown("column", name, columns)
    return found


def kind_of(typed: pd.Series) -> Kind:
    if types.is_datetime64_any_dtype(typed):
        return "date"
    return "number" if types.is_numeric_dtype(typed) else "text"


def infer_kind(column: pd.Series) -> Kind:
    if types.is_datetime64_any_dtype(column):
        return "date"
    if types.is_numeric_dtype(column):
        too_long = types.is_integer_dtype(column) and (column.abs() >= 10**15).any()
        return "text" if too_long else "number"
    filled = column.dropna()
    values = as_text(filled.iloc[:: max(1, len(filled) // 20_000)]).dropna()
    bare = values.str.replace(_ORNAMENTS, "", regex=True)
    if values.empty or bare.str.fullmatch(_CODE).any():
        return "text"
    if values.str.lower().isin(["true", "false"]).all():
        return "number"
    # A few corrupt cells must not turn a column into categories: typing it will report them.
    numeric = bare.str.fullmatch("|".join(_NOTATIONS.values()))
    if numeric.all() or (numeric.mean() > 0.95 and values.nunique() > 20):
        return "number"
    return "date" if values.str.fullmatch(_DATE).mean() > 0.95 else "text"


def as_text(column: pd.Series) -> pd.Series:
    """Text in which 7, 7.0 and "7" are the same id."""
    if types.is_integer_dtype(column):
        return pc.cast(pa.array(column), pa.large_string()).to_pandas().set_axis(column.index)
    if types.is_float_dtype(column):
        _refuse(column, column.abs() >= 2**53, "has lost digits as a float; read it as text")
    text = _cleaned(column)
    if text.str.endswith(".0").any():
        text = text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    return text


def _cleaned(column: pd.Series) -> pd.Series:
    text = column.astype("str").str.strip()
    return text.mask(text.isin(_MISSING))


def as_number(column: pd.Series) -> pd.Series:
    if not types.is_numeric_dtype(column):
        digits = pc.cast(pa.array(_plain_numbers(_cleaned(column))), pa.float64())
        column = digits.to_pandas().set_axis(column.index).rename(column.name)
    numbers = column.astype("float64")
    _refuse(column, numbers.abs() > 1e30, "is infinite or too large")
    return numbers


def _plain_numbers(text: pd.Series) -> pd.Series:
    """Numbers without currency signs or separators, and with a decimal point."""
    if text.dropna().str.fullmatch(_NUMBER).all():
        return text
    text = text.str.lower().replace({"true": "1", "false": "0"})
    text = text.str.replace(_ORNAMENTS, "", regex=True).str.replace("\u2212", "-")
    misfits = {
        marks: text.notna() & ~text.str.fullmatch(form) for marks, form in _NOTATIONS.items()
    }
    thousands, decimal = min(misfits, key=lambda marks: misfits[marks].sum())
    _refuse(text, misfits[thousands, decimal], "is not a number")
    if text.str.contains("[.,]").any() and not any(rows.any() for rows in misfits.values()):
        raise InputError(
            f"In column {text.name!r}, the separator could mark thousands or decimals. "
            "Save its numbers without thousands separators."
        )
    return text.str.replace(thousands, "").str.replace(decimal, ".")


def as_date(column: pd.Series, order: str | None = None) -> pd.Series:
    """Times in UTC. Those without a zone are taken as they are. `order` settles 01/02/2025."""
    if types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).dt.as_unit("us")
    text = as_text(column)
    readings = _date_readings(text)
    best, *others = sorted(readings, key=lambda name: (-readings[name].count(), name != order))
    dates = readings[best]
    _refuse(column, dates.isna() & text.notna(), "is not a date")
    rivals = (readings[name] for name in others if readings[name].count() == dates.count())
    if not order and any(not rival.equals(dates) for rival in rivals):
        raise InputError(
            f"Column {column.name!r} could have the day or the month first. Say which with "
            "`init --date-order`, or with data.date_order in params.yaml."
        )
    return as_date(dates)


def _date_readings(text: pd.Series) -> dict[str, pd.Series]:
    text = text.where(text.str.len() > 5)  # pandas would read any four digits as a year
    iso = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if iso.notna().any():
        return {"year_first": iso}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return {
            order: pd.to_datetime(text, dayfirst=order == "day_first", utc=True, errors="coerce")
            for order in ("month_first", "day_first")
        }


def date_order(raw: pd.Series, dates: pd.Series) -> str | None:
    """The order that a column was read in, for later files too short to show it."""
    telling = (dates.dt.day > 12).to_numpy()
    first = (
        re.match(r"(\d\d?)[-/.]\d", str(raw[telling].iloc[0]).strip()) if telling.any() else None
    )
    return first and ("day_first" if int(first[1]) > 12 else "month_first")


def as_label(column: pd.Series) -> pd.Series:
    """1 for fraud, 0 for legitimate, and missing where the label is not known."""
    codes, values = pd.factorize(column)
    words = as_text(pd.Series(values)).str.lower()
    meaning = words.map(_LABELS).astype("float64").mask(words.notna() & ~words.isin(_LABELS), -1)
    labels = pd.Series(np.append(meaning, np.nan)[codes], column.index)
    _refuse(column, labels == -1, "is not a label such as 0/1, Y/N or true/false")
    return labels


def conform(
    table: pd.DataFrame, kinds: Mapping[str, Kind], notation: Notation = Notation()
) -> pd.DataFrame:
    """Just these columns of the table, under these names, with these types."""
    if table.columns.has_duplicates:
        raise InputError(f"Two columns are named {table.columns[table.columns.duplicated()][0]!r}.")
    found = {name: find_column(name, table.columns) for name in kinds}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(f"The table lacks these columns: {', '.join(missing)}.")
    convert: dict[Kind, Callable[[pd.Series], pd.Series]] = {
        "number": as_number,
        "text": as_text,
        "date": partial(as_date, order=notation.date_order),
        "label": as_label,
    }
    typed = {name: convert[kind](table[found[name]]) for name, kind in kinds.items()}
    return pd.DataFrame(typed, index=table.index, copy=False)


def microseconds(column: pd.Series, unit: str) -> np.ndarray:
    """A typed time column as microseconds since 1970; missing times are the smallest integer."""
    if types.is_datetime64_any_dtype(column):
        return column.to_numpy("datetime64[us]").view(np.int64)
    scaled = (as_number(column) * UNITS[unit]).round()
    _refuse(column, scaled.abs() > 2e17, f"is too large for a time in {unit!r}; see time_unit")
    return scaled.fillna(-(2.0**63)).to_numpy(np.int64)


def event_times(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """When each transaction happened. Without a time column, all at once."""
    if not roles.time:
        return np.zeros(len(table), np.int64)
    _refuse(table[roles.time], table[roles.time].isna(), "is missing its time")
    return microseconds(table[roles.time], roles.time_unit)


def check_roles(table: pd.DataFrame, roles: Roles) -> None:
    """Refuse transactions that the ledger could never train on."""
    event_times(table, roles)
    if roles.id:
        _refuse(table[roles.id], table[roles.id].isna(), "is missing its id")
        _refuse(table[roles.id], table[roles.id].duplicated(), "repeats an earlier id")
    if roles.weight:
        _refuse(table[roles.weight], ~(table[roles.weight] > 0), "needs a weight above 0")


def _refuse(column: pd.Series, bad: pd.Series, problem: str) -> None:
    rows = np.flatnonzero(bad.fillna(False))
    if len(rows):
        others = f" The same goes for {len(rows) - 1:,} more." if len(rows) > 1 else ""
        raise InputError(f"Column {column.name!r}, data row {rows[0] + 1:,}, {problem}.{others}")
