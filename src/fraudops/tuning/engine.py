"""Where a run's heavy work is done: in this process. `fraudops.distributed` does it on Spark."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fraudops.config.environment import blas, cores
from fraudops.config.settings import Roles, Settings
from fraudops.features import matrix
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History
from fraudops.ledger.splits import Splits
from fraudops.ledger.store import Ledger

Splitter = Callable[[History], Splits]
FITS_AT_ONCE = 2  # fixed, so that pruning decides the same on any machine


class Parts(Protocol):
    """A history that may be too large for this process."""

    def map(self, change: Callable[[History], History]) -> Parts: ...

    def each[Result](self, work: Callable[[History], Result]) -> list[Result]: ...

    def sample(
        self, settings: Settings, split: Splitter | None = None, keeping: np.ndarray | None = None
    ) -> History:
        """All of it, or a weighted sample that is dense where `split` fits.

        A sample has every fraud, the whole of the tests, and the rows numbered in `keeping`.
        """

    def features(self, spec: FeatureSpec, sample: History, rows: np.ndarray) -> Features:
        """For these rows of a sample, from the whole history."""


@dataclass(frozen=True)
class Whole:
    """The one part of a history that fits."""

    history: History

    def map(self, change: Callable[[History], History]) -> Parts:
        return Whole(change(self.history))

    def each[Result](self, work: Callable[[History], Result]) -> list[Result]:
        return [work(self.history)]

    def sample(
        self, settings: Settings, split: Splitter | None = None, keeping: np.ndarray | None = None
    ) -> History:
        return self.history

    def features(self, spec: FeatureSpec, sample: History, rows: np.ndarray) -> Features:
        return matrix.build(spec, sample.table[list(spec.kinds)].iloc[rows], sample, rows)


class Engine:
    @property
    def threads(self) -> int:
        """That one fit may use."""
        return max(1, cores() // FITS_AT_ONCE)

    @property
    def width(self) -> int:
        """How many fits run at once."""
        return min(cores(), FITS_AT_ONCE)

    @property
    def trials_at_once(self) -> int:
        return 1

    def map[Result](self, work: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """Each item's result, in order."""
        items = list(items)
        workers = self.width
        if workers > 1 and len(items) == workers + 1:
            workers += 1  # left to the end, the odd one would leave the other cores idle
        with blas().limit(limits=self.threads), ThreadPoolExecutor(workers) as pool:
            return list(pool.map(work, items))

    def read(self, ledger: Ledger, roles: Roles) -> Parts:
        return Whole(ledger.history(roles))

    def load(self, folder: Path, roles: Roles) -> Parts:
        return Whole(History.joined([History.load(part, roles) for part in History.parts(folder)]))

    def open(self) -> None:
        """Be ready for work now, and not only when the first comes."""

    def close(self) -> None:
        """Give back what the work took."""


HERE = Engine()
