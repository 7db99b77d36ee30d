"""What saving each row as a small grey JPEG, and reading it back, does to it."""

import io
from typing import Self

import numpy as np

from fraudops.config.settings import Strict
from fraudops.models.image_cnn import HEIGHT, WIDTH, ImageCnn

_BLOCK = 8
_AT_ONCE = 4096  # a JPEG is at most 65,500 pixels high


class Jpeg(Strict):
    quality: int
    black: list[float]  # each column's least value in training
    shade: list[float]  # and the size of one of its 255 steps to white

    @classmethod
    def fit(cls, x: np.ndarray, quality: int) -> Self:
        shade = np.where((span := np.ptp(x, axis=0)) > 0, span, 1) / 255
        return cls(quality=quality, black=x.min(axis=0).tolist(), shade=shade.tolist())

    def __call__(self, x: np.ndarray) -> np.ndarray:
        grey = np.rint((x - self.black) / self.shade).clip(0, 255).astype(np.uint8)
        images = ImageCnn.padded(grey).reshape(-1, HEIGHT, WIDTH)
        parts = np.array_split(images, len(images) // _AT_ONCE + 1)
        grey = np.concatenate([self._round_trip(part) for part in parts]).reshape(len(x), -1)
        return (grey[:, : x.shape[1]] * self.shade + self.black).astype(np.float32)

    def _round_trip(self, images: np.ndarray) -> np.ndarray:
        """JPEG pads an image to 8 x 8 with its edge, and compresses each such block alone. So one
        tall file gives what a file for each image would, far faster."""
        from PIL import Image

        blocks = np.pad(images, ((0, 0), (0, _BLOCK - HEIGHT), (0, _BLOCK - WIDTH)), "edge")
        file = io.BytesIO()
        Image.fromarray(blocks.reshape(-1, _BLOCK)).save(file, "JPEG", quality=self.quality)
        return np.asarray(Image.open(file)).reshape(blocks.shape)[:, :HEIGHT, :WIDTH]
