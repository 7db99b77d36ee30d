"""The sum of small trees' leaves for many rows, which go through each tree side by side.

Every row meets every split of a tree, with no branch, so the processor's vector instructions take
8 or 16 rows at once. For trees of a few dozen leaves that is several times quicker than a walk.

Leaves are numbered from left to right, and a row holds the first leaf that it can still reach.
The splits come in pre-order. One concerns a row if its own first leaf is the row's, and then a row
that goes right moves on to the first leaf on that side.
"""

from typing import Any

import numpy as np
from numba import njit

_SPLIT = np.dtype(
    [("threshold", np.float32), ("feature", np.uint32), ("first", np.int32), ("right", np.int32)]
)
_AT_ONCE = 4  # splits in one pass over the rows
_ROWS = 256  # as many as stay in the nearest caches
_VECTOR = 64  # rows that one turn of a compiled loop takes


class ShallowTrees:
    """From a `Forest`'s nodes, their values, and each tree's root."""

    def __init__(self, nodes: np.ndarray, values: np.ndarray, roots: np.ndarray) -> None:
        self._splits = np.zeros(len(nodes) // 2 + _AT_ONCE * len(roots), _SPLIT)
        self._leaves, self._ends = np.zeros(len(nodes)), np.empty(len(roots), np.int64)
        self._firsts = np.empty(len(roots), np.int64)
        _lay_out(nodes, values, roots, self._splits, self._ends, self._leaves, self._firsts)
        self._columns, self._splits["feature"] = np.unique(
            self._splits["feature"], return_inverse=True
        )

    def total(self, x: np.ndarray) -> np.ndarray:
        return _total(self._splits, self._ends, self._leaves, self._firsts, self._columns, x)


@njit(cache=True, nogil=True)
def _lay_out(
    nodes: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    splits: np.ndarray,
    ends: np.ndarray,
    leaves: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """Fill the splits and where each tree's end, and the leaves and where each tree's begin.

    A tree's splits are padded with zeros, which lead from leaf 0 to leaf 0.
    """
    split = leaf = 0
    for tree, root in enumerate(roots):
        firsts[tree] = leaf
        waiting = [(np.int64(root), -1)]  # nodes, each with the split whose right side it is
        while waiting:
            number, parent = waiting.pop()
            node = nodes[number]
            if parent >= 0:
                splits[parent].right = leaf - firsts[tree]
            if node.next[0] == number:
                leaves[leaf] = values[number]
                leaf += 1
            else:
                splits[split].threshold, splits[split].feature = node.threshold, node.feature
                splits[split].first = leaf - firsts[tree]
                waiting.append((np.int64(node.next[1]), split))
                waiting.append((np.int64(node.next[0]), -1))
                split += 1
        split += -split % _AT_ONCE
        ends[tree] = split


@njit(cache=True, nogil=True, inline="always")
def _fields(split: Any) -> tuple[Any, ...]:
    """As plain numbers, which a loop needn't read again."""
    return split.feature, split.threshold, split.first, split.right


@njit(cache=True, nogil=True, inline="always")
def _after(leaf: int, value: float, split: tuple[Any, ...]) -> int:
    _, threshold, first, right = split
    return right if (leaf == first) & (value > threshold) else leaf


@njit(cache=True, nogil=True)
def _total(
    splits: np.ndarray,
    ends: np.ndarray,
    leaves: np.ndarray,
    firsts: np.ndarray,
    columns: np.ndarray,
    x: np.ndarray,
) -> np.ndarray:
    """Indices are unsigned, so that no test for a negative one keeps a loop from its vectors."""
    totals = np.empty(len(x))
    block = np.zeros((len(columns), _ROWS + 16), np.float32)  # the 16 spreads it over the cache
    at, sums = np.zeros(_ROWS, np.int32), np.empty(_ROWS)
    for start in range(0, len(x), _ROWS):
        count = min(_ROWS, len(x) - start)
        for row in range(count):
            for place in range(len(columns)):
                block[place, row] = x[start + row, columns[place]]
        sums[:] = 0.0
        padded, split = np.uint64(count + -count % _VECTOR), 0
        for tree in range(len(ends)):
            for s in range(split, ends[tree], _AT_ONCE):
                a, b = _fields(splits[s]), _fields(splits[s + 1])
                c, d = _fields(splits[s + 2]), _fields(splits[s + 3])
                for i in range(padded):
                    leaf = _after(at[i], block[a[0], i], a)
                    leaf = _after(leaf, block[b[0], i], b)
                    leaf = _after(leaf, block[c[0], i], c)
                    at[i] = _after(leaf, block[d[0], i], d)
            split, first = ends[tree], np.uint64(firsts[tree])
            for i in range(np.uint64(count)):
                sums[i] += leaves[first + np.uint32(at[i])]
            for i in range(padded):
                at[i] = 0
        totals[start : start + count] = sums[:count]
    return totals
