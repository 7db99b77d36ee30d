"""Fitting, scoring and storing a neural network of any architecture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fraudops.models.architecture import Architecture, Pass, Tensor, Weights, round_up
from fraudops.models.base import Job, Model

# a, b, c, d in a * tanh(b * x) + c + d * relu(x), which makes the activation a tensor too
ACTIVATIONS = {"relu": (0, 0, 0, 1), "tanh": (1, 1, 0, 0), "sigmoid": (0.5, 0.5, 0.5, 0)}
_BOUNDED_ROWS = 50_000  # `max_steps` is for this many rows; more get more, in proportion
_SETTLING_ROWS = 1024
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
    # Batches are padded to a multiple of this. Each multiple costs one compilation, which pays
    # only in a long search over small batches.
    "batch_multiple": 104,
}


@dataclass
class Network(Architecture, Model):
    least_seconds: ClassVar[float] = 9
    hyperparameters: ClassVar[frozenset[str]] = frozenset(DEFAULTS)
    # Folds differ by a column or two, and shouldn't each need their own compiled loop.
    column_multiple: ClassVar[int] = 32

    @classmethod
    def start(cls, inputs: int, params: dict[str, Any], job: Job) -> Self:
        """An untrained network, with Glorot-uniform weights."""
        rng = np.random.default_rng(job.seed)
        units = np.array([params["units_1"], params["units_2"]])
        size = round_up(units.max(), 32)
        shapes = cls.shapes(round_up(inputs, cls.column_multiple), size, job.sequence)
        shapes.setdefault("out", (size, 1))
        shapes["out_bias"] = (1,)
        weights = {
            name: rng.uniform(-1, 1, shape) * (len(shape) > 1) * np.sqrt(6 / sum(shape))
            for name, shape in shapes.items()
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
        network.weights = train(network, cls.padded(x), y, weight, batches, params, job)
        # Batch normalisation keeps the moments of the first rows that it sees: these.
        settling = np.random.default_rng(job.seed).permutation(len(y))[:_SETTLING_ROWS]
        network._run(cls.logits, x[settling], _SETTLING_ROWS)
        return network

    def margin(self, x: np.ndarray) -> np.ndarray:
        return self._run(self.logits, x)

    def hidden(self, x: np.ndarray) -> np.ndarray:
        return self._run(self.forward, x)

    @classmethod
    def padded(cls, x: np.ndarray, dtype: type | None = None) -> np.ndarray:
        wide = np.zeros((len(x), round_up(x.shape[1], cls.column_multiple)), dtype or x.dtype)
        wide[:, : x.shape[1]] = x
        return wide

    def _run(self, layers: Callable[..., Tensor], x: np.ndarray, rows: int = 255) -> np.ndarray:
        blocks = (x[first : first + rows] for first in range(0, max(len(x), 1), rows))
        (steps, width), (weights, used) = self.sequence.tolist(), self._doubled
        run = Pass(np, _sigmoid, self._activate, self._moments, used, used, (steps, width))
        with np.errstate(all="ignore"):  # a diverged network gives NaN, which callers check for
            outputs = [layers(weights, self.padded(block, float), run) for block in blocks]
        return np.concatenate(outputs) if len(outputs) > 1 else outputs[0]

    @cached_property
    def _doubled(self) -> tuple[Weights, np.ndarray]:
        """In double precision, so that a row's score doesn't depend on the rows beside it."""
        weights = {name: values.astype(float) for name, values in self.weights.items()}
        return weights, self.used.astype(float)

    def _moments(self, layer: str, z: np.ndarray) -> np.ndarray:
        name = f"moments_{layer}"
        if name not in self.weights:
            self.weights[name] = np.stack([z.mean(axis=(0, 1, 2)), z.var(axis=(0, 1, 2))])
        return self.weights[name]

    def _activate(self, x: np.ndarray) -> np.ndarray:
        a, b, c, d = self.activation.tolist()
        return np.maximum(x, 0) if d else a * np.tanh(b * x) + c

    def save(self, folder: Path) -> None:
        shape = {"activation": self.activation, "used": self.used, "sequence": self.sequence}
        np.savez(folder / "network.npz", allow_pickle=False, **shape, **self.weights)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "network.npz") as file:
            arrays = dict(file)
        return cls(arrays, *(arrays.pop(name) for name in ("activation", "used", "sequence")))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _batches(rows: int, params: dict[str, Any], job: Job) -> np.ndarray:
    """Shuffled epochs laid end to end, as [step, row number]."""
    rng, size = np.random.default_rng(job.seed), min(params["batch_size"], rows)
    most = params["max_steps"] * max(rows, _BOUNDED_ROWS) // _BOUNDED_ROWS
    steps = min(-(-params["epochs"] * rows // size), most)
    epochs = [rng.permutation(rows) for _ in range(-(-steps * size // rows))]
    return np.concatenate(epochs)[: steps * size].reshape(steps, size)
