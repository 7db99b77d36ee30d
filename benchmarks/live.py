"""The loop in live use: hidden labels, early labels, and a limit on reviews.

python benchmarks/live.py declines DIR [--start DATE] [--pattern]   needs FRAUDOPS_DATA
python benchmarks/live.py early DIR [--seed N]
python benchmarks/live.py budget DIR [--seed N]

Every figure is counted here, from the answers and the true labels. DIR is for scratch workspaces.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import fraudops

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import edit, eventually, make, records, serving

DAY, WEEK = pd.Timedelta("1D"), pd.Timedelta("7D")
REVIEW_COST, FALSE_DECLINE_COST, FRAUD_COST = 5, 50, 15
HANDBOOK = {
    "TRANSACTION_ID": "transaction_id",
    "TX_DATETIME": "time",
    "CUSTOMER_ID": "card_id",
    "TERMINAL_ID": "terminal_id",
    "TX_AMOUNT": "amount",
    "TX_FRAUD": "is_fraud",
}


def trained(folder, table, trials=4, **roles):
    """Kept between runs."""
    if not (folder / "mlruns/registry.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make(folder, table, trials=trials, **roles).run()
    return folder


def copy_of(folder, name, **settings):
    shutil.rmtree(target := folder.with_name(name), ignore_errors=True)
    shutil.copytree(folder, target, symlinks=True)
    edit(target / "params.yaml", **settings)
    return fraudops.Workspace(target)


def post(client, path, table):
    answers = []
    for first in range(0, len(table), 1000):
        response = client.post(path, json=records(table[first : first + 1000])).raise_for_status()
        answers += response.json() if path == "/score" else []
    return pd.DataFrame(answers, table.index[: len(answers)])


def saved(rows, decision):
    fraud, stopped = rows["is_fraud"] == 1, decision != "approve"
    costs = REVIEW_COST * (decision == "review") + FALSE_DECLINE_COST * (
        ~fraud & (decision == "decline")
    )
    return float(((rows["amount"] + FRAUD_COST) * (fraud & stopped) - costs).sum())


def ap(rows, answers):
    return average_precision_score(rows["is_fraud"], answers["fraud_probability"])


def handbook():
    """A third of its terminals."""
    table = pd.read_parquet(Path(os.environ["FRAUDOPS_DATA"], "handbook.parquet"))
    return table[list(HANDBOOK)].rename(columns=HANDBOOK).query("terminal_id % 3 == 0")


def declines(folder, options):
    """A week at a time: served payments, labels a week after each, then `monitor --retrain`."""
    table = handbook()
    start = pd.Timestamp(options.start)
    origin = trained(folder / f"handbook-{start.date()}", table[table["time"] < start])
    weeks = (table["time"].max().ceil("D") - start) // WEEK
    table = table[table["time"].between(start, start + weeks * WEEK, "left")]
    if options.pattern:  # from the fourth week, about as much fraud again
        struck = table["amount"].between(100, 106) & table["time"].dt.hour.between(10, 15)
        table["is_fraud"] = table["is_fraud"].mask(struck & (table["time"] >= start + 3 * WEEK), 1)
    for labels in options.labels:
        settings = {"data": {"unlabelled": "legitimate" if labels == "legitimate" else "unknown"}}
        settings["policy"] = {"exploration": 0} if labels == "every" else {}
        workspace, answers, checks = copy_of(origin, labels, **settings), [], []
        with serving(workspace) as client:
            for number in range(7 * weeks):
                day = table[table["time"].dt.floor("D") == start + number * DAY]
                answers.append(post(client, "/score", day.drop(columns="is_fraud")))
                if number >= 7:
                    due = answers[number - 7]
                    due = due if labels == "every" else due.query("decision != 'decline'")
                    due = table.loc[due.index, ["transaction_id", "is_fraud"]]
                    post(
                        client,
                        "/labels",
                        due.query("is_fraud == 1") if labels == "legitimate" else due,
                    )
                if number % 7 == 6:
                    checks.append(result := workspace.monitor(retrain=True))
                    live = result["champion"]["version"]
                    found = [finding["message"] for finding in result["evidence"]]
                    print(
                        f"  week {len(checks)}: {result['verdict']}, version {live}",
                        *found[:1],
                        flush=True,
                    )
                    await_version(client, live)
        answers = pd.concat(answers)
        week = (table["time"] - start) // WEEK
        weekly = [round(ap(table[week == n], answers[week == n]), 3) for n in range(weeks)]
        print(
            f"{labels}: {sum(c['verdict'] != 'ok' for c in checks)} alarms in {weeks} weeks, "
            f"AP {ap(table, answers):.3f}, saved {saved(table, answers['decision']):,.0f} of "
            f"{(table.query('is_fraud == 1')['amount'] + FRAUD_COST).sum():,.0f}, "
            f"{answers['decision'].value_counts().to_dict()}\n  AP by week: {weekly}",
            flush=True,
        )


def await_version(client, version):
    eventually(lambda: client.get("/health").json()["model_version"] == version)


def early(folder, options):
    """Verdicts come an hour after each review, or with every other label, after a week.

    The detector is retrained after six weeks of that, and measured over the six that follow.
    """
    table = fraudops.simulate(240_000, days=180, seed=options.seed)
    table["label_time"] = table["time"] + WEEK
    start = table["time"].max().ceil("D") - 12 * WEEK
    origin = trained(folder / f"simulated-{options.seed}", table[table["time"] < start])
    table = table[table["time"] >= start]
    labels = table[["transaction_id", "is_fraud", "label_time"]]
    for name, wait in {"after a week": WEEK, "after an hour": pd.Timedelta("1h")}.items():
        workspace, answers = copy_of(origin, "verdicts", retrain={"promotion": "manual"}), []
        with serving(workspace) as client:
            for hour, rows in table.groupby(table["time"].dt.floor("h")):
                if hour >= start + 6 * WEEK and answers[-1]["model_version"].max() == 1:
                    workspace.run()
                    await_version(client, workspace.promote(force=True)["champion"]["version"])
                answers.append(own := post(client, "/score", rows.drop(columns=labels.columns[1:])))
                known = labels.loc[rows.index]
                known.loc[own["decision"] == "review", "label_time"] = rows["time"] + wait
                post(client, "/labels", known[own["decision"] != "decline"])
        answers, later = pd.concat(answers), table["time"] >= start + 6 * WEEK
        for half, rows in {"before retraining": table[~later], "after it": table[later]}.items():
            own = answers.loc[rows.index]
            money = saved(rows, own["decision"])
            print(f"verdicts {name}, {half}: AP {ap(rows, own):.3f}, saved {money:,.0f}")


def budget(folder, options):
    """A million rows are scored under a limit of half the reviews that they want."""
    table = fraudops.simulate(1_700_000, days=170, seed=options.seed)
    origin = trained(folder / f"large-{options.seed}", table[:700_000], trials=2)
    rows = table[700_000:]
    day, free = (
        rows["time"].dt.floor("D"),
        copy_of(origin, "free", policy={"exploration": 0}).score(rows),
    )
    limit = round((free["decision"] == "review").sum() / day.nunique() / 2)
    limited = copy_of(origin, "limited", policy={"alert_budget": limit}).score(rows)

    # Hindsight gives each day's reviews to those that are expected to gain most from one.
    probability = limited["fraud_probability"]
    approving, declining = (
        probability * (rows["amount"] + FRAUD_COST),
        (1 - probability) * FALSE_DECLINE_COST,
    )
    gain = np.minimum(approving, declining) - REVIEW_COST
    reviewed = (gain > 0) & (gain.groupby(day).rank(ascending=False, method="first") <= limit)
    best = pd.Series(np.where(declining < approving, "decline", "approve"), rows.index)
    ours, hindsight = saved(rows, limited["decision"]), saved(rows, best.mask(reviewed, "review"))
    daily = (limited["decision"] == "review").groupby(day).sum()
    approved = ((free["decision"] == "decline") & (limited["decision"] == "approve")).sum()
    print(
        f"limit {limit}: saved {ours:,.0f}, {ours / hindsight:.1%} of hindsight's {hindsight:,.0f}",
        f"with no limit {saved(rows, free['decision']):,.0f}, no review {saved(rows, best):,.0f}",
        f"{daily.mean():.1f} reviews a day, at most {daily.max()}",
        f"{approved} would-be declines approved",
        sep="; ",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    runs = {run.__name__: run for run in (declines, early, budget)}
    parser.add_argument("run", choices=runs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--start", default="2018-06-15")
    parser.add_argument("--pattern", action="store_true")
    parser.add_argument("--labels", nargs="+", default=["every", "unknown", "legitimate"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    runs[arguments.run](arguments.folder.resolve(), arguments)
