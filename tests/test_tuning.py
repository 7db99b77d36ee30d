import math
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from sklearn.metrics import average_precision_score
from support import edit, make_small

from fraudops import FraudopsError
from fraudops.config.recipe import Recipe
from fraudops.evaluation.metrics import Cases
from fraudops.models.base import Job
from fraudops.tuning import recency, selection
from fraudops.tuning.budget import Budget
from fraudops.tuning.folds import Fold, TrainingSet
from fraudops.tuning.resampling import RESAMPLERS, resample
from fraudops.tuning.samplers import SAMPLERS
from fraudops.tuning.search import Search
from fraudops.tuning.stopping import Stopping


def rare(rows, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < 0.05).astype(np.int8)
    return (rng.normal(size=(rows, 4)) + y[:, None]).astype(np.float32), y


def training_set(x, y, names=("none",)):
    return TrainingSet(x, y, np.ones(len(y)), {n: resample(n, x, y, 0.5, seed=0) for n in names})


def study(folder, trials, **recipe):
    folds = [Fold(training_set(*rare(600, k)), *rare(600, 9 + k), np.ones(600)) for k in range(4)]
    return Search(Recipe(**recipe), folds, Job(), folder).run("test", trials, lambda _: math.inf)


@pytest.mark.parametrize("name", sorted(RESAMPLERS.keys() - {"none"}))
def test_a_resampler_reaches_the_ratio_and_its_effect_on_the_odds_is_undone(name):
    x, y = rare(4000, 0)
    training = training_set(x, y, [name])
    _, labels, weight = training.variants[name].apply(x, y, np.ones(len(y)))
    # SVM-SMOTE makes only what its borderline frauds allow.
    tolerance = 0.3 if name == "svm_smote" else 0.01
    assert weight[labels == 1].sum() / weight[labels == 0].sum() == pytest.approx(
        0.5, abs=tolerance
    )

    job = Job(estimator="sklearn.linear_model.LogisticRegression")
    model, offset = training.fit(Recipe(model="estimator"), {"resampler": name}, job)
    predicted = np.mean(1 / (1 + np.exp(-model.margin(x) - offset)))
    assert predicted == pytest.approx(y.mean(), rel=0.5 if name == "svm_smote" else 0.15)


def test_the_gaussian_process_beats_random_search():
    def branin(trial):
        x, y = trial.suggest_float("x", -5, 10), trial.suggest_float("y", 0, 15)
        detour = {"a": 5, "b": 0, "c": 9}[trial.suggest_categorical("road", ["a", "b", "c"])]
        ridge = (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2
        return ridge + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10 + detour

    def best(name, seed):
        search = optuna.create_study(sampler=SAMPLERS[name](seed, 40))
        search.optimize(branin, n_trials=40)
        return search.best_value

    gp, random = (np.median([best(name, seed) for seed in range(5)]) for name in ("gp", "random"))
    assert gp < 1.0 < random  # the minimum is 0.398


TREES = {"model": "gbdt", "space": {"trees": {"low": 1, "high": 40}, "num_leaves": [2, 4, 64]}}


@pytest.mark.parametrize("method", ["tpe", "gp", "particle_swarm"])
def test_a_resumed_study_takes_the_same_path_and_prunes_bad_trials(tmp_path, method):
    whole = study(tmp_path / "whole", 14, sampler=method, **TREES)
    study(tmp_path / "parts", 6, sampler=method, **TREES)
    storage = optuna.storages.journal.JournalFileBackend(str(tmp_path / "parts/journal.log"))
    stored = optuna.load_study(study_name="search", storage=optuna.storages.JournalStorage(storage))
    stored.ask(stored.trials[0].distributions)
    resumed = study(tmp_path / "parts", 14, sampler=method, **TREES)  # that trial never ended
    assert [t["params"] for t in resumed.trials] == [t["params"] for t in whole.trials]
    np.testing.assert_array_equal(resumed.margins, whole.margins)
    assert {trial["state"] for trial in whole.trials} == {"complete", "pruned"}


def test_the_objective_decides_which_trial_is_best(tmp_path):
    # Class weights make a model call fraud far more often, without ranking any better.
    names = ("none", "class_weights")
    folds = [Fold(training_set(*rare(2000, 0), names), *rare(2000, 1), np.ones(2000))]
    job = Job(estimator="sklearn.linear_model.LogisticRegression")

    def best(objective):
        start = [{"resampler": name} for name in names]
        recipe = Recipe(model="estimator", resamplers=names, start=start, objective=objective)
        return Search(recipe, folds, job, tmp_path / objective).run("test", 2, lambda _: math.inf)

    precision, g_mean = best("precision"), best("g_mean")
    assert (precision.params["resampler"], g_mean.params["resampler"]) == names
    assert g_mean.ap == pytest.approx(average_precision_score(folds[0].y, g_mean.margins))


def test_a_diverged_trial_does_not_end_the_study(tmp_path):
    rates = [1e30, 0.01]
    recipe = {"model": "ann", "start": [{"learning_rate": rate} for rate in rates]}
    outcome = study(tmp_path / "some", 2, space={"learning_rate": rates}, **recipe)
    assert [trial["state"] for trial in outcome.trials] == ["fail", "complete"]
    with pytest.raises(FraudopsError, match="Every trial failed: training diverged"):
        study(tmp_path / "all", 2, space={"learning_rate": 1e30}, **recipe)


def test_pipelines_are_blended_only_when_that_helps():
    x, y = rare(20_000, 0)
    cases = Cases(y, *np.ones((2, len(y))), np.zeros(len(y), int), np.arange(len(y)))
    folds = [cases[part] for part in np.array_split(np.arange(len(y)), 4)]
    halves = {"left": x[:, :2].sum(axis=1), "right": x[:, 2:].sum(axis=1)}
    assert next(iter(selection.rank(halves, folds))) == "blend"
    noise = np.random.default_rng(1).normal(size=len(y))
    assert list(selection.rank({"noise": noise, "all": x.sum(axis=1)}, folds)) == ["all", "noise"]


def test_a_weak_pipeline_stays_out_of_the_blend():
    x, y = rare(20_000, 0)
    cases = Cases(y, *np.ones((2, len(y))), np.zeros(len(y), int), np.arange(len(y)))
    margins = {"weak": x[:, 0], "strong": x[:, 1:].sum(axis=1)}
    assert list(selection.rank(margins, [cases])) == ["strong", "weak"]


def test_a_bag_averages_the_trials_that_are_near_the_best(tmp_path):
    def searched(name, strengths, bag):
        start = [{"resampler": "none", "C": strength} for strength in strengths]
        model = {
            "model": "estimator",
            "space": {"C": strengths, "solver": "liblinear", "l1_ratio": 1},
        }
        folds = [Fold(training_set(*rare(2000, 0)), *rare(2000, 1), np.ones(2000))]
        job = Job(estimator="sklearn.linear_model.LogisticRegression")
        search = Search(Recipe(**model, start=start, bag=bag), folds, job, tmp_path / name)
        return search.run("test", len(strengths), lambda _: math.inf)

    bagged = searched("all", [1e-6, 0.5, 5.0], bag=3)  # the first learns nothing
    assert {params["C"] for params in bagged.bag} == {0.5, 5.0}
    alone = [searched(str(strength), [strength], bag=1).margins for strength in (0.5, 5.0)]
    np.testing.assert_allclose(bagged.margins, np.mean(alone, axis=0))


def test_with_few_frauds_the_odds_follow_a_real_rise_and_not_chance():
    def level(rate, seed):
        label = (np.random.default_rng(seed).random(8000) < rate).astype(np.int8)
        dataset = SimpleNamespace(
            spec=SimpleNamespace(roles=SimpleNamespace(time="t")),
            cases=SimpleNamespace(label=label, card=np.arange(8000)),
            pool_weight=np.ones(8000),
        )
        return math.exp(recency.level(dataset, np.arange(8000)))

    rising = np.repeat([0.004, 0.028], [6000, 2000])  # it ends at 2.8 times its mean
    assert 1.8 < np.median([level(rising, seed) for seed in range(20)]) < 2.8
    assert np.mean([abs(level(0.01, seed) - 1) for seed in range(20)]) < 0.06


def test_a_short_budget_drops_the_last_pipelines_but_never_all():
    recipes = {name: Recipe(model=name) for name in ("gbdt", "extra_trees", "lstm")}
    roomy, short, spent = Budget(308), Budget(18), Budget(1)
    assert roomy.share("gbdt", recipes, 0) == pytest.approx(100, abs=2)
    assert short.share("gbdt", recipes, 0) == pytest.approx(5, abs=1)
    assert spent.share("gbdt", recipes, 0) > 0
    spent.leader = 0.5
    assert spent.share("extra_trees", recipes, 0) == 0


def test_a_search_stalls_after_fruitless_trials_and_a_gain_renews_its_patience(tmp_path):
    def trials_run(name, strengths, rows):
        space = {"C": sorted(set(strengths)), "solver": "liblinear", "l1_ratio": 1}
        recipe = Recipe(model="estimator", space=space, start=[{"C": strengths[0]}], prune=False)
        folds = [Fold(training_set(*rare(rows, 0)), *rare(2000, 1), np.ones(2000))]
        job = Job(estimator="sklearn.linear_model.LogisticRegression")
        search, stopping = Search(recipe, folds, job, tmp_path / name), Stopping(patient=False)
        for strength in strengths:
            search.study.enqueue_trial({"resampler": "none", "C": strength})
        outcome = search.run("test", 6, lambda _: 0 if stopping.reason(search) else math.inf)
        return len(outcome.trials)

    assert trials_run("flat", [1.0] * 6, 80_000) == 3
    assert trials_run("gain", [1e-9, 1e-9, *[1.0] * 4], 80_000) == 5
    assert trials_run("small", [1.0] * 6, 2000) == 6


def test_a_hopeless_pipeline_stops_early_only_beside_trees_and_without_a_set_number(tmp_path, past):
    workspace = make_small(tmp_path, past[-6000:], ["gbdt", "guess"], trials=None)
    edit(tmp_path / "pipelines/gbdt.yaml", trials=1)
    guess = "model: estimator\nestimator: sklearn.dummy.DummyClassifier\ntrials: 5"
    (tmp_path / "pipelines/guess.yaml").write_text(guess)

    def trials_of_guess(**options):
        entries = workspace.run(**options)["leaderboard"]
        return next(len(entry["trials"]) for entry in entries if entry["pipeline"] == "guess")

    assert trials_of_guess() == 2
    assert trials_of_guess(pipelines="guess") == 5
    edit(tmp_path / "params.yaml", search={"trials": 3})
    assert trials_of_guess() == 3
