"""Erasing from the decision log and the lists."""

import re
from contextlib import closing

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.decisions.lists import Lists
from fraudops.ledger import decision_log
from fraudops.ledger.blanking import erased_id
from fraudops.lifecycle import workspace_files
from fraudops.lifecycle.erasure.customer import Customer

_LOOK_UP = re.compile(r"""(?i)in_list\(\s*"?([^,"]+?)"?\s*,\s*'+([\w-]+)'""")


def from_log(layout: Layout, customer: Customer) -> int:
    """Blank the decisions of their payments, and say how many there were."""
    if not (customer.ids and decision_log.exists(layout)):
        return 0
    # Without an id column, the log's ids are only numbers.
    renamed = {id: erased_id(id) if customer.roles.id else id for id in customer.ids}
    with decision_log.opened(layout) as log, log.transaction():
        found, taken = log.find_all(renamed), log.find_all(renamed.values())
        for id, decision in found.items():
            if renamed[id] != id and renamed[id] in taken:  # it was scored again since an erasure
                renamed[id] = erased_id(f"{id} {decision.number}")
        log.erase(renamed)
    return len(found)


def from_lists(layout: Layout, settings: Settings, customer: Customer) -> int:
    """Blank their entries, past and present, and say how many there were.

    A list that the rules read only with other columns is left: its 42 is not this customer's 42.
    """
    read = _LOOK_UP.findall(layout.rules.read_text()) if layout.rules.exists() else []
    others = {name for _, name in read} - {name for by, name in read if by == customer.column}
    with closing(Lists.of(layout, settings)) as lists:
        return lists.erase(customer.values, sorted(others))


def from_unused_space(layout: Layout, customer: Customer) -> None:
    """SQLite keeps old pages in its journal, and the first release left some in the file too."""
    for path in filter(workspace_files.is_sqlite, layout.data.glob("*.db")):
        with closing(workspace_files.connect(path)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if customer.in_bytes(path):  # only then, as it holds up the scorer
            with closing(workspace_files.connect(path)) as db:
                db.execute("VACUUM")
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
