"""Finding the columns that name things: the payment, its parties, and what was decided."""

import pandas as pd

from fraudops.reading import kinds, naming
from fraudops.reading.card_numbers import TOKEN
from fraudops.reading.cells import DECISION_WORDS
from fraudops.reading.inference.draft import Draft

FEWEST = 20  # different cards, or merchants, that make an entity
_CARD_NUMBER = r"[2-69]\d{12,18}|\d{4,8}[ -]?[*xX•][*xX• -]{3,}\d{2,4}"  # whole, or masked
_ROW_COUNTERS = {"row", "line", "n", "no", "nr", "sr", "serial", "idx", "seq", "x"}


def find_id(draft: Draft) -> None:
    """Find the payment's id: by its name if possible, and otherwise as a serial number."""
    raw = draft.table
    names = [n for n in draft.free if not set(naming.words(n)).intersection(naming.PARTY)]
    named = [name for name in names if naming.is_named_like_an_id(name)]
    plain = [name for name in named if set(naming.words(name)) <= naming.EVENT | {"id"}]
    draft.settle("id", plain, "named as the payment's id")
    if "id" not in draft.settings:
        unique = [name for name in named if kinds.distinct(raw[name]) == len(raw)]
        draft.settle("id", unique, "named as an id, and different in every row")
    if "id" not in draft.settings and len(raw) >= 100:
        serial = [name for name in names if draft.kinds[name] != "date" and _is_serial(raw[name])]
        draft.settle("id", serial, "a different serial number or code in every row")


def _is_serial(column: pd.Series) -> bool:
    """Whether it holds serial numbers or codes. A row counter restarts, so it doesn't count."""
    named = set(naming.words(str(column.name)))
    if named & naming.TIME or (named and named <= _ROW_COUNTERS):
        return False
    head = kinds.texts(column.head(200))
    if len(head) < 100 or not head.is_unique or kinds.distinct(column) < len(column):
        return False
    if head.str.fullmatch(r"\d{1,12}(\.0)?").all():
        return bool(head.astype(float).diff().median() == 1 and head.astype(float).min() > 1)
    return bool(head.str.fullmatch(r"[0-9a-fA-F-]{20,}|[A-Za-z]{1,5}[_-]?\d{4,12}").all())


def find_entities(draft: Draft) -> None:
    """Find the columns that name a card, a merchant or another party, most card-like first."""
    if "entities" in draft.settings:
        return
    raw, free = draft.table, draft.free
    ranks = {name: rank for name in free if (rank := naming.party_rank(name)) is not None}
    found = sorted((n for n in ranks if kinds.distinct(raw[n]) >= FEWEST), key=ranks.__getitem__)
    draft.why |= dict.fromkeys(found, "named as a party to the payment")
    cards = [name for name in ranks if ranks[name] < len(naming.CARD)]
    holders = [name for name in ranks if naming.PARTY[ranks[name]] in naming.HOLDER]
    if not set(cards).intersection(found):
        numbers = [name for name in free if name not in found and _holds_cards(raw[name])]
        indexes = [name for name in cards if kinds.share(raw[name], r"\d(\.0)?") == 1]
        if numbers:
            found.insert(0, numbers[0])
            draft.why[numbers[0]] = "holds card numbers"
        elif holders and indexes and len(raw[[holders[0], indexes[0]]].drop_duplicates()) >= FEWEST:
            found.insert(0, f"{holders[0]}+{indexes[0]}")
            draft.why[found[0]] = f"{indexes[0]} only counts each {holders[0]}'s cards"
    draft.settings["entities"] = found


def _holds_cards(column: pd.Series) -> bool:
    if naming.TIME.intersection(naming.words(str(column.name))):
        return False
    cardlike = kinds.share(column.head(200), f"{_CARD_NUMBER}|{TOKEN}") > 0.9
    return cardlike and FEWEST <= kinds.distinct(column) < 0.95 * len(column)


def find_decision(draft: Draft) -> None:
    """An earlier system's decisions are made after the payment comes, so they are no feature."""
    every = [word for words in DECISION_WORDS.values() for word in words]
    for name in draft.free:
        if draft.kinds[name] == "text" and name not in draft.settings["categories"]:
            words = kinds.texts(draft.table[name]).str.lower()
            if words.isin(DECISION_WORDS["approve"]).any() and words.isin(every).mean() > 0.5:
                if words.isin(every).all():
                    draft.settle("decision", [name], "holds words like approve and decline")
                draft.ignore([name], "mostly decisions, which are made after a payment comes")
