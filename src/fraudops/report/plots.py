"""The report's plots, as SVG text."""

from typing import Any

import matplotlib.ticker
import numpy as np
import pandas as pd

from fraudops.config.settings import Policy
from fraudops.decisions import policy
from fraudops.evaluation.metrics import Cases, Ranking, average_precision
from fraudops.report.drawing import plot


@plot(panels=2)
def curves(pr: Any, roc: Any, cases: Cases, scores: dict[str, np.ndarray]) -> None:
    for name, score in scores.items():
        ranking = Ranking.of(cases.label, score, cases.weight)
        shown = np.flatnonzero(ranking.fraud)
        shown = shown[np.linspace(0, len(shown) - 1, min(300, len(shown))).astype(int)]
        recall, alarms = ranking.recall[shown], ranking.false_positive_rate[shown]
        pr.plot(recall, ranking.precision[shown], drawstyle="steps-pre", label=name)
        roc.plot([0, *alarms, 1], [0, *recall, 1], label=name)
    caught = "Recall: share of frauds caught"
    pr.set(title="Precision and recall", xlabel=caught, ylim=(0, 1.02))
    pr.set_ylabel("Precision: share of alerts that are fraud")
    roc.set(title="ROC", xlabel="False-positive rate", ylabel=caught, ylim=(0, 1.02))
    roc.legend(loc="lower right")


@plot()
def calibration(axes: Any, cases: Cases, score: np.ndarray) -> None:
    band = np.digitize(score, [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9])
    rows, predicted, real = (np.bincount(band, cases.weight * v) for v in (1, score, cases.label))
    shown = real > 0
    low = (np.minimum(predicted, real)[shown] / rows[shown]).min() / 2
    axes.plot([low, 1], [low, 1], ":", color="grey", label="perfect")
    axes.plot(predicted[shown] / rows[shown], real[shown] / rows[shown], "o-", label="detector")
    axes.set(
        xscale="log", yscale="log", xlabel="Predicted probability", ylabel="Share that was fraud"
    )
    axes.set_title(f"Calibration: {predicted.sum():,.0f} frauds predicted, {real.sum():,.0f} real")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(matplotlib.ticker.NullLocator())
    axes.legend()


@plot()
def money(axes: Any, cases: Cases, score: np.ndarray, costs: Policy, saved: float) -> None:
    thresholds = np.linspace(0.01, 0.99, 99)
    band = np.digitize(score, thresholds)
    for decision in (policy.REVIEW, policy.DECLINE):
        each = policy.savings(np.full(len(score), decision), cases, costs) * cases.weight
        above = np.cumsum(np.bincount(band, each, len(thresholds) + 1)[::-1])[::-1][1:]
        axes.plot(thresholds, above, label=f"{policy.DECISIONS[decision]} above the threshold")
    axes.axhline(saved, color="black", linestyle="--", label="the policy, which weighs the amount")
    axes.set(title="Money against threshold", xlabel="Threshold probability", ylabel="Money saved")
    bottom, top = min(0, saved), max(1, *(max(line.get_ydata()) for line in axes.lines))
    axes.set_ylim(bottom, top + 0.45 * (top - bottom))  # room for the legend
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="upper right")


@plot(left=0.58)
def importance(axes: Any, effects: dict[str, float]) -> None:
    top = sorted(effects, key=effects.__getitem__)[-12:]
    axes.barh(range(len(top)), [effects[name] for name in top])
    axes.set_yticks(range(len(top)), [name[:44] for name in top], fontsize=7.5)
    axes.set(title="What gives frauds away", xlabel="Mean effect on log-odds")


@plot()
def over_time(axes: Any, cases: Cases, score: np.ndarray, alerted: np.ndarray) -> None:
    periods = int(np.clip(cases.label.sum() // 25, 2, 16))
    band, edges = pd.cut(cases.time, periods, labels=False, retbins=True)
    points = []
    for period in np.unique(band[cases.label == 1]):
        part, rows = cases[band == period], band == period
        caught = np.average(alerted[rows], weights=part.weight * part.label)
        ap = average_precision(part.label, score[rows], part.weight)
        points.append(((edges[period : period + 2].mean() - edges[0]) / 86_400e6, ap, caught))
    day, *series = zip(*points, strict=True)
    for values, name in zip(series, ("average precision", "share of frauds alerted"), strict=True):
        axes.plot(day, values, "o-", label=name)
    axes.set(
        title="Over time", xlabel="Days into the test period", ylabel="AP, or share", ylim=(0, 1.02)
    )
    axes.legend(loc="lower left")


@plot()
def search(axes: Any, leaderboard: list[dict[str, Any]]) -> None:
    for colour, entry in enumerate(leaderboard):
        done = [(t["number"] + 1, t["ap"]) for t in entry["trials"] if t["state"] == "complete"]
        if done:
            number, ap = zip(*done, strict=True)
            axes.plot(number, ap, ".", color=f"C{colour}", alpha=0.5)
            steps = [*number, len(entry["trials"])], np.maximum.accumulate([*ap, 0])
            axes.step(*steps, where="post", color=f"C{colour}", label=entry["pipeline"])
    axes.set(title="Search history", xlabel="Trial", ylabel="Validation AP, and the best so far")
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axes.legend(loc="lower right")
