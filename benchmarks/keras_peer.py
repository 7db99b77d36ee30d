"""`ann`, `rnn` and `lstm` as one would write them with Keras's layers and `fit`."""

import time

import numpy as np


def shaped(family, x, sequence):
    """As a recurrent layer reads rows: the earlier payments' steps, then the row's own."""
    steps, width = sequence
    if family == "ann":
        return x
    series = np.zeros((len(x), steps + 1, x.shape[1] - max(steps - 1, 0) * width), np.float32)
    series[:, :steps, :width] = x[:, : steps * width].reshape(len(x), steps, width)
    series[:, -1, bool(steps) * width :] = x[:, steps * width :]
    return series


def fit(family, x, y, params, tuned, seed):
    """The model, and each epoch's seconds. `tuned` is Keras at its best, and not its defaults."""
    import keras
    import tensorflow as tf

    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    layers = [keras.Input(x.shape[1:])]
    for n in (1, 2):
        options = {"units": params[f"units_{n}"], "activation": params["activation"]}
        if family != "ann":
            options |= {"return_sequences": n == 1, "unroll": tuned}
        layer = {"ann": "Dense", "rnn": "SimpleRNN", "lstm": "LSTM"}[family]
        layers += [getattr(keras.layers, layer)(**options)]
        layers += [keras.layers.Dropout(params[f"dropout_{n}"])]
    model = keras.Sequential([*layers, keras.layers.Dense(1)])
    size, epochs = params["batch_size"], params["epochs"]
    fast, data = {}, {"x": x, "y": y, "batch_size": size}
    if tuned:
        # One call an epoch, on one iterator of full batches, so that XLA compiles a single shape.
        steps, rng = max(round(len(y) / size), 1), np.random.default_rng(seed)
        order = np.concatenate([rng.permutation(len(y)) for _ in range(epochs)])
        rows = np.resize(order, (epochs * steps, size))
        batches = tf.data.Dataset.from_tensor_slices((x[rows], y[rows].astype(np.float32)))
        fast = {"jit_compile": True, "steps_per_execution": steps}
        data = {"x": batches, "steps_per_epoch": steps, "shuffle": False}
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(params["learning_rate"]), loss, **fast)
    ends = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(**data, epochs=epochs, verbose=0, callbacks=[clock])
    return model, np.diff(ends)


def margin(model, x):
    """A direct call, which is quicker than `predict` on rows that fit in memory."""
    return model(x).numpy()[:, 0]
