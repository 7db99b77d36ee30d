"""Working out whether a new column holds numbers, dates or text."""

import pandas as pd
from pandas.api import types

from fraudops.config.settings import Kind
from fraudops.reading import naming
from fraudops.reading.cells import cleaned, stored_numbers, unquoted
from fraudops.reading.notation import COMPACT_DATE, DATE, NUMBER, bare, currencies, sample

_LONG_CODE = r"0\d+|\d{16,}"  # a number would lose its leading zero or its last digits
_FLOATED_CODE = r"\d{16}\.0|[1-9]([.,]\d+)?[eE]\+1[5-8]"  # it may have lost them already
_FAILED = r"(?i:[+-]?inf(inity)?)|#[A-Z/0]+[!?]"  # corrupt numbers, not categories
_EPOCH_MICROSECONDS = r"[12]\d{15}(\d{3})?"  # or nanoseconds
_FEW = 20  # distinct values


def texts(column: pd.Series) -> pd.Series:
    """A sample of the column's values, as text."""
    return unquoted(cleaned(sample(column))).dropna()


def share(column: pd.Series, pattern: str) -> float:
    """The share of a sample of the column's values that match the pattern in full."""
    values = texts(column)
    return float(values.str.fullmatch(pattern).mean()) if len(values) else 0.0


def distinct(column: pd.Series) -> int:
    return int((column if types.is_numeric_dtype(column) else cleaned(column)).nunique())


def numeric_share(column: pd.Series) -> float:
    values = bare(texts(column))
    return float(values.str.fullmatch(f"{NUMBER}|{_FAILED}").mean()) if len(values) else 0.0


def by_values(column: pd.Series) -> Kind:
    """The type that a sample of its values suggests, whatever its name."""
    if types.is_datetime64_any_dtype(column):
        return "date"
    if types.is_numeric_dtype(column):
        long = column.dropna().astype("float64").abs().between(1e15, 2e19)
        return "text" if long.mean() > (0 if types.is_integer_dtype(column) else 0.5) else "number"
    values = texts(column)
    if values.empty or bare(values).str.fullmatch(_LONG_CODE).any():
        return "text"
    if values.str.fullmatch(_FLOATED_CODE).mean() > 0.5:
        return "text"
    if values.str.lower().isin(["true", "false"]).all():
        return "number"
    # A few corrupt cells must not turn a column into categories: typing it will report them.
    if numeric_share(values) > (0.95 if values.nunique() > _FEW else 0.99):
        return "number" if len(currencies(values)) < 2 else "text"
    return "date" if values.str.fullmatch(DATE).mean() > 0.95 else "text"


def as_time(column: pd.Series, has_unit: bool) -> Kind | None:
    """The type of a column that is named as a time, if its values look like times."""
    if share(column, DATE) > 0.5 or (not has_unit and share(column, COMPACT_DATE) > 0.95):
        return "date"
    return "number" if share(column, _EPOCH_MICROSECONDS) > 0.5 else None


def stores_types(table: pd.DataFrame) -> bool:
    """Whether the table's source tells numbers from text, as CSV doesn't."""
    return any(
        types.is_numeric_dtype(column) or stored_numbers(column.head(100)).any()
        for _, column in table.items()
    )


def why_a_code(column: pd.Series, typed_source: bool) -> str | None:
    """For a column of numbers: what shows that they are codes and not quantities, if anything."""
    values = texts(column)
    digits = values.str.fullmatch(r"-?\d+(\.0)?")
    if not digits.mean() > 0.9 or values.str.contains(r"\.\d*[1-9]").any():
        return None
    if naming.is_code(str(column.name)):
        return "named as a code"
    if types.is_numeric_dtype(column) or stored_numbers(sample(column)).any():
        return None
    if cleaned(sample(column)).dropna().str.startswith("'").mean() > 0.5:
        return "digits in quotes"
    if typed_source and digits.all():
        return "digits stored as text"
    if values.nunique() <= _FEW:
        counts = cleaned(column).value_counts()  # of every row, as a letter may be rare
        lettered = counts.index.str.fullmatch("[A-Za-z]{1,2}")
        coded = counts.index.str.fullmatch(r"\d+")
        # One stray letter in a flag of 0 and 1 is likelier a slip.
        if (
            lettered.any()
            and (lettered | coded).all()
            and max(coded.sum(), counts[lettered].sum()) > 2
        ):
            return "codes of digits and letters"
    return None
