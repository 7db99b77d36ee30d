import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import yaml
from mlflow.pyfunc import scoring_server
from support import call, card_number, contents, edit, make, make_small, records

import fraudops
from fraudops.lifecycle import watch
from fraudops.registry.versions import Registry, model_folder
from fraudops.tracking import markdown


def client(workspace):
    uri = workspace.status()["tracking_uri"]
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    return mlflow.MlflowClient(uri, uri)


def runs(workspace):
    tracker = client(workspace)
    return tracker.search_runs([tracker.get_experiment_by_name("fraudops").experiment_id])


def test_each_pipeline_has_a_run_with_its_trials_nested(trained):
    every = runs(trained)
    parents = {r.data.tags["pipeline"]: r for r in every if "mlflow.parentRunId" not in r.data.tags}
    lock = yaml.safe_load((trained.layout.root / "dvc.lock").read_text())
    for entry in trained.results()["leaderboard"]:
        run = parents.pop(entry["pipeline"])
        assert run.data.metrics["test_ap"] == entry["test"]["ap"]["value"]
        assert run.data.params["data_hash"] == lock["stages"]["validate"]["outs"][0]["md5"]
        nested = [r for r in every if r.data.tags.get("mlflow.parentRunId") == run.info.run_id]
        assert len(nested) == (0 if entry["pipeline"] == "blend" else 2)
        name, chosen = entry["pipeline"], trained.status()["champion"]["pipeline"]
        expected = f"version 1: {name}" if name == chosen else f"{name}, not chosen for version 1"
        assert run.info.run_name == expected
        assert run.data.params["features.sequence"] == "5"
        (data,) = run.inputs.dataset_inputs
        assert f"{data.dataset.digest}.dir" == run.data.params["data_hash"]
        for each in (run, *nested):
            seconds = each.data.metrics.get("seconds", entry["seconds"])
            assert each.info.end_time - each.info.start_time == pytest.approx(1000 * seconds, abs=2)
            assert run.info.start_time <= each.info.start_time <= run.info.end_time
        files = {artifact.path for artifact in client(trained).list_artifacts(run.info.run_id)}
        assert files == {"report.html", "curves.svg"}
    assert not parents


def test_the_champion_loads_through_mlflow_and_takes_raw_rows(copied, future):
    client(copied)
    scored = mlflow.pyfunc.load_model("models:/fraudops@champion").predict(future)
    pd.testing.assert_frame_equal(scored, copied.score(future).reset_index(drop=True))


def test_a_model_taken_out_of_its_workspace_asks_for_its_history(
    trained, future, tmp_path, monkeypatch
):
    shutil.copytree(next((trained.layout.mlruns / "detectors").iterdir()), tmp_path / "model")
    with pytest.raises(fraudops.InputError, match="FRAUDOPS_WORKSPACE"):
        mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(future)
    monkeypatch.setenv("FRAUDOPS_WORKSPACE", str(trained.layout.root))
    assert len(mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(future)) == len(future)


def test_an_interrupted_registration_is_finished_once(copied, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    edit(copied.layout.root / "params.yaml", pipelines=["gbdt"], seed=1)
    edit(copied.layout.root / "pipelines/gbdt.yaml", space={"trees": 20})
    # Once the detector is stored, and then once it is registered but not yet in MLflow.
    for step, versions in (("report.current.keep", 1), ("tracking.updates.log_results", 2)):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(f"fraudops.{step}", interrupt)
            copied.run()
        assert len(Registry.load(copied.layout).versions) == versions
        assert len(list((copied.layout.mlruns / "detectors").iterdir())) == 2
    copied.run()
    names = [run.info.run_name for run in runs(copied)]
    assert names.count("version 2: gbdt") == 1
    assert len(client(copied).search_model_versions()) == 2


def test_a_copy_leaves_the_original_alone_and_works_after_a_move(trained, copied, future, tmp_path):
    original = contents(trained.layout.root)
    edit(copied.layout.root / "params.yaml", pipelines=["gbdt"], seed=1)
    copied.run()
    assert contents(trained.layout.root) == original

    moved = fraudops.Workspace(copied.layout.root.rename(tmp_path / "moved"))
    assert moved.score(future).equals(trained.score(future))
    for alias, number in (("champion", 1), ("challenger", 2)):
        assert (
            client(moved)
            .get_model_version_by_alias("fraudops", alias)
            .source.startswith(str(moved.layout.root))
        )
        model = mlflow.pyfunc.load_model(f"models:/fraudops@{alias}")
        assert set(model.predict(future)["model_version"]) == {number}


def test_the_report_is_self_contained_and_keeps_users_text_as_text(tmp_path, past):
    name = "<script>$x^$</script>"
    assert not set("<[|*") & set(markdown.text(f"{name} [a](b) | *c*"))
    table = past.assign(**{name: past["channel"].astype("str") + "<img src=x>"})
    workspace = make(tmp_path, table.drop(columns="channel"), trials=1)
    edit(tmp_path / "params.yaml", report={"segment": name})
    workspace.run()
    page = (tmp_path / "data/evaluate/report.html").read_text()
    assert not re.search(r"<script|<img|<link|href=\"[^#]", page)
    assert "online&lt;img src=x&gt;" in page
    description = client(workspace).get_model_version("fraudops", "1").description
    assert "online&#60;img" in description
    assert "<" not in description
    for title in (
        "ROC",
        "Calibration",
        "Money against",
        "Search history",
        "Over time",
        "Confusion",
    ):
        assert title in page


def test_a_version_says_what_it_is(trained):
    version, ours = client(trained).get_model_version("fraudops", "1"), trained.status()["champion"]
    assert version.tags["status"].startswith("live since")
    assert version.tags["pipeline"] == ours["pipeline"]
    assert version.tags["test_ap"] == f"{ours['test_ap']:.3f}"
    card = Path(version.source, "MODEL_CARD.md").read_text()
    facts = (
        ours["data_hash"],
        f"pandas {pd.__version__}",
        "seed:** 0",
        "count_10m",
        "alerted in error",
    )
    assert all(fact in card for fact in facts)
    assert version.description.startswith("Status: live since")
    assert card[:2000] in version.description
    assert len(version.description) < 5000


def test_the_model_ships_the_code_that_made_it(trained):
    folder = Path(client(trained).get_model_version("fraudops", "1").source)
    (ours,) = (
        line for line in (folder / "requirements.txt").read_text().split() if "fraudops" in line
    )
    with zipfile.ZipFile(folder / ours) as wheel:
        assert wheel.read("fraudops/__init__.py") == Path(fraudops.__file__).read_bytes()
    assert f"pandas=={pd.__version__}" in (folder / "constraints.txt").read_text().split()


def test_mlflow_serves_csv_and_json_as_score_does_and_the_path_can_be_used_again(
    tmp_path, past, future
):
    def coded(table):
        serials = table["card_id"].astype("str").str[1:].astype(int)
        return table.assign(
            card_id=serials.map(lambda serial: card_number(serial, length=19)).astype("str"),
            merchant_id=table["merchant_id"].astype("str").str[1:],  # such as 000007
        )

    for _ in range(2):  # MLflow's connections to the first one's store must not linger
        shutil.rmtree(tmp_path / "w", ignore_errors=True)
        workspace = make_small(tmp_path / "w", coded(past[-6000:]), trials=1)
        workspace.run()
        assert len(runs(workspace)) == 2
    rows = coded(future[:300])
    rows.loc[rows.index[5], "card_id"] = None
    expected = workspace.score(rows).reset_index(drop=True)
    model = mlflow.pyfunc.load_model("models:/fraudops@champion")
    assert model.metadata.get_output_schema().input_names() == list(expected)
    bodies = {
        "text/csv": rows.to_csv(index=False),
        "application/json": json.dumps({"dataframe_records": records(rows)}),
    }
    for kind, body in bodies.items():
        answer = scoring_server.invocations(body, kind, model, model.metadata.get_input_schema())
        served = pd.DataFrame(json.loads(answer.response)["predictions"])
        pd.testing.assert_frame_equal(served, expected, check_dtype=False)


def test_the_signature_takes_a_side_tables_columns_from_the_workspace_or_as_sent(tmp_path, past):
    table = past[:4000][["category", "amount", "is_fraud"]]
    risks = pd.DataFrame({"category": table["category"].unique()})
    risks = risks.assign(risk=risks.index * 0.5, code=[f"{n % 4:03d}" for n in risks.index])
    workspace = make_small(tmp_path / "w", table, trials=1, join={"risks": risks})
    workspace.run()
    layout, rows = workspace.layout, table[:300].drop(columns="is_fraud")
    folder = model_folder(layout, Registry.load(layout).require("champion").digest)
    expected = workspace.score(rows)["fraud_probability"].tolist()

    def served(folder, rows):
        model = mlflow.pyfunc.load_model(str(folder))
        schema = model.metadata.get_input_schema()
        assert {"risk", "code"} <= set(schema.optional_input_names())
        answer = scoring_server.invocations(rows.to_csv(index=False), "text/csv", model, schema)
        return [row["fraud_probability"] for row in json.loads(answer.response)["predictions"]]

    assert served(folder, rows) == pytest.approx(expected)
    elsewhere = shutil.copytree(folder, tmp_path / "model")
    assert served(elsewhere, rows.merge(risks, how="left")) == pytest.approx(expected)


@pytest.fixture(scope="module")
def experimented(tmp_path_factory, trained):
    """With the experiment `short`, which has other features than the champion."""
    root = shutil.copytree(trained.layout.root, tmp_path_factory.mktemp("e") / "w", symlinks=True)
    workspace = fraudops.Workspace(root)
    edit(root / "params.yaml", pipelines=["gbdt"], features={"windows": ["1h", "1d"]})
    edit(root / "pipelines/gbdt.yaml", space={"trees": 20})
    assert workspace.run(experiment="short")["experiment"] == "short"
    return workspace


@pytest.fixture
def pair(experimented, tmp_path):
    """Version 1 is champion, and version 2 challenger."""
    root = shutil.copytree(experimented.layout.root, tmp_path / "w", symlinks=True)
    workspace = fraudops.Workspace(root)
    assert workspace.register("short")["challenger"]["version"] == 2
    return workspace


def aliases(workspace):
    found = client(workspace).get_registered_model("fraudops").aliases
    return {alias: int(number) for alias, number in found.items()}


def test_an_experiment_registers_nothing_and_is_compared_in_pairs(trained, experimented):
    registry = "mlruns/registry.json"
    root = experimented.layout.root
    assert (root / registry).read_text() == (trained.layout.root / registry).read_text()
    assert len(client(experimented).search_model_versions()) == 1
    assert (
        "The experiment short (gbdt) is not live"
        in (root / "data/evaluate/report.html").read_text()
    )

    said = call("fraudops", "-C", root, "compare", "short").stdout
    result = experimented.compare("short", 1)
    assert result["summary"] in said
    assert result["settings"]["features.windows"][0] == ["1h", "1d"]
    ap, (short,) = result["metrics"]["ap"], experimented.experiments()
    assert ap["first"] == pytest.approx(short["test_ap"])
    assert ap["second"] == pytest.approx(trained.status()["champion"]["test_ap"])
    alone = trained.results()["leaderboard"][0]["test"]["ap"]
    assert ap["difference"]["high"] - ap["difference"]["low"] < alone["high"] - alone["low"]
    (run,) = (r for r in runs(experimented) if r.info.run_name == "short against version 1")
    assert run.data.metrics["difference_ap"] == ap["difference"]["value"]
    with pytest.raises(fraudops.InputError, match="Did you mean 'short'"):
        experimented.register("shrot")
    for name in ("../up", "7", "champion", ""):
        with pytest.raises(fraudops.InputError, match="experiment's name"):
            experimented.run(experiment=name)


def test_moving_the_alias_is_a_promotion_and_moving_it_back_a_rollback(pair, future):
    tracker, report = client(pair), pair.layout.data / "evaluate/report.html"
    assert "its figures in its test" in Path(pair.monitor()["report"]).read_text()
    tracker.set_registered_model_alias("fraudops", "champion", "2")
    pair.ingest(future[:100])
    assert set(pair.score(future[100:110])["model_version"]) == {2}
    change = pair.status()["changes"][-1]
    assert (change["action"], change["previous"], change["evidence"]["challenger"]) == (
        "mlflow",
        1,
        2,
    )
    assert aliases(pair) == {"champion": 2}
    assert "Version 2 (gbdt) is live" in report.read_text()
    assert "Version 2 is live, and not checked" in (pair.layout.monitor / "report.html").read_text()
    first = tracker.get_model_version("fraudops", "1")
    assert "replaced by version 2" in first.tags["status"]
    assert (
        "is not live"
        in Path(tracker.get_run(first.run_id).info.artifact_uri, "report.html").read_text()
    )
    assert "against version 1" in tracker.get_model_version("fraudops", "2").tags["gate"]

    tracker.set_registered_model_alias("fraudops", "champion", "1")
    assert pair.monitor()["model_version"] == 1
    assert aliases(pair) == {"champion": 1, "challenger": 2}
    assert Registry.load(pair.layout).rolled_back  # so the gate leaves it be
    assert "Version 2 (gbdt) is not live" in report.read_text()


def test_a_move_that_can_not_be_taken_up_is_explained_on_the_version(pair):
    tracker = client(pair)
    second = tracker.get_model_version("fraudops", "2")
    tracker.create_model_version("fraudops", second.source)
    Path(second.source, "data/detector/gbdt/lightgbm.txt").write_text("")
    for number, why in (("2", "cut short"), ("3", "wasn't registered by the workspace")):
        tracker.set_registered_model_alias("fraudops", "champion", number)
        watch.follow_mlflow(pair.layout)
        assert pair.status()["champion"]["version"] == aliases(pair)["champion"] == 1
        assert why in tracker.get_model_version("fraudops", number).description.splitlines()[0]
    edit(pair.layout.root / "pipelines/gbdt.yaml", space={"trees": 10})
    assert pair.run()["version"] == aliases(pair)["challenger"] == 4


def test_no_fault_of_the_store_stops_the_monitor_a_promotion_or_a_rollback(pair):
    store, root = pair.layout.mlruns / "mlflow.db", pair.layout.root
    with closing(sqlite3.connect(store)) as db, db:  # as another release of MLflow left it
        db.execute("UPDATE alembic_version SET version_num = 'other'")
    assert "mlflow db upgrade" in call("fraudops", "-C", root, "promote", "--force").stderr

    whole = store.read_bytes()
    store.write_bytes(b"damaged" * 1000)
    assert pair.monitor()["model_version"] == 2
    assert pair.rollback()["champion"]["version"] == 1
    assert pair.promote(force=True)["champion"]["version"] == 2

    store.write_bytes(whole)  # its alias is only behind, which is no one's wish
    assert pair.monitor()["model_version"] == 2
    assert aliases(pair) == {"champion": 2}
    store.unlink()
    pair.rollback()
    assert aliases(pair) == {"champion": 1, "challenger": 2}
