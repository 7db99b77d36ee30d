"""Finding the card numbers in a new workspace's tables, and replacing them."""

from collections.abc import Mapping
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


def find(layout: Layout, raw: pd.DataFrame, derive: Mapping[str, str]) -> Cards:
    """The rule for these payments, as far as it is known before their roles are.

    Tokens keep the shortest BIN from which the columns in `derive` can be made.
    """
    names = [str(name) for name, column in raw.items() if _holds_cards(column)]
    cards = Cards.new(layout, names, BIN_LENGTHS[0])
    for sql in derive.values() if names else ():
        with suppress(InputError):  # the roles' own check names a fault
            expression = expressions.parse(sql, dict.fromkeys(names, "text"))
            try:
                cards.check(expression, sql, names, "")
            except InputError:
                return cards.noting(bin_length=BIN_LENGTHS[-1])
    return cards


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
    return raw


def settle(cards: Cards, draft: Draft) -> Cards:
    """The whole rule, now that the table is typed. The draft loses the numbers that were left."""
    roles, made = draft.roles, draft.derivation
    joined = {n for name, own in roles.join.items() for n in side_tables.joined_names(name, own)}
    names = [name for name in cards.columns if name in made.kinds]
    names += [name for name in sorted(joined) if _holds_tokens(draft.table[name])]
    codes = [n for n in made.kinds if n == roles.id or card_numbers.judge(draft.table[n])]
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


def _holds_cards(column: pd.Series) -> bool:
    return card_numbers.judge(column) == "cards" and _is_readable(column)


def _holds_tokens(column: pd.Series) -> bool:
    return schema.kind_of(column) == "text" and bool(column.str.fullmatch(TOKEN).any())


def _is_readable(column: pd.Series) -> bool:
    """One that has lost digits is refused when it is typed or, if it is ignored, dropped."""
    with suppress(InputError):
        as_text(column, True)
        return True
    return False
