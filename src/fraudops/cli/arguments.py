"""The commands and their options."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from fraudops.cli import desk, init, rules
from fraudops.errors import InputError

# What `COMMAND --help` adds to the command's one line.
_DESCRIPTIONS = {
    "init": "Each role is a column's name. Those that you don't give are inferred and printed.",
    "run": "Only stages that are out of date run. The first detector becomes champion, and a "
    "later one is the challenger until it proves better or you promote it.",
    "compare": "Each is an experiment's name, a version's number, champion or challenger. Both "
    "are judged on the test rows that they share, with the costs in params.yaml.",
    "register": "The gate then judges it like any other. It doesn't change params.yaml.",
    "share": "Then run `dvc push`, and commit. The remote will hold card data.",
    "adopt": "Run it after `dvc pull`. If each side has what the other lacks, nothing changes.",
    "backup": "The scorer and the stream may go on. The backup holds card data.",
    "restore": "The workspace is made in the folder that -C names, or in this one, which must be "
    "new or empty. Every file is checked against its checksum.",
    "erase": "It can't be undone. It ends with a search of the workspace, and names what is left.",
    "score": "Writes the id, fraud_probability, decision, model_version, an alert's reasons "
    "and the decision's cause. It adds nothing to the ledger.",
    "ingest": "For a late label, the id and the label are enough; for a chargeback, the id and "
    "its date. A file goes in whole or not at all, and ingesting it again changes nothing.",
    "monitor": "The verdict is ok, drift, degraded or bad_data, and the exit code is 0 for each. "
    "A summary goes to stderr, and a report to data/monitor/report.html.",
    "promote": "A running scorer takes it up within seconds.",
    "rollback": "The one that leaves becomes the challenger, and only `promote` brings it back.",
    "rules": "They are in rules.yaml. A running scorer takes up an edit within a second.",
    "list": "A rule reads it with in_list(card_id, 'NAME'). A change counts from the next payment.",
    "limits": "It uses rows that the champion wasn't trained on, and writes a chart.",
    "replay": "Each week of the ledger costs a training run. No detector is registered.",
    "backtest": "Each test window gets models fitted on what was known before it. It needs a time "
    "column, and changes nothing in the workspace.",
    "reproduce": "It registers nothing, and writes under data/reproduce/.",
    "serve": "POST /score takes a transaction or a list, and /docs describes the API. Each "
    "decision is recorded for `audit`. Ctrl-C stops it.",
    "audit": "It shows the inputs, the reasons, the detector's version and the data's hash.",
    "desk": "Each verdict becomes a label, which a running scorer takes up. Ctrl-C stops it.",
    "alerts": "There is one case for each card, the greatest expected loss first. `add` decides "
    "a file's payments as the scorer would, and queues the reviews.",
    "up": "The flows then run on the schedules in params.yaml. Everything listens on 127.0.0.1, "
    "and Ctrl-C stops it.",
    "simulate": "The same seed gives the same table. Its fraud is more regular than real fraud.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parser() -> argparse.ArgumentParser:
    """The parser of every command.

    An option that isn't given is left out of its result, so that each default stands once, in the
    Python API.
    """
    top = _Parser(
        prog="fraudops",
        description="Train, register and run card-fraud detectors.",
        epilog="Begin with init, run and score. `fraudops COMMAND --help` says more about each.",
    )
    where: dict[str, Any] = {"dest": "workspace", "metavar": "DIR"}
    where["help"] = "the workspace (default: the current folder)"
    top.add_argument("-C", default=".", **where)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, reports: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose} {_DESCRIPTIONS.get(name, '')}",
            argument_default=argparse.SUPPRESS,
        )
        sub.add_argument("-C", **where)
        if reports:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        return sub

    def training(sub: argparse.ArgumentParser, default: str = "those in params.yaml") -> None:
        sub.add_argument(
            "--pipelines", metavar="A,B", help=f"names from pipelines/ (default: {default})"
        )
        sub.add_argument("--budget", metavar="120s", help="bound the time (default: count trials)")

    def on_spark(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--spark", metavar="MASTER", help="such as spark://host:7077, or off")

    init.add_options(command("init", "Make a workspace from a table of labelled transactions."))

    run = command("run", "Validate, tune every pipeline, evaluate and register the best.")
    training(run)
    on_spark(run)
    run.add_argument(
        "--experiment", metavar="NAME", help="keep the result under this name, and register nothing"
    )

    command("experiments", "List what `run --experiment` and `dvc exp run` have kept.")
    compare = command("compare", "Compare two experiments or versions on the same rows.")
    compare.add_argument("first", metavar="A", help="an experiment or a version")
    compare.add_argument("second", metavar="B", nargs="?", help="another (default: champion)")
    register = command("register", "Make an experiment's detector the challenger.")
    register.add_argument("experiment", metavar="NAME", help="as in `fraudops experiments`")

    command("share", "Copy the ledger and the registry to data/shared, for a DVC remote.")
    command("adopt", "Take from data/shared what this workspace lacks.")

    backup = command("backup", "Write the workspace to a folder.")
    backup.add_argument("folder", metavar="DIR", help="a new folder, outside the workspace")
    restore = command("restore", "Make a workspace from a backup.", reports=False)
    restore.add_argument("folder", metavar="DIR", help="what `backup` wrote")
    erase = command("erase", "Remove a customer from every copy in the workspace.")
    erase.add_argument("column", metavar="COLUMN", help="the one that names them, such as card_id")
    erase.add_argument("values", metavar="VALUE", nargs="+", help="theirs, in that column")
    erase.add_argument("--yes", action="store_true", help="confirm it; without this, it refuses")
    erase.add_argument("--force", action="store_true", help="even if it is much of the ledger")

    score = command("score", "Score a file: one row out per row in.", reports=False)
    score.add_argument(
        "data", metavar="FILE", help="transactions, labelled or not; or a database URL"
    )
    init.add_reading_options(score)
    score.add_argument("-o", dest="out", required=True, type=Path, help="CSV or Parquet")
    score.add_argument("--model", help="champion (the default), challenger or a version")
    on_spark(score)

    stream = command("stream", "Score transactions as they arrive, on Spark.", reports=False)
    stream.add_argument("--once", action="store_true", help="stop when no more are waiting")
    on_spark(stream)

    command("status", "Show the champion, the challenger, the data's version and the last verdict.")

    ingest = command("ingest", "Add transactions, labels, decisions or a side table's rows.")
    ingest.add_argument("data", metavar="FILE", help="a file, folder, pattern or database URL")
    ingest.add_argument("--labels", action="store_true", help="it lists chargebacks, by id")
    init.add_reading_options(ingest)

    monitor = command("monitor", "Give a verdict on the champion, as JSON.")
    monitor.add_argument("--retrain", action="store_true", help="and retrain, if that is due")
    training(monitor)

    promote = command("promote", "Make the challenger the champion.")
    promote.add_argument("--force", action="store_true", help="even if it is clearly worse")
    command("rollback", "Restore the previous champion.")

    rules.add_rules_options(command("rules", "Check, backtest or suggest rules."))
    rules.add_list_options(command("list", "Add to, remove from or show a list that rules read."))
    command("limits", "Show what each limit on reviews and on declines would give.")

    replay = command("replay", "Compare never, weekly and triggered retraining over the ledger.")
    replay.add_argument("--start", metavar="DATE", help="the first day (default: two fifths in)")
    training(replay, "the first in params.yaml")

    backtest = command("backtest", "Retrain and test over rolling windows of the ledger.")
    backtest.add_argument("--train", metavar="7d", help="the length of a training window")
    backtest.add_argument("--test", metavar="7d", help="the length of a test window")
    backtest.add_argument("--folds", type=int, metavar="4", help="how many test windows")
    backtest.add_argument(
        "--first-test", metavar="DATE", help="where tests begin (default: as late as labels allow)"
    )
    training(backtest)
    on_spark(backtest)
    backtest.add_argument(
        "--baseline", metavar="COLUMN", help="your current scores, higher for fraud"
    )
    backtest.add_argument(
        "--k", type=int, metavar="100", help="cards checked in a day, for card precision"
    )
    backtest.add_argument(
        "--fpr", type=float, metavar="0.005", help="the false-positive rate for recall"
    )
    backtest.add_argument(
        "--keep-known-cards", action="store_true", help="also test cards with a known fraud"
    )

    reproduce = command("reproduce", "Measure a paper's protocol beside the leak-free one.")
    reproduce.add_argument(
        "pipeline", metavar="PIPELINE", help="one whose recipe has a `paper` section"
    )
    reproduce.add_argument("--trials", type=int, metavar="N", help="in each search")
    reproduce.add_argument("--seeds", type=int, metavar="N", help="how often to repeat it")
    reproduce.add_argument("--tables", metavar="A,B", help="which of the paper's comparisons")

    serve = command("serve", "Score transactions over HTTP.", reports=False)
    serve.add_argument("--port", type=int, metavar="8000", help="0 takes any free port")
    serve.add_argument("--host", metavar="127.0.0.1", help="any other needs FRAUDOPS_API_KEY")
    serve.add_argument("--shadow", action="store_true", help="record the challenger's scores too")

    audit = command("audit", "Show a past decision of the HTTP scorer or the stream.")
    audit.add_argument("id", metavar="ID", help="the transaction's id, or the decision_id")

    desk.add_desk_options(command("desk", "Serve the investigators' pages.", reports=False))
    desk.add_alerts_options(command("alerts", "Show the waiting reviews, or give a verdict."))

    up = command("up", "Start Prefect, the deployments, MLflow and the desk.", reports=False)
    up.add_argument("--prefect-port", type=int, metavar="4200", help="for Prefect's UI and API")
    up.add_argument("--mlflow-port", type=int, metavar="5000", help="for MLflow's UI and API")
    up.add_argument("--desk-port", type=int, metavar="N", help="(default: 8100, or any free one)")

    simulate = command("simulate", "Write simulated card transactions.", reports=False)
    simulate.add_argument("-o", dest="out", required=True, type=Path, help="CSV or Parquet")
    simulate.add_argument("--rows", type=int, metavar="100000", help="how many transactions")
    simulate.add_argument("--days", type=int, metavar="120", help="how many days they span")
    simulate.add_argument("--seed", type=int, metavar="0", help="of the random numbers")
    simulate.add_argument(
        "--fraud-rate", type=float, metavar="0.01", help="roughly the share of fraud"
    )
    simulate.add_argument(
        "--drift", metavar="KIND", help="what changes: amount, category, fraud_rate or pattern"
    )
    simulate.add_argument(
        "--drift-day", type=int, metavar="N", help="when (default: two thirds in)"
    )

    stage = command("stage", "Run one stage. dvc.yaml calls this.", reports=False)
    stage.add_argument("name", help="as in dvc.yaml")
    stage.add_argument("pipeline", nargs="*", default=[], help="for resample and train")
    return top
