"""The verdicts, and the statistics behind them and behind the gate."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
from support import call, edit, make, records, serving

import fraudops
from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import Policy
from fraudops.decisions.budget import Traffic
from fraudops.detector.measures import measure
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.ledger.eligibility import Eligible
from fraudops.ledger.history import History
from fraudops.monitoring import gate
from fraudops.monitoring.observed import Scores
from fraudops.monitoring.shares import DailyCounts, movement
from fraudops.registry.versions import Registry


def kinds(result):
    return {(finding["kind"], finding["name"]) for finding in result["evidence"]}


def test_ordinary_weeks_are_ok_and_are_recorded(copied, future):
    copied.ingest(future)
    result = json.loads(call("fraudops", "-C", copied.layout.root, "monitor", "--retrain").stdout)
    assert (result["verdict"], result["retrain"]["done"]) == ("ok", False)
    assert result["performance"]["frauds"] >= 30
    assert copied.status()["last_check"]["verdict"] == "ok"
    assert (
        "Nothing has changed beyond chance" in (copied.layout.monitor / "report.html").read_text()
    )
    client = mlflow.MlflowClient(result["tracking_uri"])
    experiment = client.get_experiment_by_name("fraudops").experiment_id
    (run,) = client.search_runs([experiment], "tags.monitored = '1'")
    assert run.data.metrics["live_ap"] == result["performance"]["metrics"]["ap"]["value"]

    record = copied.layout.monitor / "checks.json"
    assert copied.monitor()["notes"] == []
    assert client.get_run(run.info.run_id).data.metrics["checks"] == 1  # it found the same
    write_json(record, read_json(record) | {"arrivals": [time.time() - 72 * 3600]})
    assert "No transaction has come for 72 hours" in copied.monitor()["notes"][0]


def test_a_check_scores_only_what_is_new_or_has_another_past(copied, past, future):
    layout, champion = copied.layout, Registry.load(copied.layout).require("champion")

    def scored():
        """How many rows weren't remembered. All must be as batch scoring has them now."""
        scores, counts = Scores(layout, layout.settings()), []
        detector, rows = scores.detector(champion), np.arange(len(past), len(scores.history.time))
        counting = SimpleNamespace(manifest=detector.manifest)
        counting.probability = lambda rows: counts.append(len(rows)) or detector.probability(rows)
        scores.detector = lambda version: counting
        ids = scores.ledger.read(layout.settings().data).table["transaction_id"]
        table = future.loc[ids[scores.history.arrival[rows]].astype(int)]
        expected = copied.score(table.drop(columns=["is_fraud", "label_time"]))
        found = scores.probability(champion, rows)
        np.testing.assert_allclose(found, expected["fraud_probability"], atol=1e-12)
        scores.save_cache()
        return sum(counts)

    copied.ingest(future[:2000].drop(future.index[1500]))
    assert [scored(), scored()] == [1999, 0]
    copied.ingest(future[2000:2200])
    assert scored() == 200
    copied.ingest(future[1500:1501])
    assert scored() == 700
    reversed_ = future[:1].assign(label_time=future["time"].iloc[2100] - pd.Timedelta("1ms"))
    copied.ingest(reversed_.assign(is_fraud=1 - reversed_["is_fraud"]))
    assert scored() == 100
    edit(layout.root / "params.yaml", data={"ignore": ["abroad"]})
    assert scored() == 2200
    (kept,) = (layout.local / "scores").iterdir()
    kept.write_bytes(kept.read_bytes()[:9000])
    assert scored() == 2200


def test_a_category_in_another_case_is_no_drift(copied, future):
    copied.ingest(future[:1000].assign(category=future["category"].astype("str").str.upper()))
    assert copied.monitor()["verdict"] == "ok"


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda t: t.assign(amount=t["amount"] * 2), "amount"),
        (lambda t: t.assign(category=t["category"].mask(t.index % 5 == 0, "crypto")), "category"),
    ],
)
def test_a_moved_column_is_drift(copied, future, change, found):
    copied.ingest(change(future[:1000]))
    result = copied.monitor()
    assert result["verdict"] == "drift"
    assert ("drift", found) in kinds(result)


def test_a_broken_feed_is_bad_data_and_is_never_learnt_from(copied, future):
    cents = future.assign(amount=future["amount"] * 100)
    with pytest.raises(fraudops.InputError):
        copied.ingest(cents)
    assert copied.monitor()["verdict"] == "bad_data"
    copied.ingest(future[:400])
    assert copied.monitor()["verdict"] == "ok"

    with serving(copied) as client:
        client.post("/score", json=records(cents[400:800].assign(channel=None)))
        result = copied.monitor(retrain=True)
    assert {("bad_data", "amount"), ("bad_data", "channel")} <= kinds(result)
    assert (result["verdict"], result["challenger"]) == ("bad_data", None)

    copied.ingest(future[800:])
    assert copied.monitor()["verdict"] == "ok"
    with copied.graph() as graph:
        graph.run("plan")
        graph.run("validate")
    snapshot = History.load(
        *History.parts(copied.layout.data / "snapshot"), copied.layout.settings().data
    )
    learnt = snapshot.table["channel"][Eligible(snapshot).label >= 0]
    assert snapshot.table["channel"].hasnans
    assert learnt.index.max() > future.index[900]
    assert not learnt.hasnans


def test_a_floor_needs_enough_frauds_and_the_webhook_gets_each_change_once(copied, future):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(posts) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        floors = {"accuracy": 0.9999}
        edit(copied.layout.root / "params.yaml", monitor={"webhook": url, "floors": floors})
        early = copied.monitor()
        copied.ingest(future)
        verdicts = [copied.monitor()["verdict"] for _ in range(3)]
        record = copied.layout.monitor / "checks.json"
        write_json(record, read_json(record) | {"arrivals": [time.time() - 72 * 3600]})
        feeds = [copied.monitor()["feed"] for _ in range(2)]
        server.shutdown()
    assert feeds == ["stopped"] * 2
    assert "the feed has stopped" in posts.pop()["text"]
    assert early["verdict"] == "ok"
    assert "can't be judged yet" in early["notes"][0]
    assert verdicts == ["degraded"] * 3
    assert [post["verdict"] for post in posts] == ["degraded"] * 2  # the first was refused
    assert "below its floor" in posts[-1]["text"]


def test_a_table_without_a_time_is_watched_by_arrival(tmp_path, past, future):
    columns = ["category", "channel", "abroad", "amount", "is_fraud"]
    workspace = make(tmp_path, past[columns], trials=1)
    workspace.run()
    workspace.ingest(future[columns][:1500])
    assert workspace.monitor()["verdict"] == "ok"
    workspace.ingest(future[columns][1500:].assign(amount=future["amount"] * 4))
    result = workspace.monitor(retrain=True)
    assert ("drift", "amount") in kinds(result)
    assert "neither was trained on" in result["live"]


def test_thresholds_allow_for_the_weekly_rhythm_and_for_days_that_differ():
    rng, alarms, caught = np.random.default_rng(0), 0, 0
    ordinary, count = np.arange(70) < 56, np.full(70, 5000)
    for _ in range(200):
        share = np.resize([0.2] * 5 + [0.4] * 2, 70) + rng.normal(0, 0.015, 70)
        share[-3] = 0.4  # a weekend's share, on a Friday
        tally = DailyCounts(rng.binomial(count, share)[:, None], count, count, ordinary)
        excess = movement(tally, 1, alpha=0.001, odds=1.01, least=1e-6).excess[56:, 0]
        caught += excess[-3] >= 1
        alarms += (np.delete(excess, -3) >= 1).sum()
    assert caught == 200
    assert alarms <= 8  # 2.6 are expected


def test_the_gate_passes_a_better_challenger_and_neither_a_lucky_nor_a_worse_one():
    rng, outcomes = np.random.default_rng(0), {}
    for name, skill in {"better": 3.0, "equal": 2.0, "worse": 1.0}.items():
        for _ in range(40 if name == "equal" else 3):
            label = (rng.random(3000) < 0.04).astype(int)
            amount = rng.lognormal(4, 1, 3000)
            cases = Cases(label, np.ones(3000), amount, 0 * label, np.arange(3000) % 1000)
            draws = intervals.draw(cases.card, 0)
            logits = (s * (s * (label - 0.5) + rng.normal(size=3000)) - 3.2 for s in (2, skill))
            both = [
                measure(cases, 1 / (1 + np.exp(-logit)), draws, 0.5, Traffic(), Policy())
                for logit in logits
            ]
            outcomes.setdefault(name, []).append(gate.compare(*both)[0])
    assert outcomes["better"] == ["better"] * 3
    assert outcomes["worse"] == ["worse"] * 3
    assert "better" not in outcomes["equal"]


def test_a_compromised_merchant_is_resampled_as_one():
    card, merchant = np.arange(100), np.arange(100) // 4
    units = intervals.episodes([card, merchant], ((card < 4) | (card == 50)).astype(int))
    assert len(set(units[:4])) == 1
    assert len(set(units)) == 97
