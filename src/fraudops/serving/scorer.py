"""Deciding transactions in their turn, and recording each decision before it is told."""

import logging
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import orjson

from fraudops.config.settings import DAY, SECOND, UNITS
from fraudops.decisions import policy
from fraudops.detector.calibration import sigmoid
from fraudops.features import matrix
from fraudops.ledger.batch import latest_believable
from fraudops.ledger.decision_log import Decision, DecisionLog, Label, Watermark
from fraudops.ledger.history import NO_TIME
from fraudops.reading.cells import text_of
from fraudops.serving.contract import Refused
from fraudops.serving.feature_store import FeatureStore
from fraudops.serving.state import Live, State

log = logging.getLogger(__name__)
Row = dict[str, Any]
Body = Row | list[Row]
New = tuple[str, int, Row]  # an undecided transaction, with its id and time
Result = TypeVar("Result")
_MOST_GATHERED = 200_000  # rows of history, which bounds the memory that a batch takes


class Scorer:
    """Whoever replaces `state` holds `lock`."""

    def __init__(self, journal: DecisionLog, state: State) -> None:
        self.journal, self.state, self.lock = journal, state, threading.Lock()

    def _atomically(self, act: Callable[[State, Any], Result], body: object) -> Result:
        with self.lock:
            now = self.state.now
            try:
                return act(self.state, body)
            except BaseException:
                self.state.now = now
                for recent in self.state.pasts.values():
                    recent.discard()
                raise

    def _record(self, state: State, decisions: list[Decision], labels: list[Label]) -> None:
        self.journal.record(decisions, labels)
        for recent in state.pasts.values():
            recent.commit()
        state.mark = Watermark(state.mark.decision + len(decisions), state.mark.label + len(labels))

    def score(self, bodies: list[Body]) -> tuple[list[list[Decision]], list[Decision]]:
        """Each body's decisions, and those that are new. An id that has one gets it again.

        They are what the bodies would get one after another, but are recorded all or none.
        """
        return self._atomically(self._score, bodies)

    def label(self, body: Body) -> int:
        """Record the labels that are news, and say how many those were."""
        return self._atomically(self._take_labels, body)

    def _score(
        self, state: State, bodies: list[Body]
    ) -> tuple[list[list[Decision]], list[Decision]]:
        column = state.settings.data.id
        new: dict[str, New] = {}
        answers: dict[str, Decision] = {}
        asked: list[list[str]] = []
        turns: list[list[New]] = []
        for body in bodies:
            asked.append(ids := [])
            own: list[New] = []
            for row, place in zip(*_listed(body), strict=True):
                ids.append(id := row[column] if column else str(state.mark.decision + 1 + len(new)))
                if column and (earlier := self.journal.find(id)):
                    answers[id] = earlier
                elif id not in new:
                    new[id] = (id, self._time(state, id, row, place), row)
                    own.append(new[id])
            turns.append(own)
        decisions: list[Decision] = []
        if new:
            decisions, labels = self._decide(state, turns)
            self._record(state, decisions, labels)
            answers.update(zip(new, decisions, strict=True))
        return [[answers[id] for id in ids] for ids in asked], decisions

    def _take_labels(self, state: State, body: Body) -> int:
        labels: list[Label] = []
        for row, place in zip(*_listed(body), strict=True):
            if not state.champion.past.find(id := row[state.contract.id]):
                problem = "names no recent transaction; give older labels to `fraudops ingest`"
                raise Refused(404, ([*place, state.contract.id], problem))
            self._label(state, id, row, labels)
        self._record(state, [], labels)
        return len(labels)

    def _time(self, state: State, id: str, row: Row, place: list[int]) -> int:
        if not (name := state.settings.data.time):
            return 0
        moment = _microseconds(state, row[name])
        if moment > state.now and moment > latest_believable(state.now):
            raise Refused(422, ([*place, name], "is in the future"))
        if (stored := state.champion.past.time_of(id)) is None:
            return moment
        if abs(stored - moment) >= SECOND:
            raise Refused(409, ([*place, name], "differs from the ledger's for that id"))
        return stored

    def _label(self, state: State, id: str, row: Row, labels: list[Label]) -> None:
        roles = state.settings.data
        if (label := row.get(roles.label)) is None:
            return
        if not (found := state.champion.past.find(id)) or label == found[1][0]:
            return
        known_at = NO_TIME
        if (given := row.get(str(roles.label_time))) is not None:
            known_at = _microseconds(state, given)
        elif found[1][0] >= 0:  # a reversal, which must not seem to have been known earlier
            known_at = max(state.now, found[1][1])
        labels.append(Label(state.mark.label + len(labels) + 1, id, int(label), known_at))
        for recent in state.pasts.values():
            recent.label(id, int(label), known_at)

    def _admit(
        self, state: State, turns: list[list[New]], blocks: dict[Live, Any]
    ) -> tuple[list[int], list[Label]]:
        """Fill the rows' history features: a body after another, and each in time order.

        Gives that order, and the labels that came with the rows.
        """

        def fill(recent: FeatureStore) -> None:
            groups = recent.gathered()
            for live, own in blocks.items():
                if live.past is recent:
                    live.builder.history.fill(groups, own)

        order: list[int] = []
        labels: list[Label] = []
        for turn in turns:
            for slot, (id, moment, row) in sorted(
                enumerate(turn, len(order)), key=lambda p: p[1][1]
            ):
                for recent in state.pasts.values():
                    if recent.waiting > _MOST_GATHERED:
                        fill(recent)
                    recent.admit(id, moment, row, slot)
                self._label(state, id, row, labels)
                order.append(slot)
            state.advance([moment for _, moment, _ in turn])
        for recent in state.pasts.values():
            fill(recent)
        return order, labels

    def _decide(self, state: State, turns: list[list[New]]) -> tuple[list[Decision], list[Label]]:
        roles, champion, costs = state.settings.data, state.champion, state.settings.policy
        new = [one for turn in turns for one in turn]
        rows, times = [row for *_, row in new], np.array([moment for _, moment, _ in new])
        started = {live: _start(live, rows, times) for live in (champion, state.shadow) if live}
        order, labels = self._admit(state, turns, {live: s[1] for live, s in started.items()})

        spent = {}
        if costs.alert_budget:
            days = times // DAY
            spent = {d: self.journal.alerts(d * DAY, (d + 1) * DAY) for d in set(days.tolist())}
            times = days * DAY + np.argsort(order)  # a day's alerts go to the rows in their turn
        probability, decision, reasons = champion.detector.decide(
            started[champion][0],
            np.array([row.get(str(roles.amount)) for row in rows], float),
            times,
            costs,
            lambda alerts: [[rows[n].get(c) for c in champion.spec.categories] for n in alerts],
            spent,
        )
        shadow = _shadow(state.shadow, started[state.shadow][0]) if state.shadow else []
        now, version, decisions = time.time(), champion.version.version, []
        outcomes = zip(new, probability.tolist(), decision.tolist(), reasons, strict=True)
        for n, ((id, moment, row), chance, choice, why) in enumerate(outcomes):
            if roles.weight:
                row.setdefault(roles.weight, 1.0)
            made = Decision(
                number=state.mark.decision + n + 1,
                id=id,
                decided_at=now,
                time=moment,
                inputs=orjson.dumps(row),
                fraud_probability=chance,
                decision=policy.DECISIONS[choice],
                model_version=version,
                reasons=why,
            )
            decisions.append(made._replace(**shadow[n]) if shadow else made)
        return decisions, labels


def _listed(body: Body) -> tuple[list[Row], list[list[int]]]:
    """The rows, and each one's place in the body."""
    return (body, [[n] for n in range(len(body))]) if isinstance(body, list) else ([body], [[]])


def _microseconds(state: State, value: int | float) -> int:
    """Dates are whole microseconds already, and numbers are floats."""
    return value if isinstance(value, int) else round(value * UNITS[state.settings.data.time_unit])


@lru_cache(maxsize=50_000)
def _hash(value: object) -> int:
    return 0 if value is None else int(matrix.hashes([str(text_of(value))])[0])


def _start(
    live: Live, rows: list[Row], times: np.ndarray
) -> tuple[matrix.Features, dict[tuple[str, ...], np.ndarray]]:
    names = live.spec.numbers + live.spec.dates
    columns = dict(
        zip(names, np.array([[r.get(n) for r in rows] for n in names], float), strict=True)
    )
    for name in live.spec.categories:
        columns[name] = np.array([_hash(row.get(name)) for row in rows], np.uint64)
    return live.builder.start(columns, times)


def _shadow(live: Live, features: matrix.Features) -> list[dict[str, Any]]:
    try:
        probability = sigmoid(live.detector.logit(features)).tolist()
    except Exception as error:  # a challenger must never cost an answer
        log.warning("The challenger failed in shadow: %s", type(error).__name__)
        return []
    return [{"shadow_probability": p, "shadow_version": live.version.version} for p in probability]
