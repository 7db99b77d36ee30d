"""Every chart, as plain SVG that is as wide as a phone and scales up from there.

Matplotlib would take longer to draw a check's charts than the check takes.
"""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from html import escape
from typing import Literal, NamedTuple

import numpy as np

from fraudops.report.axes import Axis

# Okabe and Ito's colours, which colour-blind readers can tell apart, and two darker ones.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#661100")
_INK, _GREY, _GRID, _ALARM = "#1c2430", "#5a6575", "#dde3ea", "#b42318"
_WIDTH, _LEFT, _RIGHT, _PLOT_HEIGHT = 360, 50, 332, 170
_MARGIN = 12  # around the charts of a document
_LETTER_WIDTH = 7.0  # generous, at the size of the labels


class Line(NamedTuple):
    """One series of a chart. NaN breaks it. A `guide` is a dashed line to compare others with."""

    name: str
    x: np.ndarray
    y: np.ndarray
    style: Literal["line", "dotted", "points", "guide"] = "line"
    colour: int | None = None  # default: the next


class Chart(NamedTuple):
    """A drawing that a template can show as it is, or that `document` can put into a file."""

    title: str
    drawing: str
    height: int

    def __html__(self) -> str:
        return _svg(self.title, f'viewBox="0 0 {_WIDTH} {self.height}"', self.drawing)


def document(charts: Sequence[Chart], caption: str = "") -> str:
    """An SVG file with the charts one below another, so that it fits a phone.

    The `caption` stands above them, and says which rows they are of.
    """
    parts, top = [], _MARGIN
    for row in textwrap.wrap(caption, int(_WIDTH / _LETTER_WIDTH)):
        top += 16
        parts.append(_text(_MARGIN, top - 4, row, kind="label"))
    for chart in charts:
        parts.append(f'<g transform="translate({_MARGIN} {top + _MARGIN})">{chart.drawing}</g>')
        top += _MARGIN + chart.height
    width, height = _WIDTH + 2 * _MARGIN, top + _MARGIN
    size = f'viewBox="0 0 {width} {height}" width="{width}" height="{height}"'
    return _svg("; ".join(chart.title for chart in charts), size, "".join(parts))


def _svg(title: str, size: str, drawing: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" '
        f'aria-label="{escape(title)}" font-family="system-ui, sans-serif" font-size="12" '
        f'style="background:#fff">{drawing}</svg>'
    )


def lines(title: str, drawn: Sequence[Line], x: Axis, y: Axis) -> Chart:
    """A line chart. The vertical axis's label stands under the title, where it can be read."""
    parts, top = _heading(title, y.label)
    bottom = top + _PLOT_HEIGHT
    across = x.ticks(np.concatenate([[], *(line.x for line in drawn)]))
    up = y.ticks(np.concatenate([[], *(line.y for line in drawn)]))
    for at, words in zip(x.place(across.values, across, _LEFT, _RIGHT), across.words, strict=True):
        parts += [_grid_line(f"M{at:.1f} {top}V{bottom}"), _text(at, bottom + 16, words, "middle")]
    for at, words in zip(y.place(up.values, up, bottom, top), up.words, strict=True):
        parts += [_grid_line(f"M{_LEFT} {at:.1f}H{_RIGHT}"), _text(_LEFT - 5, at + 4, words, "end")]
    parts.append(_text((_LEFT + _RIGHT) / 2, bottom + 33, x.label, "middle", "label"))

    legend_x, legend_y = 0.0, bottom + 53
    for number, line in enumerate(drawn):
        colour = _COLOURS[(number if line.colour is None else line.colour) % len(_COLOURS)]
        points = x.place(line.x, across, _LEFT, _RIGHT), y.place(line.y, up, bottom, top)
        parts.append(_stroke(*points, line.style, colour))
        if line.name and len(drawn) > 1:
            name = _shortened(line.name, 46)
            width = 34 + _LETTER_WIDTH * len(name)
            if legend_x and legend_x + width > _WIDTH:
                legend_x, legend_y = 0, legend_y + 17
            sample = legend_x + np.array([3.0, 17.0]), np.full(2, legend_y - 4.0)
            parts += [_stroke(*sample, line.style, colour), _text(legend_x + 23, legend_y, name)]
            legend_x += width
    return Chart(title, "".join(parts), legend_y + 8 if legend_x else bottom + 41)


def bars(title: str, values: Mapping[str, float], x: Axis, alarming: Collection[str] = ()) -> Chart:
    """A bar for each value, in red if its name is `alarming`.

    The name stands above the bar, so that a long one takes no room from it.
    """
    parts, top = _heading(title, x.label)
    ticks = x.ticks(np.array([0, *values.values()]))
    widths = x.place(np.array([*values.values()]), ticks, 0, _WIDTH - 52)
    for (name, value), width in zip(values.items(), widths, strict=True):
        colour = _ALARM if name in alarming else _COLOURS[0]
        figure = f"{value:.0%}" if x.percent else f"{value:.2f}"
        bar = f'<rect y="{top + 10}" width="{max(width, 1):.1f}" height="8" fill="{colour}"/>'
        parts += [_text(0, top + 6, _shortened(name, 50)), bar, _text(width + 5, top + 18, figure)]
        top += 32
    return Chart(title, "".join(parts), top)


def _heading(title: str, label: str) -> tuple[list[str], int]:
    """The SVG of the title and the label, and the height at which the plot can begin."""
    rows = textwrap.wrap(title, 40, max_lines=3, placeholder="…")
    parts = [
        f'<text y="{15 + 18 * number}" font-size="14" font-weight="600" fill="{_INK}">'
        f"{escape(row)}</text>"
        for number, row in enumerate(rows)
    ]
    below = 15 + 18 * len(rows)
    return [*parts, _text(0, below, label, kind="label")], below + 16


def _stroke(x: np.ndarray, y: np.ndarray, style: str, colour: str) -> str:
    runs: list[list[str]] = [[]]
    for point in zip(x, y, strict=True):
        if np.isnan(point).any():
            runs.append([])
        else:
            runs[-1].append("{:.1f},{:.1f}".format(*point))
    path = "".join(f"M{' '.join(run)}" for run in runs if run)
    dots = "".join(f"M{point}h0" for run in runs for point in run)
    pen = f'stroke="{_GREY}" stroke-dasharray="4 3"' if style == "guide" else f'stroke="{colour}"'
    line = f'<path d="{path}" {pen} fill="none" stroke-width="1.6"/>'
    size = 6 if style == "points" else 4
    marks = f'<path d="{dots}" {pen} stroke-width="{size}" stroke-linecap="round"/>'
    return {"points": marks, "dotted": line + marks}.get(style, line)


def _shortened(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"


def _grid_line(path: str) -> str:
    return f'<path d="{path}" stroke="{_GRID}"/>'


def _text(x: float, y: float, words: str, anchor: str = "start", kind: str = "word") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    colour = _GREY if kind == "label" else _INK
    return f'<text class="{kind}" {place} fill="{colour}">{escape(words)}</text>'
