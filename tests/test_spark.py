"""On a standalone cluster with two workers, beside one machine."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from routes import check_routes
from standalone import kill, standalone
from support import (
    BIN,
    assert_same_history,
    call,
    edit,
    eventually,
    free_ports,
    history_of,
    make,
    make_small,
    needs,
    records,
    serving,
    unpack,
)

import fraudops
from fraudops import InputError
from fraudops.features import matrix
from fraudops.ledger.decided import DECISIONS
from fraudops.ledger.splits import for_training
from fraudops.ledger.store import Ledger
from fraudops.tuning.dataset import Dataset

# A JVM that lives for seconds does better without its optimising compiler.
QUICK = {f"spark.{p}.extraJavaOptions": "-XX:TieredStopAtLevel=1" for p in ("driver", "executor")}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    needs(find_spec("pyspark") and shutil.which("java"), "Spark needs fraudops[spark] and Java")
    with standalone(tmp_path_factory.mktemp("spark")) as running:
        yield running


@pytest.fixture(scope="module")
def table():
    """One merchant takes two payments in five. Some rows have no merchant, and some come late."""
    table = fraudops.simulate(12_000, days=110, seed=5, fraud_rate=0.05)
    luck = np.random.default_rng(0).random((3, len(table)))
    table["merchant_id"] = table["merchant_id"].astype("str").mask(luck[0] < 0.4, "busy")
    table["merchant_id"] = table["merchant_id"].mask(luck[1] < 0.02)
    table["time"] = table["time"].dt.floor("h")
    return table.iloc[np.argsort(np.arange(len(table)) + 300 * luck[2])].reset_index(drop=True)


@pytest.fixture(scope="module")
def alone(tmp_path_factory, table):
    """Trained on one machine."""
    workspace = make(tmp_path_factory.mktemp("alone") / "w", table[:9000], trials=8)
    extra = [{"by": ["card_id", "category"], "windows": ["1d", "7d"]}]
    edit(
        workspace.layout.root / "params.yaml",
        features={"windows": ["1h", "1d", "7d", "20d"], "extra": extra},
        policy={"alert_budget": 3},
        spark={"partition_rows": 2500, "config": QUICK},
    )
    edit(workspace.layout.root / "pipelines/gbdt.yaml", space={"trees": 40})
    workspace.run()
    return workspace


@pytest.fixture
def copy(alone, tmp_path):
    bookings = shutil.ignore_patterns("decisions.db*")
    shutil.copytree(alone.layout.root, tmp_path / "a copy", symlinks=True, ignore=bookings)
    return fraudops.Workspace(tmp_path / "a copy")


def assert_same(scores, expected):
    assert 0 < (expected["decision"] != "approve").sum() < len(expected)
    scores, expected = scores.reset_index(drop=True), expected.reset_index(drop=True)
    pd.testing.assert_frame_equal(scores, expected, rtol=0, atol=1e-9)


class TestInOneSession:
    """As in a notebook, which also saves starting the executors for each test."""

    @pytest.fixture(scope="class", autouse=True)
    def engine(self, cluster, alone):
        from fraudops.distributed.cluster import Cluster

        with closing(Cluster(cluster.url, alone.layout, alone.layout.settings().spark)) as engine:
            eventually(
                lambda: len(engine.spark.sparkContext.statusTracker().getExecutorInfos()) > 2
            )
            yield engine

    def test_features_are_one_machines_and_a_busy_merchant_is_cut_up(self, engine, alone):
        from fraudops.distributed import features

        settings, ledger = alone.layout.settings(), Ledger(alone.layout.ledger)
        history, parts = ledger.history(settings.data), engine.read(ledger, settings.data)
        sample = parts.sample(settings)
        assert_same_history(sample, history)
        spec = Dataset.load(alone.layout.data / "preprocess").spec
        for rows in (np.arange(9000), np.arange(7000, 9000, 40)):
            expected = matrix.build(spec, history.table.iloc[rows], history, rows)
            built = parts.features(spec, sample, rows)
            np.testing.assert_array_equal(built.numbers, expected.numbers)

        def all_wanted(part):
            part.table[features.SLOT] = part.arrival
            return part

        computed = features.compute(spec, parts.map(all_wanted).pieces, 2500)
        sizes = computed.rdd.glom().map(lambda task: sum(len(c.slots) for c in task)).collect()
        assert sum(sizes) == 3 * 9000
        assert max(sizes) < 0.75 * (history.table["merchant_id"] == "busy").sum()

    def test_the_driver_gets_every_fraud_the_test_and_a_weighted_sample(self, engine, alone):
        settings, ledger = alone.layout.settings(), Ledger(alone.layout.ledger)
        settings = settings.model_copy(
            update={
                "split": settings.split.model_copy(update={"max_rows": 1000, "test_share": 0.1})
            }
        )
        split = partial(for_training, roles=settings.data, settings=settings.split, seed=0)
        whole, parts = ledger.history(settings.data), engine.read(ledger, settings.data)
        sample = parts.sample(settings, split)
        assert len(sample.time) < 0.55 * len(whole.time)
        assert (sample.outcomes() == 1).sum() == (whole.outcomes() == 1).sum()
        assert sample.now(settings.data) == whole.now(settings.data)

        dataset = Dataset.build(sample, split(sample), settings, parts)
        test, expected = dataset.splits.tests[0], split(whole).tests[0]
        assert (dataset.cases.weight[test.check] == 1).all()
        assert len(test.check) == pytest.approx(len(expected.check), rel=0.1)
        assert dataset.pool_weight[test.fit].sum() == pytest.approx(len(expected.fit), rel=0.1)
        rows = np.argsort(whole.arrival)[dataset.arrival]
        features = matrix.build(dataset.spec, whole.table.iloc[rows], whole, rows)
        np.testing.assert_array_equal(dataset.features.numbers, features.numbers)

    @pytest.mark.parametrize("with_id", [True, False])
    def test_scores_are_one_machines(self, cluster, alone, table, tmp_path, with_id):
        rows = table[7000:].sample(frac=1, random_state=0)  # some are in the ledger
        rows = pd.concat([rows, rows[:200]]) if with_id else rows
        rows = rows.drop(columns=[] if with_id else ["transaction_id"])
        rows[:4000].to_parquet(tmp_path / "a.parquet", index=False, row_group_size=1500)
        rows[4000:].to_csv(tmp_path / "b.csv", index=False)
        assert_same(alone.score(tmp_path, spark=cluster.url), alone.score(rows))

    def test_served_payments_are_history_before_they_reach_the_ledger(self, cluster, copy, table):
        edit(copy.layout.root / "params.yaml", policy={"alert_budget": None})
        rows = table[9600:10_600]
        unaware = copy.score(rows)
        with serving(copy) as client:
            client.post("/score", json=records(table[9000:9600])).raise_for_status()
            expected = copy.score(rows)
            assert (expected["fraud_probability"] != unaware["fraud_probability"]).any()
            assert_same(copy.score(rows, spark=cluster.url), expected)
            assert copy.layout.batches() == 1

    def test_a_payment_scored_again_gives_up_its_booking_as_on_one_machine(
        self, cluster, copy, table
    ):
        rows, root = table[9000:10_000], copy.layout.root
        first = copy.score(rows)
        # Those reviews are now plain approvals, and cheaper reviews compete for their places.
        tiny = rows["amount"].mask(first["decision"] == "review", 0.01)
        costs = {"review_cost": "CASE WHEN amount < 0.02 THEN 1000 ELSE 1 END"}
        edit(root / "params.yaml", policy=costs)
        twin = fraudops.Workspace(shutil.copytree(root, root.with_name("twin"), symlinks=True))
        again = rows.assign(amount=tiny)
        expected = twin.score(again)
        assert (expected["decision"][first["decision"] == "review"] == "approve").any()
        assert_same(copy.score(again, spark=cluster.url), expected)

    def test_an_executor_names_a_bad_cell(self, cluster, alone, table):
        rows = table[6000:].astype({"amount": object})
        rows.iloc[5000, rows.columns.get_loc("amount")] = "a lot"
        with pytest.raises(InputError, match="Column 'amount', data row 5,001"):
            alone.score(rows, spark=cluster.url)

    def test_a_backtest_is_one_machines(self, cluster, copy):
        edit(copy.layout.root / "params.yaml", search={"trials": 1}, split={"folds": 2})
        backtest = partial(copy.backtest, train="21d", folds=2)
        assert backtest(spark=cluster.url) == backtest()

    def test_several_trials_run_at_once_and_a_retraining_is_judged(self, cluster, copy, table):
        copy.ingest(table[9000:])
        spark = {"master": cluster.url, "trials_at_once": 3}
        edit(copy.layout.root / "params.yaml", search={"trials": 4}, spark=spark)
        results = copy.run()
        assert len(results["leaderboard"][0]["trials"]) == 4
        assert "mature rows that neither was trained on" in results["live"]

    def test_a_stream_equals_the_batch_across_restarts(self, cluster, copy, table):
        inbox, home = copy.layout.data / "arriving", copy.layout.stream
        rows = table[8500:].sort_values("time", kind="stable")
        twin = shutil.copytree(copy.layout.root, copy.layout.root.with_name("twin"), symlinks=True)
        inbox.mkdir()
        rows[:1200].to_csv(inbox / "day 1.csv", index=False)
        rows[1200:1500].drop(columns="amount").to_csv(inbox / "faulty.csv", index=False)
        copy.stream(cluster.url, once=True)
        rows[1200:2000].to_parquet(inbox / "2.parquet", index=False)
        os.utime(inbox / "2.parquet", (0, 1e9))  # moved here, and older than the others
        copy.stream(cluster.url, once=True)
        for commit in home.glob("checkpoint/commits/*1*"):  # a kill just before Spark noted it
            commit.unlink()
        # The sender repeats a hundred.
        rows[1900:].to_json(inbox / "3.jsonl", orient="records", lines=True, date_format="iso")
        copy.stream(cluster.url, once=True)

        scores = pd.read_parquet(home / "scores")
        assert_same(scores, fraudops.Workspace(twin).score(rows))
        alerts = [pd.read_csv(path) for path in sorted(home.glob("alerts/*"))]
        assert all(batch["expected_loss"].is_monotonic_decreasing for batch in alerts)
        raised = scores["transaction_id"][scores["decision"] != "approve"]
        assert sorted(pd.concat(alerts)["transaction_id"].astype("str")) == sorted(raised)
        (note,) = home.glob("rejected/*")
        assert "lacks these columns: amount" in json.loads(note.read_text())["reason"]

    def test_derived_and_joined_columns_are_one_machines(self, cluster, tmp_path, table):
        """Its labels are inverted, so reading them twice would show."""
        table = table.sort_values("time", kind="stable").drop(columns="label_time")
        rows = table.drop(columns=["time", "is_fraud"]).assign(
            date=table["time"].dt.normalize(),
            hour=table["time"].dt.hour,
            good=1 - table["is_fraud"],
        )
        cards = rows.drop_duplicates("card_id")[["card_id"]].assign(valid_from=rows["date"])
        workspace = make_small(
            tmp_path / "w",
            rows[:9000],
            trials=1,
            label="good",
            fraud_values=["0"],
            entities=["card_id+channel"],
            derive={"used": "amount / credit"},
            join={"cards": cards.assign(credit=100 + np.arange(len(cards)))},
        )
        edit(tmp_path / "w/params.yaml", spark={"partition_rows": 2500, "config": QUICK})
        workspace.run()
        expected = workspace.score(rows[9000:])
        assert_same(workspace.score(rows[9000:], spark=cluster.url), expected)
        (inbox := workspace.layout.data / "arriving").mkdir()
        rows[9000:].to_csv(inbox / "1.csv", index=False)
        workspace.stream(cluster.url, once=True)
        assert_same(pd.read_parquet(workspace.layout.stream / "scores"), expected)
        added = workspace.ingest(rows[9000:])
        assert (added["repeated"], added["labels"]) == (3000, 0)

    def test_a_hidden_client_is_found_and_followed_as_on_one_machine(self, cluster, tmp_path):
        rows = fraudops.simulate(16_000, days=50, seed=1, fraud_rate=0.04, hide_clients=True)
        workspace = make_small(tmp_path / "w", rows[:15_000], trials=1)
        edit(tmp_path / "w/params.yaml", spark={"partition_rows": 8000, "config": QUICK})
        assert "days_as_client" in workspace.run(spark=cluster.url)["findings"][0]
        later = rows[15_000:].drop(columns=["is_fraud", "label_time"])
        expected = workspace.score(later)
        assert expected["reasons"].str.contains("days_as_client_day").any()
        assert_same(workspace.score(later, spark=cluster.url), expected)
        (inbox := workspace.layout.data / "arriving").mkdir()
        later.to_parquet(inbox / "1.parquet", index=False)
        workspace.stream(cluster.url, once=True)
        assert_same(pd.read_parquet(workspace.layout.stream / "scores"), expected)

    def test_ingest_http_and_the_stream_give_the_same_ledger_and_scores(self, cluster, tmp_path):
        check_routes(tmp_path, partial(fraudops.Workspace.stream, spark=cluster.url, once=True))

    def test_a_stream_of_format_1_brings_its_payments_to_the_ledger(self, cluster, tmp_path):
        stored = unpack("format-1.tar.xz", tmp_path)
        stored.stream(cluster.url, once=True)
        history, scores = history_of(stored), pd.read_parquet(stored.layout.stream / "scores")
        assert len(history) == 3850
        recorded = np.array(DECISIONS)[history.decisions["decision"][3700:3800]]
        assert recorded.tolist() == scores["decision"].tolist()

    def test_a_stream_takes_json_messages_from_another_source(self, cluster, copy, table):
        (inbox := copy.layout.root / "messages").mkdir()
        rows = table[9000:9600]
        lines = rows.to_json(orient="records", lines=True, date_format="iso").splitlines()
        too_early = {"transaction_id": "early", "time": "2999-01-01T00:00:00"}
        faulty = ["{not JSON", json.dumps(json.loads(lines[0]) | too_early)]
        (inbox / "1").write_text("\n".join([*lines[:7], *faulty, *lines[7:]]))
        source = {"format": "text", "options": {"path": "messages"}}
        edit(copy.layout.root / "params.yaml", stream=source)
        expected = copy.score(rows)
        copy.stream(cluster.url, once=True)
        assert_same(pd.read_parquet(copy.layout.stream / "scores"), expected)
        kept = sorted(copy.layout.stream.glob("rejected/*.jsonl"))
        assert [path.read_text().strip() for path in kept] == faulty


def test_a_master_that_is_not_there_is_refused_at_once(cluster, alone, table, tmp_path):
    table[:10].to_csv(tmp_path / "in.csv", index=False)
    command = ["-C", alone.layout.root, "score", "in.csv", "-o", "out.csv", "--spark"]
    done = call("fraudops", *command, f"spark://127.0.0.1:{free_ports()[0]}", cwd=tmp_path, code=2)
    assert "No Spark master answers" in done.stderr
    assert not (tmp_path / "out.csv").exists()


def test_a_study_outlives_a_worker_and_gives_one_machines_detector(cluster, alone, copy):
    shutil.rmtree(copy.layout.data / "studies")
    shutil.rmtree(copy.layout.data / "train")
    command = [BIN / "fraudops", "-C", copy.layout.root, "run", "--json", "--spark", cluster.url]

    def finished():
        return len(list(copy.layout.data.glob("studies/gbdt/*/*.npy")))

    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        eventually(lambda: finished() or run.poll() is not None, 300)
        assert not (copy.layout.data / "train/gbdt/result.json").exists()
        kill(cluster.workers[0])
        results = json.loads(run.communicate(timeout=300)[0])
    (ours,), (theirs,) = results["leaderboard"], alone.results()["leaderboard"]
    assert [(t["state"], t["ap"]) for t in ours["trials"]] == [
        (t["state"], t["ap"]) for t in theirs["trials"]
    ]
    assert ours["digest"] == theirs["digest"]
