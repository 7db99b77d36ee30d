"""Scoring on the executors. The driver holds the alerts, and one piece of the result at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.settings import Notation, Policy, Settings
from fraudops.decisions import costs, policy
from fraudops.decisions.policy import Outcome, Scored
from fraudops.decisions.settling import settle
from fraudops.detector import context, scoring
from fraudops.detector.detector import Detector, Manifest
from fraudops.distributed import features
from fraudops.distributed.cluster import Cluster
from fraudops.distributed.features import SLOT, Computed
from fraudops.distributed.matching import Matching
from fraudops.distributed.pieces import Pieces
from fraudops.distributed.repeats import Repeats
from fraudops.distributed.spread import Spread
from fraudops.errors import InputError
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import decided, identity
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import event_times

Reader = Callable[[], pd.DataFrame]
_detector = lru_cache(1)(Detector.load)  # a registered detector's folder never changes


class _Survey(NamedTuple):
    rows: int
    times: list[int]  # the first and the last, if it has rows
    identifying: tuple[str, ...]


class _Answered(NamedTuple):
    """One piece of the table, scored."""

    result: pd.DataFrame  # with every row approved, and reasons for those that may not be
    alerts: pd.DataFrame  # what it takes to decide those, by their slots


class _Attempt(NamedTuple):
    answers: Pieces  # of `_Answered`
    slots: np.ndarray  # of the alerts
    outcome: Outcome  # for those


@dataclass(frozen=True)
class Scoring:
    cluster: Cluster
    folder: Path  # the detector's
    ledger: Ledger
    settings: Settings
    notation: Notation | None = None  # of the readers' tables, if not the workspace's

    @property
    def manifest(self) -> Manifest:
        return Manifest.load(self.folder)

    def __call__(
        self, readers: Sequence[Reader], bookings: scoring.Bookings
    ) -> Iterator[pd.DataFrame]:
        """What `scoring.score` gives, a piece for each reader."""
        spec, notation = self.manifest.spec, self.notation or self.settings.data.notation
        typing = partial(context.typed, spec=spec, ledger=self.ledger, notation=notation)
        with ExitStack() as stack:
            jobs = self.cluster.distribute(enumerate(readers))
            typed = stack.enter_context(jobs.map(lambda job: (job[0], typing(job[1]()))).kept())
            surveys = typed.each(lambda piece: _survey(spec, piece[1]))
            if len({survey.identifying for survey in surveys}) > 1:
                raise InputError(f"Only some of the files have the column {spec.roles.id!r}.")
            edges = [0, *accumulate(survey.rows for survey in surveys)]
            placed = typed.map(lambda piece: (edges[piece[0]], piece[1]))
            repeats = Repeats.find(placed, list(surveys[0].identifying), spec.roles)
            slots = [edge - int(repeats.rows.searchsorted(edge)) for edge in edges]
            tables = typed.map(
                lambda piece: (piece[0], repeats.without((edges[piece[0]], piece[1]))[1])
            )

            history = None
            if spec.has_history and edges[-1]:
                history = stack.enter_context(
                    self._history(placed.map(repeats.without), surveys).kept()
                )
            last = max((time for survey in surveys for time in survey.times), default=0)
            last_attempt = stack.enter_context(ExitStack())
            attempt = settle(
                partial(self._attempt, tables, history, slots, last, bookings, last_attempt)
            )
            bookings.outcome, bookings.rows = attempt.outcome, attempt.slots
            results = _decided(attempt, slots)
            yield from repeats.restored(results, edges) if len(repeats.rows) else results

    def _history(self, tables: Pieces, surveys: list[_Survey]) -> Pieces:
        """The ledger's rows and the table's, as pieces of `History` with slots."""
        spec, most = self.manifest.spec, self.settings.spark.partition_rows
        rows = self.ledger.rows + sum(survey.rows for survey in surveys)
        matching = Matching(
            spec,
            context.ledger_columns(spec, surveys[0].identifying),
            self.ledger.rows,
            self.ledger.header.only_frauds_dated,
            identity.period([time for survey in surveys for time in survey.times]),
            tasks=-(-rows // most),
        )
        stored = self.cluster.arrivals(self.ledger, spec.roles, matching.columns)
        return Spread.of(matching(stored, tables), spec.roles, most).pieces

    def _attempt(
        self,
        tables: Pieces,
        history: Pieces | None,
        slots: list[int],
        last: int,
        bookings: scoring.Bookings,
        kept: ExitStack,
        supposed: np.ndarray,
    ) -> tuple[_Attempt, np.ndarray]:
        """For `settle`. `slots` bound the table's pieces, and `last` is its newest time."""
        kept.close()
        manifest, work, declined = self.manifest, tables, np.arange(0)
        if history:
            supposing = history.map(partial(_supposing, supposed))
            computed = features.compute(
                manifest.spec, supposing, self.settings.spark.partition_rows
            )
            work += computed.flat_map(partial(_homeward, slots))
        answers = work.shuffled(len(slots) - 1).map(
            partial(_answer, self.folder, self.settings.policy)
        )
        by_piece = kept.enter_context(answers.kept()).each(lambda answered: answered.alerts)
        alerts = pd.concat(
            own.set_axis(own.index + first) for own, first in zip(by_piece, slots, strict=False)
        )
        # A day's budget is spent in time order, whichever pieces its alerts are in.
        scored = Scored(
            alerts["probability"].to_numpy(),
            alerts["amount"].to_numpy(),
            alerts["time"].to_numpy(),
            alerts["weight"].to_numpy(),
            keys=lambda rows: alerts["key"].iloc[rows].tolist(),
        )
        outcome = policy.decide(scored, self.settings.policy, manifest.traffic, bookings.booked)
        candidates = alerts.index.to_numpy()[decided.is_declined(outcome.decided)]
        if history and len(candidates):
            showing = partial(_showing, manifest.spec, self.ledger.rows, last, candidates)
            declined = np.sort(np.concatenate(history.each(showing)))
        return _Attempt(answers, alerts.index.to_numpy(), outcome), declined


def _survey(spec: FeatureSpec, table: pd.DataFrame) -> _Survey:
    time = event_times(table, spec.roles)
    times = [int(time.min()), int(time.max())] if len(time) else []
    return _Survey(len(table), times, tuple(context.identifying(spec, table.columns)))


def _supposing(declined: np.ndarray, part: History) -> History:
    return context.with_declines(part, np.flatnonzero(part.table[SLOT].isin(declined)))


def _showing(
    spec: FeatureSpec, ledger_rows: int, last: int, declined: np.ndarray, part: History
) -> np.ndarray:
    """Those of the declined slots that other rows can see."""
    shows = context.is_open(part, ledger_rows) & context.decline_shows(part, spec, last)
    return np.intersect1d(part.table[SLOT].to_numpy()[shows], declined)


def _homeward(edges: list[int], computed: Computed) -> Iterator[tuple[int, Computed]]:
    """To each piece of the table, the features of its own rows."""
    for number, (first, last) in enumerate(pairwise(computed.slots.searchsorted(edges))):
        if first < last:
            blocks = {key: values[first:last] for key, values in computed.blocks.items()}
            yield number, Computed(computed.slots[first:last] - edges[number], blocks)


def _answer(folder: Path, prices: Policy, got: list[Any]) -> _Answered:
    detector = _detector(folder)
    spec, table = detector.manifest.spec, next(p for p in got if isinstance(p, pd.DataFrame))
    table = table.reset_index(drop=True)
    built, blocks = Builder(spec).begin(table, event_times(table, spec.roles))
    while got:
        if isinstance(piece := got.pop(), Computed):
            piece.fill(blocks)
    scored = context.as_scored(table, spec, detector.probability(built))
    rows = costs.options(scored.probability, scored.amount, prices).cheapest.nonzero()[0]
    reasons = np.full(len(table), "", object)
    if len(rows):
        reasons[rows] = scoring.explained(detector, table.iloc[rows], built[rows])
    approved = np.zeros(len(table), decided.DECIDED)
    facts = {
        name: getattr(scored, name)[rows] for name in ("probability", "amount", "time", "weight")
    }
    alerts = pd.DataFrame(facts, rows).assign(key=scored.keys(rows))
    return _Answered(scoring.answer(detector, table, scored.probability, approved, reasons), alerts)


def _decided(attempt: _Attempt, slots: list[int]) -> Iterator[pd.DataFrame]:
    """Each piece's result, with its alerts' decisions filled in."""
    for (result, _), (first, end) in zip(attempt.answers, pairwise(slots), strict=True):
        own = slice(*attempt.slots.searchsorted([first, end]))
        rows, decisions = attempt.slots[own] - first, attempt.outcome.decided[own]
        result.loc[rows, "decision"] = np.array(decided.DECISIONS)[decisions["decision"]]
        result.loc[rows, "cause"] = np.array(decided.CAUSES)[decisions["cause"]]
        result.loc[rows[decisions["decision"] == decided.APPROVE], "reasons"] = ""
        yield result
