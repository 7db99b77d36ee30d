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
_LETTER = 7.0  # a generous width for one, in the size of the labels


class Line(NamedTuple):
    """A `guide` is what the others are held against. NaN breaks a line."""

    name: str
    x: np.ndarray
    y: np.ndarray
    style: Literal["line", "dotted", "points", "guide"] = "line"
    colour: int | None = None  # default: the next


class Chart(NamedTuple):
    title: str
    drawing: str
    height: int

    def __html__(self) -> str:
        return side_by_side([self])


def side_by_side(charts: Sequence[Chart]) -> str:
    """One SVG document."""
    size = f"{_WIDTH * len(charts)} {max(chart.height for chart in charts)}"
    title = escape("; ".join(chart.title for chart in charts))
    groups = (
        f'<g transform="translate({number * _WIDTH})">{chart.drawing}</g>'
        for number, chart in enumerate(charts)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" role="img" '
        f'aria-label="{title}" font-family="system-ui, sans-serif" font-size="12" '
        f'style="background:#fff">{"".join(groups)}</svg>'
    )


def lines(title: str, drawn: Sequence[Line], x: Axis, y: Axis) -> Chart:
    """A line chart. The vertical axis's label stands under the title, where it can be read."""
    parts, top = _heading(title, y.label)
    bottom = top + _PLOT_HEIGHT
    across = x.ticks(np.concatenate([[], *(line.x for line in drawn)]))
    up = y.ticks(np.concatenate([[], *(line.y for line in drawn)]))
    for at, words in zip(x.place(across.values, across, _LEFT, _RIGHT), across.words, strict=True):
        parts += [_rule(f"M{at:.1f} {top}V{bottom}"), _text(at, bottom + 16, words, "middle")]
    for at, words in zip(y.place(up.values, up, bottom, top), up.words, strict=True):
        parts += [_rule(f"M{_LEFT} {at:.1f}H{_RIGHT}"), _text(_LEFT - 5, at + 4, words, "end")]
    parts.append(_text((_LEFT + _RIGHT) / 2, bottom + 33, x.label, "middle", "label"))

    key_x, key_y = 0.0, bottom + 53
    for number, line in enumerate(drawn):
        colour = _COLOURS[(number if line.colour is None else line.colour) % len(_COLOURS)]
        points = x.place(line.x, across, _LEFT, _RIGHT), y.place(line.y, up, bottom, top)
        parts.append(_stroke(*points, line.style, colour))
        if line.name and len(drawn) > 1:
            name = _cut(line.name, 46)
            width = 34 + _LETTER * len(name)
            if key_x and key_x + width > _WIDTH:
                key_x, key_y = 0, key_y + 17
            sample = key_x + np.array([3.0, 17.0]), np.full(2, key_y - 4.0)
            parts += [_stroke(*sample, line.style, colour), _text(key_x + 23, key_y, name)]
            key_x += width
    return Chart(title, "".join(parts), key_y + 8 if key_x else bottom + 41)


def bars(title: str, values: Mapping[str, float], x: Axis, alarming: Collection[str] = ()) -> Chart:
    """Each bar has its name above it, so that a long name takes no room from the bars."""
    parts, top = _heading(title, x.label)
    ticks = x.ticks(np.array([0, *values.values()]))
    widths = x.place(np.array([*values.values()]), ticks, 0, _WIDTH - 52)
    for (name, value), width in zip(values.items(), widths, strict=True):
        colour = _ALARM if name in alarming else _COLOURS[0]
        figure = f"{value:.0%}" if x.percent else f"{value:.2f}"
        bar = f'<rect y="{top + 10}" width="{max(width, 1):.1f}" height="8" fill="{colour}"/>'
        parts += [_text(0, top + 6, _cut(name, 50)), bar, _text(width + 5, top + 18, figure)]
        top += 32
    return Chart(title, "".join(parts), top)


def _heading(title: str, label: str) -> tuple[list[str], int]:
    """The title and the label, and where they end."""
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


def _cut(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"


def _rule(path: str) -> str:
    return f'<path d="{path}" stroke="{_GRID}"/>'


def _text(x: float, y: float, words: str, anchor: str = "start", kind: str = "word") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    colour = _GREY if kind == "label" else _INK
    return f'<text class="{kind}" {place} fill="{colour}">{escape(words)}</text>'
