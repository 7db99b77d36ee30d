"""The append-only record of transactions, labels and decisions.

It grows by numbered batches, which `ledger.segments` keeps as Parquet files. A label or a decision
points at its transaction by that row's number in the whole ledger, which never changes.
Transactions are stored as they came, but with tokens for card numbers. Derived and joined columns
are added as they are read.
"""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import Roles
from fraudops.errors import InputError
from fraudops.ledger import compaction, decided, segments
from fraudops.ledger import labels as label_rules
from fraudops.ledger.batch import FORMAT, OUTCOMES, TYPES, Batch, Header, write_batch
from fraudops.ledger.history import History
from fraudops.ledger.labels import Labels
from fraudops.ledger.records import Records
from fraudops.ledger.segments import ROW_GROUP, Receipt
from fraudops.ledger.stored import SegmentReader
from fraudops.reading import derivation
from fraudops.reading.cards import Cards
from fraudops.reading.derivation import Derivation
from fraudops.reading.schema import Kind
from fraudops.reading.side_tables import Lookup

__all__ = ["Batch", "Ledger"]
log = logging.getLogger(__name__)
Chosen = list[range] | np.ndarray
_SCANNED_AT_ONCE = 8 * ROW_GROUP


class Ledger:
    """The batches that were there when it was opened, and those appended through it."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "ledger.json").is_file():
            raise InputError("This workspace has no data. Run `fraudops init DIR --data FILE`.")
        self.folder = folder
        # Listed first, so that a batch of a later format is never met under an earlier header.
        self.files = self._opened()
        stored = read_json(folder / "ledger.json")
        FORMAT.check(stored["format"])
        self._unwritten: dict[str, pd.DataFrame] = {}
        self._staging = False
        self.header = self._migrated(stored) if stored["format"] == 1 else Header(**stored)
        cards = Cards.of(Layout(folder.absolute().parent.parent), self.header.cards)
        self.cards = cards.storing(self.stored_kinds)

    def _opened(self) -> SegmentReader:
        try:
            return SegmentReader(self.folder)
        except ValueError:  # a later release's receipts
            FORMAT.check(read_json(self.folder / "ledger.json")["format"])
            raise

    @classmethod
    def start(cls, folder: Path, header: Header, first: Batch) -> Self:
        """Create a ledger with its first batch. It exists once the header is written, last."""
        shutil.rmtree(folder, ignore_errors=True)
        write_batch(folder, 1, first, header)
        write_json(folder / "ledger.json", header.model_dump())
        return cls(folder)

    def append(self, batch: Batch, **origin: object) -> None:
        """Append a batch. `origin` holds fields of its `Receipt`. Only for the writer."""
        with nullcontext() if self._staging else self.together():
            self._stage(batch, origin)

    def _stage(self, batch: Batch, origin: dict[str, object]) -> None:
        waiting = segments.staging(self.folder)
        apart = [self.header.roles[role] for role in OUTCOMES]
        absent = []
        if len(batch.transactions):
            expected = [name for name in self.stored_kinds if name not in apart]
            absent = [name for name in expected if name not in batch.transactions]
        number = len(self.batches) + 1
        receipt = write_batch(waiting, number, batch, self.header, absent=absent, **origin)
        self.files.add(receipt, waiting)
        if batch.side_tables:
            vars(self).pop("lookups", None)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Others see the batches that the block appends only once it has ended without an error.

        A kill at that moment may leave only the first few in. After an error, open it anew.
        """
        self._staging, waiting = True, segments.staging(self.folder)
        shutil.rmtree(waiting, ignore_errors=True)
        before, in_format_1 = len(self.batches), self.in_format_1
        try:
            yield
            if len(self.batches) == before:
                return
            if in_format_1:
                write_json(self.folder / "ledger.json", self.header.model_dump())
            for folder in sorted(waiting.glob(Layout.BATCHES)):
                segments.publish(folder, self.folder / folder.name)
        finally:
            self._staging = False
            shutil.rmtree(waiting, ignore_errors=True)
        self._compact()

    def _compact(self) -> None:
        try:
            compaction.compact(self.folder, self.batches)
        except OSError as error:  # the batch is in, and the next one will try again
            log.warning("The ledger will be compacted later: %s", error.strerror or error)
        self.files.relist()

    def including(self, batch: Batch) -> Self:
        """A view of the ledger as it will read once this batch is appended."""
        view = copy(self)
        view._unwritten = {name: table for name, table in batch.tables().items() if len(table)}
        return view

    @property
    def batches(self) -> dict[int, Receipt]:
        """Each batch's receipt, by batch number from 1."""
        return self.files.receipts

    @property
    def erased(self) -> np.ndarray:
        """The rows that `erase` has blanked."""
        rows = np.array([row for r in self.batches.values() for row in r.erased], np.int64)
        return rows[rows >= self.kept.start]

    @property
    def stored_kinds(self) -> dict[str, Kind]:
        return self.header.columns

    @property
    def in_format_1(self) -> bool:
        """Whether nothing has been added since a release of that format wrote to it."""
        return self.header.format_1_batches == len(self.batches)

    @property
    def rows(self) -> int:
        return self.files.starts("transactions")[-1] + len(self._unwritten.get("transactions", ()))

    @property
    def kept(self) -> range:
        """The numbers of the rows that can be read. Retention has dropped any before them."""
        return range(self.files.starts("transactions")[self.files.dropped], self.rows)

    def is_served(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each of these rows came from the decision log, and so met no validation."""
        receipts = self.batches.values()
        ends = np.cumsum([receipt.transactions for receipt in receipts])
        served = np.array([*(bool(receipt.journal) for receipt in receipts), True])
        return served[ends.searchsorted(numbers, "right")]

    def derivation(self, roles: Roles) -> Derivation:
        """How to compute the derived and joined columns. Raises if `roles` don't fit the ledger."""
        fixed = {role: (getattr(roles, role), column) for role, column in self.header.roles.items()}
        for name in filter(None, self.header.roles.values()):
            fixed[f"derive.{name}"] = (roles.derive.get(name), self.header.derived.get(name))
        for setting, (now, then) in fixed.items():
            if now != then:
                raise InputError(
                    f"params.yaml: data.{setting} must stay {then or 'null'}, as the ledger was "
                    "made with it. To change it, make a new workspace."
                )
        if unknown := roles.join.keys() - self.side_tables:
            raise InputError(
                f"params.yaml: data.join: the ledger has no side table {min(unknown)!r}. Make a "
                "new workspace with `init --join`."
            )
        made = derivation.of(roles, self.stored_kinds)
        made.check(roles)
        return made.hiding(self.cards)

    def kinds(self, roles: Roles) -> dict[str, Kind]:
        """The types of the stored, derived and joined columns."""
        return dict(self.derivation(roles).kinds)

    def lapsed(self, roles: Roles) -> list[str]:
        """Columns that later transactions came without, so that no new detector may rely on them.

        Such a column is often one that was filled in after the fact.
        """
        absent = {name for receipt in self.batches.values() for name in receipt.absent}
        made = self.derivation(roles)
        absent -= {*made.sources([*roles.of_payment, *roles.keep])}
        absent |= {name for name in made.made if absent.intersection(made.sources([name]))}
        return sorted(absent - {*roles.special, *roles.ignore, *roles.keep})

    def columns(self, roles: Roles) -> list[str]:
        """The names of a transaction's columns, without those of labels and decisions."""
        return [name for name in self.kinds(roles) if name not in roles.outcomes]

    def read(
        self,
        roles: Roles,
        columns: Iterable[str] | None = None,
        rows: range | np.ndarray | None = None,
    ) -> Records:
        """Payments with their labels and decisions. `arrival` holds their numbers.

        Args:
            roles: Whose definitions the derived and joined columns follow.
            columns: By default, all that haven't lapsed.
            rows: Distinct numbers in ascending order, as `windows.rows` gives; by default, all.
        """
        rows = self.kept if rows is None else rows
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        if columns is None:
            lapsed = self.lapsed(roles)
            columns = [name for name in self.columns(roles) if name not in lapsed]
        table = self.transactions(roles, columns, [rows] if isinstance(rows, range) else rows)
        decisions = decided.undecided(len(numbers))
        for stored in self._about("decisions", numbers):
            for part in decisions.dtype.names or ():
                decisions[part][stored["row"]] = stored[part]
        return Records(table, self._labels(numbers), decisions, numbers)

    def labelled_between(self, start: int, end: int) -> np.ndarray:
        """The row of each label whose own time lies from `start` to `end`."""
        tables = self.files.about(
            "labels", slice(None), "known_at", lambda low, high: low <= end and start <= high
        )
        found = [np.arange(0)]
        for table in (*tables, *self._unwritten_table("labels")):
            row, known_at = table["row"].to_numpy(), table["known_at"].to_numpy()
            found.append(row[(start <= known_at) & (known_at <= end) & (row >= self.kept.start)])
        return np.concatenate(found)

    def transactions(self, roles: Roles, columns: Iterable[str], runs: Chosen) -> pd.DataFrame:
        """These columns of some runs of rows, or of distinct numbers, in ascending order."""
        made, wanted = self.derivation(roles), list(dict.fromkeys(columns))
        stored = self._stored(made.sources(wanted, self.stored_kinds), runs)
        return made.complete(stored, wanted, self.lookups)[wanted]

    def scan(self, roles: Roles, columns: list[str]) -> Iterator[tuple[int, pd.DataFrame]]:
        """These columns of every row, a piece at a time, each with its first row's number."""
        for first in range(self.kept.start, self.rows, _SCANNED_AT_ONCE):
            run = range(first, min(first + _SCANNED_AT_ONCE, self.rows))
            yield first, self.transactions(roles, columns, [run])

    def _stored(self, columns: Iterable[str], runs: Chosen) -> pd.DataFrame:
        wanted, first = list(dict.fromkeys(columns)), self.files.starts("transactions")[-1]
        if not wanted:
            count = sum(map(len, runs)) if isinstance(runs, list) else len(runs)
            return pd.DataFrame(index=range(count))
        if isinstance(runs, list):
            tables = self.files.transactions(wanted, runs)
            unwritten = [np.array(own) for own in _within(runs, first, self.rows - first)]
        else:
            tables, unwritten = self.files.take(wanted, runs), [runs[runs >= first] - first]
        for own in filter(len, unwritten):
            table = self._unwritten["transactions"].filter(wanted).iloc[own]
            tables.append(pa.Table.from_pandas(table, preserve_index=False))
        tables.insert(0, pa.schema({n: TYPES[self.stored_kinds[n]] for n in wanted}).empty_table())
        return pa.concat_tables(tables, promote_options="permissive").select(wanted).to_pandas()

    def fetch(
        self, roles: Roles | None, columns: Iterable[str], numbers: np.ndarray
    ) -> pd.DataFrame:
        """These columns of a few rows, from anywhere in the ledger. Without roles, as stored."""
        rows, place = np.unique(np.asarray(numbers, np.int64), return_inverse=True)
        table = self.transactions(roles, columns, rows) if roles else self._stored(columns, rows)
        return table.iloc[place]

    def retyped(self, stored: pd.DataFrame, roles: Roles) -> pd.DataFrame:
        """Convert to text any column that was stored as numbers and has since been named a code."""
        return self.derivation(roles).complete(stored, [], {})

    def side_table(self, name: str) -> pd.DataFrame:
        """A side table's rows, in the order they arrived."""
        parts = [table.to_pandas() for table in self.files.side_table(name)]
        return pd.concat(parts, ignore_index=True)

    @property
    def side_tables(self) -> tuple[str, ...]:
        return next(iter(self.batches.values())).side_tables

    @cached_property
    def lookups(self) -> dict[str, Lookup]:
        return {name: Lookup(self.side_table(name)) for name in self.side_tables}

    def history(self, roles: Roles) -> History:
        return History.of(self.read(roles), roles)[0]

    def _labels(self, rows: np.ndarray) -> Labels:
        old = self._stored_labels(rows, slice(self.header.format_1_batches))
        if self.header.only_frauds_dated and len(old):
            # Format 1 stored no label for the time before a chargeback, and presumed one.
            first = np.zeros(len(old), bool)
            first[np.unique(old.row, return_index=True)[1]] = True
            old = Labels.concat([label_rules.of_table(old[first], True), old[~first]])
        return Labels.concat([old, self.labels_after(self.header.format_1_batches, rows)])

    def labels_after(self, batch: int, rows: np.ndarray) -> Labels:
        """The labels that batches after this one hold for `rows`, given as for `read`."""
        return self._stored_labels(rows, slice(batch, None))

    def _stored_labels(self, rows: np.ndarray, batches: slice) -> Labels:
        found = [Labels(**part) for part in self._about("labels", rows, batches)]
        return Labels.concat([Labels.of([]), *found])

    def _about(
        self, what: str, rows: np.ndarray, batches: slice = slice(None)
    ) -> Iterator[dict[str, np.ndarray]]:
        """The `labels` or the `decisions` of these rows, in the order they arrived.

        Their `row` is a position among these rows.
        """
        if not len(rows):
            return

        def holds_any(low: int, high: int) -> bool:
            return bool(rows.searchsorted(low) < rows.searchsorted(high, "right"))

        tables = self.files.about(what, batches, "row", holds_any)
        unbroken = rows[-1] - rows[0] < len(rows)
        for table in tables + (self._unwritten_table(what) if batches.stop is None else []):
            columns = {name: table[name].to_numpy() for name in table.column_names}
            row = columns["row"]
            columns["row"] = row - rows[0] if unbroken else rows.searchsorted(row)
            wanted = rows.take(columns["row"], mode="clip") == row
            yield columns if wanted.all() else {n: values[wanted] for n, values in columns.items()}

    def _unwritten_table(self, what: str) -> list[pa.Table]:
        if what not in self._unwritten:
            return []
        return [pa.Table.from_pandas(self._unwritten[what], preserve_index=False)]

    def _migrated(self, stored: dict) -> Header:
        """The header of a ledger in format 1. Its batches stay as they are."""
        every_row = np.arange(self.rows)
        dated = stored["roles"]["label_time"] is not None
        return Header(
            columns=stored["columns"],
            roles=stored["roles"] | {"decision": None},
            only_frauds_dated=dated
            and label_rules.only_frauds_dated(
                self._stored_labels(every_row, slice(len(self.batches)))
            ),
            format_1_batches=len(self.batches),
        )


def _within(runs: list[range], first: int, count: int) -> list[range]:
    """The runs' rows that lie in a batch, counted from its first."""
    parts = (range(max(run.start - first, 0), min(run.stop - first, count)) for run in runs)
    return [part for part in parts if part]
