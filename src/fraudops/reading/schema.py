"""Finding a table's columns, and giving them their types."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from fraudops.config.settings import UNITS, Notation, Roles
from fraudops.errors import InputError, unknown
from fraudops.reading.cells import as_label, as_text, cleaned, refuse
from fraudops.reading.notation import (
    COMPACT_DATE,
    DATE,
    DATE_ORDER,
    DECIMAL,
    NUMBER,
    Evidence,
    as_date,
    as_number,
    bare,
    sample,
)

Kind = Literal["number", "text", "date", "label"]

_CODE = r"0\d+|\d{16,}"  # a number would lose its leading zero or its last digits
_FLOATED_CODE = r"\d{16}\.0|[1-9]([.,]\d+)?[eE]\+1[5-8]"  # it may have lost them already
_FAILED = r"(?i:[+-]?inf(inity)?)|#[A-Z/0]+[!?]"  # corrupt numbers, not categories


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
        long = column.dropna().astype("float64").abs().between(1e15, 2e19)
        return "text" if long.mean() > (0 if types.is_integer_dtype(column) else 0.5) else "number"
    values = cleaned(sample(column)).dropna()
    if values.empty or bare(values).str.fullmatch(_CODE).any():
        return "text"
    if values.str.fullmatch(_FLOATED_CODE).mean() > 0.5:
        return "text"
    if values.str.lower().isin(["true", "false"]).all():
        return "number"
    # A few corrupt cells must not turn a column into categories: typing it will report them.
    if numeric_share(values) > (0.95 if values.nunique() > 20 else 0.99):
        return "number"
    return "date" if values.str.fullmatch(DATE).mean() > 0.95 else "text"


def is_compact_date(column: pd.Series) -> bool:
    """Like 20250113, which only its name can tell from a number."""
    values = cleaned(sample(column)).dropna()
    return bool(values.str.fullmatch(COMPACT_DATE).mean() > 0.95)


def numeric_share(text: pd.Series) -> float:
    return float(bare(sample(text)).str.fullmatch(f"{NUMBER}|{_FAILED}").mean())


def evidence(table: pd.DataFrame, kinds: Mapping[str, Kind]) -> dict[str, Evidence]:
    """For each setting of the notation, what these columns show."""

    def of(kind: Kind) -> Iterable[pd.Series]:
        return (table[name] for name in kinds if kinds[name] == kind)

    return {
        "decimal": cache(lambda: DECIMAL.shown(of("number"))),
        "date_order": cache(lambda: DATE_ORDER.shown(of("date"))),
    }


def conform(
    table: pd.DataFrame, kinds: Mapping[str, Kind], notation: Notation = Notation()
) -> pd.DataFrame:
    """Just these columns of the table, under these names, with these types."""
    found = {name: find_column(name, table.columns) for name in kinds}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(f"The table lacks these columns: {', '.join(missing)}.")
    shown = evidence(table, {str(found[name]): kind for name, kind in kinds.items()})
    convert: dict[Kind, Callable[[pd.Series], pd.Series]] = {
        "number": partial(as_number, decimal=notation.decimal, table=shown["decimal"]),
        "text": as_text,
        "date": partial(as_date, order=notation.date_order, table=shown["date_order"]),
        "label": as_label,
    }
    typed = {name: convert[kind](table[found[name]]) for name, kind in kinds.items()}
    return pd.DataFrame(typed, index=table.index, copy=False)


def microseconds(column: pd.Series, unit: str) -> np.ndarray:
    """A typed time column as microseconds since 1970; missing times are the smallest integer."""
    if types.is_datetime64_any_dtype(column):
        return column.to_numpy("datetime64[us]").view(np.int64)
    scaled = (as_number(column) * UNITS[unit]).round()
    refuse(column, scaled.abs() > 2e17, f"is too large for a time in {unit!r}; see time_unit")
    return scaled.fillna(-(2.0**63)).to_numpy(np.int64)


def event_times(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """When each transaction happened. Without a time column, all at once."""
    if not roles.time:
        return np.zeros(len(table), np.int64)
    refuse(table[roles.time], table[roles.time].isna(), "is missing its time")
    return microseconds(table[roles.time], roles.time_unit)


def check_roles(table: pd.DataFrame, roles: Roles) -> None:
    """Refuse transactions that the ledger could never train on."""
    event_times(table, roles)
    if roles.id:
        refuse(table[roles.id], table[roles.id].isna(), "is missing its id")
        refuse(table[roles.id], table[roles.id].duplicated(), "repeats an earlier id")
    if roles.weight:
        refuse(table[roles.weight], ~(table[roles.weight] > 0), "needs a weight above 0")
