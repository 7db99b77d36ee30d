"""From the test rows of each repeat to a figure with its spread."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases, card_precision
from fraudops.evaluation.results import Trial

Metric = Literal[
    "accuracy",
    "precision",
    "recall",
    "specificity",
    "g_mean",
    "f1",
    "mcc",
    "kappa",
    "roc_auc",
    "ap",
    "recall_at_0.995",  # the point of the ROC curve at that specificity
    "top_100_precision",  # of the alerts with the highest scores
    "training_accuracy",
    "features",
    "search_seconds",
]


@dataclass(frozen=True)
class Tested:
    """One repeat of one method."""

    cases: Cases
    margin: np.ndarray  # less the threshold, so an alert's is 0 or more
    params: dict[str, Any]
    facts: dict[str, float]  # the metrics that don't come from the test rows


def search_seconds(trials: list[Trial]) -> float:
    """How long a search's trials took in all."""
    return sum(trial["seconds"] for trial in trials)


def summarise(repeats: list[Tested], metrics: tuple[Metric, ...], seed: int) -> dict[str, Any]:
    """Each metric's mean over the repeats, their standard deviation, and a 95% interval.

    The repeats share their bootstrap draws, so a row that several of them test counts only once.
    """
    units = intervals.units(np.concatenate([tested.cases.card for tested in repeats]))
    draws = intervals.draw(units, seed)
    parts = np.split(units, np.cumsum([len(tested.margin) for tested in repeats])[:-1])
    samples = [
        _samples(replace(tested.cases, card=part), tested.margin, draws)
        for tested, part in zip(repeats, parts, strict=True)
    ]
    bounds = intervals.estimates(intervals.combine(samples, lambda v: np.mean(v, axis=0)))
    values = [
        {name: float(drawn[0]) for name, drawn in sample.items()} | tested.facts
        for sample, tested in zip(samples, repeats, strict=True)
    ]

    def estimate(name: str) -> dict[str, Any]:
        each = [repeat[name] for repeat in values]
        sd = float(np.std(each, ddof=1)) if len(each) > 1 else None
        return {"value": float(np.mean(each)), "sd": sd, "by_seed": each, **bounds.get(name, {})}

    return {
        "test_rows": len(repeats[0].margin),
        "test_frauds": int(repeats[0].cases.label.sum()),
        "params": [tested.params for tested in repeats],
        "metrics": {name: estimate(name) for name in metrics if name in values[0]},
    }


def _samples(cases: Cases, margin: np.ndarray, draws: np.ndarray) -> intervals.Samples:
    ranking = intervals.ranked(cases, margin, draws)
    # With one day, and each row its own card, card precision is that of the top alerts.
    one_day = replace(cases, time=np.zeros_like(cases.time))
    each_row = np.arange(len(margin))
    return {
        **intervals.classified(cases, margin >= 0, draws),
        "ap": ranking.average_precision(),
        "roc_auc": ranking.roc_auc(),
        "recall_at_0.995": ranking.recall_at(0.005),
        "top_100_precision": card_precision(one_day, each_row, margin, 100, draws),
    }
