"""How often each value of a column occurs in each window over one entity's rows.

Distinct values have no running total. So a tally's windows move from row to row, either way, and a
busy entity keeps its tally from one request to the next.
"""

from typing import NamedTuple

import numpy as np

from fraudops.features.kernels import Array, compiled, inlined

CODE, LAST, COUNTS = range(3)  # a value's fields. `LAST` is its last row, from 1; 0 marks a gap.
PLACE, EARLIER = range(2)  # a row's: its value's place, and the `LAST` that it replaced
START, END, DISTINCT = range(3)  # a window's


class Tally(NamedTuple):
    """The counts for the rows before some row.

    Attributes:
        values: [place, field]: a hash table of the values, with a count for each window.
        trail: [row, field]: what it takes to uncount a row.
        spans: [window, field]: the rows that are counted, and their distinct values.
    """

    values: Array
    trail: Array
    spans: Array


@compiled
def empty(rows: int, windows: int) -> Tally:
    """With room for an entity of this many rows, and this many windows."""
    values = np.zeros((places(rows), COUNTS + windows), np.int32)
    return Tally(values, np.empty((rows, 2), np.int32), np.zeros((windows, 3), np.int64))


@inlined
def places(rows: int) -> int:
    """The size of the hash table for this many rows."""
    return rows + rows // 2 + 1


@inlined
def place_of(values: Array, code: int) -> int:
    """Where the value is in the hash table, or the gap where it would go."""
    place = ((code * 2654435761) & 0xFFFFFFFF) * len(values) >> 32
    while values[place, LAST] and values[place, CODE] != code:
        place = place + 1 if place + 1 < len(values) else 0
    return place


@inlined
def count(values: Array, spans: Array, place: int, window: int, times: int) -> None:
    """Count a value in a window once more, or with `times` of -1, once less."""
    before = values[place, COUNTS + window]
    values[place, COUNTS + window] = before + times
    spans[window, DISTINCT] += np.int64(before + times > 0) - np.int64(before > 0)


@compiled
def rewind(values: Array, trail: Array, spans: Array, row: int) -> None:
    """Uncount this row and those after it.

    Values leave in the reverse of the order they came in, which keeps the hash table sound.
    """
    for i in range(spans[0, END] - 1, row - 1, -1):
        values[trail[i, PLACE], LAST] = trail[i, EARLIER]
        for w in range(len(spans)):
            if i >= spans[w, START]:
                count(values, spans, trail[i, PLACE], w, -1)
            spans[w, START], spans[w, END] = min(spans[w, START], i), i
