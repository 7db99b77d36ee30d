"""What every kind of history feature provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from fraudops.config.settings import SECOND, duration
from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.spec import FeatureSpec


class Kind(ABC):
    """A block of features for one entity. It may look back no further than `spec.horizon`.

    Attributes:
        standard: Whether every entity of the user's gets it. If not, it must pay in validation.
        measures: The columns of numbers that it reads from `Grouped.measures`.
    """

    standard: ClassVar[bool] = True
    measures: tuple[str, ...] = ()

    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        self.spec, self.entity, self.this = spec, entity, f"this {entity}"

    @abstractmethod
    def features(self) -> list[Feature]:
        """In column order; none if the table lacks what they need."""

    @abstractmethod
    def fill(self, group: Grouped, out: np.ndarray) -> None:
        """Write the features of each row that has a slot into that row of `out`.

        A request fills one row of a long history. So read nothing before `group.wanted` but a few
        rows, running totals or a tally.
        """


def lengths(windows: tuple[str, ...]) -> np.ndarray:
    """In microseconds."""
    return np.array([duration(window) for window in windows])


def seconds(window: str) -> float:
    return duration(window) / SECOND
