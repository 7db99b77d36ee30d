"""How often an entity pays, and how much, in each window."""

import numpy as np

from fraudops.config.settings import ExtraHistory
from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SCALE, SECOND, VALUES, Array, after, compiled
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec


class Activity(Kind):
    def __init__(self, spec: FeatureSpec, entity: str, extra: ExtraHistory | None = None) -> None:
        super().__init__(spec, entity)
        self._value = (extra and extra.value) or "amount"
        self._windows = (extra or spec.settings).windows
        self._lengths = lengths(self._windows)

    def features(self) -> list[Feature]:
        by, value, this, longest = self.entity, self._value, self.this, self._windows[-1]
        pace, size = f"{by}: pace", f"{by}: recent {value}s"
        never = (seconds(longest), f"{this} had no other payment in {longest}")
        last = f"{this}'s last payment was"
        features = [Feature(f"{by}.since_last", pace, last, "ago", "seconds", never)]
        for w in self._windows:
            count, quiet = f"{by}.count_{w}", (0, f"{this} had no other payment in {w}")
            features += [
                Feature(count, pace, f"{this} had", f"other payments in {w}", never=quiet),
                Feature(
                    f"{by}.{value}_sum_{w}",
                    size,
                    f"{this}'s {value}s add up to",
                    f"in {w}",
                    rests_on=count,
                ),
                Feature(
                    f"{by}.{value}_mean_{w}",
                    size,
                    f"{this}'s mean {value} is",
                    f"over {w}",
                    rests_on=count,
                ),
                Feature(
                    f"{by}.{value}_ratio_{w}",
                    f"{by}: {value} against habit",
                    f"the {value} is",
                    f"times {this}'s mean over {w}",
                    rests_on=count,
                ),
            ]
        return features

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        _activity(*group.rows, group.value, group.totals, self._lengths, out)


@compiled
def _activity(
    starts: Array,
    wanted: Array,
    slot: Array,
    time: Array,
    value: Array,
    totals: Array,
    windows: Array,
    out: Array,
) -> None:
    """Seconds since the last row; then per window the count, sum, mean and value over that mean."""
    low = np.empty(len(windows), np.int64)
    for entity in range(len(starts) - 1):
        first = starts[entity]
        low.fill(first)
        for i in range(wanted[entity], starts[entity + 1]):
            row = slot[i]
            if row < 0:
                continue
            since = time[i] - time[i - 1] if i > first else windows[-1]
            out[row, 0] = min(since, windows[-1]) / SECOND
            for w in range(len(windows)):
                low[w] = after(time, time[i] - windows[w], low[w], i)
                count = i - low[w]
                summed = totals[VALUES, i] - totals[VALUES, low[w]]
                out[row, 1 + 4 * w] = count
                out[row, 2 + 4 * w] = summed / SCALE
                out[row, 3 + 4 * w] = summed / SCALE / max(count, 1)
                out[row, 4 + 4 * w] = value[i] / summed * count if summed > 0 else 1.0
