"""Placing rows to be scored among the ledger's, which are their history."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fraudops.config.settings import Notation, Roles
from fraudops.decisions.policy import Scored
from fraudops.errors import InputError
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import decided, identity, windows
from fraudops.ledger.history import History
from fraudops.ledger.labels import Labels, void_if_declined
from fraudops.ledger.records import Records
from fraudops.ledger.store import Ledger
from fraudops.reading import derivation, schema
from fraudops.reading.schema import as_rows


@dataclass(frozen=True)
class RowsInHistory:
    """Rows to be scored, among their history.

    Attributes:
        history: The rows to be scored, and the ledger's rows that their features read.
        rows: The positions in `history` of the rows to be scored.
        is_new: Whether the ledger lacks each. It is always true for a detector without history.
        open: Whether each is new and came without a decision, so that scoring decides it.
    """

    history: History
    rows: np.ndarray
    is_new: np.ndarray
    open: np.ndarray

    def supposing(self, declined: np.ndarray) -> History:
        """The history, had these of the scored rows been declined."""
        return with_declines(self.history, self.rows[declined])


def typed(
    raw: pd.DataFrame, spec: FeatureSpec, ledger: Ledger | None, notation: Notation
) -> pd.DataFrame:
    """The columns that scoring needs; and the id, weight and outcomes, if they are there."""
    roles = spec.roles
    optional = list(filter(None, [roles.id, roles.weight]))
    if ledger:
        optional += roles.outcomes if spec.has_history else []
        return ledger.derivation(roles).typed(raw, spec.kinds, optional, notation, ledger.lookups)
    plain: dict[str | None, schema.Kind] = {roles.id: "text", roles.weight: "number"}
    kinds = {name: plain[name] for name in optional if name not in roles.derive} | spec.inputs
    made = derivation.of(roles, kinds, (*spec.kinds, *filter(None, [roles.id])))
    return made.typed(raw, spec.kinds, optional, notation, None)


def as_scored(table: pd.DataFrame, spec: FeatureSpec, probability: np.ndarray) -> Scored:
    """A typed table's rows, ready to be decided."""
    roles = spec.roles

    def keys(rows: np.ndarray) -> list[str]:
        chosen = table.iloc[rows]
        if roles.id in chosen and not chosen[roles.id].hasnans:
            return chosen[roles.id].tolist()
        return [identity.key(row, roles, spec.kinds) for row in as_rows(chosen)]

    weight = (
        table[roles.weight].fillna(1).to_numpy() if roles.weight in table else np.ones(len(table))
    )
    return Scored(
        probability, amounts(table, roles), schema.event_times(table, roles), weight, keys
    )


def amounts(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """NaN where a row, or the table, has none."""
    return table.get(roles.amount, pd.Series(np.nan, table.index)).to_numpy()


def place(
    table: pd.DataFrame,
    spec: FeatureSpec,
    ledger: Ledger | None,
    others: Sequence[FeatureSpec] = (),
) -> RowsInHistory:
    """Merge a typed table's rows with as much of the ledger as their features read.

    Args:
        table: As `typed` gives it.
        spec: The detector's.
        ledger: A detector with history features needs one.
        others: Further features that will be built from this history, such as the rules'.
    """
    roles = spec.roles
    if not spec.has_history:
        history, rows = History.of(Records.of(table, roles), roles)
        return RowsInHistory(history, rows, np.ones(len(rows), bool), np.zeros(len(rows), bool))
    if ledger is None:
        raise InputError(
            "This detector reads each card's history from its workspace's ledger. "
            "Set FRAUDOPS_WORKSPACE to the workspace's folder."
        )
    horizon = max(Builder(own).history.horizon for own in (spec, *others))
    seen = _visible_rows(ledger, roles, schema.event_times(table, roles), horizon)
    past = ledger.read(roles, ledger_columns(spec, table.columns), seen)
    new = Records.of(table, roles, ledger.header.only_frauds_dated, first=ledger.rows)
    merged, number = merge(past, new, spec)
    history, position = History.of(merged, roles)
    rows = position[number]
    return RowsInHistory(history, rows, number >= len(past), is_open(history, ledger.rows)[rows])


def _visible_rows(ledger: Ledger, roles: Roles, times: np.ndarray, horizon: int) -> np.ndarray:
    """The ledger's rows that payments of these times can see, or may be copies of."""
    times, seen = np.sort(times), np.zeros(0, np.int64)
    for stretch in np.split(times, np.flatnonzero(np.diff(times) > horizon) + 1):
        if len(stretch):
            first, last = identity.period([int(stretch[0]), int(stretch[-1])])
            own = windows.rows(ledger, roles, first - horizon, last)
            seen = np.union1d(seen, own) if len(seen) else own
    return seen


def is_open(history: History, ledger_rows: int) -> np.ndarray:
    """Which rows are not in the ledger, and came without a decision."""
    return (history.arrival >= ledger_rows) & (history.decisions["decision"] == decided.UNKNOWN)


def with_declines(history: History, rows: np.ndarray) -> History:
    """The history, had the rows at these positions been declined."""
    if not len(rows):
        return history
    decisions = history.decisions.copy()
    decisions["decision"][rows] = decided.DECLINE
    return replace(history, decisions=decisions)


def decline_affects_features(
    history: History, specs: Sequence[FeatureSpec], until: int
) -> np.ndarray:
    """The rows whose decline could change the features of a payment up to that time."""
    shows = np.full(len(history), any(spec.counts_declines for spec in specs))
    if any(spec.early_labels and spec.settings.label_history for spec in specs):
        labels = history.labels
        shows[labels.row[void_if_declined(labels) & (labels.known_at < until)]] = True
    return shows


def identifying(spec: FeatureSpec, columns: Collection[str]) -> list[str]:
    """Which of a table's columns tell whether the ledger holds one of its rows."""
    names = (spec.roles.id, *identity.defining(spec.roles))
    return [name for name in names if name and name in columns]


def ledger_columns(spec: FeatureSpec, columns: Collection[str]) -> list[str]:
    """Those that scoring a table with these columns reads of the ledger."""
    return list(dict.fromkeys([*identifying(spec, columns), *spec.history_columns]))


def merge(past: Records, new: Records, spec: FeatureSpec) -> tuple[Records, np.ndarray]:
    """The ledger's rows followed by the new ones, and each new row's position in the result.

    A row that the ledger already holds counts once, as it is there. It brings its own labels only
    if it has none there.
    """
    roles, keys = spec.roles, identifying(spec, new.table.columns)
    found = np.full(len(new), -1)
    if len(new):
        times = schema.event_times(new.table, roles)
        first, last = identity.period([int(times.min()), int(times.max())])
        past_times = schema.event_times(past.table, roles)
        near = np.flatnonzero((first <= past_times) & (past_times <= last))
        if len(near):
            found = identity.locate(past.table[keys].iloc[near], new.table, keys, roles)
            found = np.append(near, -1)[found]
    held, columns = found >= 0, spec.history_columns
    brought = new.labels[held[new.labels.row]]
    brought = brought.moved(found[brought.row])
    labels = Labels.concat([past.labels, brought[~np.isin(brought.row, past.labels.row)]])
    past = Records(past.table[columns], labels, past.decisions, past.arrival)
    new = replace(new, table=new.table[columns])
    merged = Records.concat([past, new.take(np.flatnonzero(~held)) if held.any() else new])
    return merged, np.where(held, found, len(past) + np.cumsum(~held) - 1)
