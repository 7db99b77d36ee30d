"""Reading from a real PostgreSQL, as the scheduled flow does."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy
from support import contents, edit, free_ports, history_of, needs

import fraudops
from fraudops import InputError
from fraudops.ledger.store import Ledger

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
PASSWORD = "p@ss/word-of-this-test"
QUERY = "SELECT * FROM payments WHERE channel::text NOT LIKE 'x%' -- all of them"


@pytest.fixture(scope="module")
def server():
    """Its address. PostgreSQL refuses to run as root."""
    needs(POSTGRES, "PostgreSQL is not installed")
    (port,), user = free_ports(1), {"user": "postgres"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as home:

        def run(program, *arguments):
            command = [POSTGRES / program, "-D", "db", *arguments]
            subprocess.run(command, cwd=home, check=True, stdout=subprocess.DEVNULL, **user)

        Path(home, "password").write_text(PASSWORD)
        if user:
            shutil.chown(home, "postgres")
        run(
            "initdb",
            "--no-sync",
            "-E",
            "UTF8",
            "-U",
            "bank",
            "--pwfile=password",
            "--auth=scram-sha-256",
        )
        run("pg_ctl", "start", "-o", f"-F -h 127.0.0.1 -p {port} -k '' -c timezone=Asia/Tokyo")
        try:
            yield f"postgresql://bank@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def bank(server, monkeypatch):
    monkeypatch.setenv("FRAUDOPS_DATABASE_PASSWORD", PASSWORD)
    url = sqlalchemy.make_url(server).set(drivername="postgresql+psycopg2", password=PASSWORD)
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("DROP TABLE IF EXISTS payments, chargebacks")
        yield connection


def insert(bank, table, stamped=True):
    """With zones, decimals, and card numbers that a float would round."""
    cards = table["card_id"].str[1:].astype("int64") + 4_000_000_000_000_000_001
    rows = table.drop(columns="label_time").assign(
        time=table["time"].dt.tz_localize("UTC"), card_id=cards
    )
    rows = rows.assign(updated_at=rows["time"]) if stamped else rows
    types = {"amount": sqlalchemy.Numeric(12, 2)}
    rows.to_sql("payments", bank, index=False, if_exists="append", dtype=types)
    return cards


def test_each_reading_takes_what_is_new_and_nothing_twice(server, bank, tmp_path, past):
    cards = insert(bank, past[:3000])
    workspace = fraudops.init(tmp_path, server, query=QUERY)
    table, token = history_of(workspace).table, Ledger(workspace.layout.ledger).cards.text
    assert table["card_id"].tolist() == [token(str(card), "card_id") for card in cards]
    assert table["card_id"].str.contains("_card_").all()
    assert table[["time", "amount"]].equals(past[["time", "amount"]][:3000])
    assert "updated_at" not in table

    insert(bank, past[3000:4000])
    (first,), (second,) = workspace.ingest_inbox(), workspace.ingest_inbox()
    assert (first["transactions"], second["transactions"], second["ledger_rows"]) == (1000, 0, 4000)
    assert 0 < second["repeated"] < 400
    bank.exec_driver_sql(
        "UPDATE payments SET is_fraud = 1, updated_at = '2025-06-01' WHERE transaction_id = 0"
    )
    assert workspace.ingest_inbox()[0]["reversed"] == 1
    assert not any(PASSWORD.encode() in path.read_bytes() for path in contents(tmp_path))


def test_without_a_stamp_late_rows_and_chargebacks_still_arrive(server, bank, tmp_path, past):
    insert(bank, past[100:3000], stamped=False)
    workspace = fraudops.init(tmp_path, server, query=QUERY)
    late = past[100:3000].query("is_fraud == 0")[:2][["transaction_id"]]
    late.assign(reported=pd.Timestamp("2025-03-01"))[:0].to_sql("chargebacks", bank, index=False)
    queries = [{"url": server, "query": q} for q in ("SELECT * FROM chargebacks", QUERY)]
    edit(tmp_path / "params.yaml", databases=queries)
    assert [added["labels"] for added in workspace.ingest_inbox()] == [0, 0]
    insert(bank, past[:100], stamped=False)
    late.assign(reported=pd.Timestamp("2025-03-01")).to_sql(
        "chargebacks", bank, index=False, if_exists="append"
    )
    charged, paid = workspace.ingest_inbox()
    assert (charged["reversed"], paid["transactions"], paid["reversed"]) == (2, 100, 0)


def test_a_query_changes_nothing_and_a_failure_names_its_cause(
    server, bank, tmp_path, past, monkeypatch
):
    insert(bank, past[:1000])
    workspace = fraudops.init(tmp_path, server, query=QUERY)
    for query in ("DELETE FROM payments RETURNING *", "SELECT (card_id || 'x')::int FROM payments"):
        with pytest.raises(InputError) as refusal:
            workspace.ingest(server, query=query)
        assert "40000" not in str(refusal.value)
    assert bank.exec_driver_sql("SELECT count(*) FROM payments").scalar() == 1000
    monkeypatch.delenv("FRAUDOPS_DATABASE_PASSWORD")
    assert "FRAUDOPS_DATABASE_PASSWORD" in workspace.ingest_inbox()[0]["rejected"]
