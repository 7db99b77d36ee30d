"""The ledger as it is known now, and what each registered detector makes of it."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.environment import cores
from fraudops.config.layout import Layout
from fraudops.config.settings import DAY, Roles, Settings
from fraudops.decisions.pricing import Pricing
from fraudops.decisions.rulebook import Applied, Rulebook
from fraudops.decisions.rules import Rule
from fraudops.decisions.terms import Terms
from fraudops.detector import rule_inputs
from fraudops.detector.detector import Detector, Manifest
from fraudops.errors import InputError
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import feed
from fraudops.ledger.eligibility import Eligible, excluding, mature_at
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.monitoring import scope
from fraudops.monitoring.scope import Scope, held_out
from fraudops.monitoring.score_cache import ScoreCache
from fraudops.registry.versions import Registry, Version

__all__ = ["Observed", "Scores", "held_out"]
_AHEAD = 28 * DAY


class Scores:
    """The ledger, and each detector's probabilities for it, computed once.

    No feature sees the future, so a row's probability is the same whenever it is computed.
    The monitor and the gate read the ledger and score its rows only through this class.

    Args:
        layout: The workspace.
        settings: The workspace's settings.
        judged: If given, only what it takes to judge these detectors is read. The rows that are
            read only as the history of others are marked `unfit`.
    """

    def __init__(self, layout: Layout, settings: Settings, judged: Sequence[Version] = ()) -> None:
        self.ledger, roles = Ledger(layout.ledger), settings.data
        bounded = judged and roles.time
        self._scope = Scope.of(layout, settings, self.ledger, judged) if bounded else None
        self.history = self._read(roles)
        self.manifest = cache(lambda version: Manifest.load(version.folder(layout), roles))
        self.detector = cache(lambda version: Detector.load(version.folder(layout)).for_feed(roles))
        self.history_for = cache(self._history_for)
        self._layout, self._roles = layout, roles
        self._known: dict[Version, np.ndarray] = {}
        self._lock = threading.Lock()

    def _read(self, roles: Roles) -> History:
        columns = [name for name in self.ledger.columns(roles) if name != roles.id]
        records = self.ledger.read(
            roles, columns, self._scope.rows(self.ledger, roles) if self._scope else None
        )
        table = records.table
        with ThreadPoolExecutor(cores()) as pool:  # several passes group by these; codes are cheap
            coded = pool.map(pd.factorize, [table[name] for name in roles.entities])
        for name, codes in zip(roles.entities, coded, strict=True):
            table[name] = pd.Categorical.from_codes(*codes, validate=False)
        history = History.of(records, roles)[0]
        return excluding(history, ~self._scope.judges(history.time)) if self._scope else history

    def _history_for(self, version: Version) -> History:
        """With each column as that detector defines it, which params.yaml may no longer do."""
        spec = self.manifest(version).spec
        then, now = self.ledger.derivation(spec.roles), self.ledger.derivation(self._roles)
        changed = [name for name in spec.kinds if then.recipe([name]) != now.recipe([name])]
        if not changed:
            return self.history
        own = self.ledger.fetch(spec.roles, changed, self.history.arrival).reset_index(drop=True)
        return replace(self.history, table=self.history.table.assign(**own))

    @cached_property
    def faults(self) -> feed.Faults:
        return feed.inspect(self.ledger, self.history, self._roles, self._layout.expectations)

    @cached_property
    def _cache(self) -> ScoreCache:
        return ScoreCache(self._layout, self._roles, self.ledger, self.history)

    def probability(self, version: Version, rows: np.ndarray) -> np.ndarray:
        """That detector's fraud probability for these positions in the history."""
        with self._lock:
            return self._probability(version, rows)

    def _probability(self, version: Version, rows: np.ndarray) -> np.ndarray:
        time = self.history.time
        if version not in self._known:
            self._known[version] = self._cache.load(version, self._horizon(version))
        known = self._known[version]
        missing = rows[np.isnan(known[rows])]
        if len(missing):
            # Most of the cost is the pass over the history, so the days to come are scored too.
            ahead = np.arange(missing.max(), np.searchsorted(time, time[missing.max()] + _AHEAD))
            ahead = ahead[np.isnan(known[ahead]) & ~self.history.unfit[ahead]]
            wanted = np.union1d(missing, ahead)
            detector = self.detector(version)
            known[wanted] = detector.probability(
                self.features(version, detector.manifest.spec, wanted)
            )
        return known[rows]

    def _horizon(self, version: Version) -> int:
        return scope.horizon(self.manifest(version).spec)

    def features(self, version: Version, spec: FeatureSpec, rows: np.ndarray) -> matrix.Features:
        """Compute features for these rows. `spec` is the detector's, or one of its rules'."""
        history = self.history_for(version)
        return matrix.build(spec, history.table.iloc[rows], history, rows)

    def save_cache(self) -> None:
        """Save the scores for the next check. Only the workspace's writer may call this."""
        for version, known in self._known.items():
            self._cache.save(version, self._horizon(version), known)


class Observed:
    """The ledger as it is known now. Rows are identified by their positions in `history`."""

    def __init__(self, layout: Layout, settings: Settings, scores: Scores | None = None) -> None:
        self.layout, self.settings, self.roles = layout, settings, settings.data
        self.scores = scores or Scores(layout, settings)
        self.now = self.scores.history.now(self.roles)
        self.history = self.scores.history.as_of(self.now)
        self.clock = self.history.clock(self.roles)
        self._live_rulebook = cache(self._with_live_rules)

    @classmethod
    def for_check(cls, layout: Layout, settings: Settings) -> Self:
        """Read only the rows that are needed to judge the champion and the challenger."""
        live = [version for version in Registry.load(layout).aliases.values() if version]
        return cls(layout, settings, Scores(layout, settings, live))

    @cached_property
    def eligible(self) -> Eligible:
        sound = excluding(self.scores.history, self.scores.faults.broken)
        return Eligible(mature_at(sound, self.roles, self.now))

    @cached_property
    def pricing(self) -> Pricing:
        return Pricing.of(self.settings, self.scores.ledger)

    def rulebook(self, version: Version, rules: Sequence[Rule] | None = None) -> Rulebook:
        """The workspace's rules, or these others, for that detector."""
        spec = self.scores.manifest(version).spec
        return Rulebook.of(self.layout, self.settings, self.scores.ledger, spec, rules)

    def applied(
        self, rulebook: Rulebook, version: Version, rows: np.ndarray, probability: np.ndarray
    ) -> Applied:
        """The rules and costs on these rows, with each list as it stood at their times."""
        columns = self.scores.ledger.fetch(self.roles, rulebook.columns, self.history.arrival[rows])
        features = (
            (wanted, self.scores.features(version, wanted.spec, rows).numbers)
            for wanted in rulebook.features
        )
        marked = rule_inputs.marked(columns.reset_index(drop=True), rulebook.columns)
        facts, time = rule_inputs.facts(marked, features), self.history.time[rows]
        # Without a time, there is no telling how a list once stood.
        return rulebook.on_table(facts, probability, time, np.full(len(rows), not self.roles.time))

    def terms(self, version: Version, rows: np.ndarray, probability: np.ndarray) -> Terms:
        """These rows' costs and live rulings. While rules.yaml is faulty, the costs alone."""
        return self.applied(self._live_rulebook(version), version, rows, probability).terms

    def _with_live_rules(self, version: Version) -> Rulebook:
        try:
            live = [rule for rule in self.rulebook(version).rules if not rule.shadow]
        except InputError:
            live = []
        return self.rulebook(version, live)

    def out_of_sample(self, version: Version) -> pd.Series:
        """The probabilities of its test rows and of later ones, where those have usable labels."""
        test, later = self.held_out(version, "test")["probability"], self.unseen(version)
        test = test[self.eligible.label[test.index] >= 0]
        return pd.concat([test, pd.Series(self.scores.probability(version, later), later)])

    def unseen(self, *versions: Version, label: np.ndarray | None = None) -> np.ndarray:
        """The rows with a usable label that none of these detectors was trained on."""
        through = max(version.trained_through for version in versions)
        label = self.eligible.label if label is None else label
        return np.flatnonzero((self.clock > through) & (label >= 0))

    def frauds_since(self, version: Version) -> int:
        """How many usable frauds have matured, or been reported, since it was trained."""
        history, labels = self.history, self.history.labels
        new = history.time > version.trained_at - self.roles.delay
        new[labels.row[labels.known_at > version.trained_at]] = True
        frauds = self.eligible.label == 1
        others = np.sort(history.arrival[frauds & ~new])
        batch = int(version.ledger.split()[1].rstrip(","))  # as `Layout.stamp` writes it
        later = self.scores.ledger.labels_after(batch, others)
        return int((frauds & new).sum()) + len(np.unique(later.row[later.label == 1]))

    def held_out(self, version: Version, part: str) -> pd.DataFrame:
        """The `validation` or `test` rows' probabilities from fits that hadn't seen them."""
        saved = held_out(self.layout, version, part)
        places = np.flatnonzero(np.isin(self.history.arrival, saved.index, kind="table"))
        return saved.loc[self.history.arrival[places]].set_axis(places)

    def cases(
        self,
        rows: np.ndarray,
        label: np.ndarray | None = None,
        by_day: bool = False,
        with_declined: bool = False,
    ) -> Cases:
        """The labels, weights, amounts and times of these rows, as the metrics take them.

        Args:
            rows: Their positions.
            label: Their labels. By default, the eligible ones.
            by_day: Whether each day of a compromised merchant is resampled on its own.
            with_declined: Whether the declined rows are among them, so that none stands for those.
        """
        weight = self.history.represented(rows) if with_declined else self.eligible.weight[rows]
        label = self.eligible.label[rows] if label is None else label
        table = self.history.table[list(self.roles.entities)].iloc[rows]
        parties = [pd.factorize(column)[0] for _, column in table.items()]
        if by_day:
            day = pd.factorize(self.history.time[rows] // DAY)[0]
            parties[1:] = [
                np.where(p < 0, -1, pd.factorize(p * len(rows) + day)[0]) for p in parties[1:]
            ]
        return Cases(
            label,
            self.history.column(self.roles.weight, rows, 1.0) * weight,
            self.history.column(self.roles.amount, rows, np.nan),
            self.history.time[rows],
            intervals.units(intervals.episodes(parties, label)),
        )

    def moment(self, time: int) -> str:
        return self.history.moment(time, self.roles)
