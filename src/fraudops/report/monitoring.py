"""The monitoring report."""

from typing import Any

import numpy as np

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import DAY
from fraudops.evaluation.results import WATCHED, Check
from fraudops.registry.versions import Registry
from fraudops.report import charts
from fraudops.report.axes import Axis
from fraudops.report.charts import Chart, Line
from fraudops.report.days import Days, dates
from fraudops.report.drawing import write_page
from fraudops.report.overview import Overview

_LAST_CHECK = "last.json"
_MOST_BARS, _MOST_SIGNALS, _MOST_VERSIONS = 8, 5, 4


def write(layout: Layout, result: Check, days: Days | None, review_cost: float) -> None:
    """Keep a check's result, and write the report of it.

    Args:
        layout: The workspace. Its checks.json ends with this check.
        result: What `monitoring.verdict.check` gave.
        days: The calendar, or None if the rows have no times.
        review_cost: What a review was counted at.
    """
    kept = {
        "result": result,
        "dated": days.dated if days else None,
        "review_cost": review_cost,
        "history": Registry.load(layout).history,
    }
    write_json(layout.monitor / _LAST_CHECK, kept)
    refresh(layout)


def refresh(layout: Layout) -> None:
    """Report the last check again, beside the registry as it is now."""
    registry, path = Registry.load(layout), layout.monitor / "report.html"
    if registry.champion is None:
        return
    live = registry.judgement_of(registry.champion)
    page: dict[str, Any] = {"registry": registry, "gated": Overview.at_the_gate(live, "challenger")}
    summary = registry.require("champion").results(layout) / "summary.json"
    page["tested"] = Overview.in_the_test(read_json(summary)) if summary.exists() else None
    if not (layout.monitor / _LAST_CHECK).exists():
        if path.exists():  # the first release's, which kept nothing to make it from
            write_page("monitoring.html", path, **page)
        return
    kept = read_json(layout.monitor / _LAST_CHECK)
    result, checks = kept["result"], read_json(layout.monitor / "checks.json")["checks"]
    page["overtaken"] = kept.get("history") != registry.history  # by a new version or champion
    figures = [_alarm_chart(result["signals"])] if result["signals"] else []
    if kept["dated"] is not None:
        days = Days(kept["dated"])
        figures += [
            _signal_chart(s, checks[-1]["clock"], days) for s in _notable(result["signals"])
        ]
        page["history"] = _history_charts(checks, days)
    measured = result["performance"]
    if measured["metrics"]:
        period = None if kept["dated"] is None else dates(measured["start"], measured["end"])
        if period:
            page["then"] = dates(measured.get("reference_start"), measured.get("reference_end"))
        page["measured"] = Overview(
            measured["metrics"], period, measured["days"], kept["review_cost"]
        )
    write_page("monitoring.html", path, **result, **page, figures=figures, watched=WATCHED)


def _notable(signals: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The scores and the labels, and the columns that are nearest to an alarm."""
    own = [signal for signal in signals if signal["name"] in ("scores", "labels")]
    columns = sorted((s for s in signals if s not in own), key=lambda s: -s["excess"])
    alarms = sum(signal["excess"] >= 1 for signal in columns)
    return [*own, *columns[: max(alarms, 1)]][:_MOST_SIGNALS]


def _alarm_chart(signals: list[dict[str, Any]]) -> Chart:
    """Bars of how near each signal is to its alarm."""
    ranked = sorted(signals, key=lambda signal: -signal["excess"])[:_MOST_BARS]
    excess = {signal["name"]: max(signal["excess"], 0) for signal in ranked}
    alarming = [name for name, value in excess.items() if value >= 1]
    axis = Axis("The alarm is at 100%", percent=True, reach=(1,))
    return charts.bars("How far each signal has moved", excess, axis, alarming)


def _signal_chart(signal: dict[str, Any], now: int, days: Days) -> Chart:
    """A signal's share day by day, beside its usual one. A line breaks where days were skipped."""
    time = now - np.array(signal["series"]["days_ago"]) * DAY
    gaps = np.flatnonzero(np.diff(time) > 1.5 * DAY) + 1
    x, share, usual = (
        np.insert(np.array(values, float), gaps, np.nan)
        for values in (time, signal["series"]["share"], signal["series"]["usual"])
    )
    window = "each day" if signal["days"] <= 1 else f"the {signal['days']} days to each date"
    return charts.lines(
        f"{signal['name']}: {signal['trait']}",
        [Line("seen", x, share, "dotted"), Line("usual", x, usual, "guide")],
        Axis(days.period(time[0], time[-1]), days=days),
        Axis(f"Over {window}", percent=True, reach=(0,)),
    )


def _history_charts(checks: list[dict[str, Any]], days: Days) -> list[Chart]:
    """A line for each of the last champions. One day's checks make no line, and so no chart."""
    measured = [check for check in checks if check["metrics"]]
    versions = list(dict.fromkeys(check["model_version"] for check in reversed(measured)))
    versions = sorted(versions[:_MOST_VERSIONS])
    measured = [check for check in measured if check["model_version"] in versions]
    time = np.array([check["clock"] for check in measured], float)
    if len(set(time // DAY)) < 2:
        return []
    live = np.array([check["model_version"] for check in measured])

    def chart(name: str, title: str, y: Axis) -> Chart:
        values = np.array([check["metrics"][name]["value"] for check in measured])
        drawn = [
            Line(f"version {version}", time, np.where(live == version, values, np.nan), "dotted")
            for version in versions
        ]
        return charts.lines(title, drawn, Axis(days.period(time.min(), time.max()), days=days), y)

    saved = Axis("As a share of the fraud's money", percent=True, reach=(0, 1))
    return [
        chart("share_saved", "Money saved, at each check", saved),
        chart("ap", "Average precision, at each check", Axis("1 is perfect", reach=(0, 1))),
    ]
