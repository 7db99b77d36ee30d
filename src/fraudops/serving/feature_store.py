"""The recent past in memory: each transaction by its id, and each entity's track."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.features.history import Grouped, HistoryFeatures, counted, scratch
from fraudops.ledger.history import NO_TIME, History, present, undated_lead
from fraudops.reading.cells import text_of
from fraudops.serving.tracks import NUMBER, TIME, Track, Tracks

LATENESS = 31 * DAY  # a transaction up to this late still finds its whole history
_HASHED_AT_ONCE = 20_000  # so that requests get their turns while a new past is being built
_UNLABELLED = (-1, -1)


class FeatureStore:
    """Changes are drafts until `commit`, so a request that can't be recorded leaves no trace."""

    def __init__(
        self, features: HistoryFeatures, table: pd.DataFrame, labels: pd.DataFrame, ids: pd.Series
    ) -> None:
        """From transactions, their labels and their ids, as the ledger holds them."""
        self.features, self.roles, self._count = features, features.spec.roles, len(table)
        self._presumes = bool(self.roles.label_time) and undated_lead(labels) > 0
        history, position = History.of(table, labels, self.roles)
        self.now = present(history.time)
        edge = self.now - features.horizon - LATENESS
        labels, kept = history.labels[history.labels["known_at"] >= edge], history.time >= edge
        kept[labels["row"]] = True  # an old payment's late label still counts
        table, number = history.table.loc[kept], np.argsort(position, kind="stable")[kept]

        self._values = list(dict.fromkeys(grouping.value for grouping in features.groupings))
        facts = [history.time[kept], number]
        facts += [counted(table.get(name, np.zeros(len(number)))) for name in self._values]
        self._codes: dict[str, dict[object, int]] = {}
        for name in features.coded:
            codes, keys = features.codes(table[name])
            self._codes[name] = {key: code for code, key in enumerate(map(_plain, keys), start=1)}
            facts.append(codes)
        self._facts = np.array(facts)
        self._scratch = scratch(max(map(len, self._codes.values()), default=0) + 1)

        row = (np.cumsum(kept) - 1)[labels["row"]]
        events = np.array([labels["known_at"], labels["label"], row], np.int64)
        self._latest = np.full((2, len(number)), -1)  # each row's newest label, and its time
        self._latest[:, row] = events[1::-1]
        place = {name: 2 + len(self._values) + n for n, name in enumerate(self._codes)}
        self._tracks = [
            Tracks(
                grouping,
                [place[name] for name in grouping.by],
                [2 + self._values.index(grouping.value), *(place[n] for n in grouping.others)],
                self._facts,
                events,
            )
            for grouping in features.groupings
        ]
        self._ids = _Ids(ids.iloc[number].fillna(""))
        # What has changed since: facts by id, the newest label by row number, tracks by entity.
        self._kept: dict[object, Any] = {}
        self._draft: dict[object, Any] = {}
        # For each grouping, the tracks that end in admitted rows, and those rows' slots.
        self._runs: list[dict[Track, list[int]]] = [{} for _ in self._tracks]
        self.waiting = 0  # about how many rows those hold

    def commit(self) -> None:
        self._kept.update(self._draft)
        self._draft.clear()

    def discard(self) -> None:
        self._draft.clear()
        self._forget_runs()

    def _forget_runs(self) -> None:
        self._runs, self.waiting = [{} for _ in self._tracks], 0

    def _changed(self, key: object) -> Any:
        return self._draft[key] if key in self._draft else self._kept.get(key)

    def find(self, id: str) -> tuple[np.ndarray, tuple[int, int]] | None:
        """A row's facts, with its newest label (-1 if it has none) and that label's time."""
        facts, label = self._changed(id), _UNLABELLED
        if facts is None:
            if (row := self._ids.find(id)) is None:
                return None
            facts, label = self._facts[:, row], tuple(self._latest[:, row].tolist())
        return facts, self._changed(int(facts[NUMBER])) or label

    def time_of(self, id: str) -> int | None:
        found = self.find(id)
        return int(found[0][TIME]) if found else None

    def admit(self, id: str, time: int, row: Mapping[str, Any], slot: int | None = None) -> None:
        """Add a transaction, unless it is here already. With a `slot`, it will be `gathered`."""
        known = self.find(id)
        self._count += 1
        values = counted([row.get(name or "", 0) for name in self._values]).tolist()
        codes = [self._code(name, row.get(name)) for name in self._codes]
        facts = np.array([time, known[0][NUMBER] if known else self._count, *values, *codes])
        for tracks, runs in zip(self._tracks, self._runs, strict=True):
            key, track = self._track(tracks, facts)
            seen = track.through(facts[tracks.fields])
            later = track.rows[:, seen.rows.shape[1] - 1 :]
            if key and not known:
                whole = Track(np.hstack((seen.rows, later)), track.labels) if later.size else seen
                self._draft[key] = whole
            if slot is not None:
                # An entity's rows that follow one another share one pass over its history.
                earlier = [] if later.size else runs.pop(track, [])
                runs[seen] = [*earlier, slot]
                self.waiting += 1 if earlier else seen.rows.shape[1]
        if not known:
            self._draft[id] = facts
            if self.roles.unlabelled == "legitimate":
                self.label(id, 0, NO_TIME)

    def gathered(self) -> list[Grouped]:
        """The rows admitted since the last call, each with the past as it stood at its turn."""
        both = zip(self._tracks, self._runs, strict=True)
        groups = [tracks.grouped(runs, self._scratch) for tracks, runs in both]
        self._forget_runs()
        return groups

    def stranger(self) -> list[Grouped]:
        """A row without any history. It touches nothing that requests use."""
        alone = (t.empty.through(np.zeros(len(t.fields), int)) for t in self._tracks)
        both = zip(self._tracks, alone, strict=True)
        return [tracks.grouped({track: [0]}, scratch(1)) for tracks, track in both]

    def label(self, id: str, label: int, known_at: int) -> None:
        """Add a label, as `History` would."""
        if not (found := self.find(id)) or found[1][0] == label:
            return
        facts, (last, last_known_at) = found
        if self._presumes and last < 0 and label == 1 and known_at != NO_TIME:
            self.label(id, 0, NO_TIME)
        known_at = max(known_at, int(facts[TIME]) + self.roles.delay)
        if known_at >= last_known_at:
            self._draft[int(facts[NUMBER])] = (label, known_at)
        for tracks in self._tracks:
            key, track = self._track(tracks, facts)
            if key and tracks.grouping.labelled:
                self._draft[key] = track.labelled(facts[tracks.fields], label, known_at)

    def _code(self, name: str, value: object) -> int:
        if value is None:
            return 0
        if not isinstance(value, str) and name in self.features.spec.entities:
            value = text_of(value)
        codes = self._codes[name]
        code = codes.setdefault(self.features.key(name, value), len(codes) + 1)
        if code >= self._scratch.shape[1]:
            self._scratch = scratch(2 * code)
        return code

    def _track(self, tracks: Tracks, facts: np.ndarray) -> tuple[object, Track]:
        """The row's entity and its track. A row that lacks its entity is on its own."""
        codes = [facts.item(place) for place in tracks.by]
        if not all(codes):
            return None, tracks.empty
        key = (tracks, *codes)
        return key, self._changed(key) or tracks.of(*codes)


def _plain(key: object) -> object:
    return int(key.as_unit("us").asm8.view("i8")) if isinstance(key, pd.Timestamp) else key


class _Ids:
    """Finds an id among millions, in a tenth of the memory that a dict would take."""

    def __init__(self, ids: pd.Series) -> None:
        pieces = (ids.iloc[n : n + _HASHED_AT_ONCE] for n in range(0, len(ids), _HASHED_AT_ONCE))
        hashes = np.concatenate([np.fromiter(map(hash, p.tolist()), np.int64) for p in pieces])
        self._ids, self._order = ids.array, np.argsort(hashes)
        self._hashes = hashes[self._order]

    def find(self, id: str) -> int | None:
        place = self._hashes.searchsorted(hashed := hash(id))
        if place == len(self._hashes) or self._hashes[place] != hashed:
            return None
        return self._order[place] if self._ids[self._order[place]] == id else None


def signature(features: HistoryFeatures) -> object:
    """Detectors with the same signature can share one past."""
    roles = features.spec.roles
    read = (roles.time, roles.time_unit, roles.delay, roles.unlabelled, features.spec.entities)
    return read, tuple(features.groupings), features.horizon
