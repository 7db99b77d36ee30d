"""`fraudops init`: its options, and its result for a person to read."""

import argparse
import logging
import shlex
from pathlib import Path
from typing import Any

from fraudops import api
from fraudops.errors import InputError

log = logging.getLogger(__name__)
# The options that may be repeated, by their names in the Python API.
_REPEATED = {
    "fraud_values": ("--fraud-value", "VALUE", "a label that means fraud, such as Sim"),
    "legit_values": ("--legit-value", "VALUE", "one that means legitimate; others are unknown"),
    "time": ("--time", "COLUMN", "when it happened, or the parts of that, largest first"),
    "entities": ("--entity", "A[+B]", "whose history to follow, the card first"),
    "ignore": ("--ignore", "COLUMN", "never a feature, such as your current scores"),
    "categories": ("--category", "COLUMN", "numbers that are codes"),
    "numbers": ("--number", "COLUMN", "a quantity that looks like a code"),
    "derive": ("--derive", "NAME=SQL", "a new column, which can take any role"),
    "join": ("--join", "FILE", "a table about cards, customers or merchants"),
    "names": ("--name", "COLUMN=WORDS", "what reasons call a column"),
}
_OPTION_FOR = {"time": "--time", "card": "--entity", "amount": "--amount", "id": "--id"}
_MOST_PLAIN = 30  # columns of which there is nothing to say, that each get a line


def add_reading_options(command: argparse.ArgumentParser) -> None:
    """Those that `score` and `ingest` have too."""
    command.add_argument("--query", metavar="SQL", help="the rows to read, from a database's URL")
    command.add_argument("--encoding", metavar="cp1251", help="of text that is not Unicode")
    command.add_argument("--header-row", type=int, metavar="N", help="counted from 1")
    command.add_argument("--sheet", metavar="NAME", help="of a workbook; or its number, from 1")


def add_options(init: argparse.ArgumentParser) -> None:
    init.add_argument("folder", metavar="DIR", help="the folder to make it in")
    init.add_argument(
        "--data", required=True, metavar="FILE", help="a file, folder, pattern or database URL"
    )
    add_reading_options(init)
    for role, meaning in {
        "label": "1 for fraud, 0 for legitimate",
        "id": "the transaction's id",
        "amount": "the money at stake",
        "label-time": "when its label became known",
        "decision": "approve, review or decline: what your present system did",
        "weight": "how many real transactions the row stands for",
    }.items():
        init.add_argument(f"--{role}", metavar="COLUMN", help=meaning)
    init.add_argument("--labels", metavar="FILE", help="chargebacks: an id and perhaps a date")
    init.add_argument(
        "--unlabelled", choices=["unknown", "legitimate"], help="what a row without a label is"
    )
    init.add_argument("--label-delay", metavar="7d", help="how long labels take to be known")
    init.add_argument(
        "--time-unit", choices=["ns", "us", "ms", "s", "h", "d"], help="if times are numbers"
    )
    init.add_argument(
        "--date-order", choices=["day_first", "month_first"], help="if 01/02/2025 is ambiguous"
    )
    init.add_argument("--decimal", choices=["point", "comma"], help="if 1,234 is ambiguous")
    repeated = init.add_argument_group("options that may be repeated")
    for name, (option, form, meaning) in _REPEATED.items():
        repeated.add_argument(option, dest=name, action="append", metavar=form, help=meaning)


def run(here: api.Workspace, folder: str, data: str, **options: Any) -> dict[str, Any]:
    from fraudops.lifecycle.creation import create

    layout = api.Workspace(here.layout.root / Path(folder).expanduser()).layout
    pairs = {name: _pairs(name, options[name]) for name in ("derive", "names") if name in options}
    created = create(layout, data, options | pairs)
    for note in created.notes:
        log.warning(note)
    again = ["fraudops", "init", f"{layout.root}-2", "--data", data, *_as_typed(options)]
    missing = [
        gap._asdict()
        | {
            "command": shlex.join(
                [*again, _OPTION_FOR[gap.role], (gap.candidates or ["COLUMN"])[0]]
            )
        }
        for gap in created.gaps
    ]
    return {
        "workspace": str(layout.root),
        **layout.settings().data.model_dump(mode="json"),
        "columns": [column._asdict() for column in created.columns],
        "missing": missing,
        "unmatched": created.unmatched,
    }


def _pairs(name: str, written: list[str]) -> dict[str, str]:
    option, form, _ = _REPEATED[name]
    pairs = {key.strip(): value.strip() for key, _, value in (w.partition("=") for w in written)}
    if len(pairs) < len(written) or not all([*pairs, *pairs.values()]):
        raise InputError(f"Write {option} as {form}, once for each column.")
    return pairs


def _as_typed(options: dict[str, Any]) -> list[str]:
    words = []
    for name, given in options.items():
        option = _REPEATED[name][0] if name in _REPEATED else f"--{name.replace('_', '-')}"
        for value in map(str, given if name in _REPEATED else [given]):
            words += [f"{option}={value}"] if value.startswith("-") else [option, value]
    return words


def show(result: dict[str, Any]) -> None:
    columns = result["columns"]
    plain = [column for column in columns if not column["why"]]
    listed = [column for column in columns if column not in plain[_MOST_PLAIN:]]
    width = max(len("column"), *(len(column["name"]) for column in listed))
    print(f"{'column':{width}}  {'type':6}  {'role':10}  why")
    for column in listed:
        print("{name:{width}}  {type:6}  {role:10}  {why}".format(**column, width=width).rstrip())
    if len(listed) < len(columns):
        print(f"... and {len(columns) - len(listed):,} more features, which --json lists.")
    if result["time"]:
        print(f"\nLabels are taken to be known after {result['label_delay']}.")
    for gap in result["missing"]:
        could = f" It could be: {', '.join(gap['candidates'][:5])}." if gap["candidates"] else ""
        print(f"\nThere is no {gap['role']}. {gap['cost']}{could}\n  {gap['command']}")
    print(
        "\nThese roles are in params.yaml. `run` leaves out ids and columns that give the label "
        "away.\nList under data.ignore your current system's scores, and whatever is known only "
        f"after a payment.\nNext: fraudops -C {shlex.quote(result['workspace'])} run"
    )
