"""Payments in their one defined order, with labels and the times they became known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, Roles
from fraudops.ledger import clock
from fraudops.ledger.decided import DECIDED
from fraudops.ledger.labels import KnownLabels, when_known
from fraudops.ledger.records import Records, Rows
from fraudops.reading import schema


@dataclass(frozen=True)
class History(Rows[KnownLabels]):
    """Rows are ordered by time, then by arrival."""

    time: np.ndarray
    unfit: np.ndarray  # rows that are only history; `ledger.eligibility` marks them
    stands_for: np.ndarray | None = None  # in a sample, how many rows each one was drawn from

    @classmethod
    def of(cls, records: Records, roles: Roles) -> tuple[Self, np.ndarray]:
        """The records in order, and each one's new position."""
        time = schema.event_times(records.table, roles)
        position = np.arange(len(time))
        if (np.diff(time) < 0).any():
            order = np.argsort(time, kind="stable")
            records, time = records.take(order), time[order]
            position[order] = np.arange(len(time))
        history = cls(
            records.table.reset_index(drop=True),
            when_known(records.labels, time, roles),
            records.decisions,
            records.arrival,
            time,
            unfit=np.zeros(len(time), bool),
        )
        return history, position

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One history from several that share no row."""
        if len(parts) == 1:
            return parts[0]
        whole = cls.concat(parts)
        whole = whole.take(np.lexsort((whole.arrival, whole.time)))
        labels = whole.labels
        return replace(whole, labels=labels[np.lexsort((labels.row, labels.known_at))])

    def where(self, kept: np.ndarray) -> Self:
        """The rows that a mask keeps, with their labels."""
        return self.take(np.flatnonzero(kept))

    def within(self, start: int, end: int) -> np.ndarray:
        """A mask of the rows that happened, or got a label, in this time."""
        inside, known_at = (start <= self.time) & (self.time <= end), self.labels.known_at
        inside[self.labels.row[(start <= known_at) & (known_at <= end)]] = True
        return inside

    def seen_from(self, rows: np.ndarray, horizon: int) -> tuple[Self, np.ndarray]:
        """The stretch that these rows can see, and their positions in it."""
        start, last = self.time[rows.min()] - horizon, rows.max()
        labels = self.labels[slice(*self.labels.known_at.searchsorted([start, self.time[last]]))]
        first = labels.row.min(initial=self.time.searchsorted(start))
        return self._with(slice(first, last + 1), labels.moved(labels.row - first)), rows - first

    def as_of(self, moment: int) -> Self:
        """What had happened, and what was known, at that moment."""
        rows = slice(self.time.searchsorted(moment, "right"))
        return self._with(rows, self.labels[: self.labels.known_at.searchsorted(moment, "right")])

    def outcomes(self, known_by: float = np.inf, within: float = np.inf) -> np.ndarray:
        """Each row's latest label, or -1 if it has none.

        Only labels count that were `known_by` that moment, and `within` this long of the payment.
        """
        labels = self.labels
        counted = labels.known_at <= known_by
        if within < np.inf:
            counted &= labels.known_at - self.time[labels.row] <= within
        events, latest = np.flatnonzero(counted), np.full(len(self), -1)
        np.maximum.at(latest, labels.row[events], events)
        return np.append(labels.label, np.int8(-1))[latest]

    def represented(self, rows: np.ndarray | slice) -> np.ndarray:
        """How many of the ledger's rows each of these stands for."""
        whole = np.broadcast_to(1.0, len(self.time))
        return (whole if self.stands_for is None else self.stands_for)[rows]

    def now(self, roles: Roles) -> int:
        return clock.fixed(roles) or clock.present(self.time)

    def clock(self, roles: Roles) -> np.ndarray:
        """What tells earlier rows from later ones: their time or, without one, their arrival."""
        return self.time if roles.time else self.arrival

    def column(self, name: str | None, rows: np.ndarray, default: float) -> np.ndarray:
        """A role's values in these rows, or the default where no column has the role."""
        return self.table[name].to_numpy()[rows] if name else np.full(len(rows), default)

    def moment(self, time: int, roles: Roles) -> str:
        """A time, in words that suit the time column."""
        if not roles.time:
            return f"row {len(self.time):,}"
        if schema.kind_of(self.table[roles.time]) == "date":
            return f"{pd.Timestamp(time, unit='us'):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"day {time / DAY:.1f}"

    def parse_moment(self, text: str, roles: Roles, option: str) -> int:
        """A time that the user wrote as the time column would."""
        kinds = {option: schema.kind_of(self.table[roles.time])}
        typed = schema.conform(pd.DataFrame({option: [text]}), kinds, roles.notation)
        return int(schema.microseconds(typed[option], roles.time_unit)[0])

    def save(self, folder: Path) -> None:
        """Write these rows as one part of the history in `folder`."""
        if not len(self):
            return
        folder /= f"{self.arrival.min():012d}"
        folder.mkdir(parents=True, exist_ok=True)
        facts = pd.DataFrame(self.decisions).assign(arrival=self.arrival, unfit=self.unfit)
        self.table.to_parquet(folder / "transactions.parquet", index=False)
        pd.DataFrame(vars(self.labels)).to_parquet(folder / "labels.parquet", index=False)
        facts.to_parquet(folder / "facts.parquet", index=False)

    @staticmethod
    def parts(folder: Path) -> list[Path]:
        return sorted(folder.glob("[0-9]*"))

    @classmethod
    def load(cls, part: Path, roles: Roles, columns: Sequence[str] | None = None) -> Self:
        """One of the `parts` that `save` wrote, with these columns and the time, or all."""
        wanted = columns and list(dict.fromkeys(filter(None, [roles.time, *columns])))
        table = pd.read_parquet(part / "transactions.parquet", columns=wanted)
        labels, facts = (pd.read_parquet(part / f"{name}.parquet") for name in ("labels", "facts"))
        return cls(
            table,
            KnownLabels(**{name: column.to_numpy() for name, column in labels.items()}),
            np.array(facts[list(DECIDED.names or ())].to_records(index=False), DECIDED),
            facts["arrival"].to_numpy(),
            schema.event_times(table, roles),
            facts["unfit"].to_numpy(),
        )
