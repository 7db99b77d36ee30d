"""The ledger's folders. A segment holds one batch, as 00000007, or several, as 00000002-00000009.

Compaction adds a segment, and only then removes those that it covers. So at any moment the folders
hold every batch, some perhaps twice, and `listed` chooses among them.
"""

import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import Strict
from fraudops.errors import FraudopsError

ROW_GROUP = 125_000  # the least that is read to get at any one row
TABLES = ("transactions", "labels", "decisions")
BATCH = " batch"  # in a compacted side table, the batch that each row came with
RECEIPTS = "batch.json"
_TRIES = 5  # each failure takes another compaction, within the time of one reading


class Receipt(Strict):
    """What a batch holds, and where it came from."""

    transactions: int
    labels: int
    decisions: int = 0
    side_tables: tuple[str, ...] = ()  # that it has rows for
    digest: str | None = None  # of the table that was ingested
    journal: tuple[int, int] | None = None  # the last decision and label taken from the log
    absent: tuple[str, ...] = ()  # columns that its transactions came without
    erased: tuple[int, ...] = ()  # earlier rows that were blanked
    dropped: int = 0  # retention dropped the batches up to this one, all but their receipts
    checksum: int | None = None  # of its files as they were first written; format 1 has none


@dataclass(frozen=True)
class Segment:
    """One of the ledger's folders."""

    folder: Path
    held: range  # the numbers of the batches in its files
    used: range  # those that are read from it. Adopted segments may overlap a workspace's own.

    def file(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def receipts(self) -> dict[int, Receipt]:
        """The receipts of the batches in `used`, by batch number."""
        stored = read_json(self.folder / RECEIPTS)
        if isinstance(stored, dict):
            stored = [stored | {"checksum": stored.get("checksum") or checksum(self.folder)}]
        return {number: Receipt(**stored[number - self.held.start]) for number in self.used}

    def side_table(self, name: str, through: int) -> pa.Table:
        """The rows that came with its batches up to this one, with the column `BATCH`."""
        table = pq.ParquetFile(self.file(f"side-{name}")).read()
        if BATCH not in table.column_names:
            return table.append_column(BATCH, pa.repeat(self.held.start, len(table)))
        batch = table[BATCH].to_numpy()
        return table.filter((self.used.start <= batch) & (batch <= through))


def name(batches: range) -> str:
    return "-".join(f"{number:08d}" for number in sorted({batches[0], batches[-1]}))


def listed(ledger: Path) -> list[Segment]:
    """The fewest segments that hold every batch, in order."""
    folders, again = None, sorted(ledger.glob(Layout.BATCHES))
    while folders != again:  # a listing that a compaction cuts across may miss a folder
        folders, again = again, sorted(ledger.glob(Layout.BATCHES))
    held = {folder: Layout.batches_in(folder) for folder in again}
    chosen: list[Segment] = []
    for folder in sorted(held, key=lambda folder: (held[folder].start, -held[folder].stop)):
        wanted = chosen[-1].used.stop if chosen else 1
        if held[folder].start > wanted:
            raise FraudopsError(f"The ledger lacks batch {wanted}. Restore a backup.")
        if held[folder].stop > wanted:
            chosen.append(Segment(folder, held[folder], range(wanted, held[folder].stop)))
    return chosen


def opened(ledger: Path) -> tuple[list[Segment], dict[int, Receipt]]:
    """The segments, and each batch's receipt by its number."""

    def attempt() -> tuple[list[Segment], dict[int, Receipt]]:
        found = listed(ledger)
        receipts = {n: receipt for segment in found for n, receipt in segment.receipts().items()}
        # If a compaction has just removed a folder, its checksum may have missed files.
        if not all(segment.folder.exists() for segment in found):
            raise FileNotFoundError(ledger)
        return found, receipts

    for _ in range(_TRIES):
        try:
            return attempt()
        except FileNotFoundError:
            continue
    return attempt()


def checksum(folder: Path) -> int:
    """The CRC-32 of a folder's Parquet files."""
    total = 1
    for path in sorted(folder.glob("*.parquet")):
        with path.open("rb") as file:
            while block := file.read(2**20):
                total = zlib.crc32(block, total)
    return total


@contextmanager
def drafting(ledger: Path) -> Iterator[Path]:
    """An empty folder on the ledger's disk, outside what DVC hashes."""
    draft = ledger.with_name(".ledger-draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write(folder: Path, tables: Mapping[str, pa.Table]) -> None:
    """Each table to the Parquet file of its name, and through to the disk."""
    for table_name, table in tables.items():
        path = folder / f"{table_name}.parquet"
        pq.write_table(table, path, row_group_size=ROW_GROUP)
        flush(path)


def publish(draft: Path, target: Path) -> None:
    """Move a file or a folder into the ledger, so that it outlives a loss of power."""
    flush(draft)
    target.parent.mkdir(exist_ok=True)
    draft.replace(target)
    flush(target.parent)


def staging(ledger: Path) -> Path:
    """Where batches wait that are to go in together."""
    return ledger.with_name(".ledger-staged")


def drop(ledger: Path, through: int) -> None:
    """Delete the rows of the segments up to this batch. Receipts and side tables stay."""
    for segment in listed(ledger):
        files = [path for path in map(segment.file, TABLES) if path.exists()]
        if files and segment.held[-1] <= through:
            stored = read_json(segment.folder / RECEIPTS)
            if isinstance(stored, dict):
                # Format 1 has no checksum, which is then worked out from the files.
                stored["checksum"] = segment.receipts()[segment.held.start].checksum
                with drafting(ledger) as draft:
                    write_json(draft / RECEIPTS, stored)
                    publish(draft / RECEIPTS, segment.folder / RECEIPTS)
            for path in files:
                path.unlink()


def sweep(ledger: Path) -> None:
    """Remove the segments that others cover, and those that a killed ingest left waiting."""
    shutil.rmtree(staging(ledger), ignore_errors=True)
    for folder in {*ledger.glob(Layout.BATCHES)} - {s.folder for s in listed(ledger)}:
        with drafting(ledger) as draft:
            folder.rename(draft / folder.name)  # so that no reader meets half of it


def flush(path: Path) -> None:
    """Have a file, or a folder's list of files, reach the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
