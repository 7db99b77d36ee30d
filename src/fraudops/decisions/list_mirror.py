"""A scorer's copy of the shared lists. It spares a query a payment, and outlasts an outage."""

from fraudops.decisions.lists import Lists
from fraudops.ledger.database import Database

_ROWS_AT_ONCE = 20_000
_CHANGED = "SELECT * FROM entries WHERE (revision, number) > (?, ?) ORDER BY revision, number"
_REPLACE = """(number) DO UPDATE SET value = excluded.value, removed_at = excluded.removed_at,
    note = excluded.note, revision = excluded.revision"""


class ListMirror:
    """`lists` is the copy, in memory, and is only to be read."""

    def __init__(self) -> None:
        self.lists = Lists(None)
        self._seen = (0, 0)  # the revision and the number of the last entry taken

    def refresh(self, shared: Database) -> None:
        """Take up what has changed there."""
        while rows := shared.execute(f"{_CHANGED} LIMIT ?", [*self._seen, _ROWS_AT_ONCE]):
            with self.lists.db.transaction():
                self.lists.db.insert("entries", rows, _REPLACE)
            number, *_, revision = rows[-1]
            self._seen = (revision, number)
