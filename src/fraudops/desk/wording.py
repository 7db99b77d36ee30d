"""Values as an investigator reads them. No whole card number gets through."""

import re
from datetime import UTC, datetime

from fraudops.config.settings import DAY, SECOND, Kind
from fraudops.reading.card_numbers import TOKEN

# A token, or a number: unbroken, or in the groups that are printed on cards.
_CARD_NUMBER = re.compile(
    f"{TOKEN}|"
    r"\d{4}(?:[ -]\d{4}){3}(?:[ -]?\d{1,3}\b)?|\d{4}[ -]\d{6}[ -]\d{4,5}|\d{13,}"
)
_SPANS = (("d", 86400), ("h", 3600), ("min", 60))


def masked(text: str) -> str:
    """With only the last four digits of whatever could be a card's number."""
    return _CARD_NUMBER.sub(lambda number: "•••• " + re.sub("[ -]", "", number[0])[-4:], text)


def age(seconds: float) -> str:
    for unit, length in _SPANS:
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def money(amount: float | None) -> str:
    return "" if amount is None or amount != amount else f"{amount:,.2f}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.1 or share > 0.99 else f"{share:.0%}"


def iso(seconds: float) -> str:
    """A time on the machine's clock."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def moment(time: int, kind: Kind | None) -> str:
    """A time on the transactions' clock. `kind` is their time column's, if they have one."""
    if kind == "date":
        return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%d %H:%M}"
    return f"day {time / DAY:.2f}" if kind else ""


def cell(value: object, kind: Kind | None) -> str:
    """One of a payment's inputs, as the decision log holds it."""
    if kind == "date" and isinstance(value, int):
        return moment(value, kind)
    if isinstance(value, float):
        value = int(value) if value.is_integer() else round(value, 4)
    return masked("" if value is None else str(value))
