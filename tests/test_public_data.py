"""On the public files, found through FRAUDOPS_DATA."""

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split
from support import make, shared


@pytest.mark.parametrize(
    ("file", "left_out", "least_ap"),
    [
        ("small_card.csv", {"Merchant_id", "Transaction date"}, 0.95),
        ("tall_card_sample.csv", set(), 0.5),
        ("vehicle_claims.csv", {"PolicyNumber"}, 0.17),
        (
            "sparkov_sample.csv",
            {"cc_num", "first", "last", "street", "trans_num", "unix_time"},
            0.9,
        ),
    ],
)
def test_a_file_trains_with_no_flag(tmp_path, file, left_out, least_ap):
    results = make(tmp_path, shared(file), trials=1).run()
    assert left_out <= set(results["left_out"])
    assert not any("label away" in reason for reason in results["left_out"].values())
    assert results["champion"]["test_ap"] > least_ap


def test_ulb_held_out_average_precision(tmp_path):
    table = pd.read_csv(shared("ulb_subset.csv"))
    train, test = train_test_split(table, test_size=0.3, stratify=table["Class"], random_state=0)
    workspace = make(tmp_path, train, ["gbdt", "tp_ert"])
    workspace.run()
    assert average_precision_score(test["Class"], workspace.score(test)["fraud_probability"]) > 0.9


def test_the_handbooks_protocol_has_the_published_test_sets(tmp_path):
    result = make(tmp_path, shared("handbook.parquet"), trials=1).backtest(first_test="2018-08-08")
    sizes = [(fold["rows"], fold["frauds"]) for fold in result["folds"]]
    assert sizes == [(58_264, 385), (57_937, 387), (58_337, 408), (57_604, 422)]
    assert "label away" in result["left_out"]["TX_FRAUD_SCENARIO"]
    metrics = result["pipelines"]["gbdt"]["metrics"]
    assert metrics["ap"]["value"] > 0.73
    assert metrics["card_precision"]["value"] > 0.305
