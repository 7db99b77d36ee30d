"""How far, and how fast, an entity has moved since its last payment."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SECOND, Array, compiled, recent
from fraudops.features.kinds.base import Kind, lengths
from fraudops.features.spec import FeatureSpec

_RECENT = 16
_EARTH_RADIUS = 6371.0  # kilometres
_LEAST_SECONDS = 60  # payments closer together count as this far apart


class Travel(Kind):
    standard = False

    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        super().__init__(spec, entity)
        self.measures = spec.coordinates
        self._length = lengths(spec.settings.windows)[-1]

    def features(self) -> list[Feature]:
        if not self.measures:
            return []
        by, this = self.entity, self.this
        topic, distance = f"{by}: travel", f"{by}.km_from_last"
        unknown = (-1, f"{this} has no two places to compare")
        speed, nearest = f"{this} would have travelled at", f"km from any recent place of {this}"
        return [
            Feature(distance, topic, "it is", f"km from {this}'s last payment", never=unknown),
            Feature(f"{by}.km_an_hour", topic, speed, "km an hour", rests_on=distance),
            Feature(f"{by}.km_from_nearest", topic, "it is at least", nearest, rests_on=distance),
        ]

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        latitude, longitude = (group.measures[name] for name in self.measures)
        _travel(*group.rows, latitude, longitude, self._length, out)


@compiled
def _travel(
    starts: Array,
    wanted: Array,
    slot: Array,
    time: Array,
    latitude: Array,
    longitude: Array,
    window: int,
    out: Array,
) -> None:
    """The distance and the speed from the last payment with a place, and the distance from the
    nearest of the last ones. All are -1 where there is none."""
    for entity in range(len(starts) - 1):
        for i in range(wanted[entity], starts[entity + 1]):
            if slot[i] < 0:
                continue
            last = speed = nearest = -1.0
            for j in range(recent(time, starts[entity], i, window, _RECENT), i):
                here, there = np.radians(latitude[i]), np.radians(latitude[j])
                across = np.sin(np.radians(longitude[i] - longitude[j]) / 2) ** 2
                haversine = np.sin((here - there) / 2) ** 2 + np.cos(here) * np.cos(there) * across
                if not np.isnan(haversine):
                    last = 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(min(max(haversine, 0.0), 1.0)))
                    speed = last * 3600 / max((time[i] - time[j]) / SECOND, _LEAST_SECONDS)
                    nearest = last if nearest < 0 else min(nearest, last)
            out[slot[i], 0] = last
            out[slot[i], 1] = speed
            out[slot[i], 2] = nearest
