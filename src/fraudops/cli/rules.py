"""`fraudops rules`, `list` and `limits`: their options, and their results for a person to read."""

import argparse
import sys

from fraudops import api
from fraudops.cli.terminal import Result, print_table, printable
from fraudops.errors import InputError

_FIGURES = {
    "frauds_stopped": "frauds stopped",
    "reviews": "reviews",
    "false_declines": "good declined",
    "gain": "money",
}
_VERDICTS = {
    "pays": "pays",
    "loses": "no longer pays",
    "unclear": "could be chance",
    "idle": "changed nothing",
    "hidden": "its declines hide the labels",
}


def add_rules_options(rules: argparse.ArgumentParser) -> None:
    rules.add_argument("action", choices=["check", "backtest", "suggest"])


def add_list_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["add", "remove", "show"])
    parser.add_argument("name", metavar="NAME", nargs="?", help="without one, show names them all")
    parser.add_argument("values", metavar="VALUE", nargs="*", default=[], help="- reads lines")
    parser.add_argument("--until", metavar="TIME", help="a time like the payments', or such as 30d")
    parser.add_argument("--note", metavar="TEXT", help="kept with each entry")


def run_rules(workspace: api.Workspace, action: str) -> Result:
    return {"action": action, **getattr(workspace.rules, action)()}


def run_list(
    workspace: api.Workspace,
    action: str,
    values: list[str],
    name: str | None = None,
    **options: str,
) -> Result:
    if action != "show" and not values:
        raise InputError(f"Give a list's name and the values to {action}, or - to read them.")
    if action != "add" and options:
        raise InputError("--until and --note go with `list add`.")
    if name is None:
        return {"lists": workspace.lists.sizes()}
    if values == ["-"]:
        values = _stdin_lines()
    return getattr(workspace.lists, action)(name, values, **options)


def show_list(result: Result) -> None:
    if "lists" in result:
        print_table(
            ["list", "entries"], ([name, f"{size:,}"] for name, size in result["lists"].items())
        )
        return
    if entries := result.get("entries"):
        rows = ([printable(str(cell or "")) for cell in entry.values()] for entry in entries)
        print_table(["value", "added", "until", "note"], rows)
    done = [f"{verb.title()} {result[verb]:,}." for verb in ("added", "removed") if verb in result]
    print(*done, f"The list {result['list']} holds {result['size']:,}.")


def show_rules(result: Result) -> None:
    show = {"check": _show_check, "backtest": _show_backtest, "suggest": _show_suggestions}[
        result["action"]
    ]
    show(result)


def show_limits(result: Result) -> None:
    def cells(point: Result) -> list[str]:
        budget, limit = point["alert_budget"], point["decline_limit"]
        return [
            "null" if budget is None else str(budget),
            "null" if limit is None else f"{limit:g}",
            f"{point['saved_a_day']:,.0f}",
            f"{point['recall']:.1%}",
            f"{point['reviews_a_day']:,.1f}",
            f"{point['declines_a_day']:,.1f}",
            f"{point['good_declined']:.3%}",
            "now" if point["current"] else "",
        ]

    daily = " a day" if result["period"] else ""
    figures = [f"saved{daily}", "frauds stopped", f"reviews{daily}", f"declines{daily}"]
    print_table(
        ["alert_budget", "decline_limit", *figures, "good declined", ""],
        map(cells, result["points"]),
    )
    print(f"Version {result['model_version']} and your rules, on {_rows(result)}.")
    print(f"Put the pair that you want under `policy` in params.yaml.\nChart: {result['chart']}")


def _stdin_lines() -> list[str]:
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The values are not text in UTF-8.") from None
    return [line for line in text.splitlines() if line.strip()]


def _show_check(result: Result) -> None:
    if rules := result["rules"]:
        print_table(["rule", "when", "then"], ([r["name"], r["when"], _then(r)] for r in rules))
    print(
        f"{len(rules):,} sound, in this order. With the policy they are {result['policy_version']}."
    )
    for name in result["unknown_lists"]:
        print(f"Nothing has been added to the list {name} yet.")


def _show_backtest(result: Result) -> None:
    headers = ["rule", "then", "fired", "changed", *_FIGURES.values(), "newest 28 days"]
    print_table(
        headers,
        (
            [
                r["name"],
                _then(r),
                f"{r['fired']:,}",
                f"{r['changed']:,}",
                *_figures(r),
                _VERDICTS[r["verdict"]],
            ]
            for r in result["rules"]
        ),
    )
    print(f"Beyond version {result['model_version']} and the other rules, on {_rows(result)}.")
    print("Brackets are 95% intervals.")


def _show_suggestions(result: Result) -> None:
    if not result["rules"]:
        print(f"No rule was proven to pay. The champion missed {result['missed']:,} recent frauds.")
        return
    print(f"Found on {_rows(result['found_on'])}. Proven on {_rows(result['proven_on'])}:")
    print_table(["rule", *_FIGURES.values()], ([r["name"], *_figures(r)] for r in result["rules"]))
    print(f"To use them, add this to the end of rules.yaml:\n\n{result['yaml']}")


def _figures(rule: Result) -> list[str]:
    return ["{value:+,.0f} [{low:,.0f}, {high:,.0f}]".format(**rule[name]) for name in _FIGURES]


def _then(rule: Result) -> str:
    return f"{rule['then']} (shadow)" if rule["shadow"] else rule["then"]


def _rows(about: Result) -> str:
    period = f", {about['period']}" if about["period"] else ""
    return f"{about['rows']:,} rows with {about['frauds']:,} frauds{period}"
