"""How well an entity knows another column's value, and how many values it has met."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SECOND, Array, compiled
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec
from fraudops.features.tally import (
    CODE,
    COUNTS,
    DISTINCT,
    EARLIER,
    END,
    LAST,
    PLACE,
    START,
    Tally,
    count,
    empty,
    place_of,
    places,
    rewind,
)


class Pairs(Kind):
    def __init__(self, spec: FeatureSpec, entity: str, other: str) -> None:
        super().__init__(spec, entity)
        self._other, self._key = other, (other, spec.pair_windows)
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
        codes, kept = group.others[self._other], group.tallies
        if kept is None:
            _pairs_afresh(*group.rows, codes, self._lengths, out)
            return
        if self._key not in kept:
            kept[self._key] = empty(len(codes), len(self._lengths))
        _pairs(*group.rows, codes, kept[self._key], True, self._lengths, out)


@compiled
def _pairs_afresh(
    starts: Array, wanted: Array, slot: Array, time: Array, codes: Array, windows: Array, out: Array
) -> None:
    tally = empty(np.diff(starts).max(), len(windows))
    _pairs(starts, wanted, slot, time, codes, tally, False, windows, out)


@compiled
def _pairs(
    starts: Array,
    wanted: Array,
    slot: Array,
    all_times: Array,
    all_codes: Array,
    tally: Tally,
    resumed: bool,
    windows: Array,
    out: Array,
) -> None:
    """Seconds since this value was last seen, how often and in what share of the longest window it
    was, and the distinct values per window.

    Unless the tally is `resumed`, each entity clears it.
    """
    table, trail, spans = tally
    longest = len(windows) - 1
    for entity in range(len(starts) - 1):
        first, end = starts[entity], starts[entity + 1]
        time, codes, values = all_times[first:], all_codes[first:], table
        if resumed:
            rewind(values, trail, spans, wanted[entity] - first)
        else:
            values = table[: places(end - first)]
            values.fill(0)
            spans.fill(0)
        for i in range(wanted[entity] - first, end - first):
            row = slot[first + i]
            if row < 0:
                continue

            # Count the rows up to this one, and then move each window's start, either way.
            for j in range(spans[0, END], i):
                place = place_of(values, codes[j])
                trail[j, PLACE], trail[j, EARLIER] = place, values[place, LAST]
                values[place, CODE], values[place, LAST] = codes[j], j + 1
                for w in range(len(windows)):
                    count(values, spans, place, w, 1)
            for w in range(len(windows)):
                start, edge = spans[w, START], time[i] - windows[w]
                while start and time[start - 1] > edge:
                    start -= 1
                    count(values, spans, trail[start, PLACE], w, 1)
                while time[start] <= edge:
                    count(values, spans, trail[start, PLACE], w, -1)
                    start += 1
                spans[w, START], spans[w, END] = start, i

            place = place_of(values, codes[i])
            times = values[place, COUNTS + longest]
            since = time[i] - time[values[place, LAST] - 1] if times else windows[longest]
            out[row, 0] = since / SECOND
            out[row, 1] = times
            out[row, 2] = times / max(i - spans[longest, START], 1)
            for w in range(len(windows)):
                out[row, 3 + w] = spans[w, DISTINCT]
