"""What a card's number looks like, and the token that is stored in its place.

A token is the BIN, a keyed hash of the whole number, and the last four digits, as in
411111_card_kdpbafmocehjgnil_1111.
"""

import hmac
import re
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from fraudops.reading import naming

# Which numbers in a column are replaced: `every` long one, or only the `valid` card numbers.
Scope = Literal["every", "valid"]
BIN_LENGTHS = (6, 8)
SHORTEST = 11  # digits: the shortest card number, once it has lost a leading zero
TOKEN = r"\d{6,8}_card_[a-p]{16}_(?:\d{4}|xxxx)"
# Unbroken, or in the groups that are printed on cards.
_NUMBER = r"\d{11,19}|\d{4}(?:[ -]\d{4}){2}[ -]\d{1,7}|\d{4}[ -]\d{6}[ -]\d{4,5}"
_IN_TEXT = re.compile(rf"(?<![\dA-Za-z])(?<!\d\.)(?:{_NUMBER})(?![\dA-Za-z])", re.ASCII)
_WHOLE_CELL = re.compile(r"\d(?:[ \xa0-]*\d){10,18}", re.ASCII)
# The same for Arrow, which passes over nearly every cell at a fraction of Python's cost.
_MAY_HOLD_ONE = r"(?:^|[^\dA-Za-z.]|(?:^|\D)\.)\d(?:[ \x{a0}-]*\d){10}"
_IS_ONE = r"^[\s']*\d(?:[ \x{a0}-]*\d){10,18}(?:\.0)?[\s']*$"
_ISSUED = re.compile(r"4\d{12}|3[068]\d{12}|3[47]\d{13}|(?:2[2-7]|[3-6]\d|8[12])\d{14,17}")
_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")
_DOUBLED = str.maketrans("0123456789", "0246813579")
_SAMPLE = 2000  # distinct values


def token(digits: str, key: bytes, bin_length: int) -> str:
    """The card schemes let 8 leading digits be kept only of a number of 16 or more."""
    digest = hmac.digest(key, digits.encode(), "sha256")[:8].hex().translate(_LETTERS)
    first = digits[: bin_length if len(digits) >= 16 else BIN_LENGTHS[0]]
    return f"{first}_card_{digest}_{digits[-4:] if len(digits) >= 13 else 'xxxx'}"


def found_in(text: str, scope: Scope) -> list[tuple[slice, str]]:
    """The place and the digits of each number in this text."""
    if len(text) < SHORTEST:
        return []
    whole = _WHOLE_CELL.fullmatch(text)
    matches = [whole] if whole else _IN_TEXT.finditer(text)
    numbers = [(slice(*match.span()), _digits(match[0])) for match in matches]
    return [(place, digits) for place, digits in numbers if scope == "every" or is_valid(digits)]


def is_valid(digits: str) -> bool:
    """Whether a card scheme could have issued this number."""
    return bool(_ISSUED.fullmatch(digits)) and _passes_luhn(digits)


def candidates(text: pd.Series) -> pa.Array:
    """The distinct cells of a column of text that may hold a number."""
    cells = pa.chunked_array(pa.array(text))
    if not _has_long_cells(cells):
        return pa.array([], cells.type)
    distinct = pc.unique(cells)
    return distinct.filter(pc.match_substring_regex(distinct, _MAY_HOLD_ONE))


def judge(column: pd.Series, repeats: bool = True) -> Literal["cards", "codes"] | None:
    """Whether a column's cells are card numbers, other long codes, or neither.

    Made-up card numbers fail Luhn's check. They are known by the column's name, or by their first
    digits. A column of payments has to repeat them too, which a table of cards doesn't.
    """
    numbers = _long_numbers(column)
    named = set(naming.words(str(column.name)))
    if not numbers:
        return None
    sample = numbers[:_SAMPLE]
    passing = [digits for digits in sample if _passes_luhn(digits)]
    # One number in ten passes by chance, so a few must look issued as well.
    if len(passing) > 0.5 * len(sample) and (len(passing) > 20 or any(map(is_valid, passing))):
        return "cards"
    if named & {*naming.TIME, *naming.PAYEE}:
        return "codes"
    issued = sum(bool(_ISSUED.fullmatch(digits)) for digits in sample) > 0.9 * len(sample)
    repeated = not repeats or len(numbers) < 0.95 * len(column)
    named_as_cards = named.intersection(naming.CARD) and max(map(len, sample)) >= 13
    return "cards" if named_as_cards or (issued and repeated) else "codes"


def _long_numbers(column: pd.Series) -> list[str]:
    """The digits of each distinct cell that is nothing but a long whole number."""
    if types.is_bool_dtype(column) or column.dtype.kind in "mM":
        return []
    if types.is_numeric_dtype(column):
        long = column[column.between(10 ** (SHORTEST - 1), 1e19).fillna(False)].drop_duplicates()
        return [str(int(number)) for number in long[long % 1 == 0]]
    try:
        cells = pa.chunked_array(pa.array(column.astype("str")))
    except UnicodeError:  # typing it will say so
        return []
    if not _has_long_cells(cells):
        return []
    distinct = pc.unique(cells.filter(pc.match_substring_regex(cells, _IS_ONE)))
    return pc.replace_substring_regex(distinct, r"\.0|\D", "").to_pylist()


def _has_long_cells(cells: pa.ChunkedArray) -> bool:
    return (pc.max(pc.binary_length(cells)).as_py() or 0) >= SHORTEST


def _digits(number: str) -> str:
    return number if number.isdigit() else re.sub(r"\D", "", number)


def _passes_luhn(digits: str) -> bool:
    return sum(map(int, digits[-1::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0
