"""The sum of many trees' leaves, in one compiled pass.

The libraries' own calls cost from 0.15 ms (LightGBM) to several (scikit-learn) for a single row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

_NODE = np.dtype([("threshold", np.float32), ("feature", np.uint32), ("next", np.uint32, 2)])
_LANES = 16  # trees that a row goes down side by side
_ROWS_AT_ONCE = 256  # as many as stay in the cache while every tree passes over them


class Tree(NamedTuple):
    """By node, the root first. A row goes left if its feature is at most the node's value."""

    feature: np.ndarray  # negative at a leaf
    value: np.ndarray  # the threshold, or the leaf's output
    children: np.ndarray  # [left or right, node]


class Forest:
    def __init__(self, trees: Sequence[Tree]) -> None:
        nothing = Tree(np.array([-1]), np.zeros(1), np.zeros((2, 1), int))
        trees = [*trees, *[nothing] * (_LANES - len(trees) % _LANES)]
        sizes = [len(tree.value) for tree in trees]
        roots = np.cumsum([0, *sizes])[:-1]
        feature, self._values, children = map(np.hstack, zip(*trees, strict=True))
        self._roots = roots.astype(np.uint32).reshape(-1, _LANES)
        self._nodes = nodes = np.empty(len(feature), _NODE)
        # Rounded down, a threshold parts single-precision features just as it did.
        near = self._values.astype(np.float32)
        nodes["threshold"] = np.where(near > self._values, np.nextafter(near, -np.inf), near)
        nodes["feature"] = feature.clip(0)
        onward = children + np.repeat(roots, sizes)
        nodes["next"] = np.where(feature < 0, np.arange(len(feature)), onward).T
        self._columns = int(nodes["feature"].max()) + 1

    def total(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1] < self._columns:
            raise ValueError("The trees read more columns than there are.")
        return _total(self._nodes, self._values, self._roots, np.ascontiguousarray(x, np.float32))


@njit(cache=True, nogil=True)
def _total(nodes: np.ndarray, values: np.ndarray, roots: np.ndarray, x: np.ndarray) -> np.ndarray:
    """One tree's steps each wait for the last, but different trees' overlap in the processor.

    A leaf leads to itself, so that no step needs a branch.
    """
    sums, at = np.zeros(len(x)), np.empty(_LANES, np.uint32)
    for first in range(0, len(x), _ROWS_AT_ONCE):
        for group in range(len(roots)):
            for number in range(first, min(first + _ROWS_AT_ONCE, len(x))):
                row, moved = x[number], 1
                for lane in range(_LANES):
                    at[lane] = roots[group, lane]
                while moved:
                    moved = 0
                    for lane in range(_LANES):
                        node = nodes[at[lane]]
                        onward = node.next[np.uint32(row[node.feature] > node.threshold)]
                        moved |= onward ^ at[lane]
                        at[lane] = onward
                for lane in range(_LANES):
                    sums[number] += values[at[lane]]
    return sums
