"""data/decisions.db: every decision of the HTTP scorer, and every label posted to it.

The scorer can't wait to be the workspace's writer, so it records here first. Whoever next writes
to the workspace copies what is new into the ledger, whose batch notes how far it got.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from fraudops.config.formats import Format
from fraudops.config.layout import Layout
from fraudops.config.settings import Roles
from fraudops.ledger import batch
from fraudops.ledger.store import Ledger
from fraudops.reading.cells import as_text

FORMAT = Format("The decision log", 1)
# A commit outlives the process at once, and the machine after the next checkpoint. It writes whole
# pages, so those are small.
_SETUP = """
PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 20000;
"""
_TABLES = f"""
CREATE TABLE IF NOT EXISTS decisions (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, decided_at REAL, time INTEGER, inputs BLOB,
    fraud_probability REAL, decision TEXT, model_version INTEGER, reasons TEXT,
    shadow_probability REAL, shadow_version INTEGER
);
CREATE INDEX IF NOT EXISTS alerts ON decisions (time) WHERE decision != 'approve';
CREATE TABLE IF NOT EXISTS labels (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, label INTEGER, known_at INTEGER
);
PRAGMA user_version = {FORMAT.number};
"""
_TYPES = {"number": pa.float64(), "text": pa.large_string(), "date": pa.timestamp("us")}


class Decision(NamedTuple):
    number: int
    id: str  # the transaction's, or the number where the workspace has no ids
    decided_at: float
    time: int
    inputs: bytes  # JSON of the typed values, with dates in microseconds
    fraud_probability: float
    decision: str
    model_version: int
    reasons: str
    shadow_probability: float | None = None
    shadow_version: int | None = None


class Label(NamedTuple):
    number: int
    id: str
    label: int
    known_at: int


class Watermark(NamedTuple):
    """The numbers of the last decision and the last label that something has taken in."""

    decision: int = 0
    label: int = 0


class DecisionLog:
    def __init__(self, layout: Layout) -> None:
        self._db = sqlite3.connect(layout.decision_log, timeout=30, check_same_thread=False)
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        FORMAT.check(version)
        self._db.executescript(_SETUP)
        if not version:
            self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def checkpoint(self) -> None:
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def record(self, decisions: Iterable[Decision], labels: Iterable[Label]) -> None:
        """All of them or, with an error, none."""
        with self._db:
            self._db.executemany("INSERT INTO decisions VALUES (?,?,?,?,?,?,?,?,?,?,?)", decisions)
            if labels:
                self._db.executemany("INSERT INTO labels VALUES (?,?,?,?)", labels)

    def find(self, id: str) -> Decision | None:
        row = self._db.execute("SELECT * FROM decisions WHERE id = ?", (id,)).fetchone()
        return row and Decision(*row)

    def alerts(self, start: int, end: int) -> int:
        sql = (
            "SELECT count(*) FROM decisions WHERE decision != 'approve' AND time >= ? AND time < ?"
        )
        return self._db.execute(sql, (start, end)).fetchone()[0]

    def last(self) -> Watermark:
        sql = "SELECT (SELECT max(number) FROM decisions), (SELECT max(number) FROM labels)"
        return Watermark(*(number or 0 for number in self._db.execute(sql).fetchone()))

    def since(self, mark: Watermark) -> tuple[list[Decision], list[Label], Watermark]:
        """What followed the mark, and the mark after it."""
        # Labels first, so that each one's decision is among those read.
        sql = "SELECT * FROM {} WHERE number > ? ORDER BY number"
        labels = [Label(*r) for r in self._db.execute(sql.format("labels"), (mark.label,))]
        rows = [Decision(*r) for r in self._db.execute(sql.format("decisions"), (mark.decision,))]
        decision = rows[-1].number if rows else mark.decision
        return rows, labels, Watermark(decision, labels[-1].number if labels else mark.label)


@contextmanager
def opened(layout: Layout) -> Iterator[DecisionLog]:
    with closing(DecisionLog(layout)) as journal:
        yield journal


def drained(ledger: Ledger) -> Watermark:
    marks = (receipt.journal for receipt in reversed(ledger.batches.values()))
    return Watermark(*next(filter(None, marks), ()))


def ledger_ids(ledger: Ledger, stored: pd.DataFrame, roles: Roles) -> pd.Series:
    """What names each of the ledger's rows in the journal."""
    if roles.id:
        return stored[roles.id]
    numbers, first = np.zeros(ledger.rows, np.int64), 0
    for receipt in ledger.batches.values():
        count = receipt.transactions
        if receipt.journal:
            numbers[first : first + count] = np.arange(1 - count, 1) + receipt.journal[0]
        first += count
    return as_text(pd.Series(numbers)).where(numbers > 0)


class Pending(NamedTuple):
    """What the journal holds and the ledger doesn't, in the ledger's form."""

    transactions: pd.DataFrame
    absent: list[str]  # the columns that no request had
    labels: pd.DataFrame
    ids: pd.Series  # of the ledger's rows, and then of these
    mark: Watermark


def pending(journal: DecisionLog, ledger: Ledger, roles: Roles) -> Pending:
    decisions, labels, mark = journal.since(drained(ledger))
    past, past_labels = ledger.read(roles, filter(None, [roles.id]))
    known, ids = ledger_ids(ledger, past, roles), pd.Series([d.id for d in decisions], dtype="str")
    new = batch.positions(known, ids) < 0
    records = [orjson.loads(d.inputs) for d, fresh in zip(decisions, new, strict=True) if fresh]
    kinds = {name: ledger.stored_kinds[name] for name in ledger.columns(roles)}
    fields = [(name, _TYPES[kind]) for name, kind in kinds.items()]
    table = pa.Table.from_pylist(records, pa.schema(fields)).to_pandas()
    ids = pd.concat([known, ids[new]], ignore_index=True)

    posted = pd.DataFrame(labels, columns=Label._fields).astype({"id": "str", "label": np.int8})
    events = {"label": posted["label"], "known_at": posted["known_at"].astype(np.int64)}
    found = pd.DataFrame({"row": batch.positions(ids, posted["id"]), **events}).query("row >= 0")
    return Pending(
        table,
        list(kinds.keys() - set().union(*records)),
        batch.news(found, past_labels, now=0)[0],
        ids,
        mark,
    )


def drain(layout: Layout, roles: Roles) -> None:
    """Copy what is new into the ledger. Only the workspace's writer may call this."""
    if not layout.decision_log.exists():
        return
    ledger = Ledger(layout.ledger)
    with opened(layout) as journal:
        if journal.last() <= drained(ledger):
            return
        new = pending(journal, ledger, roles)
    if len(new.transactions) or len(new.labels):
        ledger.append(new.transactions.drop(columns=new.absent), new.labels, journal=new.mark)
