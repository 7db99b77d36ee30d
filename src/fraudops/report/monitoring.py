"""The monitoring report, and the replay's plot."""

from pathlib import Path
from typing import Any

import numpy as np

from fraudops.config.registry import Registry
from fraudops.config.settings import DAY
from fraudops.monitoring.performance import WATCHED
from fraudops.report.drawing import plot, write_page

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


def _line(
    axes: Any, series: dict[str, list[float]], name: str, *style: str, **options: Any
) -> None:
    """With a gap where days were skipped."""
    day, values = -np.array(series["days_ago"]), np.array(series[name])
    gaps = np.flatnonzero(np.diff(day) > 1.5) + 1
    axes.plot(np.insert(day, gaps, np.nan), np.insert(values, gaps, np.nan), *style, **options)
    axes.set_xlabel("Days from now")


@plot()
def _alarms(axes: Any, signals: list[dict[str, Any]]) -> None:
    for signal in signals:
        _line(axes, signal["series"], "excess", ".-", label=f" {signal['name'][:30]}", markersize=3)
    axes.axhline(1, color="black", linestyle="--", label=" the alarm's threshold")
    axes.set(title="Drift", ylabel="Distance from the usual")
    axes.legend(loc="upper left", fontsize=7.5)


@plot()
def _share(axes: Any, signal: dict[str, Any]) -> None:
    _line(
        axes, signal["series"], "share", ".-", label=f"over {signal['days'] or 1} d", markersize=3
    )
    _line(axes, signal["series"], "usual", ":", color="grey", label="usual")
    axes.set(title=f"{signal['name']}: {signal['trait']}"[:60], ylabel="Share of rows")
    axes.yaxis.set_major_formatter("{x:.2%}")
    axes.legend(loc="upper left")


@plot()
def _performance(axes: Any, checks: list[dict[str, Any]], now: int) -> None:
    day = [(check["clock"] - now) / DAY for check in checks]
    for name, title in WATCHED.items():
        axes.plot(day, [check["metrics"][name]["value"] for check in checks], ".-", label=title)
    axes.set(title="On mature labels, at each check", xlabel="Days from now", ylabel="Score")
    axes.set_ylim(top=1.02, bottom=min(0, axes.get_ylim()[0]))
    axes.legend(loc="lower left")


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
