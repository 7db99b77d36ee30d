"""The names of the days on the transactions' clock."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from math import floor
from typing import TYPE_CHECKING, Self

from fraudops.config.settings import DAY

if TYPE_CHECKING:
    from fraudops.features.spec import FeatureSpec

_EPOCH = date(1970, 1, 1)


def dates(start: str | None, end: str | None) -> str | None:
    """Two moments such as "2025-03-01 14:05" as a span of days, or None without them."""
    return re.sub(r" \d\d:\d\d", "", f"{start} to {end}") if start else None


@dataclass(frozen=True)
class Days:
    """Dates, or numbered days if the time column counts from a start of its own."""

    dated: bool

    @classmethod
    def of(cls, spec: FeatureSpec) -> Self:
        return cls(spec.kinds.get(str(spec.roles.time)) == "date")

    @classmethod
    def starting(cls, moment: str) -> tuple[Self, float]:
        """The calendar of a moment such as "2025-03-01" or "day 12.0", and its time."""
        if moment.startswith("day "):
            return cls(False), float(moment.removeprefix("day ")) * DAY
        return cls(True), (date.fromisoformat(moment[:10]) - _EPOCH).days * DAY

    def name(self, time: float) -> str:
        """The name of the day that holds a time in microseconds."""
        day = floor(time / DAY)
        return str(_EPOCH + timedelta(day)) if self.dated else f"day {day}"

    def period(self, start: float, end: float) -> str:
        return f"{self.name(start)} to {self.name(end)}"
