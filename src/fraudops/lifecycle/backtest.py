"""How the pipelines would have done, retrained window after window.

Hyperparameters, calibration and the blend are chosen once, on windows whose labels were all known
before the first test. Each test window then gets models fitted on its own training window.
"""

import logging
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, SECOND, Settings, duration
from fraudops.decisions.pricing import Pricing
from fraudops.decisions.terms import Terms
from fraudops.detector.measures import measure
from fraudops.errors import InputError
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import card_precision
from fraudops.evaluation.results import Estimate
from fraudops.ledger.eligibility import Eligible, without_broken
from fraudops.ledger.history import History
from fraudops.ledger.splits import Split, Splits, in_time
from fraudops.ledger.store import Ledger
from fraudops.reading import schema
from fraudops.stages import Run, plan
from fraudops.tuning import folds, pilot, selection
from fraudops.tuning.attempt import attempt, require_one
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.training import train

log = logging.getLogger(__name__)
BASELINE = "baseline"


@dataclass(frozen=True)
class Protocol:
    """The windows and the metrics' settings, as `Workspace.backtest` describes them."""

    train: str
    test: str
    folds: int
    first_test: str | None
    baseline: str | None
    k: int
    false_positive_rate: float
    keep_known_cards: bool


class Window(TypedDict):
    """The chosen pipeline in one test window."""

    start: str
    rows: int
    frauds: int
    metrics: dict[str, Estimate]


class PipelineMeans(TypedDict):
    validation_ap: float
    metrics: dict[str, Estimate]  # means over the test windows


class Backtest(TypedDict):
    protocol: dict[str, Any]  # the fields of the `Protocol`
    chosen: str  # on the windows before the first test
    folds: list[Window]
    pipelines: dict[str, PipelineMeans]  # with the blend and the baseline
    not_trained: dict[str, dict[str, Any]]  # by pipeline: its `status` and the `reason`
    left_out: dict[str, str]  # by column: why it is no feature
    findings: list[str]
    notes: list[str]
    gain_over_baseline: NotRequired[dict[str, Estimate]]


class _Windows(NamedTuple):
    splits: Splits
    starts: list[int]  # of the tests
    notes: list[str]


def backtest(run: Run, protocol: Protocol) -> Backtest:
    """Tune the run's pipelines once, then fit and measure them in each window."""
    plan.check(run)
    settings, ledger = run.settings, Ledger(run.layout.ledger)
    sound = partial(
        without_broken, ledger=ledger, roles=settings.data, rules=run.layout.expectations
    )
    parts = run.engine.read(ledger, settings.data).map(sound)
    history = parts.sample(settings, lambda sample: _windows(sample, settings, protocol).splits)
    splits, starts, notes = _windows(history, settings, protocol)
    baseline = None
    if protocol.baseline:
        name = schema.require_column(protocol.baseline, history.table.columns)
        baseline = schema.as_number(history.table[name])
        ignoring = settings.data.model_copy(update={"ignore": (*settings.data.ignore, name)})
        settings = settings.model_copy(update={"data": ignoring})
        if any(baseline.iloc[split.check].hasnans for split in [*splits.folds, *splits.tests]):
            raise InputError(f"Column {name!r} must have a score on every validation and test row.")
    dataset = pilot.with_risks(Dataset.build(history, splits, settings, parts), settings.seed)

    validation, tested, results = _train_all(run, dataset, settings)
    checks = folds.validation_rows(dataset, settings.search.fold_rows, settings.seed)
    checked = [cases for _, cases in checks]
    candidates = selection.rank(validation, checked)
    if baseline is not None:
        # Scores on any scale become margins, which are calibrated like a pipeline's.
        scores = baseline.to_numpy()[dataset.source]
        seen = scores[np.concatenate([rows for rows, _ in checks])]
        validation = {BASELINE: _as_margin(seen, seen)}
        tested[BASELINE] = [_as_margin(scores[test.check], seen) for test in dataset.splits.tests]
        candidates |= selection.rank(validation, checked)

    samples = _measure_windows(dataset, candidates, tested, ledger, settings, protocol)
    means = {
        name: intervals.combine(windows, lambda drawn: np.mean(drawn, axis=0))
        for name, windows in samples.items()
    }
    chosen = next(iter(candidates))
    summary: Backtest = {
        "protocol": vars(protocol),
        "chosen": chosen,
        "folds": [
            {
                "start": history.moment(start, settings.data),
                "rows": len(test.check),
                "frauds": int(dataset.cases.label[test.check].sum()),
                "metrics": intervals.estimates(measured),
            }
            for start, test, measured in zip(
                starts, dataset.splits.tests, samples[chosen], strict=True
            )
        ],
        "pipelines": {
            name: {"validation_ap": candidates[name].ap, "metrics": intervals.estimates(mean)}
            for name, mean in means.items()
        },
        "not_trained": {name: r for name, r in results.items() if r["status"] != "done"},
        "left_out": dataset.left_out,
        "findings": list(dataset.findings),
        "notes": notes,
    }
    if baseline is not None:
        summary["left_out"] = dataset.left_out | {baseline.name: "the baseline"}
        gain = {name: means[chosen][name] - means[BASELINE][name] for name in means[chosen]}
        summary["gain_over_baseline"] = intervals.estimates(gain)
    return summary


def _measure_windows(
    dataset: Dataset,
    candidates: dict[str, selection.Candidate],
    tested: dict[str, list[np.ndarray]],
    ledger: Ledger,
    settings: Settings,
    protocol: Protocol,
) -> dict[str, list[intervals.Samples]]:
    """Each candidate's metrics in each test window, all on the same bootstrap draws."""
    pricing = Pricing.of(settings, ledger)
    card = dataset.cases.card
    units = [intervals.fixed_units(dataset.episodes(test.check)) for test in dataset.splits.tests]
    draws = intervals.draw(np.concatenate(units), settings.seed)
    samples: dict[str, list[intervals.Samples]] = {name: [] for name in candidates}
    for number, test in enumerate(dataset.splits.tests):
        cases = replace(dataset.cases[test.check], card=units[number])
        terms = Terms(pricing.of_ledger_rows(ledger, settings, dataset.arrival[test.check]))
        margins = {name: by_window[number] for name, by_window in tested.items()}
        for name, candidate in candidates.items():
            score = candidate.blend.probability(margins)
            measured = measure(
                cases,
                score,
                draws,
                candidate.threshold,
                candidate.traffic,
                settings.policy,
                protocol.false_positive_rate,
                terms,
            )
            kept = {metric: measured[metric] for metric in ("ap", "recall_at_fpr", "money_saved")}
            if settings.data.entities:
                cards = card[test.check]
                kept["card_precision"] = card_precision(cases, cards, score, protocol.k, draws)
            samples[name].append(kept)
    return samples


def _windows(history: History, settings: Settings, protocol: Protocol) -> _Windows:
    """The test windows, and the earlier ones to tune on."""
    roles, eligible = settings.data, Eligible(history)
    length, span = duration(protocol.train), duration(protocol.test)
    if not roles.time:
        raise InputError("A backtest needs a time column: set data.time in params.yaml.")
    if (
        min(length, span, protocol.folds, protocol.k) < 1
        or not 0 < protocol.false_positive_rate < 1
    ):
        raise InputError("--train, --test, --folds and --k must be above 0, and --fpr below 1 too.")
    mature = history.now(roles) - roles.delay
    if protocol.first_test is None:
        step = min(span, DAY)
        first = (mature + 60 * SECOND) // step * step - protocol.folds * span
    else:
        first = history.parse_moment(protocol.first_test, roles, "--first-test")
    starts = [first + number * span for number in range(protocol.folds)]

    def window(start: int, known_by: float = np.inf) -> Split:
        split = in_time(eligible, roles.delay, start, start + span, known_by, length)
        if protocol.keep_known_cards or not roles.entities:
            return split
        cards = history.table[roles.entities[0]]
        since = start - roles.delay - length
        return replace(split, check=_unblocked(split.check, cards, history, since))

    tests = [window(start) for start in starts]
    earlier = [first - roles.delay - n * span for n in range(settings.split.folds, 0, -1)]
    tuning = [window(start, known_by=first) for start in earlier]
    tuning = [split for split in tuning if split.usable(eligible.label_at)]
    if not tuning or not all(test.usable(eligible.label_at) for test in tests):
        covered = " to ".join(history.moment(t, roles) for t in history.time[[0, -1]])
        raise InputError(
            f"The ledger ({covered}) is too short for these windows. "
            "Each window needs both classes, and so does one earlier window to tune on. "
            "Shorten --train or --test, lower --folds, or move --first-test."
        )
    notes = []
    if starts[-1] + span > mature + DAY:
        notes.append(
            "The last tests are judged by labels younger than the label delay, as recorded. "
            "If more chargebacks are to come, their figures will change."
        )
    return _Windows(Splits(tuning, tests, final=np.array([], int)), starts, notes)


def _unblocked(rows: np.ndarray, cards: pd.Series, history: History, since: int) -> np.ndarray:
    """Leave out cards with a fraud known before the day began: the issuer has blocked those."""
    labels = history.labels
    frauds = labels[(labels.label == 1) & (history.time[labels.row] >= since)]
    blocked_at = pd.Series(frauds.known_at).groupby(cards.iloc[frauds.row].to_numpy()).min()
    day_began = history.time[rows] // DAY * DAY
    return rows[~(cards.iloc[rows].map(blocked_at).to_numpy(float) < day_began)]


def _train_all(
    run: Run, dataset: Dataset, settings: Settings
) -> tuple[dict[str, np.ndarray], dict[str, list[np.ndarray]], dict[str, dict[str, Any]]]:
    """By pipeline: its validation margins, its margins in each test window, and how it ended."""
    validation, tested, results = {}, {}, {}
    par = 0.0
    if any(map(run.is_rivalled, run.recipes)):
        par = pilot.par(dataset, settings.search.fold_rows, settings.seed)
    for name, recipe in run.recipes.items():
        seconds = run.budget.share(name, run.recipes, dataset.test_rows)
        with attempt(name, seconds) as results[name], tempfile.TemporaryDirectory() as study:
            if seconds:
                log.info("%s: tuning, then fitting %d windows", name, len(dataset.splits.tests))
                made = folds.prepare(dataset, recipe, settings, seconds)
                trained = train(
                    name,
                    recipe,
                    dataset,
                    made,
                    settings,
                    Path(study),
                    run.budget,
                    seconds,
                    engine=run.engine,
                    par=par if run.is_rivalled(name) else 0.0,
                )
                validation[name], tested[name] = trained.validation, trained.tests
    require_one(results)
    return validation, tested, results


def _as_margin(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The log-odds of a score's rank among the reference scores, strictly rising in the score."""
    levels, counts = np.unique(reference, return_counts=True)
    rank = np.interp(scores, levels, (np.cumsum(counts) - counts / 2) / len(reference))
    beyond = (scores - scores.clip(levels[0], levels[-1])) / (np.ptp(levels) or 1)
    return np.log(rank / (1 - rank)) + np.arcsinh(beyond)
