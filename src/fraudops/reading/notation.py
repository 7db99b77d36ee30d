"""Numbers and dates as people write them, and what settles those that read two ways."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from fraudops.errors import InputError
from fraudops.expressions import quoted
from fraudops.reading.cells import cleaned, from_arrow, refuse, stored_numbers, unquoted

Evidence = Callable[[], Counter[str]]  # what the whole table shows; seldom needed, so asked for

_GAP = "['’ \u00a0\u202f]"  # noqa: RUF001
CURRENCIES = {
    "$": "dollars",
    "€": "euros",
    "£": "pounds",
    "¥": "yen",
    "₹": "rupees",
    "₩": "won",
    "₽": "roubles",
    "₺": "lira",
    "₪": "shekels",
    "CHF": "francs",
}
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥"} | {sign: sign for sign in CURRENCIES}
_ORNAMENTS = f"(?:{_GAP}|{'|'.join(map(re.escape, _SIGNS))})+"
_NUMBERS = {
    "point": r"[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)",
    "comma": r"[+-]?([1-9]\d{0,2}(\.\d{3})+(,\d+)?|(\d*,)?\d+([eE][+-]?\d+)?)",
}
NUMBER = "|".join(_NUMBERS.values())
_EITHER_MARK = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_SHORT_DATE = r"(\d\d?)[-/.](\d\d?)[-/.]"
DATE = (
    rf"([A-Za-z]{{3,9}},? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_SHORT_DATE}(\d\d){{1,2}}"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](\d\d){1,2}|[A-Za-z]{3,9} \d\d?,? \d{4})(,?[ T].*)?"
)
COMPACT_DATE = r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))(\d{6})?(?:\.0)?"
_RESPELT = {
    r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ": "",
    f"^{COMPACT_DATE}$": r"\1T\2",
    r"(\d)T$": r"\1",
    rf"^{_SHORT_DATE}([0-6]\d)\b": r"\1-\2-20\3",
    rf"^{_SHORT_DATE}([7-9]\d)\b": r"\1-\2-19\3",
    r"^(\d\d?)[- ]([A-Za-z]{3,9})[- ]([0-6]\d)\b": r"\1 \2 20\3",
    r"^(\d\d?)[- ]([A-Za-z]{3,9})[- ]([7-9]\d)\b": r"\1 \2 19\3",
    r"(?:GMT|UTC) ?([+-]\d)": r"\1",  # pandas would take GMT+1 for an hour behind
}
_NO_MONTH = r"(1[3-9]|[23]\d)"
_ENOUGH = 3  # values that overrule the setting; fewer could be slips


def bare(text: pd.Series) -> pd.Series:
    """Numbers without currency signs, or spaces and apostrophes between their thousands."""
    text = text.str.replace("\u2212", "-").str.replace(rf"{_GAP}(\d{{3}})", r"\1", regex=True)
    for end in (rf"^([+(-]?){_ORNAMENTS}", rf"{_ORNAMENTS}(\)?)$"):  # but 12€50 is no 1250
        text = text.str.replace(end, r"\1", regex=True)
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # an accountant's minus


def currencies(text: pd.Series) -> list[str]:
    """The signs of the currencies that these numbers are written in."""
    marked = text[text.str.contains(r"[^\d.,+-]")].str.replace(r"[\d.,]+", "", regex=True)
    marks = " ".join(marked.unique())
    return list(dict.fromkeys(sign for written, sign in _SIGNS.items() if written in marks))


def require_one_currency(text: pd.Series, usual: str | None = None) -> None:
    """Refuse amounts with two signs, or with another than the `usual` one."""
    signs = list(dict.fromkeys([*filter(None, [usual]), *currencies(text)]))
    if len(signs) > 1:
        named = " and ".join(f"{CURRENCIES.get(sign, sign)} ({sign})" for sign in signs)
        sql = f"CAST(trim({quoted(str(text.name))}, '{''.join(signs)}') AS DOUBLE)"
        rate = f"CASE WHEN contains({quoted(str(text.name))}, '{signs[1]}') THEN RATE ELSE 1 END"
        raise InputError(
            f"Column {text.name!r} {'would mix' if usual else 'mixes'} {named}. Convert them to "
            f"one currency: with `init --amount converted --derive converted=SQL`, where SQL is "
            f"like {sql} * {rate}."
        )


@dataclass(frozen=True)
class Ambiguity:
    """A notation in which some values have two readings, such as 1,234 or 01/02/2025."""

    setting: str
    problem: str
    forms: dict[str, str]  # the values that each choice of the setting can read
    tidy: Callable[[pd.Series], pd.Series] = lambda text: text

    def fits(self, text: pd.Series) -> dict[str, pd.Series]:
        return {choice: text.str.fullmatch(form) for choice, form in self.forms.items()}

    def shown(self, columns: Iterable[pd.Series]) -> Counter[str]:
        """How many written values each choice alone can read, in a sample of these columns."""
        votes: Counter[str] = Counter()
        for column in columns:
            if types.is_string_dtype(column.dtype):
                written = sample(column)
                text = unquoted(cleaned(written.mask(stored_numbers(written))))
                votes += _votes(self.fits(self.tidy(text)))
        return votes

    def settle(
        self, text: pd.Series, ambiguous: pd.Series, given: str | None, table: Evidence
    ) -> str:
        """The column's own values decide, then the table's, then the setting."""
        votes = _votes(self.fits(text))
        if not ambiguous.any():
            return max(self.forms, key=lambda choice: (votes[choice], choice == given))
        if not votes and len(table()) == 1:
            votes = table()
        choice, count = votes.most_common(1)[0] if votes else (given, 0)
        option = self.setting.replace("_", "-")
        advice = f"Say which with `init --{option}`, or with data.{self.setting} in params.yaml."
        if given and choice != given and count < _ENOUGH:
            choice = None
            advice = (
                f"data.{self.setting} in params.yaml says {given}, but other values here don't "
                "fit that. Correct them, or the setting."
            )
        refuse(text, ambiguous & (choice is None), self.problem, advice)
        return str(choice)


def _votes(fits: dict[str, pd.Series]) -> Counter[str]:
    first, second = fits.values()
    unambiguous = first != second
    votes = Counter({choice: int((fit & unambiguous).sum()) for choice, fit in fits.items()})
    return +votes  # without the choices that have no vote


def sample(column: pd.Series) -> pd.Series:
    filled = column.dropna()
    return filled.iloc[:: max(1, len(filled) // 20_000)]


DECIMAL = Ambiguity(
    "decimal", "has a separator that could mark thousands or decimals", _NUMBERS, bare
)
DATE_ORDER = Ambiguity(
    "date_order",
    "could have the day or the month first",
    {
        "day_first": r"\d\d?[-/.](0?\d|1[0-2])[-/.]\d.*",
        "month_first": r"(0?\d|1[0-2])[-/.]\d\d?[-/.]\d.*",
    },
)


def as_number(
    column: pd.Series,
    decimal: str | None = None,
    table: Evidence = Counter,
    currency: str | None = None,
) -> pd.Series:
    """Finite floats, in one currency.

    `decimal` settles 1,234 and 1.234 where the other values don't. `currency` is the only sign
    that they may have.
    """
    if types.is_numeric_dtype(column):
        numbers = column.astype("float64")
    elif types.is_object_dtype(column):
        stored = stored_numbers(column)
        numbers = _parsed_numbers(cleaned(column.mask(stored)), decimal, table, currency)
        # Through text, which takes integers of any length.
        numbers[stored] = [float(str(+cell)) for cell in column[stored]]
    else:
        numbers = _parsed_numbers(cleaned(column), decimal, table, currency)
    refuse(column, numbers.abs() > 1e30, "is infinite or too large")
    return numbers


def _parsed_numbers(
    text: pd.Series, decimal: str | None, table: Evidence, currency: str | None
) -> pd.Series:
    def floats(plain: pd.Series) -> pd.Series:
        return from_arrow(pc.cast(pa.array(plain), pa.float64()), plain).copy()

    with suppress(pa.ArrowInvalid):  # a clean column needs no patterns matched
        numbers = floats(text)
        dotted = text[text.str.contains(".", regex=False)].head(100)
        if dotted.empty or (~dotted.str.fullmatch(_EITHER_MARK)).sum() >= _ENOUGH:
            return numbers
    written = text = unquoted(text)
    text = bare(text.mask(text.str.lower() == "true", "1").mask(text.str.lower() == "false", "0"))
    mark = DECIMAL.settle(text, text.str.fullmatch(_EITHER_MARK), decimal, table)
    misfit = text.notna() & ~text.str.fullmatch(_NUMBERS[mark])
    if misfit.any():
        refuse(text, misfit & ~text.str.fullmatch(NUMBER), "is not a number")
        refuse(text, misfit, f"doesn't fit the decimal {mark} of the column's other numbers")
    require_one_currency(written, currency)
    thousands = "," if mark == "point" else "."
    return floats(text.str.replace(thousands, "").str.replace(",", "."))


def as_date(column: pd.Series, order: str | None = None, table: Evidence = Counter) -> pd.Series:
    """Times in UTC. Those without a zone are taken as they are. `order` settles 01/02/2025."""
    if types.is_datetime64_any_dtype(column):
        return _utc(column)
    text = unquoted(cleaned(column))
    with suppress(pa.ArrowInvalid):
        return from_arrow(pc.cast(pa.array(text), pa.timestamp("us")), column)
    for spelling, plain in _RESPELT.items():
        text = text.str.replace(spelling, plain, regex=True)
    text = _year_first(text, order, table)
    # pandas would read any four digits as a year, a time alone as today's, and 2025-13-01 too.
    dates = _utc(text.where(text.str.len() > 5), "ISO8601")
    spelt = text.str.fullmatch(DATE) & ~text.str.match(rf"\d{{4}}[-/.]{_NO_MONTH}")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for form in (None, "mixed"):  # as the first is spelt, which is quick; then one by one
            dates = dates.fillna(_utc(text.where(spelt & dates.isna()), form))
    refuse(column, dates.isna() & text.notna(), "is not a date")
    return dates


def _utc(column: pd.Series, form: str | None = None) -> pd.Series:
    dates = pd.to_datetime(column, format=form, utc=True, errors="coerce", cache=False)
    return dates.dt.tz_localize(None).dt.as_unit("us")


def _year_first(text: pd.Series, order: str | None, table: Evidence) -> pd.Series:
    """pandas takes an order of day and month as a hint, which it drops value by value."""
    if not text.str.match(_SHORT_DATE).any():
        return text
    day, month = (
        text.str.replace(rf"^{_SHORT_DATE}(\d{{4}}),?", form, regex=True)
        for form in (r"\3-\2-\1", r"\3-\1-\2")
    )
    first, second = DATE_ORDER.fits(text).values()
    order = DATE_ORDER.settle(text, first & second & (day != month), order, table)
    return day if order == "day_first" else month
