import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from support import call, contents, make

from fraudops import InputError
from fraudops.tuning.dataset import Dataset

WINDOWS = {"train": "21d", "test": "7d", "folds": 2, "first_test": "2025-03-12"}


def test_the_users_scores_are_measured_on_the_same_rows_and_compared_in_pairs(tmp_path, past):
    table = past.assign(current=(past["amount"] // 10).clip(upper=99))
    workspace = make(tmp_path, table, trials=1)
    before = contents(tmp_path)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in WINDOWS.items()]
    options += ["--baseline", "current", "--keep-known-cards", "--k", "5", "--json"]
    result = json.loads(call("fraudops", "-C", workspace.layout.root, "backtest", *options).stdout)
    assert contents(tmp_path) == before
    assert "current" in result["left_out"]

    starts = pd.date_range("2025-03-12", periods=2, freq="7D")
    weeks = [table[table["time"].between(s, s + pd.Timedelta("7D"), "left")] for s in starts]
    assert [(f["rows"], f["frauds"]) for f in result["folds"]] == [
        (len(week), week["is_fraud"].sum()) for week in weeks
    ]
    ours, theirs = (result["pipelines"][name]["metrics"] for name in ("gbdt", "baseline"))
    expected = np.mean([average_precision_score(w["is_fraud"], w["current"]) for w in weeks])
    assert theirs["ap"]["value"] == pytest.approx(expected)
    assert set(ours) == {"ap", "card_precision", "recall_at_fpr", "money_saved"}
    gain = result["gain_over_baseline"]["ap"]
    assert gain["value"] == pytest.approx(ours["ap"]["value"] - theirs["ap"]["value"])
    assert 0 < gain["low"] < gain["value"] < gain["high"]


def test_nothing_after_a_window_reaches_its_result(tmp_path, past):
    later = past["time"] >= "2025-03-19"
    changed = past.assign(amount=past["amount"].mask(later, 1.0), is_fraud=past["is_fraud"] ^ later)
    a, b = (
        make(tmp_path / name, table, trials=2).backtest(**WINDOWS, keep_known_cards=True)
        for name, table in (("a", past), ("b", changed))
    )
    assert a["pipelines"]["gbdt"]["validation_ap"] == b["pipelines"]["gbdt"]["validation_ap"]
    assert a["folds"][0] == b["folds"][0]
    assert a["folds"][1] != b["folds"][1]


def test_default_windows_end_with_the_newest_mature_day(trained, past):
    result = trained.backtest(train="21d", folds=2, pipelines="gbdt")
    end = pd.Timestamp(result["folds"][-1]["start"]) + pd.Timedelta("7D")
    assert pd.Timedelta("6.99D") < past["time"].max() - end < pd.Timedelta("8D")
    assert not result["notes"]
    with pytest.raises(InputError, match="too short"):
        trained.backtest(folds=30)


def test_a_compromised_merchants_payments_are_resampled_together(tmp_path, past):
    late = past["time"] > past["time"].quantile(0.5)
    struck = late & (past["merchant_id"] == past["merchant_id"].value_counts().index[5])
    table = past.assign(is_fraud=past["is_fraud"] | struck).drop(columns="label_time")
    workspace = make(tmp_path, table, ["gbdt"])
    workspace.run()
    dataset = Dataset.load(workspace.layout.data / "preprocess")
    rows = dataset.splits.tests[0].check
    there = struck.to_numpy()[dataset.arrival[rows]]
    units = dataset.episodes(rows)
    assert len(set(dataset.cases.card[rows][there])) > 5
    assert len(set(units[there])) == 1
    assert units[there][0] not in units[~there]
