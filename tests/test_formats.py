"""What a release stored, every later one opens. Never remake a fixture: add one for a new format.

Each archive holds a workspace of simulated data, written by the release that introduced its format.
It has two detectors, the first a blend of `tp_ert` and `ann`; a promotion and a rollback; reversed
labels; 100 streamed payments; and 450 served ones, of which 50 haven't reached the ledger. Beside
it are the scorer's answers, some rows, and the scores that each detector gave those.
"""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BIN, call, edit, history_of, records, serving, unpack

import fraudops
from fraudops.ledger.decided import DECISIONS


@pytest.fixture(
    params=sorted(Path(__file__).with_name("fixtures").glob("format-*")), ids=lambda p: p.name
)
def stored(request, tmp_path):
    return unpack(request.param.name, tmp_path)


def test_it_gives_the_same_probabilities_serves_and_retrains(stored, tmp_path):
    expected = pd.read_csv(tmp_path / "scores.csv")["fraud_probability"]
    scores = pd.concat([stored.score(tmp_path / "rows.csv", version) for version in (1, 2)])
    np.testing.assert_allclose(scores["fraud_probability"], expected, atol=1e-7)
    assert [c["action"] for c in stored.status()["changes"]] == ["first", "promote", "rollback"]
    assert stored.audit(3849)["model_version"] == 1

    rows, answered = pd.read_csv(tmp_path / "rows.csv"), pd.read_csv(tmp_path / "served.csv")
    assert stored.ingest(rows[:150])["ledger_rows"] == 3850
    history = history_of(stored)
    recorded = history.decisions["decision"][answered["transaction_id"]]
    assert np.array(DECISIONS)[recorded].tolist() == answered["decision"].tolist()
    with serving(stored) as client:
        served = pd.DataFrame(client.post("/score", json=records(rows[149:])).json())
    assert served["fraud_probability"][0] == pytest.approx(answered["fraud_probability"].iloc[-1])
    np.testing.assert_allclose(
        served["fraud_probability"][1:], expected[150 : len(rows)], atol=1e-7
    )

    assert stored.monitor()["model_version"] == 1
    assert stored.run("gbdt")["challenger"]["version"] == 3
    again = stored.score(tmp_path / "rows.csv", 1)["fraud_probability"]
    np.testing.assert_allclose(again, expected[: len(rows)], atol=1e-7)


def test_its_own_flows_and_stages_still_run(stored):
    root = stored.layout.root
    edit(root / "params.yaml", pipelines=["gbdt"], search={"trials": 1})
    call("dvc", "repro", cwd=root, env={"PATH": f"{BIN}:{os.defpath}"})  # the environment is active
    assert stored.status()["challenger"]["version"] == 3
    flows = "import monitor; monitor.train(); monitor.monitor()"
    said = call("python", "-c", flows, cwd=root / "flows").stderr
    assert "gbdt: validation AP" in said
    assert "Verdict: " in said


@pytest.mark.parametrize(
    "part",
    [
        "params.yaml",
        "data/ledger/ledger.json",
        "data/decisions.db",
        "mlruns/registry.json",
        "mlruns/detectors/*/data/detector/detector.json",
    ],
)
def test_a_later_format_is_refused_by_name(stored, tmp_path, part):
    for path in stored.layout.root.glob(part):
        if path.suffix == ".yaml":
            edit(path, format=99, new=1)
        elif path.suffix == ".json":
            path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99, "new": 1}))
        else:
            with closing(sqlite3.connect(path)) as db:
                db.execute("PRAGMA user_version = 99")
    with pytest.raises(fraudops.InputError, match=r"has format 99.*Upgrade"):
        stored.score(tmp_path / "rows.csv")
        stored.audit(3849)
