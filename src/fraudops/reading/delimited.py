"""The rows of delimited text in UTF-8, once its separator and its header are known."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from fraudops.errors import InputError
from fraudops.reading import limits

SHAPE = "It must have one line of column names, and every row must have as many cells."
LINE = "line "  # an index's name ends in a space, so that pandas never takes it for a column's


class Dialect(NamedTuple):
    """How a file lays out its rows."""

    separator: str
    spaced: bool  # whether a space may stand between a separator and a quote
    header: list[str]
    above: int  # the lines before the first row

    def tidied(self, text: bytes) -> bytes:
        """Without such spaces, after which Arrow would keep the quotes as part of the value."""
        if not self.spaced:
            return text
        spaced_quote = rf'([{self.separator}]) "(?!"[^{self.separator}\r\n])'
        return re.sub(spaced_quote.encode(), rb'\1"', text)


def rows(name: str, text: bytes, dialect: Dialect, above: int, before: int = 0) -> pd.DataFrame:
    """The cells as text, indexed by the line that each row starts on.

    Args:
        name: The file's, for messages.
        text: Whole rows.
        dialect: The file's.
        above: The lines to skip at the start of the text.
        before: The lines of the file that come before the text.
    """
    from pyarrow import csv as arrow_csv

    text = dialect.tidied(text)
    text += b"" if text.endswith((b"\n", b"\r")) else b"\n"
    places = [str(place) for place in range(len(dialect.header))]
    try:
        body = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=places, skip_rows=above, block_size=2**23),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda _: "skip",
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
        ).to_pandas()
    except pa.ArrowException:
        _starts(name, text, dialect, above, before)  # names the line, if it can
        raise InputError(f"Can't read {name}. {SHAPE}") from None
    # Arrow is quick, but numbers no lines and forgives open quotes. Unless it has made a row of
    # every line, account for each.
    starts: Sequence[int] = range(before + above + 1, before + count_lines(text) + 1)
    if len(body) != len(starts):
        starts = _starts(name, text, dialect, above, before)
    return body.set_axis(pd.Index(starts, name=LINE))


def last_whole_row(text: bytes, dialect: Dialect) -> int:
    """The offset at which the last complete row ends. The text may stop inside a quoted cell."""
    if b'"' not in text:
        return len(text)
    edge = rf"[{dialect.separator}\r\n]"
    opening = rf"(?:\A|(?<={edge})" + (rf"|(?<={edge} ))" if dialect.spaced else ")")
    row = rf'(?:[^"\r\n]++|{opening}"(?:[^"]++|"")*+"|(?!{opening})")*+[\r\n]++'
    whole = re.match(f"(?:{row})*+".encode(), text)
    end = whole.end() if whole else 0
    # No row is that long: a quote was left open, which the parser will say.
    return end if len(text) - end < 100 * limits.CELL and end else len(text)


def count_lines(text: bytes) -> int:
    lone_returns = text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0
    return text.count(b"\n") + lone_returns


def lines(text: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8")


def records(
    name: str, text: bytes, separator: str, before: int = 0
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, last line and cells. `before` lines come before the text."""
    reader, first = csv.reader(lines(text), delimiter=separator, strict=True), before + 1
    try:
        for cells in reader:
            yield first, before + reader.line_num, cells
            first = before + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {first:,}, has a misplaced quote, or a cell above the limit of "
            f"{limits.CELL:,} characters."
        ) from None


def filled(cells: Sequence[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _starts(name: str, text: bytes, dialect: Dialect, above: int, before: int) -> list[int]:
    """The line that each row starts on."""
    starts, width = [], len(dialect.header)
    for line, _, cells in records(name, text, dialect.separator, before):
        if line > before + above and len(cells) == width:
            starts.append(line)
        elif line > before + above and filled(cells):
            raise InputError(
                f"{name}, line {line:,}, has {len(cells):,} cells, not {width:,}. {SHAPE}"
            )
    return starts
