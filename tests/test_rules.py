"""Rules, lists and limits, through the doors that people use."""

import json
import subprocess

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml
from support import BIN, call, edit, eventually, give_rules, records, serving

import fraudops

LABELS = ["is_fraud", "label_time"]
ANSWER = ["decision", "cause", "rules", "policy_version"]


def write(workspace, *rules):
    names = ("name", "when", "then", "shadow")
    workspace.layout.rules.write_text(
        yaml.safe_dump([dict(zip(names, r, strict=False)) for r in rules])
    )


def command(workspace, *arguments, **options):
    return call("fraudops", "-C", workspace.layout.root, *arguments, **options)


def test_the_first_live_rule_decides_and_one_in_shadow_is_only_named(copied, future):
    before = copied.score(future)
    write(
        copied,
        ("watched", "amount > 10", "decline", True),
        ("fuel", "category = 'fuel'", "approve"),
        ("large", "amount > 100", "decline"),
    )
    after, fuel = copied.score(future), future["category"] == "fuel"
    large = (future["amount"] > 100) & ~fuel
    assert set(after[fuel]["cause"] + after[fuel]["decision"]) == {"rule:fuelapprove"}
    assert set(after[large]["cause"] + after[large]["decision"]) == {"rule:largedecline"}
    assert after["decision"][~fuel & ~large].equals(before["decision"][~fuel & ~large])
    assert set(after["rules"][large]) == {"watched (shadow); large"}
    assert after["policy_version"].iloc[0] != before["policy_version"].iloc[0]


def test_a_rule_reads_a_window_that_the_champion_lacks_and_a_missing_column_is_null(
    copied, past, future
):
    write(
        copied,
        ("pace", "card_id.count_3h >= 2", "review"),
        ("odd", "transaction_id = '1'", "decline"),
    )
    both = pd.concat([past, future]).set_index("time").groupby("card_id", observed=True)
    earlier = (
        both.rolling("3h")["transaction_id"].agg(["count", "max"]).set_index("max")["count"] - 1
    )
    fired = copied.score(future.drop(columns="transaction_id"))["rules"] == "pace"
    assert fired.sum() > 20
    assert fired.tolist() == (earlier[future["transaction_id"]] >= 2).tolist()


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("amuont > 5", "Did you mean 'amount'"),
        ("card_id.cuont_1h > 5", "Did you mean 'card_id.count_1h'"),
        ("is_fraud = 1", "no column 'is_fraud'"),
        ("amount + 5", "must be a condition"),
        ("in_list(card_id, category)", "single quotes"),
    ],
)
def test_a_bad_rule_is_refused_by_name(copied, future, when, cause):
    write(copied, ("mine", when, "review"))
    for verb in (copied.rules.check, lambda: copied.score(future)):
        with pytest.raises(fraudops.InputError, match=f"(?s)rules.yaml: mine.*{cause}"):
            verb()


def test_batch_http_and_pyfunc_agree_and_the_ledger_and_audit_name_the_rule(copied, future):
    give_rules(copied, future)
    rows = future[:1800].drop(columns=LABELS)
    expected = copied.score(rows)[ANSWER].reset_index(drop=True)
    assert {"rule:stolen", "rule:trusted", "rule:again"} <= set(expected["cause"])
    model = mlflow.pyfunc.load_model(str(next(copied.layout.mlruns.glob("detectors/*"))))
    pd.testing.assert_frame_equal(model.predict(rows)[ANSWER], expected)
    with serving(copied) as client:
        bodies = [*records(rows[:100]), records(rows[100:900]), records(rows[900:])]
        answers = [client.post("/score", json=body).json() for body in bodies]
        metrics = client.get("/metrics").text
    served = pd.DataFrame([*answers[:100], *answers[100], *answers[101]])
    pd.testing.assert_frame_equal(served[ANSWER], expected)
    stolen = served.query("cause == 'rule:stolen'")
    assert f'decisions_total{{cause="rule:stolen",decision="decline"}} {len(stolen)}.0' in metrics
    audit = copied.audit(stolen["transaction_id"].iloc[0])
    assert (audit["cause"], audit["policy"]["rules"][0]["name"]) == ("rule:stolen", "stolen")
    week = served[(rows["time"] > rows["time"].max() - pd.Timedelta("7D")).to_numpy()]
    assert (
        copied.monitor()["decided"]["by_rule"]["trusted"] == (week["cause"] == "rule:trusted").sum()
    )


def test_a_running_scorer_follows_edits_and_lists_and_survives_a_bad_edit(copied, future):
    row = records(future[:1].drop(columns=LABELS))[0] | {"amount": 3}
    ids = iter(range(10**6, 10**7))
    write(copied, ("stolen", "in_list(card_id, 'stolen')", "decline"))
    with serving(copied) as client:

        def cause(**changes):
            return client.post(
                "/score", json=row | {"transaction_id": next(ids), **changes}
            ).json()["cause"]

        assert cause() == "model"
        command(copied, "list", "add", "stolen", row["card_id"], "--note", "[red]by phone")
        assert cause() == cause(time="2025-03-20T00:00:00") == "rule:stolen"  # a late one too
        shown = client.post("/lists/show", json={"name": "stolen"}).json()
        assert shown["entries"][0]["note"] == "[red]by phone"
        client.post("/lists/remove", json={"name": "stolen", "values": [row["card_id"]]})
        assert cause() == "model"
        client.post(
            "/lists/add", json={"name": "stolen", "values": [row["card_id"]], "until": "1d"}
        )
        assert (cause(), cause(time="2025-04-20T00:00:00")) == ("rule:stolen", "model")
        assert client.post("/lists/add", json={"name": "a b", "values": ["x"]}).status_code == 422

        write(copied, ("tiny", "amount < 4", "review"))
        eventually(lambda: cause() == "rule:tiny")
        write(copied, ("tiny", "amount <", "review"))
        eventually(lambda: client.get("/health").json()["status"] == "stale")
        assert cause() == "rule:tiny"
    assert "The earlier rules stay in force" in client.log


def test_a_list_changes_nothing_in_a_backtest_of_the_days_before_it(copied, past, future):
    write(copied, ("stolen", "in_list(card_id, 'stolen')", "decline", True))
    cards = future["card_id"].value_counts().index[:5]
    before = copied.rules.backtest()
    lines = "\ufeff" + "".join(f"{card}\r\n" for card in cards)
    add = [BIN / "fraudops", "-C", copied.layout.root, "list", "add", "stolen", "-"]
    subprocess.run(add, input=lines.encode(), check=True)
    assert copied.rules.backtest() == before
    assert set(copied.score(past[-2000:])["rules"]) == {""}
    copied.ingest(future)
    copied.lists.remove("stolen", cards)
    mature = future[
        future["label_time"].clip(future["time"] + pd.Timedelta("7D")) <= future["time"].max()
    ]
    assert copied.rules.backtest()["rules"][0]["fired"] == mature["card_id"].isin(cards).sum() > 0


def test_a_suggested_rule_pays_and_a_backtest_tells_it_from_one_that_loses(copied, decayed):
    copied.ingest(decayed)
    text = command(copied, "rules", "suggest").stdout.partition("rules.yaml:")[2]
    assert "category = 'restaurant'" in yaml.safe_load(text)[0]["when"]
    copied.layout.rules.write_text(text + "- {name: fuel, when: category = 'fuel', then: decline}")
    result = json.loads(command(copied, "rules", "backtest", "--json").stdout)
    good, bad = result["rules"][0], result["rules"][-1]
    assert (good["verdict"], bad["verdict"]) == ("pays", "loses")
    assert 0 < good["gain"]["low"] < good["gain"]["value"] < good["gain"]["high"]
    assert bad["false_declines"]["value"] > 0.8 * bad["fired"]
    notes = [note for note in copied.monitor()["notes"] if "no longer pays" in note]
    assert [note.split()[2] for note in notes] == ["fuel"]


def test_nothing_is_suggested_where_nothing_has_changed_and_limits_trade_money(copied, future):
    copied.ingest(future)
    assert copied.rules.suggest()["rules"] == []
    assert "alert_budget" in command(copied, "limits").stdout
    points = pd.DataFrame(copied.limits()["points"])
    assert points["current"].tolist() == [True] + [False] * (len(points) - 1)
    limited = points.dropna(subset="alert_budget")
    assert (limited["reviews_a_day"] <= 1.1 * limited["alert_budget"]).all()
    assert limited["saved_a_day"].min() < 0.9 * points["saved_a_day"][0]
    assert set(points.query("decline_limit == 0")["declines_a_day"]) == {0}
    assert "Money saved" in (copied.layout.monitor / "limits.svg").read_text()


def test_the_example_rule_stops_card_testing(copied, future):
    rules = copied.layout.rules
    rules.write_text(rules.read_text().replace("shadow: true", "shadow: false"))
    burst = pd.concat([future[:1].drop(columns=LABELS)] * 2000, ignore_index=True)
    burst = burst.assign(transaction_id=burst.index + 10**6, amount=1.0)
    burst["time"] += pd.to_timedelta(burst.index * 20, "s")
    assert (copied.score(burst)["decision"] == "approve").sum() <= 8


def test_costs_by_segment_decide_train_and_give_the_expected_saving(copied, future, tmp_path):
    costs = {
        "review_cost": "CASE WHEN channel = 'online' THEN 1000000 ELSE 2 END",
        "exploration": 0,
    }
    edit(copied.layout.root / "params.yaml", policy=costs)
    future.to_csv(tmp_path / "in.csv", index=False)
    said = command(copied, "score", tmp_path / "in.csv", "-o", tmp_path / "out.csv").stderr
    scored = pd.read_csv(tmp_path / "out.csv").set_axis(future.index)
    reviewed = scored["decision"] == "review"
    assert set(future["channel"][reviewed]) == {"in_store"}
    expected = scored["fraud_probability"] * (future["amount"] + 15) - 2
    np.testing.assert_allclose(scored["expected_saving"][reviewed], expected[reviewed])
    assert f"expected to save {scored['expected_saving'].sum():,.0f}" in said
    before = copied.results()["leaderboard"][0]["test"]["reviews"]
    assert copied.run()["leaderboard"][0]["test"]["reviews"] != before
