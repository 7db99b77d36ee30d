"""Two LSTMs that read a row's columns in opposite directions."""

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.layers import STEPS, read, reader_shapes
from fraudops.models.network import Network

_DIRECTIONS = {"forward": range(STEPS), "backward": range(STEPS)[::-1]}


class BiLstm(Network):
    @classmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {"out": (2 * size, 1)}
        for name in _DIRECTIONS:
            shapes |= reader_shapes(name, inputs, size)
        return shapes

    @classmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        ends = [read(name, w, x, run, order)[-1][0] for name, order in _DIRECTIONS.items()]
        return run.ops.concatenate([end * run.kept[0] for end in ends], 1)
