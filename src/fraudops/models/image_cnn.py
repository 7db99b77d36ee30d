"""The CNN in Table 2 of "A Novel text2IMG Mechanism of Credit Card Fraud Detection"."""

from functools import reduce
from typing import ClassVar

from fraudops.models.architecture import Pass, Tensor, Weights
from fraudops.models.layers import as_image, convolve, flatten, windows
from fraudops.models.network import Network

HEIGHT, WIDTH = 6, 5
_BLOCKS = ((1, 30), (2, 15), (3, 10))  # the side of the kernel, and the number of filters


class ImageCnn(Network):
    column_multiple: ClassVar[int] = HEIGHT * WIDTH

    @classmethod
    def shapes(
        cls, inputs: int, size: int, sequence: tuple[int, int]
    ) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        channels = inputs // cls.column_multiple
        for n, (side, filters) in enumerate(_BLOCKS):
            shapes[f"conv_{n}"] = (side * side * channels, filters)
            shapes |= {f"scale_{n}": (filters,), f"shift_{n}": (filters,)}
            channels = filters
        pixels = (HEIGHT - len(_BLOCKS)) * (WIDTH - len(_BLOCKS))
        return {**shapes, "dense": (pixels * channels, 2), "out": (0, 1)}

    @classmethod
    def forward(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        """The fully connected layer's two outputs, which are the deep features."""
        image = as_image(x, HEIGHT, WIDTH, run)
        for n, (side, _) in enumerate(_BLOCKS):
            image = convolve(image, w[f"conv_{n}"], side, side, run)
            mean, variance = run.moments(str(n), image)
            scale = (1 + w[f"scale_{n}"]) * (variance + 1e-5) ** -0.5
            image = run.ops.maximum((image - mean) * scale + w[f"shift_{n}"], 0.0)
            cells = windows(image, 2, 2)
            image = reduce(run.ops.maximum, cells) if n + 1 < len(_BLOCKS) else sum(cells) / 4
        return flatten(image, run) @ w["dense"]

    @classmethod
    def logits(cls, w: Weights, x: Tensor, run: Pass) -> Tensor:
        """A softmax over two outputs is the sigmoid of their difference."""
        outputs = cls.forward(w, x, run)
        return outputs[:, 1] - outputs[:, 0] + w["out_bias"]
