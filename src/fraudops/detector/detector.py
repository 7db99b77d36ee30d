"""The detector: raw rows in, probabilities, decisions and reasons out."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.environment import give_memory_back
from fraudops.config.formats import Format
from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import DAY, Policy, Settings, Strict, parse
from fraudops.decisions import policy
from fraudops.decisions.policy import Traffic
from fraudops.detector import context, reasons
from fraudops.detector.blend import Blend
from fraudops.detector.calibration import sigmoid
from fraudops.detector.member import Member
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import event_times

FORMAT = Format("The detector", 1)
# Kept beside a detector, though scoring needs neither.
HELD_OUT = "held_out.npz"  # its validation and test probabilities, by ledger row
BEST_TRIALS = "best_trials.json"  # of each pipeline's study, to start the next from
_CELLS_AT_ONCE = 250_000_000  # a gigabyte of features


class Manifest(Strict):
    """detector.json: all but the members, which each have a folder beside it."""

    format: int = FORMAT.number
    version: int = 0  # given when it is registered
    spec: FeatureSpec
    blend: Blend
    policy: Policy
    traffic: Traffic
    typical: reasons.Typical

    @classmethod
    def load(cls, folder: Path) -> Self:
        return parse(cls, FORMAT.migrate(read_json(folder / "detector.json")), "The detector")


@dataclass(frozen=True)
class Detector:
    manifest: Manifest
    members: dict[str, Member]

    def logit(self, features: matrix.Features) -> np.ndarray:
        margins = {name: member.margin(features) for name, member in self.members.items()}
        return self.manifest.blend.logit(margins)

    @cached_property
    def explainer(self) -> reasons.Explainer:
        return reasons.Explainer(self.manifest.spec, self.manifest.typical)

    def decide(
        self,
        features: matrix.Features,
        amount: np.ndarray,
        time: np.ndarray,
        costs: Policy,
        words: Callable[[np.ndarray], reasons.Words],
        spent: Mapping[int, int] | None = None,
    ) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Probabilities, decisions, and the alerts' reasons, which quote those rows' `words`."""
        probability = sigmoid(self.logit(features))
        decision = policy.decide(probability, amount, time, costs, self.manifest.traffic, spent)
        why = [""] * len(decision)
        if len(alerts := decision.nonzero()[0]):  # approving is 0
            explained = self.explainer.explain(self.logit, features[alerts], words(alerts))
            for row, text in zip(alerts, explained, strict=True):
                why[row] = text
        return probability, decision, why

    def score(
        self, raw: pd.DataFrame, ledger: Ledger | None, settings: Settings | None = None
    ) -> pd.DataFrame:
        """One row out per row in, in the same order.

        The workspace's present `settings` replace the stored policy and notation.
        """
        manifest, spec = self.manifest, self.manifest.spec
        table = context.typed(
            raw, spec, ledger, (settings.data if settings else spec.roles).notation
        )
        del raw
        history, rows = context.place(table, spec, ledger)
        costs = settings.policy if settings else manifest.policy
        time, most = history.time[rows], _CELLS_AT_ONCE // len(spec.features())
        if len(table) <= most:
            return self.answer(table, matrix.build(spec, table, history, rows), costs)
        # In time order, which is how a day's budget is spent.
        order, spent, answers = np.argsort(time, kind="stable"), Counter[int](), []
        for part in np.array_split(order, -(-len(order) // most)):
            give_memory_back()
            own = table.iloc[part]
            answers.append(
                self.answer(own, matrix.build(spec, own, history, rows[part]), costs, spent)
            )
            spent.update((time[part][answers[-1]["decision"] != "approve"] // DAY).tolist())
        return pd.concat(answers).iloc[np.argsort(order)]

    def answer(
        self,
        table: pd.DataFrame,
        features: matrix.Features,
        costs: Policy,
        spent: Mapping[int, int] | None = None,
    ) -> pd.DataFrame:
        """What `score` gives for a typed table whose features are ready."""
        manifest, spec = self.manifest, self.manifest.spec
        probability, decision, why = self.decide(
            features,
            context.amounts(table, spec.roles),
            event_times(table, spec.roles),
            costs,
            lambda alerts: table[list(spec.categories)].iloc[alerts].to_numpy(),
            spent,
        )
        return table.loc[:, table.columns == spec.roles.id].assign(
            fraud_probability=probability,
            decision=pd.array(policy.DECISIONS, "str").take(decision),
            model_version=manifest.version,
            reasons=pd.array(why, "str"),
        )

    def save(self, folder: Path) -> None:
        for name, member in self.members.items():
            member.save(folder / name)
        write_json(folder / "detector.json", self.manifest.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = Manifest.load(folder)
        return cls(manifest, {name: Member.load(folder / name) for name in manifest.blend.parts})
