"""The recurrent network with the cells of "Long Short-Term Memory"."""

from typing import ClassVar

from fraudops.models.architecture import Pass, Tensor
from fraudops.models.rnn import Rnn


class Lstm(Rnn):
    gates: ClassVar[int] = 4

    @classmethod
    def cell(cls, z: Tensor, memory: Tensor, run: Pass) -> tuple[Tensor, Tensor]:
        admit, keep, new, emit = run.ops.split(z, 4, 1)
        state = run.sigmoid(admit) * run.activate(new)
        if memory is not None:
            # The 1 is the usual starting bias of the forget gate.
            state = run.sigmoid(keep + 1) * memory + state
        return run.sigmoid(emit) * run.activate(state), state
