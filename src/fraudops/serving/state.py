"""What the scorer works from: the detectors, the settings and the recent past."""

from dataclasses import dataclass

import orjson
import pandas as pd

from fraudops.config.layout import Layout
from fraudops.config.registry import Registry, Version
from fraudops.config.settings import Settings
from fraudops.data import journal
from fraudops.data.history import LEAP
from fraudops.data.journal import Journal, Mark
from fraudops.data.ledger import Ledger
from fraudops.detector.detector import Detector
from fraudops.features.history import HistoryFeatures
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.serving.contract import Contract
from fraudops.serving.recent import Recent, signature


@dataclass(frozen=True, eq=False)
class Live:
    version: Version
    detector: Detector
    spec: FeatureSpec
    builder: Builder
    past: Recent


@dataclass
class State:
    settings: Settings
    contract: Contract
    champion: Live
    shadow: Live | None
    pasts: dict[object, Recent]
    batches: int  # of the ledger, when the pasts were built
    built: Mark  # of the journal, at that time
    mark: Mark  # the last of the journal that the pasts hold
    now: int

    def refreshed(self, layout: Layout, record: Journal) -> "State":
        """The same detectors and settings, with their pasts built afresh."""
        detectors = {live.version: live.detector for live in (self.champion, self.shadow) if live}
        return _assemble(layout, record, self.settings, detectors, None)

    def catch_up(self, record: Journal) -> int:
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


def load(layout: Layout, record: Journal, shadow: bool, old: State | None = None) -> State:
    """The workspace as it is now. The `old` state's pasts are kept if they still serve."""
    registry = Registry.load(layout)
    versions = [registry.require("champion"), registry.find("challenger") if shadow else None]
    detectors = {v: Detector.load(v.folder(layout)) for v in versions if v}
    return _assemble(layout, record, layout.settings(), detectors, old)


def _assemble(
    layout: Layout,
    record: Journal,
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
    ledger: Ledger, record: Journal, wanted: dict[object, HistoryFeatures]
) -> tuple[dict[object, Recent], Mark, int]:
    new = journal.pending(record, ledger, next(iter(wanted.values())).spec.roles)
    pasts = {}
    for key, features in wanted.items():
        roles, columns = features.spec.roles, features.spec.history_columns
        table, labels = ledger.read(roles, columns)
        served = ledger.retyped(new.transactions[columns], roles)
        table = pd.concat([table, served], ignore_index=True).reindex(new.ids.index)
        pasts[key] = Recent(features, table, pd.concat([labels, new.labels]), new.ids)
    return pasts, new.mark, pasts[key].now
