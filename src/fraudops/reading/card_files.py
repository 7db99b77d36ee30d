"""Keeping a copy of a user's table without its card numbers."""

import io
import json
import re
import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from fraudops.config.layout import replacing
from fraudops.config.settings import FileOptions
from fraudops.errors import InputError
from fraudops.reading import card_numbers, formats
from fraudops.reading.cards import Cards
from fraudops.reading.files import read_table, unpacked_members, write_table
from fraudops.reading.pieces import Pieces, is_large

_ADDED = r"\.tokens\.(csv|jsonl|parquet)$"  # to the name of a copy that is in another format
_FLOATED = r"^(\d{11,19})\.0$"
_ROUNDED = r"^\d[.,]\d{9,}[eE]\+1\d$"  # typing refuses it, but it has most of the digits


def copy(
    source: Path, target: Path, cards: Cards, options: FileOptions, original_stays: bool = False
) -> Path | None:
    """Copy a file, with tokens for its card numbers. `target` may be the file itself.

    Unless the `original_stays`, no copy is made that would lose more than the card numbers.

    Returns:
        The copy: the same bytes if they hold no number. None if the numbers can't be told from
        the rest, as in a damaged archive, or among long ids in lines that make no table.
    """
    unread = _unread_sheets(source, options) if cards.noted else ""
    unread_numbers = hidden_text(unread, cards) != unread
    if unread_numbers and not original_stays:
        return None
    may_change = original_stays or not unread
    if is_large(source):
        return _copy_large(source, target, cards, options, unread_numbers, may_change)
    try:
        raw = read_table(source, options)
    except InputError:
        return None if unread_numbers else _copy_text(source, target, cards, original_stays)
    if (table := hidden(raw, cards)) is raw and not unread_numbers:
        return _copy_bytes(source, target)
    if not may_change:
        return None
    endings: tuple[str, ...]
    if {*map(str.lower, source.suffixes)} & {*formats.JSON_LINES}:
        endings, write = formats.JSON_LINES, _write_json
    elif str(raw.index.name).endswith("line ") and (raw.dtypes == "str").all():
        endings, write = (".csv",), _write_csv
    else:
        endings, write = formats.PARQUET, _write_parquet
    if source.suffix.lower() not in endings:
        target = target.with_name(f"{target.name}.tokens{endings[0]}")
    with replacing(target) as draft:
        write(table, draft)
    return target


def original_name(copy: Path) -> Path:
    """What the file was called, before `copy` changed its format."""
    return copy.with_name(re.sub(_ADDED, "", copy.name))


def hidden(raw: pd.DataFrame, cards: Cards) -> pd.DataFrame:
    """Any table, however faulty, without card numbers. It is itself returned if it has none."""
    if not cards.noted:
        return raw
    changed = {}
    for own, column in raw.items():
        name = cards.known_as(str(own))
        kind, is_text = cards.kind_of(str(own)), column.dtype.kind not in "fiubmM"
        if name is None and kind:
            if kind != "text" and not is_text:
                continue
            name = ""
        elif name is None:  # it may be the ledger's card, or its id, by another name
            verdict = card_numbers.judge(column)
            if verdict == "codes" or not (verdict or is_text):
                continue
            name = None if verdict == "cards" else ""
        if cards.scope(name):
            with suppress(UnicodeError):
                text = column.astype("str")
                plain = text if name == "" and is_text else _without_decimals(text)
                tokens = cards.column(plain, name)
                if kind == "number" and tokens is not plain:
                    quantities = [cards.is_quantity(cell, str(own)) for cell in text.fillna("")]
                    tokens = tokens.mask(np.array(quantities), text)
                if not tokens.equals(text):
                    changed[str(own)] = tokens
    return raw.assign(**changed) if changed else raw


def hidden_text(text: str, cards: Cards) -> str:
    """Lines that are no table, in which no column can be told from another."""
    scope = cards.scope(None)
    lines = text.splitlines(keepends=True)
    return "".join(cards.within(line, scope) for line in lines) if scope else text


def _without_decimals(text: pd.Series) -> pd.Series:
    return text.str.replace(_FLOATED, r"\1", regex=True).str.replace(_ROUNDED, "4E+15", regex=True)


def _unread_sheets(source: Path, options: FileOptions) -> str:
    """The cells, one to a line, of a workbook's sheets that are no part of its table."""
    if not {*map(str.lower, source.suffixes)} & {*formats.WORKBOOKS, ".zip"}:
        return ""
    import python_calamine as calamine

    cells: list[object] = []
    # Reading the table refuses a damaged file.
    with suppress(InputError, OSError, EOFError, BadZipFile, zlib.error, calamine.CalamineError):
        for name, content in unpacked_members(source.name, source.read_bytes()):
            if Path(name).suffix.lower() in formats.WORKBOOKS:
                read = [own for own, _ in formats.read(name, content, options)]
                book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
                for title in book.sheet_names:
                    if not any(own.endswith(f"sheet {title!r}") for own in read):
                        rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python()
                        cells += [cell for row in rows for cell in row]
    return "\n".join(f"{c:.0f}" if isinstance(c, float) else str(c) for c in cells)


def _copy_large(
    source: Path,
    target: Path,
    cards: Cards,
    options: FileOptions,
    must_change: bool,
    may_change: bool,
) -> Path | None:
    """A piece at a time. With tokens, it is Parquet in which every column is text."""
    try:
        pieces = Pieces.read(source, options)
    except InputError:
        return None if cards.columns else _copy_bytes(source, target)
    if not must_change and all(hidden(piece, cards) is piece for piece in pieces):
        return _copy_bytes(source, target)
    if not may_change:
        return None
    if source.suffix.lower() not in formats.PARQUET:
        target = target.with_name(f"{target.name}.tokens.parquet")
    write_table((hidden(piece, cards).astype("str") for piece in pieces), target)
    return target


def _copy_text(source: Path, target: Path, cards: Cards, original_stays: bool) -> Path | None:
    content = source.read_bytes()
    if b"\0" in content:  # packed, or in an encoding whose digits are not ASCII's
        return None if cards.columns else _copy_bytes(source, target)
    text = content.decode("latin-1")
    if (tokens := hidden_text(text, cards)) == text:
        return _copy_bytes(source, target)
    numbers = (n for line in text.splitlines() for _, n in card_numbers.found_in(line, "every"))
    if not (original_stays or all(map(card_numbers.is_valid, numbers))):
        return None  # ids or times would be hashed too, and the file could not be mended
    with replacing(target) as draft:
        draft.write_bytes(tokens.encode("latin-1"))
    return target


def _copy_bytes(source: Path, target: Path) -> Path:
    return target if source == target else Path(shutil.copy2(source, target))


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False)


def _write_json(table: pd.DataFrame, path: Path) -> None:
    """By Python's own writer, which rounds no number."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    """A workbook's column may mix numbers with text."""
    table = table.infer_objects()
    mixed = [name for name, type in table.dtypes.items() if type == np.dtype(object)]
    table.astype(dict.fromkeys(mixed, "str")).to_parquet(path, index=False)
