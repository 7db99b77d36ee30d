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
    """Make a workspace from a table of labelled transactions.

    Roles and notation that aren't given are inferred. All are written to params.yaml.

    Args:
        folder: Where to make it.
        data: A DataFrame, a file, a folder, a pattern of files, or a database's URL.
        query: The SQL that selects the rows, for a database.
        encoding: That of text files which aren't Unicode, such as "cp1251".
        header_row: The row with the columns' names, counted from 1.
        sheet: A workbook's sheet, by name or by number from 1.
        label: The column that is 1 for fraud and 0 for legitimate.
        fraud_values: Other labels that mean fraud, such as ["Sim"].
        legit_values: Other labels that mean legitimate.
        labels: A separate table of chargebacks: an id, and perhaps a date.
        unlabelled: What an old row without a label is: "unknown" or "legitimate".
        id: The column of the transaction's id.
        time: The column of its time, or the columns of that time's parts, largest first.
        time_unit: "ns", "us", "ms", "s", "h" or "d", if times are numbers.
        date_order: "day_first" or "month_first", for dates such as 01/02/2025.
        decimal: "point" or "comma", for numbers such as 1,234.
        amount: The column of the money at stake.
        entities: The columns whose history is followed, the card first. "a+b" joins two.
        label_time: The column that says when each label became known.
        label_delay: How long labels usually take, such as "7d".
        decision: The column of what your present system did: approve, review or decline.
        weight: The column of how many real transactions a row stands for.
        ignore: Columns that are never features, such as your current scores.
        categories: Columns of numbers that are codes.
        numbers: Columns of quantities that look like codes.
        derive: New columns, each with its SQL expression.
        join: Side tables about cards, customers or merchants: files, or tables by their names.
        names: What reasons call each column, such as {"card_id": "card"}.

    Returns:
        The workspace, with the table in its ledger and nothing trained.

    Raises:
        InputError: If the table can't be read or has no usable label.

    >>> workspace = fraudops.init("bank", "past.csv", ignore=["current_score"])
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
    """Simulate labelled card transactions. The same seed gives the same table.

    Args:
        rows: How many transactions.
        **options: `days` that they span (120), `seed` (0), and rough `fraud_rate` (0.01).
            `drift` is "amount", "category", "fraud_rate" or "pattern", and begins on `drift_day`.

    Returns:
        The transactions in time order, ready for `init`.

    >>> table = fraudops.simulate(40_000, fraud_rate=0.02, drift="pattern")
    """
    from fraudops import simulator

    return simulator.simulate(rows, **options)
