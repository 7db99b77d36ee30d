"""Full card numbers are stored nowhere, and everything works as if they were."""

import itertools
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from interrupting import copy_of, cut_short
from support import (
    card_number,
    edit,
    history_of,
    make_small,
    records,
    serving,
    unpack,
    with_card_numbers,
    with_numbers,
)
from test_faults import small_disk  # noqa: F401

import fraudops
from fraudops.cli.main import main
from fraudops.detector.detector import Detector
from fraudops.detector.scoring import score
from fraudops.distributed import messages
from fraudops.ledger.store import Ledger
from fraudops.reading import card_files, card_numbers
from fraudops.reading.cards import KEY_VARIABLE, Cards
from fraudops.registry import sharing
from fraudops.registry.versions import Registry

OUTCOME = ["is_fraud", "label_time"]
VISA, AMEX, STRAY = card_number(1), card_number(1, "378282", 15), card_number(5, "601100")
DERIVE = {"bin": "substr(card_id, 1, 6)", "pair": "card_id || merchant_id"}


def spaced(numbers, sign=" "):
    return numbers.str.replace(r"(\d{4})\B", rf"\1{sign}", regex=True)


def dressed(table):
    """Cards in their role, as integers in none, and in a free text."""
    table = with_card_numbers(table)
    funding = [int(card_number(n % 30, "378282", 15)) for n in table["transaction_id"]]
    memo = np.where(table["transaction_id"] % 500, "shop", f"paid by {STRAY}, thanks")
    return table.assign(funding=funding, memo=memo)


@pytest.fixture(scope="module")
def old(past):
    return dressed(past[-6000:])


@pytest.fixture(scope="module")
def new(future):
    return dressed(future[:400])


@pytest.fixture(scope="module")
def accounts(old):
    cards = old["card_id"].drop_duplicates()
    earlier = [card_number(n, "411111") for n in range(len(cards))]
    credit = np.arange(len(cards)) * 10.5
    return pd.DataFrame({"card_id": spaced(cards, "-"), "replaces": earlier, "credit": credit})


@pytest.fixture(scope="module")
def planted(old, new, accounts):
    columns = (old["card_id"], new["card_id"], old["funding"], accounts["replaces"], [STRAY])
    return {str(number) for column in columns for number in column}


@pytest.fixture(scope="module")
def carded(tmp_path_factory, old, accounts):
    table = old.assign(card_id=spaced(old["card_id"]))
    folder = tmp_path_factory.mktemp("carded") / "w"
    workspace = make_small(folder, table, trials=1, derive=DERIVE, join={"accounts": accounts})
    workspace.run()
    return workspace


@pytest.fixture
def own(carded, tmp_path):
    return copy_of(carded, tmp_path / "w")


@pytest.mark.parametrize(
    ("name", "values", "verdict"),
    [
        ("x", [VISA, None, "C0000042"], "cards"),
        ("x", [int(AMEX)], "cards"),
        ("x", [float(AMEX), np.nan], "cards"),
        ("time", [f"'{VISA[:4]} {VISA[4:]}'"], "cards"),
        ("x", [card_number(n, "180012", 15) for n in range(30)], "cards"),
        ("card_no", [str(10**15 + n) for n in range(30)], "cards"),  # made up
        ("x", [str(4 * 10**15 + n // 2) for n in range(60)], "cards"),
        ("order", [str(4 * 10**15 + n) for n in range(60)], "codes"),
        ("merchant", [str(4 * 10**15 + n // 2) for n in range(60)], "codes"),
        ("x", [1_700_000_000_000 + n for n in range(60)], "codes"),
        ("x", ["2025-01-31 12:00:00", "411111******1111", "12.5"], None),
    ],
)
def test_card_numbers_are_told_from_other_long_numbers(name, values, verdict):
    assert card_numbers.judge(pd.Series(values, name=name)) == verdict


def test_a_column_and_a_cell_get_the_same_token_for_any_spelling():
    cards = Cards.new(None, ["pan"], 8)
    spellings = [VISA, *spaced(pd.Series([VISA])), *spaced(pd.Series([VISA]), "-")]
    cells = [*spellings, AMEX, f"by {VISA}.", "12345678901", f"0.{VISA}", f"a{VISA}", "C1"]
    for name in ("pan", "memo"):
        tokens = cards.column(pd.Series([*cells, None], dtype="str"), name)
        assert tokens[:-1].tolist() == [cards.text(cell, name) for cell in cells]
        assert cards.column(tokens, name) is tokens
        assert tokens[:3].nunique() == 1 and tokens[4] == f"by {tokens[0]}."
        assert (tokens[0][:9], tokens[0][-5:], tokens[3][:7]) == (
            f"{VISA[:8]}_",
            f"_{VISA[-4:]}",
            f"{AMEX[:6]}_",
        )
        assert (tokens[5] == cells[5]) == (name == "memo")
        assert tokens[6:9].tolist() == cells[6:]
    assert Cards.new(None, ["pan"], 8).text(VISA) != cards.text(VISA)


def test_no_door_lets_a_number_into_a_file(own, old, new, accounts, planted, tmp_path, caplog):
    card, layout, unlabelled = new["card_id"][200:].mode()[0], own.layout, new.drop(columns=OUTCOME)
    stored = history_of(own).table
    assert Ledger(layout.ledger).cards.columns == ("card_id", "funding", "replaces")
    assert stored["bin"].tolist() == old["card_id"].str[:6].tolist()
    assert stored["card_id"].nunique() == old["card_id"].nunique() == stored["credit"].nunique()

    (inbox := layout.data / "inbox").mkdir()
    new[:50].to_csv(inbox / "a.csv.gz", index=False)
    new[50:100].astype({"card_id": "int64"}).to_parquet(inbox / "b.parquet")
    new[100:150].to_json(inbox / "c.jsonl", orient="records", lines=True, date_format="iso")
    new[150:160].assign(amount=new["card_id"] + "!").to_csv(inbox / "bad.csv", index=False)
    accounts.assign(credit=1.5).to_csv(inbox / "accounts.csv", index=False)
    (inbox / "ragged.csv").write_text(f"x,y\n1,2\n{card},2,3\n")
    (inbox / "cut.zip").write_bytes(b"PK\3\4\0" + card.encode())
    for path in inbox.iterdir():
        os.utime(path, (0, 0))
    results = own.ingest_inbox()
    assert sum(result.get("transactions", 0) for result in results) == 150
    (inbox / ".rejected-cut.zip").unlink()  # it is left to its owner
    with pytest.raises(fraudops.InputError, match="set aside"):
        own.ingest(new[160:170].assign(time="soon"))
    for archived in layout.data.glob("ingested/*"):
        result = own.ingest(archived)
        assert result["transactions"] == result["side_rows"] == 0 < result["repeated"]

    other = next(number for number in new["card_id"][200:] if number != card)
    rules = {"listed": "in_list(card_id, 'stolen')", "named": f"card_id IN ('{other}')"}
    listed = [{"name": name, "when": when, "then": "review"} for name, when in rules.items()]
    layout.rules.write_text(yaml.safe_dump(listed))
    own.lists.add("stolen", spaced(pd.Series([card])), note=f"with {STRAY}")
    assert len(own.lists.show("stolen", int(card))["entries"]) == 1
    expected = own.score(unlabelled[200:])
    assert expected["transaction_id"].tolist() == new["transaction_id"][200:].astype("str").tolist()
    for rule, number in {"listed": card, "named": other}.items():
        assert (expected["rules"] == rule).equals(new["card_id"][200:] == number)
    with serving(own) as client:
        rows = records(unlabelled[200:300].astype({"card_id": "int64"}))
        answers = pd.DataFrame(client.post("/score", json=rows).json())
        client.post("/lists/add", json={"name": "old", "values": [int(STRAY)]}).raise_for_status()
        assert with_numbers(layout.root, planted) == ["rules.yaml"]
    np.testing.assert_allclose(answers["fraud_probability"], expected["fraud_probability"][:100])
    assert answers["rules"].tolist() == expected["rules"][:100].tolist()
    own.alerts.add(unlabelled[300:])
    for words in (card, *spaced(pd.Series([card])), card[-4:]):
        assert [case["card"] for case in own.alerts.waiting(words)] == [f"•••• {card[-4:]}"]
    told = [own.audit(rows[0]["transaction_id"]), own.rules.check(), own.monitor(), results]
    (layout.root / "told.txt").write_text(str(told) + caplog.text + client.log)
    own.share()
    assert with_numbers(layout.root, planted) == ["rules.yaml"]  # which the user wrote

    token = Ledger(layout.ledger).cards.text(card)
    theirs = (history_of(own).table["card_id"] == token).sum()
    (layout.root / "told.txt").unlink()
    erased = own.erase("card_id", *spaced(pd.Series([card])))
    assert (erased["payments"], erased["list_entries"]) == (theirs, 1)
    assert [name.rpartition("/")[2] for name in erased["still_in"]] == ["ragged.csv"]  # its token
    assert theirs and own.alerts.waiting(card) == []


def test_a_copy_needs_the_key_and_a_backup_has_it(own, new, tmp_path, monkeypatch):
    expected, key = own.score(new), own.layout.card_key.read_text()
    assert own.layout.card_key.stat().st_mode & 0o077 == 0
    own.backup(tmp_path / "b")
    assert fraudops.restore(tmp_path / "b", tmp_path / "restored").score(new).equals(expected)

    sharing.publish(own.layout)
    ignored = shutil.ignore_patterns(".fraudops")
    clone = fraudops.Workspace(shutil.copytree(own.layout.root, tmp_path / "clone", ignore=ignored))
    files = filter(os.path.isfile, clone.layout.root.rglob("*"))
    assert not any(key.strip().encode() in path.read_bytes() for path in files)
    shutil.rmtree(clone.layout.ledger)
    clone.adopt()
    doors = (clone.score, clone.ingest, clone.alerts.add, lambda _: clone.lists.add("a", VISA))
    for problem in ("isn't here", "another key"):
        for door in doors:
            with pytest.raises(fraudops.InputError, match=f"{problem}.*{KEY_VARIABLE}"):
                door(new)
        monkeypatch.setenv(KEY_VARIABLE, "x" * 32)
    assert not (clone.layout.data / "rejected").exists()
    monkeypatch.setenv(KEY_VARIABLE, key)
    assert clone.score(new).equals(expected)


def test_the_key_changes_no_score(carded, old, new, accounts, tmp_path):
    other = make_small(tmp_path, old, trials=1, derive=DERIVE, join={"accounts": accounts})
    other.run()
    assert other.score(new).equals(carded.score(new))


def test_without_its_workspace_a_detector_takes_the_bin_of_any_spelling(old, new, tmp_path):
    table = old.assign(is_fraud=old["is_fraud"] & (old["card_id"] < "5"))
    workspace = make_small(
        tmp_path, table.drop(columns=["time", "label_time"]), trials=1, derive=DERIVE
    )
    workspace.run()
    detector = Detector.load(Registry.load(workspace.layout).require(1).folder(workspace.layout))
    assert "bin" in detector.manifest.spec.categories
    alone = score(detector, new.assign(card_id=spaced(new["card_id"])), None)
    assert alone["fraud_probability"].equals(workspace.score(new)["fraud_probability"])


def test_a_derived_column_or_a_rule_gets_the_true_digits_or_is_refused(own, old, tmp_path):
    derive = {"bin": "left(replace(card_id, ' ', ''), 8)", "last": "right(card_id, 4)"}
    stored = history_of(fraudops.init(tmp_path / "eight", old, derive=derive)).table
    assert stored["bin"].tolist() == old["card_id"].str[:8].tolist()
    assert stored["last"].tolist() == old["card_id"].str[-4:].tolist()
    for sql in ("substr(card_id, 7, 6)", "length(card_id)", "card_id LIKE '4929170001%'"):
        with pytest.raises(fraudops.InputError, match="digits of a card's number that are not"):
            fraudops.init(tmp_path / "more", old, derive={"part": sql})
    rule = '- {{name: a, when: "{}", then: review}}'.format
    own.layout.rules.write_text(rule("in_list(left(card_id, 6), 'since-20250101')"))
    own.rules.check()
    for when in ("card_id LIKE '49291700%'", "in_list(left(card_id, 8), 'bins')"):
        own.layout.rules.write_text(rule(when))
        with pytest.raises(fraudops.InputError, match="a reads digits"):
            own.rules.check()
    edit(own.layout.root / "params.yaml", data={"derive": DERIVE | derive})
    with pytest.raises(fraudops.InputError, match="'bin' reads digits"):
        history_of(own)


@pytest.mark.parametrize("are_cards", [True, False])
def test_long_ids_match_their_labels_and_only_cards_are_replaced(past, tmp_path, are_cards):
    ids = [card_number(n) if are_cards else str(4 * 10**15 + n) for n in range(3000)]
    table = past[:3000].assign(transaction_id=ids).drop(columns="label_time")
    labels = table[["transaction_id", "is_fraud"]]
    workspace = fraudops.init(
        tmp_path, table[:2000].drop(columns="is_fraud"), labels=labels[:2500], id="transaction_id"
    )
    assert workspace.ingest(labels[1990:], labels=True)["unmatched"] == 1000
    assert bool(with_numbers(tmp_path, ids)) != are_cards
    workspace.ingest(table[2000:].drop(columns="is_fraud"))
    history = history_of(workspace)
    assert history.outcomes().tolist() == table["is_fraud"].tolist()
    assert (history.table["transaction_id"].tolist() == ids) != are_cards


def test_a_stray_number_is_replaced_in_a_workspace_that_had_none(past, tmp_path):
    workspace = fraudops.init(tmp_path, past[:2000])
    workspace.ingest(past[2000:2002].assign(card_id=[VISA, *spaced(pd.Series([VISA]))]))
    assert with_numbers(tmp_path, [VISA]) == []
    assert history_of(workspace).table["card_id"][-2:].nunique() == 1


def test_messages_lose_their_numbers_and_keep_their_ids():
    cards = Cards.new(None, ["pan"], 6).noting(codes=("id",))
    message = json.dumps({"id": int(STRAY), "PAN": int(VISA), "amount": 1.1, "more": [AMEX]})
    fields = json.loads(messages.without_numbers(message, cards))
    assert (fields["id"], fields["PAN"], fields["amount"]) == (int(STRAY), cards.text(VISA), 1.1)
    assert AMEX not in str(fields) + messages.without_numbers(f"{{broken {AMEX}", cards)
    table = pd.DataFrame({"id": [STRAY], "amount": [1.5]})
    assert card_files.hidden(table, cards) is table


class TestFormat1:
    """The first release stored this one's numbers. Its detector has the card as a category too."""

    @pytest.fixture
    def folder(self, tmp_path, monkeypatch):
        with monkeypatch.context() as patched:
            patched.setattr(fraudops.Workspace, "_migrate", lambda self: None)
            unpack("cards-format-1.tar.xz", tmp_path)
        return tmp_path / "workspace"

    def check(self, root, beside):
        rows = pd.read_csv(beside / "rows.csv", dtype={"card_id": "str"})
        workspace = fraudops.Workspace(root)
        assert with_numbers(root, [*rows["card_id"], *rows["funding"]]) == []
        expected = pd.read_csv(beside / "scores.csv")["fraud_probability"]
        np.testing.assert_allclose(workspace.score(rows)["fraud_probability"], expected, atol=1e-7)
        return workspace, rows

    def test_it_loses_its_numbers_scores_alike_and_retrains(self, folder):
        places = with_numbers(folder, pd.read_csv(folder.parent / "rows.csv")["card_id"])
        for place in ("ledger", "decisions", "snapshot", ".dvc", "ingested", "rejected"):
            assert any(place in name for name in places)
        workspace, rows = self.check(folder, folder.parent)
        assert "_card_" in workspace.audit(rows["transaction_id"][0])["inputs"]["card_id"]
        assert workspace.ingest(rows)["transactions"] == len(rows) - 40  # those were served
        assert workspace.run()["challenger"]["version"] == 2
        assert with_numbers(folder, [*rows["card_id"], *rows["funding"]]) == []

    def test_a_kill_at_any_step_is_made_good(self, folder, monkeypatch, tmp_path):
        for step in itertools.count(0, 1 if os.environ.get("FRAUDOPS_KILLS") else 3):
            root = shutil.copytree(folder, tmp_path / str(step))
            killed = cut_short(monkeypatch, step, fraudops.Workspace, root)
            self.check(root, tmp_path)
            if not killed:
                break
        assert step > 15

    def test_a_full_disk_is_named_and_made_good(self, small_disk, folder):  # noqa: F811
        with (small_disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(small_disk).free - 20_000)
        assert main(["-C", str(folder), "status"]) == 1
        (small_disk / "filler").unlink()
        self.check(folder, folder.parent)
