"""Trying a stored detector, before anything relies on it."""

import numpy as np

from fraudops.config.layout import Layout
from fraudops.detector.detector import Detector
from fraudops.errors import FraudopsError
from fraudops.features.matrix import Features
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Version


def require_usable(layout: Layout, version: Version) -> None:
    """Raise unless the detector loads, scores, and reads only columns that payments still have."""
    try:
        detector = Detector.load(version.folder(layout))
        require_scores(detector)
    except FraudopsError:
        raise
    except Exception as error:  # its files may be damaged, and its code may be the user's
        raise FraudopsError(f"its detector doesn't load: {type(error).__name__}") from error
    lapsed = Ledger(layout.ledger).lapsed(layout.settings().data)
    spec = detector.manifest.spec
    lacking = [name for name in lapsed if name in spec.kinds or name in spec.inputs]
    if lacking:
        raise FraudopsError(f"it reads {', '.join(lacking)}, which payments no longer come with")


def require_scores(detector: Detector, sample: Features | None = None) -> None:
    """Raise unless it gives probabilities: for the `sample`, or else for its typical payment."""
    if sample is None:
        typical = detector.manifest.typical
        numbers = np.array([typical.numbers], np.float32)
        sample = Features(numbers, np.array([typical.categories], np.uint64))
    if not np.isfinite(detector.logit(sample)).all():
        raise FraudopsError("the stored detector doesn't give probabilities")
