"""Scoring on the executors. The driver holds the alerts, and one piece of the result at a time.

A row's *slot* is its place among the table's distinct rows. A row is *contested* if it may get
anything but an approval. The executors score the pieces, and the driver decides the contested rows
together, since they share the daily limits.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, Notation, Settings
from fraudops.decisions import policy
from fraudops.decisions.policy import Outcome
from fraudops.decisions.rulebook import Rulebook
from fraudops.decisions.settling import settle
from fraudops.detector import answers, context, scoring
from fraudops.detector.detector import Manifest
from fraudops.distributed import features
from fraudops.distributed.answering import Answered, PieceFeatures, answer_piece, as_decidable
from fraudops.distributed.cluster import Cluster
from fraudops.distributed.features import SLOT, Computed
from fraudops.distributed.history import DistributedHistory
from fraudops.distributed.matching import Matching
from fraudops.distributed.pieces import Pieces
from fraudops.distributed.repeats import Repeats
from fraudops.errors import InputError
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import decided, identity
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import event_times

Reader = Callable[[], pd.DataFrame]


class _Summary(NamedTuple):
    rows: int
    times: list[int]  # the first and the last, if it has rows
    days: list[int]  # on which it has rows, counted from 1970
    identifying: tuple[str, ...]  # the columns that tell one payment from another


class _Attempt(NamedTuple):
    answers: Pieces  # of `Answered`
    slots: np.ndarray  # of the contested rows
    outcome: Outcome  # for those
    columns: dict[str, Any]  # of their answers, as the outcome has them


@dataclass(frozen=True)
class _Work:
    """What every attempt starts from."""

    tables: Pieces  # each with its number
    slots: list[int]  # that bound them
    history: Pieces | None
    last: int  # the table's newest time
    answer: Callable[[list[Any]], Answered]


@dataclass(frozen=True)
class Scoring:
    cluster: Cluster
    folder: Path  # the detector's
    ledger: Ledger
    settings: Settings
    rulebook: Rulebook
    notation: Notation | None = None  # of the readers' tables, if not the workspace's

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.load(self.folder, self.settings.data)

    def __call__(
        self, readers: Sequence[Reader], bookings: scoring.Bookings
    ) -> Iterator[pd.DataFrame]:
        """Score a table, as `detector.scoring.score` does on one machine.

        Args:
            readers: Each reads one piece of the table, on an executor.
            bookings: Gives each day's earlier bookings, and takes this table's.

        Yields:
            The result, a piece for each reader.
        """
        spec, roles = self.manifest.spec, self.settings.data
        typing = partial(
            scoring.typed,
            spec=spec,
            for_rules=self.rulebook.columns,
            ledger=self.ledger,
            roles=roles,
            notation=self.notation or roles.notation,
        )
        with ExitStack() as stack:
            jobs = self.cluster.distribute(enumerate(readers))
            typed = stack.enter_context(jobs.map(lambda job: (job[0], typing(job[1]()))).kept())
            summaries = typed.each(lambda piece: _summarise(spec, piece[1]))
            if len({summary.identifying for summary in summaries}) > 1:
                raise InputError(f"Only some of the files have the column {spec.roles.id!r}.")
            edges = [0, *accumulate(summary.rows for summary in summaries)]
            placed = typed.map(lambda piece: (edges[piece[0]], piece[1]))
            repeats = Repeats.find(placed, list(summaries[0].identifying), spec.roles)
            slots = [edge - int(repeats.rows.searchsorted(edge)) for edge in edges]
            tables = typed.map(lambda p: (p[0], repeats.without((edges[p[0]], p[1]))[1]))

            history, held = None, np.arange(0)
            if spec.has_history and edges[-1]:
                matched = self._history(placed.map(repeats.without), summaries)
                history = stack.enter_context(matched.kept())
                if self.rulebook.lists:
                    held = np.concatenate(history.each(partial(_held_slots, self.ledger.rows)))
            booked = self._booked_times(summaries, bookings)
            answer = partial(
                answer_piece, self.folder, self.rulebook.portable(), slots, held, booked
            )
            last = max((time for summary in summaries for time in summary.times), default=0)
            work = _Work(tables, slots, history, last, answer)
            kept = stack.enter_context(ExitStack())
            attempt = settle(partial(self._attempt, work, bookings, kept))
            decisions = np.zeros(slots[-1], decided.DECIDED)
            decisions[attempt.slots] = attempt.outcome.decided
            bookings.keep(decisions, attempt.outcome)
            results = _decided(attempt, slots)
            yield from repeats.restored(results, edges) if len(repeats.rows) else results

    def _booked_times(self, summaries: list[_Summary], bookings: scoring.Bookings) -> np.ndarray:
        """The times of the payments that count against the limits on the table's days."""
        if not self.rulebook.policy.has_limits:
            return np.arange(0)
        days = {day for summary in summaries for day in summary.days}
        return np.array([one.time for day in days for one in bookings.booked(day)], np.int64)

    def _history(self, tables: Pieces, summaries: list[_Summary]) -> Pieces:
        """The ledger's rows and the table's, as pieces of `History` with slots."""
        spec, most = self.manifest.spec, self.settings.spark.partition_rows
        rows = self.ledger.rows + sum(summary.rows for summary in summaries)
        matching = Matching(
            spec,
            context.ledger_columns(spec, summaries[0].identifying),
            self.ledger.rows,
            self.ledger.header.only_frauds_dated,
            identity.period([time for summary in summaries for time in summary.times]),
            tasks=-(-rows // most),
        )
        stored = self.cluster.arrivals(self.ledger, spec.roles, matching.columns)
        return DistributedHistory.of(matching(stored, tables), spec.roles, most).pieces

    def _attempt(
        self, work: _Work, bookings: scoring.Bookings, kept: ExitStack, supposed: np.ndarray
    ) -> tuple[_Attempt, np.ndarray]:
        """Decide every row, supposing that the slots in `supposed` are declined, for `settle`.

        The executors keep the answers until the next attempt.
        """
        kept.close()
        rulebook, pieces, declined = self.rulebook, work.tables, np.arange(0)
        specs = [self.manifest.spec, *(wanted.spec for wanted in rulebook.features)]
        if work.history:
            supposing = work.history.map(partial(_with_declines, supposed))
            for number, spec in enumerate(specs):
                computed = features.compute(spec, supposing, self.settings.spark.partition_rows)
                pieces += computed.flat_map(partial(_by_piece, work.slots, number))
        numbered = pieces.map(lambda piece: (piece[0], piece))
        answered = kept.enter_context(
            numbered.shuffled(len(work.slots) - 1).map(work.answer).kept()
        )
        contested = pd.concat(answered.each(lambda piece: piece.contested))

        # A day's budget is spent in time order, whichever pieces its reviews are in.
        scored, terms = as_decidable(contested, rulebook)
        outcome = policy.decide(
            scored, terms, rulebook.policy, self.manifest.traffic, bookings.booked
        )
        slots, decision = contested.index.to_numpy(), outcome.decided["decision"]
        saving = terms.prices.savings(decision, scored.probability, scored.amount) * scored.weight
        columns = {
            "decision": np.array(decided.DECISIONS)[decision],
            "cause": answers.causes(outcome.decided, terms).to_numpy(),
            "expected_saving": saving + 0.0,  # which turns -0.0 into 0.0
        }
        wanted = slots[decision == decided.DECLINE]
        if work.history and len(wanted):
            visible = partial(_visible_declines, specs, self.ledger.rows, work.last, wanted)
            declined = np.sort(np.concatenate(work.history.each(visible)))
        return _Attempt(answered, slots, outcome, columns), declined


def _summarise(spec: FeatureSpec, table: pd.DataFrame) -> _Summary:
    time = event_times(table, spec.roles)
    times = [int(time.min()), int(time.max())] if len(time) else []
    days = np.unique(time // DAY).tolist()
    return _Summary(len(table), times, days, tuple(context.identifying(spec, table.columns)))


def _with_declines(declined: np.ndarray, part: History) -> History:
    return context.with_declines(part, np.flatnonzero(part.table[SLOT].isin(declined)))


def _held_slots(ledger_rows: int, part: History) -> np.ndarray:
    """The slots of the rows that the ledger holds already."""
    slot = part.table[SLOT].to_numpy()
    return slot[(slot >= 0) & (part.arrival < ledger_rows)]


def _visible_declines(
    specs: list[FeatureSpec], ledger_rows: int, last: int, declined: np.ndarray, part: History
) -> np.ndarray:
    """Those of the declined slots that other rows can see."""
    shows = context.is_open(part, ledger_rows) & context.decline_affects_features(part, specs, last)
    return np.intersect1d(part.table[SLOT].to_numpy()[shows], declined)


def _by_piece(
    edges: list[int], spec: int, computed: Computed
) -> Iterator[tuple[int, PieceFeatures]]:
    """Split computed features among the table's pieces, each under its piece's number."""
    for number, (first, last) in enumerate(pairwise(computed.slots.searchsorted(edges))):
        if first < last:
            blocks = {key: values[first:last] for key, values in computed.blocks.items()}
            rows = computed.slots[first:last] - edges[number]
            yield number, PieceFeatures(spec, Computed(rows, blocks))


def _decided(attempt: _Attempt, slots: list[int]) -> Iterator[pd.DataFrame]:
    """Each piece's result, with its contested rows' decisions filled in."""
    for (result, _), (first, end) in zip(attempt.answers, pairwise(slots), strict=True):
        own = slice(*attempt.slots.searchsorted([first, end]))
        for name, values in attempt.columns.items():
            result.loc[attempt.slots[own] - first, name] = values[own]
        result.loc[result["decision"] == "approve", "reasons"] = ""
        yield result
