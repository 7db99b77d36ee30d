"""What `init` tells the user: each column's type and role, and what the table lacks."""

from typing import NamedTuple

from fraudops.reading import kinds, naming
from fraudops.reading.inference.draft import SINGLE_ROLES, Draft
from fraudops.reading.inference.parties import FEWEST


class Column(NamedTuple):
    name: str
    type: str
    role: str
    why: str


class Gap(NamedTuple):
    """A role that no column has."""

    role: str
    cost: str
    candidates: list[str]  # columns that could have it, the likeliest first


def columns(draft: Draft) -> list[Column]:
    """Every stored, derived and joined column."""
    roles, made = draft.roles, draft.derivation
    role_of = dict.fromkeys(roles.ignore, "ignored") | dict.fromkeys(roles.entities, "entity")
    role_of |= dict.fromkeys(roles.entities[:1], "card")
    role_of |= {getattr(roles, role): role.replace("_", " ") for role in SINGLE_ROLES}
    found = []
    for name, kind in made.kinds.items():
        role = role_of.get(name, "category" if kind == "text" else "feature")
        why = f"= {roles.derive[name]}" if name in roles.derive else draft.why.get(name, "")
        found.append(Column(name, kind, role, why))
    return found


def gaps(draft: Draft) -> list[Gap]:
    """The roles that matter and that no column has."""
    roles, table, found = draft.roles, draft.table, []
    numbers = [name for name in draft.free if draft.kinds[name] == "number"]
    texts = [name for name in draft.free if draft.kinds[name] == "text"]
    if not roles.time:
        cost = "The rows are split at random, which flatters the figures, and there is no history."
        rising = [
            n for n in numbers if table[n].is_monotonic_increasing and table[n].nunique() > 24
        ]
        found.append(Gap("time", cost, rising))
    if not roles.entities:
        cost = "No payment is compared with its card's earlier ones, which finds much of the fraud."
        counts = {name: table[name].nunique() for name in texts}
        repeated = [name for name in texts if FEWEST <= counts[name] <= len(table) / 2]
        found.append(Gap("card", cost, sorted(repeated, key=lambda name: -counts[name])))
    if not roles.amount:
        cost = "Every fraud is taken to cost the same, so a large payment gets no more care."
        money = [
            n for n in numbers if table[n].min() >= 0 and kinds.share(table[n], r"\d+\.\d\d") > 0.3
        ]
        named = [n for n in numbers if {"amount", "amt", "price"}.intersection(naming.words(n))]
        found.append(Gap("amount", cost, list(dict.fromkeys(named + money))))
    if not roles.id:
        cost = "A chargeback can't be ingested by id, and a retried request is a new payment."
        whole = [name for name in numbers if (table[name] % 1 == 0).all()]
        found.append(Gap("id", cost, [n for n in (*texts, *whole) if table[n].is_unique]))
    return found
