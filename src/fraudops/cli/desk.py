"""`fraudops desk` and `alerts`: their options, and their results for a person to read."""

import argparse
import getpass
from typing import Any

from fraudops import api
from fraudops.cli import init
from fraudops.cli.terminal import Result, print_table, printable
from fraudops.errors import InputError

_SHOWN = 50  # cases
_VERDICTS = ("fraud", "legitimate", "unsure")
_OPTIONS = {
    "show": {"most"},
    "add": {"query", "encoding", "header_row", "sheet"},
    "undo": {"by"},
    **{verdict: {"by", "note", "list"} for verdict in _VERDICTS},
}


def add_desk_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, metavar="8100", help="0 takes any free port")
    parser.add_argument("--host", metavar="127.0.0.1", help="any other needs the next two")
    parser.add_argument("--proxy", metavar="ADDRESS", help="of the proxy that signs people in")
    parser.add_argument("--user-header", metavar="NAME", help="in which that proxy names them")


def add_alerts_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=list(_OPTIONS), default="show")
    parser.add_argument(
        "subject",
        metavar="ID|FILE",
        nargs="?",
        default=None,
        help="a payment's id; for show, also a card; for add, payments to decide",
    )
    parser.add_argument("--most", type=int, metavar="N", help="cases to show")
    parser.add_argument("--by", metavar="NAME", help="the investigator (default: your login)")
    parser.add_argument("--note", metavar="TEXT", help="kept with the verdict")
    parser.add_argument("--list", metavar="NAME", help="a list to put the card on")
    init.add_reading_options(parser)


def run_alerts(
    workspace: api.Workspace, action: str, subject: str | None, **options: Any
) -> object:
    """Do what `fraudops alerts ACTION SUBJECT` asks, and give the API's result."""
    if misplaced := options.keys() - _OPTIONS[action]:
        raise InputError(f"--{min(misplaced).replace('_', '-')} doesn't go with `alerts {action}`.")
    if action == "show":
        return workspace.alerts.waiting(subject, **options)
    if subject is None:
        wanted = "a file" if action == "add" else "a payment's id"
        raise InputError(f"`alerts {action}` needs {wanted}.")
    if action == "add":
        return workspace.alerts.add(subject, **options)
    if "by" not in options:
        options["by"] = getpass.getuser()
    if action == "undo":
        return workspace.alerts.undo(subject, **options)
    return workspace.alerts.give(subject, action, **options)


def show_alerts(result: Result | list[Result]) -> None:
    if isinstance(result, list):
        _show_queue(result)
    elif "verdicts" in result:
        show_verdicts(result["verdicts"])
        if result["verdicts"][-1]["undone_by"] and any(v["is_label"] for v in result["verdicts"]):
            print("It is waiting again. Its label stands until the next verdict.")
    else:
        counts = "{payments:,} payments: {reviews:,} to review, {declines:,} to decline"
        print(f"Decided {counts.format(**result)}.")


def show_verdicts(verdicts: list[Result]) -> None:
    keys = ["verdict", "by", "at", "note", "list", "undone_by", "undone_at"]
    rows = ([printable(verdict[key]) for key in keys] for verdict in verdicts)
    print_table([key.replace("_", " ") for key in keys], rows)


def _show_queue(cases: list[Result]) -> None:
    from fraudops.desk import wording

    def cells(case: Result) -> list[str]:
        return [
            printable(case["card"]),
            wording.money(case["expected_loss"]),
            wording.age(case["age_seconds"]),
            printable(" ".join(payment["id"] for payment in case["payments"])),
            printable(case["investigator"]),
        ]

    if cases:
        print_table(
            ["card", "expected loss", "age", "payments", "with"], map(cells, cases[:_SHOWN])
        )
    more = ""
    if len(cases) > _SHOWN:
        more = f" These are the first {_SHOWN}, and --json gives them all."
    print(f"Cases waiting: {len(cases):,}.{more}")
