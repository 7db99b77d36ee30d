"""The simulated tables and trained workspaces that rows share. Each is made when first needed."""

import shutil
import tempfile
from concurrent.futures import Future
from functools import cache, wraps
from pathlib import Path

import pandas as pd
import yaml
from measure import cli

LEDGER_DAYS, DAYS = 120, 160
LABELS = ["is_fraud", "label_time"]


def once(function):
    """Like `cache`, but a failure is kept too, so that no later row waits for it again."""

    @cache
    def outcome(*arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    return wraps(function)(lambda *arguments: outcome(*arguments).result())


def edit(root, change):
    path = Path(root, "params.yaml")
    settings = yaml.safe_load(path.read_text())
    change(settings)
    path.write_text(yaml.safe_dump(settings))


def one_trial(settings):
    settings["pipelines"], settings["search"]["trials"] = ["gbdt"], 1
    settings["retrain"]["promotion"] = "manual"


def copy(root, target):
    """A workspace to change, without the bulk that only training reads."""
    unneeded = shutil.ignore_patterns("cache", "preprocess", "resample", "train")
    return shutil.copytree(root, target, symlinks=True, ignore=unneeded)


class Input:
    """About `rows` transactions for a ledger, and a third as many that come after them."""

    def __init__(self, folder, rows, fraud_rate, seed):
        self.folder, self.rows, self.fraud_rate, self.seed = folder, rows, fraud_rate, seed
        self.name, self.root = f"{rows:,} rows", folder / "workspace"
        self.whole = folder / "whole.parquet"
        folder.mkdir()

    @once
    def simulation(self):
        options = {"rows": self.rows * DAYS // LEDGER_DAYS, "days": DAYS, "seed": self.seed}
        words = [f"--{name}={value}" for name, value in options.items()]
        return cli("simulate", "-o", self.whole, *words, f"--fraud-rate={self.fraud_rate}")

    @once
    def table(self):
        self.simulation()
        return pd.read_parquet(self.whole)

    @once
    def days(self, first, end, labels=True):
        """A file of these days' transactions."""
        table, path = self.table(), self.folder / f"days-{first}-{end}-{labels}.parquet"
        rows = table[day_of(table).between(first, end, inclusive="left")]
        rows.drop(columns=[] if labels else LABELS).to_parquet(path, index=False)
        return path

    def past(self):
        return self.days(0, LEDGER_DAYS)

    def future(self):
        return self.days(LEDGER_DAYS, DAYS, False)

    @once
    def creation(self):
        return cli("init", self.root, "--data", self.past())

    @once
    def training(self):
        self.creation()
        edit(self.root, one_trial)
        return cli("-C", self.root, "run")

    def workspace(self):
        """With a `gbdt` champion. Rows that change it take a `copy()`."""
        self.training()
        return self.root

    @once
    def default_run(self):
        """A workspace of its own, with the champion that the default settings give."""
        cli("init", root := self.folder / "default", "--data", self.past())
        cli("-C", root, "run")
        return root

    def copy(self):
        return copy(self.workspace(), Path(tempfile.mkdtemp(dir=self.folder), "workspace"))


def day_of(table):
    time = table.select_dtypes("datetime").iloc[:, 0]
    return (time - time.min().normalize()) // pd.Timedelta("1D")
