"""Line charts as plain SVG. Matplotlib would take longer to draw a check's than the check takes."""

from html import escape
from itertools import cycle
from typing import NamedTuple

import numpy as np

_COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b")
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 470, 28, 228


class Line(NamedTuple):
    """By days from now. A `guide` is what the others are held against."""

    name: str
    days: np.ndarray
    values: np.ndarray  # NaN breaks the line
    guide: bool = False


def chart(title: str, measure: str, lines: list[Line], percent: bool = False) -> str:
    days = _ticks(np.concatenate([line.days for line in lines]))
    levels = _ticks(np.concatenate([line.values for line in lines]))

    def across(day: np.ndarray) -> np.ndarray:
        return np.interp(day, days[[0, -1]], [_LEFT, _RIGHT])

    def down(value: np.ndarray) -> np.ndarray:
        return np.interp(value, levels[[0, -1]], [_BOTTOM, _TOP])

    middle = (_LEFT + _RIGHT) / 2
    parts = [_text(middle, 16, title, size=12), _text(middle, _BOTTOM + 30, "Days from now")]
    parts.append(f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 12, measure)}</g>')
    for day, x in zip(days, across(days), strict=True):
        parts += [_rule(f"M{x:.1f} {_TOP}V{_BOTTOM}"), _text(x, _BOTTOM + 14, f"{day:g}")]
    for level, y in zip(levels, down(levels), strict=True):
        words = f"{100 * level:g}%" if percent else f"{level:g}"
        parts += [_rule(f"M{_LEFT} {y:.1f}H{_RIGHT}"), _text(_LEFT - 5, y + 3, words, "end")]
    for number, (line, colour) in enumerate(zip(lines, cycle(_COLOURS))):
        pen = 'stroke="#555" stroke-dasharray="4 3"' if line.guide else f'stroke="{colour}"'
        points = zip(across(line.days), down(line.values), strict=True)
        runs = " ".join("|" if np.isnan(y) else f"{x:.1f},{y:.1f}" for x, y in points).split("|")
        x, y = 20 + number % 2 * 230, _BOTTOM + 44 + number // 2 * 13
        path = "".join(f"M{run}" for run in runs if run.strip())
        parts.append(f'<path d="{path}M{x} {y - 3}h16" {pen} fill="none" stroke-width="1.5"/>')
        if not line.guide:  # a dot on each day, so that one day alone shows too
            dots = "".join(f"M{point}h0" for run in runs for point in run.split())
            parts.append(f'<path d="{dots}" {pen} stroke-width="3.5" stroke-linecap="round"/>')
        parts.append(_text(x + 21, y, line.name, "start"))
    return f'<svg viewBox="0 0 480 320" font-family="sans-serif">{"".join(parts)}</svg>'


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers, from below the least value to above the greatest."""
    low, high = np.nanmin(values), np.nanmax(values)
    least = (high - low if high - low > 1e-9 else abs(high) or 1) / 6
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps.searchsorted(least)]
    first = np.floor(low / step)
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step + 0.0


def _rule(path: str) -> str:
    return f'<path d="{path}" stroke="#dde3ea"/>'


def _text(x: float, y: float, words: str, anchor: str = "middle", size: int = 10) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}">{escape(words)}</text>'
