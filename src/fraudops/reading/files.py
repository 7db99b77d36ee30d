"""Tables in and out of files, folders and archives."""

import glob
import io
import logging
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.types import is_signed_integer_dtype

from fraudops.config.layout import replacing
from fraudops.config.parsing import parse
from fraudops.config.settings import DATABASE_URL, FileOptions, Query
from fraudops.errors import InputError
from fraudops.reading import databases, formats, limits
from fraudops.reading.schema import find_column

log = logging.getLogger(__name__)
type Source = pd.DataFrame | str | Path | Query
type Part = tuple[str, pd.DataFrame]  # a table or some of its rows, and its name for messages
UNFINISHED = (".tmp", ".part", ".partial", ".filepart")  # a file that is still being written
PACKED = (".gz", ".bz2", ".zst", ".lz4")
_HOUSEKEEPING = r"\..*|~\$.*|_[^.]*"  # .DS_Store, Excel's locks, Spark's _SUCCESS, __MACOSX
_ROW_NUMBER = r"|Unnamed: \d+|index|__index_level_0__"  # as pandas and R save it
# Where a spreadsheet splits lines at semicolons or tabs, a cell starts after those too.
_FORMULA = r"(^|[;\t\r\n])([\s\"]*(?:[=+@]|-[0-9.]*[^0-9.]))"


def source_of(data: Source, query: str | None) -> Source:
    """What the user named: a table, files, or a database's address with its query."""
    is_url = isinstance(data, str) and re.match(DATABASE_URL, data)
    if is_url and not query:
        raise InputError("A database needs a query, such as --query 'SELECT * FROM payments'.")
    if query and not is_url:
        raise InputError("--query goes with a database, such as postgresql://user@host/database.")
    return parse(Query, {"url": data, "query": query}, "The database") if query else data


def read_table(source: Source, options: FileOptions = FileOptions()) -> pd.DataFrame:
    """The user's table. Text stays text here, so that no id loses a digit.

    The index says where each row came from, for `cells.refuse` to name.
    """
    if isinstance(source, Query):
        return read_since(source, {})
    if isinstance(source, pd.DataFrame):
        named = [n for n in source.index.names if n is not None and n not in source.columns]
        table = source.reset_index(named) if named else source
        return _named(table.reset_index(drop=True), "The table")
    parts = [part for file in listed(Path(source).expanduser()) for part in _whole(*file, options)]
    if not parts:
        raise InputError(f"There is no table in {source}.")
    if len(parts) == 1:
        return parts[0][1]
    log.info(f"Reading {len(parts):,} tables as one, from {parts[0][0]} to {parts[-1][0]}.")
    return joined(parts)


def in_parts(source: str, options: FileOptions, rows: int, cells: int, size: int) -> Iterator[Part]:
    """The tables of `read_table`, with Parquet and delimited text cut into parts.

    A part of Parquet has at most these `rows` and `cells`, and one of text about `size` bytes.
    """
    for name, path in listed(Path(source).expanduser()):
        packing = path.suffix.lower() if path.suffix.lower() in PACKED else ""
        own = name[: len(name) - len(packing)]
        suffix = PurePath(own).suffix.lower()
        if suffix in formats.PARQUET and not packing:
            for numbers, table in formats.parquet_parts(name, path, rows, cells):
                yield name, _named(table, name).set_axis(_numbered(numbers))
        elif suffix in (*formats.PARQUET, *formats.WORKBOOKS, *formats.JSON_LINES, ".zip"):
            yield from _whole(name, path, options)
        else:
            with _reading(name):
                blocks = _blocks(name, path, packing, size)
                for table in formats.delimited_parts(own, blocks, options):
                    yield own, _named(table, own)


def _whole(name: str, path: Path, options: FileOptions) -> list[Part]:
    with _reading(name):
        limits.check_size(name, path.stat().st_size)
        members = unpacked_members(name, path.read_bytes())
        tables = (table for member in members for table in formats.read(*member, options))
        return [(own, _named(table, own)) for own, table in tables]


def _blocks(name: str, path: Path, packing: str, size: int) -> Iterator[bytes]:
    with pa.OSFile(str(path)) as file:
        stream = pa.CompressedInputStream(file, pa.Codec.detect(packing).name) if packing else file
        total = 0
        while block := stream.read(size):
            total += len(block)
            limits.check_growth(name, total, file.tell())
            yield block


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Can't read {name}: {error}") from None


def read_since(source: Query, since: Mapping[str, datetime | float]) -> pd.DataFrame:
    """`read_table` for a query, leaving its older rows in the database."""
    return _named(databases.read(source, since), "The query")


def pieces(
    source: Source, most: int, options: FileOptions = FileOptions()
) -> list[Callable[[], pd.DataFrame]]:
    """Calls that read the table in order. Each reads `most` rows of Parquet, or one other file."""
    if isinstance(source, pd.DataFrame | Query):
        table = read_table(source)
        table.index = _numbered(range(len(table)))
        return [table[rows.start : rows.stop].copy for rows in ranges(len(table), most)]
    calls: list[Callable[[], pd.DataFrame]] = []
    for name, path in listed(Path(source).expanduser()):
        if path.suffix.lower() in formats.PARQUET:
            with formats.opened_parquet(name, path) as file:
                count = file.metadata.num_rows
            calls += [partial(_slice, name, path.resolve(), rows) for rows in ranges(count, most)]
        else:
            calls.append(partial(read_table, path.absolute(), options))
    if not calls:
        raise InputError(f"There is no table in {source}.")
    return calls


def settled(path: Path) -> bool:
    """Whether a file has been unchanged for some seconds, and so is no longer being written."""
    return abs(time.time() - path.stat().st_mtime) > 3


def ranges(count: int, most: int) -> list[range]:
    """Split `count` rows evenly into the fewest ranges of at most `most` rows."""
    runs = max(1, -(-count // most))
    return [range(count * n // runs, count * (n + 1) // runs) for n in range(runs)]


def _slice(name: str, path: Path, rows: range) -> pd.DataFrame:
    return _named(formats.parquet(name, path, rows), name).set_axis(_numbered(rows, f"{name}, "))


def _numbered(rows: range, source: str = "") -> pd.Index:
    return pd.RangeIndex(rows.start + 1, rows.stop + 1, name=f"{source}data row ")


def listed(path: Path) -> list[tuple[str, Path]]:
    """The files of a path, a folder or a pattern, each with its name for messages."""
    if path.is_file():
        return [(path.name, path)]
    if path.is_dir():
        found = {str(file.relative_to(path)): file for file in path.rglob("*")}
        found = {name: file for name, file in found.items() if is_data(name)}
    else:
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (it may be absolute)
        found = {name: Path(name) for name in matches if is_data(Path(name).name)}
        if not found:
            raise InputError(f"There is no file {path}.")
    return sorted((name, file) for name, file in found.items() if file.is_file())


def is_data(name: str) -> bool:
    """Whether a path inside a folder or an archive is neither hidden nor a marker."""
    return not any(re.fullmatch(_HOUSEKEEPING, part) for part in PurePath(name).parts)


def _decompressed(name: str, content: bytes) -> tuple[str, bytes]:
    if (suffix := PurePath(name).suffix).lower() not in PACKED:
        return name, content
    packed, unpacked = pa.BufferReader(content), io.BytesIO()
    with pa.CompressedInputStream(packed, pa.Codec.detect(suffix.lower()).name) as stream:
        while unpacked.write(stream.read(2**24)):
            limits.check_size(name, unpacked.tell(), packed=packed.tell())
    return name.removesuffix(suffix), unpacked.getvalue()


def unpacked_members(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """Each file in an archive, or else the file itself, decompressed and with its name."""
    if name.lower().endswith(".zip"):
        with limits.opened_zip(name, content) as archive:
            for member in sorted(filter(is_data, archive.namelist())):
                try:
                    if not member.endswith("/"):
                        yield _decompressed(f"{name}/{member}", archive.read(member))
                except RuntimeError:  # NotImplementedError is one too
                    raise InputError(
                        f"{name} needs a password or another program. Unpack it first."
                    ) from None
    else:
        yield _decompressed(name, content)


def _named(table: pd.DataFrame, source: str) -> pd.DataFrame:
    limits.check_columns(source, table.shape[1])
    names = pd.Index(
        [re.sub(r"^'(.*)'$", r"\1", str(n).strip()) for n in table.columns], dtype=object
    )
    kept = [not re.fullmatch(_ROW_NUMBER, name) for name in names]
    table = table.set_axis(names, axis=1)
    table = table if all(kept) else table.loc[:, kept]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{source} has two columns named {twice!r}.")
    return table


def joined(parts: list[Part], naming_files: bool = True) -> pd.DataFrame:
    """One table, with the first part's columns. Its index may name each row's file too."""
    first, first_table = parts[0]
    tables = []
    for source, table in parts:
        names = [find_column(name, first_table.columns) or name for name in table]
        table = _named(table.set_axis(names, axis=1), source)
        if odd := ", ".join(sorted({*names} ^ {*first_table.columns})):
            raise InputError(
                f"{first} and {source} differ in these columns: {odd}. Give them one at a "
                "time, or choose files with a pattern such as '*.csv'."
            )
        if not table.index.name:
            table.index = _numbered(range(len(table)))
        tables.append(table)
    keys = [f"{source}, {t.index.name}" for (source, _), t in zip(parts, tables, strict=True)]
    return stacked(tables, keys if naming_files else None)


def stacked(tables: list[pd.DataFrame], keys: list[str] | None = None) -> pd.DataFrame:
    """Tables with the same columns as one, in which no value changes."""
    types = pd.DataFrame([table.dtypes for table in tables])
    # To join integers with floats, pandas would round the integers.
    unlike = {
        name: object
        for name in types
        if types[name].nunique() > 1 and not all(map(is_signed_integer_dtype, types[name]))
    }
    alike = [table.astype(unlike) if unlike else table for table in tables]
    return pd.concat(alike, keys=keys, names=[None, None] if keys else None)


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """Write a table or its pieces, whole or not at all: Parquet, TSV or CSV, by the name."""
    suffix = path.suffix.lower()
    if suffix in (*formats.WORKBOOKS, *formats.JSON_LINES, ".zip", ".bz2", ".lz4"):
        raise InputError(f"Can't write {suffix} files. Choose .csv, .tsv or .parquet.")
    tables = [table] if isinstance(table, pd.DataFrame) else table
    safe = tables if suffix in formats.PARQUET else map(_without_formulas, tables)
    cells = (pa.Table.from_pandas(piece, preserve_index=False) for piece in safe)
    with ExitStack() as stack:
        with _writing(path):
            draft = stack.enter_context(replacing(path))
            draft.touch()  # fails with the system's own words, and before the pieces are made
        first = next(cells)
        batches = (batch for piece in chain([first], cells) for batch in piece.to_batches())
        with _writing(path):
            if suffix in formats.PARQUET:
                with pq.ParquetWriter(draft, first.schema) as writer:
                    for batch in batches:
                        writer.write_batch(batch)
            else:
                stream = pa.RecordBatchReader.from_batches(first.schema, batches)
                separator = "\t" if ".tsv" in map(str.lower, path.suffixes) else ","
                formats.write_delimited(stream, draft, separator)
            stack.close()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror or error}") from None


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet would run a cell that starts like a formula."""

    def quoted(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
        return text.astype("str").str.replace(_FORMULA, r"\1'\2", regex=True)

    safe = table.copy()
    for name in table.select_dtypes(["str", "object", "category"]):
        safe[name] = quoted(table[name])
    return safe.set_axis(quoted(table.columns), axis=1)
