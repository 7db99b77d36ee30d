"""The chart of what each choice of limits gives."""

from pathlib import Path

import numpy as np

from fraudops.config.layout import replacing
from fraudops.monitoring.operating_points import Point
from fraudops.report import charts
from fraudops.report.axes import Axis


def write(points: list[Point], path: Path) -> None:
    """A line for each limit on declines."""

    def chart(title: str, figure: str, axis: Axis) -> charts.Chart:
        drawn = []
        for limit in dict.fromkeys(point.decline_limit for point in points):
            own = [point for point in points if point.decline_limit == limit]
            name = "no limit" if limit is None else f"at most {limit:.2%} declined"
            x, y = ([getattr(point, field) for point in own] for field in ("reviews_a_day", figure))
            drawn.append(charts.Line(name, np.array(x), np.array(y), "dotted"))
        return charts.lines(title, drawn, Axis("Reviews a day", reach=(0,)), axis)

    panels = [
        chart("Money saved", "saved_a_day", Axis("A day")),
        chart("Frauds stopped", "recall", Axis("Share of frauds", percent=True)),
        chart(
            "Good payments declined",
            "good_declined",
            Axis("Share of them", percent=True, reach=(0,)),
        ),
    ]
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(charts.side_by_side(panels), "utf-8")
