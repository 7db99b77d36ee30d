"""Choosing the columns that become features, and saying why the others don't."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, FeatureSettings, Roles
from fraudops.errors import InputError, unknown
from fraudops.features.later_state import Holders
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import splits
from fraudops.ledger.history import History
from fraudops.reading import derivation
from fraudops.reading.card_numbers import TOKEN
from fraudops.reading.naming import is_named_like_an_id, words
from fraudops.reading.schema import Kind, kind_of

_PERSONAL = {
    "name",
    "first",
    "last",
    "surname",
    "street",
    "address",
    "email",
    "phone",
    "ssn",
    "iban",
}
_PLAINLY_PERSONAL = (
    r"(holder|(holder|first|last|full|user|sur|given|family|payer)name|nameoncard"
    r"|email(address)?|phone(number)?)$"
)
_KNOWN_AHEAD = {"exp", "expiry", "expires", "expiration", "valid", "due", "scheduled", "local"}
PRIVATE = _ID, _PERSON, _CARDS = "an id", "personal data", "card numbers, or others as long"
_MOST_PAIRED = 4  # categories that each card's habits are followed in


def choose(
    history: History,
    rows: np.ndarray,
    label: np.ndarray,
    roles: Roles,
    settings: FeatureSettings,
) -> tuple[FeatureSpec, dict[str, str]]:
    """Choose the columns that become features.

    Args:
        history: The ledger's rows.
        rows: The positions of the rows to judge the columns on. No other row is looked at.
        label: For every row of the history.
        roles: The columns' roles.
        settings: The `features` section of params.yaml.

    Returns:
        The feature definitions, and the reason for each column that is left out.
    """
    set_later = _set_later(history, rows, label, roles)
    rows = rows[splits.sample(label[rows], 60_000, seed=0)[0]]
    table, time, label = history.table.iloc[rows], history.time[rows], label[rows]
    kinds = {name: kind_of(column) for name, column in table.items()}
    left_out = dict.fromkeys(roles.ignore, "ignored in params.yaml")
    left_out |= dict.fromkeys(filter(None, [roles.id]), "the row's id")
    role = "an id, used to split the rows"
    if roles.time:
        role = (
            "an id; a weighted sample has no true history"
            if roles.weight
            else "an id, used for history features"
        )
    left_out |= {name: role for name in roles.entities if name not in roles.keep}
    for name in table:
        judged = name not in (*roles.special, *roles.ignore, *roles.keep)
        if judged and (reason := _reason_to_exclude(table[name], kinds[name], time, label)):
            left_out[name] = reason
        elif judged and _from_the_future(table[name], table.get(roles.time)):
            left_out[name] = "it is later than the transaction, so not known when it is scored"
        elif judged and name in set_later:
            left_out[name] = f"gives the label away: the {set_later[name]}'s state after its fraud"
    kept = [n for n in table if n not in left_out and n not in (roles.time, roles.weight)]

    entities = roles.followed
    pairs = [(by, other) for by in entities for other in entities if by != other]
    few_valued = [
        n for n in kept if n not in entities and (kinds[n] == "text" or table[n].nunique() == 2)
    ]
    for card in entities[:1]:
        varying = [n for n in few_valued if table.groupby(card)[n].nunique().mean() > 1.01]
        pairs += [(card, name) for name in varying[:_MOST_PAIRED]]

    extra = [
        name for feature in settings.extra for name in filter(None, (*feature.by, feature.value))
    ]
    for name in extra:
        if name not in table:
            raise unknown("column", name, table)
        if left_out.get(name, "").startswith("gives the label away"):
            raise InputError(f"params.yaml: features.extra: {name!r} {left_out[name]}.")
    if any(kinds[e.value] != "number" for e in settings.extra if e.value):
        raise InputError("params.yaml: features.extra: `value` must be a column of numbers.")
    if not kept and not entities:
        raise InputError("No column can be a feature. List some under data.keep in params.yaml.")

    clock = {"hour": len(np.unique(time % DAY)) > 1, "weekday": np.ptp(time) >= 14 * DAY}
    needed = list(filter(None, [roles.time, *kept, *entities, *extra]))
    made_id = [name for name in roles.derive if name == roles.id]
    sources = derivation.sources_of([*needed, *made_id], roles, kinds)
    spec = FeatureSpec(
        roles=roles,
        settings=settings,
        kinds={name: kinds[name] for name in needed},
        numbers=tuple(n for n in kept if kinds[n] == "number"),
        categories=tuple(n for n in kept if kinds[n] == "text"),
        dates=tuple(n for n in kept if kinds[n] == "date"),
        clock=tuple(part for part, useful in clock.items() if useful),
        pairs=tuple(pairs),
        sources={} if sources.keys() == {*needed} else sources,
    )
    return spec, left_out


def coordinates(
    table: pd.DataFrame, numbers: Sequence[str], card: Sequence[str]
) -> tuple[str, ...]:
    """The latitude and longitude that vary most for a card: a payment's, and not a home's."""

    def named(spellings: set[str], most: int) -> dict[tuple[str, ...], str]:
        """By the other words in their names."""
        own = [n for n in numbers if spellings & {*words(n)} and table[n].abs().max() <= most]
        return {tuple(word for word in words(n) if word not in spellings): n for n in own}

    def variety(pair: tuple[str, str]) -> float:
        return table.groupby(list(card))[pair[0]].nunique().mean() if card else 0

    latitudes, longitudes = (
        named({"lat", "latitude"}, 90),
        named({"lon", "long", "lng", "longitude"}, 360),
    )
    pairs = [(latitudes[rest], longitudes[rest]) for rest in latitudes if rest in longitudes]
    return max(pairs, key=variety) if pairs else ()


def _set_later(
    history: History, rows: np.ndarray, label: np.ndarray, roles: Roles
) -> dict[str, str]:
    """The columns that an entity's frauds seem to have set, each with that entity's name."""
    found: dict[str, str] = {}
    columns = [name for name in history.table if name not in roles.special]
    for entity in roles.followed:
        holders = Holders(history.table[entity], history.time, label, rows)
        found |= {name: entity for name in columns if holders.foretold_by(history.table[name])}
    return found


def _reason_to_exclude(
    column: pd.Series, kind: Kind, time: np.ndarray, label: np.ndarray
) -> str | None:
    name, filled, distinct = str(column.name), column.dropna(), column.nunique()
    if column.nunique(dropna=False) <= 1:
        return "constant" if distinct else "empty"
    # A leak may be missing from the rows that came live, which hides it among the whole.
    partly = (
        0 < len(filled) < 0.99 * len(column)
        and np.bincount(label[column.notna()], minlength=2).min() >= 50
    )
    reason = _leak(column, kind, label)
    if not reason and partly:
        reason = _leak(filled, kind, label[column.notna()])
    if reason:
        return f"gives the label away: {reason}"
    if kind != "date" and holds_card_numbers(filled):
        return _CARDS
    whole = kind == "text" or (kind == "number" and (filled % 1 == 0).all())
    if kind == "number" and np.ptp(time) and distinct > 10:
        some = slice(None, None, 1 + len(column) // 5000)
        ranks = pd.Series(time, column.index).iloc[some].rank()
        if column.iloc[some].nunique() > 1 and abs(column.iloc[some].rank().corr(ranks)) > 0.99:
            return "repeats the time"
    if whole and distinct > 50:
        unique = distinct > 0.95 * len(filled)
        counter = kind == "number" and unique and filled.is_monotonic_increasing
        coded = is_named_like_an_id(name) and (kind == "text" or filled.min() >= 1000 or unique)
        if counter or (kind == "text" and unique) or (coded and distinct > len(filled) / 20):
            return _ID
    if kind == "text" and distinct > 20 and _is_personal(name):
        return _PERSON
    return None


def holds_card_numbers(filled: pd.Series) -> bool:
    """Whether a column's filled cells hold card numbers or their tokens.

    A detector would store their hashes, which can be reversed since few numbers are possible.
    """
    if kind_of(filled) == "number":
        return bool(filled.between(1e13, 1e19).mean() > 0.5)
    return bool(filled.head(2000).str.contains(rf"(?:\d[ -]?){{13}}|{TOKEN}").mean() > 0.01)


def _from_the_future(column: pd.Series, time: pd.Series | None) -> bool:
    dates = time is not None and kind_of(column) == kind_of(time) == "date"
    if not dates or _KNOWN_AHEAD & set(words(str(column.name))):
        return False
    return bool((column > time).mean() > 0.01)


def _is_personal(name: str) -> bool:
    named = set(words(name))
    owner = {"customer", "cardholder", "holder", "user", "full", "billing", "shipping", "number"}
    plain = re.search(_PLAINLY_PERSONAL, "".join(words(name)))
    return bool(plain or (named & _PERSONAL and named <= _PERSONAL | owner))


def _leak(column: pd.Series, kind: Kind, label: np.ndarray) -> str | None:
    """Why the column seems to have been filled in after the fraud was found, if it does."""
    from sklearn.tree import DecisionTreeClassifier

    codes = pd.factorize(column, sort=True)[0]
    legit, fraud = codes[label == 0], codes[label == 1]
    if len(legit) >= 500 and (legit >= 0).mean() < 0.001 and (fraud >= 0).mean() > 0.1:
        return "it is filled in only for frauds"
    if len(legit) >= 5000 and np.ptp(legit) == 0 and (fraud != legit[0]).mean() > 0.25:
        return "it varies only among frauds"
    usual = np.bincount(legit + 1).argmax() - 1
    if len(legit) >= 500 and (legit != usual).mean() < 0.005 and (fraud != usual).mean() > 0.8:
        return "it marks most frauds and hardly anything else"
    # Learn the column's rule on half the rows of each class, and try it on the other half.
    shuffled = np.random.default_rng(0).permutation(len(label))
    by_class = shuffled[np.argsort(label[shuffled].astype(np.int8), kind="stable")]
    train, held_out = by_class[::2], by_class[1::2]
    if kind == "text":
        flagged = (
            pd.Series(label[train]).groupby(codes[train]).mean().reindex(codes[held_out]) > 0.5
        )
    else:
        # Rows with the same value and label are fitted as one, with their count as its weight.
        cells, counts = np.unique(2 * codes[train] + label[train], return_counts=True)
        tree = DecisionTreeClassifier(max_leaf_nodes=6).fit(cells[:, None] // 2, cells % 2, counts)
        flagged = tree.predict(codes[held_out, None]) == 1
    mistakes = (np.asarray(flagged) != label[held_out]).sum()
    if mistakes <= 0.03 * np.bincount(label[held_out], minlength=2).min():
        return "it predicts it almost perfectly on its own"
    return None
