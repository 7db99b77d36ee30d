"""Other columns against the entity's own mean and spread."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import Array, compiled, recent
from fraudops.features.kinds.base import Kind, lengths
from fraudops.features.spec import FeatureSpec

_RECENT = 16


class Profile(Kind):
    standard = False

    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        super().__init__(spec, entity)
        self.measures = spec.profiled
        self._length = lengths(spec.settings.windows)[-1]

    def features(self) -> list[Feature]:
        by, this, features = self.entity, self.this, []
        for name in self.measures:
            topic, mean = f"{by}: usual {name}", f"{by}.{name}.mean"
            unknown = (np.nan, f"{this} has no usual {name} yet")
            off = f"deviations off {this}'s mean"
            features += [
                Feature(mean, topic, f"{this}'s mean {name} is", never=unknown),
                Feature(f"{by}.{name}.excess", topic, f"{name} is", off, rests_on=mean),
            ]
        return features

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        for number, name in enumerate(self.measures):
            rows = (group.starts, group.slot, group.time, group.measures[name])
            _profile(*rows, self._length, 2 * number, out)


@compiled
def _profile(
    starts: Array, slot: Array, time: Array, measure: Array, window: int, column: int, out: Array
) -> None:
    """From `column` on: the mean of the last payments, and this one's excess in deviations.

    The deviation counts this payment too, so that a change from a constant has a finite size.
    """
    for entity in range(len(starts) - 1):
        for i in range(starts[entity], starts[entity + 1]):
            if slot[i] < 0:
                continue
            count, total, gaps, squares = 0, 0.0, 0.0, 0.0
            for j in range(recent(time, starts[entity], i, window, _RECENT), i):
                if not np.isnan(measure[j]):
                    gap = measure[i] - measure[j]
                    count, total = count + 1, total + measure[j]
                    gaps, squares = gaps + gap, squares + gap * gap
            variance = squares / (count + 1) - (gaps / (count + 1)) ** 2
            out[slot[i], column] = total / count if count else np.nan
            out[slot[i], column + 1] = gaps / count / np.sqrt(variance) if variance > 0 else 0.0
