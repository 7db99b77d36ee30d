"""Transactions in their one defined order, with labels and the times they became known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, Roles
from fraudops.data import schema

NO_TIME = np.iinfo(np.int64).min
LEAP = 31 * DAY  # a few rows this far ahead of all others have a wrong clock
_STRAYS = 50


def present(time: np.ndarray) -> int:
    """The newest time, but for strays: one would mature every label and age every history."""
    if len(time) < 10 * _STRAYS:
        return int(time.max())
    last = np.sort(np.partition(time, -_STRAYS)[-_STRAYS:])
    return int(last[np.append(np.diff(last) > LEAP, True).argmax()])


def dates_only_chargebacks(labels: pd.DataFrame) -> bool:
    """Then a fraud passed as legitimate until its chargeback came. Leaving it unlabelled till
    then would single it out in advance."""
    undated = labels["known_at"].to_numpy()[labels["label"].to_numpy() == 0] == NO_TIME
    return 2 * int(undated.sum()) > len(undated)


@dataclass(frozen=True)
class History:
    """Rows are ordered by time, then by arrival. Labels are ordered by `known_at`, then by row."""

    table: pd.DataFrame
    time: np.ndarray
    labels: pd.DataFrame  # row, label, known_at; a later label for a row reverses an earlier one

    @classmethod
    def of(cls, table: pd.DataFrame, labels: pd.DataFrame, roles: Roles) -> tuple[Self, np.ndarray]:
        """Order rows that come in arrival order. Also returns each one's new position."""
        time = schema.event_times(table, roles)
        position = np.arange(len(time))
        if (np.diff(time) < 0).any():
            order = np.argsort(time, kind="stable")
            table, time = table.iloc[order], time[order]
            position[order] = np.arange(len(time))
        presumed = np.arange(0)
        if roles.unlabelled == "legitimate":
            presumed = np.arange(len(time))
            labels = labels[(labels["label"] == 1) | labels.duplicated("row")]
        elif roles.label_time and dates_only_chargebacks(labels):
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
        return cls(table.reset_index(drop=True), time, labels), position

    def now(self, roles: Roles) -> int:
        if roles.now and roles.time:
            return int(schema.microseconds(schema.as_date(pd.Series([roles.now])), "s")[0])
        return present(self.time)

    def clock(self, roles: Roles) -> np.ndarray:
        """What tells earlier rows from later ones: their time or, without one, their arrival."""
        return self.time if roles.time else np.arange(len(self.time))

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
        return History(self.table.iloc[:count], self.time[:count], known)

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
        folder.mkdir(parents=True)
        self.table.to_parquet(folder / "transactions.parquet", index=False)
        self.labels.to_parquet(folder / "labels.parquet", index=False)

    @classmethod
    def load(cls, folder: Path, roles: Roles) -> Self:
        table = pd.read_parquet(folder / "transactions.parquet")
        labels = pd.read_parquet(folder / "labels.parquet")
        return cls(table, schema.event_times(table, roles), labels)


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


def row_keys(table: pd.DataFrame, columns: list[str]) -> pd.MultiIndex:
    """Identifies rows by their values. Look-alikes are told apart by their turn."""
    hashes = pd.util.hash_pandas_object(table[columns], index=False)
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()])
