"""Taking the labels that requests bring, by the ledger's own rule."""

from collections.abc import Iterable, Sequence

import numpy as np

from fraudops.config.settings import Roles
from fraudops.ledger import labels as label_rules
from fraudops.ledger.labels import NO_TIME, Labels
from fraudops.serving.payments import Row, microseconds
from fraudops.serving.state import State

Taken = list[tuple[str, int, int]]  # ids, labels and times, for the decision log


def with_payment(state: State, id: str, row: Row) -> Taken:
    """The label that a new payment came with."""
    given = Labels.of([(0, *_given(row, state.settings.data))])
    return _add(
        state, [id], label_rules.of_table(given, state.past.ledger.header.only_frauds_dated)
    )


def afterwards(state: State, rows: Iterable[tuple[str, Row]], now: int, resent: bool) -> Taken:
    """Those of the labels for these earlier payments that are news."""
    roles, places = state.settings.data, dict[str, int]()
    given = Labels.of((places.setdefault(id, len(places)), *_given(row, roles)) for id, row in rows)
    held = list(filter(None, map(state.champion.store.find, places)))
    stored = [payment.labels.moved(payment.labels.row + n) for n, payment in enumerate(held)]
    news = label_rules.arrived(
        given,
        Labels.concat([given[:0], *stored]),
        np.array([payment.time for payment in held], np.int64),
        np.array([payment.declined for payment in held], bool),
        roles,
        now,
        resent,
    )
    return _add(state, list(places), news.labels)


def _given(row: Row, roles: Roles) -> tuple[int, int]:
    known_at = row.get(roles.label_time or "")
    return row[roles.label], NO_TIME if known_at is None else microseconds(known_at, roles)


def _add(state: State, ids: Sequence[str], labels: Labels) -> Taken:
    taken = []
    for row, label, known_at in zip(*(v.tolist() for v in vars(labels).values()), strict=True):
        for store in state.past.stores.values():
            store.label(ids[row], Labels.of([(0, label, known_at)]))
        taken.append((ids[row], label, known_at))
    return taken
