"""data/decisions.db: what the scorer and the stream decided, and the labels that they were sent.

Neither can wait to be the workspace's writer, so they record here first, and `ledger.draining`
moves it into the ledger. The log also holds the reviews that count against the alert budget.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from fraudops.config.formats import Format
from fraudops.config.layout import Layout
from fraudops.config.settings import DAY

FORMAT = Format("The decision log", 2)
# A commit outlives the process at once, and the machine after the next checkpoint. It writes whole
# pages, so those are small.
_SETUP = """
PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 20000;
"""
# The statements that lead to each format, from an empty file to format 1 and onwards.
_MIGRATIONS = (
    """
    CREATE TABLE IF NOT EXISTS decisions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, decided_at REAL, time INTEGER,
        inputs BLOB, fraud_probability REAL, decision TEXT, model_version INTEGER, reasons TEXT,
        shadow_probability REAL, shadow_version INTEGER
    );
    CREATE TABLE IF NOT EXISTS labels (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL, label INTEGER, known_at INTEGER
    )
    """,
    """
    ALTER TABLE decisions ADD COLUMN cause TEXT DEFAULT 'model';
    ALTER TABLE decisions ADD COLUMN chance REAL DEFAULT 0;
    ALTER TABLE decisions ADD COLUMN cost REAL;
    ALTER TABLE decisions ADD COLUMN rules TEXT DEFAULT '';
    ALTER TABLE decisions ADD COLUMN policy_version TEXT DEFAULT '';
    CREATE TABLE policies (version TEXT PRIMARY KEY, document TEXT NOT NULL);
    CREATE TABLE reviews (key TEXT PRIMARY KEY, time INTEGER NOT NULL, weight REAL NOT NULL);
    CREATE INDEX reviews_by_time ON reviews (time);
    INSERT INTO reviews SELECT id, time, 1 FROM decisions WHERE decision = 'review';
    DROP INDEX IF EXISTS alerts;
    CREATE TABLE streams (id TEXT PRIMARY KEY, progress TEXT NOT NULL)
    """,
)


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
    shadow_probability: float | None
    shadow_version: int | None
    cause: str
    chance: float  # this and the cost are as in `decided.DECIDED`
    cost: float | None
    rules: str  # all that fired
    policy_version: str


class Label(NamedTuple):
    number: int
    id: str
    label: int
    known_at: int


class Review(NamedTuple):
    key: str  # the payment's id or, without one, a digest of it
    time: int
    weight: float


class Watermark(NamedTuple):
    """The numbers of the last decision and the last label that something has taken in."""

    decision: int = 0
    label: int = 0


class Entries(NamedTuple):
    decisions: list[Decision]
    labels: list[Label]
    watermark: Watermark  # after them


class DecisionLog:
    """Several processes may write, each inside `transaction`."""

    def __init__(self, layout: Layout) -> None:
        self._db = sqlite3.connect(
            layout.decision_log, timeout=30, check_same_thread=False, isolation_level=None
        )
        FORMAT.check(self._format())
        self._db.executescript(_SETUP)
        if self._format() < FORMAT.number:
            with self.transaction():
                for statements in _MIGRATIONS[self._format() :]:
                    for statement in statements.split(";"):
                        self._db.execute(statement)
                self._db.execute(f"PRAGMA user_version = {FORMAT.number}")

    def _format(self) -> int:
        return self._db.execute("PRAGMA user_version").fetchone()[0]

    def close(self) -> None:
        self._db.close()

    def checkpoint(self) -> None:
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def transaction(self) -> sqlite3.Connection:
        """For a `with` block, in which no one else writes. It is recorded whole or not at all."""
        self._db.execute("BEGIN IMMEDIATE")
        return self._db

    def record(self, decisions: list[Decision], labels: list[Label]) -> None:
        self._db.executemany(
            "INSERT INTO decisions VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", decisions
        )
        if labels:
            self._db.executemany("INSERT INTO labels VALUES (?,?,?,?)", labels)

    def find(self, id: str) -> Decision | None:
        row = self._db.execute("SELECT * FROM decisions WHERE id = ?", (id,)).fetchone()
        return row and Decision(*row)

    def last(self) -> Watermark:
        sql = "SELECT (SELECT max(number) FROM decisions), (SELECT max(number) FROM labels)"
        decision, label = self._db.execute(sql).fetchone()
        return Watermark(decision or 0, label or 0)

    def has_news(self, seen: Watermark) -> bool:
        last = self.last()
        return last.decision > seen.decision or last.label > seen.label

    def since(self, seen: Watermark) -> Entries:
        # Labels first, so that each one's decision is among those read.
        sql = "SELECT * FROM {} WHERE number > ? ORDER BY number"
        labels = [Label(*r) for r in self._db.execute(sql.format("labels"), (seen.label,))]
        rows = [Decision(*r) for r in self._db.execute(sql.format("decisions"), (seen.decision,))]
        decision = rows[-1].number if rows else seen.decision
        return Entries(
            rows, labels, Watermark(decision, labels[-1].number if labels else seen.label)
        )

    def decided_through(self, number: int) -> list[tuple[str, str]]:
        """The id and the decision of each entry up to this one."""
        sql = "SELECT id, decision FROM decisions WHERE number <= ?"
        return self._db.execute(sql, (number,)).fetchall()

    def reviews(self, day: int) -> list[Review]:
        """Those that count against this day's budget. Days are counted from 1970."""
        sql = "SELECT * FROM reviews WHERE time >= ? AND time < ?"
        return [Review(*row) for row in self._db.execute(sql, (day * DAY, (day + 1) * DAY))]

    def book(self, reviews: list[Review], released: Iterable[str] = ()) -> None:
        """Count these reviews against their days' budgets, and the `released` ones no longer."""
        for key in released:
            self._db.execute("DELETE FROM reviews WHERE key = ?", (key,))
        if reviews:
            self._db.executemany("INSERT OR REPLACE INTO reviews VALUES (?,?,?)", reviews)

    def times_since(self, seen: Watermark) -> list[int]:
        sql = "SELECT time FROM decisions WHERE number > ?"
        return [time for (time,) in self._db.execute(sql, (seen.decision,))]

    def note_policy(self, version: str, document: str) -> None:
        """Keep the rules and costs that a version stands for."""
        self._db.execute("INSERT OR IGNORE INTO policies VALUES (?,?)", (version, document))

    def policy(self, version: str) -> str | None:
        row = self._db.execute("SELECT document FROM policies WHERE version = ?", (version,))
        return next((document for (document,) in row), None)

    def progress(self, stream: str) -> str:
        """The name of the last batch that this stream recorded. Later names sort after it."""
        row = self._db.execute("SELECT progress FROM streams WHERE id = ?", (stream,)).fetchone()
        return row[0] if row else ""

    def note_progress(self, stream: str, batch: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO streams VALUES (?,?)", (stream, batch))


@contextmanager
def opened(layout: Layout) -> Iterator[DecisionLog]:
    with closing(DecisionLog(layout)) as log:
        yield log
