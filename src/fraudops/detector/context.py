"""Placing rows to be scored among the ledger's, which are their history."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from fraudops.config.settings import Notation, Roles
from fraudops.errors import InputError
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History, find_rows, take_labels
from fraudops.ledger.store import Ledger
from fraudops.reading import schema


def typed(
    raw: pd.DataFrame, spec: FeatureSpec, ledger: Ledger | None, notation: Notation
) -> pd.DataFrame:
    """The columns that scoring needs, with the id and the labels if they are there."""
    roles = spec.roles
    optional: dict[str | None, schema.Kind] = {roles.id: "text"}
    if spec.has_history and ledger:
        kinds = ledger.kinds(roles)
        optional |= {name: kinds[name] for name in (roles.label, roles.label_time) if name}
    present = {n: kind for n, kind in optional.items() if n and schema.find_column(n, raw.columns)}
    return schema.conform(raw, present | spec.kinds, notation)


def amounts(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    return table.get(roles.amount, pd.Series(np.nan, table.index)).to_numpy()


def place(
    table: pd.DataFrame, spec: FeatureSpec, ledger: Ledger | None
) -> tuple[History, np.ndarray]:
    """The history of a typed table's rows, and their positions in it."""
    roles = spec.roles
    table, labels = take_labels(table, roles)
    if not spec.has_history:
        return History.of(table, labels, roles)
    if ledger is None:
        raise InputError(
            "This detector reads each card's history from its workspace's ledger. "
            "Set FRAUDOPS_WORKSPACE to the workspace's folder."
        )
    past = ledger.read(roles, ledger_columns(spec, table.columns))
    merged, labels, number = merge(*past, table, labels, spec)
    history, position = History.of(merged, labels, roles)
    return history, position[number]


def identity(spec: FeatureSpec, columns: Collection[str]) -> list[str]:
    """Which of a table's columns tell whether the ledger holds one of its rows."""
    names = (spec.roles.id, spec.roles.time, spec.roles.amount, *spec.entities)
    return [name for name in names if name and name in columns]


def ledger_columns(spec: FeatureSpec, columns: Collection[str]) -> list[str]:
    return list(dict.fromkeys([*identity(spec, columns), *spec.history_columns]))


def merge(
    past: pd.DataFrame,
    past_labels: pd.DataFrame,
    table: pd.DataFrame,
    labels: pd.DataFrame,
    spec: FeatureSpec,
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """The ledger's rows and then the table's, their labels, and where each of the table's stands.

    A row that the ledger already holds counts once, in its place there and with its labels there.
    """
    roles, keys, columns = spec.roles, identity(spec, table.columns), spec.history_columns
    time, past_time = schema.event_times(table, roles), schema.event_times(past, roles)
    overlap = np.flatnonzero(past_time >= time.min(initial=np.iinfo(np.int64).max))
    merged = pd.concat([past[columns], table[columns]], ignore_index=True)
    number = len(past) + np.arange(len(table))
    if len(overlap):
        found = find_rows(past[keys].iloc[overlap], table, keys)
        number = len(past) + np.cumsum(found < 0) - 1
        number[found >= 0] = overlap[found[found >= 0]]
        source = np.arange(len(past) + (found < 0).sum())
        source[number] = len(past) + np.arange(len(table))
        merged = merged.take(source)
    labelled = np.zeros(len(merged), bool)
    labelled[past_labels["row"]] = True
    labels = labels.assign(row=number[labels["row"]])
    return merged, pd.concat([past_labels, labels[~labelled[labels["row"]]]]), number
