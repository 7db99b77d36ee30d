"""The steps of an erasure. The ledger goes last, so after a kill it still names what is left."""

from collections.abc import Callable, Collection, Sequence
from typing import TypedDict

from fraudops.config.layout import Layout
from fraudops.config.settings import Roles
from fraudops.errors import InputError
from fraudops.ledger import blanking, draining, unmatched
from fraudops.ledger.store import Ledger
from fraudops.lifecycle import outputs, workspace_files
from fraudops.lifecycle.erasure import copies, databases
from fraudops.lifecycle.erasure.customer import Customer
from fraudops.reading import schema
from fraudops.reading.cells import text_of
from fraudops.registry import sharing

_MANY_PAYMENTS, _LARGE_SHARE = 1000, 0.01  # above both, it is more likely a merchant or a category
_DEAD_ROWS = "PostgreSQL's old row versions, until VACUUM FULL, and its WAL archive"
_BEYOND_REACH = (
    "backups",
    "DVC remotes, and a DVC cache outside the workspace",
    "other copies of the workspace, and git's history",
    "files and databases outside the workspace, such as the sources and what `score` wrote",
    "the detectors: what they have learnt, and the hashes of any ids that they use as categories",
)


class Erased(TypedDict):
    """How many of each thing were erased, and what is left."""

    payments: int
    decisions: int
    list_entries: int
    side_rows: int
    files: int
    still_in: list[str]  # the workspace's files in which a value still stands
    searched: bool  # whether every value was long enough to be searched for
    beyond_reach: list[str]


def erase(
    layout: Layout,
    column: str,
    given: Sequence[object],
    force: bool,
    others: Sequence[Callable[[Layout, Collection[str]], None]],
) -> Erased:
    """Remove the payments, list entries and side tables' rows that have these values.

    Args:
        layout: The workspace.
        column: A column of ids, which may be derived or joined.
        given: Its values, as the user has them. A card's number stands for its token.
        force: Whether to go on though that is a large share of the ledger.
        others: Each erases from one more store, given the payments' ids.
    """
    settings, values = layout.settings(), _values(given)
    roles = settings.data
    with layout.writing(wait=True), layout.scratch():  # which clears what killed runs left
        sharing.require_adopted(layout)
        draining.drain(layout, roles)
        ledger = Ledger(layout.ledger)
        column = _column(ledger, roles, column)
        # Files that wait in the inbox have the card's number, and all else has its token.
        as_given, values = values, _as_stored(ledger, roles, column, values)
        rows = blanking.rows_with(ledger, roles, column, values)
        if not force and len(rows) > max(_MANY_PAYMENTS, _LARGE_SHARE * ledger.rows):
            raise InputError(
                f"That would erase {len(rows):,} of {ledger.rows:,} payments, for good. "
                "If you mean it, add --force."
            )
        ids = frozenset(draining.ids_of(ledger, roles, rows).dropna())
        customer = Customer(roles, column, values | as_given, ids)
        side_rows = sum(
            int(blanking.in_side_table(ledger.side_table(n), n, roles, column, values).sum())
            for n in roles.join
        )
        files, left = copies.erase(layout, settings, customer)
        if column not in ledger.stored_kinds and roles.id in (None, *roles.derive):
            # Delivered files have neither column, so their rows can't be told.
            delivered = ("data/ingested/", "data/rejected/", f"{settings.schedule.inbox}/")
            names = (name for name, _ in workspace_files.walk(layout.root))
            left = [*left, *(name for name in names if name.startswith(delivered))]
        waiting = unmatched.load(layout)
        unmatched.save(layout, waiting[~waiting["id"].isin(values if column == roles.id else ids)])
        entries = databases.from_lists(layout, settings, customer)
        decisions = databases.from_log(layout, customer)
        for erase_from_other in others:
            erase_from_other(layout, ids)
        databases.from_unused_space(layout, customer)
        if len(rows) or side_rows:
            outputs.remove_payments(layout)
            blanking.blank(ledger, roles, rows, column, values)
        still_in = sorted({*left, *copies.search(layout, customer)})
    in_postgresql = [_DEAD_ROWS] if settings.team.decisions_database else []
    return {
        "payments": len(rows),
        "decisions": decisions,
        "list_entries": entries,
        "side_rows": side_rows,
        "files": files,
        "still_in": still_in,
        "searched": len(customer.telling) == len(customer.values),
        "beyond_reach": [*_BEYOND_REACH, *in_postgresql],
    }


def _values(given: Sequence[object]) -> frozenset[str]:
    try:
        values = [None if value is None else text_of(value) for value in given]
    except ValueError as error:
        raise InputError(f"A value {error}.") from None
    if not (values and all(values)):
        raise InputError("Name at least one value to erase, and no empty one.")
    return frozenset(map(str, values))


def _as_stored(ledger: Ledger, roles: Roles, column: str, values: frozenset[str]) -> frozenset[str]:
    cards = ledger.cards
    is_of_a_card = {*cards.columns} & {*ledger.derivation(roles).reads([column])}
    return frozenset(
        cards.within(value, "every") if is_of_a_card else cards.text(value, column)
        for value in values
    )


def _column(ledger: Ledger, roles: Roles, name: str) -> str:
    column = schema.require_column(name, ledger.columns(roles))
    if ledger.kinds(roles)[column] != "text":
        raise InputError(
            f"Column {column!r} holds numbers or dates. Name one of ids, such as the card's."
        )
    if column in blanking.kept_columns(ledger, roles):
        raise InputError(f"Column {column!r} can't be erased, as the time or weight is made of it.")
    return column
