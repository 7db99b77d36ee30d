"""A new table's derived columns and side tables."""

from collections.abc import Mapping

import pandas as pd

from fraudops import expressions
from fraudops.errors import InputError
from fraudops.reading import schema, side_tables
from fraudops.reading.cells import refuse
from fraudops.reading.derivation import Derivation, stored_derived_columns
from fraudops.reading.inference import timing
from fraudops.reading.inference.draft import Draft
from fraudops.reading.side_tables import Lookup


def before_joining(draft: Draft, names: list[str]) -> pd.DataFrame:
    """The table with these columns, which have to be known before anything can be joined."""
    roles, needed = draft.roles, {name.casefold() for name in names}
    for _ in roles.derive:
        wanted = {name: sql for name, sql in roles.derive.items() if name.casefold() in needed}
        needed |= {n.casefold() for sql in wanted.values() for n in expressions.names_in(sql)}
    derive = {name: sql for name, sql in roles.derive.items() if name.casefold() in needed}
    early = Draft(draft.table, draft.settings | {"derive": derive, "entities": []}, draft.kinds)
    table = early.derivation.complete(draft.table, names, {})
    if lacking := [name for name in names if name not in table]:
        raise InputError(f"{lacking[0]} can't come from a side table: the join depends on it.")
    return table


def join(draft: Draft, joins: Mapping[str, pd.DataFrame]) -> None:
    """Settle the time's unit, and then describe and type each side table."""
    settings, time_kind = draft.settings, "date"
    if time := settings.get("time"):
        clock = before_joining(draft, [time])[time]
        time_kind = schema.kind_of(clock)
        if time_kind == "number" and "time_unit" not in settings:
            unit = settings["time_unit"] = timing.unit(clock)
            draft.notes.append(f"{time} is read in {unit!r}. If that is wrong, give --time-unit.")
    columns = [*draft.kinds, *settings["derive"]]
    for name, raw in joins.items():
        table = side_tables.describe(name, raw, columns, draft.roles)
        draft.side_tables[name] = side_tables.typed(raw, table, draft.roles, time_kind)  # type: ignore[arg-type]
        settings.setdefault("join", {})[name] = table
        joined = side_tables.joined_names(name, table)
        columns += joined
        when = f", as of {table.valid_from}" if table.valid_from else ""
        draft.why |= dict.fromkeys(joined, f"from {name}, by {' and '.join(table.key)}{when}")
        if not table.valid_from:
            draft.notes.append(
                f"{name} has no valid_from, so its rows hold for every past payment. Ignore any "
                "column of it that changes after a fraud."
            )


def complete(draft: Draft) -> None:
    """Add the derived and the joined columns."""
    made, roles = draft.derivation, draft.roles
    made.check(roles)
    draft.table = with_made(draft)
    draft.kinds |= {name: made.kinds[name] for name in stored_derived_columns(roles)}
    draft.ignore(made.sources(roles.outcomes), "says what became of the payment")
    for name, table in roles.join.items():
        matched = draft.table[list(side_tables.joined_names(name, table))].notna().any(axis=1)
        if not matched.any():
            raise InputError(
                f"No row of {name} holds for any payment. "
                f"Check its {' and '.join(table.key.values())} and its dates."
            )
        if not matched.all():
            draft.notes.append(f"{name} says nothing of {(~matched).sum():,} of the payments.")
    for name in (n for n in made.made if n in roles.derive and n not in roles.special):
        if lost := _lost(draft.table, made, name).sum():
            draft.notes.append(f"{name} is missing in {lost:,} rows that have all it reads.")


def with_made(draft: Draft) -> pd.DataFrame:
    """The typed table, with the derived and the joined columns."""
    made, amount = draft.derivation, draft.roles.amount
    lookups = {name: Lookup(rows) for name, rows in draft.side_tables.items()}
    table = made.complete(draft.table, made.made, lookups)
    if amount in made.made:
        problem = "can't be worked out from the row's other columns"
        refuse(table[amount], _lost(table, made, str(amount)), problem)
    return table


def _lost(table: pd.DataFrame, made: Derivation, name: str) -> pd.Series:
    """The rows in which a made column is missing, though none that it reads is."""
    return table[name].isna() & table[made.sources([name])].notna().all(axis=1)
