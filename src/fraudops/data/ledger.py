"""The append-only record of transactions and labels.

Each batch is a numbered folder with two Parquet files. A label points at its transaction by that
row's number in the whole ledger, which never changes.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import pandas as pd

from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import FORMAT, Roles, check_format
from fraudops.data import schema
from fraudops.data.history import History, take_labels
from fraudops.data.schema import Kind
from fraudops.errors import InputError, unknown

_FIXED_ROLES = {"label", "label_time", "id"}  # what the stored rows were parted and checked by


class Ledger:
    def __init__(self, folder: Path) -> None:
        if not (folder / "ledger.json").is_file():
            raise InputError("This workspace has no data. Run `fraudops init DIR --data FILE`.")
        header = read_json(folder / "ledger.json")
        check_format(header, "The ledger")
        self.folder = folder
        self._kinds: dict[str, Kind] = header["columns"]
        self._roles: dict[str, str | None] = header["roles"]

    @classmethod
    def create(
        cls, folder: Path, table: pd.DataFrame, kinds: dict[str, Kind], roles: Roles
    ) -> Self:
        """Start a ledger from a typed table. Its header is written last, and makes it exist."""
        shutil.rmtree(folder, ignore_errors=True)
        _write_batch(folder / "00000001", *take_labels(table, roles))
        fixed = roles.model_dump(include=_FIXED_ROLES)
        write_json(folder / "ledger.json", {"format": FORMAT, "columns": kinds, "roles": fixed})
        return cls(folder)

    def kinds(self, roles: Roles) -> dict[str, Kind]:
        """The columns' types under these roles, which the user may have edited."""
        for role, column in self._roles.items():
            if getattr(roles, role) != column:
                raise InputError(
                    f"params.yaml: data.{role} must stay {column or 'null'}, as the ledger was "
                    "made with it. To change it, make a new workspace."
                )
        for name in (*roles.special, *roles.ignore, *roles.keep):
            if name not in self._kinds:
                raise unknown("column", name, self._kinds)
        for name in filter(None, (roles.amount, roles.weight)):
            if self._kinds[name] != "number":
                raise InputError(f"params.yaml: column {name!r} must hold numbers.")
        return self._kinds | dict.fromkeys(roles.entities, "text")

    def read(
        self, roles: Roles, columns: Iterable[str] | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Transactions and labels, in the order they arrived."""
        kinds = self.kinds(roles)
        batches = sorted(self.folder.glob("[0-9]*"))
        wanted = None if columns is None else list(columns)
        parts = [pd.read_parquet(b / "transactions.parquet", columns=wanted) for b in batches]
        table = pd.concat(parts, ignore_index=True)
        for name in table:
            if kinds[name] != self._kinds[name]:
                table[name] = schema.as_text(table[name])
        labels = [pd.read_parquet(batch / "labels.parquet") for batch in batches]
        return table, pd.concat(labels, ignore_index=True)

    def history(self, roles: Roles) -> History:
        return History.of(*self.read(roles), roles)[0]


def _write_batch(folder: Path, transactions: pd.DataFrame, labels: pd.DataFrame) -> None:
    """The batch appears whole or not at all. Its draft lies outside what DVC hashes."""
    draft = folder.parent.with_name(".ledger-draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name, table in (("transactions", transactions), ("labels", labels)):
        with (draft / f"{name}.parquet").open("wb") as file:
            table.to_parquet(file, index=False)
            file.flush()
            os.fsync(file.fileno())
    folder.parent.mkdir(exist_ok=True)
    draft.rename(folder)
