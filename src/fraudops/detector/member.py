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

_BLOCK = 4096  # rows, whose encoded features stay in the cache


@dataclass(frozen=True)
class Member:
    family: str
    encoder: Encoder
    model: models.Model
    offset: float  # undoes what sampling and class weights did to the odds of fraud
    others: tuple[models.Model, ...] = ()  # the rest of a bag, whose margins are averaged

    def margin(self, features: Features) -> np.ndarray:
        """Each row's log-odds of fraud, before calibration."""
        if 0 < len(features) <= _BLOCK:
            x = self.encoder.transform(features)
            total = sum((model.margin(x) for model in self.others), self.model.margin(x))
            return total / (1 + len(self.others)) + self.offset
        blocks = (features[first : first + _BLOCK] for first in range(0, len(features), _BLOCK))
        with blas().limit(limits=1), ThreadPoolExecutor(cores()) as pool:
            return np.concatenate([np.empty(0), *pool.map(self.margin, blocks)])

    def save(self, folder: Path) -> None:
        state = {"family": self.family, "offset": self.offset, "encoder": self.encoder.model_dump()}
        write_json(folder / "member.json", state | {"others": len(self.others)})
        self.model.save(folder)
        for number, model in enumerate(self.others):
            subfolder = folder / f"other{number}"
            subfolder.mkdir(exist_ok=True)
            model.save(subfolder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = read_json(folder / "member.json")
        load = models.family(state["family"]).load
        others = tuple(load(folder / f"other{n}") for n in range(state.get("others", 0)))
        encoder = Encoder(**state["encoder"])
        return cls(state["family"], encoder, load(folder), state["offset"], others)
