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
    def __init__(self, layout: Layout, roles: Roles, ledger: Ledger, history: History) -> None:
        self._layout, self._folder = layout, layout.local / "scores"
        # Only an erasure changes a batch, so its checksum and a number stand for a row's values.
        settled = roles.model_dump_json(exclude={"now"}) + fingerprint("fraudops.detector.scoring")
        seed, receipts = (
            zlib.crc32(f"{settled} {len(ledger.erased)}".encode()),
            ledger.batches.values(),
        )
        origins = [zlib.crc32(str(receipt.checksum).encode(), seed) for receipt in receipts]
        rows = (np.repeat(origins, [r.transactions for r in receipts]) << 31)[history.arrival]
        rows += history.arrival
        row, label, self._known_at = (
            history.labels.row,
            history.labels.label,
            history.labels.known_at,
        )
        hashed = pd.util.hash_array(np.where(history.declined, ~rows, rows))
        labels = pd.util.hash_array(hashed[row].view(np.int64) + 2 * self._known_at + label)
        self._time, self._rows = history.time, hashed.cumsum()
        self._labels = np.append(np.uint64(0), labels).cumsum()

    def _stamps(self, rows: np.ndarray) -> np.ndarray:
        """Of the rows up to each of these, and the labels that were known before it."""
        return self._rows[rows] + self._labels[self._known_at.searchsorted(self._time[rows])]

    def recall(self, version: Version) -> np.ndarray:
        """For each row of the history; NaN where it isn't known."""
        known, path = np.full(len(self._time), np.nan), self._folder / f"{version.digest}.npz"
        with suppress(FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            with np.load(path) as kept:
                rows, stamps, probability = kept["rows"], kept["stamps"], kept["probability"]
            valid = self._stamps(rows.clip(max=len(known) - 1)) == stamps
            known[rows[valid]] = probability[valid]
        return known

    def keep(self, version: Version, known: np.ndarray) -> None:
        """In place of what was kept for it. Detectors that are out of use are forgotten."""
        rows = np.flatnonzero(~np.isnan(known))
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._folder / f"{version.digest}.npz") as draft:
            np.savez(draft, rows=rows, stamps=self._stamps(rows), probability=known[rows])
        live = {v.digest for v in Registry.load(self._layout).aliases.values() if v}
        for path in self._folder.iterdir():
            if path.stem not in live:
                path.unlink()
