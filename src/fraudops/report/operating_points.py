"""The chart of what each choice of limits gives."""

from pathlib import Path

import numpy as np

from fraudops.config.layout import replacing
from fraudops.monitoring.operating_points import Point
from fraudops.report import charts
from fraudops.report.axes import Axis


def write(points: list[Point], path: Path, caption: str, daily: bool) -> None:
    """Chart money, frauds stopped and good payments declined against the number of reviews.

    Args:
        points: Those with the same limit on declines make a line.
        path: The SVG file to write.
        caption: Says which version and which rows were measured.
        daily: Whether the figures are a day's, or totals of rows that have no times.
    """
    unit = "a day" if daily else "in all"
    series = {
        _name(limit): ([point for point in points if point.decline_limit == limit])
        for limit in dict.fromkeys(point.decline_limit for point in points)
    }
    current = [point for point in points if point.current]

    def chart(title: str, figure: str, y: Axis) -> charts.Chart:
        def coordinates(own: list[Point]) -> tuple[np.ndarray, np.ndarray]:
            reviews = np.array([point.reviews_a_day for point in own])
            return reviews, np.array([getattr(point, figure) for point in own])

        drawn = [charts.Line(name, *coordinates(own), "dotted") for name, own in series.items()]
        drawn.append(charts.Line("your settings now", *coordinates(current), "points", colour=-1))
        return charts.lines(title, drawn, Axis(f"Reviews {unit}", reach=(0,)), y)

    share = Axis("As a share of them", percent=True, reach=(0,))
    panels = [
        chart("Money saved", "saved_a_day", Axis(unit.capitalize(), reach=(0,))),
        chart("Frauds stopped", "recall", share),
        chart("Good payments declined", "good_declined", share),
    ]
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(charts.document(panels, caption), "utf-8")


def _name(decline_limit: float | None) -> str:
    if decline_limit is None:
        return "no limit on declines"
    return f"limit {100 * decline_limit:g}%" if decline_limit else "no declines"
