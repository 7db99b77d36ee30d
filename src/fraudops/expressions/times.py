"""Dates and intervals, as microseconds. Every date is in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from fraudops.config.settings import DAY, SECOND

LENGTHS = {"second": SECOND, "minute": 60 * SECOND, "hour": 3600 * SECOND, "day": DAY}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
TIME_OF_DAY = r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([AaPp][Mm])?"


def moment(date: int) -> datetime:
    """A date in microseconds, as a datetime without a zone."""
    return _EPOCH + timedelta(microseconds=date)


def microseconds(when: datetime) -> int:
    """A datetime in microseconds since 1970. One without a zone is taken as UTC."""
    if when.tzinfo:
        when = when.astimezone(UTC).replace(tzinfo=None)
    return (when - _EPOCH) // _MICROSECOND


PARTS: dict[str, Callable[[int], float]] = {
    "year": lambda date: float(moment(date).year),
    "month": lambda date: float(moment(date).month),
    "day": lambda date: float(moment(date).day),
    "dayofyear": lambda date: float(moment(date).timetuple().tm_yday),
    "dayofweek": lambda date: (date // DAY + 4) % 7.0,  # Sunday is 0; 1970 began on a Thursday
    "isodow": lambda date: (date // DAY + 3) % 7.0 + 1,
    "hour": lambda date: date // LENGTHS["hour"] % 24.0,
    "minute": lambda date: date // LENGTHS["minute"] % 60.0,
    "second": lambda date: date // SECOND % 60.0,
    "epoch": lambda date: date / SECOND,
}


def from_parts(*parts: float) -> int:
    """From a year, a month and a day, and perhaps an hour, a minute and a second."""
    whole, second = parts[:5], sum(parts[5:])
    if any(part % 1 for part in whole) or not 0 <= second <= 60:
        raise ValueError("not a date")
    return microseconds(datetime(*map(int, whole))) + round(second * SECOND)  # type: ignore[arg-type]


def from_text(text: str) -> int:
    return microseconds(datetime.fromisoformat(text.strip()))


def time_of_day(text: str) -> int:
    """The interval since midnight of `21:30`, `21:30:05.5` or `9:30 PM`."""
    if not (match := re.fullmatch(TIME_OF_DAY, text.strip())):
        raise ValueError("not a time of day")
    hour, minute, second, half = int(match[1]), int(match[2]), float(match[3] or 0), match[4]
    if hour > (12 if half else 23):
        raise ValueError("not a time of day")
    if half:
        hour = hour % 12 + 12 * (half.lower() == "pm")
    return (hour * 60 + minute) * 60 * SECOND + round(second * SECOND)


def count(unit: str, date: int) -> int:
    """How many of the unit's boundaries lie between the start of the calendar and the date."""
    if unit in LENGTHS:
        return date // LENGTHS[unit]
    when = moment(date)
    return when.year if unit == "year" else when.year * 12 + when.month


def truncated(unit: str, date: int) -> int:
    """The start of the second, minute, hour, day, month or year that holds the date."""
    if unit in LENGTHS:
        return date - date % LENGTHS[unit]
    when = moment(date)
    return microseconds(datetime(when.year, when.month if unit == "month" else 1, 1))


def check_unit(unit: str | None, *dates: object) -> None:
    """A `Function.check`: the first argument must be a constant that names a unit."""
    if unit not in (units := [*LENGTHS, "month", "year"]):
        raise ValueError(f"The unit must be one of these, in single quotes: {', '.join(units)}.")
