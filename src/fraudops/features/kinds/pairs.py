"""How well an entity knows another column's value, and how many values it has met."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SECOND, Array, compiled
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec


class Pairs(Kind):
    def __init__(self, spec: FeatureSpec, entity: str, other: str) -> None:
        super().__init__(spec, entity)
        self._other = other
        self._lengths = lengths(spec.pair_windows)

    def features(self) -> list[Feature]:
        by, this, other, windows = self.entity, self.this, self._other, self.spec.pair_windows
        name, topic, longest = f"{by}.{other}", f"{by}: familiarity with {other}", windows[-1]
        seen, had = f"{name}.since_seen", f"{this} had"
        never = (seconds(longest), f"this {other} is new for {this}")
        shared = f"of {this}'s payments had this {other}"
        return [
            Feature(
                seen, topic, f"{this} was last seen with this {other}", "ago", "seconds", never
            ),
            Feature(f"{name}.count", topic, had, f"payments with this {other} in {longest}"),
            Feature(f"{name}.share", topic, "", shared, "share", rests_on=seen),
            *(
                Feature(f"{name}.distinct_{w}", topic, had, f"different {other} values in {w}")
                for w in windows
            ),
        ]

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        codes = group.others[self._other]
        _pairs(group.starts, group.slot, group.time, *codes, self._lengths, out)


@compiled
def _pairs(
    starts: Array,
    slot: Array,
    time: Array,
    other: Array,
    scratch: Array,
    windows: Array,
    out: Array,
) -> None:
    """Seconds since this value of `other` was last seen, how often and in what share of the longest
    window it was, and the distinct values per window.

    `scratch` has two rows with a place for each code. The first is zeros, and is left so.
    """
    seen, last = scratch[0], scratch[1]
    for w in range(len(windows)):
        for entity in range(len(starts) - 1):
            low, distinct = starts[entity], 0
            for i in range(starts[entity], starts[entity + 1]):
                while time[low] <= time[i] - windows[w]:
                    seen[other[low]] -= 1
                    distinct -= seen[other[low]] == 0
                    low += 1
                row, times = slot[i], seen[other[i]]
                if row >= 0:
                    out[row, 3 + w] = distinct
                    if w == len(windows) - 1:
                        out[row, 0] = (time[i] - last[other[i]] if times else windows[w]) / SECOND
                        out[row, 1] = times
                        out[row, 2] = times / max(i - low, 1)
                distinct += times == 0
                seen[other[i]] += 1
                last[other[i]] = time[i]
            for i in range(low, starts[entity + 1]):
                seen[other[i]] = 0
