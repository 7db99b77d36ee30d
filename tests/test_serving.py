"""The HTTP scorer, as a real process on loopback."""

import asyncio
import json
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_same_history,
    call,
    edit,
    eventually,
    history_of,
    make,
    make_small,
    records,
    serving,
)

import fraudops
from fraudops.ledger.batch import Batch
from fraudops.ledger.decided import DECISIONS
from fraudops.ledger.store import Ledger
from fraudops.serving.contract import Refused
from fraudops.serving.queue import Queue
from fraudops.serving.reloader import Reloader

LABELS = ["transaction_id", "is_fraud", "label_time"]
CARD = "4929000011112222333"


def same(answers, batch):
    served = pd.DataFrame(answers)
    np.testing.assert_allclose(served["fraud_probability"], batch["fraud_probability"], atol=1e-9)
    for name in ("decision", "reasons", "model_version", "cause", "rules", "policy_version"):
        assert served[name].tolist() == batch[name].tolist()


def post(client, body, path="/score", status=200, **options):
    response = client.post(path, json=body, **options)
    assert response.status_code == status, response.text
    return response.json()


def test_it_gives_batch_scorings_answers_across_a_kill_and_they_reach_the_ledger(
    copied, past, future
):
    edit(copied.layout.root / "params.yaml", policy={"alert_budget": 6})
    # The first 900 labels are posted after their payments, so none may claim to be known sooner.
    future = future.assign(label_time=future["label_time"].clip(future["time"].iloc[900]))
    expected, rows = copied.score(future), records(future.drop(columns=LABELS[1:]))
    labels = records(future[LABELS])
    with serving(copied) as client:
        answers = [post(client, row) for row in rows[:300]]
        answers += post(client, rows[300:900])
        assert post(client, labels[:700], "/labels") == {"labels": 700}
        assert "tensorflow" not in Path(f"/proc/{client.process.pid}/maps").read_text()
        client.process.kill()
    with serving(copied) as client:
        assert post(client, [rows[5], rows[700]]) == [answers[5], answers[700]]
        (fault,) = post(client, [rows[900], rows[5] | {"amount": 9000}], status=409)["detail"]
        assert fault["loc"] == ["body", 1, "amount"]
        post(client, labels[600:900], "/labels")
        for first in range(900, len(rows), 500):
            answers += post(client, records(future[first : first + 500]))
        metrics = client.get("/metrics").text
    same(answers, expected)
    assert 'fraudops_request_seconds_count{route="/labels",status="200"} 1.0' in metrics

    whole = make(copied.layout.root.parent / "whole", pd.concat([past, future]))
    assert_same_history(served := history_of(copied), history_of(whole))
    recorded = np.array(DECISIONS)[served.decisions["decision"][len(past) :]]
    assert recorded.tolist() == expected["decision"].tolist()

    alert = next(answer for answer in answers if answer["reasons"])
    command = ("fraudops", "-C", copied.layout.root, "audit", alert["transaction_id"])
    audit = json.loads(call(*command, "--json").stdout)
    assert audit["reasons"] == alert["reasons"]
    assert audit["inputs"]["amount"] == future["amount"][int(alert["transaction_id"])]
    assert audit["data_hash"] == copied.status()["champion"]["data_hash"]
    row = future.loc[[int(alert["transaction_id"])]]
    assert (audit["label"], audit["features_exact"]) == (row["is_fraud"].item(), True)
    assert audit["features"] == pytest.approx(copied.features(row).iloc[0].to_dict())


def test_score_sees_served_payments_and_labels_that_have_yet_to_reach_the_ledger(copied, future):
    served, following = future[:600], future[600:1200]
    whole = pd.concat([served, following])
    expected, features = copied.score(whole)[600:], copied.features(whole)[600:]
    unaware = copied.score(following)
    assert (unaware["fraud_probability"] != expected["fraud_probability"]).any()
    with serving(copied) as client:
        post(client, records(served))
        pd.testing.assert_frame_equal(copied.score(following), expected, rtol=0, atol=1e-9)
        pd.testing.assert_frame_equal(copied.features(following), features)
        assert copied.layout.batches() == 1


def test_requests_that_wait_together_get_what_they_would_one_by_one(copied, future, monkeypatch):
    monkeypatch.setattr("fraudops.serving.tracks.LONG", 20)
    edit(copied.layout.root / "params.yaml", policy={"alert_budget": 2})
    twin = shutil.copytree(copied.layout.root, copied.layout.root.with_name("twin"), symlinks=True)
    rows = records(future[:1600].sample(frac=1, random_state=0))  # late, and with their labels
    # Every third is a list, one of whose rows the next request repeats.
    bodies = [rows[n + 1] if n % 12 else rows[n : n + 6] for n in range(0, len(rows), 4)]
    bodies[250] = [rows[8], rows[10] | {"time": "2999-01-01T00:00:00"}]

    async def answers(workspace, together):
        reloader, recorded, found = Reloader(workspace.layout, False), [], []
        queue, shape = Queue(reloader.scorer, recorded.append), reloader.scorer.state.contract
        for first in range(0, len(bodies), together):
            waiting = map(shape.transactions.validate_python, bodies[first : first + together])
            found += await asyncio.gather(*map(queue.score, waiting), return_exceptions=True)
        reloader.stop()
        assert isinstance(found.pop(250), Refused)
        return pd.DataFrame([made for some in found for made in some]), recorded

    alone, _ = asyncio.run(answers(copied, 1))
    batched, recorded = asyncio.run(answers(fraudops.Workspace(twin), 100))
    pd.testing.assert_frame_equal(*(t.drop(columns="decided_at") for t in (alone, batched)))
    assert (alone["decision"] != "approve").sum() > 5
    assert len({made.decided_at for made in recorded}) < 3 + 100  # a refusal parts its batch


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    root = shutil.copytree(trained.layout.root, tmp_path_factory.mktemp("s") / "w", symlinks=True)
    workspace = fraudops.Workspace(root)
    with serving(workspace) as client:
        client.workspace = workspace
        yield client
    assert CARD not in client.log


def test_a_late_event_sees_only_what_came_before_it_and_counts_from_then_on(server, past, future):
    card = future[future["card_id"] == future["card_id"].mode()[0]].drop(columns=LABELS[1:])
    early, middle, last, stored = card[:2], card[2:5], card[5:6], past[-3:]
    expected = [server.workspace.score(rows) for rows in (middle, early, card[:6], stored)]
    same(post(server, records(middle[::-1]))[::-1], expected[0])
    same(post(server, records(early)), expected[1])
    same(post(server, records(last)), expected[2][-1:])
    post(server, records(stored.assign(time=future["time"].max())), status=409)
    same(post(server, records(stored)), expected[3])  # the ledger has these, and they count once


def test_a_confirmed_fraud_raises_the_cards_next_score(server, future):
    def next_score(card, confirm):
        row = records(future[-1:].drop(columns=LABELS[1:]))[0] | {
            "card_id": card,
            "merchant_id": card,
        }
        post(server, row | {"transaction_id": f"{card} 1", "time": "2025-05-01T10:00:00"})
        if confirm:
            post(server, {"transaction_id": f"{card} 1", "is_fraud": 1}, "/labels")
        answer = post(server, row | {"transaction_id": f"{card} 2", "time": "2025-05-01T12:00:00"})
        return answer["fraud_probability"]

    assert next_score("confirmed", True) > 1.5 * next_score("unheard of", False)


def test_a_payment_older_than_the_windows_keeps_its_id_and_takes_its_chargeback(tmp_path):
    table = fraudops.simulate(6000, days=200, seed=2, fraud_rate=0.06)
    workspace = make_small(tmp_path, table[:3000], trials=1)
    workspace.ingest(table[3000:])
    workspace.run()
    old, unasked = records(table.query("is_fraud == 0").drop(columns=LABELS[1:])[:2])
    new = unasked | {"transaction_id": "new", "time": "2025-07-25T00:00:00"}
    chargebacks = [
        {"transaction_id": row["transaction_id"], "is_fraud": 1} for row in (unasked, old)
    ]
    with serving(workspace) as client:
        post(client, old | {"time": "2025-07-25T00:00:00"}, status=409)
        assert (answer := post(client, old)) == post(client, old)
        assert post(client, chargebacks, "/labels") == {"labels": 2}
        client.process.kill()
    with serving(workspace) as client:  # which finds the labels in the log
        assert post(client, chargebacks, "/labels") == {"labels": 0}
    expected = workspace.score(pd.DataFrame([new]))
    assert workspace.features(pd.DataFrame([new]))["card_id.frauds_30d"].item() >= 1
    with serving(workspace) as client:  # and this one, in the ledger
        same([post(client, new)], expected)
    history = history_of(workspace)
    labels = [history.outcomes(history.time[-2] + late)[old["transaction_id"]] for late in (-1, 0)]
    assert (len(history), labels) == (6001, [0, 1])

    Ledger(workspace.layout.ledger).append(Batch.empty(), dropped=1)  # as retention does
    with serving(workspace) as client:
        assert post(client, old) == answer
        post(client, old | {"time": "2025-07-25T00:00:00"}, status=409)
        post(client, chargebacks, "/labels", 404)


def test_a_long_card_number_is_one_card_as_text_or_as_a_number(server, future):
    row = records(future[:1])[0] | {"card_id": CARD, "amount": 900}
    rows = [row | {"transaction_id": f"long{n}"} for n in range(4)]
    expected = server.workspace.score(pd.DataFrame(rows))
    rows[1]["card_id"] = rows[3]["card_id"] = int(CARD)
    same(post(server, rows), expected)
    assert CARD not in server.get("/metrics").text


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("amount", f"{CARD} dollars"),
        ("amount", 1e300),
        ("time", CARD + "x"),
        ("time", None),
        ("time", "2999-01-01T00:00:00"),
        ("card_id", float(CARD)),
        ("card_id", [CARD]),
        ("card_id", CARD * 99),
        ("is_fraud", CARD),
        ("merchant_id", ...),
    ],
)
def test_a_bad_field_is_named_and_not_repeated_and_nothing_is_recorded(
    server, future, field, value
):
    good = records(future[:1])[0] | {"transaction_id": "refused"}
    bad = {
        k: v for k, v in (good | {"transaction_id": "bad", field: value}).items() if v is not ...
    }
    refusal = post(server, [good, bad], status=422)
    assert refusal["detail"][0]["loc"] == ["body", 1, field]
    assert CARD[:10] not in json.dumps(refusal)
    with pytest.raises(fraudops.InputError, match="no decision"):
        server.workspace.audit("refused")


def test_limits_and_guards(server, future):
    row = records(future[:1])[0]
    post(server, [row] * 1001, status=422)
    post(server, {"padding": "x" * 4_000_000}, status=413)
    post(server, row, status=400, headers={"Host": "elsewhere.example"})
    assert server.post("/score", content=json.dumps(row)).status_code == 415
    post(server, {"transaction_id": "never seen", "is_fraud": 1}, "/labels", 404)
    root = server.workspace.layout.root
    assert "Another" in call("fraudops", "-C", root, "serve", "--port=0", code=1).stderr
    assert "API_KEY" in call("fraudops", "-C", root, "serve", "--host=0.0.0.0", code=2).stderr


def test_a_decision_that_cannot_be_recorded_is_not_told_and_leaves_no_trace(server, future):
    row = records(future[:1])[0] | {"card_id": "unrecorded", "merchant_id": "unrecorded"}
    first, second = ({**row, "transaction_id": f"full{n}"} for n in (1, 2))
    expected = server.workspace.score(pd.DataFrame([second]))
    with closing(sqlite3.connect(server.workspace.layout.decision_log)) as db:
        db.execute("CREATE TRIGGER t BEFORE INSERT ON decisions BEGIN SELECT RAISE(ABORT, ''); END")
        post(server, first, status=503)
        db.execute("DROP TRIGGER t")
    same([post(server, second)], expected)


def test_the_api_page_shows_the_columns_and_loads_nothing_from_outside(server):
    schemas = server.get("/openapi.json").json()["components"]["schemas"]
    assert {"card_id", "amount", "time"} <= set(schemas["Transaction"]["required"])
    assert "://" not in server.get("/docs").text


def test_generated_requests_find_no_server_error(server, tmp_path):
    options = ["--checks=not_a_server_error,response_schema_conformance", "--max-examples=15"]
    options += ["--seed=1", "--phases=fuzzing"]
    call("schemathesis", "run", f"{server.base_url}/openapi.json", *options, cwd=tmp_path)


def test_promotions_take_effect_under_load_and_a_broken_detector_is_not_served(copied, future):
    edit(copied.layout.root / "params.yaml", seed=1, retrain={"promotion": "manual"})
    copied.run(pipelines="gbdt")
    rows, key = records(future), "k" * 20
    expected = [copied.score(future[:1], model) for model in ("champion", "challenger")]
    with serving(copied, "--shadow", env={"FRAUDOPS_API_KEY": key}) as client:
        post(client, rows[0], status=401)
        client.headers["Authorization"] = f"Bearer {key}"
        same([post(client, rows[0])], expected[0])
        shadow = copied.audit(rows[0]["transaction_id"])["shadow_probability"]
        assert shadow == pytest.approx(expected[1]["fraud_probability"].item(), abs=1e-9)

        answers, done = [], threading.Event()

        def load():
            while not done.wait(0.002):
                row = rows[len(answers) % len(rows)] | {"transaction_id": f"n{len(answers)}"}
                answers.append(client.post("/score", json=row))

        def answering(version):
            return answers and answers[-1].json()["model_version"] == version

        (thread := threading.Thread(target=load)).start()
        try:
            for change, version in [(lambda: copied.promote(True), 2), (copied.rollback, 1)] * 2:
                change()
                eventually(lambda version=version: answering(version))
            # The shadow holds version 2 whole in memory, so it is pointed at files that are gone.
            digest = copied.status()["challenger"]["digest"]
            registry = copied.layout.mlruns / "registry.json"
            broken = json.loads(registry.read_text().replace(digest, "0" * len(digest)))
            registry.write_text(json.dumps(broken | {"champion": 2}))
            eventually(lambda: client.get("/health").json()["status"] == "stale")
        finally:
            done.set()
            thread.join()
        assert post(client, rows[1])["model_version"] == 1
    assert {answer.status_code for answer in answers} == {200}


def test_a_workspace_without_ids_or_times_numbers_its_decisions(tmp_path, past, future):
    columns = ["category", "channel", "abroad", "amount"]
    workspace = make(tmp_path, past[[*columns, "is_fraud"]][:4000], trials=1)
    workspace.run()
    with serving(workspace) as client:
        answers = post(client, records(future[columns][:200]))
    same(answers, workspace.score(future[columns][:200]))
    with serving(workspace) as client:
        post(client, {"decision_id": answers[7]["decision_id"], "is_fraud": True}, "/labels")
    history = history_of(workspace)
    assert history.outcomes()[4000:].tolist() == [-1] * 7 + [1] + [-1] * 192
