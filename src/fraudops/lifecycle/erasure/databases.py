"""Erasing from the decision log and the lists."""

import json
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import orjson

from fraudops.config.layout import Layout
from fraudops.ledger.blanking import erased_id
from fraudops.lifecycle import workspace_files
from fraudops.lifecycle.erasure.customer import Customer

_LOOK_UP = re.compile(r"""(?i)in_list\(\s*"?([^,"]+?)"?\s*,\s*'+([\w-]+)'""")
_AMONG = "IN (SELECT value FROM json_each(?))"


def from_log(layout: Layout, customer: Customer, through: int, kept: Collection[str]) -> int:
    """Blank their decisions as the ledger's rows are, and say how many there were.

    Args:
        layout: The workspace.
        customer: Whose decisions.
        through: The last that the ledger has taken. Later ones were made after the erasure began.
        kept: The inputs that stay.
    """
    if not layout.decision_log.exists():
        return 0
    name, ids = customer.roles.id, json.dumps(sorted(customer.ids))
    with _erasing(layout.decision_log, customer) as db:
        sql = f"SELECT number, id, inputs FROM decisions WHERE id {_AMONG} AND number <= ?"
        found = db.execute(sql, [ids, through]).fetchall()
        for number, id, inputs in found:
            new = erased_id(id) if name else id  # without ids, it is only a number
            left = {own: value for own, value in orjson.loads(inputs).items() if own in kept}
            left |= {name: new} if name else {}
            sql = "UPDATE decisions SET id = ?, inputs = ?, reasons = '' WHERE number = ?"
            taken = db.execute("SELECT 1 FROM decisions WHERE id = ?", [new]).fetchall()
            new += f"-{number}" if name and taken else ""  # it was scored again since an erasure
            db.execute(sql, [new, orjson.dumps(left), number])
        if name:
            db.create_function("erased_id", 1, erased_id)
            db.execute(f"UPDATE labels SET id = erased_id(id) WHERE id {_AMONG}", [ids])
            sql = f"UPDATE OR REPLACE reviews SET key = erased_id(key) WHERE key {_AMONG}"
            db.execute(sql, [ids])
    return len(found)


def from_lists(layout: Layout, customer: Customer) -> int:
    """Delete their entries, past and present, and say how many there were.

    A list that the rules read only with other columns is left: its 42 is not this customer's 42.
    """
    if not layout.lists.exists():
        return 0
    read = _LOOK_UP.findall(layout.rules.read_text()) if layout.rules.exists() else []
    others = {name for _, name in read} - {name for by, name in read if by == customer.column}
    with _erasing(layout.lists, customer) as db:
        sql = f"DELETE FROM entries WHERE value {_AMONG} AND list NOT {_AMONG}"
        return db.execute(sql, [json.dumps([*customer.values]), json.dumps([*others])]).rowcount


@contextmanager
def _erasing(path: Path, customer: Customer) -> Iterator[sqlite3.Connection]:
    """A transaction, after which neither the file nor its journal keeps what it removed."""
    with closing(workspace_files.connect(path)) as db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("BEGIN IMMEDIATE")
        with db:
            yield db
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    # Earlier changes may have left copies in unused space. Rebuilding holds up the scorer.
    if customer.in_bytes(path):
        with closing(workspace_files.connect(path)) as db:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
