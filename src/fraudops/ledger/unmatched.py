"""Labels for payments that the ledger lacks. They wait here, and go in when their payments do."""

from pathlib import Path

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import Roles
from fraudops.ledger.labels import KNOWN_AT, NO_TIME, as_given
from fraudops.reading import schema

_TYPES = {"id": "str", "label": float, "known_at": np.int64}


def path(layout: Layout) -> Path:
    return layout.data / "unmatched_labels.json"


def dated(labels: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """What `labelling.read_file` gives, in the form that is kept: its times in microseconds."""
    known_at = schema.microseconds(labels["time"], roles.time_unit) if "time" in labels else NO_TIME
    return labels[["id", "label"]].assign(known_at=known_at).dropna(subset="label")


def for_admission(labels: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Rename the columns of waiting labels to those that `admission.admit` expects."""
    return labels.rename(columns={"id": roles.id, "label": roles.label, "known_at": KNOWN_AT})


def load(layout: Layout) -> pd.DataFrame:
    rows = read_json(path(layout)) if path(layout).exists() else []
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


def add(layout: Layout, table: pd.DataFrame, roles: Roles) -> None:
    """Keep the labels of a typed table."""
    given = as_given(table, roles)
    ids = table[roles.id].iloc[given.row].to_numpy()
    new = pd.DataFrame({"id": ids, "label": given.label, "known_at": given.known_at})
    save(layout, pd.concat([load(layout), new.dropna().astype(_TYPES)]))


def save(layout: Layout, labels: pd.DataFrame) -> None:
    """Replace the labels that wait."""
    if len(labels):
        write_json(path(layout), labels.drop_duplicates(keep="last").to_dict("records"))
    else:
        path(layout).unlink(missing_ok=True)
