"""Making a workspace, and a table to try one on."""

from __future__ import annotations

import logging
from collections.abc import Sequence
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
    label: str | None = None,
    id: str | None = None,
    time: str | None = None,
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
) -> Workspace:
    """Make a workspace from a DataFrame or a file, inferring the roles that aren't given."""
    given = {role: value for role, value in locals().items() if role not in ("folder", "data")}
    workspace = Workspace(folder)
    from fraudops.lifecycle.creation import create

    for note in create(workspace.layout, data, given).notes:
        log.warning(note)
    return workspace


def simulate(rows: int = 100_000, **options: Any) -> pd.DataFrame:
    """Seeded card transactions. Options: `days`, `seed`, `fraud_rate`, `drift`, `drift_day`."""
    from fraudops import simulator

    return simulator.simulate(rows, **options)
