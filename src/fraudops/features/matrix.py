"""The features of chosen rows, before anything is fitted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.data.history import History
from fraudops.features.spec import FeatureSpec


@dataclass(frozen=True)
class Features:
    numbers: np.ndarray  # float32; NaN where missing
    categories: np.ndarray  # hashes, so that no stored model holds a value's text; 0 where missing

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> "Features":
        return Features(self.numbers[rows], self.categories[rows])


def build(spec: FeatureSpec, table: pd.DataFrame, history: History, rows: np.ndarray) -> Features:
    """Features for the table's rows, which stand at these distinct places in the history."""
    widths = {key: len(block) for key, block in spec.blocks().items()}
    numbers = np.zeros((len(rows), sum(widths.values())), np.float32)
    blocks = dict(zip(widths, np.hsplit(numbers, np.cumsum([*widths.values()])), strict=False))
    for index, column in enumerate(_row_features(spec, table, history.time[rows])):
        blocks["row",][:, index] = column
    if spec.has_history and len(rows):
        from fraudops.features.history import fill  # Numba is slow to load

        fill(spec, history, rows, blocks)
    categories = np.zeros((len(rows), len(spec.categories)), np.uint64)
    for index, name in enumerate(spec.categories):
        codes, values = pd.factorize(table[name])
        hashes = pd.util.hash_array(
            np.asarray(values.str.normalize("NFKC").str.casefold(), dtype=object)
        )
        categories[:, index] = np.append(hashes, np.uint64(0))[codes]
    return Features(numbers, categories)


def _row_features(spec: FeatureSpec, table: pd.DataFrame, time: np.ndarray) -> list[np.ndarray]:
    columns = [table[name].to_numpy() for name in spec.numbers]
    now = time / DAY
    columns += [values for part, values in _calendar(now).items() if part in spec.clock]
    for name in spec.dates:
        day = ((table[name] - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        columns += [now - day if spec.roles.time else day, *_calendar(day).values()]
    return columns


def _calendar(day: np.ndarray) -> dict[str, np.ndarray]:
    return {"hour": day % 1 * 24, "weekday": (np.floor(day) + 3) % 7}  # 1970 began on a Thursday
