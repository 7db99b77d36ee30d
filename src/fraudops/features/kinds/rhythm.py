"""The hour against the entity's usual one, and the amount's cents and repeats."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SCALE, SECOND, Array, compiled, recent
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec

_RECENT = 32
_DAY = 86_400_000_000


class Rhythm(Kind):
    standard = False

    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        super().__init__(spec, entity)
        self._length = lengths(spec.settings.windows)[-1]

    def features(self) -> list[Feature]:
        if not self.spec.roles.amount:
            return []
        by, this, longest = self.entity, self.this, self.spec.settings.windows[-1]
        hour, repeats = f"{by}: usual hour", f"{by}: repeated amounts"
        unknown = (-1, f"{this} has no usual hour yet")
        never = (seconds(longest), f"{this} has not had this amount lately")
        off = f"hours from {this}'s usual time of day"
        return [
            Feature(f"{by}.hours_off", hour, "it is", off, never=unknown),
            Feature(f"{by}.repeats", repeats, f"{this} had", "recent payments of this amount"),
            Feature(
                f"{by}.since_repeat", repeats, f"{this} had this amount", "ago", "seconds", never
            ),
            Feature(f"{by}.same_cents", repeats, f"{this} had", "recent payments with these cents"),
        ]

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        _rhythm(group.starts, group.slot, group.time, group.value, self._length, out)


@compiled
def _rhythm(starts: Array, slot: Array, time: Array, value: Array, window: int, out: Array) -> None:
    """Among the last payments: hours from their mean time of day, how many had this amount, the
    seconds since one did, and how many had these cents."""
    for entity in range(len(starts) - 1):
        for i in range(starts[entity], starts[entity + 1]):
            if slot[i] < 0:
                continue
            first = recent(time, starts[entity], i, window, _RECENT)
            along, across, repeats, since, cents = 0.0, 0.0, 0, window, 0
            for j in range(first, i):
                angle = 2 * np.pi * ((time[i] - time[j]) % _DAY) / _DAY
                along += np.cos(angle)
                across += np.sin(angle)
                cents += (value[i] - value[j]) % SCALE == 0
                if value[j] == value[i]:
                    repeats, since = repeats + 1, time[i] - time[j]
            out[slot[i], 0] = abs(np.arctan2(across, along)) * 12 / np.pi if first < i else -1.0
            out[slot[i], 1] = repeats
            out[slot[i], 2] = since / SECOND
            out[slot[i], 3] = cents
