"""The probabilities that earlier checks computed, in .fraudops/scores/.

Each is filed under a stamp of all that its row could see. So nothing is ever invalidated: after a
late row, decline or label, the rows that follow it have other stamps, and are not found.
"""

import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pandas as pd

from fraudops.config.fingerprint import fingerprint
from fraudops.config.layout import Layout, replacing
from fraudops.config.settings import Roles
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry, Version


class ScoreCache:
    """For one reading of the ledger. Rows are named by their positions in its `history`."""

    def __init__(self, layout: Layout, roles: Roles, ledger: Ledger, history: History) -> None:
        self._layout, self._folder = layout, layout.local / "scores"
        # Only an erasure changes a batch, so its checksum and a number stand for a row's values.
        settled = roles.model_dump_json(exclude={"now"}) + fingerprint("fraudops.detector.scoring")
        seed = zlib.crc32(f"{settled} {len(ledger.erased)}".encode())
        receipts = ledger.batches.values()
        origins = [zlib.crc32(str(receipt.checksum).encode(), seed) for receipt in receipts]
        batch = np.searchsorted(ledger.files.starts("transactions"), history.arrival, "right") - 1
        rows = (np.array(origins)[batch] << 31) + history.arrival
        hashed = pd.util.hash_array(np.where(history.declined, ~rows, rows))
        known = history.labels
        labels = hashed[known.row].view(np.int64) + 2 * known.known_at + known.label
        self._time, self._arrival, self._known_at = history.time, history.arrival, known.known_at
        # Running sums, so that the sum over any stretch is a difference.
        self._rows = np.append(np.uint64(0), hashed).cumsum()
        self._labels = np.append(np.uint64(0), pd.util.hash_array(labels)).cumsum()

    def _stamps(self, rows: np.ndarray, horizon: int) -> np.ndarray:
        """Of the rows up to each of these, and the labels known before it, within the horizon."""
        time, known_at = self._time[rows], self._known_at
        paid = self._rows[rows + 1] - self._rows[self._time.searchsorted(time - horizon)]
        first, stop = known_at.searchsorted(time - horizon), known_at.searchsorted(time)
        return paid + self._labels[stop] - self._labels[first]

    def load(self, version: Version, horizon: int) -> np.ndarray:
        """Each history row's cached probability, or NaN. `horizon` is the features' lookback."""
        known, path = np.full(len(self._time), np.nan), self._folder / f"{version.digest}.npz"
        with suppress(FileNotFoundError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            with np.load(path) as kept:
                numbers, stamps, probability = kept["numbers"], kept["stamps"], kept["probability"]
            rows = np.flatnonzero(np.isin(self._arrival, numbers, kind="table"))
            places = pd.Index(numbers).get_indexer(self._arrival[rows])
            valid = self._stamps(rows, horizon) == stamps[places]
            known[rows[valid]] = probability[places[valid]]
        return known

    def save(self, version: Version, horizon: int, known: np.ndarray) -> None:
        """Replace this version's cache, and delete those of versions no longer in use."""
        rows = np.flatnonzero(~np.isnan(known))
        stamps = self._stamps(rows, horizon)
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._folder / f"{version.digest}.npz") as draft:
            np.savez(draft, numbers=self._arrival[rows], stamps=stamps, probability=known[rows])
        live = {v.digest for v in Registry.load(self._layout).aliases.values() if v}
        for path in self._folder.iterdir():
            if path.stem not in live:
                path.unlink()
