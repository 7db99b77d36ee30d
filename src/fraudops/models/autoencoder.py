"""A three-layer autoencoder, whose code learns both to rebuild the row and to tell fraud."""

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.network import Network


class Autoencoder(Network):
    @classmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        encoder = {"encode": (inputs, size), "encode_bias": (size,)}
        return {**encoder, "decode": (size, inputs), "decode_bias": (inputs,)}

    @classmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        return run.activate(x @ w["encode"] + w["encode_bias"]) * run.kept[0]

    @classmethod
    def penalties(cls, w: Weights, x: Tensor, run: Pass) -> list[Tensor]:
        error = cls.forward(w, x, run) @ w["decode"] + w["decode_bias"] - x
        return [run.ops.sum(error * error, 1) / x.shape[1]]
