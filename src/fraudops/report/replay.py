"""The plot of a replay: what each way of retraining saved."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fraudops.config.settings import DAY
from fraudops.report import charts
from fraudops.report.axes import Axis
from fraudops.report.charts import Line
from fraudops.report.days import Days


class Strategy(NamedTuple):
    saved: np.ndarray  # on each day
    retrains: int
    promotions: list[int]  # in days since the start


def write(start: str, strategies: dict[str, Strategy], path: Path) -> None:
    """Write the plot as SVG.

    Args:
        start: The first day, such as "2025-03-01" or "day 12.0".
        strategies: By their names. Gains are counted from the one named "never".
        path: The file to write.
    """
    days, first = Days.starting(start)
    never = strategies["never"].saved
    time = first + np.arange(len(never)) * DAY
    weekly, gain = [], []
    for colour, (name, strategy) in enumerate(strategies.items()):
        weekly.append(Line(name, time[6:], np.convolve(strategy.saved, np.ones(7), "valid")))
        ahead = np.cumsum(strategy.saved - never)
        gain.append(Line(f"{name}: {strategy.retrains} retrains", time, ahead, colour=colour))
        promoted = np.array(strategy.promotions, int)
        gain.append(Line("", time[promoted], ahead[promoted], "points", colour))
    x = Axis(days.period(time[0], time[-1]), days=days)
    drawn = [
        charts.lines("Money saved", weekly, x, Axis("In the 7 days to each date")),
        charts.lines("Gain over never retraining", gain, x, Axis("So far. A dot is a promotion.")),
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(charts.document(drawn), "utf-8")
