"""The scorer's stores hold a part of the ledger, and its answers are still batch scoring's."""

import numpy as np
import pandas as pd
import yaml
from support import edit, make_small, records

import fraudops
from fraudops.config.settings import FeatureSettings, Roles
from fraudops.features.history import HistoryFeatures
from fraudops.features.spec import FeatureSpec
from fraudops.serving.feature_store import covers
from fraudops.serving.reloader import Reloader


def test_a_payment_older_than_the_stores_gets_its_whole_history(tmp_path):
    table = fraudops.simulate(3000, days=150, seed=3, fraud_rate=0.05)
    workspace = make_small(tmp_path / "w", table, trials=1)
    edit(workspace.layout.root / "params.yaml", features={"windows": ["1d", "7d"]})
    workspace.run()
    rule = {"name": "busy", "when": "card_id.count_12d >= 2", "then": "review", "shadow": True}
    workspace.layout.rules.write_text(yaml.safe_dump([rule]))
    payments = table.drop(columns=["is_fraud", "label_time"])

    def new(rows, name, later):
        ids = name + rows["transaction_id"].astype("str")
        return rows.assign(transaction_id=ids, time=rows["time"] + pd.Timedelta(later))

    def check(scorer, rows):
        expected = workspace.score(rows)
        body = scorer.state.contract.transactions.validate_python(records(rows))
        (answers,), _ = scorer.score([body])
        served = pd.DataFrame(answers)
        np.testing.assert_allclose(*(t["fraud_probability"] for t in (served, expected)), atol=1e-9)
        for name in ("decision", "reasons", "rules"):
            assert served[name].tolist() == expected[name].tolist()

    reloader = Reloader(workspace.layout, False)
    try:
        scorer = reloader.scorer
        check(scorer, payments[500:540])  # in the ledger, and never served
        check(scorer, new(payments[500:540], "a", "1h"))
        frauds = [{"transaction_id": f"a{id}", "is_fraud": 1} for id in table["transaction_id"]]
        known = {"label_time": (table["time"].iloc[540] + pd.Timedelta("2h")).isoformat()}
        scorer.label(
            scorer.state.contract.labels.validate_python([f | known for f in frauds[500:520]])
        )
        check(scorer, new(payments[500:540], "b", "3D"))  # these see the last, and their labels
        check(scorer, new(payments[::60], "c", "1h"))  # of every age
        check(scorer, new(payments[500:540], "d", "4D"))
        check(scorer, new(payments[:2], "e", "-400D"))  # before the ledger begins
        check(
            scorer,
            new(payments[-60:], "f", "0s").assign(time=table["time"].max() + pd.Timedelta("300D")),
        )
    finally:
        reloader.stop()
    reloader = Reloader(workspace.layout, False)  # those 60 have moved the clock
    try:
        check(reloader.scorer, new(payments[-40:], "g", "1h"))
    finally:
        reloader.stop()


def test_a_rule_borrows_only_a_store_that_has_what_it_reads():
    numbers = dict.fromkeys(["t", "amount", "lat", "lon"], "number")
    spec = FeatureSpec(
        roles=Roles(label="y", time="t", amount="amount", entities=("card", "shop")),
        settings=FeatureSettings(),
        kinds=numbers | {"card": "text", "shop": "text"},
        numbers=("amount",),
        categories=(),
        dates=(),
        clock=(),
        pairs=(),
        coordinates=("lat", "lon"),
    )

    def travel(*entities):
        kept = [("travel", entity) for entity in entities]
        return HistoryFeatures(spec.keeping(lambda key: key[0] == "row" or key in kept))

    assert not covers(travel("card"), travel("shop"))
    assert covers(travel("card", "shop"), travel("shop"))
