"""The recent past in memory, entity by entity, in the arrays that the feature code takes."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, Roles
from fraudops.data.cells import text_of
from fraudops.data.history import NO_TIME, History, dates_only_chargebacks, present
from fraudops.features import kernels
from fraudops.features.history import Grouped, Grouping, HistoryFeatures, counted, scratch

LATENESS = 31 * DAY  # a transaction up to this late still finds its whole history
_TIME, _NUMBER = 0, 1  # a row's first two facts; its number is its turn to arrive
_HASHED_AT_ONCE = 20_000  # so that requests get their turns while a new past is being built

Facts = np.ndarray  # of one row: time, number, then each value and each column's code
Track = tuple[np.ndarray, np.ndarray]  # an entity's rows and its labels, each as [field, item]


class Recent:
    """Changes are drafts until `commit`, so a request that can't be recorded leaves no trace."""

    def __init__(
        self, features: HistoryFeatures, table: pd.DataFrame, labels: pd.DataFrame, ids: pd.Series
    ) -> None:
        """From transactions, their labels and their ids, as the ledger holds them."""
        self.features, self.roles = features, features.spec.roles
        self._presumes = bool(self.roles.label_time) and dates_only_chargebacks(labels)
        history, position = History.of(table, labels, self.roles)
        number = np.argsort(position, kind="stable")
        groupings, time = features.groupings, history.time
        self._values = list(dict.fromkeys(g.value for g in groupings))
        named = dict.fromkeys(name for g in groupings for name in (*g.by, *g.others))
        self.now = present(time)
        edge = self.now - features.horizon - LATENESS
        labels = history.labels[history.labels["known_at"] >= edge]
        kept = time >= edge
        kept[labels["row"]] = True  # an old payment's late label still counts

        table = history.table[[*named, *filter(None, self._values)]].loc[kept]
        table = table.loc[:, ~table.columns.duplicated()]
        facts = [time[kept], number[kept]]
        facts += [counted(table.get(name, np.zeros(kept.sum()))) for name in self._values]
        self._codes: dict[str, dict[object, int]] = {}
        for name in named:
            codes, keys = features.codes(table[name])
            self._codes[name] = {key: code for code, key in enumerate(map(_plain, keys), start=1)}
            facts.append(codes)
        self._facts = np.array(facts)
        self._scratch = scratch(max(map(len, self._codes.values()), default=0) + 1024)

        row = (np.cumsum(kept) - 1)[labels["row"]]
        self._labels = np.array([labels["known_at"], labels["label"], row], np.int64)
        place = {name: 2 + n for n, name in enumerate([*self._values, *(f" {n}" for n in named)])}
        self._indexes = [_Index(g, place, self._facts, row) for g in groupings]

        self._ids = ids.iloc[number[kept]].fillna("").reset_index(drop=True)
        pieces = range(0, len(self._ids), _HASHED_AT_ONCE)
        hashed = [list(map(hash, self._ids[n : n + _HASHED_AT_ONCE].tolist())) for n in pieces]
        self._hashes = np.concatenate([np.array(piece, np.int64) for piece in hashed])
        self._by_hash = np.argsort(self._hashes)
        self._hashes = self._hashes[self._by_hash]
        self._latest = np.full((2, len(self._ids)), -1)  # each row's newest label, and its time
        self._latest[:, row] = self._labels[1::-1]

        self._count = len(number)
        # Since it was built: facts by id, the newest label by row number, and entities' tracks.
        self._kept: dict[object, Any] = {}
        self._draft: dict[object, Any] = {}
        self._state = ChainMap(self._draft, self._kept)

    def commit(self) -> None:
        self._kept.update(self._draft)
        self._draft.clear()

    def discard(self) -> None:
        self._draft.clear()

    def find(self, id: str) -> tuple[Facts, tuple[int, int]] | None:
        """A row's facts, with its newest label (-1 if it has none) and that label's time."""
        facts, label = self._draft.get(id, self._kept.get(id)), (-1, -1)
        if facts is None:
            place = self._hashes.searchsorted(hashed := hash(id))
            if place == len(self._hashes) or self._hashes[place] != hashed:
                return None
            if self._ids.iloc[row := self._by_hash[place]] != id:
                return None
            facts, label = self._facts[:, row], tuple(self._latest[:, row].tolist())
        return facts, self._state.get(int(facts[_NUMBER]), label)

    def time_of(self, id: str) -> int | None:
        found = self.find(id)
        return int(found[0][_TIME]) if found else None

    def admit(self, id: str, time: int, row: Mapping[str, Any], slot: int = 0) -> list[Grouped]:
        """Add a transaction, unless it is here already, and gather it with the rows before it."""
        known = self.find(id)
        self._count += 1
        values = counted([row.get(name) if name else 0 for name in self._values])
        number = known[0][_NUMBER] if known else self._count
        facts = np.array([time, number, *values, *(self._code(n, row.get(n)) for n in self._codes)])
        if not known:
            self._draft[id] = facts
        gathered = []
        for index in self._indexes:
            key, (rows, labels) = self._track(index, facts)
            # It follows the rows of its own time that arrived before it.
            end = rows[_TIME].searchsorted(time, "right")
            while end and rows[_TIME, end - 1] == time and rows[_NUMBER, end - 1] >= number:
                end -= 1
            seen = np.concatenate((rows[:, :end], facts[index.fields, None]), axis=1)
            if not known and key:
                later = end < rows.shape[1]
                self._draft[key] = (np.hstack((seen, rows[:, end:])) if later else seen, labels)
            gathered.append(_grouped(index.grouping, seen, labels, slot, self._scratch))
        if not known and self.roles.unlabelled == "legitimate":
            self.label(id, 0, time)
        return gathered

    def stranger(self) -> list[Grouped]:
        """A row without any history. It touches nothing that requests use."""
        return [
            _grouped(
                i.grouping, np.zeros((len(i.fields), 1), int), np.zeros((5, 0), int), 0, scratch(1)
            )
            for i in self._indexes
        ]

    def label(self, id: str, label: int, known_at: int) -> None:
        """Add a label, in the order that `History` would give it."""
        if not (found := self.find(id)) or found[1][0] == label:
            return
        facts = found[0]
        if self._presumes and found[1][0] < 0 and label == 1 and known_at != NO_TIME:
            self.label(id, 0, NO_TIME)
        known_at = max(known_at, int(facts[_TIME]) + self.roles.delay)
        if known_at >= found[1][1]:
            self._draft[int(facts[_NUMBER])] = (label, known_at)
        for index in (index for index in self._indexes if index.grouping.labelled):
            key, (rows, labels) = self._track(index, facts)
            labels = labels[:, (labels[4] != facts[_NUMBER]) | (labels[0] != known_at)]
            new = (known_at, label, facts[_TIME], facts[index.fields[2]], facts[_NUMBER])
            labels = np.column_stack((labels, new))
            if key:
                self._draft[key] = (rows, labels.take(np.lexsort(labels[[4, 2, 0]]), axis=1))

    def _code(self, name: str, value: object) -> int:
        if value is None:
            return 0
        if name in self.features.spec.entities:
            value = text_of(value)
        codes = self._codes[name]
        code = codes.setdefault(self.features.key(name, value), len(codes) + 1)
        if code >= self._scratch.shape[1]:
            self._scratch = scratch(2 * code)
        return code

    def _track(self, index: "_Index", facts: Facts) -> tuple[object, Track]:
        """The row's entity and its track. A row that lacks its entity is on its own."""
        codes = tuple(facts[index.by].tolist())
        key = (index, codes) if all(codes) else None
        if track := self._draft.get(key) or self._kept.get(key):
            return key, track
        rows, labelled = index.members(codes if key else None)
        known_at, label, row = self._labels[:, labelled]
        paid = self._facts[:, row][[_TIME, index.fields[2], _NUMBER]]
        facts = self._facts.take(rows, axis=1)[index.fields]
        return key, (facts, np.array([known_at, label, *paid]))


def _grouped(
    grouping: Grouping, rows: np.ndarray, labels: np.ndarray, slot: int, spare: np.ndarray
) -> Grouped:
    """One entity, of whose rows only the last is to be computed."""
    slots = np.full(rows.shape[1], -1)
    slots[-1] = slot
    known = (np.array((0, labels.shape[1])), *labels[:4]) if grouping.labelled else ()
    others = [(codes, spare) for codes in rows[3:]]
    return Grouped(np.array((0, len(slots))), slots, rows[_TIME], rows[2], others, known)


def _plain(key: object) -> object:
    return key.value // 1000 if isinstance(key, pd.Timestamp) else key


class _Index:
    """Finds the rows and labels that each entity of a grouping had when the past was built."""

    def __init__(
        self, grouping: Grouping, place: dict[Any, int], facts: np.ndarray, labelled: np.ndarray
    ) -> None:
        self.grouping, self._facts, self._labelled = grouping, facts, labelled
        self.by = np.array([place[f" {name}"] for name in grouping.by])
        others = (place[f" {name}"] for name in grouping.others)
        self.fields = np.array([_TIME, _NUMBER, place[grouping.value], *others])
        first = facts[self.by[0]]
        self._rows = kernels.group(first, first.max() + 1)
        self._labels = kernels.group(
            first[labelled][: len(labelled) * grouping.labelled], first.max() + 1
        )

    def members(self, codes: tuple[int, ...] | None) -> tuple[np.ndarray, np.ndarray]:
        def of(order: np.ndarray, starts: np.ndarray) -> np.ndarray:
            known = codes and codes[0] + 1 < len(starts)
            return order[starts[codes[0]] : starts[codes[0] + 1]] if codes and known else order[:0]

        rows = of(*self._rows)
        for field, code in zip(self.by[1:], (codes or ())[1:], strict=False):
            rows = rows[self._facts[field, rows] == code]
        return rows, of(*self._labels)


def signature(features: HistoryFeatures) -> object:
    """Detectors with the same signature can share one past."""
    roles: Roles = features.spec.roles
    read = (roles.time, roles.time_unit, roles.delay, roles.unlabelled, features.spec.entities)
    return read, tuple(features.groupings), features.horizon
