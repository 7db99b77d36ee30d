"""The desk of one workspace. The pages, the command line and Python all work through it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import orjson

from fraudops.config.layout import Layout
from fraudops.decisions.lists import Lists
from fraudops.desk import cases, store, verdicts
from fraudops.desk.cases import Case
from fraudops.desk.payments import Party, Payment, Payments
from fraudops.desk.verdicts import HOLD_SECONDS, LABELS, Verdict
from fraudops.ledger import decision_log
from fraudops.ledger.database import Database
from fraudops.ledger.decision_log import DecisionLog
from fraudops.ledger.store import Ledger
from fraudops.reading.cells import text_of

_TIMELINE = 12  # payments
_PARTIES = 8  # that a case's page describes


class Evidence(NamedTuple):
    """What there is to know about a case."""

    inputs: dict[str, dict[str, Any]]  # of each alert, by its id
    timeline: list[Payment]
    parties: list[Party]


class Desk:
    """Threads may share it: they take turns at its connections."""

    def __init__(self, layout: Layout) -> None:
        self.layout, settings = layout, layout.settings()
        self.cards = Ledger(layout.ledger).cards  # refuses a workspace without data
        with ExitStack() as opened:
            self._db = opened.enter_context(closing(store.connect(layout)))
            self._log = opened.enter_context(closing(DecisionLog.of(layout)))
            self._lists = opened.enter_context(closing(Lists.of(layout, settings)))
            self.close = opened.pop_all().close
        self._payments: Payments | None = None
        self._loaded_from: object = None
        self._turn = threading.RLock()

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with self._turn, self._db.snapshot():
            yield self._db

    @contextmanager
    def writing(self) -> Iterator[Database]:
        with self._turn, self._db.transaction():
            yield self._db

    def follow(self) -> None:
        """Take in the new reviews."""
        with self._turn:
            cases.follow(self._db, self._log, self.layout)

    def reload(self) -> None:
        """Read the payments again if the ledger or the settings have changed. It is slow."""
        layout = self.layout
        stats = (path.stat() for path in (layout.ledger, layout.root / "params.yaml"))
        stamp = [(stat.st_ino, stat.st_mtime_ns, stat.st_nlink) for stat in stats]
        if stamp != self._loaded_from:
            with decision_log.opened(layout) as log:
                loaded = Payments.load(Ledger(layout.ledger), log, layout.settings().data)
            with self._turn:
                self._payments, self._loaded_from = loaded, stamp

    def payments(self) -> Payments:
        """Up to date with the decision log."""
        if not self._payments:
            self.reload()
        with self._turn:
            assert self._payments
            self._payments = self._payments.caught_up(self._log)
            return self._payments

    def evidence(self, case: Case) -> Evidence:
        payments, ids = self.payments(), [alert.id for alert in case.alerts]
        with self._turn:
            found = filter(None, map(self._log.find, ids))
            inputs = {made.id: orjson.loads(made.inputs) for made in found}
        named: list[tuple[str, str]] = []
        for entity in payments.roles.entities:
            cells = (row[entity] for row in inputs.values() if row.get(entity) is not None)
            named += [(entity, value) for value in dict.fromkeys(map(text_of, cells)) if value]
        timeline = payments.timeline(case.card, _TIMELINE, ids) if case.card else []
        parties = [payments.party(entity, value) for entity, value in named[:_PARTIES]]
        return Evidence(inputs, timeline, parties)

    def list_names(self) -> list[str]:
        with self._turn:
            return self._lists.names()

    def apply(self, held_for: float = HOLD_SECONDS, also: int = 0) -> None:
        """Turn the verdicts held this long, and the one numbered `also`, into labels and entries.

        If the process dies halfway, the next call does it again, which adds nothing twice.
        """
        with self.reading() as db:
            if not verdicts.due(db, held_for, also):
                return
        self.reload()
        with self.writing() as db:
            for verdict in verdicts.due(db, held_for, also):
                self._apply(db, verdict)
                verdicts.mark_applied(db, verdict.number)

    def undo(self, number: int, investigator: str) -> Case:
        """Reopen a verdict's case, and take its card off the list that it put it on.

        A label that it has become stands until the next verdict.
        """
        self.apply()
        with self.writing() as db:
            verdict = verdicts.find(db, number)
            first = verdicts.alerts_of(db, number)[0]
            verdicts.undo(db, number, investigator)
            if verdict.list and verdict.applied_at:
                now = self.payments().now
                entries = self._lists.entries(verdict.list, now, [first.card], 1)
                if [entry.note for entry in entries] == [_signature(verdict)]:
                    self._lists.remove(verdict.list, [first.card], now)
            return cases.with_alert(db, first.number)

    def _apply(self, db: Database, verdict: Verdict) -> None:
        alerts, payments = verdicts.alerts_of(db, verdict.number), self.payments()
        if (label := LABELS[verdict.verdict]) is not None:
            news = payments.news({alert.id: alert.time for alert in alerts}, label)
            self._log.add_labels(news, payments.watermark)
        card = [alerts[0].card]
        if verdict.list and not self._lists.entries(verdict.list, payments.now, card, 1):
            self._lists.add(verdict.list, card, payments.now, None, _signature(verdict))


def _signature(verdict: Verdict) -> str:
    """The note of a list's entry. By it, an undo knows the entry for its own."""
    return f"verdict {verdict.number}, by {verdict.investigator}"
