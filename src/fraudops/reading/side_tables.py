"""Tables about cards, customers or merchants, and the row of each that held at a payment's time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.settings import Kind, Roles, SideTable
from fraudops.errors import InputError
from fraudops.reading import card_numbers, kinds, naming, schema
from fraudops.reading.cards import Cards
from fraudops.reading.cells import refuse

# The stored rows' own columns. Names from a file never have a space in front.
KEY, STATED, HOLDS = " key", " valid from", " holds from"
ALWAYS = np.iinfo(np.int64).min
_BETWEEN_KEYS = "\x1f"


class Update(NamedTuple):
    rows: pd.DataFrame  # to be stored
    late: int  # how many of them are dated before payments that were made without them


def joined_names(name: str, table: SideTable) -> dict[str, str]:
    """Each of the table's columns, by the name that it has in a payment."""
    return {f"{name}.{own}" if own in table.prefixed else own: own for own in table.columns}


def describe(name: str, raw: pd.DataFrame, payments: Sequence[str], roles: Roles) -> SideTable:
    """Work out a new table's key, date and types. `payments` are the columns it could join on."""
    typed_source = kinds.stores_types(raw)
    found = {str(own): kinds.by_values(column) for own, column in raw.items()}
    dates = [own for own in found if naming.is_valid_from(own)]
    dates.sort(key=lambda own: not {"from", "effective"}.intersection(naming.words(own)))
    valid_from = next(iter(dates), None)
    if valid_from and not roles.time:
        raise InputError(f"The side table {name} is dated, so the payments need a time too.")
    key = _key(name, raw, valid_from, payments, roles)
    columns: dict[str, Kind] = {}
    for own, kind in found.items():
        # When a row stopped holding is news from after the payments that see it.
        if own not in (*key.values(), valid_from) and not naming.is_valid_until(own):
            coded = kind == "number" and kinds.why_a_code(raw[own], typed_source)
            columns[own] = "text" if coded or own in roles.categories else kind
    if not columns:
        raise InputError(f"The side table {name} has no column beside its key and its date.")
    prefixed = tuple(own for own in columns if schema.find_column(own, payments))
    return SideTable(key=key, valid_from=valid_from, columns=columns, prefixed=prefixed)


def _key(
    name: str, raw: pd.DataFrame, valid_from: str | None, payments: Sequence[str], roles: Roles
) -> dict[str, str]:
    """The fewest columns that payments have too, and that tell the table's rows apart."""
    shared = {
        column: own
        for own in raw.columns.drop(valid_from, errors="ignore")
        if (column := schema.find_column(own, payments))
        and column not in (roles.time, roles.amount, *roles.outcomes)
    }
    # cards.csv may call `id` what payments call `card_id`.
    named = schema.find_column(f"{name.removesuffix('s')}_id", payments)
    if named and named not in shared and (own_id := schema.find_column("id", raw.columns)):
        shared = {named: own_id} | {column: own for column, own in shared.items() if own != own_id}
    if not shared:
        raise InputError(
            f"The side table {name} shares no column with the payments. Give its key the name of "
            "theirs, or make such a column with --derive."
        )
    parties = [column for column in shared if column in roles.entities or naming.is_code(column)]
    for columns in (*([column] for column in parties), list(shared)):
        key = {column: shared[column] for column in columns}
        if not raw.drop_duplicates().duplicated([*key.values(), *filter(None, [valid_from])]).any():
            return key
    raise InputError(
        f"The side table {name} has several rows for one {' and '.join(shared)}. Keep one, or "
        "date each in a column named valid_from."
    )


def recognise(columns: Iterable[str], roles: Roles) -> str | None:
    """The side table that a file of these columns is for: it has its key and one of its own."""
    columns = list(columns)

    def own_columns(table: SideTable) -> int:
        if not all(schema.find_column(own, columns) for own in table.key.values()):
            return 0
        return sum(bool(schema.find_column(own, columns)) for own in table.columns)

    counts = {name: own_columns(table) for name, table in roles.join.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def typed(raw: pd.DataFrame, table: SideTable, roles: Roles, time_kind: Kind) -> pd.DataFrame:
    """A file's rows as they are stored, each holding from its own date."""
    keys, dated = list(table.key.values()), filter(None, [table.valid_from])
    wanted: dict[str, Kind] = dict.fromkeys(keys, "text")
    rows = schema.conform(
        raw, wanted | dict.fromkeys(dated, time_kind) | table.columns, roles.notation
    )
    rows = rows.drop_duplicates()
    for own in filter(None, (*keys, table.valid_from)):
        refuse(rows[own], rows[own].isna(), "is empty, and a side table's row needs it")
    stated = np.full(len(rows), ALWAYS)
    if table.valid_from:
        stated = schema.microseconds(rows[table.valid_from], roles.time_unit)
    own_columns = {KEY: keys_of([rows[own] for own in keys]), STATED: stated, HOLDS: stated}
    stored = rows[list(table.columns)].assign(**own_columns)
    refuse(rows[keys[0]], stored.duplicated([KEY, STATED]), "repeats an earlier row's key and date")
    return stored.reset_index(drop=True)


def hidden(rows: pd.DataFrame, name: str, table: SideTable, cards: Cards) -> pd.DataFrame:
    """Typed rows, with card numbers replaced as they are in the payments that they join."""
    changed = {
        own: cards.column(rows[own], joined)
        for joined, own in joined_names(name, table).items()
        if table.columns[own] == "text"
    }
    if len(card_numbers.candidates(rows[KEY])):
        parts = (part_of(rows[KEY], place).astype("str") for place in range(len(table.key)))
        changed[KEY] = keys_of(list(map(cards.column, parts, table.key, strict=True)))
    return rows.assign(**changed)


def update(stored: pd.DataFrame, sent: pd.DataFrame, now: int) -> Update:
    """The sent rows that change the table. None holds before `now`, so no past score changes."""
    compared = sent.columns.drop(HOLDS)
    latest = stored.drop_duplicates([KEY, STATED], keep="last")
    is_repeat = pd.concat([latest, sent]).duplicated(compared).to_numpy()[len(latest) :]
    new = sent[~is_repeat]
    both = pd.concat([latest, new], ignore_index=True)
    in_force = both[STATED].where(both[STATED] <= now, ALWAYS).groupby(both[KEY]).transform("max")
    new = new[new[STATED].to_numpy() >= in_force.to_numpy()[len(latest) :]]
    late = int(new[STATED].between(ALWAYS + 1, now).sum())
    return Update(new.assign(**{HOLDS: new[STATED].clip(lower=now + 1)}), late)


def keys_of(columns: Sequence[pd.Series]) -> pd.Series:
    """One text for each row. It is missing if any part is."""
    keys = columns[0]
    for column in columns[1:]:
        keys = keys + _BETWEEN_KEYS + column
    return keys


def part_of(keys: pd.Series, place: int) -> pd.Series:
    """One of the columns that `keys_of` joined."""
    return keys.str.split(_BETWEEN_KEYS).str[place]


class Lookup:
    """A side table's stored rows, in the order they arrived, made ready to be looked up."""

    def __init__(self, stored: pd.DataFrame) -> None:
        codes, self._keys = pd.factorize(stored[KEY])
        order = np.lexsort((stored[HOLDS], codes))
        self._rows = stored.iloc[order].reset_index(drop=True)
        self._codes, self._holds = codes[order], self._rows[HOLDS].to_numpy()

    def for_table(self, keys: pd.Series, times: np.ndarray) -> pd.DataFrame:
        """The row that held for each key at each time, or one of missing values."""
        codes, moments = self._keys.get_indexer(keys), np.unique(self._holds)

        def position(codes: np.ndarray, times: np.ndarray) -> np.ndarray:
            return codes * (len(moments) + 1) + moments.searchsorted(times, "right")

        last = position(self._codes, self._holds).searchsorted(position(codes, times), "right") - 1
        found = np.where(np.append(self._codes, -2)[last] == codes, last, -1)
        return self._rows.reindex(found).set_axis(keys.index)

    @cached_property
    def for_rows(self) -> Callable[[Sequence[str | None], int], Mapping[str, Any]]:
        """`for_table`, as a call for one key and time, in a request's types."""
        starts = self._codes.searchsorted(np.arange(len(self._keys) + 1)).tolist()
        spans = dict(zip(self._keys.tolist(), pairwise(starts), strict=True))
        holds, values = self._holds.tolist(), self._rows.drop(columns=[KEY, STATED, HOLDS])
        rows = schema.as_rows(values)

        def find(key: Sequence[str | None], time: int) -> Mapping[str, Any]:
            if None in key:
                return {}
            first, end = spans.get(_BETWEEN_KEYS.join(map(str, key)), (0, 0))
            place = bisect_right(holds, time, first, end)
            return rows[place - 1] if place > first else {}

        return find
