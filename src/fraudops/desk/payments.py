"""Recent payments with their decisions and labels, from the ledger and the decision log.

They are kept in memory, so that the desk stores no second copy of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import orjson
import pandas as pd

from fraudops.config.settings import DAY, Kind, Roles
from fraudops.ledger import clock, decided, draining, identity
from fraudops.ledger import labels as label_rules
from fraudops.ledger.decision_log import DecisionLog, Watermark
from fraudops.ledger.index import Times
from fraudops.ledger.labels import NO_TIME, Labels
from fraudops.ledger.store import Ledger
from fraudops.reading.cells import as_text, text_of
from fraudops.reading.schema import event_times

DAYS_KEPT = 90


class Payment(NamedTuple):
    id: str | None
    time: int
    amount: float
    decision: str | None
    label: int | None
    parties: list[str | None]  # a value for each entity


class Party(NamedTuple):
    """A card, a merchant or a device, and what is known of its payments."""

    entity: str
    value: str
    payments: int
    frauds: int
    last_fraud: int | None


class Day(NamedTuple):
    start: int
    payments: int
    reviews: int
    declines: int


@dataclass(frozen=True)
class Payments:
    """It never changes, so threads can share it."""

    roles: Roles
    kinds: dict[str, Kind]
    facts: pd.DataFrame  # id, time, amount and decision
    parties: pd.DataFrame  # the entities, as text
    labels: Labels
    now: int  # on the transactions' clock
    watermark: Watermark

    @classmethod
    def load(cls, ledger: Ledger, log: DecisionLog, roles: Roles) -> Self:
        pending = draining.pending(log, ledger, roles)
        columns = filter(None, [roles.time, roles.amount, *roles.entities])
        whole = ledger.including(pending.batch)
        times = Times(whole, roles)
        now = clock.present(times.newest)
        records = whole.read(roles, columns, times.between(now - DAYS_KEPT * DAY))
        facts = {
            "id": pending.ids_of(records.arrival).array,
            "time": event_times(records.table, roles),
            "amount": records.table.get(roles.amount, np.nan),
            "decision": records.decisions["decision"],
        }
        parties = {name: as_text(records.table[name]) for name in roles.entities}
        tables = pd.DataFrame(facts), pd.DataFrame(parties, range(len(records)), dtype="str")
        return cls(roles, ledger.kinds(roles), *tables, records.labels, now, pending.watermark)

    def caught_up(self, log: DecisionLog) -> Self:
        """With what the log has gained since."""
        if not log.has_news(self.watermark):
            return self
        decisions, labels, watermark = log.since(self.watermark)
        facts, parties, roles = self.facts, self.parties, self.roles
        rows = self._rows([made.id for made in decisions])
        if new := [made for made, row in zip(decisions, rows, strict=True) if row < 0]:
            inputs = [orjson.loads(made.inputs) for made in new]
            more = {
                "id": [made.id for made in new],
                "time": [made.time for made in new],
                "amount": np.array([row.get(roles.amount) for row in inputs], float),
                "decision": draining.as_decided(new)["decision"],
            }
            named = {name: [_text(row.get(name)) for row in inputs] for name in roles.entities}
            facts = pd.concat([facts, pd.DataFrame(more)], ignore_index=True)
            parties = pd.concat(
                [parties, pd.DataFrame(named, range(len(new)), dtype="str")], ignore_index=True
            )
        now = clock.present(facts["time"].to_numpy())
        grown = replace(self, facts=facts, parties=parties, now=now, watermark=watermark)
        events = zip(grown._rows([label.id for label in labels]), labels, strict=True)
        arrived = Labels.of((row, e.label, e.known_at) for row, e in events if row >= 0)
        return replace(grown, labels=Labels.concat([self.labels, arrived]))

    def news(self, paid_at: dict[str, int], label: int) -> list[tuple[str, int, int]]:
        """What the log should record when these payments, by id, are found to have this label."""
        ids, rows = list(paid_at), self._rows(list(paid_at))
        declined = np.append(self.facts["decision"].to_numpy() == decided.DECLINE, False)[rows]
        news = label_rules.arrived(
            Labels.of((place, label, NO_TIME) for place in range(len(ids))),
            self._labels_of(rows),
            np.array(list(paid_at.values()), np.int64),
            declined,
            self.roles,
            self.now,
            resent=False,
        ).labels
        named = (ids[place] for place in news.row)
        return list(zip(named, news.label.tolist(), news.known_at.tolist(), strict=True))

    def timeline(self, card: str, most: int, including: Sequence[str]) -> list[Payment]:
        """A card's `most` newest payments and those with the given ids, the newest first."""
        rows = self._of_party(self.roles.entities[0], card)
        rows = rows[np.argsort(self.facts["time"].to_numpy()[rows], kind="stable")][::-1]
        facts, parties = _taken(self.facts, rows), _taken(self.parties, rows)
        labels = self._outcomes(rows).tolist()
        return [
            Payment(
                _text(id),
                time,
                amount,
                None if decision == decided.UNKNOWN else decided.DECISIONS[decision],
                None if labels[place] < 0 else labels[place],
                [_text(values[place]) for values in parties],
            )
            for place, (id, time, amount, decision) in enumerate(zip(*facts, strict=True))
            if place < most or id in including
        ]

    def party(self, entity: str, value: str) -> Party:
        rows = self._of_party(entity, value)
        frauds = self.facts["time"].to_numpy()[rows[self._outcomes(rows) == 1]]
        last = int(frauds.max()) if len(frauds) else None
        return Party(entity, value, len(rows), len(frauds), last)

    def today(self) -> Day:
        """The day that it is on the transactions' clock. Without a time column, every payment."""
        start, time = self.now // DAY * DAY, self.facts["time"].to_numpy()
        made = self.facts["decision"].to_numpy()[(start <= time) & (time < start + DAY)]
        reviews, declines = (int((made == d).sum()) for d in (decided.REVIEW, decided.DECLINE))
        return Day(start, len(made), reviews, declines)

    def _rows(self, ids: list[str]) -> np.ndarray:
        if not ids:
            return np.arange(0)
        return identity.positions(self.facts["id"], pd.Series(ids, dtype="str"))

    def _of_party(self, entity: str, value: str) -> np.ndarray:
        return np.flatnonzero(self.parties[entity] == value)

    def _labels_of(self, rows: np.ndarray) -> Labels:
        """The stored labels of these rows, by their places among them. A row of -1 has none."""
        place = np.full(len(self.facts) + 1, -1, np.int32)
        place[rows] = np.arange(len(rows))
        own = self.labels[(place >= 0)[self.labels.row]]
        return own.moved(place[own.row].astype(np.int64))

    def _outcomes(self, rows: np.ndarray) -> np.ndarray:
        """Each row's latest label, or -1. The lack of a chargeback counts once it is overdue."""
        time = self.facts["time"].to_numpy()[rows]
        declined = self.facts["decision"].to_numpy()[rows] == decided.DECLINE
        known = label_rules.when_known(self._labels_of(rows), time, self.roles)
        is_void = declined[known.row] | (known.known_at > self.now)
        known = known[~(label_rules.void_if_declined(known) & is_void)]
        latest = np.full(len(rows), -1)
        np.maximum.at(latest, known.row, np.arange(len(known)))
        return np.append(known.label, -1)[latest]


def _text(value: object) -> str | None:
    return None if pd.isna(value) else text_of(value)


def _taken(table: pd.DataFrame, rows: np.ndarray) -> list[list]:
    """Some rows of each column. A mask spares Arrow from joining a column's pieces first."""
    mask = np.zeros(len(table), bool)
    mask[rows] = True
    some = table[mask].loc[rows]
    return [some[name].tolist() for name in some]
