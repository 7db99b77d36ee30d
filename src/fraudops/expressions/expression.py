"""Parsing and checking an expression, and evaluating it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fraudops.expressions.terms import Columns, Function, Row, Type


@dataclass(frozen=True)
class Expression:
    """An expression whose names and types have been checked.

    Attributes:
        type: The type of its result.
        columns: The columns that it reads, and their types.
        on_row: Its value for a mapping of names to values. Dates are whole microseconds since
            1970. None, NaN and an absent key are missing values; a missing result is None.
    """

    type: Type
    columns: dict[str, Type]
    on_row: Callable[[Row], Any]
    _on_columns: Callable[[Columns], np.ndarray]

    def on_table(self, table: pd.DataFrame) -> pd.Series:
        """Its value for each row: floats, text, dates, or pandas' booleans with missing values."""
        columns = {name: _as_array(table[name], type) for name, type in self.columns.items()}
        values = np.broadcast_to(self._on_columns(columns), len(table))
        if self.type == "date":
            whole = np.where(np.abs(values) < 2.0**62, values, -(2.0**63)).astype(np.int64)
            return pd.Series(whole.view("datetime64[us]"), table.index)
        dtype = {"text": "str", "boolean": "boolean"}.get(self.type, "float64")
        return pd.Series(values.copy(), table.index).astype(dtype)


def parse(
    text: str,
    types: Mapping[str, Type],
    functions: Mapping[str, Function] | None = None,
    source: str = "The expression",
) -> Expression:
    """Check an expression, and make it ready to evaluate.

    Args:
        text: The SQL.
        types: The columns that it may read. A name with dots is written as it is; one with
            spaces or signs goes in double quotes.
        functions: More functions that it may call, by their names in lower case.
        source: What messages call it, such as "params.yaml: data.derive.bin".

    Raises:
        InputError: With the place of the fault in the text, and a suggestion.
    """
    from fraudops.expressions import syntax  # sqlglot takes a tenth of a second to load
    from fraudops.expressions.compiler import Compiler

    compiler = Compiler(types, functions or {})
    try:
        term = compiler.term(syntax.tree(text, source))
    except syntax.NodeError as fault:
        raise syntax.error_at(source, fault.place, fault.problem) from None
    if term.type == "interval":
        raise syntax.error_at(source, 0, "It gives an interval. epoch(...) gives its seconds.")
    return Expression(term.type or "number", compiler.columns, term.on_row, term.on_columns)


def names_in(text: str, source: str = "The expression") -> list[str]:
    """The names that an expression reads, as it spells them, before their types are known."""
    from fraudops.expressions import syntax

    names = map(syntax.name_of, syntax.tree(text, source).walk(bfs=False))
    return list(dict.fromkeys(name for name in names if name))


def compared(text: str, source: str = "The expression") -> list[tuple[str, list[str]]]:
    """Each text in quotes, with the names in the comparison that it is part of, in lower case."""
    from sqlglot import exp

    from fraudops.expressions import syntax

    found = []
    for literal in syntax.tree(text, source).find_all(exp.Literal):
        if literal.is_string:
            whole = literal.find_ancestor(exp.Predicate, exp.Anonymous) or literal
            names = filter(None, map(syntax.name_of, whole.walk()))
            found.append((literal.this, [name.casefold() for name in names]))
    return found


def quoted(name: str) -> str:
    """A column's name, for use in an expression."""
    return '"{}"'.format(name.replace('"', '""'))


def _as_array(column: pd.Series, type: Type) -> np.ndarray:
    if type == "text":
        return column.to_numpy(object, na_value=None)
    if type == "date":
        return np.where(column.isna(), np.nan, column.to_numpy("datetime64[us]").view(np.int64))
    return column.to_numpy(float, na_value=np.nan)
