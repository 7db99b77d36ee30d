"""How many of an entity's payments were declined."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import DECLINES, Array, after, compiled
from fraudops.features.kinds.base import Kind, lengths
from fraudops.features.spec import FeatureSpec


class Declines(Kind):
    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        super().__init__(spec, entity)
        self._lengths = lengths(spec.settings.windows)

    def features(self) -> list[Feature]:
        by, had = self.entity, f"{self.this} had"
        return [
            Feature(f"{by}.declines_{w}", f"{by}: declines", had, f"payments declined in {w}")
            for w in self.spec.settings.windows
        ]

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        _declines(*group.rows, group.totals, self._lengths, out)


@compiled
def _declines(
    starts: Array,
    wanted: Array,
    slot: Array,
    time: Array,
    totals: Array,
    windows: Array,
    out: Array,
) -> None:
    """Per window, how many of the earlier payments were declined."""
    low = np.empty(len(windows), np.int64)
    for entity in range(len(starts) - 1):
        low.fill(starts[entity])
        for i in range(wanted[entity], starts[entity + 1]):
            if slot[i] < 0:
                continue
            for w in range(len(windows)):
                low[w] = after(time, time[i] - windows[w], low[w], i)
                out[slot[i], w] = totals[DECLINES, i] - totals[DECLINES, low[w]]
