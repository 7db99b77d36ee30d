"""The decision log: what the scorer and the stream decided, and the labels that they were sent.

Neither can wait to be the workspace's writer, so they record here first, and `ledger.draining`
moves it into the ledger. The log also holds the bookings against each day's limits.
It is data/decisions.db, or tables in `team.decisions_database`.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fraudops.config.formats import Format
from fraudops.config.layout import Layout
from fraudops.config.settings import DAY
from fraudops.ledger.database import Database
from fraudops.ledger.homes import PATIENCE, Store

FORMAT = Format("The decision log", 2)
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
    CREATE TABLE bookings (
        key TEXT PRIMARY KEY, time INTEGER NOT NULL, weight REAL NOT NULL,
        good_declined REAL NOT NULL
    );
    CREATE INDEX bookings_by_time ON bookings (time);
    INSERT INTO bookings SELECT id, time, 1, 0 FROM decisions WHERE decision = 'review';
    DROP INDEX IF EXISTS alerts;
    CREATE TABLE streams (id TEXT PRIMARY KEY, progress TEXT NOT NULL);
    CREATE TABLE second_answers (
        id TEXT NOT NULL, decided_at REAL, inputs BLOB, fraud_probability REAL, decision TEXT
    )
    """,
)
STORE = Store("decisions", FORMAT, _MIGRATIONS)


class Decision(NamedTuple):
    """One answer of the scorer or the stream, as it is recorded."""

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
    """A label that came over HTTP, through the stream or from the desk."""

    number: int
    id: str
    label: int
    known_at: int


class Booking(NamedTuple):
    """What one payment takes of its day's limits."""

    key: str  # the payment's id or, without one, a digest of it
    time: int
    weight: float  # the reviews that it takes
    good_declined: float = 0  # the good payments that it is expected to decline


class Watermark(NamedTuple):
    """The numbers of the last decision and the last label that something has taken in."""

    decision: int = 0
    label: int = 0


class Entries(NamedTuple):
    decisions: list[Decision]
    labels: list[Label]
    watermark: Watermark  # after them


class DecisionLog:
    """Several processes may write, each inside `transaction`. Their entries are numbered in turn.

    Attributes:
        db: The connection. Another store's tables there share the log's transactions.
    """

    def __init__(self, db: Database) -> None:
        self.db = db

    @classmethod
    def of(cls, layout: Layout, patience: float = PATIENCE) -> DecisionLog:
        """Open the workspace's log. `patience` is the timeout for PostgreSQL, in seconds."""
        address = layout.settings().team.decisions_database
        return cls(STORE.open(layout.decision_log, address, patience))

    def close(self) -> None:
        self.db.close()

    def transaction(self) -> AbstractContextManager[None]:
        """For a `with` block, in which no one else writes. It is recorded whole or not at all."""
        return self.db.transaction()

    def record(self, decisions: list[Decision], labels: list[Label]) -> None:
        self.db.insert("decisions", decisions)
        self.db.insert("labels", labels)

    def add_labels(self, labels: Iterable[tuple[str, int, int]], drained: Watermark) -> None:
        """Record (id, label, known_at) triples that `ledger.labels` has found to be new.

        Running scorers count them from their next request. `drained` is how far the ledger has
        taken the log, which may have been made anew since.
        """
        with self.transaction():
            numbered = enumerate(labels, max(self.last().label, drained.label) + 1)
            self.db.insert("labels", (Label(number, *label) for number, label in numbered))

    def erase(self, renamed: Mapping[str, str]) -> None:
        """Give these payments their new ids, and forget their values. Every number stays."""
        with self.transaction():
            for old, new in renamed.items():
                blank = "UPDATE decisions SET id = ?, inputs = ?, reasons = '' WHERE id = ?"
                self.db.execute(blank, [new, b"{}", old])
                self.db.execute("UPDATE bookings SET key = ? WHERE key = ?", [new, old])
            for (old,) in set(self.db.among("SELECT id FROM labels WHERE id IN ({})", renamed)):
                self.db.execute("UPDATE labels SET id = ? WHERE id = ?", [renamed[old], old])
            self.db.among("DELETE FROM second_answers WHERE id IN ({})", renamed)

    def find(self, id: str) -> Decision | None:
        rows = self.db.execute("SELECT * FROM decisions WHERE id = ?", [id])
        return Decision(*rows[0]) if rows else None

    def find_all(self, ids: Iterable[str]) -> dict[str, Decision]:
        """The recorded decisions for these ids, by id. Ids without one are left out."""
        rows = self.db.among("SELECT * FROM decisions WHERE id IN ({})", ids)
        return {made.id: made for made in map(Decision._make, rows)}

    def alerts(self, after: int, through: int) -> list[Decision]:
        """The reviews among the entries with a number above `after`, and up to `through`."""
        sql = "SELECT * FROM decisions WHERE number > ? AND number <= ? AND decision = 'review'"
        return [*map(Decision._make, self.db.execute(f"{sql} ORDER BY number", [after, through]))]

    def last(self) -> Watermark:
        sql = "SELECT (SELECT max(number) FROM decisions), (SELECT max(number) FROM labels)"
        ((decision, label),) = self.db.execute(sql)
        return Watermark(decision or 0, label or 0)

    def has_news(self, seen: Watermark) -> bool:
        last = self.last()
        return last.decision > seen.decision or last.label > seen.label

    def since(self, seen: Watermark, most: int = 2**62) -> Entries:
        """Read up to `most` decisions after `seen`, and up to `most` labels.

        Labels are returned only with the last decisions, so none comes before its payment.
        """
        # Labels first, so that each one's decision is among those read.
        sql = "SELECT * FROM {} WHERE number > ? ORDER BY number LIMIT ?"
        labels = [*map(Label._make, self.db.execute(sql.format("labels"), [seen.label, most]))]
        found = self.db.execute(sql.format("decisions"), [seen.decision, most])
        decisions = [*map(Decision._make, found)]
        labels = labels if len(decisions) < most else []
        watermark = Watermark(
            decisions[-1].number if decisions else seen.decision,
            labels[-1].number if labels else seen.label,
        )
        return Entries(decisions, labels, watermark)

    def decided_through(self, number: int) -> list[tuple[str, str]]:
        """The id and the decision of each entry up to this one."""
        return self.db.execute("SELECT id, decision FROM decisions WHERE number <= ?", [number])

    def note_second_answers(self, answers: Iterable[Decision]) -> None:
        """Keep answers that a scorer gave, while cut off, under ids that had one already."""
        rows = (
            (answer.id, answer.decided_at, answer.inputs, answer.fraud_probability, answer.decision)
            for answer in answers
        )
        self.db.insert("second_answers", rows)

    def bookings(self, day: int) -> list[Booking]:
        """The bookings against one day's limits. Days are counted from 1970."""
        sql = "SELECT * FROM bookings WHERE time >= ? AND time < ?"
        return [Booking(*row) for row in self.db.execute(sql, [day * DAY, (day + 1) * DAY])]

    def book(self, bookings: list[Booking], released: Iterable[str] = ()) -> None:
        """Count these against their days' limits, and the `released` ones no longer."""
        self.db.among("DELETE FROM bookings WHERE key IN ({})", released)
        changes = ", ".join(f"{name} = excluded.{name}" for name in Booking._fields[1:])
        replace = f"(key) DO UPDATE SET {changes}"
        latest = {booking.key: booking for booking in bookings}
        self.db.insert("bookings", latest.values(), replace)

    def times_since(self, seen: Watermark) -> list[int]:
        sql = "SELECT time FROM decisions WHERE number > ?"
        return [time for (time,) in self.db.execute(sql, [seen.decision])]

    def note_policy(self, version: str, document: str) -> None:
        """Keep the rules and costs that a version stands for."""
        self.db.insert("policies", [(version, document)], "DO NOTHING")

    def policy(self, version: str) -> str | None:
        rows = self.db.execute("SELECT document FROM policies WHERE version = ?", [version])
        return rows[0][0] if rows else None

    def progress(self, stream: str) -> str:
        """The name of the last batch that this stream recorded. Later names sort after it."""
        rows = self.db.execute("SELECT progress FROM streams WHERE id = ?", [stream])
        return rows[0][0] if rows else ""

    def note_progress(self, stream: str, batch: str) -> None:
        replace = "(id) DO UPDATE SET progress = excluded.progress"
        self.db.insert("streams", [(stream, batch)], replace)


def exists(layout: Layout) -> bool:
    """Whether the workspace has a log. Opening one makes it."""
    return STORE.exists(layout.decision_log, layout.settings().team.decisions_database)


def spools(layout: Layout) -> Path:
    """The folder in which scorers record while PostgreSQL is away."""
    return layout.data / "spool"


@contextmanager
def opened(layout: Layout) -> Iterator[DecisionLog]:
    with closing(DecisionLog.of(layout)) as log:
        yield log
