"""From one or more pipelines' margins to one calibrated probability."""

from collections.abc import Mapping

import numpy as np

from fraudops.config.settings import Strict
from fraudops.detector.calibration import Calibration, sigmoid


class Part(Strict):
    share: float
    calibration: Calibration


class Blend(Strict):
    """A weighted mean of calibrated log-odds, calibrated again. It may have just one part."""

    parts: dict[str, Part]
    calibration: Calibration | None = None

    def logit(self, margins: Mapping[str, np.ndarray]) -> np.ndarray:
        """From each part's margins, by its name."""
        terms = [part.share * part.calibration(margins[name]) for name, part in self.parts.items()]
        mean = sum(terms[1:], terms[0])
        return self.calibration(mean) if self.calibration else mean

    def probability(self, margins: Mapping[str, np.ndarray]) -> np.ndarray:
        return sigmoid(self.logit(margins))
