import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_history, call, contents, edit, history_of, make

import fraudops
from fraudops.config.settings import DAY
from fraudops.ledger.eligibility import Eligible
from fraudops.lifecycle.delivery import Delivery

LABELS = ["transaction_id", "is_fraud", "label_time"]


@pytest.fixture
def workspace(tmp_path, past):
    return make(tmp_path / "w", past)


@settings(max_examples=4)
@given(cuts=st.lists(st.integers(300, 2500), min_size=2, max_size=2), apart=st.booleans())
def test_overlapping_batches_make_the_ledger_that_one_table_would(
    tmp_path_factory, past, future, cuts, apart
):
    folder = tmp_path_factory.mktemp("batches")
    pieces, whole = make(folder / "a", past), make(folder / "b", pd.concat([past, future]))
    for batch in (future[: max(cuts)], future[min(cuts) :]):
        pieces.ingest(batch.drop(columns=LABELS[1:]) if apart else batch)
    pieces.ingest(future[LABELS])
    assert_same_history(history_of(pieces), history_of(whole))


def test_the_same_file_again_changes_nothing_whatever_its_form(workspace, future, tmp_path):
    future.assign(note="x").to_csv(tmp_path / "new.csv", index=False, sep=";")
    said = call("fraudops", "-C", workspace.layout.root, "ingest", tmp_path / "new.csv").stdout
    assert f"Added {len(future):,} transactions" in said
    assert "not kept: note" in said
    before = contents(workspace.layout.ledger)
    for again in (tmp_path / "new.csv", future[::-1], future[LABELS]):
        result = workspace.ingest(again)
        assert (result["transactions"], result["labels"]) == (0, 0)
    assert contents(workspace.layout.ledger) == before


def test_an_undated_reversal_is_known_from_now_and_a_stale_export_does_not_undo_it(workspace, past):
    row = past[past["is_fraud"] == 0].head(1).drop(columns="label_time")
    then, cleared = history_of(workspace), past[LABELS[:2]][:50]
    assert workspace.ingest(cleared)["labels"] == 0
    assert workspace.ingest(row[LABELS[:2]].assign(is_fraud=1))["reversed"] == 1
    assert workspace.ingest(row)["labels"] == workspace.ingest(cleared)["labels"] == 0
    known_by = history_of(workspace).outcomes
    assert [known_by(then.time[-1] + late)[row.index[0]] for late in (-1, 0)] == [0, 1]
    yesterday = then.time[-1] - 86_400_000_000
    assert_same_history(history_of(workspace).as_of(yesterday), then.as_of(yesterday))
    assert workspace.ingest(row[LABELS[:2]])["reversed"] == 1
    assert history_of(workspace).outcomes()[row.index[0]] == 0


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.assign(amount=t["amount"] * 100), "amount.*unit"),
        (lambda t: t.assign(channel=None), "channel.*not_be_null"),
        (lambda t: t.drop(columns="amount"), "lacks these columns: amount"),
        (lambda t: t[LABELS], "ids are not in the ledger"),
        (lambda t: t.assign(transaction_id=range(len(t))), "'time'.* differs"),
        (lambda t: t.assign(time=t["time"] + pd.Timedelta("36500D")), "in the future"),
        (lambda t: pd.concat([t, t[:1].assign(amount=9000.0)]), "'amount'.* differs"),
    ],
)
def test_a_bad_batch_is_set_aside_whole_with_its_reason(workspace, future, spoil, cause):
    before, batch = contents(workspace.layout.ledger), spoil(future[:400])
    with pytest.raises(fraudops.InputError, match=cause):
        workspace.ingest(batch)
    assert contents(workspace.layout.ledger) == before
    (kept,) = (workspace.layout.data / "rejected").iterdir()
    assert len(pd.read_csv(kept / "batch/table.csv")) == len(batch)
    assert (kept / "reason.json").exists()


def test_one_odd_row_is_no_broken_feed(workspace, future):
    assert workspace.ingest(future[:1].assign(amount=9000.0, channel=None))["transactions"] == 1


def test_stray_clocks_move_now_neither_alone_nor_in_steps(workspace, past, future):
    for step, days in enumerate((1, 20, 40, 300)):
        workspace.ingest(
            future[step : step + 1].assign(time=future["time"] + pd.Timedelta(days, "D"))
        )
        now = history_of(workspace).now(workspace.layout.settings().data)
        assert now == past["time"].max().value // 1000


def test_an_undated_chargeback_is_known_when_it_arrives(tmp_path, past, future):
    workspace = make(tmp_path, past.drop(columns="label_time"))
    workspace.ingest(future.drop(columns=LABELS[1:]))
    before = history_of(workspace)
    workspace.ingest(future[LABELS[:2]][:1].assign(is_fraud=1))
    after = history_of(workspace)
    assert_same_history(after.as_of(before.time[-1] - 1), before.as_of(before.time[-1] - 1))
    assert after.outcomes(before.time[-1])[len(past)] == 1


def test_a_fraud_looks_like_any_other_payment_until_its_late_chargeback(tmp_path, past):
    table = past.assign(label_time=past["label_time"].where(past["is_fraud"] == 1))
    late = table.index[table["label_time"] > table["time"] + pd.Timedelta("8D")]
    history = history_of(make(tmp_path, table))
    assert len(late) > 10
    assert set(history.outcomes(within=7 * DAY)[late]) == {0}
    assert set(history.outcomes()[late]) == {1}


def test_a_repeat_through_32_bit_floats_or_in_the_same_file_counts_once(workspace, past, future):
    batch = pd.concat([past[-200:], future[:300], future[:100]]).astype({"amount": "float32"})
    assert workspace.ingest(batch)["transactions"] == 300


def test_testing_a_stolen_card_is_no_broken_feed(workspace, future):
    burst = future[:1500].assign(card_id="stolen", amount=0.5, is_fraud=1)
    assert workspace.ingest(pd.concat([burst, future[1500:1700]]))["transactions"] == 1700


def test_a_faulty_rule_is_not_blamed_on_the_data_and_a_warning_does_not_block(workspace, future):
    rules, rule = workspace.layout.expectations, "- {type: expect_column_values_to_be_between, "
    rules.write_text(rule + "column: category, max_value: 3}")
    with pytest.raises(fraudops.InputError, match="rule 1 can't be evaluated"):
        workspace.ingest(future)
    assert not (workspace.layout.data / "rejected").exists()
    rules.write_text(rule + "column: amount, max_value: 3, severity: warning}")
    future.to_csv(file := workspace.layout.root / "new.csv", index=False)
    done = call("fraudops", "-C", workspace.layout.root, "ingest", file)
    assert f"Added {len(future):,} transactions" in done.stdout
    assert "warning from expectations.yaml: amount" in done.stderr


def test_look_alikes_are_new_rows_where_nothing_tells_them_apart(tmp_path, past, future):
    columns = ["category", "channel", "abroad", "is_fraud"]
    workspace = make(tmp_path, past[columns][:3000])
    assert workspace.ingest(future[columns])["transactions"] == len(future)
    assert workspace.ingest(future[columns])["transactions"] == 0


def test_rows_without_an_id_are_known_by_their_values(tmp_path, past, future):
    workspace = make(tmp_path, past.drop(columns="transaction_id"))
    new = future.drop(columns="transaction_id")
    workspace.ingest(new.drop(columns=LABELS[1:]))
    result = workspace.ingest(new[:500])
    assert (result["transactions"], result["labels"]) == (0, 500)


def test_chargebacks_alone_are_not_learnt_from_unless_the_rest_is_declared_legitimate(
    workspace, future
):
    workspace.ingest(future.drop(columns=LABELS[1:]))
    workspace.ingest(future.query("is_fraud == 1")[LABELS])
    later = slice(-len(future) + 300, None)
    assert set(Eligible(history_of(workspace)).label[later]) == {-1}
    edit(workspace.layout.root / "params.yaml", data={"unlabelled": "legitimate"})
    assert (Eligible(history_of(workspace)).label[later] == future["is_fraud"][later]).all()


def test_the_inbox_takes_labels_before_their_rows_and_leaves_unfinished_files(workspace, future):
    inbox = workspace.layout.data / "inbox"
    inbox.mkdir()
    files = {
        "labels.csv": future[LABELS],
        "broken.csv": future.drop(columns="time").assign(transaction_id="x"),
        "rows.csv": future.drop(columns=LABELS[1:]),
        "more.csv.part": future,
    }
    for age, (name, table) in enumerate(files.items()):
        table.to_csv(inbox / name, index=False)
        os.utime(inbox / name, (age, age))
    results = {result["file"]: result for result in workspace.ingest_inbox()}
    assert results["rows.csv"]["transactions"] == results["labels.csv"]["labels"] == len(future)
    assert "lacks" in results["broken.csv"]["rejected"]
    assert [path.name for path in inbox.iterdir()] == ["more.csv.part"]
    assert len(list((workspace.layout.data / "ingested").iterdir())) == 2
    assert list(workspace.layout.data.glob("rejected/*/batch/broken.csv"))


@pytest.mark.parametrize("cut", [0, 30], ids=["after a row", "within a row"])
def test_an_inbox_file_that_grows_while_it_is_read_loses_no_row(
    workspace, past, future, monkeypatch, cut
):
    (workspace.layout.data / "inbox").mkdir()
    path = workspace.layout.data / "inbox/rows.csv"
    path.write_text(future[:500].to_csv(index=False)[: -cut or None])
    os.utime(path, (0, 0))
    accept = Delivery.accept

    def accept_as_the_sender_resumes(delivery, **options):
        try:
            return accept(delivery, **options)
        finally:
            if not cut or next(turns):  # a refused file is read twice
                future.to_csv(path, index=False)

    turns = iter([False, True])
    with monkeypatch.context() as patch:
        patch.setattr(Delivery, "accept", accept_as_the_sender_resumes)
        assert ("rejected" in workspace.ingest_inbox()[0]) == bool(cut)
    os.utime(path, (0, 0))
    assert workspace.ingest_inbox()[0]["ledger_rows"] == len(past) + len(future)
    assert not path.exists()


def test_a_one_line_script_survives_validation_with_pyspark_installed(tmp_path):
    (tmp_path / "rules.yaml").write_text("- {type: expect_column_to_exist, column: a}")
    code = (
        "import pandas, pathlib; from fraudops.ledger.validation import measure;"
        "print(measure(pandas.DataFrame({'a': [1]}), pathlib.Path('rules.yaml'))[0].passed)"
    )
    assert call("python", "-c", code, cwd=tmp_path).stdout == "True\n"


def test_a_delivery_is_matched_across_the_pieces_of_a_long_ledger(past, monkeypatch, tmp_path):
    table = past[:3000].drop(columns="label_time")
    for name, ids in (("with", []), ("without", ["transaction_id"])):
        sent = table.drop(columns=ids)
        whole = fraudops.init(tmp_path / name / "whole", sent)
        parts = fraudops.init(tmp_path / name / "parts", sent[:2500])
        monkeypatch.setattr("fraudops.ledger.store._SCANNED_AT_ONCE", 700)
        assert parts.ingest(sent[1500:])["transactions"] == 500
        assert_same_history(history_of(parts), history_of(whole))
        assert parts.ingest(sent[800:801].assign(is_fraud=1))["reversed"] == 1
        assert np.flatnonzero(history_of(parts).outcomes() != history_of(whole).outcomes()) == [800]
        assert parts.erase("card_id", sent["card_id"].iloc[0])["still_in"] == []
