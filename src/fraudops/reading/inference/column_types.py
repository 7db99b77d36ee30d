"""Giving each column of a new table its type."""

from contextlib import suppress

import pandas as pd

from fraudops.config.settings import Kind, Notation
from fraudops.errors import InputError
from fraudops.reading import kinds, naming, schema
from fraudops.reading.cells import as_text, cleaned
from fraudops.reading.inference.draft import Draft
from fraudops.reading.notation import currencies

_FORCED: dict[str, Kind] = {
    "id": "text",
    "decision": "text",
    "amount": "number",
    "weight": "number",
    "label": "label",
}


def find_kinds(draft: Draft, parts: list[str], numbers: list[str]) -> None:
    """A first type for each column. The user named `parts` as the time, `numbers` as such."""
    settings = draft.settings
    for name in draft.table:
        column, kind = draft.table[name], None
        if name in settings["ignore"]:
            if not (kind := _kind_if_readable(column, _notation(draft))):
                settings["ignore"].remove(name)
                draft.notes.append(
                    f"{name} is ignored and can't be read, so the ledger won't keep it."
                )
                continue
        elif name in (*numbers, *settings["categories"]):
            kind = "number" if name in numbers else "text"
        elif name in parts[:1] or naming.TIME.intersection(naming.words(name)):
            kind = kinds.as_time(column, "time_unit" in settings)
        draft.kinds[name] = kind or kinds.by_values(column)


def convert(draft: Draft, parts: list[str], numbers: list[str]) -> None:
    """Settle the types now that the roles are known, and give the table them."""
    raw, settings, types = draft.table, draft.settings, draft.kinds
    _find_codes(draft, [name for name in draft.free if name not in (*parts, *numbers)])
    types |= {settings[role]: kind for role, kind in _FORCED.items() if settings.get(role) in types}
    types |= {name: "text" for name in settings["entities"] if name in types}
    times = (settings.get("time"), settings.get("label_time"))
    types |= {name: "date" for name in types if name in times and types[name] == "text"}
    draft.table = schema.conform(raw, types, draft.roles.notation)
    for setting, shown in schema.evidence(raw, types).items():  # for later files too short to show
        if len(shown()) == 1:
            settings.setdefault(setting, next(iter(shown())))
    if (amount := settings.get("amount", "")) in types:
        if raw[amount].dtype.kind not in "fiub" and (signs := currencies(kinds.texts(raw[amount]))):
            settings["currency"] = signs[0]
        _refuse_currency_column(draft, amount)


def _find_codes(draft: Draft, names: list[str]) -> None:
    raw, typed_source = draft.table, kinds.stores_types(draft.table)
    formulas = " ".join(draft.settings["derive"].values()).casefold()
    members = {part: name for name in draft.settings["entities"] for part in name.split("+")}
    for name in names:
        if draft.kinds[name] == "number" and not naming.is_time(name):
            why = kinds.why_a_code(raw[name], typed_source)
            if name in members and name.casefold() not in formulas:
                why = f"part of {members[name]}"
            if why:
                draft.kinds[name], draft.why[name] = "text", why
        elif draft.kinds[name] == "text" and name not in draft.why:
            share = kinds.numeric_share(raw[name])
            if share > 0.5 and len(currencies(kinds.texts(raw[name]))) > 1:
                draft.ignore([name], "amounts in several currencies")
            elif share > 0.5:
                why = (
                    "mixes numbers with other text"
                    if share < 1
                    else "has leading zeros or long numbers"
                )
                draft.why[name] = why
                if share < 1:  # it may be a quantity with corrupt cells
                    draft.notes.append(f"{name} {why}, so it is read as categories.")


def _notation(draft: Draft) -> Notation:
    return Notation(draft.settings.get("date_order"), draft.settings.get("decimal"), True)


def _kind_if_readable(column: pd.Series, notation: Notation) -> Kind | None:
    """A column that is ignored must not stop the user."""
    with suppress(InputError):
        kind = kinds.by_values(column)
        schema.conform(column.to_frame(), {str(column.name): kind}, notation)
        return kind
    with suppress(InputError):
        as_text(column)
        return "text"
    return None


def _refuse_currency_column(draft: Draft, amount: str) -> None:
    if {"usd", "eur", "gbp", "billing"}.intersection(naming.words(amount)):
        return
    for name in draft.free:
        named = set(naming.words(name)) - naming.EVENT - {"code", "iso", "amount"}
        if (
            named
            and named <= {"currency", "ccy", "curr", "moneda", "moeda"}
            and name not in draft.settings["categories"]
        ):
            codes = cleaned(draft.table[name]).str.upper().value_counts().index
            if len(codes) > 1:
                shown = " and ".join(code for code in codes[:2] if len(code) <= 3) or "several"
                raise InputError(
                    f"Column {name!r} puts {amount} in {len(codes)} currencies, such as {shown}. "
                    f'Convert it, as with --derive "converted={amount} * rate" --amount converted; '
                    f"--join can bring a table of rates. If it is in one currency already, add "
                    f"--category {name}."
                )
