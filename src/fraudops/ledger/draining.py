"""Moving what the decision log holds into the ledger."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from fraudops.config.layout import Layout
from fraudops.config.settings import Roles
from fraudops.errors import FraudopsError
from fraudops.ledger import clock, decided, decision_log, identity
from fraudops.ledger.batch import TYPES, Batch
from fraudops.ledger.decision_log import Decision, DecisionLog, Watermark
from fraudops.ledger.index import Ids, Times
from fraudops.ledger.labels import Labels
from fraudops.ledger.store import Ledger
from fraudops.reading.cells import as_text


@dataclass(frozen=True)
class Pending:
    """What the log holds and the ledger doesn't."""

    batch: Batch
    watermark: Watermark
    new_ids: pd.Series  # what the log calls the batch's payments
    ledger: Ledger  # without the batch
    roles: Roles

    def find(self, ids: pd.Series) -> np.ndarray:
        """Each one's row number, in the ledger or after it in the batch; or -1."""
        rows = identity.positions(self.new_ids, ids)
        new = rows >= 0
        rows[new] += self.ledger.rows
        rows[~new] = find(self.ledger, self.roles, ids[~new])
        return rows

    def ids_of(self, rows: np.ndarray) -> pd.Series:
        """What the log calls these rows of the ledger, or of the batch after it."""
        new = rows >= self.ledger.rows
        stored = ids_of(self.ledger, self.roles, rows[~new])
        both = pd.concat([stored, self.new_ids.iloc[rows[new] - self.ledger.rows]])
        return both.iloc[np.argsort(np.argsort(new, kind="stable"))].reset_index(drop=True)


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


def as_if_drained(layout: Layout, roles: Roles) -> Ledger:
    """A view of the ledger with what has yet to reach it. It writes nothing to the ledger."""
    ledger = Ledger(layout.ledger)
    if not decision_log.exists(layout):
        return ledger
    with decision_log.opened(layout) as log:
        if not log.has_news(drained(ledger)):
            return ledger
        return ledger.including(pending(log, ledger, roles).batch)


def now(layout: Layout, roles: Roles) -> int:
    """The present time on the transactions' clock, counting payments still in the log."""
    ledger = Ledger(layout.ledger)
    times = Times(ledger, roles).newest
    if decision_log.exists(layout):
        with decision_log.opened(layout) as log:
            times = np.append(times, np.array(log.times_since(drained(ledger)), np.int64))
    return clock.present(times)


def drained(ledger: Ledger) -> Watermark:
    """How far the decision log has been copied into the ledger."""
    for receipt in reversed(ledger.batches.values()):
        if receipt.journal:
            return Watermark(*receipt.journal)
    return Watermark()


def pending(log: DecisionLog, ledger: Ledger, roles: Roles) -> Pending:
    """Collect the log's entries that the ledger lacks, as a batch.

    A payment that the ledger already holds was only scored again, so it is left out.
    """
    entries = log.since(drained(ledger))
    ids = pd.Series([entry.id for entry in entries.decisions], dtype="str")
    erased = np.array([entry.inputs == b"{}" for entry in entries.decisions], bool)
    is_new = (find(ledger, roles, ids) < 0) & ~erased
    new = [entry for entry, fresh in zip(entries.decisions, is_new, strict=True) if fresh]
    inputs = [orjson.loads(entry.inputs) for entry in new]
    sent = set().union(*inputs)
    fields = [
        (name, TYPES[ledger.stored_kinds[name]])
        for name in ledger.columns(roles)
        if name in sent and name in ledger.stored_kinds
    ]
    table = pa.Table.from_pylist(inputs, pa.schema(fields)).to_pandas()
    news = Pending(Batch.empty(), entries.watermark, ids[is_new], ledger, roles)

    rows = news.find(pd.Series([label.id for label in entries.labels], dtype="str"))
    labels = Labels.of(
        (row, label.label, label.known_at)
        for row, label in zip(rows, entries.labels, strict=True)
        if row >= 0
    )
    decided_rows, decisions = ledger.rows + np.arange(len(new)), as_decided(new)
    if _lacks_decisions(ledger):
        earlier_rows, earlier = _decisions_of_format_1(log, ledger, roles)
        decided_rows = np.append(earlier_rows, decided_rows)
        decisions = np.append(earlier, decisions)
    return replace(news, batch=Batch(table, labels, decided_rows, decisions))


def as_decided(entries: Sequence[Decision]) -> np.ndarray:
    """The log's decisions as the ledger stores them, of the type `decided.DECIDED`."""

    def fields(entry: Decision) -> tuple[object, ...]:
        decision = decided.DECISIONS.index(entry.decision)
        cause, rule = causes(entry.cause)
        return decision, cause, entry.chance, entry.cost, rule, versions(entry.policy_version)

    causes, versions = cache(decided.cause_from_words), cache(decided.version_number)
    return np.array([*map(fields, entries)], decided.DECIDED)


def ids_of(ledger: Ledger, roles: Roles, rows: np.ndarray) -> pd.Series:
    """What the log calls these rows. Without an id column, only served ones have a name."""
    if roles.id:
        return ledger.fetch(roles, [roles.id], rows)[roles.id]
    first_row, stop_row, first_number = _served(ledger).T
    batch = first_row.searchsorted(rows, "right") - 1
    numbers = rows - first_row[batch] + first_number[batch]
    return as_text(pd.Series(numbers)).where(rows < stop_row[batch])


def find(ledger: Ledger, roles: Roles, ids: pd.Series) -> np.ndarray:
    """The number of the row that the log calls by each of these ids, or -1."""
    if not len(ids):
        return np.arange(0)
    if roles.id:
        return Ids(ledger, roles).find(ids)
    numbers = ids.where(ids.str.fullmatch(r"[1-9]\d{0,14}"), "0").to_numpy(np.int64)
    first_row, stop_row, first_number = _served(ledger).T
    batch = first_number.searchsorted(numbers, "right") - 1
    rows = numbers - first_number[batch] + first_row[batch]
    return np.where((ledger.kept.start <= rows) & (rows < stop_row[batch]), rows, -1)


def _served(ledger: Ledger) -> np.ndarray:
    """The batches from the log: each one's first row, the row after its last, and the number of
    its first decision. An empty one goes before them."""
    batches = zip(ledger.batches.values(), ledger.files.starts("transactions"), strict=False)
    found = [
        (first, first + receipt.transactions, receipt.journal[0] + 1 - receipt.transactions)
        for receipt, first in batches
        if receipt.journal and receipt.transactions
    ]
    return np.array([(0, 0, 0), *found], np.int64)


def _lacks_decisions(ledger: Ledger) -> bool:
    """Format 1 took payments from the log, and left their decisions there."""
    return ledger.in_format_1 and drained(ledger).decision > 0


def _decisions_of_format_1(
    log: DecisionLog, ledger: Ledger, roles: Roles
) -> tuple[np.ndarray, np.ndarray]:
    entries = log.decided_through(drained(ledger).decision)
    table = pd.DataFrame(entries, columns=["id", "decision"], dtype="str")
    rows, decisions = find(ledger, roles, table["id"]), decided.parse(table["decision"])
    decisions["cause"] = decided.MODEL
    served = (rows >= 0) & ledger.is_served(rows)
    return rows[served], decisions[served]
