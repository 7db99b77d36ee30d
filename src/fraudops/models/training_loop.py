"""Adam on binary cross-entropy, compiled by XLA once per architecture and shape.

Hyperparameters are tensors, so trials share the compiled code and memory stays flat.
"""

import math
import threading
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from fraudops.models.architecture import Architecture, Pass, Tensor, Weights, round_up
from fraudops.models.base import Job

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7  # Keras's defaults
_CELLS_A_CALL = 2**20  # of the batches in one call of the loop, which then stay in the cache
_tracing = threading.Lock()
_OPS = SimpleNamespace(  # under NumPy's names
    concatenate=tf.concat,
    exp=tf.exp,
    maximum=tf.maximum,
    pad=tf.pad,
    reshape=tf.reshape,
    split=tf.split,
    sum=tf.reduce_sum,
    tanh=tf.tanh,
    transpose=tf.transpose,
)

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


def train(
    network: Architecture,
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    batches: np.ndarray,
    params: dict[str, Any],
    job: Job,
) -> Weights:
    """The network's weights after these batches."""
    shapes = tuple((name, values.shape) for name, values in network.weights.items())
    flat = np.concatenate([values.ravel() for values in network.weights.values()])
    state = [tf.constant(part) for part in (flat, 0 * flat, 0 * flat, flat)]
    size, units = batches.shape[1], network.used.shape[1]
    bucket = round_up(size, params["batch_multiple"])
    chunk = max(_CELLS_A_CALL // (bucket * max(x.shape[1], 2 * units)), 1)
    with _tracing:
        loop = _compile(type(network), shapes, job.sequence, (chunk, bucket, x.shape[1]), units)

    # Each operation inside the loop costs time to compile, so what can be is worked out here.
    dropout = np.rint(np.array([params["dropout_1"], params["dropout_2"]]) * 256).clip(0, 255)
    scale = network.used / (1 - dropout[:, None] / 256)
    fixed = (dropout[:, None, None], scale[:, None], network.used, *network.activation)
    settings = [tf.constant(np.float32(values)) for values in fixed]
    # A last row, with no share, pads the batches.
    table = tf.constant(np.pad(x, ((0, 1), (0, 0))))
    targets = np.pad(np.column_stack([y, weight / size]), ((0, 1), (0, 0))).astype(np.float32)
    bits = np.random.default_rng([job.seed, 1]).bit_generator
    for done in range(0, len(batches), chunk):
        steps, rows = min(chunk, len(batches) - done), np.full((chunk, bucket), len(y))
        rows[:steps, :size] = batches[done : done + steps]
        noise = bits.random_raw(rows.size * 2 * units // 8).view(np.uint8)
        data = (
            targets.take(rows, axis=0),
            noise.reshape(chunk, 2, bucket, units),
            _schedule(done + 1 + np.arange(chunk), params),
            np.int32(steps),
        )
        gathered = tf.raw_ops.Gather(params=table, indices=rows)
        state = loop(*state, gathered, *map(tf.constant, data), *settings)
        if job.overdue or not np.isfinite(state[0].numpy()).all():
            break
    return {name: values.numpy() for name, values in _unflatten(state[3], shapes).items()}


def _schedule(t: np.ndarray, params: dict[str, Any]) -> np.ndarray:
    """For these steps, Adam's rate and how far the moving average moves."""
    rate = params["learning_rate"] * np.sqrt(1 - _BETA_2**t) / (1 - _BETA_1**t)
    # A plain mean at first, so that a short fit isn't dragged back to its random start.
    return np.array([rate, np.maximum(1 - params["ema"], 1 / t)], np.float32)


def _unflatten(flat: Tensor, shapes: Shapes) -> Weights:
    parts = tf.split(flat, [math.prod(shape) for _, shape in shapes])
    return {name: tf.reshape(p, shape) for (name, shape), p in zip(shapes, parts, strict=True)}


def _batch_moments(share: Tensor, layer: str, z: Tensor) -> tuple[Tensor, Tensor]:
    """Over the batch's real rows: its padding has no share."""
    real = tf.sign(share)[None] / tf.reduce_sum(tf.sign(share))

    def mean(values: Tensor) -> Tensor:
        pixels = real @ tf.reshape(values, (z.shape[0], -1))
        return tf.reduce_mean(tf.reshape(pixels, (-1, z.shape[-1])), 0)

    centre = mean(z)
    return centre, mean(tf.square(z - centre))


def _gate(z: Tensor) -> Tensor:
    return 0.5 * tf.tanh(0.5 * z) + 0.5


@cache
def _compile(
    architecture: type[Architecture],
    shapes: Shapes,
    sequence: tuple[int, int],
    batches: tuple[int, int, int],
    units: int,
) -> Any:
    def loop(*arguments: Tensor) -> tuple[Tensor, ...]:
        x, targets, noise, schedule, steps, dropout, scale, used, a, b, c, d = arguments[4:]

        def activate(z: Tensor) -> Tensor:
            return a * tf.tanh(b * z) + c + d * tf.nn.relu(z)

        def step(i: Tensor, flat: Tensor, m: Tensor, v: Tensor, mean: Tensor) -> tuple[Tensor, ...]:
            y, share = tf.unstack(targets[i], axis=1)
            kept = tf.cast(tf.cast(noise[i], tf.float32) >= dropout, tf.float32) * scale
            run = Pass(_OPS, _gate, activate, partial(_batch_moments, share), used, kept, sequence)
            with tf.GradientTape() as tape:
                tape.watch(flat)
                w = _unflatten(flat, shapes)
                logits = architecture.logits(w, x[i], run)
                penalties = architecture.penalties(w, x[i], run)
            # The gradient of cross-entropy with respect to the logit is the error itself.
            slopes = [(tf.sigmoid(logits) - y) * share, *[share] * len(penalties)]
            gradient = tape.gradient([logits, *penalties], flat, slopes)
            m += (gradient - m) * (1 - _BETA_1)
            v += (gradient * gradient - v) * (1 - _BETA_2)
            flat -= schedule[0, i] * m / (tf.sqrt(v) + _EPSILON)
            mean += (flat - mean) * schedule[1, i]
            return i + 1, flat, m, v, mean

        return tf.while_loop(lambda i, *_: i < steps, step, (0, *arguments[:4]))[1:]

    spec, (chunk, bucket, _) = tf.TensorSpec, batches
    # A concrete function is called without the look-up by its arguments' types.
    return tf.function(loop, jit_compile=True, autograph=False).get_concrete_function(
        *[spec([sum(math.prod(shape) for _, shape in shapes)])] * 4,
        *map(spec, [batches, (chunk, bucket, 2)]),
        spec((chunk, 2, bucket, units), tf.uint8),
        spec((2, chunk)),
        spec((), tf.int32),
        *map(spec, [(2, 1, 1), (2, 1, units), (2, units), (), (), (), ()]),
    )
