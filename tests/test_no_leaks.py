"""Nothing that is fitted or chosen may depend on the test rows.

Each test runs the real stages again, with some rows changed beyond recognition.
"""

import json
from functools import cache

import numpy as np
import pytest
from support import contents, edit, make_small

from fraudops.tuning.dataset import Dataset
from fraudops.tuning.resampling import RESAMPLERS


def run_stages(folder, table, timed):
    workspace = make_small(folder, table if timed else table.drop(columns=["time", "label_time"]))
    edit(folder / "pipelines/gbdt.yaml", scaler="minmax", squash=True, resamplers=list(RESAMPLERS))
    for stage in ("plan", "validate", "preprocess", "resample gbdt", "train gbdt", "evaluate"):
        workspace.stage(*stage.split())
    return Dataset.load(folder / "data/preprocess")


@pytest.fixture(scope="module")
def table(past):
    return past[-8000:].reset_index(drop=True)


@pytest.fixture(scope="module")
def untouched(tmp_path_factory, table):
    @cache
    def untouched(timed):
        folder = tmp_path_factory.mktemp("clean")
        return folder, run_stages(folder, table, timed)

    return untouched


def choices(folder):
    """Scaled and resampled folds, the search, calibration, threshold and policy."""
    best = json.loads((folder / "data/evaluate/summary.json").read_text())["leaderboard"][0]
    return {
        "folds": list(contents(folder / "data/resample").values()),
        "search": [(trial["params"], trial["ap"]) for trial in best["trials"]],
        "threshold": best["threshold"],
        "detector": (folder / "data/evaluate/detector/detector.json").read_text(),
    }


def distorted(table, rows, labels):
    table = table.astype({"category": "str"})
    table.loc[rows, "amount"] = table.loc[rows, "amount"] * 50 + 1e5
    table.loc[rows, "category"] = "unheard of"
    if labels:
        table.loc[rows, "is_fraud"] = 1 - table.loc[rows, "is_fraud"]
    return table


@pytest.mark.parametrize("timed", [True, False], ids=["by time", "stratified"])
def test_scaling_resampling_and_thresholds_never_see_test_rows(tmp_path, table, untouched, timed):
    folder, dataset = untouched(timed)
    clean, test = choices(folder), dataset.splits.tests[0]

    # A stratified split is dealt by the labels, so there they have to stay.
    run_stages(tmp_path / "test", distorted(table, dataset.source[test.check], timed), timed)
    assert choices(tmp_path / "test") == clean

    # The same change to training rows does show, in every one of those choices.
    run_stages(tmp_path / "fit", distorted(table, dataset.source[test.fit[::9]], False), timed)
    assert all(value != clean[name] for name, value in choices(tmp_path / "fit").items())


def test_the_tested_model_is_fitted_without_the_test_labels(tmp_path, table, untouched):
    folder, dataset = untouched(True)
    rows = dataset.source[dataset.splits.tests[0].check]
    flipped = table.copy()
    flipped.loc[rows, "is_fraud"] = 1 - flipped.loc[rows, "is_fraud"]
    run_stages(tmp_path / "flipped", flipped, timed=True)

    # Once they are known, test labels rightly become history for later test rows.
    early = (table["time"][rows] <= table["label_time"][rows].min()).to_numpy()
    assert early.sum() > 100
    before, after = (
        np.load(w / "data/train/gbdt/test.npy") for w in (folder, tmp_path / "flipped")
    )
    np.testing.assert_array_equal(before[early], after[early])
    assert (before[~early] != after[~early]).any()
