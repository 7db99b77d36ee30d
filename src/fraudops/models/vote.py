"""A weighted vote of an extreme learning machine, a BiLSTM and an autoencoder.

The ensemble of "Sustainable Financial Fraud Detection Using Garra Rufa Fish Optimization Algorithm
with Ensemble Deep Learning". A hyperparameter such as `elm.units` is one voter's, and one without a
prefix goes to all that take it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp

from fraudops.config.layout import read_json, write_json
from fraudops.models.autoencoder import Autoencoder
from fraudops.models.base import Job, Model
from fraudops.models.bilstm import BiLstm
from fraudops.models.elm import Elm

_VOTERS: dict[str, type[Model]] = {"elm": Elm, "bilstm": BiLstm, "autoencoder": Autoencoder}
_DOUBT = 1e-3  # what a hard vote keeps of the voter's probability, so that ties can be ranked


@dataclass
class Vote(Model):
    least_seconds: ClassVar[float] = 20
    hyperparameters: ClassVar[frozenset[str]] = frozenset(
        prefix + key
        for name, voter in _VOTERS.items()
        for key in voter.hyperparameters or ()
        for prefix in ("", f"{name}.")
    ) | {"hard", *(f"{name}.weight" for name in _VOTERS)}

    voters: list[Model]
    weights: list[float]
    hard: bool  # each votes for a class, not with a probability

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        voters, weights = [], []
        for name, voter in _VOTERS.items():
            own = {k.partition(".")[2]: v for k, v in params.items() if k.startswith(f"{name}.")}
            voters.append(voter.fit(x, y, weight, params | own, job))
            weights.append(own.get("weight", 1))
        return cls(voters, weights, params.get("hard", False))

    def margin(self, x: np.ndarray) -> np.ndarray:
        margins = np.column_stack([voter.margin(x) for voter in self.voters])

        def support(side: np.ndarray) -> np.ndarray:
            """The logarithm of a class's weighted votes."""
            votes = -np.logaddexp(0, -side)
            if self.hard:
                votes = np.where(side > 0, 0, votes + np.log(_DOUBT))
            return logsumexp(votes, axis=1, b=self.weights)

        return support(margins) - support(-margins)

    def save(self, folder: Path) -> None:
        write_json(folder / "vote.json", {"weights": self.weights, "hard": self.hard})
        for name, voter in zip(_VOTERS, self.voters, strict=True):
            (folder / name).mkdir(exist_ok=True)
            voter.save(folder / name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        voters = [voter.load(folder / name) for name, voter in _VOTERS.items()]
        return cls(voters, **read_json(folder / "vote.json"))
