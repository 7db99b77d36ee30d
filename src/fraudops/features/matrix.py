"""The features of chosen rows, before anything is fitted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History
from fraudops.reading.cells import folded
from fraudops.reading.schema import microseconds

if TYPE_CHECKING:
    from fraudops.features.history import HistoryFeatures


@dataclass(frozen=True)
class Features:
    numbers: np.ndarray  # float32; NaN where missing
    categories: np.ndarray  # hashes, so that no stored model holds a value's text; 0 where missing

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> Features:
        return Features(self.numbers[rows], self.categories[rows])


class Builder:
    """Where each of a spec's features goes, worked out once."""

    def __init__(self, spec: FeatureSpec) -> None:
        self.spec, blocks = spec, spec.blocks()
        edges = [0, *accumulate(map(len, blocks.values()))]
        self._width = edges[-1]
        self._spans = {key: slice(*ends) for key, ends in zip(blocks, pairwise(edges), strict=True)}

    @cached_property
    def history(self) -> HistoryFeatures:
        from fraudops.features.history import HistoryFeatures  # Numba is slow to load

        return HistoryFeatures(self.spec)

    @cached_property
    def _multiple_of(self) -> Callable[[np.ndarray], np.ndarray]:
        from fraudops.features.cents import multiple_of

        return multiple_of

    def start(
        self, columns: Mapping[str, np.ndarray], time: np.ndarray
    ) -> tuple[Features, dict[tuple[str, ...], np.ndarray]]:
        """The rows' own features, and the blocks that are left for their history to fill.

        `columns` holds numbers, dates in microseconds (NaN if missing), and categories' `hashes`.
        """
        spec, rows = self.spec, len(time)
        # The blocks of a single row would be contiguous, and Numba would compile again for that.
        numbers = np.zeros((max(rows, 2), self._width), np.float32)
        blocks = {key: numbers[:, span] for key, span in self._spans.items()}
        own = [columns[name] for name in spec.numbers]
        now = time / DAY
        if spec.clock:
            own += [values for part, values in _calendar(now).items() if part in spec.clock]
        for day in (columns[name] / DAY for name in spec.dates):
            own += [now - day if spec.roles.time else day, *_calendar(day).values()]
        # A copy is writable and contiguous, so that one compilation serves every table.
        rounded = [np.array(columns[name], float) for name in spec.rounded if name in spec.numbers]
        own += [self._multiple_of(amounts) for amounts in rounded]
        if own:
            blocks["row",][:rows] = np.array(own, np.float32).T
        categories = np.zeros((rows, len(spec.categories)), np.uint64)
        for index, name in enumerate(spec.categories):
            categories[:, index] = columns[name]
        return Features(numbers[:rows], categories), blocks

    def begin(
        self, table: pd.DataFrame, time: np.ndarray
    ) -> tuple[Features, dict[tuple[str, ...], np.ndarray]]:
        """As `start`, from a typed table."""
        columns = {name: table[name].to_numpy() for name in self.spec.numbers}
        for name in self.spec.dates:
            columns[name] = np.where(table[name].isna(), np.nan, microseconds(table[name], "s"))
        for name in self.spec.categories:
            codes, values = pd.factorize(table[name])
            columns[name] = np.append(hashes(values), np.uint64(0))[codes]
        return self.start(columns, time)


def build(spec: FeatureSpec, table: pd.DataFrame, history: History, rows: np.ndarray) -> Features:
    """Features for the table's rows, which stand at these distinct places in the history."""
    builder = Builder(spec)
    features, blocks = builder.begin(table, history.time[rows])
    if spec.has_history and len(rows):
        builder.history.compute(history, rows, blocks)
    return features


def hashes(values: Iterable[str]) -> np.ndarray:
    """A 64-bit hash of each category, whatever the case and width of its letters."""
    return pd.util.hash_array(np.array([folded(value) for value in values], object))


def _calendar(day: np.ndarray) -> dict[str, np.ndarray]:
    whole = np.floor(day)
    part = day - whole
    return {"hour": part * 24.0, "weekday": (whole + 3.0) % 7.0}  # 1970 began on a Thursday
