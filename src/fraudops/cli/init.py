"""`fraudops init`: its options, and its result for a person to read."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from fraudops import api


def add_options(init: argparse.ArgumentParser) -> None:
    init.add_argument("folder", metavar="DIR", help="the folder to make it in")
    init.add_argument("--data", required=True, metavar="FILE", help="a file, folder or pattern")
    for role, meaning in {
        "label": "1 for fraud, 0 for legitimate",
        "id": "the transaction's id",
        "time": "when it happened",
        "amount": "the money at stake",
        "label-time": "when its label became known",
        "decision": "approve, review or decline: what your present system did",
        "weight": "how many real transactions the row stands for",
    }.items():
        init.add_argument(f"--{role}", metavar="COLUMN", help=meaning)
    init.add_argument(
        "--time-unit", choices=["ns", "us", "ms", "s", "h", "d"], help="if times are numbers"
    )
    init.add_argument(
        "--date-order", choices=["day_first", "month_first"], help="if 01/02/2025 is ambiguous"
    )
    init.add_argument("--decimal", choices=["point", "comma"], help="if 1,234 is ambiguous")
    init.add_argument("--label-delay", metavar="7d", help="how long labels take to be known")
    many: dict[str, Any] = {"action": "append", "metavar": "COLUMN"}
    init.add_argument(
        "--entity",
        dest="entities",
        help="whose history to follow; repeat it, the card first",
        **many,
    )
    init.add_argument(
        "--ignore", help="never a feature, such as your current scores; repeatable", **many
    )


def run(here: api.Workspace, folder: str, **options: Any) -> dict[str, Any]:
    layout = api.init(here.layout.root / Path(folder).expanduser(), **options).layout
    return {"workspace": str(layout.root), **layout.settings().data.model_dump(mode="json")}


def show(result: dict[str, Any]) -> None:
    folder = result.pop("workspace")
    if not result["time"]:
        del result["time_unit"], result["label_delay"]
    del result["unlabelled"]
    for role, value in result.items():
        if value or role in ("id", "time", "amount", "entities"):
            print(f"{role:12} {(', '.join(value) if isinstance(value, list) else value) or '-'}")
    print(
        "\nThese roles are in params.yaml. Any other column may become a feature: list under "
        "data.ignore\nyour current system's scores, and whatever is known only after a payment."
        f"\nNext: fraudops -C {shlex.quote(folder)} run"
    )
