"""Hiding card numbers misses none among other values, and changes nothing else."""

import os

import numpy as np
import pandas as pd
import pytest
from support import card_number, history_of, unpack, with_numbers
from test_files import workbook

import fraudops
from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import FileOptions
from fraudops.ledger.store import Ledger
from fraudops.lifecycle import card_migration
from fraudops.reading import card_files, card_numbers, pieces
from fraudops.reading.cards import Cards

VISA, PHONE = card_number(1), "14155552671"
ACCOUNTS = [card_number(n) if n % 5 < 2 else str(254_700_000_000 + n) for n in range(200)]
MADE_UP = [str(4 * 10**15 + n // 2) for n in range(200)]


@pytest.fixture
def cards():
    kinds = {"id": "text", "pan": "text", "note": "text", "risk": "number"}
    return Cards.new(None, ["pan"], 6).noting(codes=("id",)).storing(kinds)


def payments(first, last):
    n = np.arange(first, last)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(n, "h")
    return pd.DataFrame({"time": time, "amount": n % 37 + 0.5, "is_fraud": (n % 10 == 0) * 1})


@pytest.mark.parametrize(
    ("name", "values", "verdict"),
    [
        ("note", ["ok", "gift", PHONE], None),
        ("note", ["ok", "gift", "4915112345679"], None),
        ("phone", ["", "", None, PHONE], "codes"),
        ("account", ACCOUNTS, "mixed"),
        ("card_transaction_id", [9 * 10**14 + 7 * n for n in range(60)], "codes"),
        ("card_auth_ref", MADE_UP, "codes"),
        ("card_first_seen", [16 * 10**11 + n % 50 * 86_400_000 for n in range(200)], "codes"),
    ],
)
def test_a_verdict_needs_evidence(name, values, verdict):
    assert card_numbers.judge(pd.Series(values, name=name)) == verdict


def test_init_and_the_inbox_hide_cards_and_lose_nothing_else(tmp_path):
    notes = [PHONE, f"gave {VISA}", *["ok"] * 198]
    table = payments(0, 200).assign(note=notes, account=[*map(int, ACCOUNTS)], batch=MADE_UP)
    workspace = fraudops.init(tmp_path, table, categories=["batch"])
    later = card_number(999)
    workspace.ingest(payments(200, 201).assign(note="ok", account=later, batch=MADE_UP[0]))
    assert with_numbers(tmp_path, [VISA, later, *ACCOUNTS[::5]]) == []
    stored = history_of(workspace).table
    assert (stored["note"][0], stored["account"][2]) == (PHONE, ACCOUNTS[2])
    assert stored["batch"][:200].tolist() == MADE_UP

    (inbox := workspace.layout.data / "inbox").mkdir(exist_ok=True)
    ragged = table.to_csv(index=False) + "1,2,3,4,5,6,7,8\n"
    for name in (".rejected-a.csv", ".rejected-2-a.csv"):
        (inbox / "a.csv").write_text(ragged)
        os.utime(inbox / "a.csv", (0, 0))
        assert "rejected" in workspace.ingest_inbox()[0]
        assert (inbox / name).read_text() == ragged


def test_a_copy_goes_by_the_ledgers_kinds(cards):
    columns = {"note": [PHONE, PHONE, f"gave {VISA}"], "risk": [f"0,{VISA}", VISA, f"{VISA}!"]}
    hidden = card_files.hidden(pd.DataFrame(columns).assign(other=f"0,{VISA}"), cards)
    assert hidden["note"].tolist() == [PHONE, PHONE, f"gave {cards.text(VISA)}"]
    assert hidden["risk"].tolist() == [f"0,{VISA}", VISA, f"{cards.text(VISA)}!"]
    assert {*hidden["other"]} == {f"0,{VISA}"}


def test_a_workbook_is_not_copied_with_the_cards_of_another_sheet(cards, tmp_path):
    source, target, options = tmp_path / "a.xlsx", tmp_path / "b.xlsx", FileOptions(sheet="a")
    first = [["id", "risk"], ["1", 2]]
    source.write_bytes(workbook(a=first, b=[["x", "y"], [VISA, 1]]))
    assert card_files.copy(source, target, cards, options) is None
    copy = card_files.copy(source, target, cards, options, original_stays=True)
    assert list(pd.read_parquet(copy)) == first[0] and not target.exists()
    source.write_bytes(workbook(a=first, b=[["x", "y"], ["z", 1]]))
    assert card_files.copy(source, target, cards, options).read_bytes() == source.read_bytes()


def test_a_look_alike_after_a_piece_that_was_seen_is_a_new_payment(tmp_path, monkeypatch):
    workspace = fraudops.init(tmp_path / "w", payments(0, 200))
    monkeypatch.setattr(pieces, "ROWS", 100)
    grown = payments(200, 400)
    grown.iloc[100] = grown.iloc[99]
    for rows in (100, 200):
        grown[:rows].to_parquet(tmp_path / "a.parquet", index=False)
        assert workspace.ingest(tmp_path / "a.parquet")["ledger_rows"] == 200 + rows


def test_format_1_without_cards_is_migrated_only_by_a_writer(tmp_path):
    layout = fraudops.init(tmp_path, payments(0, 200)).layout
    header = read_json(path := layout.ledger / "ledger.json")
    write_json(path, old := {"format": 1, "columns": header["columns"], "roles": header["roles"]})
    workspace = fraudops.Workspace(tmp_path)
    workspace.status()
    assert read_json(path) == old
    workspace.ingest(payments(200, 210))
    assert Ledger(layout.ledger).cards.noted


def test_migration_leaves_what_a_detector_reads_as_a_number(tmp_path, monkeypatch):
    monkeypatch.setattr(fraudops.Workspace, "_migrate", lambda self: None)
    unpack("cards-format-1.tar.xz", tmp_path)
    layout = Layout(tmp_path / "workspace")
    for path in layout.mlruns.glob("detectors/**/detector.json"):
        manifest = read_json(path)
        manifest["spec"]["kinds"]["funding"] = "number"
        write_json(path, manifest)
    ragged = next(layout.data.glob("rejected/*/batch")) / "ragged.csv"
    ragged.write_text(text := f"id,card_id\n900000000000007,{VISA}\n1,2,3\n")
    card_migration.migrate(layout)
    assert Ledger(layout.ledger).cards.columns == ("card_id",)
    assert ragged.read_text() == text
