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
# What a column holds: card numbers, other long codes, or some of each.
Verdict = Literal["cards", "codes", "mixed"]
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
# Milli-, micro- or nanoseconds since 1970, from 2004 to 2039.
_EPOCH = re.compile(r"(?:1[1-9]|2[01])\d{11}(?:\d{3}){0,2}")
_FRACTION = re.compile(r"\s*[-+]?[\d.]{0,10},\d+(?:[eE][-+]?\d+)?\s*")
_NOT_A_CARD = {*naming.TIME, *naming.PAYEE, "acceptor", "transaction", "trans", "txn", "trx", "tx"}
_NOT_A_CARD |= {"auth", "authorization", "authorisation", "ref", "reference", "order", "trace"}
_NOT_A_CARD |= {"rrn", "arn", "phone", "mobile"}
_LAST_IN_A_CARDS_NAME = {*naming.CARD, "number", "num", "no", "nr", "nbr", "id"}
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


def is_fraction(cell: str) -> bool:
    """Whether it is one number with a decimal comma, whose decimals may look like a card's."""
    return bool(_FRACTION.fullmatch(cell))


def candidates(text: pd.Series) -> pa.Array:
    """The distinct cells of a column of text that may hold a number."""
    cells = pa.chunked_array(pa.array(text))
    if not _has_long_cells(cells):
        return pa.array([], cells.type)
    distinct = pc.unique(cells)
    return distinct.filter(pc.match_substring_regex(distinct, _MAY_HOLD_ONE))


def judge(column: pd.Series, repeats: bool = True, made_up: bool = True) -> Verdict | None:
    """What a column's long numbers are. None if it has none, or only a few among other text.

    Args:
        column: With its name.
        repeats: Whether cards would repeat in it, as among payments but not in a table of cards.
        made_up: Whether numbers that fail Luhn's check may be cards, by their name or first digits.
    """
    numbers, cells, filled = _long_numbers(column)
    if not numbers:
        return None
    sample = numbers[:_SAMPLE]
    passing = [digits for digits in sample if _passes_luhn(digits)]
    valid = sum(map(is_valid, passing))
    # One number in ten passes by chance, so a few must look issued as well.
    if len(passing) > 0.5 * len(sample) and (len(passing) > 20 or valid):
        return "cards"
    words, is_most = naming.words(str(column.name)), cells > filled / 2
    if made_up and not _NOT_A_CARD.intersection(words) and not _nearly_all(_EPOCH, sample):
        issued = _nearly_all(_ISSUED, sample)
        named = {*words} & {*naming.CARD} and (issued or words[-1] in _LAST_IN_A_CARDS_NAME)
        repeated = not repeats or len(numbers) < 0.95 * cells
        if (named and max(map(len, sample)) >= 13) or (issued and repeated and is_most):
            return "cards"
    chance, deviation = 0.1 * len(sample), 0.3 * len(sample) ** 0.5
    if valid > max(2 * chance, chance + 4 * deviation):
        return "mixed"
    return "codes" if is_most else None


def _nearly_all(pattern: re.Pattern[str], numbers: list[str]) -> bool:
    return sum(bool(pattern.fullmatch(digits)) for digits in numbers) > 0.9 * len(numbers)


def _long_numbers(column: pd.Series) -> tuple[list[str], int, int]:
    """The distinct long whole numbers, how many cells are one, and how many cells are filled."""
    if types.is_bool_dtype(column) or column.dtype.kind in "mM":
        return [], 0, 0
    if types.is_numeric_dtype(column):
        long = column[column.between(10 ** (SHORTEST - 1), 1e19).fillna(False)]
        whole = long[long.round() == long]
        return [str(int(number)) for number in whole.unique()], len(whole), column.count()
    try:
        cells = pa.chunked_array(pa.array(column.astype("str")))
    except UnicodeError:  # typing it will say so
        return [], 0, 0
    if not _has_long_cells(cells):
        return [], 0, 0
    whole = cells.filter(pc.match_substring_regex(cells, _IS_ONE))
    digits = pc.replace_substring_regex(pc.unique(whole), r"\.0|\D", "").to_pylist()
    return digits, len(whole), pc.sum(pc.not_equal(cells, "")).as_py()


def _has_long_cells(cells: pa.ChunkedArray) -> bool:
    return (pc.max(pc.binary_length(cells)).as_py() or 0) >= SHORTEST


def _digits(number: str) -> str:
    return number if number.isdigit() else re.sub(r"\D", "", number)


def _passes_luhn(digits: str) -> bool:
    return sum(map(int, digits[-1::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0
