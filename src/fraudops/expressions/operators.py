"""SQL's operators and casts, with its logic for missing values."""

import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fraudops.config.settings import DAY
from fraudops.expressions import times
from fraudops.expressions.terms import Function, Type, missing

_NUMBERS: tuple[Type, Type] = ("number", "number")


def _forms(apply: Callable[..., Any], *signatures: tuple[Type, ...]) -> list[Function]:
    """An operator that serves values and arrays alike. Each signature ends in its result."""
    return [Function(types[:-1], types[-1], apply, apply) for types in signatures]


def _quotient(a: float, b: float) -> float:
    return math.modf(a / b)[1]


# Each operator's forms. The first that fits the arguments is used.
ARITHMETIC: dict[str, list[Function]] = {
    "+": _forms(
        operator.add,
        ("number", "number", "number"),
        ("date", "interval", "date"),
        ("interval", "date", "date"),
        ("interval", "interval", "interval"),
    ),
    "-": _forms(
        operator.sub,
        ("number", "number", "number"),
        ("date", "interval", "date"),
        ("date", "date", "interval"),
        ("interval", "interval", "interval"),
    ),
    "*": [
        Function(_NUMBERS, "number", operator.mul, operator.mul),
        Function(("number", "interval"), "interval", lambda a, b: round(a * b)),
        Function(("interval", "number"), "interval", lambda a, b: round(a * b)),
    ],
    "/": [Function(_NUMBERS, "number", operator.truediv, operator.truediv)],
    "//": [Function(_NUMBERS, "number", _quotient, lambda a, b: np.trunc(a / b))],
    "%": [Function(_NUMBERS, "number", math.fmod, np.fmod)],
    "^": [Function(_NUMBERS, "number", math.pow)],
    "||": [Function(("text", "text"), "text", operator.add)],
}
NEGATIVE = _forms(operator.neg, ("number", "number"), ("interval", "interval"))


NOT = Function(("boolean",), "boolean", operator.not_, lambda a: 1 - a)


def comparison(compare: Callable[[Any, Any], Any], type: Type) -> Function:
    """A comparison of two values of this type. NumPy can't order text that has missing values."""
    ordered_text = type == "text" and compare not in (operator.eq, operator.ne)
    return Function((type, type), "boolean", compare, None if ordered_text else compare)


def not_distinct(type: Type) -> Function:
    """IS NOT DISTINCT FROM."""

    def on_arrays(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a == b) | (missing(a) & missing(b))

    return Function((type, type), "boolean", operator.eq, on_arrays, sees_missing=True)


def is_in(type: Type, values: set[Any]) -> Function:
    """IN, for a list of constants. With a NULL is_in them, nothing is known to be absent."""
    otherwise = None if None in values else False
    return Function((type,), "boolean", lambda value: value in values or otherwise)


@lru_cache(maxsize=1000)
def _like_parts(pattern: str) -> list[re.Pattern[str]]:
    """What lies between the pattern's % signs. One regex for it all could take years to fail."""
    texts = [re.escape(piece).replace("_", ".") for piece in pattern.split("%")]
    texts[0] = rf"\A{texts[0]}"
    texts[-1] = rf"{texts[-1]}\Z"
    return [re.compile(text, re.DOTALL) for text in texts]


def _like(text: str, pattern: str) -> bool:
    place = 0
    for piece in _like_parts(pattern):
        if not (match := piece.search(text, place)):
            return False
        place = match.end()
    return True


LIKE = Function(("text", "text"), "boolean", _like)
ILIKE = Function(("text", "text"), "boolean", lambda a, b: _like(a.lower(), b.lower()))


def _number_as_text(number: float) -> str:
    """As an id is read: 7.0 is `7`."""
    return str(int(number)) if number % 1 == 0 and abs(number) < 1e16 else repr(number)


def _unchanged(array: np.ndarray) -> np.ndarray:
    return array


CASTS: dict[tuple[Type, Type], Function] = {
    (function.takes[0], function.gives): function
    for function in (
        Function(("number",), "text", _number_as_text),
        Function(("number",), "boolean", bool, lambda a: a != 0),
        Function(("boolean",), "number", float, _unchanged),
        Function(("boolean",), "text", lambda truth: "true" if truth else "false"),
        Function(("text",), "number", float),
        Function(("text",), "date", times.from_text),
        Function(("text",), "interval", times.time_of_day),
        Function(("date",), "text", lambda date: times.moment(date).isoformat(" ")),
        Function(("date",), "interval", lambda date: date % DAY, lambda a: a % DAY),
    )
}
TO_WHOLE = Function(("number",), "number", lambda number: float(round(number)))
TO_DAY = Function(("date",), "date", lambda date: date - date % DAY, lambda a: a - a % DAY)
