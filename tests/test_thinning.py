"""Samples that favour risky rows, and the quick trees that say which rows those are."""

from dataclasses import replace

import numpy as np
import pytest
from support import edit, make_small

import fraudops
from fraudops.config.recipe import Recipe
from fraudops.detector.calibration import sigmoid
from fraudops.models.base import Job
from fraudops.tuning import pilot, thinning
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.folds import TrainingSet, validation_rows


@pytest.mark.parametrize("seed", range(5))
def test_a_thinned_sample_is_unbiased_and_keeps_the_risky_rows(seed):
    rng = np.random.default_rng(seed)
    risk = rng.beta(0.05, 5, 200_000) + 1e-6
    label, weight = (rng.random(len(risk)) < risk).astype(int), rng.choice([1.0, 3.0], len(risk))
    kept, stands_for = thinning.thin(label, weight, risk, 20_000, seed)
    assert len(kept) == pytest.approx(20_000, rel=0.03)
    assert label[kept].sum() == label.sum()
    for values in (weight, weight * risk):
        assert stands_for @ values[kept] == pytest.approx(values.sum(), rel=0.03)
    assert np.isin(np.flatnonzero(weight * risk > 0.6), kept).all()


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    table = fraudops.simulate(100_000, days=130, seed=3, fraud_rate=0.02)
    workspace = make_small(tmp_path_factory.mktemp("thinned") / "w", table)
    edit(workspace.layout.root / "params.yaml", features={"discover": False})
    for stage in ("plan", "validate", "preprocess"):
        workspace.stage(stage)
    return Dataset.load(workspace.layout.data / "preprocess")


def test_a_model_of_thinned_rows_expects_as_many_frauds_as_there_were(surveyed):
    rows, recipe = surveyed.splits.final, Recipe(model="gbdt", scaler="none")
    once, encoder = TrainingSet.prepare(surveyed, rows, 12_000, recipe, seed=0)
    twice = once.thinned_to(6000, "none", recipe.ratio, seed=1)
    assert twice.thinned > once.thinned > 3
    x = encoder.transform(surveyed.features[rows])
    for training in (once, twice):
        model, offset = training.fit(recipe, {"resampler": "none", "num_leaves": 2}, Job())
        expected = sigmoid(model.margin(x) + offset).sum()
        assert expected == pytest.approx(surveyed.cases.label[rows].sum(), rel=0.15)


def test_no_fit_is_thinned_by_labels_that_came_after_it(surveyed):
    first, test = surveyed.splits.folds[0], surveyed.splits.tests[0]
    for split, next_moment in ((first, test.fit_as_of), (test, np.inf)):
        label = surveyed.cases.label.copy()
        label[split.check[::2]] ^= 1
        changed = replace(surveyed, cases=replace(surveyed.cases, label=label))
        again = pilot.with_risks(changed.without_risks(), seed=0)
        then = split.fit_as_of
        np.testing.assert_array_equal(again.as_of(then).risk, surveyed.as_of(then).risk)
        assert (again.as_of(next_moment).risk != surveyed.as_of(next_moment).risk).any()


def test_validation_rows_are_drawn_evenly_so_that_the_gate_can_pair_two_runs(surveyed):
    for _, cases in validation_rows(surveyed, 3000, seed=0):
        legit = cases.weight[cases.label == 0]
        assert legit.min() == legit.max() > 1
