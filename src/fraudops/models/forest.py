"""The sum of many trees' leaves, in one compiled pass.

The libraries' own calls cost from 0.15 ms (LightGBM) to several (scikit-learn) for a single row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

_NODE = np.dtype([("value", np.float64), ("feature", np.int64), ("next", np.int32, 2)])
_ROWS_AT_ONCE = 128  # as many as stay in the cache while every tree passes over them


class Tree(NamedTuple):
    """By node, the root first. A row goes left if its feature is at most the node's value."""

    feature: np.ndarray  # negative at a leaf
    value: np.ndarray  # the threshold, or the leaf's output
    children: np.ndarray  # [left or right, node]


class Forest:
    def __init__(self, trees: Sequence[Tree]) -> None:
        sizes = [len(tree.value) for tree in trees]
        self._roots = np.cumsum([0, *sizes])[:-1]
        self._nodes = np.empty(sum(sizes), _NODE)
        for root, size, tree in zip(self._roots, sizes, trees, strict=True):
            nodes = self._nodes[root : root + size]
            nodes["feature"], nodes["value"] = tree.feature, tree.value
            nodes["next"] = root + tree.children.T
        self._columns = self._nodes["feature"].max(initial=0) + 1

    def total(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1] < self._columns:
            raise ValueError("The trees read more columns than there are.")
        return _total(self._nodes, self._roots, np.ascontiguousarray(x, np.float32))


@njit(cache=True, nogil=True)
def _total(nodes: np.ndarray, roots: np.ndarray, x: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(x))
    for first in range(0, len(x), _ROWS_AT_ONCE):
        for root in roots:
            for row in range(first, min(first + _ROWS_AT_ONCE, len(x))):
                node = nodes[root]
                while node.feature >= 0:
                    if x[row, node.feature] <= node.value:
                        node = nodes[node.next[0]]
                    else:
                        node = nodes[node.next[1]]
                sums[row] += node.value
    return sums
