"""A chart's axes: their range, their ticks and the ticks' words."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from fraudops.config.settings import DAY
from fraudops.report.days import Days

_MOST_STEPS = 5
_DAY_STEPS = (1, 2, 3, 5, 7, 10, 14, 21, 28, 42, 56, 91, 182, 364)


@dataclass(frozen=True)
class Ticks:
    """The ticks' values and their labels, from the axis's low end to its high end."""

    values: np.ndarray
    words: list[str]


@dataclass(frozen=True)
class Axis:
    """What is measured along an axis, and how it is written.

    Attributes:
        label: What it measures.
        percent: Whether the values are shares.
        log: Whether each tick is ten times the last.
        whole: Whether only whole numbers make sense.
        reach: Values that it must include, such as 0.
        days: The calendar, if the values are times in microseconds.
    """

    label: str
    percent: bool = False
    log: bool = False
    whole: bool = False
    reach: tuple[float, ...] = ()
    days: Days | None = None

    def ticks(self, values: np.ndarray) -> Ticks:
        """A few round ticks that span these values."""
        values = np.append(values[np.isfinite(values)], self.reach)
        low, high = (values.min(), values.max()) if len(values) else (0, 1)
        if self.days:
            return _calendar(low, high, self.days)
        if self.log:
            marks = 10 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        else:
            least = (high - low if high - low > 1e-9 else abs(high) or 1) / _MOST_STEPS
            steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
            step = max(steps[steps.searchsorted(least * (1 - 1e-9))], self.whole)
            marks = _multiples(low, high, step)
        return Ticks(marks, [self.write(mark) for mark in marks])

    def write(self, value: float) -> str:
        """A tick's label, such as 20% or 1.5k."""
        if self.percent:
            return f"{100 * value:g}%"
        for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
            if abs(value) >= size:
                return f"{value / size:g}{suffix}"
        return f"{value:g}"

    def place(self, values: np.ndarray, ticks: Ticks, start: float, end: float) -> np.ndarray:
        """The values' coordinates, if the first tick lies at `start` and the last at `end`."""
        scale = np.log if self.log else np.asarray
        return np.interp(scale(values), scale(ticks.values[[0, -1]]), [start, end])


def _multiples(low: float, high: float, step: float) -> np.ndarray:
    """The multiples of `step`, from one at or below `low` to one at or above `high`."""
    first = np.floor(low / step + 1e-9)
    last = max(np.ceil(high / step - 1e-9), first + 1)
    return np.arange(first, last + 1) * step + 0.0  # adding 0.0 turns -0.0 into 0.0


def _calendar(low: float, high: float, days: Days) -> Ticks:
    first = np.floor(low / DAY)
    span = max(high / DAY - first, 1)
    step = next((s for s in _DAY_STEPS if span / s <= _MOST_STEPS - 1), 364 * (span // 1000 + 1))
    marks = first + _multiples(0, span, step)
    if not days.dated:
        return Ticks(marks * DAY, [f"day {mark:.0f}" for mark in marks])
    dates = [date(1970, 1, 1) + timedelta(mark) for mark in marks]
    words = [f"{day:%b %Y}" if step > 56 else f"{day.day} {day:%b}" for day in dates]
    return Ticks(marks * DAY, words)
