"""Deciding some payments together: their features, probabilities, rules and reasons."""

import logging
import time
from functools import lru_cache

import numpy as np
import orjson

from fraudops.decisions import policy, rules
from fraudops.decisions.policy import Outcome, Scored
from fraudops.decisions.rulebook import PROBABILITY
from fraudops.features import matrix
from fraudops.features.history import Blocks
from fraudops.ledger import identity
from fraudops.ledger.decided import DECISIONS, cause_in_words, is_declined
from fraudops.ledger.decision_log import Decision, DecisionLog
from fraudops.reading.cells import text_of
from fraudops.serving import labelling
from fraudops.serving.payments import Payment, Requests, Row
from fraudops.serving.state import LoadedDetector, RuleFeatures, State

log = logging.getLogger(__name__)
_Blocks = dict[LoadedDetector | RuleFeatures, Blocks]  # each one's unfilled history features


class Batch:
    """The undecided payments of some requests, on their way to their decisions."""

    def __init__(self, state: State, decision_log: DecisionLog, requests: Requests) -> None:
        self._state, self._log, self._bodies = state, decision_log, requests.bodies
        self._payments = list(requests.undecided.values())
        self._rows = [state.champion.complete(payment.row) for payment in self._payments]
        self._times = np.array([payment.time for payment in self._payments], np.int64)
        self._features: dict[LoadedDetector, matrix.Features] = {}
        self._probability = np.empty(0)
        self.labels: labelling.NewLabels = []

    def attempt(self, supposed: np.ndarray) -> tuple[Outcome, np.ndarray]:
        """Decide the batch once. `settle` repeats this until the declines stop changing.

        Args:
            supposed: The slots of the payments that history features are to count as declined.
                The feature stores' uncommitted changes are left that way.

        Returns:
            The outcome, and the slots of the payments that it declines.
        """
        state, champion = self._state, self._state.champion
        state.past.discard()
        started = {champion: _row_features(champion, self._rows, self._times)}
        if shadow := state.shadow:
            rows = [shadow.complete(payment.row) for payment in self._payments]
            started[shadow] = _row_features(shadow, rows, self._times)
        for_rules = {own: own.builder.start({}, self._times) for own in state.rules.features}
        blocks: _Blocks = {deployed: own for deployed, (_, own) in started.items()}
        blocks.update((reader, own) for reader, (_, own) in for_rules.items())
        arrival_order = self._admit(set(supposed.tolist()), blocks)
        before, features = self._features.get(champion), started[champion][0]
        self._features = {deployed: begun[0] for deployed, begun in started.items()}
        if before is None or not np.array_equal(before.numbers, features.numbers, equal_nan=True):
            self._probability = champion.detector.probability(features)
        apart = [(reader.columns, own.numbers) for reader, (own, _) in for_rules.items()]
        self._apply_rules([(state.rules.shared, features.numbers), *apart])
        costs, traffic = state.settings.policy, champion.detector.manifest.traffic
        terms = self._applied.terms
        outcome = policy.decide(
            self._scored(arrival_order), terms, costs, traffic, self._log.bookings
        )
        return outcome, is_declined(outcome.decided).nonzero()[0]

    def _apply_rules(self, features: list[tuple[dict[str, int], np.ndarray]]) -> None:
        """`features` are arrays of [payment, place], each with the places of the names it holds."""
        loaded, payments = self._state.rules, self._payments
        facts = [
            {**loaded.complete(payment.row), PROBABILITY: probability}
            for payment, probability in zip(payments, self._probability.tolist(), strict=True)
        ]
        for places, numbers in features:
            for name, place in places.items():
                for row, value in zip(facts, numbers[:, place].tolist(), strict=True):
                    row[name] = value
        self._applied = loaded.book.on_rows(
            (row, payment.time, payment.is_new)
            for row, payment in zip(facts, payments, strict=True)
        )

    def _scored(self, arrival_order: np.ndarray) -> Scored:
        roles, rows, spec = self._state.settings.data, self._rows, self._state.champion.spec
        return Scored(
            self._probability,
            np.array([row.get(roles.amount or "") for row in rows], float),
            self._times,
            np.array([row.get(roles.weight or "", 1.0) for row in rows]),
            lambda chosen: [identity.key(rows[n], roles, spec.kinds) for n in chosen],
            arrival_order,
        )

    def _admit(self, declined: set[int], blocks: _Blocks) -> np.ndarray:
        """Add the payments to the feature stores, and fill in their history features.

        Requests are taken one after another, and each one's payments in time order.

        Returns:
            For each slot, its payment's position in that order.
        """
        state = self._state
        arrival_order, arrived = np.empty(len(self._payments), np.int64), list[int]()
        label, self.labels = state.settings.data.label, []
        for body in self._bodies:
            labelled = [payment for payment in body if payment.row.get(label) is not None]
            for payment in sorted(body, key=lambda payment: payment.time):
                if payment.slot is not None:
                    self._fill(payment, payment.slot, payment.slot in declined, blocks)
                    arrival_order[payment.slot] = len(arrived)
                    arrived.append(payment.time)
                if payment.is_new and payment.row.get(label) is not None:
                    self.labels += labelling.with_payment(state, payment.id, payment.row)
            if again := [(payment.id, payment.row) for payment in labelled if not payment.is_new]:
                now = state.past.clock.now(arrived)
                self.labels += labelling.afterwards(state, again, now, resent=True)
        return arrival_order

    def _fill(self, payment: Payment, slot: int, declined: bool, blocks: _Blocks) -> None:
        self._state.past.reach(payment.time)
        for store in self._state.past.stores.values():
            groups = store.admit(payment.id, payment.time, payment.row, declined, slot)
            for reader, own in blocks.items():
                if reader.store is store:
                    reader.builder.history.fill(groups, own)

    def decisions(self, outcome: Outcome) -> list[Decision]:
        """The entries for the decision log, once `settle` has given the outcome."""
        state, champion, count = self._state, self._state.champion, len(self._payments)
        reasons = [""] * count
        if len(alerts := outcome.decided["decision"].nonzero()[0]):  # approving is 0
            words = [[self._rows[n].get(name) for name in champion.spec.categories] for n in alerts]
            explained = champion.detector.explain(self._features[champion][alerts], words)
            for slot, text in zip(alerts.tolist(), explained, strict=True):
                reasons[slot] = text
        shadow = (
            _shadow_probabilities(state.shadow, self._features[state.shadow])
            if state.shadow
            else []
        )
        shadow_version = state.shadow.version.version if state.shadow and shadow else None
        weight, now, made = state.settings.data.weight, time.time(), []
        book = state.rules.book
        fired = rules.names(self._applied.fired, book.rules)
        probability, decided = self._probability.tolist(), outcome.decided.tolist()
        for slot, payment in enumerate(self._payments):
            decision, cause, chance, cost, rule, _ = decided[slot]
            # What was looked up and derived is recorded too, for `audit`.
            inputs = self._rows[slot] | payment.row
            inputs = {weight: 1.0} | inputs if weight else inputs
            made.append(
                Decision(
                    number=state.past.watermark.decision + slot + 1,
                    id=payment.id,
                    decided_at=now,
                    time=payment.time,
                    inputs=orjson.dumps(inputs),
                    fraud_probability=probability[slot],
                    decision=DECISIONS[decision],
                    model_version=champion.version.version,
                    reasons=reasons[slot],
                    shadow_probability=shadow[slot] if shadow else None,
                    shadow_version=shadow_version,
                    cause=cause_in_words(cause, rule, (own.name for own in book.rules)),
                    chance=chance,
                    cost=cost,
                    rules=fired[slot],
                    policy_version=book.version,
                )
            )
        return made


@lru_cache(maxsize=50_000)
def _hash(value: object) -> int:
    return 0 if value is None else int(matrix.hashes([str(text_of(value))])[0])


def _row_features(
    deployed: LoadedDetector, rows: list[Row], times: np.ndarray
) -> tuple[matrix.Features, dict[tuple[str, ...], np.ndarray]]:
    names = deployed.spec.numbers + deployed.spec.dates
    values = np.array([[row.get(name) for row in rows] for name in names], float)
    columns = dict(zip(names, values, strict=True))
    for name in deployed.spec.categories:
        columns[name] = np.array([_hash(row.get(name)) for row in rows], np.uint64)
    return deployed.builder.start(columns, times)


def _shadow_probabilities(deployed: LoadedDetector, features: matrix.Features) -> list[float]:
    try:
        return deployed.detector.probability(features).tolist()
    except Exception as error:  # a challenger must never cost an answer
        log.warning("The challenger failed in shadow: %s", type(error).__name__)
        return []
