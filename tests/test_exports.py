"""Derived columns, side tables, separate labels and databases, from `init` to each route."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from support import edit, make_small, records, serving, shared

import fraudops
from fraudops import InputError
from fraudops.cli.main import main
from fraudops.detector import scoring
from fraudops.detector.detector import Detector
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry

CHANGE = pd.Timestamp("2025-02-15")
DERIVE = {"amount": "cents / 100 * rate", "prefix": "left(merchant_id, 6)", "far": "abroad = 1"}


def exported(table):
    """In cents and two currencies, with the time in parts, and a card made of two columns."""
    number, euros = table["card_id"].str[1:].astype(int), table["transaction_id"] % 2 == 0
    return table[["transaction_id", "merchant_id", "category", "channel", "abroad"]].assign(
        Date=table["time"].dt.strftime("%d.%m.%Y"),
        Time=table["time"].dt.strftime("%I:%M:%S %p"),
        holder=number // 2,
        card=number % 2,
        currency=np.where(euros, "EUR", "USD"),
        cents=table["amount"] * 100 / np.where(euros, 2, 1),
    )


def chargebacks(table):
    frauds = table[table["is_fraud"] == 1]
    return frauds[["transaction_id"]].assign(reported=frauds["time"] + pd.Timedelta("9D"))


def tiers(holders, tier, since):
    return pd.DataFrame(
        {"holder": holders, "valid_from": since, "tier": tier, "limit": 1.5, "last": "Doe"}
    )


def stored(workspace, *columns):
    roles = workspace.layout.settings().data
    return Ledger(workspace.layout.ledger).read(roles, columns or None)


def probabilities(scores):
    return pd.DataFrame(scores)["fraud_probability"].tolist()


@pytest.fixture(scope="module")
def export(tmp_path_factory, past):
    holders = exported(past)["holder"].unique()
    cards = pd.concat(
        [tiers(holders, "basic", "2024-01-01"), tiers(holders[::2], "gold", "2025-02-15")]
    )
    workspace = make_small(
        tmp_path_factory.mktemp("export") / "w",
        exported(past),
        trials=1,
        labels=chargebacks(past),
        entities=["holder+card", "merchant_id"],
        derive=DERIVE,
        join={"cards": cards, "rates": pd.DataFrame({"currency": ["EUR", "USD"], "rate": [2, 1]})},
        names={"holder+card": "card", "merchant_id": "shop"},
    )
    workspace.run()
    return workspace


@pytest.fixture
def trained(export):
    """For `copied`."""
    return export


def test_the_ledger_gives_the_clean_rows_back(export, past):
    found = stored(export)
    assert found.table["Date+Time"].tolist() == past["time"].tolist()
    assert found.table["amount"].tolist() == pytest.approx(past["amount"].tolist())
    assert (pd.factorize(found.table["holder+card"])[0] == pd.factorize(past["card_id"])[0]).all()
    assert found.labels.row.tolist() == np.flatnonzero(past["is_fraud"]).tolist()
    holder = exported(past)["holder"]
    gold = holder.isin(holder.unique()[::2]) & (past["time"] >= CHANGE)
    assert gold.any() and found.table["tier"].tolist() == np.where(gold, "gold", "basic").tolist()


def test_every_route_computes_the_columns_by_the_detectors_own_definitions(copied, future):
    import mlflow.pyfunc

    rows = exported(future[:600])
    batch = copied.score(rows)
    reasons = " ".join(batch["reasons"])
    assert "this card" in reasons and "holder+card" not in reasons and "merchant_id" not in reasons
    folder = Registry.load(copied.layout).require("champion").folder(copied.layout)
    spec = Detector.load(folder).manifest.spec
    assert {"prefix", "tier", "far"} <= {*spec.kinds} and not {"tier", "rate"} & {*spec.inputs}

    watched = copied.monitor()["evidence"]
    derive = copied.layout.settings().data.derive | {"far": "abroad * 0", "new": "cents % 100"}
    del derive["prefix"]
    data = copied.layout.settings().data.model_dump(mode="json") | {"derive": derive}
    edit(copied.layout.root / "params.yaml", data=data)
    assert copied.score(rows).equals(batch)
    assert copied.monitor()["evidence"] == watched
    model = mlflow.pyfunc.load_model(
        str(folder.parent if folder.name == "data" else folder.parents[1])
    )
    assert probabilities(model.predict(rows)) == probabilities(batch)

    sent = records(rows.assign(Date=future["time"][:600].dt.normalize()))
    with serving(copied) as client:
        answers = [client.post("/score", json=row).json() for row in sent[:50]]
        answers += client.post("/score", json=sent[50:]).json()
        assert client.post("/score", json=sent[0]).json() == answers[0]
        assert client.post("/score", json=sent[0] | {"cents": 1}).status_code == 409
        unread = client.post("/score", json=sent[0] | {"Time": "noon", "transaction_id": "x"})
        assert unread.status_code == 422 and "Date+Time" in unread.text
    assert probabilities(answers) == pytest.approx(probabilities(batch), rel=1e-6)
    assert [answer["reasons"] for answer in answers] == batch["reasons"].tolist()
    assert copied.audit(sent[0]["transaction_id"])["inputs"]["tier"] in ("basic", "gold")
    assert copied.ingest(rows)["repeated"] == len(rows)


def test_a_later_row_of_a_side_table_changes_no_earlier_score(copied, past, future):
    before, scores = stored(copied, "tier").table, copied.score(exported(past[-500:]))
    holders = exported(past)["holder"].unique()
    switch = future["time"].iloc[300]
    news = pd.concat(
        [
            tiers(holders, "basic", pd.Timestamp("2024-01-01")),
            tiers(holders, "watched", CHANGE + pd.Timedelta("1D")),
            tiers(holders, "closed", switch),
        ]
    )
    result = copied.ingest(news)
    assert (result["side_table"], result["side_rows"]) == ("cards", 2 * len(holders))
    assert copied.ingest(news)["side_rows"] == 0
    assert copied.ingest(tiers(holders, "stale", "2024-06-01"))["side_rows"] == 0
    assert stored(copied, "tier").table.equals(before)
    assert copied.score(exported(past[-500:])).equals(scores)

    later = future[future["card_id"].isin(past["card_id"])][:600]
    copied.ingest(exported(later))
    expected = np.where(later["time"] >= switch, "closed", "watched").tolist()
    assert stored(copied, "tier").table["tier"][len(past) :].tolist() == expected
    with pytest.raises(InputError, match="lacks these columns: limit"):
        copied.ingest(news.drop(columns="limit"))
    faulty = exported(later[-1:]).drop(columns="cents").merge(tiers(holders, "x", switch))
    with pytest.raises(InputError, match="lacks these columns: cents"):
        copied.ingest(faulty)


def test_chargebacks_for_unknown_payments_wait_for_them(tmp_path, past, future):
    workspace = fraudops.init(
        tmp_path,
        past.drop(columns="label_time").assign(is_fraud=past["is_fraud"] * (past.index < 5000)),
    )
    late, early = chargebacks(past[5000:]), chargebacks(future[:1000])
    result = workspace.ingest(pd.concat([late, early]).assign(reason="4837"))
    assert (result["labels"], result["unmatched"]) == (len(late), len(early))
    result = workspace.ingest(future[:1000].drop(columns=["is_fraud", "label_time"]))
    assert result["labels"] == len(early)
    labels, both = stored(workspace).labels, pd.concat([late, early])
    dated = labels[labels.known_at > 0]
    assert dated.row.tolist() == both.index.tolist() and dated.label.all()
    assert dated.known_at.tolist() == both["reported"].dt.as_unit("us").astype("int64").tolist()
    assert not (tmp_path / "data/unmatched_labels.json").exists()

    settled = past[:3][["transaction_id"]].assign(settled=past["time"] + pd.Timedelta("2D"))
    with pytest.raises(InputError, match="--labels"):
        workspace.ingest(settled)
    assert workspace.ingest(settled, labels=True)["labels"] == 3
    with pytest.raises(InputError, match="None of its"):
        workspace.ingest(
            late.assign(transaction_id=lambda t: "T" + t["transaction_id"].astype(str))
        )


def test_a_derived_label_and_id_are_stored_and_what_they_read_is_no_feature(tmp_path, past):
    table = (
        past[:3000].drop(columns=["is_fraud", "label_time"]).rename(columns={"transaction_id": "n"})
    )
    table["status"] = np.where(past["is_fraud"][:3000], "CB", "OK")
    derive = {"key": "merchant_id || '-' || n", "bad": "status = 'CB'"}
    workspace = fraudops.init(tmp_path, table[:2000], derive=derive, id="key", label="bad")
    assert workspace.layout.settings().data.ignore == ("status",)
    assert workspace.ingest(table)["transactions"] == 1000
    assert stored(workspace).labels.label.tolist() == past["is_fraud"][:3000].tolist()
    key = f"{table['merchant_id'][0]}-0"
    assert workspace.ingest(pd.DataFrame({"key": [key], "bad": 1}))["reversed"] == 1
    for change, message in (
        ({"key": "n"}, "must stay"),
        ({"x": "bad + 1"}, "known only after"),
        ({"x": "y", "y": "x"}, "x needs y needs x"),
    ):
        edit(tmp_path / "params.yaml", data={"derive": derive | change})
        with pytest.raises(InputError, match=message):
            workspace.ingest(table)


def test_a_detector_away_from_its_workspace_derives_and_takes_side_columns_as_sent(tmp_path, past):
    table = past[:4000][["category", "amount", "is_fraud"]]
    risks = pd.DataFrame({"category": table["category"].unique()}).assign(
        risk=lambda t: t.index * 0.5
    )
    workspace = make_small(
        tmp_path, table, trials=1, derive={"x": "amount * risk"}, join={"risks": risks}
    )
    workspace.run()
    detector = Detector.load(
        Registry.load(workspace.layout).require("champion").folder(workspace.layout)
    )
    alone = scoring.score(detector, table.merge(risks, how="left"), None)
    assert probabilities(alone) == probabilities(workspace.score(table))
    with pytest.raises(InputError, match="lacks these columns: risk"):
        scoring.score(detector, table, None)


def test_any_database_is_read_without_being_changed(tmp_path, past, capsys):
    url, query = (
        f"sqlite:///{tmp_path}/bank.db",
        "SELECT * FROM payments WHERE channel NOT LIKE ':x%';",
    )
    with closing(sqlite3.connect(tmp_path / "bank.db")) as db:
        past[:2000].to_sql("payments", db, index=False)
        assert main(["init", str(tmp_path / "w"), "--data", url, "--query", query]) == 0
        past[2000:2500].to_sql("payments", db, index=False, if_exists="append")
    workspace = fraudops.Workspace(tmp_path / "w")
    assert [result["transactions"] for result in workspace.ingest_inbox()] == [500]
    assert workspace.ingest(url, query=query)["transactions"] == 0
    for address, sql, message in [
        (url, "DELETE FROM payments RETURNING *", "readonly"),
        (url, "SELECT * FROM paymnets", "no such table"),
        (url, None, "needs a query"),
        (f"{url}x", query, "There is no database"),
        ("postgresql://me:4111@127.0.0.1/bank", query, "FRAUDOPS_DATABASE_PASSWORD"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            workspace.ingest(address, query=sql)
        assert "4111" not in str(refusal.value)


@pytest.mark.parametrize(
    ("file", "options", "roles", "types"),
    [
        (
            "two_headers_cp1251.csv",
            ["--encoding", "cp1251", "--header-row", "2"],
            {"time": "op_ts", "label": "target", "entities": ["client_ref", "beneficiary"]},
            {},
        ),
        (
            "two_sheets.xlsx",
            ["--sheet", "Pasado", "--derive", "bin=left(Tarjeta, 6)"],
            {"time": "Fecha+Hora", "amount": "Importe", "entities": ["Tarjeta"]},
            {"bin": "text"},
        ),
        (
            "date_in_parts.csv",
            [],
            {"time": "Year+Month+Day+Time", "entities": ["Holder+Card", "Holder"]},
            {"MCC": "text"},
        ),
        (
            "quoted_codes.csv",
            [],
            {"id": None, "label": "has_cbk", "amount": "purchase_value", "time_unit": "d"},
            {"age_band": "text", "id_01": "number"},
        ),
    ],
)
def test_each_shared_export_holds_the_clean_rows(tmp_path, capsys, file, options, roles, types):
    path, clean = shared(f"exports/{file}"), pd.read_csv(shared("exports/clean.csv"))
    assert main(["init", str(tmp_path), "--data", str(path), "--json", *options]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {role: result[role] for role in roles} == roles
    assert types.items() <= {column["name"]: column["type"] for column in result["columns"]}.items()
    workspace = fraudops.Workspace(tmp_path)
    found = stored(workspace)
    assert found.table[result["amount"]].tolist() == clean["amount"][: len(found)].tolist()
    assert found.labels.label.tolist() == clean["is_fraud"][: len(found)].tolist()
    assert workspace.ingest(path)["repeated"] == len(found)


@pytest.mark.parametrize(
    ("wait", "given", "delay"),
    [("9D", None, "7d"), ("30D", None, "30d"), ("90D", None, "39d"), ("30D", "10d", "10d")],
)
def test_the_label_delay_waits_for_slow_chargebacks(tmp_path, wait, given, delay):
    table = fraudops.simulate(3000, days=198, fraud_rate=0.04)
    late = chargebacks(table).assign(reported=table["time"] + pd.Timedelta(wait))
    payments = table.drop(columns=["is_fraud", "label_time"])
    workspace = fraudops.init(tmp_path, payments, labels=late, label_delay=given)
    assert workspace.layout.settings().data.label_delay == delay
