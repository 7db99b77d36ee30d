"""Scoring a table: raw rows in; probabilities, decisions, reasons and causes out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from fraudops.config.environment import give_memory_back
from fraudops.config.layout import Layout
from fraudops.config.settings import Policy
from fraudops.decisions import policy
from fraudops.decisions.budget import Booked
from fraudops.decisions.policy import Outcome
from fraudops.decisions.settling import settle
from fraudops.detector import context
from fraudops.detector.detector import Detector
from fraudops.features import matrix
from fraudops.ledger import decided, decision_log, identity
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry

_CELLS_AT_ONCE = 250_000_000  # a gigabyte of features


@dataclass
class Bookings:
    """Where a call finds the reviews that each day has had, and leaves what it decided."""

    booked: Booked = lambda day: []
    outcome: Outcome | None = None
    rows: np.ndarray | None = None  # that the outcome is about, if not all; the rest are approved

    def decided(self, rows: int) -> np.ndarray:
        """The decision of each of the call's distinct rows."""
        decisions = np.zeros(rows, decided.DECIDED)
        if self.outcome:
            decisions[slice(None) if self.rows is None else self.rows] = self.outcome.decided
        return decisions


def score(detector: Detector, raw: pd.DataFrame, workspace: Layout | None) -> pd.DataFrame:
    """One row out per row in, in the same order.

    A workspace gives the history, the policy and the notation. Without one, the detector's own
    policy and notation apply.
    """
    spec = detector.manifest.spec
    if workspace is None:
        table = context.typed(raw, spec, None, spec.roles.notation)
        return score_typed(detector, table, None, detector.manifest.policy, Bookings())
    settings, ledger = workspace.settings(), Ledger(workspace.ledger)
    table = context.typed(raw, spec, ledger, settings.data.notation)
    del raw
    with bookings(workspace, settings.policy, detector.manifest.version) as own:
        return score_typed(detector, table, ledger, settings.policy, own)


@contextmanager
def bookings(workspace: Layout, costs: Policy, version: int) -> Iterator[Bookings]:
    """The workspace's count of reviews, if it has a budget. Only the champion's add to it."""
    if not costs.alert_budget:
        yield Bookings()
        return
    with decision_log.opened(workspace) as log:
        yield (own := Bookings(log.reviews))
        if own.outcome and Registry.load(workspace).champion == version:
            with log.transaction():
                log.book(own.outcome.reviews, own.outcome.released)


def score_typed(
    detector: Detector, table: pd.DataFrame, ledger: Ledger | None, costs: Policy, own: Bookings
) -> pd.DataFrame:
    """`score`, for a typed table. A row that repeats an earlier one gets that one's answer."""
    spec = detector.manifest.spec
    first = identity.first_copies(table, context.identifying(spec, table.columns), spec.roles)
    distinct = first == np.arange(len(table))
    if not distinct.all():
        answers = score_typed(detector, table[distinct], ledger, costs, own)
        return answers.iloc[np.cumsum(distinct)[first] - 1].set_axis(table.index)
    scores = _Scores(detector, table, context.place(table, spec, ledger))
    own.outcome = outcome = settle(partial(scores.decide, costs, own.booked))
    reasons = scores.reasons(outcome.decided["decision"].nonzero()[0])  # approving is 0
    return answer(detector, table, scores.probability, outcome.decided, reasons)


def answer(
    detector: Detector,
    table: pd.DataFrame,
    probability: np.ndarray,
    decisions: np.ndarray,
    reasons: np.ndarray,
) -> pd.DataFrame:
    """The columns that `score` gives."""
    return table.loc[:, table.columns == detector.manifest.spec.roles.id].assign(
        fraud_probability=probability,
        decision=pd.array(decided.DECISIONS, "str").take(decisions["decision"]),
        model_version=detector.manifest.version,
        reasons=pd.array(reasons, "str"),
        cause=pd.array(decided.CAUSES, "str").take(decisions["cause"]),
    )


def explained(detector: Detector, table: pd.DataFrame, features: matrix.Features) -> list[str]:
    return detector.explain(features, table[list(detector.manifest.spec.categories)].to_numpy())


class _Scores:
    """A table's probabilities, kept right as the declines among its rows come to be known."""

    def __init__(self, detector: Detector, table: pd.DataFrame, placed: context.Placed) -> None:
        self._detector, self._table, self._placed = detector, table, placed
        self._spec, self._history = detector.manifest.spec, placed.history
        self._time = placed.history.time[placed.rows]
        self._most = _CELLS_AT_ONCE // len(self._spec.features())
        self._supposed = np.arange(0)
        shows = context.decline_shows(placed.history, self._spec, self._time.max(initial=0))
        self._shows = placed.open & shows[placed.rows]
        self.probability = np.empty(len(table))
        self._features: matrix.Features | None = None  # every row's, if they fit at once
        if len(table) <= self._most:
            self._features = matrix.build(self._spec, table, self._history, placed.rows)
            self.probability[:] = detector.probability(self._features)
        else:
            self._score(np.arange(len(table)))

    def decide(
        self, costs: Policy, booked: Booked, supposed: np.ndarray
    ) -> tuple[Outcome, np.ndarray]:
        """An attempt, for `settle`."""
        if len(changed := np.setxor1d(supposed, self._supposed)):
            self._supposed, self._history = supposed, self._placed.supposing(supposed)
            self._score(self._following(changed))
        scored = context.as_scored(self._table, self._spec, self.probability)
        outcome = policy.decide(scored, costs, self._detector.manifest.traffic, booked)
        return outcome, np.flatnonzero(decided.is_declined(outcome.decided) & self._shows)

    def reasons(self, alerts: np.ndarray) -> np.ndarray:
        reasons = np.full(len(self._table), "", object)
        kept = self._features
        for rows, features in self._built(alerts) if kept is None else [(alerts, kept[alerts])]:
            if len(rows):
                reasons[rows] = explained(self._detector, self._table.iloc[rows], features)
        return reasons

    def _following(self, changed: np.ndarray) -> np.ndarray:
        """The rows that share a card or a merchant with one of these, and are no earlier."""
        follows = np.zeros(len(self._table), bool)
        for name in self._spec.entities:
            column = self._table[name]
            since = pd.Series(self._time[changed]).groupby(column.iloc[changed].to_numpy()).min()
            near = np.flatnonzero(column.isin(since.index))
            follows[near] |= self._time[near] >= since[column.iloc[near]].to_numpy()
        return np.flatnonzero(follows)

    def _score(self, wanted: np.ndarray) -> None:
        for rows, features in self._built(wanted):
            if self._features is not None:
                moved = (features.numbers != self._features.numbers[rows]).any(axis=1)
                rows, features = rows[moved], features[moved]
                self._features.numbers[rows] = features.numbers
            self.probability[rows] = self._detector.probability(features)

    def _built(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, matrix.Features]]:
        """These rows' features, in as few stretches of time as memory allows."""
        wanted = wanted[np.argsort(self._time[wanted], kind="stable")]
        for first in range(0, len(wanted), self._most):
            give_memory_back()
            rows, history = wanted[first : first + self._most], self._history
            yield (
                rows,
                matrix.build(self._spec, self._table.iloc[rows], history, self._placed.rows[rows]),
            )
