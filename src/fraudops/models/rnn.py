"""Two recurrent layers over the card's earlier payments and then the present one.

An earlier payment is a step with a few values, and the present one a step with all its features.
Without history the sequence is that last step alone.
"""

from typing import ClassVar

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.network import Network


class Rnn(Network):
    gates: ClassVar[int] = 1

    @classmethod
    def cell(cls, z: Tensor, memory: Tensor, run: Pass) -> tuple[Tensor, Tensor]:
        """The output and the new memory, from the gates' inputs. The first memory is None."""
        return run.activate(z), memory

    @classmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        (steps, width), wide = sequence, cls.gates * size
        shapes = {"in_1": (inputs - steps * width, wide), "in_2": (size, wide)}
        if steps:
            shapes |= {"step_1": (width, wide), "loop_1": (size, wide), "loop_2": (size, wide)}
        return {**shapes, "bias_1": (wide,), "bias_2": (wide,)}

    @classmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        steps, width = run.sequence
        inputs = [x[:, t * width : (t + 1) * width] @ w["step_1"] for t in range(steps)]
        inputs.append(x[:, steps * width :] @ w["in_1"])
        first = cls._layer(inputs, w, 0, run)
        return cls._layer([output @ w["in_2"] for output in first], w, 1, run)[-1]

    @classmethod
    def _layer(cls, inputs: list[Tensor], w: Weights, layer: int, run: Pass) -> list[Tensor]:
        outputs: list[Tensor] = []
        memory = None
        for z in inputs:
            if outputs:
                z = z + outputs[-1] @ w[f"loop_{layer + 1}"]
            output, memory = cls.cell(z + w[f"bias_{layer + 1}"], memory, run)
            outputs.append(output * run.used[layer])
        return [output * run.kept[layer] for output in outputs]
