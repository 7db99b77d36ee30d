"""Bad input or settings get one clear message and exit 2, and change nothing."""

import json

import pytest
from support import contents, edit, make

from fraudops.cli.main import main


def refused(capsys, *arguments):
    assert main([str(argument) for argument in arguments]) == 2
    captured = capsys.readouterr()
    assert not captured.out
    assert captured.err.count("fraudops: ") == 1
    return captured.err


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "is empty"),
        ("a,fraud\n", [], "no rows"),
        ("a,b\n1,2\n", [], "--label"),
        ("\n \n", [], "is empty"),
        ("4111111111111111,2,0\n4111111111111112,2,1\n", [], "one line of column names"),
        ("a,a,fraud\n1,2,0\n", [], "two columns named 'a'"),
        ("ratio,fraud\n1,0\n\n-inf,1\n", [], "'ratio', line 4, is infinite"),
        ("amount,fraud\n1,0\n2,1\nabout 3,1\n", [], "'amount', line 4, is not a number"),
        ('amount,fraud\n"1,234",0\n2,1\n', [], "init --decimal"),
        ("time,fraud\n01/02/2025,0\n03/04/2025,1\n", [], "init --date-order"),
        ("pan,fraud\n4.11111E+15,0\n4.11112E+15,1\n", [], "line 2, has lost digits"),
        ("a,fraud\n1,0\n2,0\n", [], "both frauds and legitimate"),
        ("a,fraud\n1,0\n2,1\n", ["--label", "fraut"], "Did you mean 'fraud'"),
        ("id,fraud\n1,0\n1,1\n", [], "line 3, repeats an earlier id"),
        ("a,fraud\n1,0\n2,1\n", ["--label-delay", "soon"], "not a duration"),
        ("a,fraud\n1,0\n2,1\n", ["--id", "a", "--amount", "a"], "two roles"),
        ("w,fraud\n0,0\n2,1\n", ["--weight", "w"], "weight above 0"),
        ("a,fraud\n1,0\n2,1\n", ["--colour"], "unrecognized arguments"),
    ],
)
def test_init_makes_no_folder(tmp_path, capsys, text, options, message):
    (tmp_path / "t.csv").write_text(text)
    assert message in refused(
        capsys, "init", tmp_path / "w", "--data", tmp_path / "t.csv", *options
    )
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("params.yaml", {"sead": 1}, "sead: There is no such setting"),
        ("params.yaml", {"format": 2, "novelty": 1}, "has format 2"),
        ("params.yaml", {"policy": {"review_cost": -1}}, "policy.review_cost"),
        ("params.yaml", {"pipelines": ["gbdtt"]}, "Did you mean 'gbdt'"),
        ("params.yaml", {"data": {"amount": "amout"}}, "Did you mean 'amount'"),
        ("params.yaml", {"data": {"label": "abroad"}}, "must stay is_fraud"),
        ("params.yaml", {"report": {"segment": "card_id"}}, "can't be an id"),
        ("pipelines/ann.yaml", {"resamplers": ["smoot"]}, "ann.yaml: There is no resampler"),
        ("pipelines/ann.yaml", {"space": {"epoch": 3}}, "Did you mean 'epochs'"),
    ],
)
def test_a_bad_setting_changes_nothing(copied, capsys, file, change, message):
    edit(copied.layout.root / file, **change)
    before = contents(copied.layout.root)
    assert message in refused(capsys, "-C", copied.layout.root, "run")
    assert contents(copied.layout.root) == before


def test_too_few_frauds_for_the_folds_are_counted(tmp_path, capsys):
    rows = [f"{n % 7},{int(n < 3)}" for n in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["amount,fraud", *rows]))
    make(tmp_path / "w", tmp_path / "t.csv")
    assert "3 frauds in 200 rows" in refused(capsys, "-C", tmp_path / "w", "run")


def test_scoring_needs_its_columns_and_takes_extra_ones(trained, future, tmp_path, capsys):
    rows, out = future.head(50), tmp_path / "out.csv"
    rows.drop(columns="amount").to_csv(tmp_path / "less.csv")
    message = refused(capsys, "-C", trained.layout.root, "score", tmp_path / "less.csv", "-o", out)
    assert "lacks these columns: amount" in message
    assert not out.exists()
    rows.assign(note="x").to_csv(tmp_path / "more.csv", sep=";", decimal=",")
    scores = trained.score(tmp_path / "more.csv")
    assert scores.to_numpy().tolist() == trained.score(rows).to_numpy().tolist()


def test_a_repeated_id_is_scored_each_time_and_no_rows_give_no_scores(trained, future, tmp_path):
    rows = future.head(3).assign(transaction_id=7)
    assert trained.score(rows)["transaction_id"].tolist() == ["7"] * 3
    rows.head(0).to_csv(tmp_path / "none.csv")
    assert trained.score(tmp_path / "none.csv").empty


def test_init_never_replaces_a_ledger(copied, capsys, tmp_path):
    (tmp_path / "t.csv").write_text("a,fraud\n1,0\n2,1\n")
    before = contents(copied.layout.root)
    assert "already" in refused(capsys, "init", copied.layout.root, "--data", tmp_path / "t.csv")
    assert contents(copied.layout.root) == before


def test_commands_outside_a_workspace_say_so(tmp_path, capsys):
    for command in (["run"], ["status"], ["backtest"], ["up"], ["score", "x", "-o", "y"]):
        assert "is not a workspace" in refused(capsys, "-C", tmp_path, *command)
    assert not contents(tmp_path)


def test_a_failed_expectation_names_the_column_the_rule_and_the_count(copied, past, future, capsys):
    with copied.layout.expectations.open("a") as suite:
        suite.write(
            "- {type: expect_column_values_to_be_between, column: amount, max_value: 500}\n"
        )
        suite.write("- {type: expect_column_values_to_not_be_null, column: gone}\n")
    message = refused(capsys, "-C", copied.layout.root, "run")
    count = (past["amount"] > 500).sum()
    assert f"amount: expect_column_values_to_be_between: {count} of {len(past):,} rows" in message
    assert "gone: expect_column_values_to_not_be_null: the column is missing" in message
    assert len(copied.score(future)) == len(future)


@pytest.mark.parametrize("name", ["params.yaml", "data/train/mine.csv"])
def test_init_leaves_another_projects_folder_alone(tmp_path, capsys, name):
    (tmp_path / "t.csv").write_text("a,fraud\n1,0\n2,1\n")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert "another project's" in refused(capsys, "init", tmp_path, "--data", tmp_path / "t.csv")
    assert contents(tmp_path) == before


def test_the_derived_rules_hold_for_the_table_they_came_from(tmp_path, past):
    year = 2022 + past["transaction_id"] % 3
    workspace = make(tmp_path, past.assign(year=year, tiny=year * -1e-9, day=year * 10_000 + 101))
    workspace.stage("plan")
    workspace.stage("validate")
    assert all(
        rule["passed"] for rule in json.loads((tmp_path / "data/validation.json").read_text())
    )
