"""How many of an entity's payments were declined."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import Array, compiled, running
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
        _declines(group.starts, group.slot, group.time, group.declined, self._lengths, out)


@compiled
def _declines(
    starts: Array, slot: Array, time: Array, declined: Array, windows: Array, out: Array
) -> None:
    """Per window, how many of the earlier payments were declined."""
    total = running(declined)
    low = np.empty(len(windows), np.int64)
    for entity in range(len(starts) - 1):
        low.fill(starts[entity])
        for i in range(starts[entity], starts[entity + 1]):
            for w in range(len(windows) if slot[i] >= 0 else 0):
                while time[low[w]] <= time[i] - windows[w]:
                    low[w] += 1
                out[slot[i], w] = total[i] - total[low[w]]
