"""Many networks that share most weights: "TabM: Advancing Tabular Deep Learning with
Parameter-Efficient Ensembling".

Each column is first embedded by a few ramps of its own, so that the network can bend it as a tree
would. The first layer is shared, which makes it a category's embedding too, and keeps a wide table
cheap. After it, each member scales the shared layers' inputs in its own way, and has its own head
and its own loss.
"""

from typing import Any, Self

import numpy as np

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.base import Job
from fraudops.models.network import Network

_MEMBERS = 8
_BENDS = (-0.5, 0.25, 1.25)  # where the ramps start out, in a scaled column


class TabM(Network):
    @classmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        own = (_MEMBERS, 1, size)
        return {
            "bends": (len(_BENDS), inputs),
            "in_1": ((1 + len(_BENDS)) * inputs, size),
            "scale_1": own,
            "bias_1": own,
            "in_2": (size, size),
            "scale_2": own,
            "bias_2": own,
            "out": own,
        }

    @classmethod
    def start(cls, inputs: int, params: dict[str, Any], job: Job) -> Self:
        network = super().start(inputs, params, job)
        w = network.weights
        w["bends"][:] = np.array(_BENDS)[:, None]
        w["scale_1"][:] = np.where(w["scale_1"] < 0, -1, 1)  # which is what sets the members apart
        w["scale_2"][:] = 1
        return network

    @classmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        """As [member, row, unit]."""
        ramps = [run.ops.maximum(x - w["bends"][n], 0.0) for n in range(len(_BENDS))]
        shared = run.ops.concatenate([x, *ramps], 1) @ w["in_1"]
        hidden = run.activate(shared * w["scale_1"] + w["bias_1"]) * run.kept[0]
        size = w["in_2"].shape[0]
        mixed = run.ops.reshape(run.ops.reshape(hidden, (-1, size)) @ w["in_2"], hidden.shape)
        return run.activate(mixed * w["scale_2"] + w["bias_2"]) * run.kept[1]

    @classmethod
    def logits(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        """As [member, row]."""
        return run.ops.sum(cls.forward(w, x, run) * w["out"], 2) + w["out_bias"]

    def margin(self, x: np.ndarray) -> np.ndarray:
        return self._run(lambda *arguments: self.logits(*arguments).mean(axis=0), x)
