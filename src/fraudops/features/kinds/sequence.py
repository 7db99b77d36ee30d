"""The card's last payments, as steps for a recurrent network."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SCALE, SECOND, Array, compiled
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec


class Sequence(Kind):
    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        super().__init__(spec, entity)
        self._length = lengths(spec.settings.windows)[-1]

    def features(self) -> list[Feature]:
        card, this, longest = self.entity, self.this, self.spec.settings.windows[-1]
        topic, features = f"{card}: last payments", []
        for lag in range(self.spec.steps, 0, -1):
            age = f"{card}.lag{lag}.age"
            few = f"fewer than {lag} other payments" if lag > 1 else "no other payment"
            never = (seconds(longest), f"{this} had {few} in {longest}")
            recent = f"{this} had a recent payment of"
            features += [
                Feature(f"{card}.lag{lag}.amount", topic, recent, rests_on=age),
                Feature(age, topic, f"{this} also had a payment", "ago", "seconds", never),
            ]
        return features

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        _sequence(*group.rows, group.value, self._length, out)


@compiled
def _sequence(
    starts: Array, wanted: Array, slot: Array, time: Array, value: Array, window: int, out: Array
) -> None:
    """The amounts and ages of the last payments, oldest first."""
    steps = out.shape[1] // 2
    for entity in range(len(starts) - 1):
        for i in range(wanted[entity], starts[entity + 1]):
            for step in range(steps if slot[i] >= 0 else 0):
                j = i - (steps - step)
                found = j >= starts[entity] and time[i] - time[j] < window
                out[slot[i], 2 * step] = value[j] / SCALE if found else 0.0
                out[slot[i], 2 * step + 1] = (time[i] - time[j] if found else window) / SECOND
