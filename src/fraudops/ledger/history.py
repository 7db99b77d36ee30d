"""Transactions in their one defined order, with labels and the times they became known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, Roles
from fraudops.reading import schema

NO_TIME = np.iinfo(np.int64).min
LEAP = 31 * DAY  # a few rows this far ahead of all others have a wrong clock
STRAYS = 50


def present(time: np.ndarray) -> int:
    """The newest time, but for strays: one would mature every label and age every history."""
    if len(time) < 10 * STRAYS:
        return int(time.max())
    last = np.sort(np.partition(time, -STRAYS)[-STRAYS:])
    return int(last[np.append(np.diff(last) > LEAP, True).argmax()])


def undated_lead(labels: pd.DataFrame) -> int:
    """How many more of the legitimate labels lack a time than have one.

    Above 0, only chargebacks are dated. A fraud then passed as legitimate until its chargeback
    came: leaving it unlabelled till then would single it out in advance.
    """
    undated = labels["known_at"].to_numpy()[labels["label"].to_numpy() == 0] == NO_TIME
    return 2 * int(undated.sum()) - len(undated)


@dataclass(frozen=True)
class History:
    """Rows are ordered by time, then by arrival. Labels are ordered by `known_at`, then by row."""

    table: pd.DataFrame
    time: np.ndarray
    labels: pd.DataFrame  # row, label, known_at; a later label for a row reverses an earlier one
    arrival: np.ndarray  # each row's number in the ledger
    stands_for: np.ndarray | None = None  # in a sample, how many rows each one was drawn from

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        labels: pd.DataFrame,
        roles: Roles,
        numbers: np.ndarray | None = None,
        lead: int | None = None,
    ) -> tuple[Self, np.ndarray]:
        """Order rows that come in arrival order. Also returns each one's new position.

        Part of a ledger comes with its rows' `numbers`, and the `undated_lead` of the whole.
        """
        time = schema.event_times(table, roles)
        position = np.arange(len(time))
        arrival = np.arange(len(time)) if numbers is None else numbers
        if (np.diff(time) < 0).any():
            order = np.argsort(time, kind="stable")
            table, time, arrival = table.iloc[order], time[order], arrival[order]
            position[order] = np.arange(len(time))
        presumed = np.arange(0)
        if roles.unlabelled == "legitimate":
            presumed = np.arange(len(time))
            labels = labels[(labels["label"] == 1) | labels.duplicated("row")]
        elif roles.label_time and (undated_lead(labels) if lead is None else lead) > 0:
            first = labels.drop_duplicates("row")
            presumed = first["row"][
                (first["label"] == 1) & (first["known_at"] != NO_TIME)
            ].to_numpy()
        if len(presumed):
            cleared = {"row": presumed, "label": np.int8(0), "known_at": NO_TIME}
            labels = pd.concat([pd.DataFrame(cleared), labels])
        row = position[labels["row"].to_numpy()]
        known_at = time[row] + roles.delay
        if roles.time:
            known_at = np.maximum(known_at, labels["known_at"].to_numpy())
        order = np.lexsort((row, known_at))
        last = np.ones(len(order), bool)  # of a row's labels at one moment, only the last counts
        last[:-1] = (np.diff(row[order]) != 0) | (np.diff(known_at[order]) != 0)
        order = order[last]
        events = {"row": row, "label": labels["label"].to_numpy(), "known_at": known_at}
        labels = pd.DataFrame({name: values[order] for name, values in events.items()})
        return cls(table.reset_index(drop=True), time, labels, arrival), position

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One history from several that share no row."""
        if len(parts) == 1:
            return parts[0]
        time = np.concatenate([part.time for part in parts])
        arrival = np.concatenate([part.arrival for part in parts])
        order = np.lexsort((arrival, time))
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        firsts = np.cumsum([0, *(len(part.time) for part in parts[:-1])])
        labels = pd.concat(
            part.labels.assign(row=position[first + part.labels["row"].to_numpy()])
            for first, part in zip(firsts, parts, strict=True)
        )
        labels = labels.iloc[np.lexsort((labels["row"], labels["known_at"]))]
        table = pd.concat([part.table for part in parts]).iloc[order].reset_index(drop=True)
        weights = [part.stands_for for part in parts if part.stands_for is not None]
        stands_for = np.concatenate(weights)[order] if weights else None
        return cls(table, time[order], labels.reset_index(drop=True), arrival[order], stands_for)

    def where(self, kept: np.ndarray) -> "History":
        """The rows that a mask keeps, with their labels."""
        none = History(self.table[:0], self.time[:0], self.labels[:0], self.arrival[:0])
        return dict(self.dealt(kept.astype(np.int8) - 1)).get(0, none)

    def dealt(self, hand: np.ndarray) -> Iterator[tuple[int, "History"]]:
        """Each hand that has rows, and those rows. A row of hand -1 is left out."""
        for number, rows, table, labels in deal(self.table, self.labels, hand):
            yield number, History(table, self.time[rows], labels, self.arrival[rows])

    def within(self, start: int, end: int) -> np.ndarray:
        """A mask of the rows that happened, or got a label, in this time."""
        inside = (start <= self.time) & (self.time <= end)
        inside[self.labels["row"].to_numpy()[self.labels["known_at"].between(start, end)]] = True
        return inside

    def seen_from(self, rows: np.ndarray, horizon: int) -> tuple["History", np.ndarray]:
        """The stretch that these rows can see, and their positions in it."""
        start, last = self.time[rows.min()] - horizon, rows.max()
        known = self.labels["known_at"].to_numpy().searchsorted([start, self.time[last]])
        labels = self.labels.iloc[slice(*known)]
        kept = slice(labels["row"].to_numpy().min(initial=self.time.searchsorted(start)), last + 1)
        labels = labels.assign(row=labels["row"] - kept.start)
        stretch = History(self.table.iloc[kept], self.time[kept], labels, self.arrival[kept])
        return stretch, rows - kept.start

    def represented(self, rows: np.ndarray | slice) -> np.ndarray:
        """How many of the ledger's rows each of these stands for."""
        whole = np.broadcast_to(1.0, len(self.time))
        return (whole if self.stands_for is None else self.stands_for)[rows]

    def now(self, roles: Roles) -> int:
        if roles.now and roles.time:
            return int(schema.microseconds(schema.as_date(pd.Series([roles.now])), "s")[0])
        return present(self.time)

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

    def as_of(self, moment: int) -> "History":
        """What had happened, and what was known, at that moment."""
        count = np.searchsorted(self.time, moment, side="right")
        known = self.labels[self.labels["known_at"] <= moment]
        stands_for = None if self.stands_for is None else self.stands_for[:count]
        table = self.table.iloc[:count]
        return History(table, self.time[:count], known, self.arrival[:count], stands_for)

    def outcomes(self, within: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """Each row's latest label (-1 if it has none), and when that became known.

        Only labels that came `within` this long of their transaction count.
        """
        row, label, known_at = (self.labels[name].to_numpy() for name in self.labels)
        events = np.flatnonzero(known_at - self.time[row] <= within)
        latest = np.full(len(self.time), -1)
        np.maximum.at(latest, row[events], events)
        never = np.iinfo(np.int64).max
        return np.append(label, np.int8(-1))[latest], np.append(known_at, never)[latest]

    def save(self, folder: Path) -> None:
        """As one part of the history in `folder`."""
        if len(self.time):
            folder /= f"{self.arrival.min():012d}"
            folder.mkdir(parents=True, exist_ok=True)
            self.table.to_parquet(folder / "transactions.parquet", index=False)
            self.labels.to_parquet(folder / "labels.parquet", index=False)
            pd.DataFrame({"arrival": self.arrival}).to_parquet(folder / "arrival.parquet")

    @staticmethod
    def parts(folder: Path) -> list[Path]:
        return sorted(folder.glob("[0-9]*"))

    @classmethod
    def load(cls, part: Path, roles: Roles, columns: Sequence[str] | None = None) -> Self:
        wanted = columns and list(dict.fromkeys(filter(None, [roles.time, *columns])))
        table = pd.read_parquet(part / "transactions.parquet", columns=wanted)
        labels = pd.read_parquet(part / "labels.parquet")
        arrival = pd.read_parquet(part / "arrival.parquet")["arrival"].to_numpy()
        return cls(table, schema.event_times(table, roles), labels, arrival)


def deal(
    table: pd.DataFrame, labels: pd.DataFrame, hand: np.ndarray
) -> Iterator[tuple[int, np.ndarray, pd.DataFrame, pd.DataFrame]]:
    """Each hand from 0 that has rows: its number, their places, they, and their labels."""
    labelled, place = labels["row"].to_numpy(), np.empty(len(hand), np.int64)
    events = pd.Series(hand[labelled]).groupby(hand[labelled]).indices
    for number, rows in pd.Series(hand).groupby(hand).indices.items():
        if number >= 0:
            place[rows], own = np.arange(len(rows)), events.get(number, rows[:0])
            theirs = labels.iloc[own].assign(row=place[labelled[own]]).reset_index(drop=True)
            yield int(number), rows, table.iloc[rows].reset_index(drop=True), theirs


def take_labels(table: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Part a typed table into its transactions and its labels, if it has any."""
    label = table.get(roles.label, pd.Series(np.nan, table.index)).to_numpy()
    known_at = np.full(len(table), NO_TIME)
    if roles.label_time in table:
        known_at = schema.microseconds(table[roles.label_time], roles.time_unit)
    row = np.flatnonzero(~np.isnan(label))
    labels = {"row": row, "label": label[row].astype(np.int8), "known_at": known_at[row]}
    return table.drop(columns=[roles.label, roles.label_time], errors="ignore"), pd.DataFrame(
        labels
    )


def find_rows(past: pd.DataFrame, table: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Where each of the table's rows is in `past`, or -1. Look-alikes are paired in turn."""
    keys = np.zeros(len(past) + len(table), np.uint64)
    for name in columns:
        codes = pd.factorize(pd.concat([past[name], table[name]]))[0]
        keys = pd.util.hash_array(keys + codes.astype(np.uint64))

    def in_turn(keys: np.ndarray) -> pd.Index:
        index = pd.Index(keys)
        turn = 0 if index.is_unique else index.to_series().groupby(keys).cumcount().to_numpy("u8")
        return index + turn

    return in_turn(keys[: len(past)]).get_indexer(in_turn(keys[len(past) :]))
