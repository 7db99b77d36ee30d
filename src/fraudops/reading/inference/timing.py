"""Finding a new table's time: in one column or in parts, and never passing one over in silence."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fraudops.config.settings import Kind
from fraudops.errors import InputError
from fraudops.expressions import quoted
from fraudops.expressions.times import TIME_OF_DAY
from fraudops.reading import kinds, naming

_CALENDAR = ("year", "month", "day")
_COUNTED = {"day": ("d", 31), "days": ("d", 31), "hour": ("h", 24), "step": ("h", 0)}
# Anywhere in the text: a time of day, a date in digits, or a day beside a month's name.
_TIMELIKE = (
    r"(?i).*(\d:[0-5]\d|(19|20)\d\d[-/.年]\d\d?[-/.月]\d|\d[-/.]\d\d?[-/.](19|20)\d\d"
    r"|\d[ -]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]?\d\d).*"
)
_NETWORK_ADDRESS = r"(?i)([0-9a-f]{0,4}:){4,}[0-9a-f]{0,4}"


def is_time_of_day(column: pd.Series) -> bool:
    return kinds.share(column, TIME_OF_DAY) > 0.5


def candidates(table: pd.DataFrame, types: Mapping[str, Kind], names: list[str]) -> list[str]:
    """Columns that could be the transaction's time, the likeliest first."""

    def could_be(name: str) -> bool:
        if types[name] == "date":
            has_other_meaning = naming.OTHER_DATE.intersection(naming.words(name))
            other = has_other_meaning or naming.is_change_time(name)
            return not other and (naming.is_time(name) or not table[name].hasnans)
        counts_on = (
            name.lower() in _COUNTED
            and types[name] == "number"
            and table[name].max() > _COUNTED[name.lower()][1]
        )
        return (
            types[name] == "number"
            and (naming.is_time(name) or counts_on)
            and table[name].nunique() > 24
        )

    return sorted(
        filter(could_be, names),
        key=lambda name: (types[name] != "date", not naming.is_time(name), -table[name].nunique()),
    )


def find_parts(table: pd.DataFrame, types: Mapping[str, Kind], names: list[str]) -> list[str]:
    """The columns that make up the time, largest first: none, one or several."""

    def named(*parts: str) -> list[str]:
        """As many of the parts as there are columns for."""
        plain = {" ".join(w for w in naming.words(n) if w not in naming.EVENT): n for n in names}
        found = [plain.get(part) for part in parts]
        if None in found:
            found = found[: found.index(None)]
        return [str(name) for name in found]

    whole = candidates(table, types, names)[:1]
    is_date = bool(whole) and types[whole[0]] == "date"
    calendar = named(*_CALENDAR)
    if (
        len(calendar) == 3
        and not (is_date and naming.is_time(whole[0]))
        and kinds.numeric_share(table[calendar[2]]) > 0.5
    ):
        whole, is_date = calendar, True
    elif is_date and (table[whole[0]].dropna().dt.normalize() != table[whole[0]].dropna()).any():
        return whole
    if not whole or not (is_date or unit(table[whole[0]]) == "d"):
        return whole
    rest = [name for name in names if name not in whole]
    clocks = [name for name in rest if types[name] == "text" and is_time_of_day(table[name])]
    clocks = [name for name in clocks if naming.is_time(name)] or clocks
    digits = [name for name in rest if naming.is_time(name) and _is_clock_in_digits(table[name])]
    hours = [
        name for name in named("hour", "minute", "second") if kinds.numeric_share(table[name]) > 0.5
    ]
    return whole + (clocks[:1] or digits[:1] or [name for name in hours if name in rest])


def _is_clock_in_digits(column: pd.Series) -> bool:
    """Like 75348, for 07:53:48."""
    digits = kinds.texts(column).str.removesuffix(".0")
    valid = digits.str.zfill(6).str.fullmatch(r"([01]\d|2[0-3])[0-5]\d[0-5]\d").all()
    return bool(valid and (digits.str.len() > 4).any())


def from_parts(table: pd.DataFrame, types: Mapping[str, Kind], parts: Sequence[str]) -> str:
    """The SQL for one time. A count of days is taken to start on 1 January 1970."""

    def number(name: str) -> str:
        return quoted(name) if types[name] == "number" else f"CAST({quoted(name)} AS DOUBLE)"

    first, rest = parts[0], parts[1:]
    if types[first] == "date":
        sql = f"CAST({quoted(first)} AS DATE)"
    elif len(parts) >= 3 and kinds.share(table[first], r"(19|20)\d\d(\.0)?") > 0.5:
        month, rest = number(parts[1]), parts[3:]
        if kinds.share(table[parts[1]], "[A-Za-z]+") > 0.5:
            month = f"month(strptime(left({quoted(parts[1])}, 3), '%b'))"
        sql = f"make_date({number(first)}, {month}, {number(parts[2])})"
    elif types[first] == "number" and not {"year", "month"}.intersection(naming.words(first)):
        sql = f"to_timestamp({number(first)} * 86400)"
    else:
        raise InputError(
            "The parts of a time begin with a date, a count of days, or a year of four digits, a "
            "month and a day. For any other form, use --derive and give that column to --time."
        )
    if len(rest) == 1 and (types[rest[0]] == "date" or is_time_of_day(table[rest[0]])):
        return f"{sql} + CAST({quoted(rest[0])} AS TIME)"
    if len(rest) == 1 and pd.to_numeric(table[rest[0]], errors="coerce").max() > 24:
        digits, form = (6, "%H%M%S") if _is_clock_in_digits(table[rest[0]]) else (4, "%H%M")
        return f"{sql} + CAST(strptime(lpad({quoted(rest[0])}, {digits}, '0'), '{form}') AS TIME)"
    if len(rest) > 3:
        raise InputError("A time has no part smaller than the second.")
    units = zip(("HOUR", "MINUTE", "SECOND"), rest, strict=False)
    return " + ".join([sql, *(f"INTERVAL 1 {unit} * {number(name)}" for unit, name in units)])


def refuse_unread(
    table: pd.DataFrame, types: Mapping[str, Kind], names: list[str], found: bool
) -> None:
    """Refuse a column of text that looks like the time but can't be read as one.

    Without its time a table is split at random, which flatters every figure. If another time was
    `found`, only columns that are named as a time are checked.
    """
    for name in names:
        column = table[name]
        if types[name] != "text" or (found and not naming.is_time(name)):
            continue
        timelike = (
            kinds.share(column, _TIMELIKE) > 0.5 and kinds.share(column, _NETWORK_ADDRESS) < 0.5
        )
        named = (
            naming.is_time(name) and column.nunique() > 24 and kinds.share(column, r".*\d.*") > 0.5
        )
        if (timelike or named) and not naming.OTHER_DATE.intersection(naming.words(name)):
            advice = (
                f"If it is the time of day, give the date too: --time DATE --time {name}."
                if is_time_of_day(column)
                else "Say how it is written, as with "
                f"--derive \"event_time=strptime({name}, '%d%b%Y:%H:%M:%S')\"."
            )
            raise InputError(
                f"Column {name!r} looks like a time, but can't be read as one. {advice} If it is "
                f"not the payment's time, add --ignore {name}."
            )


def unit(clock: pd.Series) -> str:
    """Guess the unit of a numeric time column from its name and its size."""
    if clock.between(30_000, 60_000).all() and (clock % 1).any():
        return "d"  # a spreadsheet's dates
    if counted := _COUNTED.get(str(clock.name).lower()):
        return counted[0]
    return ("s", "ms", "us", "ns")[np.searchsorted([1e11, 1e14, 1e17], clock.max())]


def sorts_the_labels(clock: pd.Series, label: pd.Series) -> bool:
    """Whether the frauds and the legitimate rows come from separate periods."""
    fraud, legit = (clock[label == value].quantile([0.05, 0.95]).to_numpy() for value in (1, 0))
    return bool(fraud[0] > legit[1] or legit[0] > fraud[1])


def ties_sort_the_labels(clock: pd.Series, label: pd.Series) -> bool:
    """Whether the order of rows with the same time gives the label away.

    That happens when frauds are appended to a table of dates. History features would see it.
    """
    tied = clock.duplicated(keep=False)
    ties = clock[tied].groupby(clock[tied])
    place = (ties.cumcount() / (ties.transform("size") - 1))[label[tied] == 1]
    return len(place) > 0 and abs(place.mean() - 0.5) > 0.1 + 1.5 / np.sqrt(len(place))
