"""Whether the champion does worse on mature labels than it did in its test."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fraudops.config.settings import DAY
from fraudops.detector.measures import measure
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Version

WINDOW = 7 * DAY
WATCHED = {
    "ap": "AP",
    "wide_recall": "recall at 5% false positives",  # the steadiest sign of fraud that it can't see
    "recall": "recall",
    "precision": "precision",
    "share_saved": "the share of fraud's money saved",
}
_SURE = 3.2  # standard errors: five metrics are looked at every day
_SURE_IF_SUSPECT = 2.3
_LEAST_FALL = 0.1  # of the test's figure
_MOST_TESTED = 400_000


@dataclass(frozen=True)
class Performance:
    rows: int
    frauds: int
    metrics: dict[str, intervals.Estimate] = field(default_factory=dict)
    tested: dict[str, intervals.Estimate] = field(default_factory=dict)
    falls: list[dict[str, Any]] = field(default_factory=list)


def comparable_labels(observed: Observed, champion: Version) -> np.ndarray:
    """The labels, less those that came later than the newest window's have had time to.

    Older rows have all their late chargebacks, and would otherwise look different for that alone.
    """
    history, label = observed.history, observed.timeline.label
    if not observed.roles.time:
        return label
    in_time = history.outcomes(within=observed.roles.delay + WINDOW // 2)[0]
    return np.where((observed.clock <= champion.trained_through) & (label >= 0), in_time, label)


def assess(observed: Observed, champion: Version, label: np.ndarray, suspect: bool) -> Performance:
    """On the newest mature week that it wasn't trained on, or as much more as has enough frauds.

    If it is `suspect`, because the fraud rate has moved, this is no longer one look among many.
    """
    settings, rows, time = observed.settings, observed.unseen(champion), observed.history.time
    fewest, frauds = settings.monitor.min_frauds, rows[label[rows] == 1]
    if min(len(frauds), len(rows) - len(frauds)) < fewest:
        return Performance(len(rows), len(frauds))
    rows = rows[time[rows] >= min(time[rows[-1]] - WINDOW + 1, time[frauds[-fewest]])]
    traffic = observed.scores.manifest(champion).traffic

    def measured(cases: Cases, probability: np.ndarray) -> intervals.Samples:
        return measure(cases, probability, draws, champion.threshold, traffic, settings.policy)

    test = observed.held_out(champion, "test")["probability"].iloc[-_MOST_TESTED:]
    # If every label is slower than the delay, none of the test's came in time: take them all.
    label = label if (label[test.index] == 1).any() else observed.timeline.label
    test = test[label[test.index] >= 0]
    new, old = (observed.cases(r, label[r]) for r in (rows, test.index.to_numpy()))
    # Precision falls with the fraud rate, which is no decay. So the test is weighed to today's.
    tilt = np.bincount(new.label, new.weight, 2) / np.bincount(old.label, old.weight, 2)
    draws = intervals.draw(np.append(new.card, old.card), settings.seed)
    then = measured(replace(old, weight=old.weight * tilt[old.label]), test.to_numpy())
    now = measured(new, observed.scores.probability(champion, rows))

    def fell(name: str, sure: float) -> bool:
        # A few frauds that were all missed show little spread. The test shows what chance allows.
        spread = then[name][1:].std()
        chance = spread * np.sqrt(old.label.sum() / new.label.sum())
        error = np.hypot(max(now[name][1:].std(), chance), spread)
        return then[name][0] - now[name][0] > max(sure * error, _LEAST_FALL * abs(then[name][0]))

    falls = []
    for name, title in WATCHED.items():
        # The last refit shifts the threshold a little, which only trades precision for recall.
        if fell(name, _SURE_IF_SUSPECT if suspect else _SURE) and (
            name not in ("recall", "precision") or fell("f1", 2)
        ):
            value, usual = float(now[name][0]), float(then[name][0])
            message = f"{title} is {value:.3f}, and its test gave {usual:.3f} at this fraud rate"
            falls.append({"name": name, "message": message, "value": value, "usual": usual})
    for name, floor in settings.monitor.floors.items():
        if (value := float(now[name][0])) < floor:
            message = f"{name} is {value:.4g}, below its floor of {floor:g}"
            falls.append({"name": name, "message": message, "value": value, "floor": floor})
    estimates = intervals.estimates(now), intervals.estimates(then)
    return Performance(len(rows), int(label[rows].sum()), *estimates, falls)
