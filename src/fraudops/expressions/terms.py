"""The parts of a checked expression, and how each is evaluated.

In a row, a value is a float, a str, a bool, or whole microseconds for a date or an interval, and
None if it is missing. In a column, text is an array of objects with None, and all else is floats
with NaN.

A function is defined once, on values. A column gets it applied to each distinct set of arguments,
unless NumPy has an operation that gives exactly the same.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

Type = Literal["number", "text", "boolean", "date", "interval"]
Row = Mapping[str, Any]
Columns = Mapping[str, np.ndarray]

_FAILURES = (ArithmeticError, ValueError)
_AS_VALUE: dict[Type, Callable[[float], Any]] = {
    "number": float,
    "boolean": bool,
    "date": int,
    "interval": int,
}


@dataclass(frozen=True)
class Function:
    """A function that expressions may call.

    Attributes:
        takes: The types of its arguments.
        gives: The type of its result.
        on_values: The function itself. If it raises ValueError or ArithmeticError, the result is
            missing.
        on_arrays: The same for whole columns, as a shortcut. A constant comes as one element.
        optional: How many of the last arguments may be left out.
        sees_missing: Whether it is called with missing arguments. If not, they give a missing
            result.
        check: Is given each argument's value if that is a constant, or else None. It raises
            ValueError, with the problem, to refuse the expression.
    """

    takes: tuple[Type, ...]
    gives: Type
    on_values: Callable[..., Any]
    on_arrays: Callable[..., np.ndarray] | None = None
    optional: int = 0
    sees_missing: bool = False
    check: Callable[..., object] | None = None


@dataclass(frozen=True)
class Term:
    """A part of an expression. Its type is None for a bare NULL, which fits any."""

    type: Type | None
    on_row: Callable[[Row], Any]
    on_columns: Callable[[Columns], np.ndarray]
    constant: bool = False
    name: str | None = None  # if it is just a column

    @property
    def value(self) -> Any:
        """Its value, if that is the same for every row."""
        return self.on_row({}) if self.constant else None


def constant(value: Any, type: Type | None) -> Term:
    """The term of a value that is the same for every row."""
    array = _array([value], type)
    return Term(type, lambda row: value, lambda columns: array, constant=True)


def column(name: str, type: Type) -> Term:
    """The term that reads a column. NaN counts as missing."""

    def as_it_is(row: Row) -> Any:
        return row.get(name)

    def number(row: Row) -> float | None:
        value = row.get(name)
        return None if value is None or value != value else float(value)

    return Term(
        type, number if type == "number" else as_it_is, lambda columns: columns[name], name=name
    )


def call(function: Function, *arguments: Term) -> Term:
    """The function applied to arguments of the types that it takes."""
    on_row = _on_row(function, [argument.on_row for argument in arguments])
    if len(arguments) == 2 and arguments[1].value is not None and not function.sees_missing:
        on_row = _with_constant(function, arguments[0], arguments[1].value)
    if all(argument.constant for argument in arguments) and not function.check:
        return constant(on_row({}), function.gives)

    def on_columns(columns: Columns) -> np.ndarray:
        arrays = [argument.on_columns(columns) for argument in arguments]
        if function.on_arrays:
            return _by_numpy(function, function.on_arrays, arrays)
        return _by_distinct_values(function, arguments, arrays)

    return Term(function.gives, on_row, on_columns)


def and_or(decisive: bool, first: Term, second: Term) -> Term:
    """OR if `decisive` is True, and AND if it is False.

    On a row, the second term isn't evaluated if the first has the decisive value.
    """
    left, right = first.on_row, second.on_row

    def on_row(row: Row) -> bool | None:
        a = left(row)
        if a == decisive:
            return decisive
        b = right(row)
        if b == decisive:
            return decisive
        return None if a is None else b

    def on_columns(columns: Columns) -> np.ndarray:
        a, b = first.on_columns(columns), second.on_columns(columns)
        return np.where((a == decisive) | (b == decisive), float(decisive), a * b)

    return Term("boolean", on_row, on_columns)


def case_when(
    type: Type | None, conditions: Sequence[Term], values: Sequence[Term], otherwise: Term
) -> Term:
    """CASE: the value of the first condition that is true. A missing one is not true."""
    branches = list(zip(conditions, values, strict=True))

    def on_row(row: Row) -> Any:
        for condition, value in branches:
            if condition.on_row(row):
                return value.on_row(row)
        return otherwise.on_row(row)

    def on_columns(columns: Columns) -> np.ndarray:
        result = otherwise.on_columns(columns)
        for condition, value in reversed(branches):
            result = np.where(condition.on_columns(columns) == 1, value.on_columns(columns), result)
        return result

    return Term(type, on_row, on_columns)


def missing(array: np.ndarray) -> np.ndarray:
    return pd.isna(array)


def _array(values: Sequence[Any], type: Type | None) -> np.ndarray:
    return np.array(values, object if type == "text" else float)


def _on_row(function: Function, readers: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    """The function as one of a row, with `readers` to get its arguments from that row.

    A request waits for this, so the cases of one and two arguments are written out, without a list.
    """
    apply, strict = function.on_values, not function.sees_missing
    numeric = function.gives == "number"  # then `x - x` is 0 unless x is infinite or NaN

    def of_one(row: Row) -> Any:
        if (a := first(row)) is None and strict:
            return None
        try:
            result = apply(a)
        except _FAILURES:
            return None
        return None if numeric and result is not None and result - result else result

    def of_two(row: Row) -> Any:
        a, b = first(row), second(row)
        if strict and (a is None or b is None):
            return None
        try:
            result = apply(a, b)
        except _FAILURES:
            return None
        return None if numeric and result is not None and result - result else result

    def of_any(row: Row) -> Any:
        values = [read(row) for read in readers]
        if strict and None in values:
            return None
        try:
            result = apply(*values)
        except _FAILURES:
            return None
        return None if numeric and result is not None and result - result else result

    if len(readers) == 1:
        (first,) = readers
        return of_one
    if len(readers) == 2:
        first, second = readers
        return of_two
    return of_any


def _with_constant(function: Function, first: Term, b: Any) -> Callable[[Row], Any]:
    """`_on_row` for the commonest form, as in `amount > 100`. A column is read in place."""
    apply, read, name = function.on_values, first.on_row, first.name
    numeric = function.gives == "number"
    as_float = name is not None and first.type == "number"

    def on_row(row: Row) -> Any:
        a = read(row) if name is None else row.get(name)
        if a is None or a != a:
            return None
        try:
            result = apply(float(a) if as_float else a, b)
        except _FAILURES:
            return None
        return None if numeric and result is not None and result - result else result

    return on_row


def _by_numpy(
    function: Function, shortcut: Callable[..., np.ndarray], arrays: list[np.ndarray]
) -> np.ndarray:
    """Apply a function's shortcut. Infinities, and results of missing arguments, become NaN."""
    with np.errstate(all="ignore"):
        result = shortcut(*arrays)
    if function.gives == "text":
        return result
    result = np.where(np.isinf(result), np.nan, result)
    if not function.sees_missing:
        for array in arrays:
            result = np.where(missing(array), np.nan, result)
    return result


def _by_distinct_values(
    function: Function, arguments: Sequence[Term], arrays: list[np.ndarray]
) -> np.ndarray:
    """Call a function once for each distinct set of arguments, and give each row its result."""
    arrays = list(np.broadcast_arrays(*arrays))
    group = np.zeros(len(arrays[0]), np.int64)
    for argument, array in zip(arguments, arrays, strict=True):
        if not argument.constant:
            # As bits, which tell 0.0 from -0.0.
            codes, values = pd.factorize(array if array.dtype == object else array.view(np.int64))
            group = pd.factorize(group * (len(values) + 1) + codes + 1)[0]
    examples = np.zeros(group.max(initial=-1) + 1, np.int64)
    examples[group] = np.arange(len(group))
    distinct = [
        _values(array[examples], argument.type)
        for argument, array in zip(arguments, arrays, strict=True)
    ]
    apply = _on_row(function, [values.__getitem__ for values in distinct])
    return _array([apply(number) for number in range(len(examples))], function.gives)[group]


def _values(array: np.ndarray, type: Type | None) -> list[Any]:
    if type == "text":
        return array.tolist()
    convert = _AS_VALUE[type or "number"]
    return [None if value != value else convert(value) for value in array.tolist()]
