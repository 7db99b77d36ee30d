"""Compaction, freeing old outputs, backups and erasure."""

import itertools
import os
import shutil
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from dulwich import porcelain
from interrupting import copy_of, cut_short, holding
from replicas import running_postgres
from support import (
    assert_same_history,
    contents,
    edit,
    history_of,
    make_small,
    records,
    serving,
    unpack,
)
from test_faults import small_disk  # noqa: F401

import fraudops
from fraudops.cli.main import main
from fraudops.desk import store as desk
from fraudops.ledger.store import Batch, Ledger
from fraudops.lifecycle import outputs
from fraudops.registry import sharing

LABELS = ["transaction_id", "is_fraud", "label_time"]


def segments(workspace):
    return [path.name for path in sorted(workspace.layout.ledger.glob("0*"))]


@pytest.fixture(scope="module")
def cards(past):
    ids = past["card_id"].drop_duplicates()
    return pd.DataFrame({"card_id": ids, "credit": np.arange(len(ids)) * 10.5})


@pytest.fixture(scope="module")
def small(tmp_path_factory, past, cards):
    """Trained, with a side table."""
    workspace = make_small(
        tmp_path_factory.mktemp("small") / "w", past[-6000:], join={"cards": cards}
    )
    workspace.run()
    return workspace


@pytest.fixture
def own(small, tmp_path):
    return copy_of(small, tmp_path / "w")


def test_compaction_changes_nothing_that_is_read_even_by_a_ledger_opened_before(
    own, future, cards, monkeypatch, tmp_path
):
    roles, loose = own.layout.settings().data, copy_of(own, tmp_path / "loose")
    tables = []
    for n in range(6):
        rows = future[20 * n : 20 * n + 20]
        tables += [rows.drop(columns=LABELS[1:]), rows[LABELS], cards[:9].assign(credit=n + 0.5)]
    opened = []
    for table in tables:
        own.ingest(table)
        opened.append((ledger := Ledger(own.layout.ledger), ledger.history(roles)))
    monkeypatch.setattr("fraudops.ledger.compaction._FEWEST", 1000)
    for table in tables:
        loose.ingest(table)

    assert len(segments(loose)) == own.layout.batches() == 19 > 3 * len(segments(own))
    assert_same_history(history_of(own), history_of(loose))
    assert Ledger(own.layout.ledger).batches == Ledger(loose.layout.ledger).batches
    for ledger, then in opened:
        del ledger.lookups
        assert_same_history(ledger.history(roles), then)
    assert own.ingest(tables[0])["transactions"] == 0

    shutil.rmtree(own.layout.ledger / segments(own)[1])
    with pytest.raises(fraudops.FraudopsError, match="lacks batch 2"):
        history_of(own)


def test_a_ledger_of_format_1_survives_a_kill_at_each_step_of_its_first_compaction(
    monkeypatch, tmp_path
):
    stored, rows = unpack("format-1.tar.xz", tmp_path), pd.read_csv(tmp_path / "rows.csv")
    roles, folder = stored.layout.settings().data, tmp_path / "data" / "ledger"
    expected = stored.score(rows)
    stored.ingest(rows[:1])
    while stored.layout.batches() < 8:
        Ledger(stored.layout.ledger).append(Batch.empty())
    before = history_of(stored)
    for step in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        ledger = Ledger(shutil.copytree(stored.layout.ledger, folder))
        killed = cut_short(monkeypatch, step, ledger.append, Batch.empty())
        assert_same_history(Ledger(folder).history(roles), before)
        Ledger(folder).append(Batch.empty())
        assert len(list(folder.glob("0*"))) <= 3
        assert_same_history(Ledger(folder).history(roles), before)
        if not killed:
            break
    assert step > 20
    Ledger(stored.layout.ledger).append(Batch.empty())
    assert segments(stored) == ["00000001", "00000002-00000009"]
    assert stored.score(rows)["fraud_probability"].equals(expected["fraud_probability"])


def test_a_copy_adopts_batches_that_each_side_compacted_in_its_own_way(
    own, future, monkeypatch, tmp_path
):
    other = copy_of(own, tmp_path / "other")
    for workspace, batches, together in ((own, 9, 3), (other, 4, 4)):
        monkeypatch.setattr("fraudops.ledger.compaction._FEWEST", together)
        monkeypatch.setattr("fraudops.ledger.compaction._LARGEST", 20 * together)
        for n in range(batches):
            workspace.ingest(future[10 * n : 10 * n + 10])
    monkeypatch.undo()
    sharing.publish(own.layout)
    shutil.copytree(own.layout.data / "shared", other.layout.data / "shared")
    sharing.adopt(other.layout)
    assert segments(other)[1:3] == ["00000002-00000005", "00000005-00000007"]
    assert_same_history(history_of(other), history_of(own))
    monkeypatch.setattr("fraudops.ledger.compaction._FEWEST", 2)
    for workspace in (own, other):
        workspace.ingest(future[90:100])
    assert len(segments(other)) == 2
    assert_same_history(history_of(other), history_of(own))


def test_a_run_frees_the_outputs_that_no_commit_or_version_needs(own, future):
    root, cache = own.layout.root, own.layout.root / ".dvc/cache/files/md5"

    def cached():
        return {path.parent.name + path.name for path in cache.glob("*/*")}

    first = cached()
    porcelain.add(root, [root / "dvc.lock"])
    commit = porcelain.commit(
        root, b"first", author=b"A <a@example.com>", committer=b"A <a@example.com>"
    )
    porcelain.remove(root, [root / "dvc.lock"], cached=True)
    (cache / "ff").mkdir(exist_ok=True)
    (cache / "ff" / ("f" * 30 + ".dir")).write_text(f'[{{"md5": "{"f" * 32}", "relpath": "a"}}]')
    (cache / "ff" / ("f" * 30)).write_text("the user's own")
    own.ingest(future)
    own.run()
    assert first < cached()

    shutil.rmtree(root / ".git/logs", ignore_errors=True)
    (root / ".git/objects" / commit[:2].decode() / commit[2:].decode()).unlink()
    size = sum(path.stat().st_size for path in cache.glob("*/*"))
    before = contents(root / "data/resample")
    own.run()
    assert sum(path.stat().st_size for path in cache.glob("*/*")) < size
    folders = outputs._Cache(own.layout)
    kinds = Counter(folders.kinds.values())
    assert [kinds[kind] for kind in ("snapshot", "preprocess", "resample")] == [2, 1, 1]
    assert set().union(*folders.files.values(), before.values(), ["f" * 32]) <= cached()


def test_backups_under_load_hold_every_decision_answered_before_them(own, future, tmp_path):
    answered, stop = [], threading.Event()
    rows = records(future.drop(columns=LABELS[1:]))

    def load(client):
        for row in itertools.takewhile(lambda _: not stop.is_set(), rows):
            client.post("/score", json=row).raise_for_status()
            answered.append(str(row["transaction_id"]))

    own.lists.add("stolen", ["C1"])
    with serving(own) as client:
        client.post("/score", json=rows.pop(0))
        (thread := threading.Thread(target=load, args=[client])).start()
        for n in range(5):
            before = list(answered)
            assert main(["-C", str(own.layout.root), "backup", str(tmp_path / f"b{n}")]) == 0
            assert main(["-C", str(tmp_path / f"r{n}"), "restore", str(tmp_path / f"b{n}")]) == 0
            with closing(sqlite3.connect(tmp_path / f"r{n}/data/decisions.db")) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                assert {*before} <= {id for (id,) in db.execute("SELECT id FROM decisions")}
        stop.set()
        thread.join()
    assert before and (tmp_path / "b0/workspace.tar").stat().st_mode & 0o077 == 0

    restored = fraudops.Workspace(tmp_path / "r4")
    assert restored.audit(before[-1]) == own.audit(before[-1])
    assert restored.lists.show("stolen") == own.lists.show("stolen")
    assert restored.score(future[:1]).equals(own.score(future[:1]))
    shutil.rmtree(own.layout.root)
    assert restored.run()["champion"]
    assert len(history_of(restored)) > 6000 + len(before)


def test_a_log_on_postgresql_is_backed_up_erased_and_restored(own, future, tmp_path):
    sent = future.drop(columns=LABELS[1:])[:30]
    id, card = sent[["transaction_id", "card_id"]].iloc[0]
    with running_postgres() as server:
        edit(own.layout.root / "params.yaml", team={"decisions_database": server.new_database()})
        own.lists.add("stolen", [card])
        with closing(desk.connect(own.layout)) as db, db.transaction():
            db.insert("desk_alerts", [(1, str(id), card, f"card:{card}", *[None] * 8)])
        with serving(own) as client:
            client.post("/score", json=records(sent)).raise_for_status()
            own.backup(tmp_path / "b")
        decision, stolen = own.audit(id), own.lists.show("stolen")
        result = own.erase("card_id", card)
        assert (result["decisions"], result["list_entries"]) == ((sent["card_id"] == card).sum(), 1)
        own.backup(tmp_path / "after")
        assert holding(fraudops.restore(tmp_path / "after", tmp_path / "erased"), card) == []

        restored = fraudops.restore(tmp_path / "b", tmp_path / "restored")
        with pytest.raises(fraudops.InputError, match="empty database"):
            restored.audit(id)
        edit(tmp_path / "restored/params.yaml", team={"decisions_database": server.new_database()})
        assert (restored.audit(id), restored.lists.show("stolen")) == (decision, stolen)
        with closing(desk.connect(restored.layout)) as db:
            assert db.execute("SELECT card FROM desk_alerts") == [(card,)]


def test_a_damaged_backup_or_a_taken_place_is_refused(own, tmp_path):
    (own.layout.data / "mine.db").write_text("a user's own, and not SQLite")
    folder, file = tmp_path / "backup", tmp_path / "backup/workspace.tar"
    own.backup(folder)
    for target, why in ((folder, "exists"), (file, "exists"), (own.layout.root / "b", "inside")):
        with pytest.raises(fraudops.InputError, match=why):
            own.backup(target)
    with pytest.raises(fraudops.InputError, match="exists"):
        fraudops.restore(folder, own.layout.root)
    (tmp_path / "empty").mkdir()
    assert fraudops.restore(folder, tmp_path / "empty").status()["live"] == own.status()["live"]
    whole = file.read_bytes()
    for content in (whole[: len(whole) // 2], whole.replace(b"PAR1", b"PAR2", 1), b"text"):
        file.write_bytes(content)
        with pytest.raises(fraudops.InputError, match="damaged"):
            fraudops.restore(folder, tmp_path / "new")
    assert {path.name for path in tmp_path.iterdir()} == {"w", "backup", "empty"}


def test_erase_leaves_a_card_in_no_file_and_every_other_row_as_it_was(own, past, future, cards):
    card, data = future["card_id"][:300].mode()[0], own.layout.data
    own.share()
    (data / "inbox").mkdir()
    future[:100].to_csv(data / "inbox/a.csv", index=False)
    future[:200].to_csv(data / "inbox/b.csv.gz", index=False)
    future[:300].to_parquet(data / "inbox/c.parquet")
    cards.assign(credit=7.5).to_csv(data / "inbox/d.csv", index=False)
    for path in (data / "inbox").iterdir():
        os.utime(path, (0, 0))
    with pytest.raises(fraudops.InputError, match="set aside"):
        own.ingest(future.assign(amount="much"))
    own.ingest_inbox()
    own.lists.add("stolen", [card, "C1"])
    theirs = future[300:].query("card_id == @card").drop(columns=LABELS[1:])
    with serving(own) as client:
        client.post("/score", json=records(future[300:].drop(columns=LABELS[1:])[:900]))
        own.ingest(future[:1])
        before, places = history_of(own), holding(own, card)
        result = own.erase("card_id", card)
        assert holding(own, card) == result["still_in"] == []
        other = future[-1:].assign(card_id="C1").drop(columns=LABELS[1:])
        assert client.post("/score", json=records(other)).status_code == 200
    for place in (
        "ledger",
        "snapshot",
        "shared",
        "ingested",
        "rejected",
        "decisions",
        "lists",
        ".dvc",
    ):
        assert any(place in name for name in places)

    after, was = history_of(own), (before.table["card_id"] == card).to_numpy()
    after = after.where(after.arrival < len(before))
    assert result["payments"] == was.sum() > result["decisions"] > 0
    assert_same_history(after.where(~was), before.where(~was))
    assert after.table[was].drop(columns=["transaction_id", "time"]).isna().all(axis=None)
    assert len(pd.read_csv(next(data.glob("ingested/*d.csv")))) == len(cards) - 1
    with pytest.raises(fraudops.InputError, match="no decision"):
        own.audit(theirs["transaction_id"].iloc[0])

    assert own.ingest(pd.concat([past[-6000:], future[:300]]))["transactions"] == 0
    assert own.monitor()["verdict"] != "bad_data"
    own.run()
    learnt = np.load(data / "preprocess/arrival.npy")[np.load(data / "preprocess/label.npy") >= 0]
    assert not np.isin(before.arrival[was], learnt).any()
    assert holding(own, card) == []


def test_erase_by_a_derived_column_takes_its_reviews_off_the_desk(own, future):
    derive = {"holder": "'holder-' || substr(card_id, 5)"}
    edit(own.layout.root / "params.yaml", data={"derive": derive})
    own.layout.rules.write_text("- {name: all, when: amount > 0, then: review}")
    sent = future[:60].drop(columns=LABELS[1:])
    card = sent["card_id"].mode()[0]
    holder, theirs = f"holder-{card[4:]}", sent.loc[sent["card_id"] == card, "transaction_id"]
    own.alerts.add(sent)
    own.alerts.give(theirs.iloc[0], "fraud", "Ana", note="phoned Mrs Example")
    before = [case["card"] for case in own.alerts.waiting()]
    assert card in before and holding(own, "Mrs Example")

    result = own.erase("holder", holder)
    assert result["decisions"] == len(theirs) < result["payments"]
    assert [case["card"] for case in own.alerts.waiting()] == [c for c in before if c != card]
    assert own.alerts.verdicts(str(theirs.iloc[0])) == holding(own, "Mrs Example") == []
    assert holding(own, holder) == result["still_in"] == []
    assert not history_of(own).table["card_id"].eq(card).any()
    assert any("hashes of any ids" in place for place in result["beyond_reach"])


def test_erase_reaches_what_the_first_release_stored(tmp_path):
    stored = unpack("format-1.tar.xz", tmp_path)
    card = pd.read_csv(stored.layout.stream / "alerts/0000000000.csv")["card_id"][0]
    assert stored.erase("card_id", card)["still_in"] == holding(stored, card) == []
    assert len(stored.score(tmp_path / "rows.csv")) == len(pd.read_csv(tmp_path / "rows.csv"))


def test_a_full_disk_stops_no_more_than_a_compaction_an_erasure_or_a_backup(small_disk, past):  # noqa: F811
    own = fraudops.init(small_disk / "w", past[:3000])
    for first in range(3000, 10_000, 1000):
        own.ingest(past[first : first + 1000])
    with (small_disk / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(small_disk).free - 60_000)
    assert own.ingest(past[10_000:10_020])["transactions"] == 20
    assert len(segments(own)) == 9
    before, card = history_of(own), past["card_id"].iloc[0]
    assert main(["-C", str(own.layout.root), "erase", "card_id", card]) == 2  # unconfirmed
    for command in (["backup", str(small_disk / "b")], ["erase", "card_id", card, "--yes"]):
        assert main(["-C", str(own.layout.root), *command]) == 1
    assert {path.name for path in small_disk.iterdir()} == {"w", "filler"}

    (small_disk / "filler").unlink()
    assert main(["-C", str(own.layout.root), "erase", "card_id", card, "--yes"]) == 0
    assert holding(own, card) == []
    others = (before.table["card_id"] != card).to_numpy()
    assert_same_history(history_of(own).where(others), before.where(others))
    assert len(segments(own)) < 9


def test_erase_finishes_after_a_kill_and_names_what_it_must_leave(
    own, future, monkeypatch, tmp_path
):
    card = future["card_id"][:300].mode()[0]
    own.ingest(future[:300])
    (own.layout.root / "notes.txt").write_text(f"Ask about {card}.")
    for name in ("resample", "preprocess", "../mlruns", "../.dvc/cache"):  # fewer steps
        shutil.rmtree(own.layout.data / name)
    whole = copy_of(own, tmp_path / "whole")
    assert whole.erase("card_id", card)["still_in"] == ["notes.txt"]
    for step in itertools.count():
        cut = copy_of(own, tmp_path / str(step))
        killed = cut_short(monkeypatch, step, cut.erase, "card_id", card)
        assert cut.erase("card_id", card)["still_in"] == ["notes.txt"]
        assert_same_history(history_of(cut), history_of(whole))
        assert (
            Ledger(cut.layout.ledger).erased.tolist() == Ledger(whole.layout.ledger).erased.tolist()
        )
        if not killed:
            break
    assert step > 15

    before = contents(own.layout.ledger)
    for column, value, why in (("channel", "in_store", "--force"), ("amount", 1, "numbers")):
        with pytest.raises(fraudops.InputError, match=why):
            own.erase(column, value)
    assert own.erase("card_id", "nobody")["payments"] == 0
    assert contents(own.layout.ledger) == before
