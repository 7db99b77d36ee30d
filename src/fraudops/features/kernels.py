"""Compiled passes over each entity's transactions.

Every kernel takes rows grouped by entity (`starts` bounds the groups) and ordered within each. A
row sees only the rows before it, within (time - window, time], and the labels known strictly before
its time. `slot` is the row of `out` to fill, or -1 for a row that is only history. Sums are of
integers, so a feature is exactly the same however much older history precedes its window.
"""

import numpy as np
from numba import njit

SCALE = 10_000  # amounts are counted in ten-thousandths
RECENT = 64  # how many earlier payments are searched for unusually large ones
_SECOND = 1e6
_compiled = njit(cache=True, nogil=True, error_model="numpy")

Array = np.ndarray


@_compiled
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


@_compiled
def counted(values: Array) -> Array:
    """In ten-thousandths, and 0 where missing."""
    out = np.zeros(len(values), np.int64)
    for i, value in enumerate(values):
        if not np.isnan(value):
            out[i] = np.rint(min(max(value, -1e12), 1e12) * SCALE)
    return out


@_compiled
def _running(values: Array) -> Array:
    """Sums from 0. They may wrap around; the difference of two is still exact."""
    sums = np.zeros(len(values) + 1, np.int64)
    for i, value in enumerate(values):
        sums[i + 1] = sums[i] + value
    return sums


@_compiled
def sequence(
    starts: Array, slot: Array, time: Array, value: Array, window: int, out: Array
) -> None:
    """The amounts and ages of the last payments, oldest first."""
    steps = out.shape[1] // 2
    for entity in range(len(starts) - 1):
        for i in range(starts[entity], starts[entity + 1]):
            for step in range(steps if slot[i] >= 0 else 0):
                j = i - (steps - step)
                found = j >= starts[entity] and time[i] - time[j] < window
                out[slot[i], 2 * step] = value[j] / SCALE if found else 0.0
                out[slot[i], 2 * step + 1] = (time[i] - time[j] if found else window) / _SECOND


@_compiled
def activity(
    starts: Array, slot: Array, time: Array, value: Array, windows: Array, out: Array
) -> None:
    """Seconds since the last row; then per window the count, sum, mean and value over that mean."""
    total = _running(value)
    low = np.empty(len(windows), np.int64)
    for entity in range(len(starts) - 1):
        first = starts[entity]
        low.fill(first)
        for i in range(first, starts[entity + 1]):
            row = slot[i]
            if row < 0:
                continue
            since = time[i] - time[i - 1] if i > first else windows[-1]
            out[row, 0] = min(since, windows[-1]) / _SECOND
            for w in range(len(windows)):
                while time[low[w]] <= time[i] - windows[w]:
                    low[w] += 1
                count = i - low[w]
                summed = total[i] - total[low[w]]
                out[row, 1 + 4 * w] = count
                out[row, 2 + 4 * w] = summed / SCALE
                out[row, 3 + 4 * w] = summed / SCALE / max(count, 1)
                out[row, 4 + 4 * w] = value[i] / summed * count if summed > 0 else 1.0


@_compiled
def pairs(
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
                        out[row, 0] = (time[i] - last[other[i]] if times else windows[w]) / _SECOND
                        out[row, 1] = times
                        out[row, 2] = times / max(i - low, 1)
                distinct += times == 0
                seen[other[i]] += 1
                last[other[i]] = time[i]
            for i in range(low, starts[entity + 1]):
                seen[other[i]] = 0


@_compiled
def outcomes(
    starts: Array,
    slot: Array,
    time: Array,
    label_starts: Array,
    known_at: Array,
    label: Array,
    paid_at: Array,
    paid: Array,
    windows: Array,
    out: Array,
) -> None:
    """From known labels: the current run of frauds and its age, the age of the newest fraud, of the
    newest legitimate payment and of the oldest fraud, and the newest fraud's amount; then per
    window the frauds and the fraud rate.

    Labels are grouped like the rows and windowed by `known_at`.
    """
    frauds = _running(label)
    low = np.empty(len(windows), np.int64)
    never = 2 * windows[-1]
    for entity in range(len(starts) - 1):
        high = oldest = label_starts[entity]
        fraud = legit = -1
        low.fill(high)
        for i in range(starts[entity], starts[entity + 1]):
            row, now = slot[i], time[i]
            if row < 0:
                continue
            while high < label_starts[entity + 1] and known_at[high] < now:
                if frauds[high + 1] > frauds[high]:
                    fraud = high
                else:
                    legit = high
                high += 1
            for w in range(len(windows)):
                while low[w] < high and known_at[low[w]] <= now - windows[w]:
                    low[w] += 1
                count = frauds[high] - frauds[low[w]]
                out[row, 6 + 2 * w] = count
                out[row, 7 + 2 * w] = count / max(high - low[w], 1)
            edge = low[-1]
            while oldest < high and (oldest < edge or frauds[oldest + 1] == frauds[oldest]):
                oldest += 1
            run = max(legit + 1, edge)
            out[row, 0] = high - run
            out[row, 1] = (now - paid_at[run] if run < high else 0) / _SECOND
            out[row, 2] = (now - paid_at[fraud] if fraud >= edge else never) / _SECOND
            out[row, 3] = (now - paid_at[legit] if legit >= edge else never) / _SECOND
            out[row, 4] = (now - paid_at[oldest] if oldest < high else never) / _SECOND
            out[row, 5] = paid[fraud] / SCALE if fraud >= edge else 0.0


@_compiled
def habit(
    starts: Array,
    slot: Array,
    time: Array,
    value: Array,
    base_starts: Array,
    known_at: Array,
    label: Array,
    paid: Array,
    windows: Array,
    out: Array,
) -> None:
    """The amount against the entity's usual payments in the longest window: their mean, the ratio
    to it, the excess in standard deviations, and the seconds since an unusually large payment; then
    per window how many of the last RECENT payments were unusually large.

    The usual payments are those of `paid` whose label is 0. Roots tame the long tail of amounts;
    "unusually large" is 2.5 deviations up on that scale.
    """
    moments = np.zeros((4, len(paid) + 1), np.int64)  # running: amounts, roots, squares, count
    for j in range(len(paid)):
        usual = 1 - label[j]
        amount = max(paid[j], 0) * usual
        root = np.int64(np.rint(np.sqrt(amount)))
        for power, term in enumerate((amount, root, root * root, usual)):
            moments[power, j + 1] = moments[power, j] + term
    for entity in range(len(starts) - 1):
        low = high = base_starts[entity]
        for i in range(starts[entity], starts[entity + 1]):
            row, now = slot[i], time[i]
            if row < 0:
                continue
            while high < base_starts[entity + 1] and known_at[high] < now:
                high += 1
            while low < high and known_at[low] <= now - windows[-1]:
                low += 1
            count, summed = moments[3, high] - moments[3, low], moments[0, high] - moments[0, low]
            out[row, 0] = summed / SCALE / max(count, 1)
            out[row, 1] = value[i] / summed * count if summed > 0 else 1.0
            out[row, 2] = 0.0
            out[row, 3] = windows[-1] / _SECOND
            for w in range(len(windows)):
                out[row, 4 + w] = 0.0
            if count < 3 or summed <= 0:
                continue
            mean = (moments[1, high] - moments[1, low]) / count
            variance = (moments[2, high] - moments[2, low]) / count - mean * mean
            deviation = np.sqrt(max(variance, 0.0) + (mean / 4) ** 2 / count)
            out[row, 2] = (np.sqrt(max(value[i], 0)) - mean) / deviation
            large = (mean + 2.5 * deviation) ** 2
            for j in range(max(starts[entity], i - RECENT), i):
                if value[j] > large:
                    out[row, 3] = min(now - time[j], windows[-1]) / _SECOND
                    for w in range(len(windows)):
                        out[row, 4 + w] += now - time[j] < windows[w]
