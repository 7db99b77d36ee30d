"""A CNN and an LSTM side by side, with attention over the LSTM's outputs and cell states.

The network of "An Exploration of Deep Learning Algorithm for Fraud Detection using Spark Platform":
six convolutions and three dense layers.
"""

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.layers import STEPS, as_image, convolve, flatten, read, reader_shapes
from fraudops.models.network import Network

_FILTERS, _KERNEL = 8, 3
_POOLED = (True, True, False, False, False, True)  # whether each convolution halves the length


class CnnLstm(Network):
    @classmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        shapes, channels = reader_shapes("lstm", inputs, size), inputs // cls.column_multiple
        for n in range(len(_POOLED)):
            shapes |= {f"conv_{n}": (_KERNEL * channels, _FILTERS), f"conv_bias_{n}": (_FILTERS,)}
            channels = _FILTERS
        joined = size + _FILTERS * cls.column_multiple // 2 ** sum(_POOLED)
        shapes |= {"attend": (2 * size, size), "attend_bias": (size,), "attend_score": (size, 1)}
        shapes |= {"dense_1": (joined, size), "dense_2": (size, size)}
        return {**shapes, "bias_1": (size,), "bias_2": (size,)}

    @classmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        branches = [cls._convolved(w, x, run), cls._attended(w, x, run) * run.kept[0]]
        hidden = run.activate(run.ops.concatenate(branches, 1) @ w["dense_1"] + w["bias_1"])
        return run.activate(hidden * run.used[1] @ w["dense_2"] + w["bias_2"]) * run.kept[1]

    @classmethod
    def _convolved(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        line = as_image(x, 1, cls.column_multiple, run)
        for n, pooled in enumerate(_POOLED):
            line = convolve(line, w[f"conv_{n}"], 1, _KERNEL, run) + w[f"conv_bias_{n}"]
            if pooled:
                pairs = run.ops.reshape(line, (-1, 1, line.shape[2] // 2, 2 * _FILTERS))
                line = run.ops.maximum(*run.ops.split(pairs, 2, 3))
            line = run.ops.maximum(line, 0.0)
        return flatten(line, run)

    @classmethod
    def _attended(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        """The LSTM's outputs, averaged by a softmax over how each step's two states score."""
        total = context = 0.0
        for output, memory in read("lstm", w, x, run, range(STEPS)):
            both = run.ops.concatenate([output, memory], 1)
            score = run.ops.tanh(both @ w["attend"] + w["attend_bias"]) @ w["attend_score"]
            share = run.ops.exp(score)
            total, context = total + share, context + share * output
        return context / total
