"""One entity's rows and labels, in the arrays that the feature code takes."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fraudops.features import kernels
from fraudops.features.grouping import Grouped, GroupedLabels, Grouping
from fraudops.ledger.labels import FOREVER, StandingLabels

# A row's facts are these three, then each value, each column's code and each measure.
TIME, NUMBER, DECLINED = range(3)
_VALUE = 3  # among a track's own fields; the paired columns' codes follow, then the measures
# A label's fields: those of `GroupedLabels`, then its row's number.
_KNOWN_AT, _UNTIL, _LABEL, _PAID_AT, _PAID, _ROW = range(6)
LONG = 500  # rows or labels, below which copying them all is the quickest way to add one


class Columns:
    """An array of [field, item] that is never changed. Adding to a long one seldom copies it.

    It is the start of a buffer, which it shares with those made from it. Only the first of them
    to grow may use the room that is left.
    """

    __slots__ = ("_buffer", "array")

    def __init__(self, array: np.ndarray, buffer: np.ndarray | None = None) -> None:
        self.array, self._buffer = array, buffer

    def __len__(self) -> int:
        return self.array.shape[1]

    def plus(self, more: np.ndarray) -> "Columns":
        start, buffer = len(self), self._buffer
        if (end := start + more.shape[1]) < LONG:
            return Columns(np.concatenate((self.array, more), axis=1))
        if buffer is None or end > buffer.shape[1]:
            buffer = np.empty((len(more), end + end // 8), np.int64)
            buffer[:, :start] = self.array
        self._buffer = None
        buffer[:, start:end] = more
        return Columns(buffer[:, :end], buffer)


class Relabelling(NamedTuple):
    """One row's labels, in place of any that it had; and the change that came before."""

    number: int
    labels: np.ndarray
    had_labels: bool
    previous: "Relabelling | None"


@dataclass(slots=True, eq=False)
class Track:
    """What it holds never changes: each addition makes a new one."""

    rows: Columns  # in the history's order
    _labels: Columns  # likewise
    _unmerged: Relabelling | None = None  # so that a label costs the same however many there are

    def merge(self) -> None:
        """Put the labels that have come since in their places."""
        if self._unmerged:
            self._labels, self._unmerged = _merged(self._labels, self._unmerged), None

    def through(self, row: np.ndarray) -> "Track":
        """The rows that come before this one, and then it."""
        rows, time, number = self.rows.array, row.item(TIME), row.item(NUMBER)
        end = rows.shape[1]
        if end and rows.item(TIME, -1) > time:
            end = int(rows[TIME].searchsorted(time, "right"))
        while end and rows.item(TIME, end - 1) == time and rows.item(NUMBER, end - 1) >= number:
            end -= 1
        before = self.rows if end == len(self.rows) else Columns(rows[:, :end])
        return Track(before.plus(row[:, None]), self._labels, self._unmerged)

    def followed_by(self, rows: np.ndarray) -> "Track":
        return Track(self.rows.plus(rows), self._labels, self._unmerged)

    def relabelled(self, row: np.ndarray, own: StandingLabels, had_labels: bool) -> "Track":
        """With these labels for the row, in place of those that it had."""
        new = np.empty((_ROW + 1, len(own)), np.int64)
        new[:_PAID_AT] = own.known_at, own.until, own.label
        new[_PAID_AT:] = row[[TIME, _VALUE, NUMBER], None]
        change = Relabelling(row.item(NUMBER), new, had_labels, self._unmerged)
        return Track(self.rows, self._labels, change)

    def recent(self, count: int, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the labels that the last `count` rows can see."""
        self.merge()
        rows, labels = self.rows.array, self._labels.array
        if rows.shape[1] < LONG:
            return rows, labels
        edge = rows.item(TIME, -count) - horizon
        known = slice(*labels[_KNOWN_AT].searchsorted([edge, rows.item(TIME, -1)]))
        return rows[:, rows[TIME].searchsorted(edge) :], labels[:, known]


def _merged(labels: Columns, change: Relabelling | None) -> Columns:
    newest, replaced = dict[int, np.ndarray](), []
    while change:
        newest.setdefault(change.number, change.labels)
        replaced += [change.number] * change.had_labels
        change = change.previous
    new, old = np.concatenate([*newest.values()], axis=1), labels.array
    # Most labels are the newest, so only the end needs putting in order.
    first = int(old[_KNOWN_AT].searchsorted(new[_KNOWN_AT].min(initial=FOREVER)))
    if replaced or first < len(labels):
        before, end = old[:, :first], old[:, first:]
        if replaced:
            before, end = (_without(part, replaced) for part in (before, end))
        labels, new = Columns(before), np.concatenate((end, new), axis=1)
    if new.shape[1] > 1:
        new = new.take(np.lexsort(new[[_ROW, _PAID_AT, _KNOWN_AT]]), axis=1)
    return labels.plus(new)


def _without(labels: np.ndarray, rows: list[int]) -> np.ndarray:
    gone = labels[_ROW] == rows[0] if len(rows) == 1 else np.isin(labels[_ROW], rows)
    return labels.compress(~gone, axis=1) if gone.any() else labels


class Tracks:
    """The tracks of one grouping's entities, as they were when the past was built."""

    def __init__(
        self,
        grouping: Grouping,
        by: list[int],
        fields: list[int],
        facts: np.ndarray,
        labels: StandingLabels,
    ) -> None:
        """`by` and `fields` are places among the facts."""
        self.grouping, self.by = grouping, by
        self.fields = np.array([TIME, NUMBER, DECLINED, *fields])
        key = facts[by[0]]
        order, self._starts = _ordered(key, key.max())
        self._rows = facts[self.fields].take(order, axis=1)
        self._further = facts[by[1:]].take(order, axis=1)
        labels = labels if grouping.labelled else labels[:0]
        order, self._label_starts = _ordered(key[labels.row], key.max())
        labels = labels[order]
        paid = (facts[field][labels.row] for field in (TIME, fields[0], NUMBER))
        self._labels = np.array([labels.known_at, labels.until, labels.label, *paid])
        self.empty = Track(Columns(self._rows[:, :0]), Columns(self._labels[:, :0]))

    def of(self, first: int, *further: int) -> Track:
        if first + 1 >= len(self._starts):
            return self.empty
        rows = slice(self._starts.item(first), self._starts.item(first + 1))
        known = slice(self._label_starts.item(first), self._label_starts.item(first + 1))
        labels = Columns(self._labels[:, known])
        if not further:
            return Track(Columns(self._rows[:, rows]), labels)
        alike = np.equal(further, self._further[:, rows].T).all(axis=1)
        return Track(Columns(self._rows[:, rows].compress(alike, axis=1)), labels)

    def grouped(self, runs: dict[Track, list[int]], spare: np.ndarray, horizon: int) -> Grouped:
        """For the features of each track's last rows, which have these slots."""
        seen = [track.recent(len(own), horizon) for track, own in runs.items()]
        rows, starts = _joined([rows for rows, _ in seen])
        slots = np.empty(starts[-1], np.int64)
        slots.fill(-1)
        for own, end in zip(runs.values(), starts[1:], strict=True):
            slots[end - len(own) : end] = own
        known = None
        if self.grouping.labelled:
            labels, firsts = _joined([labels for _, labels in seen])
            known = GroupedLabels(np.array(firsts), *labels[:_ROW])
        others, measures, field = {}, {}, _VALUE + 1
        for name in self.grouping.others:
            others[name], field = (rows[field], spare), field + 1
        for name in self.grouping.measures:
            measures[name], field = rows[field].view(np.float64), field + 1
        time, value, declined = rows[TIME], rows[_VALUE], rows[DECLINED]
        return Grouped(np.array(starts), slots, time, value, declined, others, known, measures)


def _ordered(codes: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows by their codes, and where each code starts."""
    place, starts = kernels.group(codes, np.ones(most + 1, bool))
    return kernels.placed(np.arange(len(codes)), place, starts), starts


def _joined(parts: list[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """End to end, and where each begins and the last ends."""
    starts = [0, *accumulate([part.shape[1] for part in parts])]
    return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0], starts
