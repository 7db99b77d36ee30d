"""One reader for each format. Each keeps ids exact, and numbers rows as the user sees them.

The libraries' own errors quote the file, which may hold card numbers, so none is passed on.
"""

import codecs
import io
import json
import logging
import re
import string
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fraudops.config.settings import FileOptions
from fraudops.errors import InputError, unknown
from fraudops.reading import delimited, limits
from fraudops.reading.delimited import SHAPE, Dialect
from fraudops.reading.schema import find_column

if TYPE_CHECKING:
    import duckdb

log = logging.getLogger(__name__)
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson", ".json")
_UNICODE = ["ascii", "utf_8", "utf_16"]
_WESTERN, _CYRILLIC = "cp1252", "cp1251"
_PRINTABLE = string.printable.encode()
_HEAD = 100  # rows that hold the header and show the separator
# Blank lines, quoted text and decimal commas, which lead the sniffer astray.
_MISLEADING = r'(?m)^\s*\n|"[^"]*"|,\d+(?=[;\t|])'
_ROW = "row "  # an index's name ends in a space, so that pandas never takes it for a column's


def read(name: str, content: bytes, options: FileOptions) -> list[tuple[str, pd.DataFrame]]:
    """A file's tables, each with a name for messages. Only a workbook can have several."""
    suffix = PurePath(name).suffix.lower()
    if not content or content.isspace():
        raise InputError(f"{name} is empty.")
    if suffix in WORKBOOKS:
        return _workbook(name, content, options)
    if suffix in PARQUET:
        return [(name, parquet(name, pa.BufferReader(content)))]
    text = _utf8(name, content, options.encoding)
    if suffix in JSON_LINES:
        return [(name, _json_lines(name, text))]
    return [(name, _delimited(name, text, options))]


def duck() -> duckdb.DuckDBPyConnection:
    """A connection to DuckDB in memory, which downloads and prints nothing."""
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    return db.execute("SET enable_progress_bar = false")


def write_delimited(rows: pa.RecordBatchReader, path: Path, separator: str) -> None:
    """Raises OSError if the file can't be written."""
    import duckdb

    try:
        with duck() as db:
            db.from_arrow(rows).write_csv(str(path), sep=separator, use_tmp_file=False)
    except duckdb.Error as error:
        raise OSError(str(error).splitlines()[0]) from None


def read_rows(file: pq.ParquetFile, rows: range, columns: list[str] | None = None) -> pa.Table:
    """These rows, from only the row groups that hold them."""
    sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
    ends = list(accumulate(sizes))
    groups = [n for n, end in enumerate(ends) if end > rows.start and end - sizes[n] < rows.stop]
    skipped = rows.start - sum(sizes[: groups[0]]) if groups else 0
    return file.read_row_groups(groups, columns).slice(skipped, len(rows))


@contextmanager
def opened_parquet(name: str, source: Path | pa.BufferReader) -> Iterator[pq.ParquetFile]:
    """Any of the library's errors in the block becomes a refusal of the file."""
    try:
        with pq.ParquetFile(source, buffer_size=2**16, pre_buffer=False) as file:
            limits.check_columns(name, file.metadata.num_columns)
            yield file
    except pa.ArrowException, OSError:
        raise InputError(f"{name} is damaged, or is not Parquet.") from None


def parquet(name: str, source: Path | pa.BufferReader, rows: range | None = None) -> pd.DataFrame:
    """These rows of the file, or all."""
    with opened_parquet(name, source) as file:
        about = file.metadata
        rows = range(about.num_rows) if rows is None else rows
        limits.check_cells(name, about.num_columns * len(rows))
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        limits.check_size(name, size * len(rows) // max(about.num_rows, 1))
        return _from_parquet(read_rows(file, rows), rows)


def parquet_parts(
    name: str, path: Path, most_rows: int, most_cells: int
) -> Iterator[tuple[range, pd.DataFrame]]:
    """The file's rows a part at a time, however large its row groups, with their positions."""
    with opened_parquet(name, path) as file:
        about, first = file.metadata, 0
        size = max(min(most_rows, most_cells // max(about.num_columns, 1)), 1)
        for group in range(file.num_row_groups):  # Arrow holds on to all that one call has read
            held = about.row_group(group)
            limits.check_size(name, held.total_byte_size * size // max(held.num_rows, size))
            for batch in file.iter_batches(size, [group]):
                rows = range(first, first + len(batch))
                first = rows.stop
                table = pa.Table.from_batches([batch])
                yield rows, _from_parquet(table.replace_schema_metadata(about.metadata), rows)
        if not first:
            yield range(0), parquet(name, path)


def _from_parquet(table: pa.Table, rows: range) -> pd.DataFrame:
    """`rows` are the table's positions in its file."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:  # pandas stores a range by its ends alone
            own = range(index["start"], index["stop"], index["step"])[rows.start : rows.stop]
            table = table.add_column(
                0, str(index["name"]), pa.arange(own.start, own.stop, own.step)
            )
    # With a gap among them, long integers would become floats.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    gaps = any(column.null_count for column in table.columns if column.type in exact)
    return table.to_pandas(
        types_mapper=exact.get if gaps else None, ignore_metadata=True, date_as_object=False
    )


def _utf8(name: str, content: bytes, encoding: str | None) -> bytes:
    """The content in UTF-8. Unicode is tried before `encoding`, which would misread it."""
    if content.isascii() and not content.translate(None, _PRINTABLE):
        return content  # as most tables are, and far quicker to tell
    import charset_normalizer

    tried = [*_UNICODE, *([codecs.lookup(encoding).name] if encoding else [_WESTERN, _CYRILLIC])]
    # Its measure of plausibility is made for prose, and a table of amounts scores badly.
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=tried, threshold=10 if encoding else 0.6
    )
    text = min(
        readings,
        key=lambda text: (text.encoding not in _UNICODE, text.chaos, text.encoding == _CYRILLIC),
        default=None,
    )
    if text is None:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or {encoding or 'Windows-1252'}. Name its "
            "encoding with --encoding. Other formats need their ending, such as .parquet or .zip."
        )
    if not encoding and text.encoding == _CYRILLIC:
        raise InputError(
            f"{name} is in neither Unicode nor Windows-1252. Name its encoding, as with "
            "`--encoding cp1251` for Cyrillic."
        )
    if not encoding and text.encoding == _WESTERN:
        log.info(f"Reading {name} as Windows-1252. --encoding names another.")
    return content if text.encoding == "ascii" else str(text).encode()


def _json_lines(name: str, text: bytes) -> pd.DataFrame:
    """Python's parser, because the faster ones round long integers or retype mixed columns."""
    records, keys = {}, set()
    for number, line in enumerate(delimited.lines(text), 1):
        if line.strip():
            try:
                records[number] = json.loads(line)
                keys.update(records[number].keys())
            except ValueError, AttributeError, RecursionError:
                raise InputError(
                    f"{name}, line {number:,}, is not a JSON object. Each line must be one."
                ) from None
            limits.check_columns(name, len(keys))
    return pd.DataFrame(
        list(records.values()), pd.Index(records, name=delimited.LINE), dtype=object
    )


def _delimited(name: str, text: bytes, options: FileOptions) -> pd.DataFrame:
    dialect = _dialect(name, text, options)
    return _table(dialect.header, delimited.rows(name, text, dialect, dialect.above))


def delimited_parts(
    name: str, blocks: Iterator[bytes], options: FileOptions
) -> Iterator[pd.DataFrame]:
    """The rows of delimited text that comes in blocks, which may end anywhere."""
    dialect, rest, lines = None, b"", 0
    for text, is_last in _decoded(name, blocks, options.encoding):
        text, rest = rest + text, b""
        above = 0
        if not dialect:
            dialect = _dialect(name, text, options)
            above = dialect.above
        if not is_last:
            end = delimited.last_whole_row(text, dialect)
            text, rest = text[:end], text[end:]
        body = delimited.rows(name, text, dialect, above, lines)
        if not lines:  # the first rows settle which unnamed columns there are
            names = list(_table(dialect.header, body).columns)
        table = _table(names, body)
        if list(table.columns) != names:
            raise InputError(
                f"{name} has a column without a name, whose values begin late. Name it."
            )
        yield table
        lines += delimited.count_lines(text)
    if not dialect:
        raise InputError(f"{name} is empty.")


def _decoded(
    name: str, blocks: Iterator[bytes], encoding: str | None
) -> Iterator[tuple[bytes, bool]]:
    """Whole lines in UTF-8, each lot with whether it is the last."""
    rest, block = b"", next(blocks, b"")
    wide = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16")()
    while block:
        following = next(blocks, b"")
        try:
            text = rest + (decoder.decode(block, not following).encode() if wide else block)
        except UnicodeError:
            raise InputError(f"{name} begins as UTF-16, but doesn't go on so.") from None
        # A last \r may be half of a line's end.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1 if following else len(text)
        if not end:
            raise InputError(f"Can't read {name}. {SHAPE}")
        yield text[:end] if wide else _utf8(name, text[:end], encoding), not following
        rest, block = text[end:], following


def _dialect(name: str, text: bytes, options: FileOptions) -> Dialect:
    sample = "".join(islice(delimited.lines(text[: 2**20].decode(errors="ignore").encode()), _HEAD))
    separator = _separator(name, sample)
    dialect = Dialect(separator, spaced=f'{separator} "' in sample, header=[], above=0)
    head = list(islice(delimited.records(name, dialect.tidied(text), separator), _HEAD))
    if (found := _header(name, {line: cells for line, _, cells in head}, options)) is None:
        raise InputError(f"Can't find the columns of {name}. {SHAPE}")
    _, above, header = head[found]
    if any(cells[len(header) :] == [""] for _, _, cells in head[found + 1 : found + 2]):
        header.append("")  # each row but the header ends in a separator
    return dialect._replace(header=header, above=above)


def _separator(name: str, sample: str) -> str:
    import duckdb
    from fsspec.implementations.memory import MemoryFileSystem

    memory, path = MemoryFileSystem(), f"memory://{uuid.uuid4()}"  # card numbers stay off the disk
    memory.pipe_file(path, re.sub(_MISLEADING, "", sample).encode())
    try:
        with duck() as db:
            db.register_filesystem(memory)
            sniffed = db.execute(
                "SELECT Delimiter FROM "
                "sniff_csv(?, all_varchar = true, null_padding = true, quote = '', comment = '')",
                [path],
            )
            return str(sniffed.fetchall()[0][0])
    except duckdb.Error:
        raise InputError(f"Can't find the columns of {name}. {SHAPE}") from None
    finally:
        memory.rm_file(path)


def _workbook(name: str, content: bytes, options: FileOptions) -> list[tuple[str, pd.DataFrame]]:
    """The sheet that was asked for; or the largest, and those that go on with its columns."""
    import python_calamine as calamine

    def value(cell: Any) -> Any:
        if isinstance(cell, float) and abs(cell) >= 1e15:
            return f"{cell:.14e}"  # all that Excel keeps: good as a number, refused as an id
        return cell.value if isinstance(cell, calamine.CellError) else cell

    if zipfile.is_zipfile(io.BytesIO(content)):
        limits.opened_zip(name, content).close()
    sheets = {}
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for title in _sheets(name, book.sheet_names, options):
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            rows = [list(map(value, row)) for row in cells]
            if (found := _header(name, dict(enumerate(rows[:_HEAD], 1)), options)) is not None:
                index = pd.RangeIndex(1, len(rows) + 1, name=_ROW)
                body = pd.DataFrame(rows, index, dtype=object).iloc[found + 1 :]
                sheets[title] = _table(rows[found], body)
    except calamine.CalamineError:
        raise InputError(f"{name} is damaged, needs a password, or is not a workbook.") from None
    if not sheets:
        raise InputError(f"Can't find the columns of {name}. {SHAPE}")
    columns = max(sheets.values(), key=lambda table: table.size).columns
    tables = []
    for title, table in sheets.items():
        shared = [column for column in columns if find_column(column, table.columns)]
        if len(shared) > len(columns) / 2:
            tables.append((f"{name}, sheet {title!r}", table))
        else:
            log.warning(f"Leaving out sheet {title!r} of {name}, which has other columns.")
    return tables


def _sheets(name: str, titles: list[str], options: FileOptions) -> list[str]:
    if options.sheet is None:
        return titles
    numbered = {str(number): title for number, title in enumerate(titles, 1)}
    if not (title := find_column(options.sheet, titles) or numbered.get(options.sheet)):
        if options.columns and len(titles) == 1:
            return titles
        raise InputError(
            f"{name}: {unknown('sheet', options.sheet, titles)} Say which with --sheet."
        )
    if len(titles) > 1:
        log.info(f"Reading only sheet {title!r} of {name}. --sheet chooses another.")
    return [title]


def _header(name: str, numbered: dict[int, Any], options: FileOptions) -> int | None:
    """The header's position among a file's first rows, which are keyed by their numbers."""
    rows = list(numbered.values())
    counts = [delimited.filled(row) for row in rows]
    if max(counts, default=0) < 2:
        return None
    # Titles and export details, which come before it, fill at most half of a row.
    full = [row for row, count in enumerate(counts) if count > max(counts) / 2]
    found = full[0]
    if options.header_row and options.columns:
        known = [sum(bool(find_column(str(c), options.columns)) for c in row) for row in rows]
        found = max(full, key=known.__getitem__)
    elif options.header_row:
        if delimited.filled(numbered.get(options.header_row, [])) < 2:
            return None
        found = list(numbered).index(options.header_row)
    limits.check_columns(name, len(rows[found]))
    if any(re.search(r"(\d[ .-]?){12}", str(cell)) for cell in rows[found]):
        return None  # a row of data, whose cells would be quoted in messages as names
    return found


def _table(header: Sequence[Any], body: pd.DataFrame) -> pd.DataFrame:
    """The rows under the header, without those and the unnamed columns that are wholly empty."""

    def blank(column: pd.Series) -> pd.Series:
        return column.astype("str").str.strip() == ""

    empty = body
    for column in body:
        if len(empty):
            empty = empty[blank(empty[column])]
    names = [str(cell).strip() for cell in header]
    for place in range(1, len(names)):  # the first, if it has no name, is an index
        if not names[place] and not blank(body.iloc[:, place]).all():
            names[place] = f"column{place}"
    return (body.drop(empty.index) if len(empty) else body).set_axis(names, axis=1)
