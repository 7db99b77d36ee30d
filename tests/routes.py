"""The same random events through `ingest`, HTTP and the stream.

The detector counts earlier declines, presumes unlabelled payments legitimate, and has rules and a
budget. So every decision bears on later ones.
The cards have real numbers, which no route stores.
"""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_same_history,
    edit,
    give_rules,
    history_of,
    make_small,
    records,
    serving,
    with_card_numbers,
    with_declines,
    with_numbers,
)

import fraudops

LABELS = ["transaction_id", "is_fraud", "label_time"]
ANSWER = ["fraud_probability", "decision", "reasons", "cause", "rules", "policy_version"]


def check_routes(folder, stream, seed=0):
    table = fraudops.simulate(7000, days=100, seed=seed, fraud_rate=0.12)
    table = table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
    table = with_card_numbers(table)
    first = make_small(folder / "ingest", with_declines(table[:6000]), trials=1, decision="outcome")
    policy = {"alert_budget": 4, "false_decline_cost": 15, "exploration": 0.3}
    first.run()
    edit(folder / "ingest/params.yaml", data={"unlabelled": "legitimate"}, policy=policy)
    give_rules(first, table)
    served, streamed = (
        fraudops.Workspace(shutil.copytree(folder / "ingest", folder / name, symlinks=True))
        for name in ("http", "stream")
    )
    events = list(random_events(table, np.random.default_rng(seed)))
    expected = by_ingest(first, events)
    assert set(expected["decision"]) == {"approve", "review", "decline"}
    assert {"rule:stolen", "rule:again", "exploration", "alert_budget"} <= set(expected["cause"])
    for answers in (by_http(served, events), by_stream(streamed, events, stream)):
        pd.testing.assert_frame_equal(answers, expected, rtol=0, atol=1e-9)
    shutil.rmtree(streamed.layout.data / "arriving")
    assert with_numbers(folder, table["card_id"]) == []
    ours = history_of(first)
    for theirs in (history_of(served), history_of(streamed)):
        assert_same_history(ours, theirs)
        np.testing.assert_array_equal(
            *(h.decisions[["decision", "cause", "rule", "policy"]] for h in (ours, theirs))
        )


def random_events(table, rng):
    """Pairs of a kind and a table."""
    new = table[6000:]
    # One payment in ten is late, and comes with the next batch.
    turn = np.arange(len(new)) * 3 // len(new) + (rng.random(len(new)) < 0.1)
    sent = new[:0]
    for number in range(3):
        batch = new[turn == number]
        batch = batch.assign(is_fraud=batch["is_fraud"].where(rng.random(len(batch)) < 0.3))
        repeated = pd.concat([sent, batch]).sample(20, random_state=rng)
        yield "payments", pd.concat([batch, repeated.astype({"amount": "float32"})])
        sent = pd.concat([sent, batch])
        yield "reused", pd.concat([table[:1], sent[:1]]).assign(amount=9000.0)
        labels = pd.concat([sent, table[:6000:20]]).sample(150, random_state=rng)
        truth, luck = table["is_fraud"][labels.index], rng.random((2, len(labels)))
        early = (labels["time"] + pd.Timedelta("1h")).where(luck[1] < 0.3)
        yield "labels", labels[LABELS].assign(is_fraud=truth ^ (luck[0] < 0.2), label_time=early)


def by_id(answers):
    answers = pd.concat(answers).drop_duplicates("transaction_id")
    return answers.set_index("transaction_id")[ANSWER].sort_index()


def by_ingest(workspace, events):
    answers = []
    for kind, table in events:
        if kind == "payments":
            answers.append(workspace.score(table))
            decided = {
                name: answers[-1][name].to_numpy()
                for name in ("decision", "cause", "policy_version")
            }
            workspace.ingest(table.assign(**decided))
        elif kind == "labels":
            workspace.ingest(table)
        else:
            with pytest.raises(fraudops.InputError, match=r"'amount'.*differs"):
                workspace.ingest(table)
    return by_id(answers)


def by_http(workspace, events):
    answers = []
    with serving(workspace) as client:
        for kind, table in events:
            response = client.post("/labels" if kind == "labels" else "/score", json=records(table))
            assert response.status_code == (409 if kind == "reused" else 200), response.text
            if kind == "payments":
                answers.append(pd.DataFrame(response.json()))
    return by_id(answers)


def by_stream(workspace, events, stream):
    (inbox := workspace.layout.data / "arriving").mkdir()
    for number, (_, table) in enumerate(events):
        table.to_parquet(file := inbox / f"{number}.parquet", index=False)
        os.utime(file, (0, 1e9 + number))
    stream(workspace)
    notes = [path.read_text() for path in workspace.layout.stream.glob("rejected/*")]
    assert len(notes) == 3
    assert all("2 of its rows were not scored" in note for note in notes)
    return by_id([pd.read_parquet(workspace.layout.stream / "scores")])
