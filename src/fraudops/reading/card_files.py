"""Keeping a copy of a user's table without its card numbers."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from fraudops.config.layout import replacing
from fraudops.config.settings import FileOptions
from fraudops.errors import InputError
from fraudops.reading import card_numbers, formats
from fraudops.reading.cards import Cards
from fraudops.reading.files import read_table, write_table
from fraudops.reading.pieces import Pieces, is_large

_ADDED = r"\.tokens\.(csv|jsonl|parquet)$"  # to the name of a copy that is in another format
_FLOATED = r"^(\d{11,19})\.0$"
_ROUNDED = r"^\d[.,]\d{9,}[eE]\+1\d$"  # typing refuses it, but it has most of the digits


def copy(source: Path, target: Path, cards: Cards, options: FileOptions) -> Path | None:
    """Copy a file, with tokens for its card numbers. `target` may be the file itself.

    Returns:
        The copy: the same bytes if they hold no number. None if numbers may be hidden in a file
        that can't be read, as in a damaged archive.
    """
    if is_large(source):
        return _copy_large(source, target, cards, options)
    try:
        raw = read_table(source, options)
    except InputError:
        return _copy_text(source, target, cards)
    if (table := hidden(raw, cards)) is raw:
        return _copy_bytes(source, target)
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
        if name is None:  # it may be the ledger's card, or its id, by another name
            verdict = card_numbers.judge(column)
            if verdict == "codes" or (not verdict and column.dtype.kind in "fiubmM"):
                continue
            name = None if verdict else ""
        if cards.scope(name):
            with suppress(UnicodeError):
                text = column.astype("str")
                tokens = cards.column(_without_decimals(text) if name != "" else text, name)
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


def _copy_large(source: Path, target: Path, cards: Cards, options: FileOptions) -> Path | None:
    """A piece at a time. With tokens, it is Parquet in which every column is text."""
    try:
        pieces = Pieces.read(source, options)
    except InputError:
        return None if cards.columns else _copy_bytes(source, target)
    if all(hidden(piece, cards) is piece for piece in pieces):
        return _copy_bytes(source, target)
    if source.suffix.lower() not in formats.PARQUET:
        target = target.with_name(f"{target.name}.tokens.parquet")
    write_table((hidden(piece, cards).astype("str") for piece in pieces), target)
    return target


def _copy_text(source: Path, target: Path, cards: Cards) -> Path | None:
    content = source.read_bytes()
    if b"\0" in content:  # packed, or in an encoding whose digits are not ASCII's
        return None if cards.columns else _copy_bytes(source, target)
    with replacing(target) as draft:
        draft.write_bytes(hidden_text(content.decode("latin-1"), cards).encode("latin-1"))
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
