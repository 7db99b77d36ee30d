"""The sum of many trees' leaves, in one compiled pass.

The libraries' own calls cost from 0.15 ms (LightGBM) to several (scikit-learn) for a single row.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from fraudops.models.shallow_trees import ShallowTrees

_NODE = np.dtype([("threshold", np.float32), ("feature", np.uint32), ("next", np.uint32, 2)])
_LANES = 16  # trees that a row goes down side by side
_ROWS_AT_ONCE = 1024  # as many as stay in the cache while every tree passes over them
# From this many rows, and up to this many nodes a tree, `ShallowTrees` is quicker than the walk.
_MANY_ROWS, _FEW_NODES = 24, 200


class Trees(NamedTuple):
    """By node, a tree after another, each with its root first.

    A row goes left if its feature is at most the node's value.
    """

    feature: np.ndarray  # negative at a leaf
    value: np.ndarray  # the threshold, or the leaf's output
    children: np.ndarray  # [left or right, node], counted from the tree's root
    sizes: np.ndarray  # by tree

    @classmethod
    def of(cls, each: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Self:
        features, values, children = zip(*each, strict=True)
        feature, child = (np.hstack(parts).astype(np.int32) for parts in (features, children))
        return cls(feature, np.hstack(values), child, np.array([*map(len, values)]))


class Forest:
    """Either way of going through the trees adds their leaves in one order, and so sums alike."""

    def __init__(self, trees: Trees) -> None:
        # Lone leaves that add nothing fill the last group of lanes.
        spare = -len(trees.sizes) % _LANES
        sizes = np.pad(trees.sizes, (0, spare), constant_values=1)
        self._values = np.pad(trees.value, (0, spare))
        feature = np.pad(trees.feature, (0, spare), constant_values=-1)
        children = np.pad(trees.children, [(0, 0), (0, spare)])
        roots = np.cumsum(sizes, dtype=int) - sizes
        self._roots = roots.astype(np.uint32).reshape(-1, _LANES)
        self._nodes = nodes = np.empty(len(feature), _NODE)
        # Rounded down, a threshold parts single-precision features just as it did.
        near = self._values.astype(np.float32)
        nodes["threshold"] = np.where(near > self._values, np.nextafter(near, -np.inf), near)
        nodes["feature"] = feature.clip(0)
        onward = children + np.repeat(roots, sizes)
        nodes["next"] = np.where(feature < 0, np.arange(len(feature)), onward).T
        self._columns = int(nodes["feature"].max(initial=0)) + 1
        self._is_shallow = len(trees.value) <= _FEW_NODES * len(trees.sizes)

    @cached_property
    def _shallow(self) -> ShallowTrees:
        return ShallowTrees(self._nodes, self._values, self._roots.ravel())

    def total(self, x: np.ndarray) -> np.ndarray:
        """Each row's sum over the trees."""
        if x.shape[1] < self._columns:
            raise ValueError("The trees read more columns than there are.")
        x = np.ascontiguousarray(x, np.float32)
        if len(x) >= _MANY_ROWS and self._is_shallow:
            return self._shallow.total(x)
        return _total(self._nodes, self._values, self._roots, x)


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
