"""Making a workspace, and a table to try one on."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fraudops.api.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from fraudops.reading.files import Source

log = logging.getLogger(__name__)


def init(
    folder: str | Path,
    data: Source,
    *,
    query: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    label: str | None = None,
    fraud_values: Sequence[str] | None = None,
    legit_values: Sequence[str] | None = None,
    labels: Source | None = None,
    unlabelled: str | None = None,
    id: str | None = None,
    time: str | Sequence[str] | None = None,
    time_unit: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    amount: str | None = None,
    entities: Sequence[str] | None = None,
    label_time: str | None = None,
    label_delay: str | None = None,
    decision: str | None = None,
    weight: str | None = None,
    ignore: Sequence[str] | None = None,
    categories: Sequence[str] | None = None,
    numbers: Sequence[str] | None = None,
    derive: Mapping[str, str] | None = None,
    join: Sequence[str | Path] | Mapping[str, Source] | None = None,
    names: Mapping[str, str] | None = None,
) -> Workspace:
    """Make a workspace from a DataFrame, a file or a database, inferring the roles not given.

    Each argument is the option of `fraudops init` of that name. `derive` maps a new column to its
    SQL, and `names` a column to what reasons call it. `join` lists side tables' files, or maps
    their names to tables.
    """
    options = {name: value for name, value in locals().items() if name not in ("folder", "data")}
    workspace = Workspace(folder)
    from fraudops.lifecycle.creation import create

    created = create(workspace.layout, data, options)
    for note in created.notes:
        log.warning(note)
    for gap in created.gaps:
        log.info(f"There is no {gap.role}. {gap.cost}")
    return workspace


def simulate(rows: int = 100_000, **options: Any) -> pd.DataFrame:
    """Seeded card transactions. Options: `days`, `seed`, `fraud_rate`, `drift`, `drift_day`."""
    from fraudops import simulator

    return simulator.simulate(rows, **options)
