"""What a hidden entity can be made of, as SQL."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fraudops import expressions
from fraudops.config.settings import DAY, UNITS, Roles
from fraudops.reading.schema import kind_of

_FEWEST_DAYS = 20  # distinct values, for a column to be a count of days


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    sql: str
    column: str  # the one that it is made from
    is_text: bool
    codes: np.ndarray  # of the searched rows, from 1; 0 where missing

    @property
    def is_column(self) -> bool:
        return self.name == self.column


def of(table: pd.DataFrame, names: Collection[str], roles: Roles) -> list[Part]:
    """The parts that these columns offer, less those that never differ or never repeat."""
    types = {name: kind_of(table[name]) for name in [*names, str(roles.time)]}
    found = []
    for column in names:
        for name, sql in _expressions(table[column], _day(table, roles)):
            values = table[column]
            if name != column:
                values = expressions.parse(sql, types).on_table(table)  # type: ignore[arg-type]
            codes, distinct = pd.factorize(values)
            if 1 < len(distinct) < 0.98 * (codes >= 0).sum():
                found.append(
                    Part(name, sql, column, types[column] == "text", (codes + 1).astype(np.int32))
                )
    return found


def as_sql(parts: Sequence[Part]) -> str:
    """Without the first part a row has no entity. Any other that is missing is one more value."""
    first, *rest = (part.sql for part in parts)
    joined = "".join(f", '|', {sql}" for sql in rest).removeprefix(", ")
    return f"{first} || concat({joined})" if rest else first


def name_for(parts: Sequence[Part], taken: Collection[str]) -> str:
    """A name that no column has, in any case."""
    name = re.sub(r"\W+", "_", "_".join(part.name for part in parts))
    while name.casefold() in map(str.casefold, taken):
        name += "_key"
    return name


def _day(table: pd.DataFrame, roles: Roles) -> str:
    time = expressions.quoted(str(roles.time))
    if kind_of(table[roles.time]) == "date":
        return f"floor(epoch({time}) / 86400)"
    return f"floor({time} / {DAY / UNITS[roles.time_unit]:.0f})"


def _expressions(column: pd.Series, today: str) -> Iterator[tuple[str, str]]:
    """Names and SQL: the column, and whatever in it stays the same for one client."""
    name, kind, filled = str(column.name), kind_of(column), column.dropna()
    quoted = expressions.quoted(name)
    if kind == "date":
        yield f"{name}_day", f"floor(epoch({quoted}) / 86400)"
    elif kind == "text":
        yield name, quoted
        if filled.head(1000).str.contains("@").mean() > 0.5:
            yield f"{name}_domain", f"lower(split_part({quoted}, '@', 2))"
        elif filled.head(1000).str.match(r"\d{6}[\dxX*]{7,13}$").mean() > 0.5:
            yield f"{name}_bin", f"left({quoted}, 6)"
    elif (filled % 1 == 0).mean() > 0.99:
        yield name, quoted
        if filled.nunique() >= _FEWEST_DAYS and filled.abs().max() < 40_000:
            yield f"{name}_day", f"{today} - {quoted}"  # the day since which it has been counting
