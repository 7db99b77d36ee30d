"""What the scorer works from: the detectors, the settings and the online feature stores."""

from collections.abc import Callable
from dataclasses import dataclass

import orjson

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.detector.detector import Detector
from fraudops.features.history import HistoryFeatures
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import draining
from fraudops.ledger.clock import Clock
from fraudops.ledger.decision_log import DecisionLog, Watermark
from fraudops.ledger.labels import Labels
from fraudops.ledger.store import Ledger
from fraudops.reading.derivation import Row
from fraudops.registry.versions import Registry, Version
from fraudops.serving.contract import Contract
from fraudops.serving.feature_store import FeatureStore, signature


@dataclass(frozen=True, eq=False)
class LoadedDetector:
    version: Version
    detector: Detector
    spec: FeatureSpec
    builder: Builder
    store: FeatureStore
    complete: Callable[[Row], Row]  # adds the columns that it derives or looks up


@dataclass
class Past:
    """The ledger and the decision log, in memory. It outlives a change of detector or settings."""

    ledger: Ledger  # as it was when the stores were built
    stores: dict[object, FeatureStore]  # by signature
    clock: Clock
    built: Watermark  # of the decision log, at that time
    watermark: Watermark  # the last of the log that the stores hold

    @classmethod
    def build(
        cls, ledger: Ledger, log: DecisionLog, wanted: dict[object, HistoryFeatures]
    ) -> "Past":
        pending = draining.pending(log, ledger, next(iter(wanted.values())).spec.roles)
        whole, stores = ledger.including(pending.batch), {}
        for key, features in wanted.items():
            roles, columns = features.spec.roles, features.spec.history_columns
            complete = ledger.derivation(roles).for_rows(columns, ledger.lookups)
            stores[key] = FeatureStore(features, whole.read(roles, columns), pending.ids, complete)
        return cls(ledger, stores, Clock(stores[key].times), pending.watermark, pending.watermark)

    def catch_up(self, log: DecisionLog) -> int:
        """Take in what was recorded since, and say how much that was."""
        if not log.has_news(self.watermark):
            return 0
        decisions, labels, self.watermark = log.since(self.watermark)
        for store in self.stores.values():
            for made in decisions:
                inputs = orjson.loads(made.inputs)
                store.admit(made.id, made.time, inputs, made.decision == "decline")
            for label in labels:
                store.label(label.id, Labels.of([(0, label.label, label.known_at)]))
            store.commit()
        self.clock.advance([made.time for made in decisions])
        return len(decisions) + len(labels)

    def discard(self) -> None:
        for store in self.stores.values():
            store.discard()


@dataclass(frozen=True)
class State:
    settings: Settings
    contract: Contract
    champion: LoadedDetector
    shadow: LoadedDetector | None
    past: Past

    def refreshed(self, layout: Layout, log: DecisionLog) -> "State":
        """The same detectors and settings, with their past built afresh."""
        detectors = {live.version: live.detector for live in (self.champion, self.shadow) if live}
        return _assemble(layout, log, self.settings, detectors, None)


def load(layout: Layout, log: DecisionLog, shadow: bool, past: Past | None = None) -> State:
    """The workspace as it is now. An earlier `past` is kept if it still serves."""
    registry = Registry.load(layout)
    versions = [registry.require("champion"), registry.find("challenger") if shadow else None]
    detectors = {v: Detector.load(v.folder(layout)) for v in versions if v}
    return _assemble(layout, log, layout.settings(), detectors, past)


def _assemble(
    layout: Layout,
    log: DecisionLog,
    settings: Settings,
    detectors: dict[Version, Detector],
    past: Past | None,
) -> State:
    ledger = Ledger(layout.ledger)
    builders = [Builder(detector.manifest.spec) for detector in detectors.values()]
    keys = [signature(b.history, ledger.derivation(b.spec.roles)) for b in builders]
    wanted = {key: builder.history for key, builder in zip(keys, builders, strict=True)}
    if not (past and wanted.keys() <= past.stores.keys()):
        past = Past.build(ledger, log, wanted)
    loaded, lookups = [], past.ledger.lookups
    for (version, detector), builder, key in zip(detectors.items(), builders, keys, strict=True):
        spec = builder.spec
        complete = ledger.derivation(spec.roles).for_rows(spec.kinds, lookups)
        loaded.append(LoadedDetector(version, detector, spec, builder, past.stores[key], complete))
    champion, *others = loaded
    made = ledger.derivation(settings.data)
    contract = Contract(ledger.stored_kinds, settings.data, champion.spec.inputs, made, lookups)
    return State(settings, contract, champion, others[0] if others else None, past)
