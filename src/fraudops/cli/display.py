"""Each command's result, for a person to read. A function here is named after its command."""

import json
import sys

from fraudops.cli import desk as desk_commands
from fraudops.cli import experiments as experiment_commands
from fraudops.cli import init as init_command
from fraudops.cli import reproduction
from fraudops.cli import rules as rule_commands
from fraudops.cli.terminal import Result, print_table, printable
from fraudops.evaluation.results import formatted

_MONEY = ("money_saved", "gain")


def _with_interval(metrics: Result, name: str) -> str:
    value, low, high = formatted(metrics[name], ",.0f" if name in _MONEY else ".3f")
    return f"{value} [{low}, {high}]"


def _print_omissions(result: Result) -> None:
    for name, reason in result["left_out"].items():
        print(f"Left out {name}: {reason}.")
    for finding in result["findings"]:
        print(finding)
    for name, outcome in result["not_trained"].items():
        print(f"Pipeline {name} {outcome['status']}: {outcome['reason']}")


init = init_command.show
experiments = experiment_commands.show_list
compare = experiment_commands.show_comparison
alerts = desk_commands.show_alerts
rules = rule_commands.show_rules
lists = rule_commands.show_list
limits = rule_commands.show_limits
reproduce = reproduction.show


def run(result: Result) -> None:
    _print_omissions(result)
    titles = ["validation AP", "test AP", "ROC AUC", "precision", "recall", "alerts", "money saved"]
    print_table(
        ["pipeline", *titles],
        (
            [
                entry["pipeline"],
                f"{entry['validation_ap']:.3f}",
                _with_interval(entry["test"], "ap"),
                *(f"{entry['test'][m]['value']:.3f}" for m in ("roc_auc", "precision", "recall")),
                f"{entry['test']['alert_rate']['value']:.2%}",
                _with_interval(entry["test"], "money_saved"),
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
        if version := result[role]:
            text = (
                "version {version}, {pipeline}, test AP {test_ap:.3f}, data {data_hash:.8}, "
                "registered {registered_at}"
            ).format(**version)
        print(f"{role.title() + ':':11} {text}")
    print(f"Data:       {result['data_hash'] or 'not validated yet'}")
    check = result["last_check"]
    verdict = check and "{verdict}, on version {model_version} as of {now}".format(**check)
    print(f"Verdict:    {verdict or 'none yet'}")
    print(f"MLflow:     {result['tracking_uri']}")
    print(result["live"])


promote = rollback = register = adopt = status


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
    """The JSON goes to stdout. A summary follows on stderr, where it doesn't scroll away."""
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
    facts = [(name, value) for name, value in result.items() if value not in (None, "")]
    sections = {
        "the decision": [*facts, ("", ""), *inputs.items()],
        "its features": list(features.items()),
    }
    for title, rows in sections.items():
        print_table([title, ""], ([name, printable(str(value))] for name, value in rows))
    if verdicts:
        desk_commands.show_verdicts(verdicts)


def replay(result: Result) -> None:
    print_table(
        ["retraining", "money saved", "gain over never", "AP", "retrains", "promotions"],
        (
            [
                name,
                *(_with_interval(strategy["metrics"], m) for m in ("money_saved", "gain", "ap")),
                *(str(len(strategy[what])) for what in ("retrains", "promotions")),
            ]
            for name, strategy in result["strategies"].items()
        ),
    )
    print(
        "{days} days from {start}: {rows:,} rows with {frauds:,} frauds. "
        "Brackets are 95% intervals.\nPlot: {plot}".format(**result)
    )


def backtest(result: Result) -> None:
    _print_omissions(result)
    protocol, chosen = result["protocol"], result["chosen"]
    titles = {
        "ap": "AP",
        "card_precision": f"card precision at {protocol['k']}",
        "recall_at_fpr": f"recall at {protocol['false_positive_rate']:.2%} FPR",
        "money_saved": "money saved",
    }
    measured = result["folds"][0]["metrics"]
    titles = {name: title for name, title in titles.items() if name in measured}

    def cells(metrics: Result) -> list[str]:
        return [_with_interval(metrics, name) for name in titles]

    print_table(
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
    print_table(["mean of the windows", "validation AP", *titles.values()], rows)
    print(f"Windows before the first test chose {chosen}. Brackets are 95% intervals, by card.")
    if gain:
        money = gain["money_saved"]
        unsure = ", which could be chance" if money["low"] <= 0 <= money["high"] else ""
        figure = _with_interval(gain, "money_saved")
        print(f"Gain over the baseline, in money a window: {figure}{unsure}.")
    for note in result["notes"]:
        print(note)
