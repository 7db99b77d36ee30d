"""The online feature store: every payment by its id, and each entity's recent track, in memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.features.grouping import Grouped, as_bits, counted, scratch
from fraudops.features.history import HistoryFeatures
from fraudops.ledger.clock import present
from fraudops.ledger.history import History
from fraudops.ledger.labels import Labels, when_known
from fraudops.ledger.records import Records
from fraudops.reading.cells import text_of
from fraudops.reading.derivation import Derivation, Row
from fraudops.serving.tracks import DECLINED, NUMBER, TIME, Track, Tracks

LATENESS = 31 * DAY  # a transaction up to this late still finds its whole history
_HASHED_AT_ONCE = 20_000  # so that requests get their turns while a new store is being built
_NO_LABELS = Labels.of([])


class Held(NamedTuple):
    """A payment that the store holds."""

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


class FeatureStore:
    """Changes are drafts until `commit`, so a request that can't be recorded leaves no trace."""

    def __init__(
        self,
        features: HistoryFeatures,
        records: Records,
        ids: pd.Series,
        complete: Callable[[Row], Row] = lambda row: row,
    ) -> None:
        """From the ledger's records, and what the decision log calls each.

        `complete` adds the derived and joined columns to a row that is admitted.
        """
        self._complete = complete
        self.features, self.roles, self._count = features, features.spec.roles, len(records)
        history, self._position = History.of(records, self.roles)
        self._values = list(dict.fromkeys(grouping.value for grouping in features.groupings))
        facts = [history.time, history.arrival, history.declined]
        facts += [counted(history.table.get(n, np.zeros(len(history)))) for n in self._values]
        place = {name: len(facts) + n for n, name in enumerate(features.coded)}
        self._codes: dict[str, dict[object, int]] = {}
        for name in features.coded:
            codes, keys = features.codes(history.table[name])
            self._codes[name] = {key: code for code, key in enumerate(map(_plain, keys), start=1)}
            facts.append(codes)
        self._measures = list(dict.fromkeys(n for g in features.groupings for n in g.measures))
        measure_place = {name: len(facts) + n for n, name in enumerate(self._measures)}
        facts += [as_bits(history.table[name]) for name in self._measures]
        self._facts = np.array(facts)
        self.times = self._facts[TIME]
        self._scratch = scratch(max(map(len, self._codes.values()), default=0) + 1)
        self._labels = records.labels[np.argsort(records.labels.row, kind="stable")]
        self._ids = _Ids(ids.fillna(""))

        edge = present(history.time) - features.horizon - LATENESS
        labels = features.standing(history.labels, history.time, history.declined)
        labels, recent = labels[labels.known_at >= edge], history.time >= edge
        recent[labels.row] = True  # an old payment's late label still counts
        labels, recent_facts = (
            labels.moved((np.cumsum(recent) - 1)[labels.row]),
            self._facts[:, recent],
        )
        first_value = DECLINED + 1
        self._tracks = [
            Tracks(
                grouping,
                [place[name] for name in grouping.by],
                [
                    first_value + self._values.index(grouping.value),
                    *map(place.__getitem__, grouping.others),
                    *map(measure_place.__getitem__, grouping.measures),
                ],
                recent_facts,
                labels,
            )
            for grouping in features.groupings
        ]
        # What has changed since: payments by id, and tracks by entity.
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

    def find(self, id: str) -> Held | None:
        if changed := self._changed(id):
            return changed
        if (number := self._ids.find(id)) is None:
            return None
        labels = self._labels[slice(*self._labels.row.searchsorted([number, number + 1]))]
        return Held(self._facts[:, self._position[number]], labels.moved(0 * labels.row))

    def admit(self, id: str, time: int, row: Row, declined: bool, slot: int | None = None) -> None:
        """Add a transaction, unless it is here already. With a `slot`, it will be `gathered`."""
        if held := self.find(id):
            facts = held.facts
        else:
            self._count, row = self._count + 1, self._complete(row)
            values = counted([row.get(name or "", 0) for name in self._values]).tolist()
            codes = [self._code(name, row.get(name)) for name in self._codes]
            measures = as_bits([row.get(name, np.nan) for name in self._measures]).tolist()
            facts = np.array([time, self._count, declined, *values, *codes, *measures])
        for tracks, runs in zip(self._tracks, self._runs, strict=True):
            key, track = self._track(tracks, facts)
            if slot is not None:
                track.merge()  # once, for every track that is made from this one
            seen = track.through(facts[tracks.fields])
            later = track.rows.array[:, len(seen.rows) - 1 :]
            if key and not held:
                self._draft[key] = seen.followed_by(later) if later.size else seen
            if slot is not None:
                # An entity's rows that follow one another share one pass over its history.
                earlier = [] if later.size else runs.pop(track, [])
                runs[seen] = [*earlier, slot]
                self.waiting += 1 if earlier else len(seen.rows)
        if not held:
            self._draft[id] = Held(facts, _NO_LABELS)
            if self.roles.unlabelled == "legitimate":
                self._relabel(facts, _NO_LABELS, had_labels=False)

    def gathered(self) -> list[Grouped]:
        """The rows admitted since the last call, each with the past as it stood at its turn."""
        both = zip(self._tracks, self._runs, strict=True)
        groups = [
            tracks.grouped(runs, self._scratch, self.features.horizon) for tracks, runs in both
        ]
        self._forget_runs()
        return groups

    def stranger(self) -> list[Grouped]:
        """A row without any history. It touches nothing that requests use."""
        alone = (t.empty.through(np.zeros(len(t.fields), int)) for t in self._tracks)
        both = zip(self._tracks, alone, strict=True)
        return [tracks.grouped({track: [0]}, scratch(1), 0) for tracks, track in both]

    def label(self, id: str, new: Labels) -> None:
        """Add labels that the ledger will store for this payment. Their rows are all 0."""
        if not (held := self.find(id)):
            return
        facts, stored = held.facts, Labels.concat([held.labels, new]) if len(held.labels) else new
        self._draft[id] = Held(facts, stored)
        had_labels = bool(len(held.labels)) or self.roles.unlabelled == "legitimate"
        self._relabel(facts, stored, had_labels)

    def _relabel(self, facts: np.ndarray, stored: Labels, had_labels: bool) -> None:
        time, declined = facts[[TIME]], facts[[DECLINED]] > 0
        standing = self.features.standing(when_known(stored, time, self.roles), time, declined)
        for tracks in self._tracks:
            key, track = self._track(tracks, facts)
            if key and tracks.grouping.labelled:
                self._draft[key] = track.relabelled(facts[tracks.fields], standing, had_labels)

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


def signature(features: HistoryFeatures, made: Derivation) -> object:
    """Detectors with the same signature can share one store."""
    roles = features.spec.roles
    read = (roles.time, roles.time_unit, roles.delay, roles.unlabelled, features.spec.entities)
    columns = made.recipe(features.spec.history_columns)
    return read, columns, tuple(features.groupings), features.horizon, features.spec.early_labels
