"""Telling, without Great Expectations, that a table meets a rule of the kinds that `init` writes.

The library takes longer to load than all the rest of an ingest, and then milliseconds for each
rule. So it is asked only about the other rules, and about those that a table doesn't plainly meet.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.ledger.expectations import BETWEEN, IN_SET, MEDIAN, NOT_NULL, UNIQUE, Rule

_BOUNDS = {"min_value", "max_value"}
_ARGUMENTS = {NOT_NULL: set(), UNIQUE: set(), IN_SET: {"value_set"}, BETWEEN: _BOUNDS}


class RowResults(NamedTuple):
    judged: np.ndarray  # the rows that a rule applies to
    broken: np.ndarray


def marks(table: pd.DataFrame, rule: Rule) -> RowResults | None:
    """Evaluate a rule on each row, or return None if that needs Great Expectations."""
    arguments = rule.arguments
    own = arguments.keys() - {"column", "mostly"}
    if own != _ARGUMENTS.get(rule.type) or (column := _column(table, rule)) is None:
        return None
    if rule.type == NOT_NULL:
        return RowResults(np.ones(len(column), bool), column.isna().to_numpy())
    filled = column.notna().to_numpy()
    if rule.type == UNIQUE:
        return RowResults(filled, filled & column.duplicated(keep=False).to_numpy())
    if column.dtype != float:
        return None
    values = column.to_numpy()
    if rule.type == BETWEEN and _has_bounds(rule):
        return RowResults(
            filled, (values < arguments["min_value"]) | (values > arguments["max_value"])
        )
    listed = arguments.get("value_set")
    if listed and isinstance(listed, list) and all(map(_is_number, listed)):
        return RowResults(filled, filled & ~np.isin(values, listed))
    return None


def median_holds(table: pd.DataFrame, rule: Rule) -> bool:
    """Whether this is a simple rule about a median, and the table meets it."""
    arguments, column = rule.arguments, _column(table, rule)
    if rule.type != MEDIAN or arguments.keys() != {"column", *_BOUNDS} or not _has_bounds(rule):
        return False
    if column is None or column.dtype != float:
        return False
    return bool(arguments["min_value"] <= column.median() <= arguments["max_value"])


def _column(table: pd.DataFrame, rule: Rule) -> pd.Series | None:
    name = rule.arguments.get("column")
    return table[name] if isinstance(name, str) and name in table else None


def _has_bounds(rule: Rule) -> bool:
    low, high = rule.arguments["min_value"], rule.arguments["max_value"]
    return _is_number(low) and _is_number(high) and low <= high


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**53
