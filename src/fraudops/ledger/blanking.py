"""Taking a customer out of the ledger.

Labels and decisions point at rows by number, so no row can go. An erased row keeps its time, its
label and its decision, and loses all else. Its id becomes a digest, by which `ingest` knows the
payment if it is sent again. Nothing is trained on such rows or judged by them.
"""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fraudops.config.settings import Roles
from fraudops.ledger import index, segments
from fraudops.ledger.store import Batch, Ledger
from fraudops.reading import side_tables

_ERASED = re.compile("erased-[0-9a-f]{32}")


def erased_id(id: str) -> str:
    """The digest that replaces an erased payment's id. An erased id is returned unchanged."""
    return id if _ERASED.fullmatch(id) else f"erased-{hashlib.sha256(id.encode()).hexdigest()[:32]}"


def were_erased(ledger: Ledger, roles: Roles, table: pd.DataFrame) -> np.ndarray:
    """Which of a typed table's rows are about payments that were erased."""
    if not (roles.id and roles.id in table and len(ledger.erased)):
        return np.zeros(len(table), bool)
    gone = ledger.fetch(roles, [roles.id], ledger.erased)[roles.id]
    return table[roles.id].map(erased_id, na_action="ignore").isin(gone.map(erased_id)).to_numpy()


def kept_columns(ledger: Ledger, roles: Roles) -> list[str]:
    """The stored columns that no row can do without, beside its id."""
    needed = filter(None, [roles.time, roles.weight])
    return ledger.derivation(roles).sources(needed, ledger.stored_kinds)


def rows_with(ledger: Ledger, roles: Roles, column: str, values: Collection[str]) -> np.ndarray:
    """The numbers of the ledger's rows whose `column` has one of these values."""
    pieces = ledger.scan(roles, [column])
    found = [first + np.flatnonzero(piece[column].isin(values)) for first, piece in pieces]
    return np.concatenate(found)


def in_side_table(
    table: pd.DataFrame, name: str, roles: Roles, column: str, values: Collection[str]
) -> np.ndarray:
    """Which of a side table's stored rows have one of these values, in their key or otherwise."""
    described = roles.join[name]
    if column in described.key:
        cells = side_tables.part_of(table[side_tables.KEY], list(described.key).index(column))
    elif own := side_tables.joined_names(name, described).get(column):
        cells = table[own]
    else:
        return np.zeros(len(table), bool)
    return cells.isin(values).to_numpy()


def blank(
    ledger: Ledger, roles: Roles, rows: np.ndarray, column: str, values: Collection[str]
) -> None:
    """Blank these rows, and drop the values from the side tables. Only for the workspace's writer.

    After a kill, the rows that are left can be found in the same way, so side tables go last.
    """
    new = np.setdiff1d(rows, ledger.erased)
    if len(new):
        ledger.append(Batch.empty(), erased=new.tolist())
    segments.sweep(ledger.folder)
    kept = kept_columns(ledger, roles)
    for part in ledger.files.parts("transactions"):
        size = pq.read_metadata(part.path).num_rows
        in_file = rows[(part.first <= rows) & (rows < part.first + size)]
        if len(in_file):
            _blank_file(ledger.folder, part.path, in_file - part.first, kept, roles.id)
    for name in roles.join:
        for path in list(ledger.folder.glob(f"*/side-{name}.parquet")):
            table = pq.ParquetFile(path).read()
            theirs = in_side_table(table.to_pandas(), name, roles, column, values)
            if theirs.any():
                with segments.drafting(ledger.folder) as draft:
                    segments.write(draft, {path.stem: table.filter(~theirs)})
                    segments.publish(draft / path.name, path)
    index.forget(ledger)
    ledger.append(Batch.empty())  # a running scorer reads the ledger anew after each batch


def _blank_file(
    ledger: Path, path: Path, rows: np.ndarray, kept: Collection[str], id: str | None
) -> None:
    with segments.drafting(ledger) as draft, pq.ParquetFile(path) as file:
        with pq.ParquetWriter(draft / path.name, file.schema_arrow) as writer:
            first = 0
            for batch in file.iter_batches(segments.ROW_GROUP):
                chosen = pa.array(np.isin(first + np.arange(len(batch)), rows))
                for place, field in enumerate(batch.schema):
                    cells = batch[place]
                    if field.name == id:
                        ids = map(erased_id, cells.filter(chosen).to_pylist())
                        cells = pc.replace_with_mask(cells, chosen, pa.array(ids, field.type))
                    elif field.name not in kept:
                        cells = pc.if_else(chosen, pa.scalar(None, field.type), cells)
                    batch = batch.set_column(place, field, cells)
                writer.write_batch(batch)
                first += len(batch)
        segments.publish(draft / path.name, path)
