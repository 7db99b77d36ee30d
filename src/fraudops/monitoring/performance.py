"""Whether the champion does worse on mature labels than it did in its test, or at first."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from fraudops.config.settings import DAY, Metric
from fraudops.decisions import policy
from fraudops.decisions.terms import Terms
from fraudops.detector.measures import measure, of_decisions
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.evaluation.results import WATCHED
from fraudops.ledger.decided import UNKNOWN
from fraudops.monitoring import declines
from fraudops.monitoring.observed import Observed
from fraudops.monitoring.scope import MOST_TESTED
from fraudops.registry.versions import Version

WINDOW = 7 * DAY
_SURE = 3.2  # standard errors: five metrics are looked at every day
_SURE_IF_SUSPECT = 2.3
_LEAST_FALL = 0.1  # of the earlier figure


class Finding(TypedDict):
    """A metric that is too low: beside its `usual` value, or its `floor`."""

    name: str
    message: str
    value: float
    usual: NotRequired[float]
    floor: NotRequired[float]


@dataclass(frozen=True)
class Performance:
    """On the newest mature rows. Its money and counts are of the decisions that were recorded."""

    rows: int
    frauds: int
    estimated: int = 0  # of the rows: declined ones, whose outcomes are drawn
    start: str | None = None
    end: str | None = None
    days: float = 0
    reference: str | None = None  # what `tested` holds: "test" or "first live days"
    reference_start: str | None = None
    reference_end: str | None = None
    metrics: dict[str, intervals.Estimate] = field(default_factory=dict)
    tested: dict[str, intervals.Estimate] = field(default_factory=dict)
    falls: list[Finding] = field(default_factory=list)


class _Scored(NamedTuple):
    cases: Cases
    probability: np.ndarray
    terms: Terms


def comparable_labels(observed: Observed, champion: Version, since: int) -> np.ndarray:
    """Each row's label, or -1, such that earlier rows from `since` on compare with the newest.

    Older rows have all their late chargebacks, and would look different for that alone. So they
    lose those that came later than the newest window's have had time to.
    """
    history, eligible = observed.history, observed.eligible
    label = eligible.label
    if observed.roles.time:
        in_time = eligible.usable(history.outcomes(within=observed.roles.delay + WINDOW // 2))
        label = np.where(observed.clock <= champion.trained_through, in_time, label)
    return declines.estimated(observed, champion, label, since)


def assess(observed: Observed, champion: Version, label: np.ndarray, suspect: bool) -> Performance:
    """Measure the champion on the newest mature week, or longer if that has too few frauds.

    Args:
        observed: The ledger.
        champion: The detector to measure. Rows that it was trained on are left out.
        label: What `comparable_labels` gave.
        suspect: Whether the fraud rate has drifted. Less evidence then counts as a fall.
    """
    settings, time = observed.settings, observed.history.time
    unseen = observed.unseen(champion, label=label)
    fewest, frauds = settings.monitor.min_frauds, unseen[label[unseen] == 1]
    if min(len(frauds), len(unseen) - len(frauds)) < fewest:
        return Performance(len(unseen), len(frauds))
    rows = unseen[time[unseen] >= min(time[unseen[-1]] - WINDOW + 1, time[frauds[-fewest]])]
    new = _live(observed, champion, rows, label)
    references = {}
    test = _test(observed, champion, label)
    if len(np.unique(test.cases.label)) == 2:  # or retention has dropped its rows
        references["test"] = test
    first = _first_days(unseen[unseen < rows[0]], label, time, fewest)
    if len(first):
        references["first live days"] = _live(observed, champion, first, label)
    if not references:
        return Performance(len(unseen), len(frauds))
    units = [scored.cases.card for scored in (new, *references.values())]
    draws = intervals.draw(np.concatenate(units), settings.seed)
    traffic = observed.scores.manifest(champion).traffic

    def measured(cases: Cases, probability: np.ndarray, terms: Terms) -> intervals.Samples:
        return measure(
            cases, probability, draws, champion.threshold, traffic, settings.policy, terms=terms
        )

    now, falls, earlier = measured(*new), {}, {}
    for name, (old, probability, terms) in references.items():
        # Precision falls with the fraud rate, which is no decay. So the old are weighed to today's.
        class_weights_now = np.bincount(new.cases.label, new.cases.weight, 2)
        tilt = class_weights_now / np.bincount(old.label, old.weight, 2)
        earlier[name] = measured(
            replace(old, weight=old.weight * tilt[old.label]), probability, terms
        )
        size = old.label.sum() / new.cases.label.sum()
        falls[name] = _falls(now, earlier[name], size, name, suspect)
    reference = max(references, key=lambda name: (len(falls[name]) > 0, earlier[name]["ap"][0]))

    recorded = observed.history.decisions[rows]
    known = recorded["decision"] != UNKNOWN
    if known.any():
        simulated = policy.simulated(
            new.cases, new.probability, settings.policy, traffic, new.terms
        )
        decision = np.where(known, recorded["decision"], simulated)
        now |= of_decisions(new.cases, decision, draws, new.terms.prices, recorded["cost"])
    start, end = time[rows[[0, -1]]].tolist()
    return Performance(
        rows=len(rows),
        frauds=int(label[rows].sum()),
        estimated=int((observed.eligible.label[rows] < 0).sum()),
        start=observed.moment(start),
        end=observed.moment(end),
        days=(end - start) / DAY,
        reference=reference,
        reference_start=observed.moment(references[reference].cases.time.min()),
        reference_end=observed.moment(references[reference].cases.time.max()),
        metrics=intervals.estimates(now),
        tested=intervals.estimates(earlier[reference]),
        falls=falls[reference] + _below_floors(now, settings.monitor.floors),
    )


def _live(observed: Observed, champion: Version, rows: np.ndarray, label: np.ndarray) -> _Scored:
    cases = observed.cases(rows, label[rows], with_declined=True)
    probability = observed.scores.probability(champion, rows)
    return _Scored(cases, probability, observed.terms(champion, rows, probability))


def _test(observed: Observed, champion: Version, label: np.ndarray) -> _Scored:
    """The test rows, as an earlier fit of the champion scored them."""
    test = observed.held_out(champion, "test")["probability"].iloc[-MOST_TESTED:]
    label = observed.eligible.usable(label)
    # If every label is slower than the delay, none of the test's came in time: take them all.
    label = label if (label[test.index] == 1).any() else observed.eligible.label
    test = test[label[test.index] >= 0]
    rows, probability = test.index.to_numpy(), test.to_numpy()
    return _Scored(
        observed.cases(rows, label[rows]), probability, observed.terms(champion, rows, probability)
    )


def _first_days(unseen: np.ndarray, label: np.ndarray, time: np.ndarray, fewest: int) -> np.ndarray:
    """The rows that show the refitted champion's own level, which its test may be far below.

    They are the first week of those that it wasn't trained on, or the gate's first rows.
    """
    frauds = unseen[label[unseen] == 1]
    if min(len(frauds), len(unseen) - len(frauds)) < fewest:
        return unseen[:0]
    return unseen[time[unseen] <= max(time[unseen[0]] + WINDOW, time[frauds[: 2 * fewest][-1]])]


def _falls(
    now: intervals.Samples, then: intervals.Samples, size: float, reference: str, suspect: bool
) -> list[Finding]:
    """The figures that fell beyond chance. There were `size` times as many frauds then as now."""

    def fell(name: str, sure: float) -> bool:
        # A few frauds that were all missed show little spread. The old show what chance allows.
        spread = then[name][1:].std()
        error = np.hypot(max(now[name][1:].std(), spread * np.sqrt(size)), spread)
        return then[name][0] - now[name][0] > max(sure * error, _LEAST_FALL * abs(then[name][0]))

    falls: list[Finding] = []
    for name, title in WATCHED.items():
        # The last refit shifts the threshold a little, which only trades precision for recall.
        if fell(name, _SURE_IF_SUSPECT if suspect else _SURE) and (
            name not in ("recall", "precision") or fell("f1", 2)
        ):
            value, usual = float(now[name][0]), float(then[name][0])
            message = (
                f"{title} is {value:.3f}, and its {reference} gave {usual:.3f} at this fraud rate"
            )
            falls.append({"name": name, "message": message, "value": value, "usual": usual})
    return falls


def _below_floors(now: intervals.Samples, floors: Mapping[Metric, float]) -> list[Finding]:
    below: list[Finding] = []
    for name, floor in floors.items():
        if (value := float(now[name][0])) < floor:
            message = f"{name} is {value:.4g}, below its floor of {floor:g}"
            below.append({"name": name, "message": message, "value": value, "floor": floor})
    return below
