"""Hidden entities and further features are found where they are, and only there."""

import numpy as np
import pandas as pd
import pytest
from support import edit, make_small, records, serving

import fraudops
from fraudops.tuning.dataset import Dataset

PAST = 15_000


@pytest.fixture(scope="module")
def table():
    return fraudops.simulate(16_000, days=50, seed=1, fraud_rate=0.04, hide_clients=True)


def preprocessed(folder, table, **roles):
    workspace = make_small(folder, table, **roles)
    for stage in ("plan", "validate", "preprocess"):
        workspace.stage(stage)
    return Dataset.load(folder / "data/preprocess")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, table):
    workspace = make_small(tmp_path_factory.mktemp("hidden") / "w", table[:PAST], trials=1)
    workspace.findings = workspace.run()["findings"]
    return workspace


def test_the_hidden_client_is_found_whatever_the_columns_are_called(tmp_path, table):
    names = {"card_id": "k", "region": 'a "b"', "days_as_client": "v 7", "time": "when"}
    seconds = (table["time"] - pd.Timestamp("2025-01-01")).dt.total_seconds()
    renamed = table.assign(time=seconds).drop(columns="label_time").rename(columns=names)
    spec = preprocessed(tmp_path, renamed, time="when", entities=["k", "merchant_id"]).spec
    assert 'floor("when" / 86400) - "v 7"' in spec.roles.derive[spec.found[0]]
    assert spec.roles.entities == ("k", "merchant_id")  # which payments are the same is unchanged


def test_nothing_is_found_in_noise(tmp_path, table):
    rng = np.random.default_rng(0)
    noise = {f"n{k}": rng.integers(10 * k, size=len(table)) for k in range(1, 20)}
    shuffled = table.drop(columns="label_time").assign(is_fraud=rng.permutation(table["is_fraud"]))
    dataset = preprocessed(tmp_path, shuffled.assign(**noise))
    assert not dataset.spec.found and not dataset.spec.roles.derive


def test_discovery_never_sees_the_test_rows(tmp_path, table, workspace):
    clean = Dataset.load(workspace.layout.data / "preprocess")
    rows = clean.source[clean.splits.tests[0].check]
    changed = table[:PAST].copy()
    changed.loc[rows, "is_fraud"] = 1 - changed.loc[rows, "is_fraud"]
    changed.loc[rows, "days_as_client"] = changed.loc[rows[::-1], "days_as_client"].to_numpy()
    dataset = preprocessed(tmp_path, changed)
    assert clean.spec.found and (dataset.spec, dataset.findings) == (clean.spec, clean.findings)


def test_the_client_pays_and_its_printed_expression_can_be_kept(tmp_path, table, workspace):
    name, sql = workspace.findings[0].removeprefix("Found the entity ").split(". ")[0].split(" = ")
    own = make_small(
        tmp_path,
        table[:PAST],
        trials=1,
        derive={name: sql},
        entities=["card_id", "merchant_id", name],
    )
    edit(tmp_path / "params.yaml", features={"discover": False})
    assert not own.run()["findings"]
    known = [w.features(table[PAST:])[f"{name}.frauds_90d"] for w in (own, workspace)]
    assert known[0].equals(known[1]) and known[0].any()
    assert workspace.importances().index[0].endswith(": known fraud")
    assert "days_as_client" in workspace.importances().index[0]


def test_batch_http_and_the_monitor_compute_the_client_alike(workspace, table):
    later = table[PAST:].drop(columns=["is_fraud", "label_time"])
    later = later.assign(region=later["region"].mask(later.index % 9 == 0))
    batch = workspace.score(later)
    assert batch["reasons"].str.contains("days_as_client_day").any()
    with serving(workspace) as client:
        answers = [client.post("/score", json=row).json() for row in records(later[:30])]
        answers += client.post("/score", json=records(later[30:])).json()
    served = pd.DataFrame(answers)
    np.testing.assert_allclose(served["fraud_probability"], batch["fraud_probability"], rtol=1e-9)
    assert served["reasons"].tolist() == batch["reasons"].tolist()
    assert workspace.audit(later["transaction_id"].iloc[-1])["features_exact"]
    assert workspace.monitor()["model_version"] == 1


def test_travel_is_added_where_it_pays_and_a_link_that_reverses_is_left_out(tmp_path):
    table = fraudops.simulate(12_000, days=60, seed=2).drop(columns="label_time")
    rng, card = np.random.default_rng(0), table["card_id"].cat.codes.to_numpy()
    fraud = rng.random(len(table)) < 0.05
    place = np.where(fraud, rng.permutation(card), card)  # a fraud is made at another card's home
    lat, lon = rng.uniform(-60, 60, (2, card.max() + 1))[:, place] + rng.normal(
        0, 0.1, (2, len(card))
    )
    fickle = rng.normal(size=len(table)) + fraud * np.where(table.index < 3500, 2, -2)
    dataset = preprocessed(tmp_path, table.assign(is_fraud=fraud, lat=lat, lon=lon, fickle=fickle))
    assert ("travel", "card_id") in dataset.spec.blocks() and not dataset.spec.found
    assert dataset.left_out["fickle"] == "its link to fraud reverses over time"
    assert "fickle" not in dataset.spec.inputs


def test_no_reason_quotes_a_history_that_there_is_not(trained, future):
    strangers = future[:300].assign(card_id=[f"new {n}" for n in range(300)], merchant_id=None)
    strangers = strangers.assign(amount=900.0).drop(columns=["is_fraud", "label_time"])
    reasons = {one for text in trained.score(strangers)["reasons"] for one in text.split("; ")}
    about_history = [reason for reason in reasons if "this card_id" in reason]
    assert about_history
    for reason in about_history:
        assert any(
            words in reason for words in (" no ", " new ", " too few ", " fewer ", " had 0 ")
        )
