"""Two dense layers with dropout."""

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.network import Network


class Ann(Network):
    @classmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        return {"in_1": (inputs, size), "bias_1": (size,), "in_2": (size, size), "bias_2": (size,)}

    @classmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        hidden = run.activate(x @ w["in_1"] + w["bias_1"]) * run.kept[0]
        return run.activate(hidden @ w["in_2"] + w["bias_2"]) * run.kept[1]
