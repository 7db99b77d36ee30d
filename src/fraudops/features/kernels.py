"""What the compiled passes over each entity's transactions share. The passes are in `kinds`.

Every kernel takes rows grouped by entity (`starts` bounds the groups) and ordered within each. A
row sees only the rows before it, within (time - window, time], and the labels known strictly before
its time. `slot` is the row of `out` to fill, or -1 for a row that is only history. Sums are of
integers, so a feature is exactly the same however much older history precedes its window.

A kernel begins each entity at `wanted`, finds its windows with `after`, and reads their sums from
running totals. So one pass serves a whole table, and the last row of a busy entity alone.
"""

import numpy as np
from numba import njit

SCALE = 10_000  # amounts are counted in ten-thousandths
SECOND = 1e6
VALUES, DECLINES = range(2)  # the rows' running totals
_STEPS = 4  # that `after` takes one by one, before it bisects
compiled = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(cache=True, nogil=True, error_model="numpy", forceinline=True)

Array = np.ndarray


@compiled
def group(codes: Array, wanted: Array) -> tuple[Array, Array]:
    """Each row's place in a stable order by code, and where each code starts.

    The rows whose code isn't wanted all get the place after the last.
    """
    starts = np.zeros(len(wanted) + 1, np.int64)
    for code in codes:
        starts[code + 1] += wanted[code]
    for code in range(len(wanted)):
        starts[code + 1] += starts[code]
    free, place = np.where(wanted, starts[:-1], starts[-1]), np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        place[row] = free[code]
        free[code] += wanted[code]
    return place, starts


def placed(values: Array, place: Array, starts: Array) -> Array:
    """In `group`'s order. Putting each in its place is quicker than fetching each place's value."""
    out = np.empty(starts[-1] + 1, np.int64)
    out[place] = values
    return out[:-1]


@compiled
def counted(values: Array) -> Array:
    """In ten-thousandths, and 0 where missing."""
    out = np.zeros(len(values), np.int64)
    for i, value in enumerate(values):
        if not np.isnan(value):
            out[i] = np.rint(min(max(value, -1e12), 1e12) * SCALE)
    return out


@compiled
def add_up(value: Array, declined: Array, totals: Array, start: int, end: int) -> None:
    """Carry the running totals of values and of declines on, from row `start` to row `end`.

    They may wrap around; the difference of two is still exact.
    """
    for i in range(start, end):
        totals[VALUES, i + 1] = totals[VALUES, i] + value[i]
        totals[DECLINES, i + 1] = totals[DECLINES, i] + declined[i]


@inlined
def after(ascending: Array, limit: int, low: int, high: int) -> int:
    """The first position from `low` whose value is above the limit, or `high` if none before is."""
    for _ in range(_STEPS):
        if low >= high or ascending[low] > limit:
            return low
        low += 1
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] > limit:
            high = middle
        else:
            low = middle + 1
    return low


@compiled
def recent(time: Array, first: int, row: int, window: int, most: int) -> int:
    """Where the last `most` rows before this one begin, within the window and from `first` on."""
    low = max(first, row - most)
    while time[low] <= time[row] - window:
        low += 1
    return low
