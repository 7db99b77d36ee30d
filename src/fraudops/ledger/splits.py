"""Which rows are fitted on, and which are checked."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from fraudops.config.settings import Roles, SplitSettings
from fraudops.errors import InputError
from fraudops.ledger.eligibility import Eligible
from fraudops.ledger.history import History

MAX_TEST_ROWS = 1_000_000
_FEWEST = 2  # of each class, on each side of a fold


@dataclass(frozen=True)
class Split:
    """Rows to fit on and rows to check on, each with the moment as of which labels count."""

    fit: np.ndarray
    check: np.ndarray
    fit_as_of: float = np.inf
    check_as_of: float = np.inf

    def usable(self, label_at: Callable[[float], np.ndarray]) -> bool:
        sides = label_at(self.fit_as_of)[self.fit], label_at(self.check_as_of)[self.check]
        return all(np.bincount(label, minlength=2).min() >= _FEWEST for label in sides)


@dataclass(frozen=True)
class Splits:
    folds: list[Split]  # choose the model, the calibration and the threshold
    tests: list[Split]  # are only reported
    final: np.ndarray  # the registered detector is refitted on these


def in_time(
    eligible: Eligible,
    delay: int,
    start: float,
    end: float,
    known_by: float = np.inf,
    train: float = np.inf,
) -> Split:
    """A split that checks on the rows from `start` to `end`, and fits on earlier, mature ones.

    Args:
        eligible: The usable labels.
        delay: The label delay, left as a gap before `start`. All times are in microseconds.
        start: The first moment of the checked period.
        end: The moment after its last.
        known_by: The checked rows have their labels as of this moment.
        train: The length of the fitted period. By default it has no limit.
    """
    fit = eligible.between(start - delay - train, start - delay, known_by=start)
    return Split(fit, eligible.between(start, end, known_by), float(start), float(known_by))


def for_training(history: History, roles: Roles, settings: SplitSettings, seed: int) -> Splits:
    """Make the validation folds and the test split: by time, or by group without a time."""
    eligible = Eligible(history)
    label, labelled = eligible.label, eligible.between(-np.inf, np.inf)
    frauds = int(label[labelled].sum())
    if min(frauds, len(labelled) - frauds) > _FEWEST * (settings.folds + 1):
        if roles.time:
            folds, test = _by_time(eligible, roles.delay, labelled, settings)
        else:
            folds, test = _by_group(_groups(history.table, roles), label, labelled, settings, seed)
        if folds and all(split.usable(eligible.label_at) for split in [*folds, test]):
            return Splits(folds, [test], labelled)
    hint = f" Rows younger than label_delay ({roles.label_delay}) are not used, and as long a gap"
    hint += " comes before each fold and the test period."
    raise InputError(
        f"Too little labelled data for {settings.folds} folds and a test set, each with both "
        f"classes: {frauds:,} frauds in {len(labelled):,} rows.{hint if roles.delay else ''} "
        "Bring more data, or lower split.folds in params.yaml."
    )


def _by_time(
    eligible: Eligible, delay: int, labelled: np.ndarray, settings: SplitSettings
) -> tuple[list[Split], Split]:
    """The newest rows are the test. Before them, growing folds each check as many frauds."""
    newer = np.cumsum(eligible.weight[labelled[::-1]])
    tested = min(int(newer[-1] * settings.test_share), MAX_TEST_ROWS)
    test_start = eligible.time[labelled[-1 - newer.searchsorted(tested)]]
    test = in_time(eligible, delay, test_start, np.inf)
    frauds = eligible.time[test.fit[eligible.label_at(test.fit_as_of)[test.fit] == 1]]
    end = test_start - delay
    early = frauds[frauds < end - delay]
    if not len(early):
        return [], test
    first = np.quantile(early, 0.35, method="lower") + delay
    checked = frauds[frauds >= first]
    if not len(checked):
        return [], test
    inner = np.quantile(checked, np.arange(1, settings.folds) / settings.folds, method="lower")
    cuts = [first, *inner, end]
    return [in_time(eligible, delay, *cut, test_start) for cut in pairwise(cuts)], test


def _by_group(
    group: np.ndarray, label: np.ndarray, labelled: np.ndarray, settings: SplitSettings, seed: int
) -> tuple[list[Split], Split]:
    """Stratified: groups with fraud, and those without, are each shuffled and cut by size."""
    size = np.bincount(group[labelled])
    frauds = np.bincount(group[labelled], label[labelled])
    shuffled = np.random.default_rng(seed).permutation(len(size))
    place = np.zeros(len(size))
    for members, mass in ((frauds > 0, frauds), (frauds == 0, size)):
        order = shuffled[members[shuffled]]
        place[order] = (np.cumsum(mass[order]) - mass[order] / 2) / max(1, mass[order].sum())
    rest = 1 - min(settings.test_share, MAX_TEST_ROWS / len(labelled))
    part = np.minimum(place[group[labelled]] / rest * settings.folds, settings.folds).astype(int)
    fitted = part < settings.folds
    folds = [
        Split(labelled[fitted & (part != k)], labelled[part == k]) for k in range(settings.folds)
    ]
    return folds, Split(labelled[fitted], labelled[~fitted])


def _groups(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """Rows that must stay on one side: duplicates, and those that share an entity.

    Cards and merchants together link nearly every row, so an entity after the first counts only
    while no group passes a tenth of the table.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    content = table.drop(columns=[roles.id, roles.weight, *roles.ignore], errors="ignore")
    group = pd.factorize(pd.util.hash_pandas_object(content, index=False))[0]
    for number, entity in enumerate(roles.entities):
        codes = pd.factorize(table[entity])[0]
        edges = (group[codes >= 0], len(table) + codes[codes >= 0])
        graph = coo_array((np.ones(len(edges[0])), edges), shape=(2 * len(table),) * 2)
        merged = connected_components(graph, directed=False)[1][group]
        if number == 0 or np.bincount(merged).max() <= len(table) / 10:
            group = pd.factorize(merged)[0]
    return group


def newest(label: np.ndarray, frauds: int, most: float) -> int:
    """Where the last rows begin that hold this many frauds, or at most this share of them."""
    found = np.flatnonzero(label == 1)
    wanted = min(frauds, int(len(found) * most))
    return int(found[-wanted - 1]) + 1 if wanted else len(label)


def sampling_rates(label: np.ndarray, limit: int, weight: np.ndarray | None = None) -> np.ndarray:
    """The shares of legitimate rows and of frauds to keep, for about `limit` rows in all."""
    legit, frauds = np.maximum(np.bincount(label, weight, 2), 1)
    kept_frauds = min(frauds, max(limit // 4, limit - legit))
    return np.minimum(1, [(limit - kept_frauds) / legit, kept_frauds / frauds])


def sample(
    label: np.ndarray, limit: int, seed: int, spared: np.ndarray | bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """About `limit` positions, and how many rows each stands for.

    It spares the frauds as far as it can, and keeps all the rows that `spared` marks.
    """
    rate = np.maximum(sampling_rates(label, limit)[label], spared)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(label)) < rate)
    return kept, 1 / rate[kept]
