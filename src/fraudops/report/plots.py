"""The training report's charts."""

import numpy as np
import pandas as pd

from fraudops.decisions import policy
from fraudops.decisions.costs import Prices
from fraudops.evaluation.metrics import Cases, Ranking, average_precision
from fraudops.evaluation.results import LeaderboardEntry
from fraudops.report import charts
from fraudops.report.axes import Axis
from fraudops.report.charts import Chart, Line
from fraudops.report.days import Days

_RECALL = "Recall: the share of frauds caught"


def curves(cases: Cases, scores: dict[str, np.ndarray]) -> str:
    """`ranking`'s two charts, as HTML."""
    return "".join(chart.__html__() for chart in ranking(cases, scores))


def ranking(cases: Cases, scores: dict[str, np.ndarray]) -> list[Chart]:
    """Precision against recall, and the ROC curve, with a line for each set of scores."""
    precise, roc = [], []
    for name, score in scores.items():
        ranked = Ranking.of(cases.label, score, cases.weight)
        shown = np.flatnonzero(ranked.fraud)
        shown = shown[np.linspace(0, len(shown) - 1, min(300, len(shown))).astype(int)]
        recall, alarms = ranked.recall[shown], ranked.false_positive_rate[shown]
        steps = np.append(0, recall).repeat(2)[1:-1], ranked.precision[shown].repeat(2)
        precise.append(Line(name, *steps))
        roc.append(Line(name, np.array([0, *alarms, 1]), np.array([0, *recall, 1])))
    precision = _share_axis("Precision: the share of alerts that are fraud")
    return [
        charts.lines("Precision and recall", precise, _share_axis(_RECALL), precision),
        charts.lines("ROC", roc, _share_axis("False-positive rate"), _share_axis(_RECALL)),
    ]


def calibration(cases: Cases, score: np.ndarray) -> Chart:
    """The real fraud rate against the predicted one, in bands of probability."""
    band = np.digitize(score, [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9])
    rows, predicted, real = (np.bincount(band, cases.weight * v) for v in (1, score, cases.label))
    shown = real > 0
    x, y = (np.maximum(total[shown] / rows[shown], 1e-5) for total in (predicted, real))
    ends = np.array([10 ** np.floor(np.log10(min(*x, *y, 0.1))), 1])
    return charts.lines(
        f"Calibration: {predicted.sum():,.0f} frauds predicted, {real.sum():,.0f} real",
        [Line("detector", x, y, "dotted"), Line("perfect", ends, ends, "guide")],
        Axis("Predicted probability", percent=True, log=True),
        Axis("The share that was fraud", percent=True, log=True),
    )


def money(cases: Cases, score: np.ndarray, prices: Prices, saved: float) -> Chart:
    """What reviewing or declining above each threshold saves, beside what the policy `saved`."""
    thresholds = np.linspace(0.01, 0.99, 99)
    band, drawn = np.digitize(score, thresholds), []
    for decision in (policy.REVIEW, policy.DECLINE):
        each = prices.savings(np.full(len(score), decision), cases.label, cases.amount)
        by_band = np.bincount(band, each * cases.weight, len(thresholds) + 1)
        above = np.cumsum(by_band[::-1])[::-1][1:]
        above[above < min(0, saved)] = np.nan  # a deep loss would flatten the rest
        drawn.append(Line(f"{policy.DECISIONS[decision]} above it", thresholds, above))
    ours = "the policy, which weighs the amount"
    drawn.append(Line(ours, thresholds[[0, -1]], np.full(2, saved), "guide"))
    x, y = _share_axis("Threshold probability"), Axis("Money saved", reach=(0,))
    return charts.lines("Money against threshold", drawn, x, y)


def importance(effects: dict[str, float]) -> Chart:
    """Bars for the groups of features with the largest effects."""
    top = {name: effects[name] for name in sorted(effects, key=lambda name: -effects[name])[:8]}
    return charts.bars("What gives frauds away", top, Axis("Mean effect on the log-odds"))


def over_time(cases: Cases, score: np.ndarray, alerted: np.ndarray, days: Days) -> Chart:
    """AP and the share of frauds alerted, in periods of about 25 frauds or more."""
    periods = int(np.clip(cases.label.sum() // 25, 2, 16))
    band, edges = pd.cut(cases.time, periods, labels=False, retbins=True)
    points = []
    for period in np.unique(band[cases.label == 1]):
        rows = band == period
        part = cases[rows]
        caught = np.average(alerted[rows], weights=part.weight * part.label)
        ap = average_precision(part.label, score[rows], part.weight)
        points.append((edges[period : period + 2].mean(), ap, caught))
    time, precision, recall = np.array(points).T
    start, end = float(cases.time.min()), float(cases.time.max())
    return charts.lines(
        "Over time",
        [Line("AP", time, precision, "dotted"), Line("frauds alerted", time, recall, "dotted")],
        Axis(days.period(start, end), reach=(start, end), days=days),
        Axis("AP, or the share of frauds", reach=(0, 1)),
    )


def search(leaderboard: list[LeaderboardEntry]) -> Chart:
    """Each pipeline's complete trials, and its best so far."""
    drawn = []
    for colour, entry in enumerate(leaderboard):
        done = [(t["number"] + 1, t["ap"]) for t in entry["trials"] if t["state"] == "complete"]
        if done:
            number, ap = np.array(done).T
            until = np.append(number, len(entry["trials"])).repeat(2)[1:-1]
            best = np.maximum.accumulate(ap).repeat(2)
            drawn.append(Line(entry["pipeline"], until, best, colour=colour))
            drawn.append(Line("", number, ap, "points", colour))
    x, y = Axis("Trial", whole=True), Axis("Validation AP, and the best so far")
    return charts.lines("Search history", drawn, x, y)


def _share_axis(label: str) -> Axis:
    return Axis(label, percent=True, reach=(0, 1))
