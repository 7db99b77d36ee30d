"""A table that is read a piece at a time gives the ledger, or the refusal, that it gives whole."""

import gzip
from contextlib import contextmanager
from itertools import count, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interrupting import copy_of, cut_short
from support import assert_same_history, contents, history_of

import fraudops
from fraudops.config.settings import FileOptions
from fraudops.errors import InputError
from fraudops.ledger import index, validation
from fraudops.reading import formats, pieces

ID, LABELS = "transaction_id", ["transaction_id", "is_fraud", "label_time"]


@contextmanager
def in_pieces():
    with pytest.MonkeyPatch.context() as patch:
        sizes = {"ROWS": 700, "BYTES": 60_000, "_MOST_WHOLE": 1, "_FEWEST_SAMPLED": 400}
        for name, size in (sizes | {"_FIRST_ROWS": 200}).items():
            patch.setattr(pieces, name, size)
        patch.setattr(index, "BLOCK", 256)
        yield


@pytest.fixture(scope="module")
def table(past):
    cards = 4_000_000_000_000_000 + 1009 * pd.factorize(past["card_id"][:4000])[0]
    return past[:4000].assign(card_id=cards.astype(str))


def written(table, folder, form):
    folder.mkdir()
    if form == "parquet":
        table.to_parquet(folder / "t.parquet", row_group_size=1500)
    elif form == "folder":
        for n in range(0, len(table), 300):
            table[n : n + 300].to_csv(folder / f"{n:05d}.csv", index=False)
        return folder
    else:  # most pieces have no date that shows its order
        noted = table.assign(channel=table["channel"].astype(str) + ';\n"é"')
        options = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y %H:%M:%S", "index": False}
        text = f"An export\n{noted.to_csv(**options)}".encode(form)
        (folder / "t.csv.gz").write_bytes(gzip.compress(text, 0))
    return next(folder.iterdir())


@pytest.fixture(autouse=True)
def one_key(monkeypatch):
    monkeypatch.setenv("FRAUDOPS_CARD_KEY", "k" * 64)


@pytest.mark.parametrize("form", ["parquet", "folder", "cp1252", "utf-16"])
def test_init_and_ingest_give_the_same_ledger(table, tmp_path, form):
    first = written(table[:2400], tmp_path / "first", form)
    again = pd.concat([table[2000:], table[2500:2510]])
    second = written(again, tmp_path / "second", form)
    whole = fraudops.init(tmp_path / "whole", first)
    added = whole.ingest(second)
    with in_pieces():
        parts = fraudops.init(tmp_path / "parts", first)
        assert parts.layout.batches() > 2
        assert parts.ingest(second) == added
        assert parts.ingest(second)["transactions"] == 0
    assert (added["transactions"], added["repeated"]) == (1600, 410)
    assert parts.layout.settings() == whole.layout.settings()
    assert_same_history(history_of(parts), history_of(whole))


def test_a_file_of_labels_and_look_alikes_without_ids_span_the_pieces(table, tmp_path):
    frauds = table.loc[table["is_fraud"] == 1, [ID, "label_time"]]
    listed = pd.concat([frauds, frauds[:1].assign(**{ID: 10**9})])
    listed.to_csv(tmp_path / "chargebacks.csv", index=False)
    bare = written(table.drop(columns=LABELS[1:]), tmp_path / "bare", "parquet")
    nameless = table.drop(columns=ID)
    twins = written(pd.concat([nameless[900:], nameless[900:1100]]), tmp_path / "twins", "parquet")

    def make(folder):
        labelled = fraudops.init(folder / "a", bare, labels=tmp_path / "chargebacks.csv")
        other = fraudops.init(folder / "b", nameless[:1000])
        assert other.ingest(twins)["transactions"] == 3200
        return labelled, other

    with in_pieces():
        parts = make(tmp_path / "parts")
    for ours, theirs in zip(parts, make(tmp_path / "whole"), strict=True):
        assert_same_history(history_of(ours), history_of(theirs))
    assert (parts[0].layout.data / "unmatched_labels.json").read_text().count('"id"') == 1


@pytest.mark.parametrize("fault", ["number", "cells", "id"])
def test_a_fault_in_a_late_piece_is_named_as_ever_and_changes_nothing(table, tmp_path, fault):
    lines = table.to_csv(index=False).splitlines()
    cells = lines[3900].split(",")
    if fault == "id":
        cells[0] = lines[1100].split(",")[0]
    else:
        cells[list(table).index("amount")] = {"number": "12x", "cells": "1,2"}[fault]
    lines[3900] = ",".join(cells)
    (file := tmp_path / "t.csv").write_text("\n".join(lines))
    workspace = fraudops.init(tmp_path / "w", table[:1000])
    before = contents(workspace.layout.ledger)

    def refusals():
        for attempt in (
            lambda: fraudops.init(tmp_path / "new", file),
            lambda: workspace.ingest(file),
        ):
            with pytest.raises(InputError, match="line 3,901") as refused:
                attempt()
            yield str(refused.value).partition("\n")[0]

    with in_pieces():
        said = list(refusals())
    assert not (tmp_path / "new").exists()
    assert not list(workspace.layout.data.glob(".ledger-*"))
    assert contents(workspace.layout.ledger) == before
    assert said == list(refusals())


def test_an_ingest_that_is_killed_among_its_pieces_is_completed_by_the_next(
    table, tmp_path, monkeypatch
):
    file = written(table[1000:2800], tmp_path / "file", "parquet")
    start = fraudops.init(tmp_path / "start", table[:1000])
    whole = history_of(fraudops.init(tmp_path / "whole", table[:2800]))
    seen = set()
    for step in count(0, 2):
        workspace = copy_of(start, tmp_path / str(step))
        with in_pieces():
            killed = cut_short(monkeypatch, step, workspace.ingest, file)
            seen.add(len(history_of(workspace)))
            workspace.ingest(file)
        assert_same_history(history_of(workspace), whole)
        assert not list(workspace.layout.data.glob(".ledger-*"))
        if not killed:
            break
    assert {1000, 2800} < seen


@settings(max_examples=20)
@given(
    st.lists(st.text('a,"\n \r', max_size=6), min_size=12, max_size=12),
    st.integers(35, 70),
    st.sampled_from(["\n", "\r\n"]),
)
def test_text_may_be_cut_anywhere(cells, size, end):
    quoted = ('"{}"'.format(cell.replace('"', '""')) for cell in cells)
    lines = [
        "id,inches,note",
        *["0,1,x"] * 130,
        *(f'{n},5" wide,{c}' for n, c in enumerate(quoted)),
    ]
    text = end.join(lines).encode()
    cuts = [0, *range(800, len(text), size), len(text)]  # the first block shows the header
    blocks = (text[start:end] for start, end in pairwise(cuts))
    parts = pd.concat(formats.delimited_parts("t.csv", blocks, FileOptions()))
    ((_, whole),) = formats.read("t.csv", text, FileOptions())
    pd.testing.assert_frame_equal(parts, whole, check_index_type=False)


def test_the_quick_check_of_plain_rules_agrees_with_great_expectations(table, tmp_path):
    path = fraudops.init(tmp_path / "w", table).layout.expectations
    sound = table[:400].astype({"is_fraud": float, "abroad": float, ID: str})
    luck = np.random.default_rng(0).random(400)
    for share in (0, 0.02, 0.16, 0.6):
        bad = luck < share
        rows = sound.assign(
            amount=sound["amount"].mask(bad, 1e7),
            abroad=sound["abroad"].mask(bad),
            is_fraud=sound["is_fraud"].mask(bad, 2).mask(luck > 0.9),
            **{ID: sound[ID].mask(bad, "7")},
        )
        quick, full = (validation.measure(rows, path, quick=q) for q in (True, False))
        assert validation.outcomes(quick) == validation.outcomes(full)
        marked = validation.breaches(rows, path, ())
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("fraudops.ledger.plain_rules.marks", lambda *_: None)
            np.testing.assert_equal(marked, validation.breaches(rows, path, ()))
