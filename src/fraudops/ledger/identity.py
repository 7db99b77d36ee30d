"""Whether two rows are the same payment. Every route asks here.

They are if they have the same id and the same values. A value may have lost precision on the way:
a number may have been through a 32-bit float, and a time may have lost its fraction of a second.
Rows without ids are the same if their values are, and look-alikes are paired in turn.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fraudops.config.settings import SECOND, Roles
from fraudops.reading import schema

ADVICE = "An id names one payment, for good."


def defining(roles: Roles) -> list[str]:
    """The columns that tell payments apart, beside the id."""
    return [name for name in (roles.time, roles.amount, *roles.entities) if name]


def positions(known: pd.Series, ids: pd.Series) -> np.ndarray:
    """Where each id is among the many distinct known ones, or -1."""
    shared = np.flatnonzero(pc.is_in(pa.array(known), pa.array(ids)))
    return np.append(shared, -1)[pd.Index(known.iloc[shared]).get_indexer(ids)]


def differences(
    stored: pd.DataFrame, sent: pd.DataFrame, columns: Iterable[str], roles: Roles
) -> pd.DataFrame:
    """For typed rows that are paired by position: which cells make them two payments."""
    found = {}
    for name in columns:
        kind = schema.kind_of(stored[name])
        old, new = _comparable(stored[name]), _comparable(sent[name])
        found[name] = _differ(kind, old, new, optional=name not in defining(roles))
    return pd.DataFrame(found, sent.index, dtype=bool)


def first_difference(
    stored: Mapping[str, Any],
    sent: Mapping[str, Any],
    kinds: Mapping[str, schema.Kind],
    roles: Roles,
) -> str | None:
    """`differences` for one pair of requests, whose dates are in microseconds."""
    for name, kind in kinds.items():
        if stored.get(name) != sent.get(name):
            form = object if kind == "text" else float
            old, new = np.array([stored.get(name)], form), np.array([sent.get(name)], form)
            if _differ(kind, old, new, optional=name not in defining(roles))[0]:
                return name
    return None


def locate(past: pd.DataFrame, table: pd.DataFrame, columns: list[str], roles: Roles) -> np.ndarray:
    """Where each of the table's rows is in `past`, going by these columns, or -1."""
    if roles.id in columns:
        found = positions(past[roles.id], table[roles.id])
        return _confirmed(found, past, table, columns, roles)
    found = _paired(past[columns], table[columns])
    if (found < 0).any() and (found >= 0).sum() < len(past):
        # Exact values go first, as two payments can be alike once they are rounded.
        left, rest = np.setdiff1d(np.arange(len(past)), found), np.flatnonzero(found < 0)
        near = _paired(_rounded(past[columns].iloc[left]), _rounded(table[columns].iloc[rest]))
        near = np.append(left, -1)[near]
        found[rest] = _confirmed(near, past, table.iloc[rest], columns, roles)
    return found


def first_with_id(ids: pd.Series) -> np.ndarray:
    """For each row, the position of the first that has its id. A row without one is its own."""
    codes, own = pd.factorize(ids)[0], np.arange(len(ids))
    first = np.full(len(ids) + 1, len(ids))
    np.minimum.at(first, codes, own)
    return np.where(codes < 0, own, first[codes])


def first_copies(table: pd.DataFrame, columns: Collection[str], roles: Roles) -> np.ndarray:
    """For each row, the position of the earlier one that it repeats, or else its own."""
    own = np.arange(len(table))
    if roles.id not in table:
        return own
    first = first_with_id(table[roles.id])
    first = _confirmed(np.where(first == own, -1, first), table, table, columns, roles)
    return np.where(first < 0, own, first)


def key(row: Mapping[str, Any], roles: Roles, read: Iterable[str]) -> str:
    """A payment's id or, without one, a digest of its values.

    Args:
        row: The payment, with its dates in microseconds.
        roles: The workspace's column roles.
        read: The columns that the detector reads. Without a time column, the digest is of these.
    """
    id = row.get(roles.id or "")
    if id is not None:
        return id
    values = (row.get(name) for name in (defining(roles) if roles.time else read))
    words = (str(np.float32(value) if isinstance(value, float) else value) for value in values)
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:32]


def period(times: Iterable[int]) -> tuple[int, int]:
    """The times at which the ledger could hold a payment that has one of these."""
    first, last = min(times), max(times)
    slack = SECOND + max(abs(first), abs(last)) // 2**23  # a 32-bit float's precision
    return first - slack, last + slack


def _confirmed(
    found: np.ndarray,
    past: pd.DataFrame,
    table: pd.DataFrame,
    columns: Collection[str],
    roles: Roles,
) -> np.ndarray:
    """`found`, less the pairs whose values differ."""
    rows, found = np.flatnonzero(found >= 0), found.copy()
    compared = [name for name in columns if name != roles.id]
    pairs = past[compared].iloc[found[rows]], table[compared].iloc[rows]
    found[rows[differences(*pairs, compared, roles).any(axis=1).to_numpy()]] = -1
    return found


def _comparable(column: pd.Series) -> np.ndarray:
    kind = schema.kind_of(column)
    if kind == "date":
        return np.where(column.isna(), np.nan, schema.microseconds(column, "us"))
    return column.to_numpy(float) if kind == "number" else column.to_numpy(object, na_value=None)


def _differ(kind: schema.Kind, stored: np.ndarray, sent: np.ndarray, optional: bool) -> np.ndarray:
    """An `optional` column may have been left out when the payment first came."""
    same = (stored == sent) | (pd.isna(stored) & (optional | pd.isna(sent)))
    if kind == "date":
        same |= np.abs(stored - sent) < SECOND
    elif kind == "number":
        short_stored, short_sent = stored.astype(np.float32), sent.astype(np.float32)
        # From 100,000 on, two such floats are over a cent apart: one side must have been one.
        rounded = (np.abs(stored) < 1e5) | (short_stored == stored) | (short_sent == sent)
        same |= (short_stored == short_sent) & rounded
    return ~same


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    numbers = dict.fromkeys(table.select_dtypes("number"), np.float32)
    dates = {name: table[name].dt.floor("s") for name in table.select_dtypes("datetime")}
    return table.astype(numbers).assign(**dates)


def _paired(past: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    """Where each of the table's rows is in `past`, by exact values, or -1."""
    keys = np.zeros(len(past) + len(table), np.uint64)
    for name in table:
        codes = pd.factorize(pd.concat([past[name], table[name]]))[0]
        keys = pd.util.hash_array(keys + codes.astype(np.uint64))

    def in_turn(keys: np.ndarray) -> pd.Index:
        index = pd.Index(keys)
        turn = 0 if index.is_unique else index.to_series().groupby(keys).cumcount().to_numpy("u8")
        return index + turn

    return in_turn(keys[: len(past)]).get_indexer(in_turn(keys[len(past) :]))
