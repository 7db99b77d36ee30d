"""The monitoring report, and the replay's plot."""

from pathlib import Path
from typing import Any

import numpy as np

from fraudops.config.settings import DAY
from fraudops.monitoring.performance import WATCHED
from fraudops.registry.versions import Registry
from fraudops.report.drawing import plot, write_page
from fraudops.report.lines import Line, chart

_MOST_LINES = 6


def write(
    result: dict[str, Any], checks: list[dict[str, Any]], registry: Registry, path: Path
) -> None:
    signals = sorted(result["signals"], key=lambda signal: -signal["excess"])[:_MOST_LINES]
    shown = [s for s in result["signals"] if s["name"] in ("scores", "labels") or s in signals[:2]]
    figures = [_alarms(signals)] * bool(signals) + [_share(signal) for signal in shown]
    if measured := [check for check in checks if check["metrics"]]:
        figures.insert(0, _performance(measured, checks[-1]["clock"]))
    page = {**result, "figures": figures, "watched": WATCHED, "registry": registry}
    write_page("monitoring.html", path, **page)


def _line(title: str, series: dict[str, list[float]], name: str, guide: bool = False) -> Line:
    """With a gap where days were skipped."""
    day, values = -np.array(series["days_ago"]), np.array(series[name])
    gaps = np.flatnonzero(np.diff(day) > 1.5) + 1
    return Line(title, np.insert(day, gaps, np.nan), np.insert(values, gaps, np.nan), guide)


def _alarms(signals: list[dict[str, Any]]) -> str:
    lines = [_line(signal["name"][:30], signal["series"], "excess") for signal in signals]
    days = np.concatenate([line.days for line in lines])
    ends = np.array([np.nanmin(days), np.nanmax(days)])
    threshold = Line("the alarm's threshold", ends, np.ones(2), guide=True)
    return chart("Drift", "Distance from the usual", [*lines, threshold])


def _share(signal: dict[str, Any]) -> str:
    lines = [
        _line(f"over {signal['days'] or 1} d", signal["series"], "share"),
        _line("usual", signal["series"], "usual", guide=True),
    ]
    return chart(f"{signal['name']}: {signal['trait']}"[:60], "Share of rows", lines, percent=True)


def _performance(checks: list[dict[str, Any]], now: int) -> str:
    day = np.array([(check["clock"] - now) / DAY for check in checks])
    lines = [
        Line(title, day, np.array([check["metrics"][name]["value"] for check in checks]))
        for name, title in WATCHED.items()
    ]
    return chart("On mature labels, at each check", "Score", lines)


def write_replay(result: dict[str, Any], daily: dict[str, np.ndarray], path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(_replay(result, daily), "utf-8")


@plot(panels=2)
def _replay(weekly: Any, gain: Any, result: dict[str, Any], daily: dict[str, np.ndarray]) -> None:
    for name, saved in daily.items():
        course, ahead = result["strategies"][name], np.cumsum(saved - daily["never"])
        weekly.plot(np.arange(7, len(saved) + 1), np.convolve(saved, np.ones(7), "valid"))
        (line,) = gain.plot(ahead, label=f"{name}: {len(course['retrains'])} retrains")
        for marker, days in (("|", course["retrains"]), ("^", course["promotions"])):
            gain.plot(days, ahead[days], marker, color=line.get_color(), markersize=7)
    gain.plot([], "k|", label="retrained")
    gain.plot([], "k^", label="promoted")
    weekly.set(title="Money saved", ylabel="In the last 7 days")
    gain.set(title="Gain over never retraining", ylabel="So far")
    for axes in (weekly, gain):
        axes.set_xlabel(f"Days since {result['start']}")
        axes.yaxis.set_major_formatter("{x:,.0f}")
    gain.legend(loc="upper left")
