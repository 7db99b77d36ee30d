"""The detector: what is registered, and how it is stored."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from fraudops.config.formats import Document, Format
from fraudops.config.layout import read_json, write_json
from fraudops.config.parsing import parse
from fraudops.config.settings import Policy, Roles, Strict
from fraudops.decisions.budget import Traffic
from fraudops.detector import reasons
from fraudops.detector.blend import Blend
from fraudops.detector.calibration import sigmoid
from fraudops.detector.member import Member
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec

# Kept beside a detector, though scoring needs neither.
HELD_OUT = "held_out.npz"  # its validation and test probabilities, by ledger row
IMPORTANCES = "importances.json"  # of the topics, on its test's frauds
BEST_TRIALS = "best_trials.json"  # of each pipeline's study, to start the next from


def _from_format_1(manifest: Document) -> Document:
    """It named no features, saw no label before the delay, and kept no times of day."""
    kinds = {"sequence", "row", "activity", "habit", "outcomes", "pairs", "extra"}
    spec = FeatureSpec(**manifest["spec"], early_labels=False).using(kinds.__contains__)
    rows = len(manifest["traffic"]["per_day"])
    evenly = np.random.default_rng(0).random(rows).tolist() if spec.roles.time else [0.0] * rows
    return manifest | {"spec": spec, "traffic": manifest["traffic"] | {"time_of_day": evenly}}


FORMAT = Format("The detector", 2, (_from_format_1,))


class Manifest(Strict):
    """detector.json: all but the members, which each have a folder beside it."""

    format: int = FORMAT.number
    version: int = 0  # given when it is registered
    spec: FeatureSpec
    blend: Blend
    policy: Policy
    traffic: Traffic
    typical: reasons.Typical
    card_columns: tuple[str, ...] = ()  # that it met as tokens

    @classmethod
    def load(cls, folder: Path, roles: Roles | None = None) -> Self:
        """A workspace's `roles` say what a missing label means in its feed today."""
        manifest = parse(cls, FORMAT.migrate(read_json(folder / "detector.json")), FORMAT.store)
        return manifest.for_feed(roles) if roles else manifest

    def for_feed(self, roles: Roles) -> Self:
        """This manifest, with the workspace's present meaning of a missing label.

        Otherwise a feed that now labels only its frauds would seem to have no legitimate payments.
        """
        if not self.spec.early_labels or roles.unlabelled == self.spec.roles.unlabelled:
            return self
        own = self.spec.roles.model_copy(update={"unlabelled": roles.unlabelled})
        return self.model_copy(update={"spec": self.spec.model_copy(update={"roles": own})})


@dataclass(frozen=True)
class Detector:
    """A manifest, and the fitted pipelines that its blend names."""

    manifest: Manifest
    members: dict[str, Member]

    def logit(self, features: matrix.Features) -> np.ndarray:
        """Each row's calibrated log-odds of fraud."""
        margins = {name: member.margin(features) for name, member in self.members.items()}
        return self.manifest.blend.logit(margins)

    @cached_property
    def explainer(self) -> reasons.Explainer:
        return reasons.Explainer(self.manifest.spec, self.manifest.typical)

    def for_feed(self, roles: Roles) -> Self:
        """This detector, with the workspace's present meaning of a missing label."""
        manifest = self.manifest.for_feed(roles)
        return self if manifest is self.manifest else replace(self, manifest=manifest)

    def probability(self, features: matrix.Features) -> np.ndarray:
        """Each row's calibrated probability of fraud."""
        return sigmoid(self.logit(features))

    def explain(self, features: matrix.Features, words: reasons.Words) -> list[str]:
        """The reasons for each row's score. `words` are its raw categories."""
        return self.explainer.explain(self.logit, features, words)

    def save(self, folder: Path) -> None:
        for name, member in self.members.items():
            member.save(folder / name)
        write_json(folder / "detector.json", self.manifest.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = Manifest.load(folder)
        return cls(manifest, {name: Member.load(folder / name) for name in manifest.blend.parts})
