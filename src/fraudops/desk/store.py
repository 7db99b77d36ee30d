"""The desk's tables: in data/desk.db, or beside the decision log in the team's PostgreSQL.

They have a file, or a lock, of their own, so that working the queue never holds up a scorer.
"""

from collections.abc import Iterable
from contextlib import closing

from fraudops.config.formats import Format
from fraudops.config.layout import Layout
from fraudops.ledger.database import Database
from fraudops.ledger.homes import Store

# An alert is waiting while it has no `verdict`. A ruling ties the two for good, and outlasts an
# undo. `desk_progress` holds the number of the last decision that has been looked at.
_TABLES = """
CREATE TABLE desk_alerts (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, card TEXT, case_key TEXT NOT NULL,
    time INTEGER, decided_at REAL, amount REAL, fraud_probability REAL, expected_loss REAL,
    reasons TEXT, rules TEXT, verdict INTEGER
);
CREATE INDEX desk_alerts_by_case ON desk_alerts (case_key, verdict);
CREATE INDEX desk_alerts_by_verdict ON desk_alerts (verdict, case_key, expected_loss, decided_at);
CREATE TABLE desk_claims (case_key TEXT PRIMARY KEY, investigator TEXT, until REAL);
CREATE TABLE desk_verdicts (
    number INTEGER PRIMARY KEY, verdict TEXT, note TEXT, list TEXT, investigator TEXT,
    given_at REAL, applied_at REAL, undone_by TEXT, undone_at REAL
);
CREATE INDEX desk_verdicts_by_time ON desk_verdicts (given_at);
CREATE INDEX desk_verdicts_held ON desk_verdicts (applied_at, undone_at);
CREATE TABLE desk_rulings (alert INTEGER, verdict INTEGER, PRIMARY KEY (alert, verdict));
CREATE INDEX desk_rulings_by_verdict ON desk_rulings (verdict);
CREATE TABLE desk_progress (followed INTEGER)
"""
STORE = Store("desk", Format("The desk's store", 1), [_TABLES], lock=int.from_bytes(b"desk"))
_PATIENCE = 15  # seconds


def exists(layout: Layout) -> bool:
    return STORE.exists(layout.desk, layout.settings().team.decisions_database)


def connect(layout: Layout) -> Database:
    return STORE.open(layout.desk, layout.settings().team.decisions_database, _PATIENCE)


def next_number(db: Database, table: str) -> int:
    return db.execute(f"SELECT coalesce(max(number), 0) + 1 FROM {table}")[0][0]


def erase(layout: Layout, ids: Iterable[str]) -> None:
    """Forget these payments' alerts, with their verdicts and notes."""
    if not exists(layout):
        return
    ids, gone = list(ids), "FROM desk_alerts WHERE id IN ({})"
    ruled = f"FROM desk_rulings WHERE alert IN (SELECT number {gone})"
    with closing(connect(layout)) as db:
        with db.transaction():
            db.among(f"DELETE FROM desk_claims WHERE case_key IN (SELECT case_key {gone})", ids)
            db.among(
                f"UPDATE desk_verdicts SET note = '' WHERE number IN (SELECT verdict {ruled})", ids
            )
            db.among(f"DELETE {ruled}", ids)
            db.among(f"DELETE {gone}", ids)
            db.execute(
                "DELETE FROM desk_verdicts WHERE NOT EXISTS "
                "(SELECT 1 FROM desk_rulings WHERE desk_rulings.verdict = number)"
            )
        if not db.is_shared:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
