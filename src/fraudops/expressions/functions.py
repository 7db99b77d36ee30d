"""The functions that an expression may call, under DuckDB's names and with its meanings."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

from fraudops.config.settings import SECOND
from fraudops.expressions import times
from fraudops.expressions.terms import Function, Type, missing

_EARTH_RADIUS = 6371.0  # kilometres
_NUMBER: tuple[Type] = ("number",)
_TEXT: tuple[Type] = ("text",)


def _numeric(apply: Callable[..., float], count: int = 1, exact: Any = None) -> Function:
    return Function(_NUMBER * count, "number", apply, exact)


def _rounded(number: float, digits: float = 0) -> float:
    """Round as SQL does: halves go away from zero."""
    scale = 10.0 ** abs(int(digits))
    scaled = number * scale if digits >= 0 else number / scale
    if math.isinf(scaled):
        return number
    fraction, whole = math.modf(scaled)
    whole += math.copysign(abs(fraction) >= 0.5, scaled)
    return whole / scale if digits >= 0 else whole * scale


def _distance(latitude: float, longitude: float, to_latitude: float, to_longitude: float) -> float:
    """Kilometres along a great circle, by the haversine formula."""
    start, end = math.radians(latitude), math.radians(to_latitude)
    across = math.sin(math.radians(to_longitude - longitude) / 2) ** 2
    haversine = math.sin((end - start) / 2) ** 2 + math.cos(start) * math.cos(end) * across
    return 2 * _EARTH_RADIUS * math.asin(math.sqrt(min(haversine, 1)))


def _substring(text: str, start: float, length: float = 2**32) -> str:
    """Counts from 1, or from the end if `start` is negative."""
    first = int(start) - 1 if start >= 0 else len(text) + int(start)
    last = first + int(length)
    if length < 0:
        first, last = last, first
    return text[max(first, 0) : max(last, 0)]


def _split_part(text: str, separator: str, number: float) -> str:
    parts, place = text.split(separator) if separator else list(text), int(number)
    if not 0 < abs(place) <= len(parts):
        return ""
    return parts[place - 1 if place > 0 else place]


def _padded(text: str, length: float, padding: str) -> str:
    if length > 1000 or (length > len(text) and not padding):
        raise ValueError("can't be padded")
    size = max(int(length), 0)
    return (padding * size)[: max(size - len(text), 0)] + text[:size]


def _check_format(text: str | None, form: str | None) -> None:
    try:
        datetime.strptime(datetime(2000, 1, 1).astimezone().strftime(form or "%"), form or "%")
    except Exception:  # a repeated directive fails as a regex does
        raise ValueError("The format must be in single quotes, like '%d.%m.%Y %H:%M'.") from None


FUNCTIONS: dict[str, Function] = {
    "abs": _numeric(abs, exact=np.abs),
    "sign": _numeric(lambda x: float((x > 0) - (x < 0)), exact=np.sign),
    "floor": _numeric(lambda x: x // 1, exact=np.floor),
    "ceil": _numeric(lambda x: -(-x // 1), exact=np.ceil),
    "trunc": _numeric(lambda x: math.modf(x)[1], exact=np.trunc),
    "round": Function(("number", "number"), "number", _rounded, optional=1),
    "sqrt": _numeric(math.sqrt, exact=np.sqrt),
    "pow": _numeric(math.pow, 2),
    "exp": _numeric(math.exp),
    "ln": _numeric(math.log),
    "log10": _numeric(math.log10),
    "log2": _numeric(math.log2),
    "pi": _numeric(lambda: math.pi, 0),
    "radians": _numeric(math.radians),
    "sin": _numeric(math.sin),
    "cos": _numeric(math.cos),
    "asin": _numeric(math.asin),
    "acos": _numeric(math.acos),
    "atan2": _numeric(math.atan2, 2),
    "distance_km": _numeric(_distance, 4),
    "length": Function(("text",), "number", lambda text: float(len(text))),
    "lower": Function(("text",), "text", str.lower),
    "upper": Function(("text",), "text", str.upper),
    "trim": Function(("text", "text"), "text", lambda text, off=" ": text.strip(off), optional=1),
    "substr": Function(("text", "number", "number"), "text", _substring, optional=1),
    "left": Function(("text", "number"), "text", lambda text, n: text[: int(n)]),
    "right": Function(("text", "number"), "text", lambda text, n: text[-int(n) :] if n else ""),
    "lpad": Function(("text", "number", "text"), "text", _padded),
    "replace": Function(
        ("text", "text", "text"),
        "text",
        lambda text, old, new: text.replace(old, new) if old else text,
    ),
    "split_part": Function(("text", "text", "number"), "text", _split_part),
    "strpos": Function(("text", "text"), "number", lambda text, part: text.find(part) + 1.0),
    "contains": Function(("text", "text"), "boolean", str.__contains__),
    "starts_with": Function(("text", "text"), "boolean", str.startswith),
    "ends_with": Function(("text", "text"), "boolean", str.endswith),
    **{part: Function(("date",), "number", read) for part, read in times.PARTS.items()},
    "make_date": Function(("number",) * 3, "date", times.from_parts),
    "make_timestamp": Function(("number",) * 6, "date", times.from_parts),
    "to_timestamp": Function(("number",), "date", lambda seconds: round(seconds * SECOND)),
    "strptime": Function(
        ("text", "text"),
        "date",
        lambda text, form: times.microseconds(datetime.strptime(text, form)),
        check=_check_format,
    ),
    "date_trunc": Function(("text", "date"), "date", times.truncated, check=times.check_unit),
    "date_diff": Function(
        ("text", "date", "date"),
        "number",
        lambda unit, start, end: float(times.count(unit, end) - times.count(unit, start)),
        check=times.check_unit,
    ),
}
SYNONYMS = {
    "ceiling": "ceil",
    "power": "pow",
    "log": "log10",
    "len": "length",
    "substring": "substr",
    "datediff": "date_diff",
    "dow": "dayofweek",
    "doy": "dayofyear",
    "ifnull": "coalesce",
}
EPOCH_OF_INTERVAL = Function(("interval",), "number", times.PARTS["epoch"])


def _skipping_missing(pick: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def picked(a: Any, b: Any) -> Any:
        if a is None:
            return b
        return a if b is None else pick(a, b)

    return picked


def _first_present(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(missing(a), b, a)


def pairwise(name: str, type: Type) -> Function:
    """A function in `OF_ANY_TYPE`, for two arguments. More are taken two at a time."""
    on_values, on_arrays = OF_ANY_TYPE[name]
    shortcut = None if type == "text" and name != "coalesce" else on_arrays
    return Function((type, type), type, on_values, shortcut, sees_missing=True)


OF_ANY_TYPE: dict[str, tuple[Callable[[Any, Any], Any], Any]] = {
    "coalesce": (lambda a, b: b if a is None else a, _first_present),
    "greatest": (_skipping_missing(max), np.fmax),
    "least": (_skipping_missing(min), np.fmin),
}


def concat_ws(count: int) -> Function:
    """`concat_ws` of a separator and so many texts. Missing texts are skipped."""

    def join(separator: str | None, *texts: str | None) -> str | None:
        return None if separator is None else separator.join(t for t in texts if t is not None)

    return Function(_TEXT * (count + 1), "text", join, sees_missing=True)
