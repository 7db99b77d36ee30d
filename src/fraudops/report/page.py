"""The body of the training report: what the test rows show."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fraudops.decisions.costs import Prices
from fraudops.detector.detector import Manifest
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.evaluation.results import Segments, Summary
from fraudops.report import charts, plots
from fraudops.report.days import Days
from fraudops.report.drawing import BODY, write_page

_MOST_SEGMENTS = 20
_FEWEST_ROWS = 20  # a rarer value could name a person


@dataclass(frozen=True)
class Evidence:
    """The test rows, and what the report shows about them."""

    cases: Cases
    draws: np.ndarray
    scores: dict[str, np.ndarray]  # the chosen pipeline's first
    alerted: np.ndarray  # by the chosen one
    manifest: Manifest
    prices: Prices
    importance: dict[str, float]
    checks: list[dict[str, Any]]


def write(summary: Summary, evidence: Evidence, folder: Path) -> None:
    """Write the report's body, and its first two charts on their own."""
    cases, best = evidence.cases, summary["leaderboard"][0]
    score = evidence.scores[best["pipeline"]]
    curves = plots.ranking(cases, evidence.scores)
    period = summary["data"]["test_period"]
    caption = f"The test rows, {period}." if period else "The test rows."
    (folder / "curves.svg").write_text(charts.document(curves, caption), "utf-8")
    figures = [
        *curves,
        plots.money(cases, score, evidence.prices, best["test"]["money_saved"]["value"]),
        plots.calibration(cases, score),
        plots.importance(evidence.importance),
        plots.search(summary["leaderboard"]),
    ]
    if np.ptp(cases.time):
        days = Days.of(evidence.manifest.spec)
        figures.append(plots.over_time(cases, score, evidence.alerted, days))
    content = {
        "checks": evidence.checks,
        "lead": _lead_over_runner_up(evidence),
        "figures": figures,
    }
    write_page("details.html", folder / BODY, **summary, **content)


def _lead_over_runner_up(evidence: Evidence) -> intervals.Estimate | None:
    """The chosen pipeline's test AP less the runner-up's, on the same draws."""
    if len(evidence.scores) < 2:
        return None
    first, second = (
        intervals.ranked(evidence.cases, score, evidence.draws).average_precision()
        for score in list(evidence.scores.values())[:2]
    )
    return intervals.estimates({"ap": first - second})["ap"]


def by_segment(values: pd.Series | None, cases: Cases, alerted: np.ndarray) -> Segments | None:
    """Count the errors in each segment of the test rows.

    Args:
        values: Each row's segment. Many numbers are cut into bands, and rare values are pooled.
        cases: The rows.
        alerted: Whether each was reviewed or declined.

    Returns:
        The counts, or None without `values`.
    """
    if values is None:
        return None
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_SEGMENTS:
        bands = pd.qcut(values, 5, duplicates="drop")
        group = bands.cat.rename_categories(
            lambda b: f"{_brief(max(b.left, values.min()))} to {_brief(b.right)}"
        )
    else:
        text = values.astype("str").fillna("(missing)")
        common = text.value_counts().head(_MOST_SEGMENTS).loc[lambda rows: rows >= _FEWEST_ROWS]
        group = text.where(text.isin(common.index), "(others)")
    fraud, legit = cases.weight * cases.label, cases.weight * (1 - cases.label)
    columns = {
        "fraud": fraud,
        "legit": legit,
        "missed": fraud * ~alerted,
        "bothered": legit * alerted,
    }
    sums = pd.DataFrame(columns).groupby(group, dropna=False).sum()
    return {"column": values.name, "rows": sums.rename(index=str).to_dict("index")}


def _brief(edge: float) -> str:
    return f"{edge:,.0f}" if 100 <= abs(edge) < 1e9 else f"{edge:.3g}"
