"""From the standard features to those that this table rewards."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from fraudops.evaluation.metrics import Cases
from fraudops.features import screening
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec, Key
from fraudops.ledger.history import History
from fraudops.ledger.splits import Split
from fraudops.reading.schema import kind_of
from fraudops.tuning.discovery import entities, parts, steadiness
from fraudops.tuning.discovery.comparison import FeatureComparison
from fraudops.tuning.discovery.entities import Entity
from fraudops.tuning.engine import Parts

_FEWEST_FRAUDS = 100  # with fewer, no comparison says anything
_MOST_TRIED = 50  # of a wide table's numbers, that the trials read
_MOST_PAIRED = 4  # categories that a found entity may be paired with


@dataclass(frozen=True)
class JudgedRows:
    """The rows that features are judged on. None is a test row, or has a later label."""

    history: History  # which may be a sample of `parts`
    parts: Parts
    rows: np.ndarray  # places in the history, in order
    cases: Cases
    folds: list[Split]  # of places in the history
    seed: int

    def features(self, spec: FeatureSpec) -> Features:
        complete = partial(entities.with_columns, spec)
        return self.parts.map(complete).features(spec, complete(self.history), self.rows)


@dataclass(frozen=True)
class Refined:
    spec: FeatureSpec
    left_out: dict[str, str]
    findings: list[str] = field(default_factory=list)  # for the user to read


def standard(spec: FeatureSpec, declines: bool) -> FeatureSpec:
    """With the kinds of feature that need no trial."""
    if spec.settings.discover and spec.roles.amount:
        spec = spec.model_copy(update={"rounded": (spec.roles.amount,)})
    if not spec.has_history:
        return spec.using(lambda _: True)
    from fraudops.features.kinds import KINDS  # Numba is slow to load

    unwanted = {name for name, kind in KINDS.items() if not kind.standard}
    return spec.using(lambda kind: kind not in unwanted and (declines or kind != "declines"))


def refine(spec: FeatureSpec, left_out: dict[str, str], judged: JudgedRows) -> Refined:
    """Choose the features that validation favours.

    Args:
        spec: The `standard` features, to start from.
        left_out: Why each other column is no feature.
        judged: The rows to judge by.

    Returns:
        The chosen features. They are those of `spec` if there is too little to judge by.
    """
    roles, cases = spec.roles, judged.cases
    splits = _splits(judged)
    enough = np.bincount(cases.label, minlength=2).min() >= _FEWEST_FRAUDS
    has_true_history = roles.time and not roles.weight
    if not (spec.settings.discover and has_true_history and enough and splits):
        return Refined(spec, left_out)
    from fraudops.tuning.discovery.trials import Choice, Trials  # Numba is slow to load

    table = judged.history.table.iloc[judged.rows]
    spec, reversed_ = _steady(spec, table, cases)
    left_out = left_out | dict.fromkeys(reversed_, "its link to fraud reverses over time")
    found, importance = _search(spec, left_out, table, judged)
    kinds = {name: kind_of(column) for name, column in table.items()}
    widest = _widest(entities.following(spec, found, kinds), table, importance)

    first = [("outcomes", entity.name) for entity in found[:1]]
    start = Choice(frozenset([*spec.blocks(), *first]), frozenset(spec.categories))
    comparison = FeatureComparison(widest, judged.features(widest), cases, splits, judged.seed)
    weakest = importance.reindex(spec.numbers).sort_values(ascending=False).index[_MOST_TRIED:]
    trials = Trials(widest, comparison, start, unread=set(weakest))
    trials.run(found, comparison.has_rates)

    blocks, categories = trials.choice.blocks, trials.choice.categories
    used = [entity for entity in found if ("outcomes", entity.name) in blocks]
    chosen = entities.following(spec, used, kinds).model_copy(
        update={
            "categories": tuple(name for name in widest.categories if name in categories),
            "unrated": tuple(
                name
                for name in widest.categories
                if name in categories and (name in widest.unrated or not trials.choice.rates)
            ),
            # A rule may read a given pair that the model doesn't.
            "pairs": tuple(p for p in widest.pairs if p in spec.pairs or ("pairs", *p) in blocks),
            "coordinates": widest.coordinates if _has("travel", blocks) else (),
        }
    )
    chosen = chosen.keeping(lambda key: key in blocks or key == ("sequence",))
    left_out = {name: why for name, why in left_out.items() if name not in chosen.categories}
    return Refined(chosen, left_out, [*map(str, used), *trials.findings])


def _has(kind: str, blocks: frozenset[Key]) -> bool:
    return any(key[0] == kind for key in blocks)


def _splits(judged: JudgedRows) -> list[Split]:
    """Two of the folds' fits, which between them check all but the first quarter of the folds."""

    def among(rows: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(judged.rows, rows))

    *earlier, last = judged.folds[len(judged.folds) // 4 :]
    splits = [Split(among(last.fit), among(last.check))]
    if earlier:
        checked = np.concatenate([fold.check for fold in earlier])
        splits.append(Split(among(earlier[0].fit), among(checked)))
    return [split for split in splits if split.usable(lambda _: judged.cases.label)]


def _steady(spec: FeatureSpec, table: pd.DataFrame, cases: Cases) -> tuple[FeatureSpec, list[str]]:
    """Without the columns of numbers whose link to fraud reverses; and their names."""
    roles = spec.roles
    checked = [name for name in spec.numbers if name not in (*roles.keep, roles.amount)]
    gone = [name for name in checked if steadiness.reverses(table[name].to_numpy(), cases)]
    numbers = tuple(name for name in spec.numbers if name not in gone)
    if not numbers:
        return spec, []
    kinds = {n: k for n, k in spec.kinds.items() if n not in gone or n in spec.history_columns}
    steady = spec.model_copy(update={"numbers": numbers, "kinds": kinds})
    return steady.keeping(spec.blocks().__contains__), gone


def _search(
    spec: FeatureSpec, left_out: dict[str, str], table: pd.DataFrame, judged: JudgedRows
) -> tuple[list[Entity], pd.Series]:
    """The hidden entities, and how much the trees gain from each standard feature."""
    from fraudops.tuning.discovery.keys import search

    cases, roles = judged.cases, spec.roles
    side = pd.util.hash_array(cases.card) % 2 == 0
    halves = [Split(np.flatnonzero(own), np.flatnonzero(~own)) for own in (side, ~side)]
    if not all(half.usable(lambda _: cases.label) for half in halves):
        return [], pd.Series(dtype=float)
    comparison = FeatureComparison(
        spec, judged.features(spec), cases, halves, judged.seed, whole=True
    )
    read = {f.name for key, block in spec.blocks().items() if key[0] != "sequence" for f in block}
    performance = comparison.evaluate({*read, *spec.categories})
    if not spec.settings.label_history:
        return [], performance.importance
    private = [name for name, why in left_out.items() if why in screening.PRIVATE]
    columns = [*roles.followed, *spec.categories, *spec.numbers, *spec.dates, *private]
    offered = parts.of(table, [n for n in dict.fromkeys(columns) if n != roles.amount], roles)
    logit = performance.logit[np.argsort(comparison.rows)]
    keys = search(cases, logit, roles.delay, offered, roles.followed)
    return Entity.all_of(keys, table), performance.importance


def _widest(spec: FeatureSpec, table: pd.DataFrame, importance: pd.Series) -> FeatureSpec:
    """With every feature that may be tried."""
    roles = spec.roles
    own = [
        name
        for name in roles.followed
        if name not in spec.categories and not screening.holds_card_numbers(table[name].dropna())
    ]
    gains = importance.reindex([name for name in spec.categories if name not in spec.entities])
    others = gains[gains > 0].nlargest(_MOST_PAIRED).index
    return spec.model_copy(
        update={
            "names": (),
            "categories": (*spec.categories, *own),
            "unrated": tuple(own),
            "pairs": (*spec.pairs, *((by, other) for by in spec.found[:1] for other in others)),
            "coordinates": screening.coordinates(table, spec.numbers, roles.followed[:1]),
        }
    )
