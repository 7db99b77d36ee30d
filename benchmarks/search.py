"""Paper 1's search beside `keras.fit`, and memory over a long search."""

import math
import os
import tempfile
import time
from pathlib import Path

import keras_peer
import numpy as np
import yaml
from inputs import once
from measure import HERE, Measured, best, call

FOLDS = 3
SAMPLED_FITS = 5
_AUC_TOLERANCE = 0.015  # the two sides start from different random weights
PEERS = {"`keras.fit`": (False, 30, 100), "`keras.fit` at its best": (True, 5, 20)}


def speed_rows(bench):
    trials, data = _trials(bench.scaled(100, 4), bench.seed), _data(bench)
    rows = len(_folds(data)[0][1])
    fits = [(trial, fold) for trial in trials for fold in range(FOLDS)]
    shared = fits if bench.full else _sample(trials, rows, bench.scaled(SAMPLED_FITS, 2))
    given = f"{len(trials)} trials, {FOLDS} folds of {rows} ULB rows"
    for family in ("ann", "lstm"):
        ours = once(lambda family=family: call(product, family, data, trials, shared))
        for name, (tuned, floor, goal) in PEERS.items():
            name += "" if bench.full else f", **estimated** from {len(shared)} fits"
            with bench.row(f"Paper 1's search, `{family}`", given, name, floor, goal) as row:
                row.ours = ours()
                # 0 gives TensorFlow's own choice of threads back to the peer.
                options = {"env": {"TF_NUM_INTRAOP_THREADS": "0"}, "timeout": 4 * 3600}
                row.peer = peer = call(keras, family, data, shared, tuned, **options)
                if not bench.full:
                    seconds = _estimate(peer.facts["fits"], fits, rows)
                    row.peer = Measured(seconds, peer.memory, peer.facts)
                both = np.array([row.ours.facts["auc"], [f["auc"] for f in peer.facts["fits"]]])
                top, middle = both.max(axis=1), np.median(both, axis=1)
                row.note = f"median AUC {middle[0]:.3f}, the peer's {middle[1]:.3f}"
                worse = max(top[1] - top[0], middle[1] - middle[0])
                row.require(worse <= _AUC_TOLERANCE, f"our AUC is {worse:.3f} lower")


def memory_rows(bench):
    trials = bench.scaled(300, 12)
    given = f"{trials} `ann` trials of up to 10 epochs"
    with bench.row("Memory over a search", given, floor=5, unit="%") as row:
        row.ours = call(long_search, _data(bench), trials)
        sizes = row.ours.facts.pop("sizes")
        early, late = (max(sizes[:end]) for end in (trials // 3, trials))
        row.growth = 100 * (late / early - 1)
        row.note = f"{row.growth:.1f}% more at the end than a third of the way"


def _paper():
    return yaml.safe_load((HERE.parent / "pipelines/ann.yaml").read_text())["paper"]["recipe"]


def _trials(count, seed):
    """Random points of the paper's space."""
    rng = np.random.default_rng(seed)

    def draw(values):
        if isinstance(values, list):
            return str(rng.choice(values))
        ends = values["low"], values["high"]
        if isinstance(ends[0], int):
            return int(rng.integers(*ends, endpoint=True))
        return float(np.exp(rng.uniform(*np.log(ends))) if "log" in values else rng.uniform(*ends))

    space = {k: v for k, v in _paper()["space"].items() if isinstance(v, list | dict)}
    return [{name: draw(values) for name, values in space.items()} for _ in range(count)]


def _data(bench):
    """The paper's training part: 70% of every fraud and twice as many others."""
    import pandas as pd
    import tasks
    from sklearn.model_selection import StratifiedKFold, train_test_split

    table = pd.read_csv(tasks.shared("ulb_subset.csv"))
    large = table[["Time", "Amount"]]
    table[large.columns] = (large - large.min()) / (large.max() - large.min())
    frauds = table[table["Class"] == 1]
    others = table.drop(frauds.index).sample(2 * len(frauds), random_state=bench.seed)
    table = pd.concat([frauds, others])
    table = train_test_split(table, test_size=0.3, stratify=table["Class"], random_state=0)[0]
    y, fold = table.pop("Class").to_numpy(np.int8), np.empty(len(table), int)
    for number, (_, rows) in enumerate(StratifiedKFold(FOLDS).split(y, y)):
        fold[rows] = number
    np.savez(path := bench.scratch / "paper.npz", x=table.to_numpy(np.float32), y=y, fold=fold)
    return path


def _folds(data):
    """Each fold's training rows and labels, then its validation rows and labels."""
    with np.load(data) as file:
        x, y, fold = file["x"], file["y"], file["fold"]
    return [(x[fold != k], y[fold != k], x[fold == k], y[fold == k]) for k in range(FOLDS)]


def _batches(trial, rows):
    return math.ceil(rows / trial["batch_size"])


def _sample(trials, rows, count):
    """Fits spread evenly over the list's batch sizes, so that the cost of a step shows."""
    timeable = sorted((t for t in trials if t["epochs"] >= 5), key=lambda t: _batches(t, rows))
    places = np.linspace(0.05, 0.95, count) * len(timeable)
    return [(timeable[int(place)], n % FOLDS) for n, place in enumerate(places)]


def _estimate(timed, fits, rows):
    """The seconds of all the fits, at the sample's cost per model, per epoch and per step."""
    from scipy.optimize import nnls

    epoch = np.array([fit["epoch"] for fit in timed])
    counts = np.array([[1, _batches(fit["trial"], rows)] for fit in timed], float)
    per_epoch, per_step = nnls(counts, epoch)[0]
    per_model = np.median([f["seconds"] - f["trial"]["epochs"] * f["epoch"] for f in timed])
    return sum(
        per_model + t["epochs"] * (per_epoch + per_step * _batches(t, rows)) for t, _ in fits
    )


def _search(family, data, folder, space, **settings):
    import tensorflow  # noqa: F401  neither side's time includes loading it

    from fraudops.config.recipe import Recipe
    from fraudops.models.base import Job
    from fraudops.tuning.folds import Fold, TrainingSet
    from fraudops.tuning.resampling import resample
    from fraudops.tuning.search import Search

    folds = []
    for x, y, new, truth in _folds(data):
        training = TrainingSet(x, y, np.ones(len(y)), {"none": resample("none", x, y, 0.5, 0)})
        folds.append(Fold(training, new, truth, np.ones(len(truth))))
    paper = _paper()
    changes = {"model": family, "resamplers": ["none"], "space": paper["space"] | space}
    return Search(Recipe(**paper | changes | settings), folds, Job(), Path(folder))


def product(family, data, trials, shared):
    """The product's own study, with its journal, and with no bound on a fit's steps."""
    from sklearn.metrics import roc_auc_score

    with tempfile.TemporaryDirectory() as folder:
        unbounded = {"max_steps": 10**9}
        search = _search(family, data, folder, unbounded, start=trials, sampler="random")
        seconds, outcome = best(lambda: search.run(family, len(trials), lambda _: math.inf))
    ran = [{name: trial["params"][name] for name in trials[0]} for trial in outcome.trials]
    assert ran == trials, "The study didn't run the list of trials."

    def auc(trial, fold):  # a study keeps no AUC, but a fit repeats itself exactly
        model, _ = fold.training.fit(search.recipe, {"resampler": "none", **trial}, search.job)
        return roc_auc_score(fold.y, np.nan_to_num(model.margin(fold.x)))

    return {"seconds": seconds, "auc": [auc(trial, search.folds[k]) for trial, k in shared]}


def keras(family, data, fits, tuned):
    import keras  # noqa: F401
    from sklearn.metrics import roc_auc_score

    folds, timed = _folds(data), []
    for trial, fold in fits:
        started, (x, y, new, truth) = time.perf_counter(), folds[fold]
        x, new = (keras_peer.shaped(family, rows, (0, 0)) for rows in (x, new))
        model, epochs = keras_peer.fit(family, x, y, trial, tuned, 0)
        auc = roc_auc_score(truth, np.nan_to_num(keras_peer.margin(model, new)))
        times = {"seconds": time.perf_counter() - started, "epoch": float(np.median(epochs))}
        timed.append({"trial": trial, "auc": auc, **times})
    return {"seconds": sum(fit["seconds"] for fit in timed), "fits": timed}


def long_search(data, trials):
    """The paper's space and sampler. The size is read before each trial."""
    from stopwatch import resident

    sizes = []

    def watch(_):
        sizes.append(resident(os.getpid()))
        return math.inf

    with tempfile.TemporaryDirectory() as folder:
        search = _search("ann", data, folder, {"epochs": {"low": 1, "high": 10}})
        seconds, _ = best(lambda: search.run("ann", trials, watch))
    return {"seconds": seconds, "sizes": sizes}
