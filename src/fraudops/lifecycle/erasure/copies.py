"""Erasing from the files that were delivered to the workspace, and those that the stream wrote."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fraudops.config.layout import Layout, replacing
from fraudops.config.settings import FileOptions, Settings
from fraudops.errors import InputError
from fraudops.lifecycle import workspace_files
from fraudops.lifecycle.erasure.customer import Customer
from fraudops.reading import formats
from fraudops.reading.files import UNFINISHED, read_table, settled, write_table

_ARCHIVES = ("data/ingested/", "data/rejected/", "data/stream/")
_NO_TABLES = (".git", ".dvc", ".fraudops", "mlruns", "data/stream/checkpoint")


def erase(layout: Layout, settings: Settings, customer: Customer) -> tuple[int, list[str]]:
    """Take their rows out. Returns how many files changed, and those that had to be left."""
    arriving = str(settings.stream.options.get("path", "data/arriving"))
    waiting = [layout.root / folder for folder in (settings.schedule.inbox, arriving)]
    changed, left = 0, []
    for name, path in list(workspace_files.walk(layout.root, _NO_TABLES)):
        archived = name.startswith(_ARCHIVES)
        if not (archived or any(map(path.is_relative_to, waiting))):
            continue
        for options, table in _readings(path, settings.data.file_options):
            if (theirs := customer.in_table(table)).any():
                whole = archived or (settled(path) and path.suffix not in UNFINISHED)
                convert = archived and not name.startswith("data/stream/waiting/")
                if whole and _rewrite(path, options, table, theirs, convert):
                    changed += 1
                else:
                    left.append(name)
                break
    return changed, left


def search(layout: Layout, customer: Customer) -> list[str]:
    """The workspace's files in which a value still stands."""
    found = []
    for name, path in workspace_files.walk(layout.root):
        with suppress(FileNotFoundError):
            if _in_parquet(path, customer) or customer.in_bytes(path):
                found.append(name)
    return found


def _readings(path: Path, usual: FileOptions) -> Iterator[tuple[FileOptions, pd.DataFrame]]:
    """A file may be laid out as the user's are, or as ours. `search` finds one that is neither."""
    for options in dict.fromkeys([usual, FileOptions(columns=usual.columns)]):
        with suppress(InputError):
            yield options, read_table(path, options)


def _rewrite(
    path: Path, options: FileOptions, table: pd.DataFrame, theirs: np.ndarray, convert: bool
) -> bool:
    """In its own format if it can be done, or else, with `convert`, as Parquet."""
    suffix, rest = path.suffix.lower(), table[~theirs]
    if suffix in formats.PARQUET:
        with replacing(path) as draft:
            pq.write_table(pq.ParquetFile(path).read().filter(~theirs), draft)
        return True
    if str(table.index.name).endswith("line "):
        gone, lines = set(table.index[theirs]), path.read_bytes().splitlines(keepends=True)
        # Another encoding, or a cell of several lines, is not so simple: hence the second reading.
        with suppress(InputError), replacing(path) as draft:
            draft.write_bytes(b"".join(line for n, line in enumerate(lines, 1) if n not in gone))
            if not _same_cells(read_table(draft, options), rest):
                raise InputError("Its rows are not its lines.")
            return True
    if not convert or suffix in (*formats.WORKBOOKS, ".zip"):  # they may hold more than this table
        return False
    write_table(rest.astype("str"), path.with_name(f"{path.name}.parquet"))
    path.unlink()
    return True


def _same_cells(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    def cells(table: pd.DataFrame) -> list[list[str]]:
        return table.astype("str").fillna("").to_numpy().tolist()

    return list(one) == list(other) and cells(one) == cells(other)


def _in_parquet(path: Path, customer: Customer) -> bool:
    """Parquet's compression hides its values. In DVC's cache it has no ending."""
    with path.open("rb") as start:
        if not customer.telling or start.read(4) != b"PAR1":
            return False
    with suppress(pa.ArrowException), pq.ParquetFile(path) as file:
        kinds = (pa.string(), pa.large_string())
        text = [field.name for field in file.schema_arrow if field.type in kinds]
        for batch in file.iter_batches(columns=text):
            if any(pc.is_in(cells, pa.array(customer.telling)).true_count for cells in batch):
                return True
    return False
