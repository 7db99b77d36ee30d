"""Each command's result, for a person to read."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fraudops.cli import desk as desk_commands
from fraudops.cli import experiments as experiment_commands
from fraudops.cli import init as init_command
from fraudops.cli import reproduction
from fraudops.cli import rules as rule_commands

Result = dict[str, Any]


def _table(headers: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, width=160).print(table)


def _ranged(metrics: Result, name: str) -> str:
    form = "{:,.0f}" if name in ("money_saved", "gain") else "{:.3f}"
    value, low, high = (form.format(metrics[name][end]) for end in ("value", "low", "high"))
    return f"{value} [{low}, {high}]"


def _omissions(result: Result) -> None:
    for name, reason in result["left_out"].items():
        print(f"Left out {name}: {reason}.")
    for finding in result["findings"]:
        print(finding)
    for name, outcome in result["not_trained"].items():
        print(f"Pipeline {name} {outcome['status']}: {outcome['reason']}")


init = init_command.show


def run(result: Result) -> None:
    _omissions(result)
    titles = ["validation AP", "test AP", "ROC AUC", "precision", "recall", "alerts", "money saved"]
    _table(
        ["pipeline", *titles],
        (
            [
                entry["pipeline"],
                f"{entry['validation_ap']:.3f}",
                _ranged(entry["test"], "ap"),
                *(f"{entry['test'][m]['value']:.3f}" for m in ("roc_auc", "precision", "recall")),
                f"{entry['test']['alert_rate']['value']:.2%}",
                _ranged(entry["test"], "money_saved"),
            ]
            for entry in result["leaderboard"]
        ),
    )
    data = result["data"]
    print(
        f"Ranked on validation. The test is {data['test_rows']:,} rows with "
        f"{data['test_frauds']:,} frauds, split {data['split']}; brackets are 95% intervals."
    )
    if name := result["experiment"]:
        print(f"Kept as {name}, and not registered. See `fraudops compare {name}`.")
    print(f"Report:     {result['report']}")
    status(result)


def status(result: Result) -> None:
    for role in ("champion", "challenger"):
        text = "none"
        if v := result[role]:
            text = f"version {v['version']}, {v['pipeline']}, test AP {v['test_ap']:.3f}, "
            text += f"data {v['data_hash'][:8]}, registered {v['registered_at']}"
        print(f"{role.title() + ':':11} {text}")
    print(f"Data:       {result['data_hash'] or 'not validated yet'}")
    check = result["last_check"]
    verdict = check and "{verdict}, on version {model_version} as of {now}".format(**check)
    print(f"Verdict:    {verdict or 'none yet'}")
    print(f"MLflow:     {result['tracking_uri']}")
    print(result["live"])


promote = rollback = register = adopt = status


def experiments(result: list[Result]) -> None:
    experiment_commands.show_list(result, _table)


def compare(result: Result) -> None:
    experiment_commands.show_comparison(result, _table)


def share(result: Result) -> None:
    print(
        "data/shared holds the ledger's {batches:,} batches and {versions:,} versions. "
        "Now run `dvc push`, and commit.".format(**result)
    )


def backup(result: Result) -> None:
    print("Wrote {files:,} files to {file}: {bytes:,} bytes.".format(**result))


def erase(result: Result) -> None:
    print(
        "Erased {payments:,} payments, {decisions:,} recorded decisions, {list_entries:,} list "
        "entries and {side_rows:,} rows of side tables, and rewrote {files:,} files.".format(
            **result
        )
    )
    if result["still_in"]:
        print("These files may still hold the customer:", *result["still_in"], sep="\n  ")
    if not result["searched"]:
        print("A value is too short to search the workspace's other files for.")
    print("Beyond its reach are:", *result["beyond_reach"], sep="\n  ")


def ingest(result: Result) -> None:
    if result["side_table"]:
        print(
            "Added {side_rows:,} rows to {side_table}, which had {repeated:,} already.".format(
                **result
            )
        )
        return
    print(
        "Added {transactions:,} transactions and {labels:,} labels ({reversed:,} reversed). "
        "The ledger had {repeated:,} of the rows already, and now holds {ledger_rows:,}.".format(
            **result
        )
    )
    if result["decisions"]:
        print(f"Recorded {result['decisions']:,} decisions.")
    if result["unmatched"]:
        print(f"Kept aside {result['unmatched']:,} labels for payments that the ledger lacks.")
    if result["unknown_columns"]:
        print(f"Not in the ledger, so not kept: {', '.join(result['unknown_columns'])}.")


def monitor(result: Result) -> None:
    """JSON is what this command promises. The gist follows, or it would scroll away."""
    print(json.dumps(result, indent=1), flush=True)
    retrain = result["retrain"]
    state = "done" if retrain["done"] else "due" if retrain["due"] else "not due"
    lines = [f"Verdict on version {result['model_version']}: {result['verdict']}."]
    lines += [*(finding["message"] for finding in result["evidence"]), *result["notes"]]
    lines += [f"Retraining is {state}: {retrain['reason']}.", result["live"]]
    print(*lines, f"Report: {result['report']}", sep="\n", file=sys.stderr)


def audit(result: Result) -> None:
    verdicts = result.pop("verdicts")
    inputs, features = result.pop("inputs"), result.pop("features")
    rows = [*((k, v) for k, v in result.items() if v not in (None, "")), ("", ""), *inputs.items()]
    _table(["the decision", ""], ([name, repr(str(value))[1:-1]] for name, value in rows))
    _table(["its features", ""], ([name, repr(str(v))[1:-1]] for name, v in features.items()))
    if verdicts:
        desk_commands.show_verdicts(verdicts, _table)


def alerts(result: Result | list[Result]) -> None:
    desk_commands.show_alerts(result, _table)


def rules(result: Result) -> None:
    rule_commands.show_rules(result, _table)


def lists(result: Result) -> None:
    rule_commands.show_list(result, _table)


def limits(result: Result) -> None:
    rule_commands.show_limits(result, _table)


def replay(result: Result) -> None:
    _table(
        ["retraining", "money saved", "gain over never", "AP", "retrains", "promotions"],
        (
            [
                name,
                *(_ranged(course["metrics"], m) for m in ("money_saved", "gain", "ap")),
                *(str(len(course[what])) for what in ("retrains", "promotions")),
            ]
            for name, course in result["strategies"].items()
        ),
    )
    print(
        "{days} days from {start}: {rows:,} rows with {frauds:,} frauds. "
        "Brackets are 95% intervals.\nPlot: {plot}".format(**result)
    )


def reproduce(result: Result) -> None:
    reproduction.show(result, _table)


def backtest(result: Result) -> None:
    _omissions(result)
    protocol, chosen = result["protocol"], result["chosen"]
    titles = {
        "ap": "AP",
        "card_precision": f"card precision at {protocol['k']}",
        "recall_at_fpr": f"recall at {protocol['false_positive_rate']:.2%} FPR",
        "money_saved": "money saved",
    }
    titles = {
        name: title for name, title in titles.items() if name in result["folds"][0]["metrics"]
    }

    def cells(metrics: Result) -> list[str]:
        return [_ranged(metrics, name) for name in titles]

    _table(
        [f"{chosen}, from", "rows", "frauds", *titles.values()],
        (
            [f["start"], f"{f['rows']:,}", f"{f['frauds']:,}", *cells(f["metrics"])]
            for f in result["folds"]
        ),
    )
    rows = [
        [n, f"{p['validation_ap']:.3f}", *cells(p["metrics"])]
        for n, p in result["pipelines"].items()
    ]
    if gain := result.get("gain_over_baseline"):
        rows.append([f"{chosen} - baseline", "", *cells(gain)])
    _table(["mean of the windows", "validation AP", *titles.values()], rows)
    print(f"Windows before the first test chose {chosen}. Brackets are 95% intervals, by card.")
    if gain:
        money = gain["money_saved"]
        unsure = ", which could be chance" if money["low"] <= 0 <= money["high"] else ""
        print(f"Gain over the baseline, in money a window: {_ranged(gain, 'money_saved')}{unsure}.")
    for note in result["notes"]:
        print(note)
