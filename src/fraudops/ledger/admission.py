"""What a table adds to the ledger: the payments, labels and decisions that are new to it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fraudops.config.settings import Roles
from fraudops.errors import InputError
from fraudops.ledger import clock, decided, identity
from fraudops.ledger import labels as label_rules
from fraudops.ledger.index import Ids, Times
from fraudops.ledger.labels import Labels
from fraudops.ledger.records import Records
from fraudops.ledger.store import Batch, Ledger
from fraudops.reading import schema
from fraudops.reading.cells import refuse


@dataclass(frozen=True)
class Admission:
    """What a table would add to the ledger, and where each of its rows would stand."""

    batch: Batch
    numbers: np.ndarray  # the ledger row number of each table row, after the batch is appended
    new: np.ndarray  # a mask of the table's rows that become the batch's transactions
    reversals: int


class ReusedId(InputError):
    """Some rows have the id of another payment."""

    def __init__(self, message: str, rows: np.ndarray) -> None:
        super().__init__(message)
        self.rows = rows


def admit(
    ledger: Ledger,
    table: pd.DataFrame,
    roles: Roles,
    needed: Collection[str],
    decisions: np.ndarray | None = None,
    paired: np.ndarray | None = None,
) -> Admission:
    """Work out what a table adds. Nothing is written.

    Args:
        ledger: What is known already.
        table: Typed like the ledger. It may hold only ids, with labels or decisions.
        roles: The workspace's column roles.
        needed: The columns that a new payment must have. A repeat must agree in them.
        decisions: One for each row, in place of those in the table's own column.
        paired: For a piece of a table without ids, a mask of the ledger's rows that its earlier
            pieces stand for. A look-alike in this piece is another payment.
    """
    compared = [name for name in needed if name in table]
    retyped = ledger.retyped(table, roles)
    times = Times(ledger, roles)
    concerned = _concerned(ledger, times, retyped, roles)
    newest = times.newest
    if paired is not None:
        concerned = concerned[~paired[concerned]]
    # From here on, a row's number is its position in `concerned`. New rows follow those.
    past = ledger.read(roles, [*compared, *filter(None, [roles.time])], concerned)
    numbers, new = _number(past, retyped, roles, needed)
    time = schema.event_times(past.table, roles)
    if new.any():
        schema.check_roles(table[new], roles)
        arriving = schema.event_times(table[new], roles)
        if roles.time:
            ahead = arriving > clock.latest_believable(clock.present(newest))
            refuse(table[new][roles.time], ahead, "is in the future")
        time, newest = np.append(time, arriving), np.append(newest, arriving)
    new_records = Records.of(table[new], roles, ledger.header.only_frauds_dated, len(past))
    first = Batch.of(new_records)

    given = decided.as_given(table, roles) if decisions is None else decisions
    standing = np.append(past.decisions, decided.undecided(new.sum()))
    offered = np.flatnonzero(given["decision"] != decided.UNKNOWN)
    # A payment keeps its first decision: the ledger's, or else the first in the table.
    _, first_of_payment = np.unique(numbers[offered], return_index=True)
    offered = offered[first_of_payment]
    offered = offered[standing["decision"][numbers[offered]] == decided.UNKNOWN]
    standing[numbers[offered]] = given[offered]

    later = label_rules.as_given(table[~new], roles)
    news = label_rules.arrived(
        later.moved(numbers[~new][later.row]),
        Labels.concat([past.labels, first.labels]),
        time,
        decided.is_declined(standing),
        roles,
        clock.present(newest),
        resent=len(compared) == len(needed) > 1,
    )
    labels = Labels.concat([first.labels, news.labels])
    in_ledger = np.append(concerned, ledger.rows + np.arange(new.sum()))
    batch = replace(
        first,
        labels=labels.moved(in_ledger[labels.row]),
        decided_rows=in_ledger[numbers[offered]],
        decisions=given[offered],
    )
    return Admission(batch, in_ledger[numbers], new, news.reversals)


def _concerned(ledger: Ledger, times: Times, table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """The numbers of the ledger's rows that the table may be about."""
    if roles.id in table:
        rows = Ids(ledger, roles).find(table[roles.id])
        return np.unique(rows[rows >= 0])
    if roles.time in table and len(table):
        own = schema.event_times(table, roles)
        return times.between(*identity.period([int(own.min()), int(own.max())]))
    return times.between()


def _number(
    past: Records, table: pd.DataFrame, roles: Roles, needed: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number in the ledger, and whether it is the first of a payment that is new."""
    lacking = ", ".join(name for name in needed if name not in table)
    first = own = np.arange(len(table))
    if roles.id in table:
        found = identity.positions(past.table[roles.id], table[roles.id])
        unknown = (found < 0).sum()
        if lacking and unknown:
            raise InputError(
                f"The table lacks these columns: {lacking}. It can't be just labels either, as "
                f"{unknown:,} of its {len(table):,} ids are not in the ledger."
            )
        first = identity.first_with_id(table[roles.id])
        compared = [name for name in needed if name in table and name != roles.id]
        _require_same(past.table, table, found, first, compared, roles)
    elif lacking:
        raise InputError(f"The table lacks these columns: {lacking}.")
    else:
        found = _by_values(past, table, roles, list(needed))
    new = (found < 0) & (first == own)
    return np.where(found >= 0, found, len(past) + (np.cumsum(new) - 1)[first]), new


def _by_values(past: Records, table: pd.DataFrame, roles: Roles, columns: list[str]) -> np.ndarray:
    """Each row's position in `past`, or -1, for a table without ids."""
    stored = past.table
    if not roles.time and roles.label in table:
        # Without an id or a time, another label means another row.
        label = np.full(len(past), np.nan)
        label[past.labels.row] = past.labels.label
        stored, columns = stored.assign(**{roles.label: label}), [*columns, roles.label]
    found = identity.locate(stored, table, columns, roles)
    # Where the ledger is full of look-alikes, one more is no sign of a repeat.
    common = not roles.time and stored.duplicated(columns).mean() > 0.02
    return np.full(len(table), -1) if common and (found < 0).any() else found


def _require_same(
    past: pd.DataFrame,
    table: pd.DataFrame,
    found: np.ndarray,
    first: np.ndarray,
    columns: list[str],
    roles: Roles,
) -> None:
    """Each row under a used id must repeat the ledger's payment, or the table's first."""
    held = np.flatnonzero(found >= 0)
    again = np.flatnonzero((found < 0) & (first != np.arange(len(table))))
    rows = np.append(held, again)
    if not len(rows):
        return
    earlier = pd.concat([past[columns].iloc[found[held]], table[columns].iloc[first[again]]])
    differing = identity.differences(earlier, table.iloc[rows], columns, roles)
    try:
        for name in columns:
            bad = np.isin(np.arange(len(table)), rows[differing[name]], kind="table")
            problem = f"differs from that of the earlier payment with this {roles.id}"
            refuse(table[name], bad, problem, identity.ADVICE)
    except InputError as error:
        raise ReusedId(str(error), rows[differing.any(axis=1)]) from None
