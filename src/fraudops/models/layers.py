"""Layers that several networks use, in the operations that NumPy and TensorFlow share."""

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.lstm import Lstm

STEPS = 4  # a row is dealt into this many, so that a wide table costs no more steps


def reader_shapes(name: str, inputs: int, size: int) -> dict[str, tuple[int, ...]]:
    steps = {f"{name}_in_{t}": (inputs // STEPS, 4 * size) for t in range(STEPS)}
    return {**steps, f"{name}_loop": (size, 4 * size), f"{name}_bias": (4 * size,)}


def read(name: str, w: Weights, x: Tensor, run: Pass, order: range) -> list[tuple[Tensor, Tensor]]:
    """An LSTM's output and cell state after each step of a row.

    The steps hold different columns, so each has its own input weights.
    """
    states: list[tuple[Tensor, Tensor]] = []
    for t in order:
        z, memory = x[:, t::STEPS] @ w[f"{name}_in_{t}"] + w[f"{name}_bias"], None
        if states:
            z, memory = z + states[-1][0] @ w[f"{name}_loop"], states[-1][1]
        output, memory = Lstm.cell(z, memory, run)
        states.append((output * run.used[0], memory * run.used[0]))
    return states


def as_image(x: Tensor, height: int, width: int, run: Pass) -> Tensor:
    """Rows as [row, height, width, channel]. Columns past one image's worth are more channels."""
    pages = run.ops.reshape(x, (-1, x.shape[1] // (height * width), height, width))
    return run.ops.transpose(pages, (0, 2, 3, 1))


def windows(image: Tensor, height: int, width: int) -> list[Tensor]:
    """The image as seen from each cell of a window that slides over it."""
    rows, columns = image.shape[1] - height + 1, image.shape[2] - width + 1
    return [image[:, i : i + rows, j : j + columns] for i in range(height) for j in range(width)]


def convolve(image: Tensor, kernel: Tensor, height: int, width: int, run: Pass) -> Tensor:
    """Zero-padded to keep the size. The kernel is [window cell and channel, filter]."""
    edges = [((size - 1) // 2, size // 2) for size in (1, height, width, 1)]
    patches = run.ops.concatenate(windows(run.ops.pad(image, edges), height, width), 3)
    filtered = run.ops.reshape(patches, (-1, kernel.shape[0])) @ kernel
    return run.ops.reshape(filtered, (-1, *image.shape[1:3], kernel.shape[1]))


def flatten(image: Tensor, run: Pass) -> Tensor:
    return run.ops.reshape(image, (-1, image.shape[1] * image.shape[2] * image.shape[3]))
