"""What the neural networks share.

An architecture is one `forward` function over a small set of operations. TensorFlow runs it for
training and NumPy for scoring, so scoring never imports TensorFlow. Layers have a fixed size, and
narrower ones are masks: every trial then fits the same compiled loop.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fraudops.models.base import Job, Model

Tensor = Any  # NumPy's or TensorFlow's
Weights = dict[str, Tensor]

# a, b, c, d in a * tanh(b * x) + c + d * relu(x), which makes the activation a tensor too
ACTIVATIONS = {"relu": (0, 0, 0, 1), "tanh": (1, 1, 0, 0), "sigmoid": (0.5, 0.5, 0.5, 0)}
CHUNK = 250  # steps per call of the compiled loop
_BOUNDED_ROWS = 50_000  # `max_steps` is for this many rows; more get more, in proportion
DEFAULTS: dict[str, Any] = {
    "activation": "relu",
    "learning_rate": 0.003,
    "dropout_1": 0.0,
    "dropout_2": 0.0,
    "batch_size": 100,
    "epochs": 20,
    "units_1": 30,
    "units_2": 30,
    "max_steps": 4000,
    "ema": 0.99,  # the weights kept are a moving average, as with Keras's `use_ema`
}


@dataclass(frozen=True)
class Pass:
    """One forward pass's operations and per-layer masks."""

    tanh: Callable[[Tensor], Tensor]
    split: Callable[[Tensor, int, int], list[Tensor]]
    activate: Callable[[Tensor], Tensor]
    used: Tensor  # [layer, unit]: 1 for the units that this trial has
    kept: Tensor  # the same after dropout, scaled to keep the mean
    sequence: tuple[int, int]

    def sigmoid(self, x: Tensor) -> Tensor:
        return 0.5 * self.tanh(0.5 * x) + 0.5


@dataclass
class Network(Model):
    least_seconds: ClassVar[float] = 9
    hyperparameters: ClassVar[frozenset[str]] = frozenset(DEFAULTS)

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
    def start(cls, inputs: int, params: dict[str, Any], job: Job) -> Self:
        """An untrained network, with Glorot-uniform weights."""
        rng = np.random.default_rng(job.seed)
        units = np.array([params["units_1"], params["units_2"]])
        size = _round_up(units.max())
        shapes = cls.shapes(_round_up(inputs), size, job.sequence)
        weights = {
            name: rng.uniform(-1, 1, shape) * (len(shape) > 1) * np.sqrt(6 / sum(shape))
            for name, shape in {**shapes, "out": (size, 1), "out_bias": (1,)}.items()
        }
        return cls(
            {name: values.astype(np.float32) for name, values in weights.items()},
            np.array(ACTIVATIONS[params["activation"]], np.float32),
            (np.arange(size) < units[:, None]).astype(np.float32),
            np.array(job.sequence),
        )

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        from fraudops.models.training_loop import train  # loads TensorFlow

        params = DEFAULTS | params
        network = cls.start(x.shape[1], params, job)
        network.weights["out_bias"][0] = np.log(weight[y == 1].sum() / weight[y == 0].sum())
        batches = _batches(len(y), params, job)
        network.weights = train(network, _padded(x), y, weight, batches, params, job)
        return network

    def margin(self, x: np.ndarray, threads: int = 1) -> np.ndarray:
        steps, width = self.sequence.tolist()
        run = Pass(np.tanh, np.split, self._activate, self.used, self.used, (steps, width))
        # In double precision, so that a row's score doesn't depend on the rows beside it.
        blocks = np.array_split(x, len(x) // 256 + 1)
        with np.errstate(all="ignore"):  # a diverged network gives NaN, which callers check for
            return np.concatenate(
                [self.logits(self.weights, _padded(block).astype(float), run) for block in blocks]
            )

    def _activate(self, x: np.ndarray) -> np.ndarray:
        a, b, c, d = self.activation
        return np.maximum(x, 0) if d else a * np.tanh(b * x) + c

    def save(self, folder: Path) -> None:
        shape = {"activation": self.activation, "used": self.used, "sequence": self.sequence}
        np.savez(folder / "network.npz", allow_pickle=False, **shape, **self.weights)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "network.npz") as file:
            arrays = dict(file)
        return cls(arrays, *(arrays.pop(name) for name in ("activation", "used", "sequence")))


def _round_up(size: int) -> int:
    return -(-int(size) // 32) * 32


def _padded(x: np.ndarray) -> np.ndarray:
    """Folds differ by a column or two, and shouldn't each need their own compiled loop."""
    return np.pad(x, ((0, 0), (0, _round_up(x.shape[1]) - x.shape[1])))


def _batches(rows: int, params: dict[str, Any], job: Job) -> Iterator[np.ndarray]:
    """Shuffled epochs laid end to end, as arrays of [step, row number]."""
    rng, size = np.random.default_rng(job.seed), min(params["batch_size"], rows)
    most = params["max_steps"] * max(rows, _BOUNDED_ROWS) // _BOUNDED_ROWS
    steps = min(-(-params["epochs"] * rows // size), most)
    epochs = [rng.permutation(rows) for _ in range(-(-steps * size // rows))]
    order = np.concatenate(epochs)[: steps * size].reshape(steps, size)
    for first in range(0, steps, CHUNK):
        yield order[first : first + CHUNK]
        if job.overdue:
            return
