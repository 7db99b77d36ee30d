"""Moving what the decision log holds into the ledger."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from fraudops.config.layout import Layout
from fraudops.config.settings import Roles
from fraudops.errors import FraudopsError
from fraudops.ledger import clock, decided, decision_log, identity
from fraudops.ledger.decision_log import Decision, DecisionLog, Watermark
from fraudops.ledger.labels import Labels
from fraudops.ledger.store import Batch, Ledger
from fraudops.reading.cells import as_text
from fraudops.reading.schema import event_times

_TYPES = {"number": pa.float64(), "text": pa.large_string(), "date": pa.timestamp("us")}


class Pending(NamedTuple):
    """What the log holds and the ledger doesn't."""

    batch: Batch
    ids: pd.Series  # what the log calls each of the ledger's rows, and then the batch's
    watermark: Watermark


def drain(layout: Layout, roles: Roles) -> None:
    """Copy what is new into the ledger. Only the workspace's writer may call this."""
    if not decision_log.exists(layout):
        return
    ledger = Ledger(layout.ledger)
    with decision_log.opened(layout) as log:
        if not (log.has_news(drained(ledger)) or _lacks_decisions(ledger)):
            return
        new = pending(log, ledger, roles)
    if new.batch:
        ledger.append(new.batch, journal=new.watermark)


def drain_if_free(layout: Layout, roles: Roles) -> None:
    """`drain`, unless another process is the workspace's writer. The next one will do it."""
    if decision_log.exists(layout):
        with suppress(FraudopsError), layout.writing():
            drain(layout, roles)


def now(layout: Layout, roles: Roles) -> int:
    """On the transactions' clock, counting what has yet to reach the ledger."""
    ledger = Ledger(layout.ledger)
    table = ledger.transactions(roles, filter(None, [roles.time]), [range(ledger.rows)])
    times = event_times(table, roles)
    if decision_log.exists(layout):
        with decision_log.opened(layout) as log:
            times = np.append(times, np.array(log.times_since(drained(ledger)), np.int64))
    return clock.present(times)


def drained(ledger: Ledger) -> Watermark:
    marks = (receipt.journal for receipt in reversed(ledger.batches.values()))
    return Watermark(*next(filter(None, marks), ()))


def pending(log: DecisionLog, ledger: Ledger, roles: Roles) -> Pending:
    """A payment that the ledger held already has only been scored again, which adds nothing."""
    entries, known = log.since(drained(ledger)), _ids(ledger, roles)
    ids = pd.Series([entry.id for entry in entries.decisions], dtype="str")
    erased = np.array([entry.inputs == b"{}" for entry in entries.decisions], bool)
    is_new = (identity.positions(known, ids) < 0) & ~erased
    new = [entry for entry, fresh in zip(entries.decisions, is_new, strict=True) if fresh]
    inputs = [orjson.loads(entry.inputs) for entry in new]
    sent = set().union(*inputs)
    fields = [
        (n, _TYPES[ledger.stored_kinds[n]])
        for n in ledger.columns(roles)
        if n in sent and n in ledger.stored_kinds
    ]
    table = pa.Table.from_pylist(inputs, pa.schema(fields)).to_pandas()
    ids = pd.concat([known, ids[is_new]], ignore_index=True)

    rows = identity.positions(ids, pd.Series([label.id for label in entries.labels], dtype="str"))
    labels = Labels.of(
        (row, label.label, label.known_at)
        for row, label in zip(rows, entries.labels, strict=True)
        if row >= 0
    )
    decided_rows, decisions = np.arange(len(known), len(ids)), as_decided(new)
    if _lacks_decisions(ledger):
        earlier_rows, earlier = _decisions_of_format_1(log, ledger, known)
        decided_rows, decisions = (
            np.append(earlier_rows, decided_rows),
            np.append(earlier, decisions),
        )
    return Pending(Batch(table, labels, decided_rows, decisions), ids, entries.watermark)


def as_decided(entries: Sequence[Decision]) -> np.ndarray:
    def fields(entry: Decision) -> tuple[object, ...]:
        decision, (cause, rule) = decided.DECISIONS.index(entry.decision), causes(entry.cause)
        return decision, cause, entry.chance, entry.cost, rule, versions(entry.policy_version)

    causes, versions = cache(decided.cause_from_words), cache(decided.version_number)
    return np.array([*map(fields, entries)], decided.DECIDED)


def ids_of(ledger: Ledger, roles: Roles, rows: np.ndarray) -> pd.Series:
    """What the log calls these rows. Without an id column, only served ones have a name."""
    if roles.id:
        return ledger.fetch(roles, [roles.id], rows)[roles.id]
    return _ids(ledger, roles).iloc[rows]


def _ids(ledger: Ledger, roles: Roles) -> pd.Series:
    if roles.id:
        return ledger.transactions(roles, [roles.id], [range(ledger.rows)])[roles.id]
    numbers, first = np.zeros(ledger.rows, np.int64), 0
    for receipt in ledger.batches.values():
        count = receipt.transactions
        if receipt.journal:
            numbers[first : first + count] = np.arange(1 - count, 1) + receipt.journal[0]
        first += count
    return as_text(pd.Series(numbers)).where(numbers > 0)


def _lacks_decisions(ledger: Ledger) -> bool:
    """Format 1 took payments from the log, and left their decisions there."""
    return ledger.in_format_1 and drained(ledger).decision > 0


def _decisions_of_format_1(
    log: DecisionLog, ledger: Ledger, known: pd.Series
) -> tuple[np.ndarray, np.ndarray]:
    entries = log.decided_through(drained(ledger).decision)
    table = pd.DataFrame(entries, columns=["id", "decision"], dtype="str")
    rows, decisions = identity.positions(known, table["id"]), decided.parse(table["decision"])
    decisions["cause"] = decided.MODEL
    served = (rows >= 0) & ledger.is_served(rows)
    return rows[served], decisions[served]
