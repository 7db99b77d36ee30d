"""The online feature store: recent payments by their ids, and each entity's track, in memory."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fraudops.features.grouping import Grouped, as_bits, counted
from fraudops.features.history import Blocks, HistoryFeatures
from fraudops.ledger.history import History
from fraudops.ledger.labels import FOREVER, Labels, when_known
from fraudops.ledger.records import Records
from fraudops.reading.cells import text_of
from fraudops.reading.derivation import Derivation, Row
from fraudops.reading.schema import as_rows, event_times
from fraudops.serving.tracks import DECLINED, NUMBER, TIME, Track, Tracks

_FIRST_VALUE = DECLINED + 1  # among a payment's facts; labels carry this one, the amount
_FIRST_NEW_NUMBER = 2**48  # after any of the ledger's
_HASHED_AT_ONCE = 20_000  # so that requests get their turns while a new store is being built
_BUSY = 5000  # rows, from which a track is made ready before its first request
_NO_LABELS = Labels.of([])
Codes = dict[str, dict[object, int]]


class StoredPayment(NamedTuple):
    """A payment in the store. `facts` are its fields as integers, laid out as `tracks` says."""

    facts: np.ndarray
    labels: Labels  # as the ledger stores them, with 0 for their row

    @property
    def time(self) -> int:
        return self.facts.item(TIME)

    @property
    def number(self) -> int:
        return self.facts.item(NUMBER)

    @property
    def declined(self) -> bool:
        return bool(self.facts[DECLINED])


class _OlderStore(NamedTuple):
    """A second store, with the whole history of payments that are too old for the first."""

    times: range  # of those payments
    store: FeatureStore


class FeatureStore:
    """Changes are drafts until `commit`, so a request that can't be recorded leaves no trace.

    Args:
        features: What it is to give the history for.
        records: The ledger's recent rows, with `features.spec.history_columns`.
        ids: What the decision log calls each of them.
        complete: Adds the derived and joined columns to a row that is admitted.
        codes: Another store's codes for each column's values, to share its payments' facts.
    """

    def __init__(
        self,
        features: HistoryFeatures,
        records: Records,
        ids: pd.Series,
        complete: Callable[[Row], Row] = lambda row: row,
        codes: Codes | None = None,
    ) -> None:
        self.features, self.roles, self._complete = features, features.spec.roles, complete
        groupings = features.groupings
        self._values = list(dict.fromkeys(grouping.value for grouping in groupings))
        self._measures = list(dict.fromkeys(name for g in groupings for name in g.measures))
        self._codes: Codes = {} if codes is None else codes
        history, self._position = History.of(records, self.roles)
        self._facts = self._facts_of_history(history)
        self._labels = records.labels[np.argsort(records.labels.row, kind="stable")]
        self._ids, self._next_number = _IdIndex(ids.fillna("")), _FIRST_NEW_NUMBER

        known = features.standing(history.labels, history.time, history.declined)
        labels = np.column_stack([known.known_at, known.until, known.label, known.row])
        del history, known
        first_code = _FIRST_VALUE + len(self._values)
        code = {name: place for place, name in enumerate(self._codes, first_code)}
        measure = {name: place for place, name in enumerate(self._measures, first_code + len(code))}
        self._tracks = []
        for grouping in groupings:
            fields = [_FIRST_VALUE + self._values.index(grouping.value)]
            fields += [code[name] for name in grouping.others]
            fields += [measure[name] for name in grouping.measures]
            by = [code[name] for name in grouping.by]
            self._tracks.append(Tracks(grouping, by, fields, self._facts, labels))

        # What is presumed of a payment at time 0 that has no label: approved, and declined.
        self._presumed = [self._standing(0, declined, _NO_LABELS) for declined in (False, True)]
        # Payments that have come, or changed, since it was built.
        self._committed: dict[str, StoredPayment] = {}
        self._draft: dict[str, StoredPayment] = {}
        self._undo: list[Callable[[], None]] = []  # for the draft's changes to tracks
        self._older: _OlderStore | None = None
        self._warm_up()

    def commit(self) -> None:
        self._committed.update(self._draft)
        self._draft.clear()
        self._undo.clear()
        if self._older:
            self._older.store.commit()

    def discard(self) -> None:
        self._draft.clear()
        while self._undo:
            self._undo.pop()()
        if self._older:
            self._older.store.discard()

    def __contains__(self, id: str) -> bool:
        return id in self._committed or id in self._draft or self._ids.find(id) is not None

    def find(self, id: str) -> StoredPayment | None:
        """A payment that it was built with, or has admitted or recalled."""
        if changed := self._draft.get(id) or self._committed.get(id):
            return changed
        if (row := self._ids.find(id)) is None:
            return None
        return StoredPayment(self._facts[self._position[row]], _labels_of(self._labels, row))

    def recall(self, ids: Iterable[str], records: Records) -> None:
        """Add payments from the ledger that are older than those the store was built with."""
        times = event_times(records.table, self.roles).tolist()
        rows = as_rows(records.table) if len(records.table.columns) else [{}] * len(records)
        labels = records.labels[np.argsort(records.labels.row, kind="stable")]
        for row, id in enumerate(ids):
            facts = self._facts_of(
                times[row], records.arrival[row], records.declined[row], rows[row]
            )
            self._committed[id] = StoredPayment(facts, _labels_of(labels, row))

    def reaches(self, time: int) -> bool:
        """Whether the last `reach_back` was for this time."""
        return self._older is not None and time in self._older.times

    def reach_back(self, times: range, records: Records, ids: pd.Series) -> None:
        """Give old payments their whole history, in place of those of any earlier call.

        Args:
            times: Those of the payments, in microseconds.
            records: The rows that they can see, of the ledger as it was when the store was built.
            ids: What the decision log calls each row.
        """
        self._older = None  # so that two are never held
        older = FeatureStore(self.features, records, ids, self._complete, self._codes)
        for id, held in self._committed.items():
            if held.time < times.stop:
                older._copy(id, held)
        older.commit()
        for id, held in self._draft.items():
            if held.time < times.stop:
                older._copy(id, held)
        self._older = _OlderStore(times, older)

    def admit(self, id: str, time: int, row: Row, declined: bool, slot: int = -1) -> list[Grouped]:
        """Add a payment, unless it is here already.

        Returns:
            With a `slot`, the history that it sees in each grouping. Fill its features from that
            before the store is used again.
        """
        if held := self.find(id):
            facts = held.facts
        else:
            self._next_number += 1
            facts = self._facts_of(time, self._next_number, declined, self._complete(row))
            self._change(id, StoredPayment(facts, _NO_LABELS))
        presumed = [] if held else self._track_labels(facts, _NO_LABELS)
        groups = []
        for tracks in self._tracks:
            track, own = tracks.of(facts), facts[tracks.fields]
            place, is_new = track.add(own)
            if is_new:
                self._undo.append(partial(track.remove, own))
            if presumed and tracks.grouping.labelled:
                self._relabel(track, [], presumed)
            if slot >= 0:
                groups.append(track.grouped(place, slot))
        if slot >= 0 and self._older and time in self._older.times:
            return self._older.store.admit(id, time, row, declined, slot)
        return groups

    def label(self, id: str, new: Labels) -> None:
        """Add labels that the ledger will store for this payment. Their rows are all 0."""
        if not (held := self.find(id)):
            return
        facts = held.facts
        stored = Labels.concat([held.labels, new]) if len(held.labels) else new
        self._change(id, StoredPayment(facts, stored))
        before, after = self._track_labels(facts, held.labels), self._track_labels(facts, stored)
        for tracks in self._tracks:
            if tracks.grouping.labelled:
                self._relabel(tracks.of(facts), before, after)

    def rehearse(self, features: HistoryFeatures, blocks: Blocks) -> None:
        """Fill slot 0 for a row without any history, in each way that a request might.

        So no request waits for a kernel to be compiled. It touches nothing that requests use.
        """
        for long in (False, True):
            features.fill([tracks.rehearsal(long) for tracks in self._tracks], blocks)

    def _change(self, id: str, held: StoredPayment) -> None:
        self._draft[id] = held
        if self._older and held.time < self._older.times.stop:
            self._older.store._copy(id, held)

    def _copy(self, id: str, held: StoredPayment) -> None:
        """Copy a payment, or a change to it, from the main store into this older one."""
        own = self.find(id)
        self._draft[id] = held
        before = self._track_labels(own.facts, own.labels) if own else []
        after = self._track_labels(held.facts, held.labels)
        for tracks in self._tracks:
            track, fields = tracks.of(held.facts), held.facts[tracks.fields]
            _, is_new = track.add(fields)
            if is_new:
                self._undo.append(partial(track.remove, fields))
            if tracks.grouping.labelled:
                self._relabel(track, before, after)

    def _warm_up(self) -> None:
        """Work out the busy tracks' totals and tallies, which their first requests would await."""
        blocks = self.features.spec.blocks()
        # Strided like a request's, which Numba has compiled.
        out = {key: np.zeros((2, len(b) + 1), np.float32)[:, 1:] for key, b in blocks.items()}
        for number, tracks in enumerate(self._tracks):
            for track in tracks.busy(_BUSY):
                self.features.fill_one(number, track.grouped(track.count - 1, 0), out)

    def _relabel(self, track: Track, before: list[np.ndarray], after: list[np.ndarray]) -> None:
        track.relabel(before, after)
        self._undo.append(partial(track.relabel, after, before))

    def _track_labels(self, facts: np.ndarray, stored: Labels) -> list[np.ndarray]:
        """What features count of a payment with these stored labels, as tracks hold it."""
        if not self._tracks:
            return []
        time, number, declined, paid = facts[: _FIRST_VALUE + 1].tolist()
        if len(stored):
            standing = self._standing(time, bool(declined), stored)
        else:
            standing = [
                (time + wait, FOREVER, label) for wait, _, label in self._presumed[declined]
            ]
        return [
            np.array([known_at, time, number, until, label, paid])
            for known_at, until, label in standing
        ]

    def _standing(self, time: int, declined: bool, stored: Labels) -> list[tuple[int, int, int]]:
        """Each label that features count: from when, until when, and what it says."""
        times = np.array([time])
        known = when_known(stored, times, self.roles)
        own = self.features.standing(known, times, np.array([declined]))
        return list(zip(own.known_at.tolist(), own.until.tolist(), own.label.tolist(), strict=True))

    def _facts_of_history(self, history: History) -> np.ndarray:
        """[payment, fact]. It also notes the code of each value."""
        table, coded = history.table, self.features.coded
        width = _FIRST_VALUE + len(self._values) + len(coded) + len(self._measures)
        facts = np.empty((len(history), width), np.int64)
        facts[:, TIME], facts[:, NUMBER] = history.time, history.arrival
        facts[:, DECLINED] = history.declined
        columns = iter(facts.T[_FIRST_VALUE:])
        for value in self._values:
            next(columns)[:] = counted(table.get(value, np.zeros(len(history))))
        for name in coded:
            codes, keys = self.features.codes(table[name])
            if known := self._codes.get(name):
                shared = (known.setdefault(key, len(known) + 1) for key in map(_plain, keys))
                codes = np.array([0, *shared])[codes]
            else:
                self._codes[name] = {key: n for n, key in enumerate(map(_plain, keys), start=1)}
            next(columns)[:] = codes
        for name in self._measures:
            next(columns)[:] = as_bits(table[name])
        return facts

    def _facts_of(self, time: int, number: int, declined: bool, row: Row) -> np.ndarray:
        facts = [time, number, declined]
        facts += counted([row.get(name or "", 0) for name in self._values]).tolist()
        facts += [self._code(name, row.get(name)) for name in self._codes]
        if self._measures:
            facts += as_bits([row.get(name, np.nan) for name in self._measures]).tolist()
        return np.array(facts, np.int64)

    def _code(self, name: str, value: object) -> int:
        if value is None:
            return 0
        if not isinstance(value, str) and name in self.features.spec.entities:
            value = text_of(value)
        codes = self._codes[name]
        return codes.setdefault(self.features.key(name, value), len(codes) + 1)


def _labels_of(by_row: Labels, row: int) -> Labels:
    labels = by_row[slice(*by_row.row.searchsorted([row, row + 1]))]
    return labels.moved(np.zeros_like(labels.row))


def _plain(key: object) -> object:
    """A date is in microseconds, as a request's is."""
    return int(key.as_unit("us").asm8.view("i8")) if isinstance(key, pd.Timestamp) else key


class _IdIndex:
    """Finds an id among millions, in a tenth of the memory that a dict would take."""

    def __init__(self, ids: pd.Series) -> None:
        hashes = np.empty(len(ids), np.int64)
        for first in range(0, len(ids), _HASHED_AT_ONCE):
            piece = slice(first, first + _HASHED_AT_ONCE)
            hashes[piece] = np.fromiter(map(hash, ids.iloc[piece].tolist()), np.int64)
        self._ids, self._order = ids.array, np.argsort(hashes)
        self._hashes = hashes[self._order]

    def find(self, id: str) -> int | None:
        hashed = hash(id)
        place = self._hashes.searchsorted(hashed)
        while place < len(self._hashes) and self._hashes.item(place) == hashed:
            row = self._order.item(place)
            if self._ids[row] == id:
                return row
            place += 1
        return None


def covers(held: HistoryFeatures, read: HistoryFeatures) -> bool:
    """Whether a store built for the `held` features can serve the `read` features too."""
    if held.horizon < read.horizon or len(held.groupings) != len(read.groupings):
        return False
    return all(
        (ours.by, ours.value, ours.labelled) == (theirs.by, theirs.value, theirs.labelled)
        and {*ours.others} >= {*theirs.others}
        and {*ours.measures} >= {*theirs.measures}
        for ours, theirs in zip(held.groupings, read.groupings, strict=True)
    )


def signature(features: HistoryFeatures, made: Derivation) -> object:
    """Detectors with the same signature can share one store."""
    spec, roles = features.spec, features.spec.roles
    read = (roles.time, roles.time_unit, roles.delay, roles.unlabelled, spec.entities)
    labels = (spec.early_labels, spec.settings.label_history)
    columns = made.recipe(spec.history_columns)
    return read, labels, columns, tuple(features.groupings), features.horizon
