"""The amount against the entity's usual ones."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SCALE, SECOND, Array, after, compiled
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec
from fraudops.features.standing import (
    AMOUNTS,
    LEGITS,
    ROOTS,
    SQUARES,
    TOTALS,
    GroupedLabels,
    count,
    leave,
    within,
)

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
        _habit(*group.rows, group.value, group.labels, self._lengths, out)


@compiled
def _habit(
    starts: Array,
    wanted: Array,
    slot: Array,
    time: Array,
    value: Array,
    labels: GroupedLabels,
    windows: Array,
    out: Array,
) -> None:
    """The amount against the entity's usual payments in the longest window: their mean, the ratio
    to it, the excess in standard deviations, and the seconds since an unusually large payment; then
    per window how many of the last RECENT payments were unusually large.

    The usual payments are those whose standing label is 0. Roots tame the long tail of amounts;
    "unusually large" is 2.5 deviations up on that scale.
    """
    known_at, until, totals, reversals = (
        labels.known_at,
        labels.until,
        labels.totals,
        labels.reversals,
    )
    withdrawn = np.empty(TOTALS, np.int64)  # of the labels from `low` to `high`
    for entity in range(len(starts) - 1):
        low = high = labels.starts[entity]
        reversal, last_reversal = labels.reversal_starts[entity], labels.reversal_starts[entity + 1]
        withdrawn.fill(0)
        now = 0
        for i in range(wanted[entity], starts[entity + 1]):
            row = slot[i]
            if row < 0:
                continue
            before, now = now, time[i]
            high = after(known_at, now - 1, high, labels.starts[entity + 1])
            low = leave(known_at, until, totals, withdrawn, low, high, now - windows[-1], before)
            while reversal < last_reversal and until[reversals[reversal]] < now:
                if reversals[reversal] >= low:
                    count(totals, reversals[reversal], 1, withdrawn)
                reversal += 1
            usual = within(totals, withdrawn, LEGITS, low, high)
            summed = within(totals, withdrawn, AMOUNTS, low, high)
            roots = within(totals, withdrawn, ROOTS, low, high)
            squares = within(totals, withdrawn, SQUARES, low, high)
            out[row, 0] = summed / SCALE / max(usual, 1)
            out[row, 1] = value[i] / summed * usual if summed > 0 else 1.0
            out[row, 2] = 0.0
            out[row, 3] = windows[-1] / SECOND
            for w in range(len(windows)):
                out[row, 4 + w] = 0.0
            if usual < 3 or summed <= 0:
                continue
            mean = roots / usual
            variance = squares / usual - mean * mean
            deviation = np.sqrt(max(variance, 0.0) + (mean / 4) ** 2 / usual)
            out[row, 2] = (np.sqrt(max(value[i], 0)) - mean) / deviation
            large = (mean + 2.5 * deviation) ** 2
            for j in range(max(starts[entity], i - RECENT), i):
                if value[j] > large:
                    out[row, 3] = min(now - time[j], windows[-1]) / SECOND
                    for w in range(len(windows)):
                        out[row, 4 + w] += now - time[j] < windows[w]
