"""Finding a table's columns, and giving them their types."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from fraudops.config.settings import UNITS, Kind, Notation, Roles
from fraudops.errors import InputError, unknown
from fraudops.reading.cells import as_label, as_text, refuse
from fraudops.reading.notation import DATE_ORDER, DECIMAL, Evidence, as_date, as_number


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column that `name` means, whatever its case and spacing."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_'-]", "", text).casefold()

    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if plain(column) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def require_column(name: str, columns: Iterable[str]) -> str:
    """`find_column`, or a refusal that suggests the nearest name."""
    columns = list(columns)
    if (found := find_column(name, columns)) is None:
        raise unknown("column", name, columns)
    return found


def kind_of(typed: pd.Series) -> Kind:
    if types.is_datetime64_any_dtype(typed):
        return "date"
    return "number" if types.is_numeric_dtype(typed) else "text"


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

    def convert(name: str, kind: Kind) -> pd.Series:
        column = table[found[name]]
        if kind == "number":
            amount, sign = notation.currency or (None, None)
            return as_number(
                column, notation.decimal, shown["decimal"], sign if name == amount else None
            )
        if kind == "date":
            return as_date(column, notation.date_order, shown["date_order"])
        if kind == "label":
            return as_label(column, notation.label_words)
        return as_text(column, notation.single_quotes)

    typed = {name: convert(name, kind) for name, kind in kinds.items()}
    return pd.DataFrame(typed, index=table.index, copy=False)


def as_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Typed rows as requests come: dates in microseconds, and None for what is missing."""
    columns = pa.Table.from_pandas(table, preserve_index=False)
    fields = [
        f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in columns.schema
    ]
    return columns.cast(pa.schema(fields)).to_pylist()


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
