"""The amount against the entity's usual ones."""

import numpy as np
from numba import njit

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SCALE, SECOND, Array, compiled, reversals
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec

RECENT = 64  # how many earlier payments are searched for unusually large ones


class Habit(Kind):
    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        super().__init__(spec, entity)
        self._lengths = lengths(spec.long_windows)

    def features(self) -> list[Feature]:
        if not self.spec.roles.amount:
            return []
        by, this, windows = self.entity, self.this, self.spec.long_windows
        habit, large = f"{by}: amount against habit", f"{by}: recent amounts"
        usual = f"{by}.usual_amount"
        unknown = (0, f"{this} has no usual amount yet")
        too_few = (0, f"{this} has too few payments to show a habit")
        never = (seconds(windows[-1]), f"{this} had no unusually large payment lately")
        last_large = f"{this} last had an unusually large payment"
        times, deviations = f"times {this}'s usual one", f"deviations off {this}'s habit"
        return [
            Feature(usual, habit, f"{this}'s usual amount is", never=unknown),
            Feature(f"{by}.usual_ratio", habit, "the amount is", times, rests_on=usual),
            Feature(f"{by}.usual_excess", habit, "the amount is", deviations, never=too_few),
            Feature(f"{by}.since_large", large, last_large, "ago", "seconds", never),
            *(
                Feature(f"{by}.large_{w}", large, f"{this} had", f"unusually large payments in {w}")
                for w in windows
            ),
        ]

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        # Without labels, every earlier payment counts as a usual one.
        known = group.labels or group.all_as_legitimate()
        usual = (known.starts, known.known_at, known.until, known.label, known.paid)
        _habit(group.starts, group.slot, group.time, group.value, *usual, self._lengths, out)


@njit(cache=True, nogil=True, inline="always")
def _count(sums: Array, amount: int, times: int) -> None:
    """Add a payment to the sums of amounts, of their roots, of those squared, and of payments."""
    amount = max(amount, 0)
    root = np.int64(np.rint(np.sqrt(amount)))
    sums[0] += times * amount
    sums[1] += times * root
    sums[2] += times * root * root
    sums[3] += times


@compiled
def _habit(
    starts: Array,
    slot: Array,
    time: Array,
    value: Array,
    base_starts: Array,
    known_at: Array,
    until: Array,
    label: Array,
    paid: Array,
    windows: Array,
    out: Array,
) -> None:
    """The amount against the entity's usual payments in the longest window: their mean, the ratio
    to it, the excess in standard deviations, and the seconds since an unusually large payment; then
    per window how many of the last RECENT payments were unusually large.

    The usual payments are those of `paid` whose standing label is 0. Roots tame the long tail of
    amounts; "unusually large" is 2.5 deviations up on that scale.
    """
    usual = 1 - label  # a withdrawn label is not
    sums = np.empty(4, np.int64)  # in the longest window
    for entity in range(len(starts) - 1):
        if starts[entity] == starts[entity + 1]:
            continue
        low = high = base_starts[entity]
        reversed_, withdrawn = reversals(until, low, base_starts[entity + 1]), 0
        sums.fill(0)
        for i in range(starts[entity], starts[entity + 1]):
            row, now = slot[i], time[i]
            if row < 0:
                continue
            while high < base_starts[entity + 1] and known_at[high] < now:
                _count(sums, paid[high], usual[high])
                high += 1
            while withdrawn < len(reversed_) and until[reversed_[withdrawn]] < now:
                gone = reversed_[withdrawn]
                _count(sums, paid[gone], -usual[gone] * (gone >= low))
                usual[gone] = 0
                withdrawn += 1
            while low < high and known_at[low] <= now - windows[-1]:
                _count(sums, paid[low], -usual[low])
                low += 1
            summed, roots, squares, count = sums[0], sums[1], sums[2], sums[3]
            out[row, 0] = summed / SCALE / max(count, 1)
            out[row, 1] = value[i] / summed * count if summed > 0 else 1.0
            out[row, 2] = 0.0
            out[row, 3] = windows[-1] / SECOND
            for w in range(len(windows)):
                out[row, 4 + w] = 0.0
            if count < 3 or summed <= 0:
                continue
            mean = roots / count
            variance = squares / count - mean * mean
            deviation = np.sqrt(max(variance, 0.0) + (mean / 4) ** 2 / count)
            out[row, 2] = (np.sqrt(max(value[i], 0)) - mean) / deviation
            large = (mean + 2.5 * deviation) ** 2
            for j in range(max(starts[entity], i - RECENT), i):
                if value[j] > large:
                    out[row, 3] = min(now - time[j], windows[-1]) / SECOND
                    for w in range(len(windows)):
                        out[row, 4 + w] += now - time[j] < windows[w]
