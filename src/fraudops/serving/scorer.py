"""Deciding transactions in their turn, and recording each decision before it is told."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fraudops.config.settings import DAY
from fraudops.decisions.settling import settle
from fraudops.ledger.database import DatabaseUnavailable
from fraudops.ledger.decision_log import Decision, DecisionLog, Label, Watermark
from fraudops.serving import labelling, payments
from fraudops.serving.batch import Batch
from fraudops.serving.contract import Refused
from fraudops.serving.outage import Spool, Standby
from fraudops.serving.payments import Body
from fraudops.serving.state import State

log = logging.getLogger(__name__)


@dataclass
class _Entries:
    """What some requests add to the decision log."""

    decisions: list[Decision]
    labels: labelling.NewLabels


class _Rehearsed(Exception):
    """Rolls a transaction back, and carries out the decisions that were made in it."""

    def __init__(self, decisions: list[Decision]) -> None:
        self.decisions = decisions


class Scorer:
    """Decides payments and takes labels, and records both in the decision log.

    Hold `lock` to replace `state`. With a `standby`, it answers through an outage of PostgreSQL.

    Every request is decided inside a transaction of the log, after taking in what others have
    recorded. So scorers that share a log answer as one would.
    """

    def __init__(
        self, decision_log: DecisionLog, state: State, standby: Standby | None = None
    ) -> None:
        self.log, self.state, self.standby = decision_log, state, standby
        self.lock, self.cut_off = threading.Lock(), False

    @property
    def spool(self) -> Spool | None:
        return self.standby.spool if self.standby else None

    def score(self, bodies: list[Body]) -> tuple[list[list[Decision]], list[Decision]]:
        """Each body's decisions, and those that are new. A retry gets its first answer again.

        They are what the bodies would get one after another, but are recorded all or none.
        """
        return self._atomically(partial(self._score, bodies))

    def rehearse(self, body: Body) -> list[Decision]:
        """The decisions that a body would get. Nothing is recorded, or counted in any history."""

        def decide_and_undo(record: DecisionLog) -> tuple[list[Decision], _Entries]:
            (answers, _), _ = self._score([body], record)
            raise _Rehearsed(answers[0])

        try:
            return self._atomically(decide_and_undo)
        except _Rehearsed as rehearsed:
            return rehearsed.decisions

    def label(self, body: Body) -> int:
        """Record the labels that change what is known, and return how many payments got one."""
        return self._atomically(partial(self._label, body))

    def keep_up(self) -> None:
        """Between requests: take in what other scorers record, or find that PostgreSQL is away."""
        with self.lock:
            if self.cut_off:
                return
            try:
                self._catch_up()
                if self.standby and self.state.settings.policy.has_limits:
                    today = self.state.past.clock.now([]) // DAY
                    self.standby.bookings = {today: self.log.bookings(today)}
            except DatabaseUnavailable as error:
                self._mark_cut_off(error)

    def _catch_up(self) -> None:
        news = self.state.past.catch_up(self.log)
        if self.standby:
            self.standby.remember(news.decisions)
        if self.state.rules.mirror:
            self.state.rules.mirror.refresh(self.log.db)

    def _mark_cut_off(self, cause: DatabaseUnavailable) -> None:
        self.cut_off = True
        log.warning("Cut off from the decision log. %s", cause)

    def _atomically[Result](self, act: Callable[[DecisionLog], tuple[Result, _Entries]]) -> Result:
        with self.lock:
            if not self.cut_off:
                try:
                    return self._recorded(self.log, act)
                except DatabaseUnavailable as error:
                    if not self.log.db.is_shared:
                        raise
                    self._mark_cut_off(error)
            if not self.standby:
                raise Refused(503)
            return self._recorded(self.spool or self.standby.begin(), act)

    def _recorded[Result](
        self, record: DecisionLog, act: Callable[[DecisionLog], tuple[Result, _Entries]]
    ) -> Result:
        past = self.state.past
        try:
            with record.transaction():
                if not self.cut_off:
                    self._catch_up()
                result, new = act(record)
                numbered = enumerate(new.labels, past.watermark.label + 1)
                record.record(new.decisions, [Label(n, *label) for n, label in numbered])
        except BaseException:
            past.discard()
            raise
        for store in past.stores.values():
            store.commit()
        past.clock.advance([made.time for made in new.decisions])
        if not self.cut_off:
            decisions, labels = past.watermark
            past.watermark = Watermark(decisions + len(new.decisions), labels + len(new.labels))
            if self.standby:
                self.standby.remember(new.decisions)
        return result

    def _label(self, body: Body, record: DecisionLog) -> tuple[int, _Entries]:
        state = self.state
        name, rows = state.contract.id, payments.listed(body)
        state.past.recall(row[name] for row, _ in rows)
        for row, place in rows:
            if not state.champion.store.find(row[name]):
                if self.cut_off:  # another scorer may have answered it
                    raise Refused(503)
                raise Refused(404, ([*place, name], "names no payment in the ledger"))
        named = [(row[name], row) for row, _ in rows]
        taken = labelling.afterwards(state, named, state.past.clock.now([]), resent=False)
        return len({id for id, *_ in taken}), _Entries([], taken)

    def _score(
        self, bodies: list[Body], record: DecisionLog
    ) -> tuple[tuple[list[list[Decision]], list[Decision]], _Entries]:
        requests = payments.identify(self.state, record, bodies)
        batch = Batch(self.state, record, requests)
        outcome = settle(batch.attempt)
        record.book(outcome.bookings, outcome.released)
        decisions = batch.decisions(outcome)
        made = requests.decided | dict(zip(requests.undecided, decisions, strict=True))
        answers = [[made[payment.id] for payment in body] for body in requests.bodies]
        return (answers, decisions), _Entries(decisions, batch.labels)
