"""Finding the card numbers in a new workspace's tables, and replacing them."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import pandas as pd

from fraudops import expressions
from fraudops.config.layout import Layout
from fraudops.errors import InputError
from fraudops.reading import card_numbers, schema, side_tables
from fraudops.reading.card_numbers import BIN_LENGTHS, TOKEN
from fraudops.reading.cards import Cards
from fraudops.reading.cells import as_text
from fraudops.reading.inference.draft import Draft


def find(
    layout: Layout, raw: pd.DataFrame, derive: Mapping[str, str], others: Collection[str] = ()
) -> Cards:
    """The rule for these payments, as far as it is known before their roles are.

    Tokens keep the shortest BIN from which the columns in `derive` can be made. The user has
    said that the `others` are something else, so only Luhn's check makes cards of those.
    """
    said = {schema.find_column(name, raw.columns) for name in others}
    names = [str(name) for name, column in raw.items() if _holds_cards(column, name not in said)]
    cards = Cards.new(layout, names, BIN_LENGTHS[0])
    for sql in derive.values() if names else ():
        with suppress(InputError):  # the roles' own check names a fault
            expression = expressions.parse(sql, dict.fromkeys(names, "text"))
            try:
                cards.check(expression, sql, names, "")
            except InputError:
                return cards.noting(bin_length=BIN_LENGTHS[-1])
    return cards


def hidden(cards: Cards, raw: pd.DataFrame) -> pd.DataFrame:
    """The payments with tokens. A column that has cards among other numbers so becomes text."""
    raw = cards.hidden_before_typing(raw)
    return raw.assign(**{str(name): _unmixed(cards, column) for name, column in raw.items()})


def _unmixed(cards: Cards, column: pd.Series) -> pd.Series:
    is_mixed = card_numbers.judge(column) == "mixed" and _is_readable(column)
    return cards.column(as_text(column, True), "") if is_mixed else column


def hidden_beside(
    cards: Cards, raw: pd.DataFrame, payments: pd.DataFrame, own_cards: bool
) -> pd.DataFrame:
    """A side table or a file of labels, with tokens where the `payments` have them.

    With `own_cards`, a column that the payments lack may hold card numbers too.
    """
    raw, every = cards.hidden_before_typing(raw), cards.noting(cards=("",))
    for name, column in raw.items():
        shared = schema.find_column(str(name), payments.columns)
        if not shared and card_numbers.judge(column) and _is_readable(column):
            tokens = every.column(as_text(column, True), "")
            alike = any(tokens.isin(payments[own]).any() for own in cards.columns)
            if alike or (own_cards and card_numbers.judge(column, repeats=False) == "cards"):
                raw = raw.assign(**{str(name): tokens})
            elif own_cards:
                raw = raw.assign(**{str(name): _unmixed(cards, column)})
    return raw


def settle(cards: Cards, draft: Draft) -> Cards:
    """The whole rule, now that the table is typed. The draft loses the numbers that were left."""
    roles, made = draft.roles, draft.derivation
    joined = {n for name, own in roles.join.items() for n in side_tables.joined_names(name, own)}
    names = [name for name in cards.columns if name in made.kinds]
    names += [name for name in sorted(joined) if _holds_tokens(draft.table[name])]
    codes = [n for n in made.kinds if n == roles.id or _holds_codes(draft.table[n])]
    cards = cards.noting(cards=tuple(names), codes=tuple(n for n in codes if n not in names))
    made.hiding(cards)  # refuses a derived column that needs more of the number
    draft.table = cards.hidden(draft.table)
    for name, rows in draft.side_tables.items():
        draft.side_tables[name] = side_tables.hidden(rows, name, roles.join[name], cards)
    if names:
        draft.notes.append(
            f"The card numbers in {', '.join(names)} are stored as keyed hashes. Keep a copy of "
            "the key, from .fraudops/card.key or FRAUDOPS_CARD_KEY: git and DVC don't carry it."
        )
    return cards


def _holds_cards(column: pd.Series, made_up: bool) -> bool:
    return card_numbers.judge(column, made_up=made_up) == "cards" and _is_readable(column)


def _holds_codes(column: pd.Series) -> bool:
    return card_numbers.judge(column, made_up=False) == "codes" and not _holds_tokens(column)


def _holds_tokens(column: pd.Series) -> bool:
    return schema.kind_of(column) == "text" and bool(column.str.fullmatch(TOKEN).any())


def _is_readable(column: pd.Series) -> bool:
    """One that has lost digits is refused when it is typed or, if it is ignored, dropped."""
    with suppress(InputError):
        as_text(column, True)
        return True
    return False
