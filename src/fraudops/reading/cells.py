"""Cells as ids and labels. Errors name a place, never a value, which could be a card number."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Number

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from fraudops.errors import InputError
from fraudops.reading import limits

_MISSING = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A"]
# 4.11111E+15 as spreadsheets save it, or a float of 2**53 or more as Python does
_LOST = r"\d([.,]\d+)?[eE]\+\d+|9\d{15}\.0"
_WHOLE = r"^(-?\d+)\.0$"
_QUOTED = r"(?s)^'\s*(.*?)\s*'$"
_YES = ["1", "y", "yes", "t", "true", "fraud", "sí", "si", "sim", "oui", "ja", "да"]
_NO = ["0", "n", "no", "f", "false", "legit", "legitimate", "genuine", "não", "nao", "non", "nein"]
_LABELS = {**dict.fromkeys(_YES, 1), **dict.fromkeys([*_NO, "нет"], 0)}
LabelWords = Iterable[tuple[str, int | None]]
DECISION_WORDS = {
    "approve": ["approve", "approved", "accept", "accepted", "allow", "allowed"],
    "review": ["review", "reviewed", "refer", "referred", "manual review"],
    "decline": ["decline", "declined", "deny", "denied", "reject", "rejected", "block", "blocked"],
}


def refuse(column: pd.Series, bad: pd.Series | np.ndarray, problem: str, advice: str = "") -> None:
    """Stop at the first bad cell. The index that `read_table` made says where it came from."""
    rows = np.flatnonzero(bad if bad.dtype == bool else pd.Series(bad).fillna(False))
    if not len(rows):
        return
    index, place = column.index, f"data row {rows[0] + 1:,}"
    if isinstance(index, pd.MultiIndex):
        place = "{}{:,}".format(*index[rows[0]])
    elif index.name:
        place = f"{index.name}{index[rows[0]]:,}"
    others = f"The same goes for {len(rows) - 1:,} more." if len(rows) > 1 else ""
    sentences = [f"Column {column.name!r}, {place}, {problem}.", others, advice]
    raise InputError(" ".join(filter(None, sentences)))


def from_arrow(values: pa.Array, like: pd.Series) -> pd.Series:
    return values.to_pandas().set_axis(like.index).rename(like.name)


def cleaned(column: pd.Series) -> pd.Series:
    """Text without spaces around it, and missing where it says so."""
    if isinstance(column.dtype, pd.CategoricalDtype):  # quicker than through Python's strings
        codes = column.cat.codes.to_numpy()
        text = pa.array(column.cat.categories.astype("str")).take(pa.array(codes, mask=codes < 0))
    else:
        try:
            text = pa.array(column.astype("str"))
        except UnicodeError:
            raise InputError(f"Column {column.name!r} holds bytes that are not text.") from None
    if (pc.max(pc.binary_length(text)).as_py() or 0) > limits.CELL:
        too_long = column.astype("str").str.len() > limits.CELL
        refuse(column, too_long, f"is above the limit of {limits.CELL:,} characters")
    text = pc.utf8_trim_whitespace(text)
    return from_arrow(pc.if_else(pc.is_in(text, pa.array(_MISSING)), None, text), column)


def unquoted(text: pd.Series) -> pd.Series:
    """Cleaned text, without the single quotes that some systems put around it."""
    if not text.str.startswith("'").any():
        return text
    return cleaned(text.str.replace(_QUOTED, r"\1", regex=True))


def stored_numbers(column: pd.Series) -> pd.Series:
    """Which cells of a mixed column, as from Excel or JSON, are numbers and not text."""
    return pd.Series([isinstance(cell, Number) for cell in column], column.index, bool)


def as_text(column: pd.Series, single_quotes: bool = False) -> pd.Series:
    """Text in which 7, 7.0 and "7" are the same id."""
    if types.is_integer_dtype(column):
        return from_arrow(pc.cast(pa.array(column), pa.large_string()), column)
    text = unquoted(cleaned(column)) if single_quotes else cleaned(column)
    if types.is_float_dtype(column):
        lost = column.abs() >= (2**24 if column.dtype.itemsize == 4 else 2**53)
    else:
        lost = text.str.fullmatch(_LOST)
    refuse(column, lost, "has lost digits as a number", "Export the column again, as text.")
    if text.str.endswith(".0").any():
        text = text.str.replace(_WHOLE, r"\1", regex=True)
    # macOS writes an accent as a character of its own.
    return text if text.dropna().str.isascii().all() else text.str.normalize("NFC")


def text_of(cell: object, single_quotes: bool = False) -> str | None:
    """`as_text` for one cell, where a column would take a hundred times as long."""
    text = str(cell).strip()
    if single_quotes and text.startswith("'"):
        text = re.sub(_QUOTED, r"\1", text)
    if "+" in text or text.endswith(".0") or not text.isascii():
        if re.fullmatch(_LOST, text, re.ASCII):
            raise ValueError("has lost digits as a number; send it as text")
        text = unicodedata.normalize("NFC", re.sub(_WHOLE, r"\1", text, flags=re.ASCII))
    return None if text in _MISSING else text


def folded(text: str) -> str:
    """What a category is, in any case and any width of letters."""
    return unicodedata.normalize("NFKC", text).casefold()


def label_word(cell: object) -> str:
    """A label's cell, in the spelling that it shares with `YES`, `'yes'` or, for 1, `1.0`."""
    return re.sub(r"[.,]0+$", "", folded(str(cell)).strip().strip("'"))


def label_of(cell: object, words: LabelWords = ()) -> int | None:
    """1 for fraud, 0 for legitimate, None if it is not known, and -1 if it is no label.

    The workspace's own `words` come before the usual ones.
    """
    if cell is None or str(cell).strip().strip("'") in _MISSING:
        return None
    word = label_word(cell)
    for own, label in words:
        if word == label_word(own):
            return label
    return _LABELS.get(word, -1)


def as_label(column: pd.Series, words: LabelWords = ()) -> pd.Series:
    """1.0 for fraud, 0.0 for legitimate, NaN if unknown. Any other value is refused."""
    codes, values = pd.factorize(column if types.is_numeric_dtype(column) else cleaned(column))
    meanings = np.array([*(label_of(value, words) for value in values), None], float)
    labels = pd.Series(meanings[codes], column.index)
    advice = (
        "Name other words with `init --fraud-value` and `--legit-value`, or under "
        "data.fraud_values, legit_values and unknown_values in params.yaml."
    )
    refuse(column, labels == -1, "is not a label such as 0/1, Y/N or true/false", advice)
    return labels
