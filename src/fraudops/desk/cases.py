"""The queue: the decision log's reviews, as one case for each card, and who is working on which."""

import re
import time
from typing import NamedTuple

import numpy as np
import orjson

from fraudops.config.layout import Layout
from fraudops.decisions.pricing import Pricing
from fraudops.desk.store import next_number
from fraudops.errors import InputError
from fraudops.ledger.database import Database, Row
from fraudops.ledger.decision_log import Decision, DecisionLog
from fraudops.ledger.store import Ledger
from fraudops.reading.cards import Cards
from fraudops.reading.cells import text_of

CLAIM_SECONDS = 15 * 60  # after which a case counts as abandoned
_DECISIONS_AT_ONCE = 100_000
_RANKED = """
SELECT case_key, sum(expected_loss) AS loss, min(number) AS first FROM desk_alerts
WHERE verdict IS NULL {} GROUP BY case_key ORDER BY loss DESC, first
"""
_CLAIMED = "SELECT case_key FROM desk_claims WHERE until > ?"


class Conflict(InputError):
    """Someone else has the case, or it has changed since it was read."""


class Alert(NamedTuple):
    """A payment that was sent to review. Its cause is left out, as it would sway the verdict."""

    number: int
    id: str
    card: str | None
    case_key: str  # shared by a card's alerts
    time: int
    decided_at: float
    amount: float | None
    fraud_probability: float
    expected_loss: float
    reasons: str
    rules: str
    verdict: int | None


class Case(NamedTuple):
    """Some alerts of one card, the oldest first, and who is working on them."""

    alerts: list[Alert]
    holder: str | None

    @property
    def number(self) -> int:
        return self.alerts[0].number

    @property
    def key(self) -> str:
        return self.alerts[0].case_key

    @property
    def verdict(self) -> int | None:
        """Its number, once the case is closed."""
        return self.alerts[0].verdict

    @property
    def card(self) -> str | None:
        return self.alerts[0].card

    @property
    def expected_loss(self) -> float:
        return sum(alert.expected_loss for alert in self.alerts)

    @property
    def age(self) -> float:
        return time.time() - self.alerts[0].decided_at

    @property
    def gravest(self) -> Alert:
        return max(self.alerts, key=lambda alert: alert.expected_loss)


class Backlog(NamedTuple):
    cases: int
    payments: int
    expected_loss: float
    oldest: float  # in seconds


def follow(db: Database, log: DecisionLog, layout: Layout) -> None:
    """Add the reviews that the decision log has gained."""
    ((followed,),) = db.execute("SELECT coalesce(max(followed), 0) FROM desk_progress")
    last = log.last().decision
    # A log that is behind us has been restored, and will use its later numbers again.
    for after in range(followed if followed <= last else 0, last, _DECISIONS_AT_ONCE):
        through = min(after + _DECISIONS_AT_ONCE, last)
        found = _as_alerts(layout, log.alerts(after, through))
        with db.transaction():
            numbered = enumerate(found, next_number(db, "desk_alerts"))
            rows = (alert._replace(number=number) for number, alert in numbered)
            db.insert("desk_alerts", rows, "(id) DO NOTHING")  # another process may be following
            db.execute("DELETE FROM desk_progress")
            db.insert("desk_progress", [[through]])


def queue(db: Database, most: int | None = None, skip: int = 0) -> list[Case]:
    """The waiting cases, the greatest expected loss first."""
    sql = f"""
    SELECT desk_alerts.* FROM ({_RANKED.format("")} LIMIT ? OFFSET ?) AS ranked
    JOIN desk_alerts USING (case_key) WHERE verdict IS NULL ORDER BY loss DESC, first, number
    """
    return _grouped(db, db.execute(sql, [most or 2**62, skip]))


def backlog(db: Database) -> Backlog:
    ((cases, payments, loss, oldest),) = db.execute(
        "SELECT count(DISTINCT case_key), count(*), sum(expected_loss), min(decided_at) "
        "FROM desk_alerts WHERE verdict IS NULL"
    )
    return Backlog(cases, payments, loss or 0.0, time.time() - oldest if payments else 0.0)


def with_alerts(db: Database, numbers: list[int]) -> list[Case]:
    """The case of each alert: its card's waiting alerts, or those that shared its verdict."""
    sql = """
    SELECT * FROM desk_alerts WHERE (case_key, coalesce(verdict, 0)) IN
    (SELECT case_key, coalesce(verdict, 0) FROM desk_alerts WHERE number IN ({}))
    """
    return _grouped(db, sorted(set(db.among(sql, numbers))))


def with_alert(db: Database, number: int) -> Case:
    if not (found := with_alerts(db, [number])):
        raise InputError("There is no such case.")
    return found[0]


def of_payment(db: Database, id: object, cards: Cards) -> Alert:
    spellings = [_as_id(id), cards.text(_as_id(id))]  # an id may be a card's number
    if not (rows := db.execute("SELECT * FROM desk_alerts WHERE id IN (?, ?)", spellings)):
        raise InputError("No payment with that id was sent to review.")
    return Alert._make(rows[0])


def search(db: Database, words: str, cards: Cards, most: int = 50) -> list[Case]:
    """Cases, closed ones too, by a payment's id, a card, or a card's last four characters.

    A card's whole number is looked up by its token, which `cards` gives.
    """
    words = _as_id(words).lstrip("• ")
    token = cards.text(words)
    matches = "id IN (?, ?) OR case_key IN (?, ?, ?)"
    values = [words, token, *(f"card:{card}" for card in (words, re.sub("[ -]", "", words), token))]
    if len(words) == 4:
        matches, values = f"{matches} OR substr(card, length(card) - 3) = ?", [*values, words]
    sql = f"""
    SELECT min(number) AS first FROM desk_alerts WHERE {matches}
    GROUP BY case_key, verdict ORDER BY first DESC LIMIT ?
    """
    return with_alerts(db, [number for (number,) in db.execute(sql, [*values, most])])


def take(db: Database, case: Case, investigator: str) -> None:
    """Reserve a case, in place of any other that the investigator has. Call it in a transaction."""
    require_free(case, investigator)
    put_back(db, investigator)
    db.execute("DELETE FROM desk_claims WHERE case_key = ?", [case.key])
    db.insert("desk_claims", [(case.key, investigator, time.time() + CLAIM_SECONDS)])


def take_next(db: Database, investigator: str) -> Case | None:
    """The case that the investigator has already, or else the first that nobody has."""
    own = _RANKED.format(f"AND case_key IN ({_CLAIMED} AND investigator = ?)")
    free = _RANKED.format(f"AND case_key NOT IN ({_CLAIMED})")
    now = time.time()
    best = db.execute(own, [now, investigator]) or db.execute(f"{free} LIMIT 1", [now])
    if not best:
        return None
    _, _, first = best[0]
    case = with_alert(db, first)
    take(db, case, investigator)
    return case


def put_back(db: Database, investigator: str) -> None:
    db.execute("DELETE FROM desk_claims WHERE investigator = ?", [investigator])


def require_free(case: Case, investigator: str) -> None:
    if case.holder not in (None, investigator):
        raise Conflict(f"{case.holder} is working on this case.")


def _as_id(value: object) -> str:
    try:
        return text_of(value) or ""
    except ValueError as error:
        raise InputError(f"That id {error}.") from None


def _grouped(db: Database, rows: list[Row]) -> list[Case]:
    claims = "SELECT case_key, investigator FROM desk_claims WHERE until > ?"
    holders: dict[str, str] = dict(db.execute(claims, [time.time()]))
    cases: dict[tuple[str, int | None], Case] = {}
    for alert in map(Alert._make, rows):
        holder = None if alert.verdict else holders.get(alert.case_key)
        cases.setdefault((alert.case_key, alert.verdict), Case([], holder)).alerts.append(alert)
    return list(cases.values())


def _as_alerts(layout: Layout, reviews: list[Decision]) -> list[Alert]:
    """They have yet to be numbered."""
    reviews = [review for review in reviews if review.inputs != b"{}"]  # not the erased ones
    if not reviews:
        return []
    settings = layout.settings()
    roles, pricing = settings.data, Pricing.of(settings, Ledger(layout.ledger))
    rows = [dict.fromkeys(pricing.columns) | orjson.loads(review.inputs) for review in reviews]
    amounts = [row.get(roles.amount) for row in rows]
    stakes = pricing.on_rows(rows).at_stake(np.array(amounts, float)).tolist()
    found = []
    for review, row, amount, stake in zip(reviews, rows, amounts, stakes, strict=True):
        card = row.get(roles.entities[0]) if roles.entities else None
        card = None if card is None else text_of(card)
        found.append(
            Alert(
                number=0,
                id=review.id,
                card=card,
                case_key=f"card:{card}" if card else f"payment:{review.id}",
                time=review.time,
                decided_at=review.decided_at,
                amount=amount,
                fraud_probability=review.fraud_probability,
                expected_loss=review.fraud_probability * stake,
                reasons=review.reasons,
                rules=review.rules,
                verdict=None,
            )
        )
    return found
