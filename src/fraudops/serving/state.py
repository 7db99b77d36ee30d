"""What the scorer works from: the detectors, the settings and the recent past."""

from dataclasses import dataclass

import orjson
import pandas as pd

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.detector.detector import Detector
from fraudops.features.history import HistoryFeatures
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import decision_log
from fraudops.ledger.decision_log import DecisionLog, Watermark
from fraudops.ledger.history import LEAP
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry, Version
from fraudops.serving.contract import Contract
from fraudops.serving.feature_store import FeatureStore, signature


@dataclass(frozen=True, eq=False)
class Live:
    version: Version
    detector: Detector
    spec: FeatureSpec
    builder: Builder
    past: FeatureStore


@dataclass
class State:
    settings: Settings
    contract: Contract
    champion: Live
    shadow: Live | None
    pasts: dict[object, FeatureStore]
    batches: int  # of the ledger, when the pasts were built
    built: Watermark  # of the journal, at that time
    mark: Watermark  # the last of the journal that the pasts hold
    now: int

    def refreshed(self, layout: Layout, record: DecisionLog) -> "State":
        """The same detectors and settings, with their pasts built afresh."""
        detectors = {live.version: live.detector for live in (self.champion, self.shadow) if live}
        return _assemble(layout, record, self.settings, detectors, None)

    def catch_up(self, record: DecisionLog) -> int:
        """Take in what was recorded since, and say how much that was."""
        decisions, labels, self.mark = record.since(self.mark)
        for recent in self.pasts.values():
            for decision in decisions:
                recent.admit(decision.id, decision.time, orjson.loads(decision.inputs))
            for label in labels:
                recent.label(*label[1:])
            recent.commit()
        self.advance([decision.time for decision in decisions])
        return len(decisions) + len(labels)

    def advance(self, times: list[int]) -> None:
        for time in times:
            if self.now < time <= self.now + LEAP:
                self.now = time


def load(layout: Layout, record: DecisionLog, shadow: bool, old: State | None = None) -> State:
    """The workspace as it is now. The `old` state's pasts are kept if they still serve."""
    registry = Registry.load(layout)
    versions = [registry.require("champion"), registry.find("challenger") if shadow else None]
    detectors = {v: Detector.load(v.folder(layout)) for v in versions if v}
    return _assemble(layout, record, layout.settings(), detectors, old)


def _assemble(
    layout: Layout,
    record: DecisionLog,
    settings: Settings,
    detectors: dict[Version, Detector],
    old: State | None,
) -> State:
    ledger = Ledger(layout.ledger)
    builders = [Builder(detector.manifest.spec) for detector in detectors.values()]
    wanted = {signature(builder.history): builder.history for builder in builders}
    if old and wanted.keys() <= old.pasts.keys():
        pasts = {key: old.pasts[key] for key in wanted}
        progress = (old.batches, old.built, old.mark, old.now)
    else:
        pasts, mark, now = _pasts(ledger, record, wanted)
        progress = (len(ledger.batches), mark, mark, now)
    champion, *others = (
        Live(version, detector, builder.spec, builder, pasts[signature(builder.history)])
        for (version, detector), builder in zip(detectors.items(), builders, strict=True)
    )
    ledger.kinds(settings.data)  # refuses roles that don't fit
    contract = Contract(ledger.stored_kinds, settings.data, champion.spec.kinds)
    return State(settings, contract, champion, others[0] if others else None, pasts, *progress)


def _pasts(
    ledger: Ledger, record: DecisionLog, wanted: dict[object, HistoryFeatures]
) -> tuple[dict[object, FeatureStore], Watermark, int]:
    new = decision_log.pending(record, ledger, next(iter(wanted.values())).spec.roles)
    pasts = {}
    for key, features in wanted.items():
        roles, columns = features.spec.roles, features.spec.history_columns
        table, labels = ledger.read(roles, columns)
        served = ledger.retyped(new.transactions[columns], roles)
        table = pd.concat([table, served], ignore_index=True).reindex(new.ids.index)
        pasts[key] = FeatureStore(features, table, pd.concat([labels, new.labels]), new.ids)
    return pasts, new.mark, pasts[key].now
