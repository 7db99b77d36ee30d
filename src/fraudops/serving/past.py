"""The scorer's past: the ledger's recent rows and the decision log, in feature stores."""

from collections.abc import Iterable, Mapping

import numpy as np
import orjson
import pandas as pd

from fraudops.config.environment import give_memory_back
from fraudops.config.settings import DAY
from fraudops.features.history import HistoryFeatures
from fraudops.ledger import draining, windows
from fraudops.ledger.clock import Clock
from fraudops.ledger.decision_log import DecisionLog, Entries
from fraudops.ledger.index import Ids, Times
from fraudops.ledger.labels import Labels
from fraudops.ledger.store import Ledger
from fraudops.serving.feature_store import FeatureStore

LATENESS = 31 * DAY  # a payment up to this late finds its whole history in memory
_WITHOUT_HISTORY = 1_000_000  # rows that are held only so that their labels need no reading
_FEW = 4  # ids that are quicker to look up one by one


class Past:
    """The feature stores and their clock, which outlive a change of detector or settings.

    Its stores hold the rows that their features can see. An older payment is read from the ledger
    when a request or a label names it, and so is its history when it is to be scored.

    Args:
        ledger: The workspace's.
        log: What it holds beyond the ledger counts too.
        wanted: The features that each store is for, by `feature_store.signature`.

    Attributes:
        ledger: As it was when the stores were built.
        stores: By signature.
        clock: The transactions' clock.
        built: The last of the log's entries at that time.
        watermark: The last that the stores hold now.
    """

    def __init__(
        self, ledger: Ledger, log: DecisionLog, wanted: Mapping[object, HistoryFeatures]
    ) -> None:
        roles = next(iter(wanted.values())).spec.roles
        self.ledger, self._pending = ledger, draining.pending(log, ledger, roles)
        self.built = self.watermark = self._pending.watermark
        self._whole = ledger.including(self._pending.batch)
        self.clock = Clock(Times(self._whole, roles).newest)
        self._lacks_rows = False
        self._earliest: dict[FeatureStore, int] = {}  # the time before which each lacks history
        self.stores = {key: self._store(features) for key, features in wanted.items()}
        self._ids = Ids(self._whole, roles) if roles.id and self._lacks_rows else None

    def recall(self, ids: Iterable[str]) -> None:
        """Load these payments from the ledger into any store that lacks them, however old."""
        if not self._lacks_rows:
            return
        stores = self.stores.values()
        missing = [id for id in dict.fromkeys(ids) if not all(id in store for store in stores)]
        found = sorted((row, id) for row, id in zip(self._rows(missing), missing, strict=True))
        for store in stores:
            if older := {id: row for row, id in found if row >= 0 and id not in store}:
                columns, rows = store.features.spec.history_columns, np.array([*older.values()])
                store.recall(older, self._whole.read(store.roles, columns, rows))

    def reach(self, time: int) -> None:
        """Have every store hold the history of a payment at this time, however long ago."""
        for store, earliest in self._earliest.items():
            if time < earliest and not store.reaches(time):
                # Its neighbours may follow. So long a stretch is no more than the store's own.
                times = range(time - LATENESS // 2, min(time + LATENESS // 2, earliest))
                start = times.start - store.features.horizon
                rows = windows.rows(self._whole, store.roles, start, times.stop)
                records = self._whole.read(store.roles, store.features.spec.history_columns, rows)
                store.reach_back(times, records, self._pending.ids_of(rows))

    def catch_up(self, log: DecisionLog) -> Entries:
        """Add the log's entries after the watermark to the stores, and return them."""
        if not log.has_news(self.watermark):
            return Entries([], [], self.watermark)
        entries = log.since(self.watermark)
        decisions, labels, watermark = entries
        self.recall([*(made.id for made in decisions), *(label.id for label in labels)])
        self.watermark = watermark
        for store in self.stores.values():
            for made in decisions:
                if inputs := orjson.loads(made.inputs):  # or it has been erased
                    store.admit(made.id, made.time, inputs, made.decision == "decline")
            for label in labels:
                store.label(label.id, Labels.of([(0, label.label, label.known_at)]))
            store.commit()
        self.clock.advance([made.time for made in decisions])
        return entries

    def discard(self) -> None:
        for store in self.stores.values():
            store.discard()

    def _store(self, features: HistoryFeatures) -> FeatureStore:
        roles, columns, whole = features.spec.roles, features.spec.history_columns, self._whole
        if features.groupings:
            earliest = self.clock.now([]) - LATENESS
            rows = windows.rows(whole, roles, earliest - features.horizon)
        else:
            newest = whole.kept[-_WITHOUT_HISTORY:]
            rows = np.arange(newest.start, newest.stop)
        self._lacks_rows |= len(rows) < len(whole.kept)
        complete = self.ledger.derivation(roles).for_rows(columns, self.ledger.lookups)
        records, ids = whole.read(roles, columns, rows), self._pending.ids_of(rows)
        give_memory_back()
        store = FeatureStore(features, records, ids, complete)
        if features.groupings and len(rows) < len(whole.kept):
            self._earliest[store] = earliest
        return store

    def _rows(self, ids: list[str]) -> list[int]:
        """Each payment's number in the ledger, or -1."""
        if not ids:
            return []
        if not self._ids:
            return self._pending.find(pd.Series(ids, dtype="str")).tolist()
        return [*map(self._ids.row_of, ids)] if len(ids) <= _FEW else self._ids.find(ids).tolist()
