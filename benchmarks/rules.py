"""Rules and limits: what they cost a request, whether limits hold, and what suggestions recover.

python benchmarks/rules.py limits|suggest DIR [--seed N]     `limits` needs FRAUDOPS_DATA
python benchmarks/bench.py --only rules

DIR is for scratch workspaces.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from live import DAY, FRAUD_COST, REVIEW_COST, WEEK, copy_of, handbook, saved, trained
from measure import best
from serving import in_turn
from sklearn.tree import DecisionTreeClassifier

import fraudops

FORMS = [
    "amount > {n}00 AND category = 'travel' AND abroad = 1",
    "card_id.count_1h >= {n} AND amount < 5",
    "fraud_probability > 0.{n} AND merchant_id.frauds_7d >= {n} AND channel = 'online'",
    "card_id.amount_sum_2d > {n}00 OR card_id.count_10m > {n}",
]
LOOKUPS = ["in_list(card_id, 'stolen')", "in_list(merchant_id, 'stolen')"]


def give_rules(workspace, count, entries):
    """Two of them look up a list of this many entries. Some read a window that no model does."""
    conditions = [form.format(n=n) for n in range(10, 10 + count) for form in FORMS]
    conditions = conditions[: count - len(LOOKUPS)] + LOOKUPS
    rules = [{"name": f"r{n}", "when": when, "then": "review"} for n, when in enumerate(conditions)]
    workspace.layout.rules.write_text(yaml.safe_dump(rules))
    workspace.lists.add("stolen", (f"X{n:07d}" for n in range(entries)))


def speed_rows(bench):
    size, entries = bench.small, bench.scaled(1_000_000, 1000)
    work = f"HTTP, the median request, with 50 rules and a list of {entries:,}"
    with bench.row(work, size.name, "without rules") as row:
        plain, ruled = (fraudops.Workspace(size.copy()) for _ in range(2))
        plain.layout.rules.write_text("")
        seconds, _ = best(lambda: give_rules(ruled, 50, entries))
        row.note = f"the list was added in {seconds:.1f} s"
        new = pd.read_parquet(size.future())[: bench.scaled(4000, 500)]
        row.ours, row.peer = in_turn({"ruled": (ruled, new), "plain": (plain, new)}).values()


def limits(folder, seed):
    """Ten reviews a day and at most 0.5% of good payments declined, on later days."""
    book = handbook()
    ieee = pd.read_parquet(Path(os.environ["FRAUDOPS_DATA"], "ieee_cis_15_days.parquet"))
    ieee_day = (ieee["TransactionDT"] // 86_400).rename("day")
    cases = {
        "handbook-2018-06-15": (
            book,
            book["time"].dt.floor("D"),
            pd.Timestamp("2018-06-15"),
            "is_fraud",
            {},
        ),
        "ieee": (ieee, ieee_day, 12, "isFraud", {"entities": ["card1"], "label_delay": "2d"}),
    }
    for name, (table, day, start, label, roles) in cases.items():
        origin, later = trained(folder / name, table[day < start], **roles), table[day >= start]
        for limit in (None, 0.005, 0.001):
            policy = {"alert_budget": 10, "decline_limit": limit}
            decision = copy_of(origin, "limited", policy=policy).score(later)["decision"]
            declined = (decision == "decline")[later[label] == 0]
            most = (decision == "review").groupby(day).sum().max()
            share = f"{declined.mean():.3%} ± {2 * declined.sem():.3%}"
            print(f"{name}, limit {limit}: at most {most} reviews a day, {share} of good declined")


def suggest(folder, seed):
    """Ten days of a new pattern have matured. Each remedy is judged on the next two weeks."""
    for drift in ("pattern", None):
        table = fraudops.simulate(300_000, days=120, seed=seed, drift=drift, drift_day=89)
        onset = table["time"].min().floor("D") + 89 * DAY
        before, now = table["time"] < onset - WEEK, onset + 17 * DAY
        origin = trained(folder / f"before-{drift}-{seed}", table[before], trials=2)
        workspace = copy_of(origin, "suggesting", retrain={"promotion": "manual"})
        recent, later = table[~before & (table["time"] < now)], table[table["time"] >= now]
        workspace.ingest(recent)
        unaided = workspace.score(later)["decision"]
        tree = _shallow_tree(recent[recent["time"] < now - WEEK], workspace, later)
        gains = {
            "a shallow tree": saved(later, unaided.mask(tree & (unaided == "approve"), "review"))
        }
        suggested = workspace.rules.suggest()
        workspace.layout.rules.write_text(suggested["yaml"])
        gains["suggested rules"] = saved(later, workspace.score(later)["decision"])
        workspace.layout.rules.write_text("")
        if drift:
            workspace.run()
            gains["a retraining"] = saved(later, workspace.score(later, 2)["decision"])
        figures = (f"{name} {money - saved(later, unaided):+,.0f}" for name, money in gains.items())
        print(f"drift {drift}:", ", ".join(figures), [rule["when"] for rule in suggested["rules"]])


def _shallow_tree(mature, workspace, later):
    """Three levels on the raw columns of the approved payments. It flags the leaves that paid."""
    rows = mature[workspace.score(mature)["decision"] == "approve"]
    x, new = (pd.get_dummies(t[["category", "channel", "abroad", "amount"]]) for t in (rows, later))
    tree = DecisionTreeClassifier(max_depth=3, min_samples_leaf=20, random_state=0)
    leaf = tree.fit(x, rows["is_fraud"]).apply(x)
    gain = (rows["is_fraud"] * (rows["amount"] + FRAUD_COST) - REVIEW_COST).groupby(leaf).sum()
    return np.isin(tree.apply(new), gain.index[gain > 0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    runs = {run.__name__: run for run in (limits, suggest)}
    parser.add_argument("run", choices=runs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    runs[arguments.run](arguments.folder.resolve(), arguments.seed)
