"""Adam on binary cross-entropy, compiled by XLA once per architecture and shape.

Hyperparameters are tensors, so trials share the compiled code and memory stays flat.
"""

import math
import threading
from collections.abc import Iterable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from fraudops.models.base import Job
from fraudops.models.network import CHUNK, Network, Pass, Tensor, Weights, round_up

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7  # Keras's defaults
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
    network: Network,
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    batches: Iterable[np.ndarray],
    params: dict[str, Any],
    job: Job,
) -> Weights:
    """The network's weights after these batches."""
    shapes = tuple((name, values.shape) for name, values in network.weights.items())
    flat = np.concatenate([values.ravel() for values in network.weights.values()])
    state = tf.constant(np.stack([flat, 0 * flat, 0 * flat, flat]))
    with _tracing:
        loop = _compile(type(network), shapes, job.sequence)

    rng, done = np.random.default_rng([job.seed, 1]), 0
    dropout = np.rint(np.array([params["dropout_1"], params["dropout_2"]]) * 256).clip(0, 255)
    rates = np.array([params["learning_rate"], params["ema"], *dropout], np.float32)
    for batch in batches:
        steps, size = batch.shape
        bucket = round_up(size, params["batch_multiple"])
        rows = np.pad(batch, ((0, CHUNK - steps), (0, bucket - size)))
        share = (weight[rows] * (np.arange(bucket) < size) / size).astype(np.float32)
        shape = (CHUNK, 2, bucket, network.used.shape[1])
        noise = rng.bit_generator.random_raw(math.prod(shape) // 8).view(np.uint8).reshape(shape)
        data = (x.take(rows, axis=0), y[rows].astype(np.float32), share, noise)
        progress = np.array([done, steps], np.float32)
        state = loop(state, *data, progress, rates, network.activation, network.used)
        done += steps
        if not np.isfinite(state.numpy()[0]).all():
            break
    return {name: values.numpy() for name, values in _unflatten(state[3], shapes).items()}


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


@cache
def _compile(architecture: type[Network], shapes: Shapes, sequence: tuple[int, int]) -> Any:
    def loop(state: Tensor, *arguments: Tensor) -> Tensor:
        x, y, share, noise, progress, rates, activation, used = arguments
        learning_rate, ema, dropout = rates[0], rates[1], rates[2:, None, None]

        a, b, c, d = tf.unstack(activation)

        def activate(z: Tensor) -> Tensor:
            return a * tf.tanh(b * z) + c + d * tf.nn.relu(z)

        def step(i: Tensor, flat: Tensor, m: Tensor, v: Tensor, mean: Tensor) -> tuple[Tensor, ...]:
            survives = tf.cast(tf.cast(noise[i], tf.float32) >= dropout, tf.float32)
            kept = survives * used[:, None] / (1 - dropout / 256)
            run = Pass(_OPS, activate, partial(_batch_moments, share[i]), used, kept, sequence)
            with tf.GradientTape() as tape:
                tape.watch(flat)
                w = _unflatten(flat, shapes)
                logits = architecture.logits(w, x[i], run)
                penalties = architecture.penalties(w, x[i], run)
            # The gradient of cross-entropy with respect to the logit is the error itself.
            slopes = [(tf.sigmoid(logits) - y[i]) * share[i], *[share[i]] * len(penalties)]
            gradient = tape.gradient([logits, *penalties], flat, slopes)
            t = progress[0] + tf.cast(i, tf.float32) + 1
            m += (gradient - m) * (1 - _BETA_1)
            v += (gradient * gradient - v) * (1 - _BETA_2)
            rate = learning_rate * tf.sqrt(1 - _BETA_2**t) / (1 - _BETA_1**t)
            flat -= rate * m / (tf.sqrt(v) + _EPSILON)
            # A plain mean at first, so that a short fit isn't dragged back to its random start.
            mean += (flat - mean) * tf.maximum(1 - ema, 1 / t)
            return i + 1, flat, m, v, mean

        count = tf.cast(progress[1], tf.int32)
        return tf.stack(tf.while_loop(lambda i, *_: i < count, step, (0, *tf.unstack(state)))[1:])

    return tf.function(loop, jit_compile=True, autograph=False)
