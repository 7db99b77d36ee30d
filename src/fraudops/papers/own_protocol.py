"""A method under its paper's protocol, leaks and all. Its models are measured and thrown away."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split

from fraudops import models
from fraudops.config.environment import cores
from fraudops.config.recipe import Recipe
from fraudops.config.settings import Settings
from fraudops.detector.member import Member
from fraudops.errors import FraudopsError
from fraudops.evaluation.metrics import Cases
from fraudops.features import matrix
from fraudops.features.matrix import Features
from fraudops.ledger.history import History
from fraudops.ledger.splits import Split, Splits
from fraudops.models import text2img
from fraudops.models.base import Job
from fraudops.papers.design import Method, Protocol
from fraudops.papers.measures import Tested, search_seconds
from fraudops.tuning import folds
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.folds import TrainingSet
from fraudops.tuning.search import Search

_JUDGED_ROWS = 20_000  # of the training part, for its accuracy


class OwnProtocol:
    """Tests methods on the table's own columns, as papers do: a raw time, and no histories."""

    def __init__(self, dataset: Dataset, history: History) -> None:
        spec, time = dataset.spec, dataset.spec.roles.time
        plain = {
            "roles": spec.roles.model_copy(update={"entities": ()}),
            "settings": spec.settings.model_copy(update={"extra": ()}),
            "pairs": (),
            "names": (),
        }
        if time and spec.kinds[time] == "number":
            plain |= {"numbers": (time, *spec.numbers), "clock": ()}
        spec, rows = spec.model_copy(update=plain), dataset.splits.final
        source = dataset.source[rows]
        features = matrix.build(spec, history.table.iloc[source], history, source)
        cases = replace(dataset.cases[rows], weight=dataset.pool_weight[rows])
        self._table = _with_rows(replace(dataset, spec=spec), features, cases)
        self._deep: dict[tuple[Any, ...], Dataset] = {}  # one CNN serves all the heads

    def test(self, method: Method, settings: Settings, study: Path) -> Tested:
        """Split, tune, fit and test as the method's protocol says, with its search in `study`."""
        data, recipe, protocol, seed = self._table, method.recipe, method.protocol, settings.seed
        if protocol.balanced_rows:
            data = _balanced(data, protocol.balanced_rows, seed)
        if protocol.prepare_first:
            data, recipe = _prepared(data, recipe, seed)
        if protocol.deep_features:
            data, recipe = self._deep_features(data, recipe, protocol, seed)

        label, everything = data.cases.label, np.arange(len(data.features))
        if protocol.folds:
            tuning = tests = _folds(everything, label, protocol.folds, seed)
            limit = min(recipe.max_rows, settings.search.fold_rows)
        else:
            tests, limit = [_holdout(label, protocol.test_share, seed)], recipe.max_rows
            tuning = _folds(tests[0].fit, label, protocol.tuning_folds, seed)
        params, facts = {"resampler": recipe.resamplers[0]}, {}
        if recipe.searches:
            data = replace(data, splits=Splits(tuning, tests, everything))
            made = folds.prepare(data, recipe, settings, math.inf)
            search = Search(recipe, made, _job(recipe, seed), study)
            outcome = search.run(recipe.model, recipe.trials, lambda _: math.inf)
            params, facts = outcome.params, {"search_seconds": search_seconds(outcome.trials)}

        with ThreadPoolExecutor(min(cores(), 2)) as pool:
            members = list(
                pool.map(lambda s: _fit(data, s.fit, limit, recipe, params, seed), tests)
            )
        tested = zip(members, tests, strict=True)
        margin = np.concatenate([m.margin(data.features[split.check]) for m, split in tested])
        if not np.isfinite(margin).all():
            raise FraudopsError("Training diverged.")
        if not protocol.folds:
            seen = tests[0].fit[:_JUDGED_ROWS]
            right = (members[0].margin(data.features[seen]) >= 0) == label[seen]
            facts["training_accuracy"] = float(np.average(right, weights=data.cases.weight[seen]))
        facts["features"] = members[0].encoder.transform(data.features[:1]).shape[1]
        return Tested(data.cases[np.concatenate([s.check for s in tests])], margin, params, facts)

    def _deep_features(
        self, data: Dataset, recipe: Recipe, protocol: Protocol, seed: int
    ) -> tuple[Dataset, Recipe]:
        """Every row's deep features, from a CNN that was fitted on most of those rows."""
        space = dict(recipe.constants)
        if (head := str(space.pop("head", None))) not in text2img.HEADS:
            raise FraudopsError(f"deep_features needs a head: {', '.join(text2img.HEADS)}.")
        cnn = recipe.model_copy(update={"space": space})
        key = (cnn.model_dump_json(), protocol.model_dump_json(exclude={"folds"}), seed)
        if key not in self._deep:
            rows = _holdout(data.cases.label, protocol.test_share, seed).fit
            member = _fit(data, rows, cnn.max_rows, cnn, {"resampler": cnn.resamplers[0]}, seed)
            model = cast(text2img.Text2Img, member.model)
            deep = model.deep_features(member.encoder.transform(data.features))
            self._deep[key] = _with_rows(data, _as_features(deep), data.cases)
        family, settings = text2img.HEADS[head]
        name = next(name for name in models.FAMILIES if models.family(name) is family)
        return self._deep[key], Recipe(model=name, scaler="none", space=settings)


def _job(recipe: Recipe, seed: int) -> Job:
    return Job(seed, max(1, cores() // 2), estimator=recipe.estimator)


def _fit(
    data: Dataset, rows: np.ndarray, limit: int, recipe: Recipe, params: dict[str, Any], seed: int
) -> Member:
    """Fit on up to `limit` of these rows. The papers decide at 0.5, however they resampled."""
    training, encoder = TrainingSet.prepare(data, rows, limit, recipe, seed)
    model, offset = training.fit(recipe, params, _job(recipe, seed))
    return Member(recipe.model, encoder, model, offset if params["resampler"] == "none" else 0)


def _holdout(label: np.ndarray, share: float, seed: int) -> Split:
    rows = np.arange(len(label))
    return Split(*train_test_split(rows, test_size=share, stratify=label, random_state=seed))


def _folds(rows: np.ndarray, label: np.ndarray, count: int, seed: int) -> list[Split]:
    splits = StratifiedKFold(count, shuffle=True, random_state=seed).split(rows, label[rows])
    return [Split(rows[fit], rows[check]) for fit, check in splits]


def _balanced(data: Dataset, count: int, seed: int) -> Dataset:
    """A random sample of up to `count` rows, half of them frauds."""
    rng, label = np.random.default_rng(seed), data.cases.label
    each = min(count // 2, *np.bincount(label))
    rows = np.concatenate([rng.permutation(np.flatnonzero(label == k))[:each] for k in (0, 1)])
    cases = replace(data.cases[rows], weight=np.ones(len(rows)))
    return _with_rows(data, data.features[rows], cases)


def _prepared(data: Dataset, recipe: Recipe, seed: int) -> tuple[Dataset, Recipe]:
    """The whole table scaled, narrowed and resampled, and what is then left of the recipe."""
    count = len(data.features)
    whole = TrainingSet.prepare(data, np.arange(count), count, recipe, seed)[0]
    variant = whole.variants[recipe.resamplers[0]]
    x, y, weight = variant.apply(whole.x, whole.y, np.ones(count))
    new_cards = data.cases.card.min() - 1 - np.arange(len(variant.synthetic))
    card = np.append(data.cases.card[variant.rows], new_cards)
    cases = Cases(y, weight, np.full(len(y), np.nan), np.zeros(len(y), int), card)
    done = {"scaler": "none", "squash": False, "selector": "none", "resamplers": ("none",)}
    return _with_rows(data, _as_features(x), cases), recipe.model_copy(update=done)


def _as_features(x: np.ndarray) -> Features:
    return Features(x, np.empty((len(x), 0), np.uint64))


def _with_rows(data: Dataset, features: Features, cases: Cases) -> Dataset:
    none = data.explored[:0]
    return replace(data, features=features, cases=cases, pool_weight=cases.weight, explored=none)
