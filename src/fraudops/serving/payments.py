"""Telling which of the payments in some requests are new, and which are retries."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson

from fraudops.config.settings import UNITS, Roles
from fraudops.ledger import identity
from fraudops.ledger.decision_log import Decision, DecisionLog
from fraudops.reading.schema import as_rows
from fraudops.serving.contract import Refused
from fraudops.serving.state import State

Row = dict[str, Any]
Body = Row | list[Row]
_LONGEST_ID = 2000  # bytes, which PostgreSQL can index


class Payment(NamedTuple):
    """One row of a request."""

    id: str
    time: int
    row: Row
    place: list[int]  # in its request's body
    slot: int | None  # among those to decide; None for a retry
    is_new: bool  # to the ledger, too


@dataclass
class Requests:
    """Requests that are decided together, each as its payments.

    Attributes:
        bodies: Each request's payments, in the order given.
        undecided: Those that need a decision, by id, in the order of their slots.
        decided: The first answers to those that are retries, by id.
    """

    bodies: list[list[Payment]] = field(default_factory=list)
    undecided: dict[str, Payment] = field(default_factory=dict)
    decided: dict[str, Decision] = field(default_factory=dict)


def identify(state: State, log: DecisionLog, bodies: list[Body]) -> Requests:
    """Tell the new payments in these requests from the retries, and from the ledger's.

    Raises:
        Refused: For a payment from the future, or one under another payment's id.
    """
    roles, store, found = state.settings.data, state.champion.store, Requests()
    in_ledger: dict[int, Payment] = {}
    with_roles = state.contract.with_roles
    requests = [[(with_roles(row, place), place) for row, place in listed(body)] for body in bodies]
    if roles.id:
        state.past.recall(row[roles.id] for request in requests for row, _ in request)
    for request in requests:
        found.bodies.append([])
        for row, place in request:
            slot = len(found.undecided)
            id = row[roles.id] if roles.id else str(state.past.watermark.decision + 1 + slot)
            if len(id.encode()) > _LONGEST_ID:
                raise Refused(422, ([*place, roles.id or ""], f"is over {_LONGEST_ID:,} bytes"))
            time = microseconds(row[roles.time], roles) if roles.time else 0
            if not state.past.clock.believes(time):
                raise Refused(422, ([*place, roles.time], "is in the future"))
            payment = Payment(id, time, row, place, slot=None, is_new=False)
            held = store.find(id)
            if first := found.undecided.get(id):
                _require_same(state, first.row, payment)
            elif earlier := _earlier_decision(state, log, id, is_held=bool(held)):
                _require_same(state, orjson.loads(earlier.inputs), payment)
                found.decided[id] = earlier
            elif not held:
                payment = found.undecided[id] = payment._replace(slot=slot, is_new=True)
            else:
                payment = found.undecided[id] = payment._replace(time=held.time, slot=slot)
                in_ledger[held.number] = payment
            found.bodies[-1].append(payment)
    if in_ledger:
        numbers = np.array(list(in_ledger))
        stored = state.past.ledger.fetch(None, state.contract.identifying, numbers)
        for row, payment in zip(as_rows(stored), in_ledger.values(), strict=True):
            _require_same(state, row, payment)
    return found


def listed(body: Body) -> list[tuple[Row, list[int]]]:
    """The rows, each with its place in the body."""
    return [(row, [n]) for n, row in enumerate(body)] if isinstance(body, list) else [(body, [])]


def microseconds(value: int | float, roles: Roles) -> int:
    """Dates are whole microseconds already, and numbers are floats."""
    return value if isinstance(value, int) else round(value * UNITS[roles.time_unit])


def _earlier_decision(state: State, log: DecisionLog, id: str, is_held: bool) -> Decision | None:
    if is_held:
        return log.find(id)
    # The log remembers the payments that retention has dropped from the ledger.
    return log.find_all([id]).get(id) if state.past.ledger.kept.start else None


def _require_same(state: State, stored: Row, sent: Payment) -> None:
    roles, kinds = state.settings.data, state.past.ledger.stored_kinds
    compared = {name: kinds[name] for name in state.contract.identifying}
    if name := identity.first_difference(stored, sent.row, compared, roles):
        problem = (
            f"differs from that of the earlier payment with this {roles.id}. {identity.ADVICE}"
        )
        raise Refused(409, ([*sent.place, name], problem))
