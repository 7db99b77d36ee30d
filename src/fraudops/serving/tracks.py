"""One entity's rows and labels, in the arrays that the feature code takes."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fraudops.features import kernels
from fraudops.features.grouping import Grouped, GroupedLabels, Grouping
from fraudops.ledger.labels import FOREVER, StandingLabels

# A row's facts are these three, then each value, each column's code and each measure.
TIME, NUMBER, DECLINED = range(3)
_VALUE = 3  # among a track's own fields; the paired columns' codes follow, then the measures
# A label's fields: those of `GroupedLabels`, then its row's number.
_KNOWN_AT, _UNTIL, _LABEL, _PAID_AT, _PAID, _ROW = range(6)


@dataclass(slots=True, eq=False)
class Track:
    """Never changed: each addition makes a new one."""

    rows: np.ndarray  # [field, row], in the history's order
    labels: np.ndarray  # [field, label], likewise

    def through(self, row: np.ndarray) -> "Track":
        """The rows that come before this one, and then it."""
        rows, time, number = self.rows, row.item(TIME), row.item(NUMBER)
        end = rows.shape[1]
        if end and rows.item(TIME, -1) > time:
            end = int(rows[TIME].searchsorted(time, "right"))
        while end and rows.item(TIME, end - 1) == time and rows.item(NUMBER, end - 1) >= number:
            end -= 1
        return Track(np.concatenate((rows[:, :end], row[:, None]), axis=1), self.labels)

    def relabelled(self, row: np.ndarray, own: StandingLabels) -> "Track":
        """With these labels for the row, in place of those that it had."""
        new = np.empty((_ROW + 1, len(own)), np.int64)
        new[:_PAID_AT] = own.known_at, own.until, own.label
        new[_PAID_AT:] = row[[TIME, _VALUE, NUMBER], None]
        replaced = self.labels[_ROW] == row[NUMBER]
        others = self.labels[:, ~replaced] if replaced.any() else self.labels
        labels = np.concatenate((others, new), axis=1)
        # Most labels are the newest, so only the end needs putting in order.
        first = others[_KNOWN_AT].searchsorted(own.known_at.min(initial=FOREVER))
        end = labels[:, first:]
        labels[:, first:] = end[:, np.lexsort(end[[_ROW, _PAID_AT, _KNOWN_AT]])]
        return Track(self.rows, np.ascontiguousarray(labels))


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
        self.empty = Track(self._rows[:, :0], self._labels[:, :0])

    def of(self, first: int, *further: int) -> Track:
        if first + 1 >= len(self._starts):
            return self.empty
        rows = slice(self._starts.item(first), self._starts.item(first + 1))
        known = slice(self._label_starts.item(first), self._label_starts.item(first + 1))
        labels = self._labels[:, known]
        if not further:
            return Track(self._rows[:, rows], labels)
        alike = np.equal(further, self._further[:, rows].T).all(axis=1)
        return Track(self._rows[:, rows].compress(alike, axis=1), labels)

    def grouped(self, runs: dict[Track, list[int]], spare: np.ndarray) -> Grouped:
        """For the features of each track's last rows, which have these slots."""
        rows, starts = _joined([track.rows for track in runs])
        slots = np.empty(starts[-1], np.int64)
        slots.fill(-1)
        for own, end in zip(runs.values(), starts[1:], strict=True):
            slots[end - len(own) : end] = own
        known = None
        if self.grouping.labelled:
            labels, firsts = _joined([track.labels for track in runs])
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
