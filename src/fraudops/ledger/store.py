"""The append-only record of transactions and labels.

Each batch is a numbered folder with up to two Parquet files. A label points at its transaction by
that row's number in the whole ledger, which never changes.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fraudops.config.formats import Format
from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import Roles, Strict
from fraudops.errors import InputError, unknown
from fraudops.ledger.history import History, take_labels
from fraudops.reading import schema
from fraudops.reading.formats import read_rows
from fraudops.reading.schema import Kind

FORMAT = Format("The ledger", 1)
_FIXED_ROLES = {"label", "label_time", "id"}  # what the stored rows were parted and checked by
_LABELS = pa.schema({"row": pa.int64(), "label": pa.int8(), "known_at": pa.int64()})
_ROW_GROUP = 125_000  # the least that is read to get at any one row


class Receipt(Strict):
    """batch.json: what a batch holds, and where it came from."""

    transactions: int
    labels: int
    digest: str | None = None  # of the table that was ingested
    journal: tuple[int, int] | None = None  # the last decision and label that it took from there
    absent: tuple[str, ...] = ()  # columns that its transactions came without


class Ledger:
    """The batches that were there when it was opened, and those appended through it."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "ledger.json").is_file():
            raise InputError("This workspace has no data. Run `fraudops init DIR --data FILE`.")
        header = read_json(folder / "ledger.json")
        FORMAT.check(header.get("format"))
        self.folder = folder
        self.stored_kinds: dict[str, Kind] = header["columns"]
        self._roles: dict[str, str | None] = header["roles"]
        self.batches = {
            batch: Receipt(**read_json(batch / "batch.json"))
            for batch in sorted(folder.glob(Layout.BATCHES))
        }

    @classmethod
    def create(
        cls, folder: Path, table: pd.DataFrame, kinds: dict[str, Kind], roles: Roles
    ) -> Self:
        """Start a ledger from a typed table. Its header is written last, and makes it exist."""
        shutil.rmtree(folder, ignore_errors=True)
        _write_batch(folder / f"{1:08d}", *take_labels(table, roles))
        fixed = roles.model_dump(include=_FIXED_ROLES)
        write_json(
            folder / "ledger.json", {"format": FORMAT.number, "columns": kinds, "roles": fixed}
        )
        return cls(folder)

    def append(self, transactions: pd.DataFrame, labels: pd.DataFrame, **origin: object) -> None:
        """Only the workspace's writer may call this."""
        folder = self.folder / f"{len(self.batches) + 1:08d}"
        apart = (self._roles["label"], self._roles["label_time"])
        absent = [n for n in self.stored_kinds if n not in transactions and n not in apart]
        self.batches[folder] = _write_batch(
            folder, transactions, labels, absent=absent if len(transactions) else [], **origin
        )

    @property
    def rows(self) -> int:
        return sum(receipt.transactions for receipt in self.batches.values())

    def kinds(self, roles: Roles) -> dict[str, Kind]:
        """The columns' types under these roles, which the user may have edited."""
        kinds = self.stored_kinds
        for role, column in self._roles.items():
            if getattr(roles, role) != column:
                raise InputError(
                    f"params.yaml: data.{role} must stay {column or 'null'}, as the ledger was "
                    "made with it. To change it, make a new workspace."
                )
        for name in (*roles.special, *roles.ignore, *roles.keep):
            if name not in kinds:
                raise unknown("column", name, kinds)
        for name in filter(None, (roles.amount, roles.weight)):
            if kinds[name] != "number":
                raise InputError(f"params.yaml: column {name!r} must hold numbers.")
        return kinds | dict.fromkeys(roles.entities, "text")

    def lapsed(self, roles: Roles) -> list[str]:
        """Columns that later transactions came without, so that no new detector may rely on them.

        Such a column is often one that was filled in after the fact.
        """
        absent = {name for receipt in self.batches.values() for name in receipt.absent}
        return sorted(absent - {*roles.special, *roles.ignore, *roles.keep})

    def columns(self, roles: Roles) -> list[str]:
        """Those of a transaction, which a label's are not."""
        return [name for name in self.kinds(roles) if name not in (roles.label, roles.label_time)]

    def read(
        self, roles: Roles, columns: Iterable[str] | None = None, rows: range | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Transactions in the order they arrived, and labels, which count rows from the first."""
        lapsed, rows = self.lapsed(roles), range(self.rows) if rows is None else rows
        usual = [name for name in self.columns(roles) if name not in lapsed]
        wanted, tables, first = usual if columns is None else list(columns), [], 0
        labels = [_LABELS.empty_table()]
        for batch, receipt in self.batches.items():
            own = range(max(rows.start - first, 0), min(rows.stop - first, receipt.transactions))
            if own or not first:  # the first batch has every column
                tables.append(
                    read_rows(pq.ParquetFile(batch / "transactions.parquet"), own, wanted)
                )
            first += receipt.transactions
            if receipt.labels and first > rows.start:
                labels.append(_labels_about(rows, pq.ParquetFile(batch / "labels.parquet")))
        table = pa.concat_tables(tables, promote_options="permissive").select(wanted).to_pandas()
        known = pa.concat_tables(labels, promote_options="permissive").to_pandas()
        known["row"] -= rows.start
        return self.retyped(table, roles), known[known["row"].between(0, len(rows) - 1)]

    def retyped(self, stored: pd.DataFrame, roles: Roles) -> pd.DataFrame:
        """A column that was stored as numbers may since have been named as an entity."""
        changed = (n for n in roles.entities if n in stored and self.stored_kinds[n] != "text")
        return stored.assign(**{name: schema.as_text(stored[name]) for name in changed})

    def history(self, roles: Roles) -> History:
        return History.of(*self.read(roles), roles)[0]


def _labels_about(rows: range, file: pq.ParquetFile) -> pa.Table:
    """The file's row groups that may have a label for one of these rows."""
    column = file.schema_arrow.get_field_index("row")
    spans = (file.metadata.row_group(n).column(column) for n in range(file.num_row_groups))
    near = [
        number
        for number, span in enumerate(spans)
        if span.statistics.max >= rows.start and span.statistics.min < rows.stop
    ]
    return file.read_row_groups(near, _LABELS.names)


def _write_batch(
    folder: Path, transactions: pd.DataFrame, labels: pd.DataFrame, **origin: object
) -> Receipt:
    """The batch appears whole or not at all. Its draft lies outside what DVC hashes."""
    draft = folder.parent.with_name(".ledger-draft")
    shutil.rmtree(draft, ignore_errors=True)
    receipt = Receipt(transactions=len(transactions), labels=len(labels), **origin)
    write_json(draft / "batch.json", receipt.model_dump())
    for name, table in (("transactions", transactions), ("labels", labels)):
        if len(table):
            with (draft / f"{name}.parquet").open("wb") as file:
                table.to_parquet(file, index=False, row_group_size=_ROW_GROUP)
                file.flush()
                os.fsync(file.fileno())
    folder.parent.mkdir(exist_ok=True)
    draft.rename(folder)
    return receipt
