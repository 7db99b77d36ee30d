"""What the scorer works from: the detectors, the settings and the online feature stores."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.decisions.list_mirror import ListMirror
from fraudops.decisions.lists import Lists
from fraudops.decisions.rulebook import Rulebook, RunningRules
from fraudops.detector import rule_inputs
from fraudops.detector.detector import Detector
from fraudops.errors import FraudopsError
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.decision_log import DecisionLog
from fraudops.ledger.store import Ledger
from fraudops.reading.derivation import Row
from fraudops.registry.versions import Registry, Version
from fraudops.serving.contract import Contract
from fraudops.serving.feature_store import FeatureStore, covers, signature
from fraudops.serving.past import Past


@dataclass(frozen=True, eq=False)
class LoadedDetector:
    version: Version
    detector: Detector
    spec: FeatureSpec
    builder: Builder
    store: FeatureStore
    complete: Callable[[Row], Row]  # adds the columns that it derives or looks up


@dataclass(frozen=True, eq=False)
class RuleFeatures:
    """Some of the history features that the rules read."""

    builder: Builder
    store: FeatureStore
    columns: dict[str, int]


@dataclass(frozen=True)
class LoadedRules:
    book: Rulebook
    shared: dict[str, int]  # the features that they read among the champion's, and their places
    features: list[RuleFeatures]  # the others
    complete: Callable[[Row], Row]  # adds the columns that they derive or look up
    mirror: ListMirror | None  # of the lists, where those are in PostgreSQL


@dataclass(frozen=True)
class State:
    settings: Settings
    contract: Contract
    champion: LoadedDetector
    shadow: LoadedDetector | None
    rules: LoadedRules
    past: Past

    @property
    def detectors(self) -> dict[Version, Detector]:
        return {live.version: live.detector for live in (self.champion, self.shadow) if live}


class Loader:
    """Builds a scorer's states, reusing the detectors and feature stores that are unchanged."""

    def __init__(self, layout: Layout, log: DecisionLog) -> None:
        self._layout, self._log, settings = layout, log, layout.settings()
        self._address = settings.team.decisions_database
        self._mirror = ListMirror() if self._address else None
        if self._mirror:
            with closing(Lists.of(layout, settings)) as shared:
                self._mirror.refresh(shared.db)
        self.rules = RunningRules()
        self._detectors: dict[Version, Detector] = {}

    def load(self, shadow: bool, past: Past | None) -> State:
        """The workspace as it is now. An earlier `past` is kept if it still serves."""
        registry, settings = Registry.load(self._layout), self._layout.settings()
        if settings.team.decisions_database != self._address:
            raise FraudopsError("team.decisions_database has changed, which takes a restart")
        versions = [registry.require("champion"), registry.find("challenger") if shadow else None]
        self._detectors = {
            version: self._detectors.get(version) or Detector.load(version.folder(self._layout))
            for version in filter(None, versions)
        }
        detectors = {v: stored.for_feed(settings.data) for v, stored in self._detectors.items()}
        return self.assemble(settings, detectors, past)

    def assemble(
        self, settings: Settings, detectors: dict[Version, Detector], past: Past | None
    ) -> State:
        """A state from loaded detectors: the champion first, then any that scores in shadow."""
        ledger = Ledger(self._layout.ledger)
        builders = [Builder(detector.manifest.spec) for detector in detectors.values()]
        book = self.rules.rulebook(self._layout, settings, ledger, builders[0].spec)
        if self._mirror:
            parts = (book.rules, book.pricing, builders[0].spec, book.pricing.kinds)
            book = Rulebook(*parts, self._mirror.lists)
        shared, apart = dict[str, int](), []
        for own in book.features:
            if among_champions := rule_inputs.shared(own, builders[0].spec):
                shared |= among_champions.columns
            else:
                apart.append(own)
        for_rules = [Builder(own.spec) for own in apart]
        # A rule's features come from the champion's store, if that holds all that they read.
        first = builders[0]
        sources = builders + [
            first if covers(first.history, builder.history) else builder for builder in for_rules
        ]
        keys = [
            signature(source.history, ledger.derivation(source.spec.roles)) for source in sources
        ]
        wanted = {key: builder.history for key, builder in zip(keys, sources, strict=True)}
        if not (past and wanted.keys() <= past.stores.keys()):
            past = Past(ledger, self._log, wanted)
        stores = [past.stores[key] for key in keys]
        lookups = past.ledger.lookups
        loaded = []
        for (version, detector), builder in zip(detectors.items(), builders, strict=True):
            spec = builder.spec
            complete = ledger.derivation(spec.roles).for_rows(spec.kinds, lookups)
            loaded.append(LoadedDetector(version, detector, spec, builder, stores.pop(0), complete))
        champion, *others = loaded
        made = ledger.derivation(settings.data)
        columns = (own.columns for own in apart)
        features = list(map(RuleFeatures, for_rules, stores, columns, strict=True))
        complete = made.for_rows(book.columns, lookups)
        rules = LoadedRules(book, shared, features, complete, self._mirror)
        contract = Contract(ledger.stored_kinds, settings.data, champion.spec.inputs, made, lookups)
        self._log.note_policy(book.version, book.document)
        return State(settings, contract, champion, others[0] if others else None, rules, past)
