"""What is written to the ledger: its header, once, and then batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fraudops.config.formats import Format
from fraudops.config.layout import write_json
from fraudops.config.settings import Kind, Roles, Strict
from fraudops.ledger import decided, segments
from fraudops.ledger import labels as label_rules
from fraudops.ledger.labels import Labels
from fraudops.ledger.records import Records
from fraudops.ledger.segments import Receipt
from fraudops.reading import derivation
from fraudops.reading.cards import CardColumns

FORMAT = Format("The ledger", 2)
TYPES = {
    "number": pa.float64(),
    "label": pa.float64(),
    "text": pa.large_string(),
    "date": pa.timestamp("us"),
}
OUTCOMES = ("label", "label_time", "decision")
_FIXED_ROLES = {*OUTCOMES, "id"}  # what the stored rows were parted and checked by


class Header(Strict):
    """ledger.json."""

    format: int = FORMAT.number
    columns: dict[str, Kind]
    roles: dict[str, str | None]
    only_frauds_dated: bool  # settled once, as a change would alter every past feature
    format_1_batches: int = 0
    derived: dict[str, str] = {}  # the SQL of those columns that were stored as it made them
    cards: CardColumns | None = None  # format 1 stored card numbers as they came

    @classmethod
    def of(
        cls, table: pd.DataFrame, kinds: dict[str, Kind], roles: Roles, cards: CardColumns | None
    ) -> Self:
        """Build the header from a typed table or a sample. Only `kinds`' columns are stored."""
        undated_rest = label_rules.only_frauds_dated(label_rules.as_given(table, roles))
        return cls(
            columns=kinds,
            roles=roles.model_dump(include=_FIXED_ROLES),
            only_frauds_dated=bool(roles.label_time) and undated_rest,
            derived={name: roles.derive[name] for name in derivation.stored_derived_columns(roles)},
            cards=cards,
        )


@dataclass(frozen=True)
class Batch:
    """New transactions; and labels and decisions, for those or for earlier ones."""

    transactions: pd.DataFrame
    labels: Labels
    decided_rows: np.ndarray  # rows that had no decision
    decisions: np.ndarray
    side_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Records, side_tables: Mapping[str, pd.DataFrame] | None = None) -> Self:
        known = records.decisions["decision"] != decided.UNKNOWN
        labels = records.labels.moved(records.arrival[records.labels.row])
        return cls(
            records.table,
            labels,
            records.arrival[known],
            records.decisions[known],
            side_tables or {},
        )

    @classmethod
    def empty(cls) -> Self:
        return cls(pd.DataFrame(), Labels.of([]), np.arange(0), decided.undecided(0))

    @classmethod
    def for_side_table(cls, name: str, rows: pd.DataFrame) -> Self:
        return replace(cls.empty(), side_tables={name: rows})

    def __bool__(self) -> bool:
        return bool(len(self.transactions) or len(self.labels) or len(self.decisions))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The batch's three tables, keyed by their file names."""
        return {
            "transactions": self.transactions,
            "labels": pd.DataFrame(vars(self.labels)),
            "decisions": pd.DataFrame(self.decisions).assign(row=self.decided_rows),
        }


def write_batch(
    ledger: Path, number: int, batch: Batch, header: Header, **origin: object
) -> Receipt:
    """Write a batch atomically, and return its receipt.

    Args:
        ledger: The ledger's folder, or its staging folder.
        number: The batch's number, counted from 1.
        batch: What to write.
        header: Says which columns are stored.
        **origin: Further fields of the `Receipt`.
    """
    tables = batch.tables()
    facts = {name: len(table) for name, table in tables.items()} | origin
    stored = [name for name in batch.transactions if name in header.columns]
    tables["transactions"] = batch.transactions[stored]
    tables |= {f"side-{name}": rows for name, rows in batch.side_tables.items()}
    with segments.drafting(ledger) as draft:
        for name, table in tables.items():
            if len(table):
                segments.write(draft, {name: pa.Table.from_pandas(table, preserve_index=False)})
        facts |= {"side_tables": list(batch.side_tables), "checksum": segments.checksum(draft)}
        receipt = Receipt.model_validate(facts)
        write_json(draft / segments.RECEIPTS, receipt.model_dump())
        segments.publish(draft, ledger / segments.name(range(number, number + 1)))
    return receipt
