"""The commands and their options."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from fraudops.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parser() -> argparse.ArgumentParser:
    """An option that isn't given is left out, so that defaults stand once, in the Python API."""
    top = _Parser(prog="fraudops", description="Train, register and run card-fraud detectors.")
    top.add_argument("-C", dest="workspace", default=".", metavar="DIR", help="the workspace")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, reports: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
        )
        if reports:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        return sub

    def training(sub: argparse.ArgumentParser, default: str = "those in params.yaml") -> None:
        sub.add_argument("--pipelines", metavar="A,B", help=f"default: {default}")
        sub.add_argument("--budget", metavar="120s", help="bound the whole run's time")

    def on_spark(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--spark", metavar="MASTER", help="such as spark://host:7077, or off")

    init = command("init", "Make a workspace from a table of labelled transactions.")
    init.add_argument("folder", metavar="DIR")
    init.add_argument("--data", required=True, metavar="FILE", help="a file, folder or pattern")
    for role, meaning in {
        "label": "1 for fraud, 0 for legitimate",
        "id": "the transaction's id",
        "time": "when it happened",
        "amount": "the money at stake",
        "label-time": "when its label became known",
        "weight": "how many real transactions the row stands for",
    }.items():
        init.add_argument(f"--{role}", metavar="C", help=meaning)
    init.add_argument(
        "--time-unit", choices=["ns", "us", "ms", "s", "h", "d"], help="if times are numbers"
    )
    init.add_argument("--date-order", choices=["day_first", "month_first"])
    init.add_argument("--decimal", choices=["point", "comma"], help="if 1,234 is ambiguous")
    init.add_argument("--label-delay", metavar="7d", help="how long labels take to be known")
    many: dict[str, Any] = {"action": "append", "metavar": "C"}
    init.add_argument("--entity", dest="entities", help="a card, then a merchant, ...", **many)
    init.add_argument("--ignore", help="never a feature", **many)

    run = command("run", "Validate, tune every pipeline, evaluate and register the best.")
    training(run)
    on_spark(run)

    score = command("score", "Score a file: one row out per row in.", reports=False)
    score.add_argument("data", metavar="FILE", type=Path)
    score.add_argument("-o", dest="out", required=True, type=Path, help="CSV or Parquet")
    score.add_argument("--model", help="champion (the default), challenger or a version")
    on_spark(score)

    stream = command("stream", "Score transactions as they arrive, on Spark.", reports=False)
    stream.add_argument("--once", action="store_true", help="stop when no more are waiting")
    on_spark(stream)

    command("status", "Show the champion, the challenger, the data's version and the last verdict.")

    ingest = command("ingest", "Add new transactions, new labels or both to the ledger.")
    ingest.add_argument("data", metavar="FILE", type=Path)

    monitor = command("monitor", "Give a verdict on the champion, as JSON.")
    monitor.add_argument("--retrain", action="store_true", help="and retrain, if that is due")
    monitor.set_defaults(json=True)
    training(monitor)

    promote = command("promote", "Make the challenger the champion.")
    promote.add_argument("--force", action="store_true", help="even if it is clearly worse")
    command("rollback", "Restore the previous champion.")

    replay = command("replay", "Compare never, weekly and triggered retraining over the ledger.")
    replay.add_argument("--start", metavar="DATE", help="default: two fifths in")
    training(replay, "the first in params.yaml")

    backtest = command("backtest", "Retrain and test over rolling windows of the ledger.")
    backtest.add_argument("--train", metavar="7d", help="the length of a training window")
    backtest.add_argument("--test", metavar="7d", help="the length of a test window")
    backtest.add_argument("--folds", type=int, metavar="4", help="how many test windows")
    backtest.add_argument("--first-test", metavar="DATE", help="default: as late as labels allow")
    training(backtest)
    on_spark(backtest)
    backtest.add_argument("--baseline", metavar="C", help="a column of your current scores")
    backtest.add_argument("--k", type=int, metavar="100", help="cards checked in a day")
    backtest.add_argument("--fpr", type=float, metavar="0.005", help="report recall at this rate")
    backtest.add_argument(
        "--keep-known-cards", action="store_true", help="also test cards with a known fraud"
    )

    reproduce = command("reproduce", "Measure a paper's protocol beside the leak-free one.")
    reproduce.add_argument("pipeline", metavar="PIPELINE")
    reproduce.add_argument("--trials", type=int, metavar="N", help="in each search")
    reproduce.add_argument("--seeds", type=int, metavar="N", help="how often to repeat it")
    reproduce.add_argument("--tables", metavar="A,B", help="which of the paper's comparisons")

    serve = command("serve", "Score transactions over HTTP.", reports=False)
    serve.add_argument("--port", type=int, metavar="8000")
    serve.add_argument("--host", metavar="127.0.0.1", help="any other needs FRAUDOPS_API_KEY")
    serve.add_argument("--shadow", action="store_true", help="record the challenger's scores too")

    audit = command("audit", "Show a past decision of the HTTP scorer.")
    audit.add_argument("id", metavar="ID")

    up = command("up", "Start Prefect's server, the deployments and MLflow's UI.", reports=False)
    up.add_argument("--prefect-port", type=int, metavar="4200")
    up.add_argument("--mlflow-port", type=int, metavar="5000")

    simulate = command("simulate", "Write simulated card transactions.", reports=False)
    simulate.add_argument("-o", dest="out", required=True, type=Path, help="CSV or Parquet")
    simulate.add_argument("--rows", type=int, metavar="100000")
    simulate.add_argument("--days", type=int, metavar="120")
    simulate.add_argument("--seed", type=int, metavar="0")
    simulate.add_argument("--fraud-rate", type=float, metavar="0.01")
    simulate.add_argument("--drift", help="amount, category, fraud_rate or pattern")
    simulate.add_argument("--drift-day", type=int, metavar="N", help="default: two thirds in")

    stage = command("stage", "Run one stage. dvc.yaml calls this.", reports=False)
    stage.add_argument("name")
    stage.add_argument("pipeline", nargs="*", default=[])
    return top
