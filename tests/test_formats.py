"""What a release stored, every later one opens. Never remake a fixture: add one for a new format.

Each archive holds a workspace of simulated data, written by the release that introduced its format.
It has two detectors, the first a blend of `tp_ert` and `ann`; a promotion and a rollback; reversed
labels; 100 streamed payments; and 450 served ones, of which 50 haven't reached the ledger. Beside
it are the scorer's answers, some rows, and the scores that each detector gave those.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from support import edit

import fraudops


@pytest.fixture(
    params=sorted(Path(__file__).with_name("fixtures").glob("format-*")), ids=lambda p: p.name
)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return fraudops.Workspace(tmp_path / "workspace")


def test_it_gives_the_same_scores_and_carries_on(stored, tmp_path):
    expected = pd.read_csv(tmp_path / "scores.csv", dtype={"transaction_id": "str"}).fillna("")
    scores = pd.concat([stored.score(tmp_path / "rows.csv", version) for version in (1, 2)])
    pd.testing.assert_frame_equal(scores.reset_index(drop=True), expected, atol=1e-7)
    assert [c["action"] for c in stored.status()["changes"]] == ["first", "promote", "rollback"]
    assert stored.audit(3849)["model_version"] == 1
    assert stored.ingest(tmp_path / "rows.csv")["ledger_rows"] == 4200
    assert stored.monitor()["model_version"] == 1
    assert stored.run("gbdt")["challenger"]["version"] == 3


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
