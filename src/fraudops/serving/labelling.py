"""Accepting the labels in requests, by the same rule as the ledger."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fraudops.config.settings import Roles
from fraudops.ledger import labels as label_rules
from fraudops.ledger.labels import NO_TIME, Labels
from fraudops.serving.payments import Row, microseconds
from fraudops.serving.state import State


class NewLabel(NamedTuple):
    """An entry for the decision log, which gives it its number."""

    id: str
    label: int
    known_at: int


NewLabels = list[NewLabel]


def with_payment(state: State, id: str, row: Row) -> NewLabels:
    """Accept the label that a new payment came with, and return the entries to record."""
    given = Labels.of([(0, *_given(row, state.settings.data))])
    stored = label_rules.of_table(given, state.past.ledger.header.only_frauds_dated)
    return _add(state, [id], stored)


def afterwards(state: State, rows: Iterable[tuple[str, Row]], now: int, resent: bool) -> NewLabels:
    """Accept labels for earlier payments, and return those that change what is known.

    Args:
        state: Its feature stores count them from now on.
        rows: Each payment's id, and a row with its label and perhaps the label's time.
        now: On the transactions' clock. A label without a time is known then.
        resent: Whether the labels stand in whole payments that are sent again.
    """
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


def _add(state: State, ids: Sequence[str], labels: Labels) -> NewLabels:
    taken = []
    fields = (labels.row.tolist(), labels.label.tolist(), labels.known_at.tolist())
    for row, label, known_at in zip(*fields, strict=True):
        for store in state.past.stores.values():
            store.label(ids[row], Labels.of([(0, label, known_at)]))
        taken.append(NewLabel(ids[row], label, known_at))
    return taken
