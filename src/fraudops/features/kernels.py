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
_FOREVER = np.iinfo(np.int64).max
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
def declines(
    starts: Array, slot: Array, time: Array, declined: Array, windows: Array, out: Array
) -> None:
    """Per window, how many of the earlier payments were declined."""
    total = _running(declined)
    low = np.empty(len(windows), np.int64)
    for entity in range(len(starts) - 1):
        low.fill(starts[entity])
        for i in range(starts[entity], starts[entity + 1]):
            for w in range(len(windows) if slot[i] >= 0 else 0):
                while time[low[w]] <= time[i] - windows[w]:
                    low[w] += 1
                out[slot[i], w] = total[i] - total[low[w]]


@_compiled
def _reversed(until: Array, first: int, end: int) -> Array:
    """The labels from `first` to `end` that are ever reversed, in the order in which they are."""
    found = first + np.flatnonzero(until[first:end] < _FOREVER)
    return found[np.argsort(until[found])] if len(found) > 1 else found


@_compiled
def outcomes(
    starts: Array,
    slot: Array,
    time: Array,
    label_starts: Array,
    known_at: Array,
    until: Array,
    label: Array,
    paid_at: Array,
    paid: Array,
    windows: Array,
    out: Array,
) -> None:
    """From standing labels: the current run of frauds and its age, the age of the newest fraud, of
    the newest legitimate payment and of the oldest fraud, and the newest fraud's amount; then per
    window the frauds and the fraud rate.

    Labels are grouped like the rows and windowed by `known_at`. After `until`, one is withdrawn.
    """
    is_fraud, is_legit = label.copy(), 1 - label  # a withdrawn label is neither
    low, frauds, legits = np.empty((3, len(windows)), np.int64)  # for each window
    never = 2 * windows[-1]
    for entity in range(len(starts) - 1):
        if starts[entity] == starts[entity + 1]:
            continue
        first, end = label_starts[entity], label_starts[entity + 1]
        reversed_, withdrawn = _reversed(until, first, end), 0
        high = oldest = first
        fraud = legit = first - 1  # the newest of each
        run = 0  # the frauds after the newest legitimate payment
        low.fill(first)
        frauds.fill(0)
        legits.fill(0)
        for i in range(starts[entity], starts[entity + 1]):
            row, now = slot[i], time[i]
            if row < 0:
                continue
            while high < end and known_at[high] < now:
                for w in range(len(windows)):
                    frauds[w] += is_fraud[high]
                    legits[w] += is_legit[high]
                if is_fraud[high]:
                    fraud, run = high, run + 1
                else:
                    legit, run = high, 0
                high += 1
            while withdrawn < len(reversed_) and until[reversed_[withdrawn]] < now:
                gone = reversed_[withdrawn]
                for w in range(len(windows)):
                    if gone >= low[w]:
                        frauds[w] -= is_fraud[gone]
                        legits[w] -= is_legit[gone]
                run -= is_fraud[gone] * (gone > legit)
                is_fraud[gone] = is_legit[gone] = 0
                withdrawn += 1
            while fraud >= first and not is_fraud[fraud]:
                fraud -= 1
            while legit >= first and not is_legit[legit]:
                run += is_fraud[legit]
                legit -= 1
            for w in range(len(windows)):
                while low[w] < high and known_at[low[w]] <= now - windows[w]:
                    frauds[w] -= is_fraud[low[w]]
                    legits[w] -= is_legit[low[w]]
                    low[w] += 1
                out[row, 6 + 2 * w] = frauds[w]
                out[row, 7 + 2 * w] = frauds[w] / max(frauds[w] + legits[w], 1)
            edge = low[-1]
            while oldest < high and (oldest < edge or not is_fraud[oldest]):
                oldest += 1
            run_start = max(legit + 1, oldest)
            while run_start < high and not is_fraud[run_start]:
                run_start += 1
            out[row, 0] = run if legit >= edge else frauds[-1]
            out[row, 1] = (now - paid_at[run_start] if run_start < high else 0) / _SECOND
            out[row, 2] = (now - paid_at[fraud] if fraud >= edge else never) / _SECOND
            out[row, 3] = (now - paid_at[legit] if legit >= edge else never) / _SECOND
            out[row, 4] = (now - paid_at[oldest] if oldest < high else never) / _SECOND
            out[row, 5] = paid[fraud] / SCALE if fraud >= edge else 0.0


@njit(cache=True, nogil=True, inline="always")
def _count(sums: Array, amount: int, times: int) -> None:
    """Add a payment to the sums of amounts, of their roots, of those squared, and of payments."""
    amount = max(amount, 0)
    root = np.int64(np.rint(np.sqrt(amount)))
    sums[0] += times * amount
    sums[1] += times * root
    sums[2] += times * root * root
    sums[3] += times


@_compiled
def habit(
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
        reversed_, withdrawn = _reversed(until, low, base_starts[entity + 1]), 0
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
            out[row, 3] = windows[-1] / _SECOND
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
                    out[row, 3] = min(now - time[j], windows[-1]) / _SECOND
                    for w in range(len(windows)):
                        out[row, 4 + w] += now - time[j] < windows[w]
