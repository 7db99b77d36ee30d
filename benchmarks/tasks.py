"""The training and test sets on which fraudops and the AutoML tools are compared."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fraudops import simulate

WEEK = pd.Timedelta("7D")
# file: (label, columns that are ids or give the label away, which no tool is shown)
PLAIN = {
    "ulb_subset": ("Class", []),
    "vehicle_claims": ("FraudFound_P", ["PolicyNumber"]),
    "small_card": ("isFradulent", ["Merchant_id", "Transaction date"]),
    "tall_card_sample": ("fraudRisk", []),
    "sparkov_sample": (
        "is_fraud",
        ["Unnamed: 0", "trans_num", "trans_date_trans_time", "unix_time"],
    ),
}
SATURATED = ("small_card", "sparkov_sample")  # every tool passes 0.99, so one split will do
HISTORIES = ("handbook", "simulated")
IEEE = "ieee_cis"


@dataclass
class Task:
    label: str
    train: pd.DataFrame  # what fraudops gets
    test: pd.DataFrame
    for_peers: tuple[pd.DataFrame, pd.DataFrame]  # their training and test rows
    options: tuple[str, ...] = ()  # for `init`
    pace: int = 1  # every tool gets this many times the usual seconds


def splits(name):
    if name in SATURATED:
        return range(1)
    return range(3 if name in PLAIN else 2)


def load(name, split):
    if name == IEEE:
        return _ieee(split)
    return _plain(name, split) if name in PLAIN else _history(name, split)


def shared(file):
    return Path(os.environ["FRAUDOPS_DATA"]) / file


def _plain(name, split):
    """A stratified 70/30 split, seeded by its number."""
    from sklearn.model_selection import train_test_split

    label, hidden = PLAIN[name]
    table = pd.read_csv(shared(f"{name}.csv")).drop(columns=hidden)
    table[label] = table[label].isin([1, "Y"]).astype(int)
    train, test = train_test_split(table, test_size=0.3, stratify=table[label], random_state=split)
    return Task(label, train, test, (train, test))


def _ieee(split):
    """Ten or twelve days, and the three after them.

    The peers learn from every label, though the last two days' would not have come yet.
    """
    table = pd.read_parquet(shared("ieee_cis_15_days.parquet"))
    day, last = table["TransactionDT"] // 86_400, 10 + 2 * split
    train, test = table[day <= last], table[day.between(last + 1, last + 3)]
    raw = tuple(part.drop(columns="TransactionID") for part in (train, test))
    options = ("--entity", "card1", "--label-delay", "2d")
    return Task("isFraud", train, test, raw, options, pace=2)


def _history(name, split):
    """One test week.

    Peers train on the four weeks that end one label delay before it, with the book's features:
    on the raw columns they reach a third of that AP, or less.
    """
    if name == "handbook":
        table = pd.read_parquet(shared("handbook.parquet"))
        table = table.drop(columns=["TX_FRAUD_SCENARIO", "TX_TIME_SECONDS", "TX_TIME_DAYS"])
        key, time, card, shop, amount, label = table.columns
        start = pd.Timestamp("2018-08-08") + 2 * split * WEEK
    else:
        table = simulate(600_000, days=105, seed=100 + split).drop(columns="label_time")
        key, time, card, shop, *_, amount, label = table.columns
        start = table[time].min().normalize() + 14 * WEEK
    learn = table[time].between(start - 5 * WEEK, start - WEEK, inclusive="left")
    test = table[time].between(start, start + WEEK, inclusive="left")
    book = table.drop(columns=[key, time, card, shop])
    # The first training row's longest window reaches back 37 days.
    needed = table[table[time].between(start - 11 * WEEK, start + WEEK)]
    book = book.join(_book_features(needed, time, card, shop, amount, label))
    return Task(label, table[table[time] < start], table[test], (book[learn], book[test]))


def rolling(table, time, by, column, days):
    """Each row's count and sum over its entity's last days, the row included."""
    ordered = table.sort_values([by, time], kind="stable")
    window = ordered.groupby(by, observed=True).rolling(f"{days}D", on=time)[column]
    return (pd.Series(s.to_numpy(), ordered.index) for s in (window.count(), window.sum()))


def _book_features(table, time, card, shop, amount, label):
    """The features that the Fraud Detection Handbook describes, with a 7-day label delay."""
    out = {"weekend": table[time].dt.day_of_week >= 5, "night": table[time].dt.hour <= 6}
    young, young_frauds = rolling(table, time, shop, label, 7)
    for days in (1, 7, 30):
        count, total = rolling(table, time, card, amount, days)
        out[f"card_count_{days}"], out[f"card_mean_{days}"] = count, total / count
        count, frauds = rolling(table, time, shop, label, 7 + days)
        out[f"shop_count_{days}"] = count - young
        out[f"shop_risk_{days}"] = ((frauds - young_frauds) / (count - young)).fillna(0)
    return pd.DataFrame(out).astype(float)
