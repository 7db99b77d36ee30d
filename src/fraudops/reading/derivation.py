"""The columns that a payment doesn't come with: derived ones, and those of side tables.

Every route gets them here, for a table or for one request's row. They are computed whenever they
are wanted, so each detector gets them by its own definitions.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from fraudops import expressions
from fraudops.config.settings import UNITS, Kind, Notation, Roles, SideTable
from fraudops.errors import InputError, unknown
from fraudops.expressions import Expression, Function, Type
from fraudops.reading import schema, side_tables
from fraudops.reading.cards import CardColumns, Cards
from fraudops.reading.cells import as_text, label_of, refuse, text_of
from fraudops.reading.side_tables import Lookup

Row = dict[str, Any]
Lookups = Mapping[str, Lookup]
_LARGEST = 1e30  # as in files
_LATEST = np.iinfo(np.int64).max  # where payments have no time, a side table's newest row holds


@dataclass(frozen=True)
class _Derived:
    name: str
    expression: Expression  # with the rule for its kind
    plain: Expression  # as it was written
    is_plain_number: bool

    @property
    def reads(self) -> list[str]:
        return list(self.expression.columns)

    def on_table(self, table: pd.DataFrame, lookups: Lookups) -> dict[str, pd.Series]:
        return {self.name: self.expression.on_table(table)}

    def for_rows(self, lookups: Lookups) -> Callable[[Row], None]:
        name, value, plain = self.name, self.expression.on_row, self.plain.on_row

        def add(row: Row) -> None:
            row[name] = value(row)

        def add_number(row: Row) -> None:
            """The same, less two calls that a request would wait for."""
            found = plain(row)
            row[name] = None if found is None or abs(found) > _LARGEST else float(found)

        return add_number if self.is_plain_number else add


@dataclass(frozen=True)
class _Joined:
    name: str  # the side table's
    key: dict[str, Expression]  # each of a payment's columns, as text
    columns: dict[str, str]  # their names in a payment, and in the side table
    time: str | None
    unit: str

    @property
    def reads(self) -> list[str]:
        return [*self.key, *filter(None, [self.time])]

    def on_table(self, table: pd.DataFrame, lookups: Lookups) -> dict[str, pd.Series]:
        times = np.full(len(table), _LATEST)
        if self.time:
            times = schema.microseconds(table[self.time], self.unit)
        keys = side_tables.keys_of([part.on_table(table) for part in self.key.values()])
        found = lookups[self.name].for_table(keys, times)
        return {name: found[own] for name, own in self.columns.items()}

    def for_rows(self, lookups: Lookups) -> Callable[[Row], None]:
        find, key = lookups[self.name].for_rows, [part.on_row for part in self.key.values()]

        def add(row: Row) -> None:
            time = (row.get(self.time) or 0) if self.time else _LATEST
            if isinstance(time, float):  # a date is whole microseconds already
                time = round(time * UNITS[self.unit])
            found = find([part(row) for part in key], time)
            for name, own in self.columns.items():
                row[name] = found.get(own)

        return add


_Step = _Derived | _Joined


class Derivation:
    """The roles' definitions, checked against the columns that payments come with.

    Args:
        roles: A workspace's, or those stored with a detector.
        raw: The types of the columns that payments come with.
        only: The columns to define, if not all.

    Attributes:
        kinds: The type of every column: raw, derived or joined.
        cards: What replaces the card numbers in the tables that it types.
    """

    def __init__(
        self, roles: Roles, raw: Mapping[str, Kind], only: Collection[str] | None = None
    ) -> None:
        self._roles, self._definitions = roles, definitions(roles, raw)
        self._joined_from = side_table_by_column(roles)
        self.cards, self._checked_for = Cards(), set[CardColumns]()
        self._raw = {
            name: kind for name, kind in raw.items() if name not in stored_derived_columns(roles)
        }
        for name in (*self._definitions, *self._joined_from):
            if name in self._raw or (name in self._definitions and name in self._joined_from):
                raise InputError(
                    f"There is a column {name!r} already. Give the new one another name."
                )
        self._codes = {*roles.entities, *roles.categories, roles.id, roles.decision}
        self._retyped = [n for n in self._raw if n in self._codes and self._raw[n] != "text"]
        self.kinds: dict[str, Kind] = self._raw | dict.fromkeys(self._retyped, "text")
        self._steps: dict[str, _Step] = {}  # each comes after those that it reads
        for name in (*self._definitions, *self._joined_from):
            if only is None or name in only:
                self._define(name, [])

    @property
    def made(self) -> list[str]:
        """The derived and the joined columns."""
        return list(self._steps)

    def check(self, roles: Roles) -> None:
        """Refuse roles that name no column, or one of the wrong type."""
        for name in (*roles.special, *roles.ignore, *roles.keep, *roles.categories):
            if name not in self.kinds:
                raise unknown("column", name, self.kinds)
        for name in filter(None, (roles.amount, roles.weight)):
            if self.kinds[name] != "number":
                raise InputError(f"Column {name!r} must hold numbers, as the amount or the weight.")

    def hiding(self, cards: Cards) -> Self:
        """The same, for tokens. It refuses a column that can be made only from the numbers."""
        if cards.noted and cards.noted.migrating:
            raise InputError("The ledger is half migrated. Any `fraudops` command finishes that.")
        if cards.noted and cards.columns and cards.noted not in self._checked_for:
            whole = set(cards.columns)  # the columns that hold a whole number, or now its token
            for name, step in self._steps.items():
                if isinstance(step, _Derived) and (read := whole.intersection(step.reads)):
                    source = f"The derived column {name!r}"
                    if cards.check(step.plain, self._definitions[name], read, source):
                        whole.add(name)
            self._checked_for.add(cards.noted)
        own = copy(self)
        own.cards = cards
        return own

    def reads(self, names: Iterable[str], given: Collection[str] = ()) -> list[str]:
        """These columns, and all that go into them. Those that are `given` are not looked into."""
        found = dict.fromkeys(names)
        for name, step in reversed(self._steps.items()):
            if name in found and name not in given:
                found |= dict.fromkeys(step.reads)
        return list(found)

    def sources(self, names: Iterable[str], given: Collection[str] = ()) -> list[str]:
        """The columns that it takes to have these: raw ones, or any that are `given`."""
        return [n for n in self.reads(names, given) if n not in self._steps or n in given]

    def possible(self, present: Collection[str]) -> list[str]:
        """Every column that can be had from these."""
        return [
            n for n in self.kinds if n in present or {*self.sources([n], present)} <= {*present}
        ]

    def typed(
        self,
        raw: pd.DataFrame,
        required: Iterable[str],
        optional: Iterable[str],
        notation: Notation,
        lookups: Lookups | None,
        as_stored: bool = False,
    ) -> pd.DataFrame:
        """A user's table, typed, with the wanted columns and all that went into them.

        Args:
            raw: As it was read.
            required: The columns that it must have, or that can be derived from it.
            optional: Those that are wanted if it does.
            notation: How it writes its values.
            lookups: The side tables. Without them, it must have their columns itself.
            as_stored: Whether to leave as numbers the codes that the ledger stores as such.
        """
        present = [name for name in self._raw if schema.find_column(name, raw.columns)]
        given = list(self._joined_from) if lookups is None else []
        makeable = self.possible(present)
        given += [
            name
            for name in stored_derived_columns(self._roles)
            if name not in makeable and schema.find_column(name, raw.columns)
        ]
        possible = self.possible([*present, *given])
        names = [*(name for name in optional if name in possible), *required]
        kinds = self.kinds | self._raw if as_stored else self.kinds
        table = schema.conform(raw, {n: kinds[n] for n in self.sources(names, given)}, notation)
        table = self.cards.hidden(table)
        whole = self.complete(table, names, lookups or {})
        return table.assign(**{name: whole[name] for name in whole if name not in table})

    def complete(self, table: pd.DataFrame, names: Iterable[str], lookups: Lookups) -> pd.DataFrame:
        """A typed table, with its codes as text, and those of these columns added that it lacks."""
        retyped = (n for n in self._retyped if n in table and schema.kind_of(table[n]) != "text")
        table = table.assign(**{name: as_text(table[name]) for name in retyped})
        wanted = self.reads(names, table.columns)
        for name, step in self._steps.items():
            if name in wanted and name not in table:
                made = step.on_table(table, lookups)
                table = table.assign(**{n: made[n] for n in made if n in wanted and n not in table})
                if name == self._roles.label:
                    refuse(
                        table[name], table[name] == -1, "is not a label such as 0/1 or true/false"
                    )
        return table

    def for_rows(self, names: Iterable[str], lookups: Lookups) -> Callable[[Row], Row]:
        """`complete`, as a call for one request's row, which it leaves as it is."""
        wanted = self.reads(names)
        distinct = {id(step): step for name, step in self._steps.items() if name in wanted}
        steps = [step.for_rows(lookups) for step in distinct.values()]
        retyped = [name for name in self._retyped if name in wanted]

        def complete(row: Row) -> Row:
            row = row.copy()
            for name in retyped:
                if row.get(name) is not None:
                    row[name] = text_of(row[name])
            for step in steps:
                step(row)
            return row

        return complete if steps or retyped else lambda row: row

    def recipe(self, names: Iterable[str]) -> tuple[object, ...]:
        """Equal for two derivations that give these columns the same values."""
        roles, found = self._roles, []
        for name in sorted(self.reads(names)):
            joined: tuple[str, str] | bool = False
            if name in self._joined_from:
                side_table = roles.join[self._joined_from[name]]
                joined = (side_table.model_dump_json(), roles.time_unit)
            found.append((name, self.kinds.get(name), self._definitions.get(name), joined))
        return tuple(found)

    def _define(self, name: str, waiting: list[str]) -> None:
        if name in waiting:
            circle = " needs ".join([*waiting[waiting.index(name) :], name])
            raise InputError(f"A column can't be made from itself: {circle}.")
        if name in self.kinds:
            return
        if name in self._joined_from:
            self._join(
                self._joined_from[name], self._roles.join[self._joined_from[name]], [*waiting, name]
            )
            return
        sql, source = self._definitions[name], f"The derived column {name!r}"
        made = {own.casefold(): own for own in (*self._definitions, *self._joined_from)}
        for read in expressions.names_in(sql, source):
            if read not in self._raw and read.casefold() in made:
                self._define(made[read.casefold()], [*waiting, name])
        types = {own: _type(kind) for own, kind in self.kinds.items()}
        checked = expressions.parse(sql, types, source=source)
        outcomes = self._roles.outcomes
        if name not in outcomes and (known_later := [n for n in outcomes if n in checked.columns]):
            raise InputError(f"{source} reads {known_later[0]}, known only after a payment.")
        self.kinds[name] = kind = self._kind(name, checked.type)
        self._steps[name] = _Derived(name, self._as_kind(sql, kind), checked, kind == "number")

    def _join(self, name: str, table: SideTable, waiting: list[str]) -> None:
        roles, columns = self._roles, side_tables.joined_names(name, table)
        for read in filter(None, (*table.key, roles.time)):
            self._define(
                schema.require_column(read, [*self._raw, *self._definitions, *self._joined_from]),
                waiting,
            )
        key = {read: self._as_kind(expressions.quoted(read), "text") for read in table.key}
        self.kinds |= {column: table.columns[own] for column, own in columns.items()}
        self._steps |= dict.fromkeys(
            columns, _Joined(name, key, columns, roles.time, roles.time_unit)
        )
        for column in self._codes.intersection(columns):
            if self.kinds[str(column)] != "text":
                raise InputError(f"{column} is not stored as text. Derive a column from it.")

    def _kind(self, name: str, type: Type) -> Kind:
        if name == self._roles.label:
            return "label"
        if name in self._codes:
            return "text"
        if type == "date" or (
            type == "text" and name in (self._roles.time, self._roles.label_time)
        ):
            return "date"
        return "text" if type == "text" else "number"

    def _as_kind(self, sql: str, kind: Kind) -> Expression:
        """The expression, with its values held to the rules for values in files."""
        words = self._roles.notation.label_words
        sql_type, rule = {
            "text": ("TEXT", Function(("text",), "text", text_of)),
            "label": ("TEXT", Function(("text",), "number", lambda cell: label_of(cell, words))),
            "number": ("DOUBLE", _within("number", _LARGEST)),
            "date": ("TIMESTAMP", _within("date", 2.6e17)),
        }[kind]
        types = {own: _type(kind) for own, kind in self.kinds.items()}
        text = f"as_read(CAST(({sql.strip().rstrip(';')}\n) AS {sql_type}))"
        return expressions.parse(text, types, {"as_read": rule})


def of(roles: Roles, raw: Mapping[str, Kind], only: tuple[str, ...] | None = None) -> Derivation:
    """A `Derivation`, parsed once for as long as the roles stay the same."""
    return _cached(roles.model_dump_json(), tuple(raw.items()), only)


@lru_cache(maxsize=16)
def _cached(
    roles: str, raw: tuple[tuple[str, Kind], ...], only: tuple[str, ...] | None
) -> Derivation:
    return Derivation(Roles.model_validate_json(roles), dict(raw), only)


def sources_of(names: Iterable[str], roles: Roles, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
    """The raw columns that these are made from. `kinds` may hold made columns too."""
    made, only = {*definitions(roles, kinds), *side_table_by_column(roles)}, tuple(names)
    raw = {name: kind for name, kind in kinds.items() if name not in made}
    return {name: raw[name] for name in of(roles, raw, only).sources(only)}


def definitions(roles: Roles, raw: Collection[str]) -> dict[str, str]:
    """The SQL of each derived column. An entity named A+B is made of those two columns."""
    known, composite = {*raw, *roles.derive, *side_table_by_column(roles)}, {}
    for name in roles.entities:
        if "+" in name and known.issuperset(parts := name.split("+")):
            composite[name] = " || '|' || ".join(map(expressions.quoted, parts))
    return composite | roles.derive


def side_table_by_column(roles: Roles) -> dict[str, str]:
    """The side table of each joined column."""
    tables = roles.join.items()
    return {own: name for name, table in tables for own in side_tables.joined_names(name, table)}


def stored_derived_columns(roles: Roles) -> list[str]:
    """The derived columns that the ledger stores, and that a file of labels may give as such."""
    return [name for name in (roles.id, *roles.outcomes) if name and name in roles.derive]


def _type(kind: Kind) -> Type:
    return "number" if kind == "label" else kind


def _within(type: Type, most: float) -> Function:
    return Function(
        (type,),
        type,
        lambda value: value if -most <= value <= most else None,
        lambda values: np.where(np.abs(values) <= most, values, np.nan),
    )
