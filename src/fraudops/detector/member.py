"""One fitted pipeline: its preprocessing and its model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fraudops import models
from fraudops.config.environment import blas, cores
from fraudops.config.layout import read_json, write_json
from fraudops.features.encoding import Encoder
from fraudops.features.matrix import Features

_BLOCK = 16_384


@dataclass(frozen=True)
class Member:
    family: str
    encoder: Encoder
    model: models.Model
    offset: float  # undoes what sampling and class weights did to the odds of fraud

    def margin(self, features: Features) -> np.ndarray:
        if 0 < len(features) <= _BLOCK:
            return self.model.margin(self.encoder.transform(features)) + self.offset
        blocks = (features[first : first + _BLOCK] for first in range(0, len(features), _BLOCK))
        with blas().limit(limits=1), ThreadPoolExecutor(cores()) as pool:
            return np.concatenate([np.empty(0), *pool.map(self.margin, blocks)])

    def save(self, folder: Path) -> None:
        state = {"family": self.family, "offset": self.offset, "encoder": self.encoder.model_dump()}
        write_json(folder / "member.json", state)
        self.model.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = read_json(folder / "member.json")
        model = models.family(state["family"]).load(folder)
        return cls(state["family"], Encoder(**state["encoder"]), model, state["offset"])
