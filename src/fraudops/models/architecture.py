"""A network's layers, in the operations that TensorFlow and NumPy share.

An architecture is one `forward` function. TensorFlow runs it for training and NumPy for scoring, so
scoring never imports TensorFlow. Layers have a fixed size, and narrower ones are masks: every trial
then fits the same compiled loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Tensor = Any  # NumPy's or TensorFlow's
Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Pass:
    """One forward pass's operations and per-layer masks."""

    ops: Any  # NumPy, or the same few functions from TensorFlow
    sigmoid: Callable[[Tensor], Tensor]
    activate: Callable[[Tensor], Tensor]
    moments: Callable[[str, Tensor], Tensor]  # a layer's mean and variance, by channel
    used: Tensor  # [layer, unit]: 1 for the units that this trial has
    kept: Tensor  # the same after dropout, scaled to keep the mean
    sequence: tuple[int, int]


@dataclass
class Architecture(ABC):
    """Layers, and what one trial fills them with.

    Attributes:
        weights: By name.
        activation: The four numbers of one of `network.ACTIVATIONS`.
        used: By [layer, unit], 1 for the units that this trial has.
        sequence: The steps in the leading columns, and the width of one.
    """

    weights: Weights
    activation: np.ndarray
    used: np.ndarray
    sequence: np.ndarray

    @classmethod
    @abstractmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        """The weights, for layers of `size` units. Those with one dimension start at zero."""

    @classmethod
    @abstractmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        """The last hidden layer."""

    @classmethod
    def logits(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        return (cls.forward(w, x, run) @ w["out"])[:, 0] + w["out_bias"]

    @classmethod
    def penalties(cls, w: Weights, x: Tensor, run: Pass) -> list[Tensor]:
        """Each row's losses besides cross-entropy."""
        return []


def round_up(size: int, multiple: int) -> int:
    return -(-int(size) // multiple) * multiple
