"""A typed table's entry into the ledger. It may come in pieces, and goes in whole or not at all."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import Settings
from fraudops.errors import InputError
from fraudops.ledger import (
    admission,
    blanking,
    decided,
    decision_log,
    identity,
    unmatched,
    validation,
)
from fraudops.ledger.batch import Batch
from fraudops.ledger.decision_log import Booking
from fraudops.ledger.index import Ids
from fraudops.ledger.store import Ledger
from fraudops.reading import schema

log = logging.getLogger(__name__)


@dataclass
class Added:
    """What a table added to the ledger."""

    transactions: int = 0
    labels: int = 0
    reversed: int = 0
    decisions: int = 0
    repeated: int = 0  # rows that it had already
    unmatched: int = 0  # labels for payments that it lacks, which are kept aside
    side_table: str | None = None
    side_rows: int = 0
    unknown_columns: list[str] = field(default_factory=list)


class Typed(NamedTuple):
    table: pd.DataFrame
    decisions: np.ndarray | None = None  # one for each row, in place of its own column's


class Entry:
    """For one table. Only the workspace's writer may make one.

    Args:
        layout: The workspace.
        settings: Its own.
        ledger: Its own, which gets the batches.
        needed: The columns that a new payment must have.
    """

    def __init__(
        self, layout: Layout, settings: Settings, ledger: Ledger, needed: list[str]
    ) -> None:
        self._layout, self._ledger, self._needed = layout, ledger, needed
        self._roles, self._has_budget = settings.data, bool(settings.policy.alert_budget)
        self._added, self._erased = Added(), 0
        # A table that was no news must not become a reversal when it is sent again later.
        self._repeats_file = layout.data / "repeats.json"
        self._repeats = read_json(self._repeats_file) if self._repeats_file.exists() else []
        self._seen = {*self._repeats, *(receipt.digest for receipt in ledger.batches.values())}
        self._paired = np.zeros(0, bool)
        # What is judged, or written, only once every piece has passed.
        self._measured: list[validation.Measured] = []
        self._strangers: list[pd.DataFrame] = []
        self._reviews: list[Booking] = []
        self._new_repeats: list[str] = []

    def make(self, pieces: Iterable[Typed]) -> Added:
        """Take them all, or raise InputError and change nothing."""
        added = self._added
        with self._ledger.together():
            for piece in pieces:
                self._take(*piece)
            if added.unmatched and not added.repeated:
                raise InputError(
                    f"None of its labels can go in: its {added.unmatched:,} ids are not in the "
                    "ledger."
                )
            validation.require_passed(validation.outcomes(self._measured))
            for strangers in self._strangers:
                unmatched.add(self._layout, strangers, self._roles)
            if self._reviews:
                with decision_log.opened(self._layout) as record, record.transaction():
                    record.book(self._reviews)
        if self._new_repeats:
            write_json(self._repeats_file, [*self._repeats, *self._new_repeats])
        if self._erased:
            log.warning(f"{self._erased:,} rows are about erased payments, and are left out.")
        return added

    def _take(self, table: pd.DataFrame, decisions: np.ndarray | None) -> None:
        ledger, roles, added = self._ledger, self._roles, self._added
        made = [name for name in ledger.derivation(roles).made if name not in ledger.stored_kinds]
        own_digest = digest(table.drop(columns=made, errors="ignore"), decisions)
        if (erased := blanking.were_erased(ledger, roles, table)).any():
            self._erased += int(erased.sum())
            table, decisions = table[~erased], None if decisions is None else decisions[~erased]
        has_decisions = decisions is not None or roles.decision in table
        strangers = table.iloc[:0]
        if not has_decisions and {*self._needed} & {*table} == {roles.id}:  # it has only labels
            known = Ids(ledger, roles).find(table[roles.id]) >= 0
            table, strangers = table[known], table[~known]
        added.repeated += len(table)
        added.unmatched += len(strangers)
        if own_digest in self._seen:
            if roles.id not in table and {*self._needed} <= {*table}:
                self._admit(table, decisions)  # pairs its rows, which no later piece may stand for
            return
        news = self._admit(table, decisions)
        batch = news.batch
        if news.new.any():
            skipped = ledger.kinds(roles).keys() - {*table}
            distinct = table.iloc[np.sort(np.unique(news.numbers, return_index=True)[1])]
            self._measured += validation.measure(
                distinct, self._layout.expectations, skipped, roles.entities, quick=True
            )
        if len(strangers):
            self._strangers.append(strangers)
        if batch:
            self._reviews += self._bookings(batch)
            ledger.append(batch, digest=own_digest)
        else:
            self._new_repeats.append(own_digest)
        added.transactions += len(batch.transactions)
        added.repeated -= len(batch.transactions)
        added.labels += len(np.unique(batch.labels.row))
        added.reversed += news.reversals
        added.decisions += len(batch.decisions)

    def _admit(self, table: pd.DataFrame, decisions: np.ndarray | None) -> admission.Admission:
        ledger, roles = self._ledger, self._roles
        if roles.id in table:
            return admission.admit(ledger, table, roles, self._needed, decisions)
        room = max(ledger.rows + len(table) - len(self._paired), 0)
        self._paired = np.pad(self._paired, (0, room))
        news = admission.admit(ledger, table, roles, self._needed, decisions, self._paired)
        self._paired[news.numbers] = True
        return news

    def _bookings(self, batch: Batch) -> list[Booking]:
        """Reviews that were decided elsewhere count against the budget too."""
        roles, reviewed = self._roles, batch.decisions["decision"] == decided.REVIEW
        if not (self._has_budget and reviewed.any()):
            return []
        rows = batch.decided_rows[reviewed]
        table = self._ledger.including(batch).fetch(roles, roles.of_payment, rows)
        times = schema.event_times(table, roles).tolist()
        return [
            Booking(identity.key(row, roles, ()), time, row.get(roles.weight or "") or 1)
            for row, time in zip(schema.as_rows(table), times, strict=True)
        ]


def digest(table: pd.DataFrame, decisions: np.ndarray | None = None) -> str:
    """By which a table is known if it is sent again."""
    hashed = hashlib.sha256(str(list(table)).encode())
    if len(table.columns):
        hashed.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    hashed.update(b"" if decisions is None else decisions["decision"].tobytes())
    return hashed.hexdigest()
