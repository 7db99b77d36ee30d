"""What every model family provides."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fraudops.errors import InputError


@dataclass(frozen=True)
class Job:
    """What a fit needs besides data and hyperparameters."""

    seed: int = 0
    threads: int = 1
    deadline: float = math.inf  # on time.monotonic(); a family that can stop early then does
    sequence: tuple[int, int] = (0, 0)  # steps and their width, in the leading columns
    estimator: str | None = None

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self.deadline


class Model(ABC):
    # The shortest share of a time budget, in seconds, in which the family gets anywhere.
    least_seconds: ClassVar[float] = 2
    # The hyperparameters it takes, or None if its library checks them.
    hyperparameters: ClassVar[frozenset[str] | None] = None

    @classmethod
    @abstractmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        """Learn from finite float32 features, leaving them untouched.

        Hyperparameters that don't work raise ValueError, which costs the search one trial.
        """

    @abstractmethod
    def margin(self, x: np.ndarray) -> np.ndarray:
        """The log-odds of fraud, at the class balance it was fitted on."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self: ...


class ArrayModel(Model):
    """A dataclass whose fields are all NumPy arrays."""

    def save(self, folder: Path) -> None:
        arrays = {name: values for name, values in vars(self).items() if name[0] != "_"}
        np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "arrays.npz") as file:
            return cls(**file)


def optional(library: str) -> Any:
    try:
        return import_module(library)
    except ImportError:
        raise InputError(f"{library} is missing: pip install 'fraudops[boosters]'.") from None
