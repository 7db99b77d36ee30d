"""`reproduce`, the papers' recipes, and their parts in other combinations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import contents, edit, make

from fraudops.cli.main import main
from fraudops.config.layout import Layout
from fraudops.papers.design import Paper
from fraudops.tuning import recipes

ROOT = Layout(Path(__file__).parents[1])
PIPELINES = sorted(path.stem for path in ROOT.root.glob("pipelines/*.yaml"))


def noise(rows=900, informative=0.0):
    rng = np.random.default_rng(0)
    fraud = (rng.random(rows) < 0.15).astype(int)
    table = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    table["c"] += informative * fraud
    return table.assign(is_fraud=fraud)


def with_paper(folder, table, rows, protocol=(), **recipe):
    workspace = make(folder, table)
    metrics = ["accuracy", "recall", "roc_auc", "features"]
    paper = {"title": "A <title>", "data": "none", "seeds": 2, "recipe": recipe}
    paper |= {"protocol": dict(protocol), "tables": {"t": {"title": "T", "metrics": metrics}}}
    paper["tables"]["t"]["rows"] = rows
    (folder / "pipelines/mine.yaml").write_text(json.dumps({"model": "knn", "paper": paper}))
    return workspace


@pytest.mark.parametrize("name", PIPELINES)
def test_every_recipe_and_every_row_of_its_paper_is_valid(name):
    recipe = ROOT.recipe(name)
    recipes.check(name, recipe)
    assert recipe.starts == list(recipe.start)
    if recipe.paper:
        paper = Paper.load(ROOT, name)
        for table in paper.chosen(["all"]).values():
            for row in table.rows.values():
                method = paper.method(name, table, row, trials=2)
                assert method.recipe.trials == (2 if method.recipe.searches else 1)


def test_a_leak_shows_under_the_papers_protocol_and_only_there(tmp_path):
    rows = {"after": {}, "before": {"protocol": {"prepare_first": True}}}
    recipe = {"resamplers": ["oversample"], "ratio": 1.0, "space": {"neighbours": 1}}
    workspace = with_paper(tmp_path, noise(), rows, {"folds": 3}, **recipe)
    before = contents(tmp_path)
    result = workspace.reproduce("mine")["tables"]["t"]["rows"]

    def auc(row, column):
        return result[row][column]["metrics"]["roc_auc"]

    # The labels are noise. Only copies of test frauds among the training rows can beat a coin.
    assert auc("before", "paper_protocol")["low"] > 0.85
    for honest in (auc("after", "paper_protocol"), auc("before", "leak_free")):
        assert honest["low"] < 0.5 < honest["high"]
    assert len(set(auc("after", "paper_protocol")["by_seed"])) == 2
    assert result["after"]["paper_protocol"]["test_rows"] == 900

    written = {
        path.relative_to(tmp_path) for path, _ in contents(tmp_path).items() - before.items()
    }
    assert written == {Path("data/reproduce/mine", name) for name in ("curves.html", "alerts.csv")}
    assert workspace.status()["champion"] is None


def test_a_model_with_two_distinct_scores_still_raises_alerts(tmp_path):
    workspace = with_paper(tmp_path, noise(informative=5), {"one": {}}, space={"neighbours": 1})
    row = workspace.reproduce("mine")["tables"]["t"]["rows"]["one"]
    assert row["leak_free"]["metrics"]["recall"]["value"] > 0.8


def test_the_command_prints_three_columns_and_ranks_the_alerts(tmp_path, capsys):
    rows = {"swarm": {"published": {"accuracy": 0.9876}}, "broken": {"protocol": {"folds": 999}}}
    space = {"neighbours": {"low": 1, "high": 40}}
    recipe = {"sampler": "pelican", "objective": "f1", "selector": "garra_rufa", "space": space}
    table = noise(informative=3)
    with_paper(tmp_path, table, rows, {"balanced_rows": 200, "prepare_first": True}, **recipe)
    assert main(["-C", str(tmp_path), "reproduce", "mine", "--trials", "5"]) == 0
    shown = capsys.readouterr().out
    assert "60 / 30" in shown  # 30% of the balanced rows
    assert "broken failed" in shown
    accuracy = next(line for line in shown.splitlines() if "0.9876" in line).split()
    assert accuracy[3] == "±"
    assert min(float(accuracy[2]), float(accuracy[7])) > 0.85

    alerts = pd.read_csv(tmp_path / "data/reproduce/mine/alerts.csv")
    assert alerts["score"].is_monotonic_decreasing
    assert list(table["is_fraud"][alerts["row"] - 1]) == list(alerts["was_fraud"])
    curves = (tmp_path / "data/reproduce/mine/curves.html").read_text()
    assert curves.count("<svg") == 4  # ROC and precision-recall, under each protocol
    assert "A &lt;title&gt;" in curves


def test_deep_features_are_cross_validated_on_every_row(tmp_path):
    # Over 30 columns, which shares the compiled loop of the other tests of this network.
    table = noise(500, 4).join(
        pd.DataFrame(np.random.default_rng(1).random((500, 26))).add_prefix("x")
    )
    space = {"head": "medium_knn", "epochs": 10, "learning_rate": 0.03}
    protocol = {"deep_features": True, "folds": 5}
    workspace = with_paper(tmp_path, table, {"knn": {}}, protocol, model="text2img", space=space)
    row = workspace.reproduce("mine", seeds=1)["tables"]["t"]["rows"]["knn"]
    assert row["paper_protocol"]["test_rows"] == 500
    assert row["paper_protocol"]["metrics"]["features"]["value"] == 2
    assert row["leak_free"]["metrics"]["features"]["value"] == 32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gbdt"], "gbdt.yaml has no `paper` section. These have: ann, "),
        (["tp_ert", "--tables", "model"], "Did you mean 'models'?"),
        (["ann", "--seeds", "0"], "must be at least 1"),
    ],
)
def test_a_bad_request_is_refused_before_any_data_is_read(arguments, message, capsys):
    assert main(["-C", str(ROOT.root), "reproduce", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_papers_parts_combine_in_a_pipeline_that_registers_and_scores(tmp_path):
    table = noise(informative=3)
    workspace = make(tmp_path, table, ["svm"], trials=4)
    parts = {"scaler": "robust", "selector": "garra_rufa", "sampler": "particle_swarm"}
    edit(tmp_path / "pipelines/svm.yaml", resamplers=["smote"], objective="mcc", **parts)
    assert workspace.run()["leaderboard"][0]["test"]["ap"]["value"] > 0.8
    encoder = json.loads((tmp_path / "data/train/svm/member/member.json").read_text())["encoder"]
    assert 2 in encoder["selected"]

    dropped = table.columns[list(set(range(6)) - set(encoder["selected"]))]
    scores = [
        workspace.score(changed)["fraud_probability"]
        for changed in (table, table.assign(**dict.fromkeys(dropped, 9.0)), table.assign(c=0.0))
    ]
    assert len(dropped)
    assert scores[0].equals(scores[1])
    assert not scores[0].equals(scores[2])
