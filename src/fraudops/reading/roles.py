"""Working out what each column of a new table is for, from its name and its values."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fraudops.config.settings import Kind
from fraudops.errors import InputError
from fraudops.reading import kinds, labelling, naming, schema
from fraudops.reading.cells import cleaned
from fraudops.reading.inference import additions, clock, column_types, labels, parties
from fraudops.reading.inference.draft import SINGLE_ROLES, Draft


def infer(
    raw: pd.DataFrame,
    given: Mapping[str, Any],
    label_file: pd.DataFrame | None = None,
    joins: Mapping[str, pd.DataFrame] | None = None,
    is_sample: bool = False,
) -> Draft:
    """Type the table and fill in the roles that `given` leaves out.

    Args:
        raw: The payments, as they were read.
        given: Settings of `Roles`. `time` may list the parts of one, and `numbers` may list
            columns that are quantities whatever they look like.
        label_file: A file of labels or chargebacks.
        joins: Side tables, by their names.
        is_sample: Whether `raw` is only a sample. `inference.rest` then types the whole.
    """
    if raw.empty:
        raise InputError("The table has no rows.")
    _refuse_second_header(raw)
    joins = joins or {}
    draft = _start(raw, given, joins)
    draft.is_sample = is_sample
    parts, numbers = draft.settings.pop("parts"), draft.settings.pop("numbers")
    column_types.find_kinds(draft, parts, numbers)
    _find_roles(draft, parts, label_file)
    column_types.convert(draft, parts, numbers)
    time_is_inferred = not parts and "time" not in draft.settings
    clock.find(draft, parts)
    if label_file is not None:
        labels.take_file(draft, label_file)
    additions.join(draft, joins)
    additions.complete(draft)
    labels.check(draft)
    if time_is_inferred:
        clock.drop_if_it_sorts_labels(draft)
    schema.check_roles(draft.table, draft.roles)
    if draft.roles.time:
        clock.settle_delay(draft)
    return draft


def _refuse_second_header(raw: pd.DataFrame) -> None:
    first = raw.iloc[0].astype("str")
    worded = raw.index.name and first.is_unique and len(raw) > 20
    numeric = (kinds.numeric_share(column.iloc[1:100]) == 1 for _, column in raw.items())
    if (
        worded
        and cleaned(first).notna().all()
        and kinds.numeric_share(first) == 0
        and sum(numeric) >= 2
    ):
        raise InputError(
            f"The first row, {raw.index.name}{raw.index[0]}, looks like a second header. If it "
            f"has the columns' names, add --header-row {raw.index[0]}."
        )


def _start(raw: pd.DataFrame, given: Mapping[str, Any], joins: Mapping[str, pd.DataFrame]) -> Draft:
    """A draft of what the user said, with each column under its own name."""
    settings = {key: value for key, value in given.items() if value}
    derive = settings["derive"] = dict(settings.get("derive", {}))
    joined = [n for name, table in joins.items() for own in table for n in (own, f"{name}.{own}")]
    every = list(dict.fromkeys([*raw.columns, *derive, *joined]))
    if taken := [name for name in derive if name in raw]:
        raise InputError(f"There is a column {taken[0]!r} already. Give the new one another name.")

    def column(name: str) -> str:
        own = name if name in every else schema.find_column(name, raw.columns)
        return own or schema.require_column(name, every)

    def entity(name: str) -> str:
        whole = "+" not in name or schema.find_column(name, every)
        return column(name) if whole else "+".join(column(part.strip()) for part in name.split("+"))

    time = settings.pop("time", [])
    settings["parts"] = [column(part) for part in ([time] if isinstance(time, str) else time)]
    settings |= {role: column(settings[role]) for role in SINGLE_ROLES if role in settings}
    for key in ("ignore", "categories", "numbers"):
        settings[key] = [column(name) for name in settings.get(key, [])]
    if "entities" in settings:
        settings["entities"] = [entity(name) for name in settings["entities"]]
    settings["names"] = {entity(name): shown for name, shown in settings.get("names", {}).items()}
    named = [*map(settings.get, SINGLE_ROLES), *settings["parts"], *settings.get("entities", [])]
    named += [*settings["ignore"], *settings["categories"], *settings["numbers"]]
    why = dict.fromkeys(filter(None, named), "as you said")
    return Draft(raw, settings | {"single_quotes": True}, why=why)


def _find_roles(draft: Draft, parts: list[str], label_file: pd.DataFrame | None) -> None:
    raw, settings = draft.table, draft.settings
    if len(parts) == 1:
        settings["time"] = parts[0]
    derived = [name for name in settings["derive"] if name not in draft.why]
    draft.settle("label", list(filter(naming.is_plain_label, derived)), "named as the label")
    draft.settle("amount", list(filter(naming.is_amount, derived)), "named as the amount")
    if not parts:
        draft.settle("time", list(filter(naming.is_time, derived)), "named as the time")

    fraud, legit = draft.label_words
    if "label" not in settings:
        own = labelling.find_label(raw, draft.free, fraud + legit if label_file is None else [])
        if not own and label_file is None:
            raise labelling.no_label(raw, draft.free)
        draft.settle("label", [own or "is_fraud"], "named as the label" if own else "from --labels")
    if (fraud or legit) and settings["label"] in raw:
        settings |= labelling.all_words(raw[settings["label"]], fraud, legit)
        if others := len(settings["unknown_values"]):
            note = (
                f"In {settings['label']}, the values that you didn't name ({others}) mean unknown."
            )
            draft.notes.append(note)
    parties.find_decision(draft)
    # One that is mostly numbers is taken too, so that its corrupt cells are named.
    amounts = [n for n in draft.free if naming.is_amount(n) and kinds.numeric_share(raw[n]) > 0.5]
    draft.settle(
        "amount", [n for n in amounts if n not in settings["categories"]], "named as the amount"
    )
    dated = [name for name in draft.free if _is_label_time(name, draft.kinds[name])]
    draft.settle("label_time", dated, "named as the label's time")
    parties.find_id(draft)
    parties.find_entities(draft)


def _is_label_time(name: str, kind: Kind) -> bool:
    named = set(naming.words(name))
    counted = kind == "number" and bool(named & naming.TIME) and named <= naming.TIME | naming.LABEL
    return bool(named & naming.LABEL) and (kind == "date" or counted)
