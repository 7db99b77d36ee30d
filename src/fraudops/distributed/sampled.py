"""What the gate sees on Spark: every fraud, and a sample that is dense where it looks."""

from functools import cached_property

import numpy as np

from fraudops.config.layout import Layout
from fraudops.config.settings import Roles, Settings
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import feed
from fraudops.ledger.eligibility import without_broken
from fraudops.ledger.history import History
from fraudops.ledger.splits import Split, Splits
from fraudops.monitoring.observed import Scores, held_out
from fraudops.registry.versions import Registry, Version
from fraudops.tuning.engine import Engine


class Sampled(Scores):
    """The gate's scores of the champion and the challenger, with features from the executors."""

    def __init__(self, layout: Layout, settings: Settings, cluster: Engine) -> None:
        self._layout, self._settings, self._cluster = layout, settings, cluster
        self._pair = [Registry.load(layout).require(role) for role in ("champion", "challenger")]
        super().__init__(layout, settings)

    def _read(self, roles: Roles) -> History:
        layout, ledger = self._layout, self.ledger
        self._parts = self._cluster.read(ledger, roles)
        through = max(version.trained_through for version in self._pair)

        def unseen(sample: History) -> Splits:
            rows = np.flatnonzero(sample.clock(roles) >= through)
            return Splits([Split(rows, rows[:0])], [], rows[:0])

        validated = held_out(layout, self._pair[0], "validation").index.to_numpy()
        sound = self._parts.map(
            lambda part: without_broken(part, ledger, roles, layout.expectations)
        )
        return sound.sample(self._settings, unseen, validated)

    @cached_property
    def faults(self) -> feed.Faults:
        """The rows of a broken feed, which the executors have marked already."""
        return feed.Faults(self.history.unfit)

    def probability(self, version: Version, rows: np.ndarray) -> np.ndarray:
        detector = self.detector(version)
        return detector.probability(self.features(version, detector.manifest.spec, rows))

    def features(self, version: Version, spec: FeatureSpec, rows: np.ndarray) -> Features:
        return self._parts.features(spec, self.history, rows)
