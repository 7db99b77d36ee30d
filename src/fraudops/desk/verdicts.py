"""Verdicts: giving one, undoing it, and the record of both.

A label can be reversed but never withdrawn. So a verdict from the pages is held for a few seconds,
in which it can be undone without a trace in the ledger, and is only then applied.
"""

import time
from typing import NamedTuple

from fraudops.decisions.lists import LONGEST_TEXT, check_name
from fraudops.desk import cases
from fraudops.desk.cases import Alert, Case, Conflict
from fraudops.desk.store import next_number
from fraudops.desk.wording import masked
from fraudops.errors import InputError
from fraudops.ledger.database import Database

HOLD_SECONDS = 10
LABELS = {"fraud": 1, "legitimate": 0, "unsure": None}
WORDS = {"fraud": "Fraud", "legitimate": "Legitimate", "unsure": "Can't tell"}
_ON_ALERTS = """
number IN (
    SELECT desk_rulings.verdict FROM desk_rulings JOIN desk_alerts ON alert = number WHERE {}
)
ORDER BY number
"""


class Verdict(NamedTuple):
    number: int
    verdict: str  # a key of LABELS
    note: str
    list: str | None  # that it puts the card on
    investigator: str
    given_at: float
    applied_at: float | None = None  # when its labels and its list's entry were written
    undone_by: str | None = None
    undone_at: float | None = None

    @property
    def is_label(self) -> bool:
        return self.applied_at is not None and LABELS[self.verdict] is not None


def checked_name(name: str) -> str:
    name = " ".join(str(name).split())
    if not (0 < len(name) <= 100 and name.isprintable()):
        raise InputError("An investigator's name is 1 to 100 printable characters.")
    return name


def give(
    db: Database,
    numbers: list[int],
    verdict: str,
    investigator: str,
    note: str = "",
    list_name: str | None = None,
) -> int:
    """Close these alerts of one case, and return the verdict's number. A repeat changes nothing.

    Args:
        db: The desk's, inside a transaction.
        numbers: The alerts'.
        verdict: A key of `LABELS`.
        investigator: Who gives it.
        note: It is stored with any card number masked.
        list_name: A list to put the card on.
    """
    if verdict not in LABELS:
        raise InputError("A verdict is fraud, legitimate or unsure.")
    note = note.replace("\r\n", "\n").strip()
    if len(note) > LONGEST_TEXT:
        raise InputError(f"A note is at most {LONGEST_TEXT:,} characters.")
    found = cases.with_alerts(db, numbers)
    if not found or len({case.key for case in found}) > 1:
        raise InputError("Choose at least one payment, of one card.")
    number = next_number(db, "desk_verdicts")
    given = Verdict(number, verdict, masked(note), list_name, investigator, time.time())
    for earlier in filter(None, (of_case(db, case) for case in found)):
        if len(found) == 1 and _terms(earlier) == _terms(given):
            return earlier.number
        words = WORDS[earlier.verdict].lower()
        raise Conflict(f"{earlier.investigator} has given a verdict already: {words}.")
    (case,) = found
    cases.require_free(case, investigator)
    chosen = [alert for alert in case.alerts if alert.number in numbers]
    if list_name:
        check_name(list_name)
        if not case.card:
            raise InputError("This payment has no card to put on a list.")
    if verdict == "unsure" and standing_label(db, chosen):
        raise Conflict("The verdict that was undone is a label now. Choose fraud or legitimate.")
    db.insert("desk_verdicts", [given])
    db.insert("desk_rulings", [(alert.number, number) for alert in chosen])
    db.among("UPDATE desk_alerts SET verdict = ? WHERE number IN ({})", numbers, [number])
    if len(chosen) == len(case.alerts) and case.holder:
        cases.put_back(db, investigator)
    return number


def undo(db: Database, number: int, investigator: str) -> None:
    """Return a verdict's alerts to the queue. A repeat changes nothing."""
    sql = "UPDATE desk_verdicts SET undone_by = ?, undone_at = ? WHERE number = ?"
    db.execute(f"{sql} AND undone_at IS NULL", [investigator, time.time(), number])
    db.execute("UPDATE desk_alerts SET verdict = NULL WHERE verdict = ?", [number])


def find(db: Database, number: int) -> Verdict:
    if not (found := _where(db, "number = ?", number)):
        raise InputError("There is no such verdict.")
    return found[0]


def of_case(db: Database, case: Case) -> Verdict | None:
    return find(db, case.verdict) if case.verdict else None


def alerts_of(db: Database, verdict: int) -> list[Alert]:
    ruled = "SELECT alert FROM desk_rulings WHERE verdict = ?"
    sql = f"SELECT * FROM desk_alerts WHERE number IN ({ruled}) ORDER BY number"
    return list(map(Alert._make, db.execute(sql, [verdict])))


def on_card(db: Database, case: Case) -> list[Verdict]:
    """Undone or not, the oldest first."""
    return _where(db, _ON_ALERTS.format("case_key = ?"), case.key)


def on_payment(db: Database, id: str) -> list[Verdict]:
    """Undone or not, the oldest first."""
    return _where(db, _ON_ALERTS.format("id = ?"), id)


def standing_label(db: Database, alerts: list[Alert]) -> Verdict | None:
    """The last verdict on any of these that became a label."""
    given = (verdict for alert in alerts for verdict in on_payment(db, alert.id))
    return max((verdict for verdict in given if verdict.is_label), default=None)


def due(db: Database, held_for: float, also: int) -> list[Verdict]:
    """Of those yet to be applied: all this many seconds old, and the one numbered `also`."""
    held = "applied_at IS NULL AND undone_at IS NULL AND (given_at <= ? OR number = ?)"
    return sorted(_where(db, held, time.time() - held_for, also))


def mark_applied(db: Database, number: int) -> None:
    db.execute("UPDATE desk_verdicts SET applied_at = ? WHERE number = ?", [time.time(), number])


def latest(db: Database, investigator: str, seconds: float) -> Verdict | None:
    """The investigator's last verdict in this long, unless it has been undone."""
    own = "investigator = ? AND given_at > ? ORDER BY given_at DESC LIMIT 1"
    found = _where(db, own, investigator, time.time() - seconds)
    return found[0] if found and not found[0].undone_at else None


def tally(db: Database, seconds: float) -> dict[str, int]:
    """How many payments got each verdict in this long."""
    sql = """
    SELECT given.verdict, count(*) FROM desk_verdicts AS given
    JOIN desk_alerts ON desk_alerts.verdict = given.number WHERE given_at > ? GROUP BY given.verdict
    """
    return dict.fromkeys(LABELS, 0) | dict(db.execute(sql, [time.time() - seconds]))


def _terms(verdict: Verdict) -> tuple[object, ...]:
    return verdict.verdict, verdict.note, verdict.list, verdict.investigator


def _where(db: Database, condition: str, *values: object) -> list[Verdict]:
    rows = db.execute(f"SELECT * FROM desk_verdicts WHERE {condition}", values)
    return list(map(Verdict._make, rows))
