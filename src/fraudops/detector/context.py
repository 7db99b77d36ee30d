"""Placing rows to be scored among the ledger's, which are their history."""

import numpy as np
import pandas as pd

from fraudops.config.settings import Notation
from fraudops.data import schema
from fraudops.data.history import History, row_keys, take_labels
from fraudops.data.ledger import Ledger
from fraudops.errors import InputError
from fraudops.features.spec import FeatureSpec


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


def place(
    table: pd.DataFrame, spec: FeatureSpec, ledger: Ledger | None
) -> tuple[History, np.ndarray]:
    """The history of a typed table's rows, and their positions in it.

    A row that the ledger already holds counts once, in its place there and with its labels there.
    """
    roles = spec.roles
    table, labels = take_labels(table, roles)
    if not spec.has_history:
        return History.of(table, labels, roles)
    if ledger is None:
        raise InputError(
            "This detector reads each card's history from its workspace's ledger. "
            "Set FRAUDOPS_WORKSPACE to the workspace's folder."
        )
    identity = [n for n in (roles.id, roles.time, roles.amount, *spec.entities) if n and n in table]
    past, past_labels = ledger.read(roles, dict.fromkeys([*identity, *spec.history_columns]))
    time, past_time = schema.event_times(table, roles), schema.event_times(past, roles)
    overlap = np.flatnonzero(past_time >= time.min(initial=np.iinfo(np.int64).max))
    found = row_keys(past.iloc[overlap], identity).get_indexer(row_keys(table, identity))

    # Number the rows as the ledger would: new ones follow its last.
    number = len(past) + np.cumsum(found < 0) - 1
    number[found >= 0] = overlap[found[found >= 0]]
    source = np.arange(len(past) + (found < 0).sum())
    source[number] = len(past) + np.arange(len(table))
    merged = pd.concat([past, table[past.columns]], ignore_index=True).take(source)
    labels["row"] = number[labels["row"]]
    labels = pd.concat([past_labels, labels[~labels["row"].isin(past_labels["row"])]])
    history, position = History.of(merged, labels, roles)
    return history, position[number]
