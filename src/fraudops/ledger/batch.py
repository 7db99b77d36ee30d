"""What a table adds to the ledger: unseen transactions, and labels that are news."""

import time
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fraudops.config.settings import DAY, SECOND, Roles
from fraudops.errors import InputError
from fraudops.ledger.history import LEAP, NO_TIME, find_rows, present, take_labels
from fraudops.ledger.store import Ledger
from fraudops.reading import schema
from fraudops.reading.cells import refuse


@dataclass(frozen=True)
class Batch:
    transactions: pd.DataFrame
    labels: pd.DataFrame
    repeated: int  # rows whose transaction the ledger already holds
    reversed: int


def latest_believable(newest: int) -> int:
    return max(int(time.time() * SECOND) + DAY, newest + LEAP)


def against(ledger: Ledger, table: pd.DataFrame, roles: Roles, needed: Collection[str]) -> Batch:
    """`table` is typed like the ledger. A new transaction must have the `needed` columns."""
    compared = [name for name in needed if name in table]
    past, past_labels = ledger.read(roles, dict.fromkeys([*compared, *filter(None, [roles.time])]))
    seen = ledger.retyped(table, roles)
    found = _find(past, past_labels, seen, roles, needed)
    new = found < 0
    if roles.id:
        _require_unchanged(past.iloc[found[~new]], seen[~new], compared)

    now = present(past_times := schema.event_times(past, roles))
    if new.any():
        schema.check_roles(table, roles)
        times = schema.event_times(table, roles)
        if roles.time:
            refuse(table[roles.time], times > latest_believable(now), "is in the future")
        now = present(np.append(past_times, times))
    transactions, first = take_labels(table[new], roles)
    first["row"] += len(past)
    later = take_labels(table[~new], roles)[1]
    later["row"] = found[~new][later["row"]]
    later, reversals = news(later, past_labels, now, resent=len(compared) == len(needed) > 1)
    return Batch(transactions, pd.concat([first, later]), int((~new).sum()), reversals)


def positions(known: pd.Series, ids: pd.Series) -> np.ndarray:
    """Where each id is among the many known ones, or -1."""
    shared = np.flatnonzero(pc.is_in(pa.array(known), pa.array(ids)))
    return np.append(shared, -1)[pd.Index(known.iloc[shared]).get_indexer(ids)]


def _find(
    past: pd.DataFrame,
    past_labels: pd.DataFrame,
    table: pd.DataFrame,
    roles: Roles,
    needed: Collection[str],
) -> np.ndarray:
    """Each row's number in the ledger, or -1."""
    lacking = ", ".join(name for name in needed if name not in table)
    if roles.id in table:
        found = positions(past[roles.id], table[roles.id])
        if lacking and (strangers := (found < 0).sum()):
            raise InputError(
                f"The table lacks these columns: {lacking}. It can't be just labels either, as "
                f"{strangers:,} of its {len(table):,} ids are not in the ledger."
            )
        return found
    if lacking:
        raise InputError(f"The table lacks these columns: {lacking}.")
    columns = list(needed)
    if not roles.time and roles.label in table:
        # Without an id or a time, another label means another row.
        label = past_labels.groupby("row")["label"].last().astype(float)
        past, columns = past.assign(**{roles.label: label}), [*columns, roles.label]
    found = find_rows(past, table, columns)
    # Where the ledger is full of look-alikes, one more is no sign of a repeat.
    common = not roles.time and past.duplicated(columns).mean() > 0.02
    return np.full(len(table), -1) if common and (found < 0).any() else found


def _require_unchanged(stored: pd.DataFrame, sent: pd.DataFrame, columns: list[str]) -> None:
    for name in columns:
        old, new = stored[name].reset_index(drop=True), sent[name].reset_index(drop=True)
        same = (old == new) | (old.isna() & new.isna())
        if schema.kind_of(old) == "number":
            same |= (old - new).abs() <= 1e-7 * old.abs().clip(upper=1e5)  # a trip through float32
        problem = "differs from the ledger's transaction with that id"
        refuse(sent[name], ~same, problem, "The ledger is never rewritten: ids must be unique.")


def news(
    labels: pd.DataFrame, past: pd.DataFrame, now: int, resent: bool = False
) -> tuple[pd.DataFrame, int]:
    """The labels that change what is known of their rows, and how many of them are reversals."""
    past = past[past["row"].isin(labels["row"])]
    both = pd.concat([past.assign(new=False), labels.assign(new=True)], ignore_index=True)
    dated = both["known_at"] != NO_TIME
    # An old export that is sent again must not undo a chargeback that came since.
    stale = both.duplicated(["row", "label"]) & ~dated & resent
    both = both[~(both["new"] & (stale | (dated & both.duplicated(["row", "label", "known_at"]))))]
    # A reversal without a time of its own became known now, and must not seem known earlier.
    floor = past.groupby("row")["known_at"].max().clip(lower=now)
    undated = both["new"] & (both["known_at"] == NO_TIME) & both["row"].isin(floor.index)
    both.loc[undated, "known_at"] = floor[both.loc[undated, "row"]].to_numpy()
    both = both.sort_values("known_at", kind="stable")
    before = both.groupby("row")["label"].shift()
    kept = both["new"] & (both["label"] != before)
    return both[kept].drop(columns="new"), int((kept & before.notna()).sum())
