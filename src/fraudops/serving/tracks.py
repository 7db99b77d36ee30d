"""One entity's rows and labels, in the arrays that the feature code takes.

A track is the history of one card, merchant or other entity, in time order.

It changes in place. What is newest goes at its end, and its totals are carried on from there,
so the work doesn't grow with its length. What comes late moves the items after it along.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fraudops.features import kernels, standing, tally
from fraudops.features.grouping import Grouped, Grouping
from fraudops.features.kernels import Array, compiled, inlined
from fraudops.features.standing import GroupedLabels
from fraudops.ledger.labels import FOREVER

# A payment's facts are these three, then each value, each column's code and each measure.
TIME, NUMBER, DECLINED = range(3)
_VALUE = 3  # among a track's own fields; the paired columns' codes follow, then the measures
# A label's fields. The first three put labels in order, as the first two do rows.
KNOWN_AT, PAID_AT, ROW, UNTIL, LABEL, PAID = range(6)
_ROW_KEYS, _LABEL_KEYS = 2, 3
LONG = 200  # rows, from which a track keeps its totals and tallies between requests


class _Fields(NamedTuple):
    """What a grouping's tracks hold: labels or none, and the fields of these columns."""

    labelled: bool
    others: dict[str, int]
    measures: dict[str, int]


class Track:
    """Both arrays are [field, item], with room at the end."""

    __slots__ = ("_fields", "_kept", "_label_count", "_labels", "_reversals", "_rows", "count")

    def __init__(self, tracks: Tracks, rows: Array, labels: Array) -> None:
        """From the positions of its rows and of its labels among those of `tracks`."""
        # It keeps no hold on `tracks`: a cycle would keep a replaced store in memory.
        self._fields, self.count, self._label_count = tracks.named, len(rows), len(labels)
        self._rows = np.empty((len(tracks.fields), _room(len(rows))), np.int64)
        self._labels = np.empty((PAID + 1, _room(len(labels))), np.int64)
        sources = (tracks.facts, tracks.fields, rows, tracks.labels, labels)
        self._reversals = _gather(*sources, self._rows, self._labels)
        if len(self._reversals) > 1:
            self._reversals = self._reversals[self._labels[UNTIL][self._reversals].argsort()]
        self._kept: _Sums | None = None

    def add(self, row: Array) -> tuple[int, bool]:
        """Put a row in its place, and give that place and whether the row is new."""
        place, is_there = _find(self._rows, self.count, _ROW_KEYS, row)
        if not is_there:
            if self.count == self._rows.shape[1]:
                self._rows, self._kept = _grown(self._rows), None
            self._rows_change(place)
            _insert(self._rows, self.count, place, row)
            self.count += 1
        return place, not is_there

    def remove(self, row: Array) -> None:
        place, _ = _find(self._rows, self.count, _ROW_KEYS, row)
        self._rows_change(place)
        _delete(self._rows, self.count, place)
        self.count -= 1

    def relabel(self, old: Sequence[Array], new: Sequence[Array]) -> None:
        """Replace one row's labels. Old ones that have aged out of the track are passed over."""
        staying = {label.item(KNOWN_AT) for label in new}
        for label in old:
            if label.item(KNOWN_AT) not in staying:
                self._remove_label(label)
        for label in new:
            self._put_label(label)

    def grouped(self, place: int, slot: int) -> Grouped:
        """For the features of the row at this place. It holds until the track is next used."""
        rows, labels, fields = self._rows, self._labels, self._fields
        sums = self._kept or _Sums(rows.shape[1], labels.shape[1])
        self._kept = sums if self.count >= LONG else None
        sums.rows, sums.labels, known = _carry_on(
            rows,
            place,
            labels,
            self._label_count,
            sums.of_rows,
            sums.of_labels,
            sums.rows,
            sums.labels,
        )
        sums.slot[sums.place] = -1
        sums.slot[place] = slot
        sums.place = place
        bounds = np.array([(0, place + 1), (place, 0), (0, known), (0, len(self._reversals))])
        grouped_labels = None
        if fields.labelled:
            own = (labels[KNOWN_AT], labels[UNTIL], labels[LABEL], labels[PAID_AT], labels[PAID])
            grouped_labels = GroupedLabels(
                bounds[2], *own, sums.of_labels, bounds[3], self._reversals
            )
        others = {name: rows[field] for name, field in fields.others.items()}
        measures = {n: rows[field].view(np.float64) for n, field in fields.measures.items()}
        return Grouped(
            bounds[0],
            bounds[1],
            sums.slot,
            rows[TIME],
            rows[_VALUE],
            sums.of_rows,
            others,
            grouped_labels,
            measures,
            self._kept.tallies if self._kept else None,
        )

    def _rows_change(self, place: int) -> None:
        """Call it before the rows from this place on are moved."""
        if (kept := self._kept) and place < self.count:
            kept.rows = min(kept.rows, place)
            for counted in kept.tallies.values():
                tally.rewind(*counted, place)

    def _labels_change(self, place: int, moved_by: int) -> None:
        if self._kept:
            self._kept.labels = min(self._kept.labels, place)
        if moved_by and len(self._reversals):
            _renumber(self._reversals, place, moved_by)

    def _put_label(self, label: Array) -> None:
        place, is_there = _find(self._labels, self._label_count, _LABEL_KEYS, label)
        if is_there:
            self._forget_reversal(place)
            if self._labels[LABEL, place] != label[LABEL]:
                self._labels_change(place, 0)
            self._labels[:, place] = label
        else:
            if self._label_count == self._labels.shape[1]:
                self._labels, self._kept = _grown(self._labels), None
            self._labels_change(place, 1)
            _insert(self._labels, self._label_count, place, label)
            self._label_count += 1
        if label.item(UNTIL) < FOREVER:
            self._reversals = _with_reversal(self._reversals, self._labels[UNTIL], place)

    def _remove_label(self, label: Array) -> None:
        place, is_there = _find(self._labels, self._label_count, _LABEL_KEYS, label)
        if is_there:
            self._forget_reversal(place)
            self._labels_change(place, -1)
            _delete(self._labels, self._label_count, place)
            self._label_count -= 1

    def _forget_reversal(self, place: int) -> None:
        if self._labels.item(UNTIL, place) < FOREVER:
            self._reversals = self._reversals[self._reversals != place]


class _Sums:
    """What is worked out from a track. The totals hold for its first `rows` and `labels`."""

    __slots__ = ("labels", "of_labels", "of_rows", "place", "rows", "slot", "tallies")

    def __init__(self, row_room: int, label_room: int) -> None:
        self.of_rows = np.zeros((2, row_room + 1), np.int64)
        self.of_labels = np.zeros((standing.TOTALS, label_room + 1), np.int64)
        self.rows = self.labels = 0
        self.slot, self.place = np.empty(row_room, np.int64), 0  # only that place has a slot
        self.slot.fill(-1)
        self.tallies: dict[tuple[str, tuple[str, ...]], tally.Tally] = {}


class Tracks:
    """The tracks of one grouping's entities. Each is made when it is first needed.

    Args:
        grouping: How the rows are gathered.
        by: The places, among a payment's facts, of the codes that name its entity.
        fields: Those of the grouping's value, its paired columns and its measures.
        facts: [payment, fact], in the history's order.
        labels: [label, (known_at, until, label, payment)], in the order of `known_at`.
    """

    def __init__(
        self, grouping: Grouping, by: list[int], fields: list[int], facts: Array, labels: Array
    ) -> None:
        self.grouping, self.by, self.facts = grouping, by, facts
        self.labels = labels if grouping.labelled else labels[:0]
        self.fields = np.array([TIME, NUMBER, DECLINED, *fields])
        others = {name: field for field, name in enumerate(grouping.others, _VALUE + 1)}
        first_measure = _VALUE + 1 + len(others)
        measures = {name: field for field, name in enumerate(grouping.measures, first_measure)}
        self.named = _Fields(grouping.labelled, others, measures)
        codes = np.ascontiguousarray(facts[:, by[0]])
        most = codes.max(initial=0)
        self._order, self._starts = _ordered(codes, most)
        self._label_order, self._label_starts = _ordered(codes[self.labels[:, -1]], most)
        if by[1:]:  # such a grouping has no labels
            self._order = np.lexsort(facts[:, by[::-1]].T).astype(np.int32)
        self._further = [facts[self._order, place] for place in by[1:]]
        self._made: dict[tuple[int, ...], Track] = {}

    def of(self, facts: Array) -> Track:
        """The track of this payment's entity. A payment that lacks its entity is on its own."""
        codes = tuple([facts.item(place) for place in self.by])
        if track := self._made.get(codes):
            return track
        if not all(codes):
            return self.empty()
        track = self._made[codes] = self._from_history(*codes)
        return track

    def empty(self) -> Track:
        return Track(self, self._order[:0], self._label_order[:0])

    def rehearsal(self, long: bool) -> Grouped:
        """One row without a history, as a long or a short track gives it.

        It also makes each kind of change to a track, so that Numba compiles them all.
        """
        track, row = self.empty(), np.zeros(len(self.fields), np.int64)
        labels = [np.full(PAID + 1, time) for time in (0, 1)]
        track.relabel([], labels)
        track.relabel(labels, [])
        track.add(row)
        tally.rewind(*tally.empty(1, 1), 0)
        return replace(track.grouped(0, 0), tallies={} if long else None)

    def busy(self, rows: int) -> list[Track]:
        """The tracks that have this many rows or more."""
        changes = np.zeros(len(self._order) + 1, bool)
        changes[self._starts] = True
        for codes in self._further:
            changes[1:-1] |= codes[1:] != codes[:-1]
        starts = np.flatnonzero(changes)
        firsts = self.facts[self._order[starts[:-1][np.diff(starts) >= rows]]]
        return [track for track in map(self.of, firsts) if track.count]

    def _from_history(self, first: int, *further: int) -> Track:
        if first + 1 >= len(self._starts):
            return self.empty()
        start, end = self._starts.item(first), self._starts.item(first + 1)
        for code, codes in zip(further, self._further, strict=True):
            start, end = start + codes[start:end].searchsorted([code, code + 1])
        known = slice(self._label_starts.item(first), self._label_starts.item(first + 1))
        return Track(self, self._order[start:end], self._label_order[known])


def _ordered(codes: Array, most: int) -> tuple[Array, Array]:
    """The items by their codes, and where each code starts."""
    place, starts = kernels.group(codes, np.ones(most + 1, bool))
    return kernels.placed(np.arange(len(codes)), place, starts).astype(np.int32), starts


def _room(count: int) -> int:
    return count + count // 4 + 4


def _grown(items: Array) -> Array:
    count = items.shape[1]
    grown = np.empty((len(items), _room(count)), np.int64)
    grown[:, :count] = items
    return grown


@compiled
def _gather(
    facts: Array,
    fields: Array,
    own_rows: Array,
    known: Array,
    own_labels: Array,
    rows: Array,
    labels: Array,
) -> Array:
    """Fill a track's `rows` and `labels`, and give those labels that are ever withdrawn."""
    for place, row in enumerate(own_rows):
        for field in range(len(fields)):
            rows[field, place] = facts[row, fields[field]]
    for place, label in enumerate(own_labels):
        row = known[label, 3]
        labels[KNOWN_AT, place], labels[UNTIL, place] = known[label, 0], known[label, 1]
        labels[LABEL, place], labels[PAID, place] = known[label, 2], facts[row, fields[_VALUE]]
        labels[PAID_AT, place], labels[ROW, place] = facts[row, TIME], facts[row, NUMBER]
    return np.flatnonzero(labels[UNTIL, : len(own_labels)] < FOREVER)


@compiled
def _carry_on(
    rows: Array,
    place: int,
    labels: Array,
    label_count: int,
    row_totals: Array,
    label_totals: Array,
    rows_done: int,
    labels_done: int,
) -> tuple[int, int, int]:
    """Make the totals reach what the row at this place sees.

    Gives how many rows and labels they then hold, and how many labels that row can see.
    """
    known = kernels.after(labels[KNOWN_AT], rows[TIME, place] - 1, 0, label_count)
    kernels.add_up(rows[_VALUE], rows[DECLINED], row_totals, rows_done, place)
    standing.add_up(labels[LABEL], labels[PAID], label_totals, labels_done, known)
    return max(rows_done, place), max(labels_done, known), known


@inlined
def _compare(items: Array, place: int, keys: int, item: Array) -> int:
    for field in range(keys):
        if items[field, place] != item[field]:
            return -1 if items[field, place] < item[field] else 1
    return 0


@compiled
def _find(items: Array, count: int, keys: int, item: Array) -> tuple[int, bool]:
    """Where an item belongs by its first fields, and whether it is there."""
    if count == 0 or _compare(items, count - 1, keys, item) < 0:
        return count, False
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        if _compare(items, middle, keys, item) < 0:
            low = middle + 1
        else:
            high = middle
    return low, _compare(items, low, keys, item) == 0


@compiled
def _insert(items: Array, count: int, place: int, item: Array) -> None:
    for field in range(len(items)):
        later = items[field, place : count + 1]
        for i in range(len(later) - 1, 0, -1):
            later[np.uint64(i)] = later[np.uint64(i - 1)]  # unsigned, it compiles to a block move
        later[0] = item[field]


@compiled
def _delete(items: Array, count: int, place: int) -> None:
    for field in range(len(items)):
        later = items[field, place:count]
        for i in range(len(later) - 1):
            later[np.uint64(i)] = later[np.uint64(i + 1)]


@compiled
def _renumber(reversals: Array, place: int, moved_by: int) -> None:
    for i in range(len(reversals)):
        reversals[i] += moved_by * (reversals[i] >= place)


@compiled
def _with_reversal(reversals: Array, until: Array, place: int) -> Array:
    longer, turn = np.empty(len(reversals) + 1, np.int64), len(reversals)
    while turn and until[reversals[turn - 1]] > until[place]:
        turn -= 1
        longer[turn + 1] = reversals[turn]
    longer[turn] = place
    for i in range(turn):
        longer[i] = reversals[i]
    return longer
