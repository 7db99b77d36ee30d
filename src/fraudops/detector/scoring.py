"""Scoring a table: raw rows in; probabilities, decisions, reasons and causes out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from fraudops.config.environment import give_memory_back
from fraudops.config.layout import Layout
from fraudops.config.settings import Kind, Notation, Policy, Roles
from fraudops.decisions import policy, rules
from fraudops.decisions.budget import Booked
from fraudops.decisions.policy import Outcome, Scored
from fraudops.decisions.rule_features import Wanted
from fraudops.decisions.rulebook import Applied, Rulebook
from fraudops.decisions.settling import settle
from fraudops.detector import answers, context, rule_inputs
from fraudops.detector.detector import Detector, Manifest
from fraudops.errors import InputError
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import decided, decision_log, draining, identity
from fraudops.ledger.decision_log import Booking
from fraudops.ledger.store import Ledger
from fraudops.reading.card_numbers import BIN_LENGTHS
from fraudops.reading.cards import Cards
from fraudops.registry.versions import Registry

_CELLS_AT_ONCE = 250_000_000  # a gigabyte of features


@dataclass
class Bookings:
    """Where a call finds each day's bookings so far, and leaves what it decided."""

    booked: Booked = lambda day: []
    decided: np.ndarray | None = None  # for each of the call's distinct rows
    made: list[Booking] = field(default_factory=list)
    released: list[str] = field(default_factory=list)

    def keep(self, decided: np.ndarray, outcome: Outcome) -> None:
        self.decided, self.made, self.released = decided, outcome.bookings, outcome.released


def score(detector: Detector, raw: pd.DataFrame, workspace: Layout | None) -> pd.DataFrame:
    """One row out per row in, in the same order.

    A workspace gives the history, the rules, the policy and the notation. Without one, there are
    no rules, and the detector's own policy and notation apply.
    """
    manifest = detector.manifest
    if workspace is None:
        raw = _tokenized(raw, manifest)
        table = context.typed(raw, manifest.spec, None, manifest.spec.roles.notation)
        rulebook = Rulebook.without_rules(manifest.policy, manifest.spec)
        return score_typed(detector, table, None, rulebook, Bookings())
    settings = workspace.settings()
    ledger = draining.as_if_drained(workspace, settings.data)
    detector = detector.for_feed(settings.data)
    rulebook = Rulebook.of(workspace, settings, ledger, detector.manifest.spec)
    table = typed(
        raw, detector.manifest.spec, rulebook.columns, ledger, settings.data, settings.data.notation
    )
    del raw
    with bookings(workspace, settings.policy, manifest.version) as own:
        return score_typed(detector, table, ledger, rulebook, own)


def _tokenized(raw: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """Replace card numbers by tokens without the workspace's key, which a BIN doesn't need."""
    spec = manifest.spec
    if not (read := [name for name in manifest.card_columns if name in spec.inputs]):
        return raw
    if {*read} & {*spec.categories}:
        raise InputError(
            "This detector knows cards by their hashes, which take its workspace's key. "
            "Set FRAUDOPS_WORKSPACE to the workspace's folder."
        )
    return Cards.new(None, read, BIN_LENGTHS[-1]).hidden_before_typing(raw)


def typed(
    raw: pd.DataFrame,
    spec: FeatureSpec,
    for_rules: dict[str, Kind],
    ledger: Ledger,
    roles: Roles,
    notation: Notation,
) -> pd.DataFrame:
    """What the detector reads of a user's table, and what the rules and costs do."""
    own = rule_inputs.typed(raw, for_rules, ledger, roles, notation)
    return context.typed(raw, spec, ledger, notation).assign(
        **{name: own[name].array for name in own}
    )


@contextmanager
def bookings(workspace: Layout, costs: Policy, version: int) -> Iterator[Bookings]:
    """The workspace's bookings, if it has daily limits. Only the champion's add to it."""
    if not costs.has_limits:
        yield Bookings()
        return
    with decision_log.opened(workspace) as log:
        own = Bookings(log.bookings)
        yield own
        if Registry.load(workspace).champion == version:
            with log.transaction():
                log.book(own.made, own.released)


def score_typed(
    detector: Detector,
    table: pd.DataFrame,
    ledger: Ledger | None,
    rulebook: Rulebook,
    own: Bookings,
) -> pd.DataFrame:
    """`score`, for a typed table. A row that repeats an earlier one gets that one's answer."""
    spec = detector.manifest.spec
    first = identity.first_copies(table, context.identifying(spec, table.columns), spec.roles)
    distinct = first == np.arange(len(table))
    if not distinct.all():
        result = score_typed(detector, table[distinct], ledger, rulebook, own)
        return result.iloc[np.cumsum(distinct)[first] - 1].set_axis(table.index)
    placed = context.place(table, spec, ledger, [wanted.spec for wanted in rulebook.features])
    scores = _Scores(detector, rulebook, table, placed)
    scored, applied, outcome = settle(partial(scores.decide, own.booked))
    own.keep(outcome.decided, outcome)
    reasons = scores.reasons(outcome.decided["decision"].nonzero()[0])  # approving is 0
    fired = rules.names(applied.fired, rulebook.rules)
    return answers.table(
        detector.manifest, table, scored, applied.terms, outcome.decided, reasons, fired
    )


def explained(detector: Detector, table: pd.DataFrame, features: matrix.Features) -> list[str]:
    """The reasons for each of a typed table's rows, which have these features."""
    return detector.explain(features, table[list(detector.manifest.spec.categories)].to_numpy())


class _Scores:
    """A table's probabilities, kept right as the declines among its rows come to be known."""

    def __init__(
        self,
        detector: Detector,
        rulebook: Rulebook,
        table: pd.DataFrame,
        placed: context.RowsInHistory,
    ) -> None:
        self._rulebook = rulebook
        self._detector, self._table, self._placed = detector, table, placed
        self._spec, self._history = detector.manifest.spec, placed.history
        self._time = placed.history.time[placed.rows]
        self._rows_at_once = _CELLS_AT_ONCE // len(self._spec.features())
        self._supposed = np.arange(0)
        specs = [self._spec, *(wanted.spec for wanted in rulebook.features)]
        affects = context.decline_affects_features(placed.history, specs, self._time.max(initial=0))
        self._affects_features = placed.open & affects[placed.rows]
        self.probability = np.empty(len(table))
        self._features: matrix.Features | None = None  # every row's, if they fit at once
        if len(table) <= self._rows_at_once:
            self._features = matrix.build(self._spec, table, self._history, placed.rows)
            self.probability[:] = detector.probability(self._features)
        else:
            self._score(np.arange(len(table)))
        # The rules' features: those that the detector's hold too, and those built for the rules.
        self._shared: list[tuple[Wanted, np.ndarray]] = []
        self._apart: list[tuple[Wanted, np.ndarray]] = []
        for wanted in rulebook.features:
            if self._features is not None and (own := rule_inputs.shared(wanted, self._spec)):
                self._shared.append((own, self._features.numbers))
            else:
                self._apart.append((wanted, self._numbers(wanted.spec, np.arange(len(table)))))

    def decide(
        self, booked: Booked, supposed: np.ndarray
    ) -> tuple[tuple[Scored, Applied, Outcome], np.ndarray]:
        """Decide the table once, with the `supposed` rows counted as declined. See `settle`.

        Returns:
            The result, and the declined rows that could change another row's features.
        """
        rulebook, traffic = self._rulebook, self._detector.manifest.traffic
        changed = np.setxor1d(supposed, self._supposed)
        if len(changed):
            self._supposed, self._history = supposed, self._placed.supposing(supposed)
            following = self._following(changed)
            self._score(following)
            for wanted, numbers in self._apart:
                numbers[following] = self._numbers(wanted.spec, following)
        scored = context.as_scored(self._table, self._spec, self.probability)
        facts = rule_inputs.facts(self._table, self._shared + self._apart)
        applied = rulebook.on_table(facts, self.probability, scored.time, self._placed.is_new)
        outcome = policy.decide(scored, applied.terms, rulebook.policy, traffic, booked)
        declined = decided.is_declined(outcome.decided) & self._affects_features
        return (scored, applied, outcome), np.flatnonzero(declined)

    def _numbers(self, spec: FeatureSpec, rows: np.ndarray) -> np.ndarray:
        return matrix.build(spec, self._table[:0], self._history, self._placed.rows[rows]).numbers

    def reasons(self, alerts: np.ndarray) -> np.ndarray:
        """A text for every row: its reasons if it is among the `alerts`, and otherwise ""."""
        reasons, kept = np.full(len(self._table), "", object), self._features
        parts = self._built(alerts) if kept is None else [(alerts, kept[alerts])]
        for rows, features in parts:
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
        for first in range(0, len(wanted), self._rows_at_once):
            give_memory_back()
            rows = wanted[first : first + self._rows_at_once]
            table, positions = self._table.iloc[rows], self._placed.rows[rows]
            yield rows, matrix.build(self._spec, table, self._history, positions)
