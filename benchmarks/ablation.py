"""What each kind of feature, and TabM, adds to the AP of `gbdt`, and what it costs a request.

    FRAUDOPS_DATA=... python benchmarks/ablation.py

Each figure is on a workspace's own test rows, with the recipe's first trial, and is the mean of
three seeds. A kind that the run chose is taken out, and any other is put in. Either way the figure
is with it, less without it.
"""

import argparse
import tempfile
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tasks

import fraudops
from fraudops.evaluation.metrics import average_precision
from fraudops.features import cents, kinds, matrix
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.models.base import Job
from fraudops.serving.feature_store import FeatureStore
from fraudops.tuning import discovery
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.folds import TrainingSet

ROWS, SEEDS, TIMED_PAYMENTS = 30_000, range(3), 15


def table_of(name):
    if name == tasks.IEEE:
        table = pd.read_parquet(tasks.shared("ieee_cis_15_days.parquet"))
        return table, {"entities": ["card1"], "label_delay": "2d"}
    if name == "handbook":
        table = pd.read_parquet(tasks.shared("handbook.parquet"))
        return table[table["TX_DATETIME"] < "2018-07-15"], {}
    if name == "simulated":
        return fraudops.simulate(200_000, seed=100), {}
    task = tasks.load(name, 0)
    return pd.concat([task.train, task.test]), {"label": task.label}


class Study:
    def __init__(self, name, folder):
        table, roles = table_of(name)
        workspace = fraudops.init(folder, table, **roles)
        for stage in ("plan", "validate", "preprocess"):
            workspace.stage(stage)
        self.layout, self.dataset = workspace.layout, Dataset.load(folder / "data/preprocess")
        self.spec, self.test = self.dataset.spec, self.dataset.splits.tests[0]
        history = History.load(History.parts(folder / "data/snapshot")[0], self.spec.roles)
        self.history = discovery.with_columns(self.spec, history)
        self.widest = self.spec.model_copy(update={"names": ()})

    def margins(self, spec, pipeline="gbdt"):
        """Each seed's on the test rows, and the microseconds that the model takes for one row."""
        rows, found = self.dataset.source, []
        features = matrix.build(spec, self.history.table.iloc[rows], self.history, rows)
        dataset = replace(self.dataset, spec=spec, features=features).as_of(self.test.fit_as_of)
        recipe = self.layout.recipe(pipeline).model_copy(update={"resamplers": ("none",)})
        for seed in SEEDS:
            training, encoder = TrainingSet.prepare(dataset, self.test.fit, ROWS, recipe, seed)
            model, _ = training.fit(recipe, recipe.start[0], Job(seed))
            x = encoder.transform(features[self.test.check])
            found.append(model.margin(x))
        return np.array(found), microseconds(partial(model.margin, x[:1]))

    def ap(self, margins):
        cases = self.dataset.cases[self.test.check]
        return np.mean([average_precision(cases.label, own, cases.weight) for own in margins])

    def costs(self):
        """The microseconds that each block's kernel takes in the scorer, for the median payment."""
        if not self.spec.has_history:
            return {}
        features, computations = matrix.Builder(self.widest).history, self.widest.computations()
        records = Ledger(self.layout.ledger).read(self.spec.roles)
        ids = pd.Series(records.arrival).astype("str")
        store = FeatureStore(features, discovery.with_columns(self.spec, records), ids)
        taken = {key: [] for key in computations}
        for id in ids[-TIMED_PAYMENTS:]:
            for number, group in enumerate(store.admit(id, 0, {}, False, slot=0)):
                for key in features.blocks(number):
                    out = np.zeros((2, 200), np.float32)[:, 1:]
                    taken[key].append(microseconds(partial(computations[key].fill, group, out)))
        return {key: np.median(times) for key, times in taken.items()}

    def parts(self):
        """The blocks of each kind of feature that can be taken out or put in."""
        chosen = set(self.spec.blocks())
        followed = {key[1] for key in chosen if key[0] == "outcomes"}
        parts = {"discovered entities": {k for k in chosen if {*k[1:2]} & {*self.spec.found}}}
        for kind in (*kinds.KINDS, "pairs"):
            own = {key for key in self.widest.blocks() if key[0] == kind and key[1] in followed}
            parts[kind] = own & chosen or own
        return {name: blocks for name, blocks in parts.items() if blocks and name != "declines"}

    def rows(self):
        chosen, costs = set(self.spec.blocks()), self.costs()
        usual, trees = self.margins(self.spec)
        yield "as chosen, and the trees' time", self.ap(usual), trees
        for name, blocks in self.parts().items():
            other = self.widest.keeping((chosen ^ blocks).__contains__)
            gain, used = self.ap(self.margins(other)[0]) - self.ap(usual), blocks <= chosen
            yield name + " (in use)" * used, -gain if used else gain, sum(map(costs.get, blocks))
        if self.spec.rounded:
            without = self.margins(self.spec.model_copy(update={"rounded": ()}))[0]
            cost = microseconds(partial(cents.multiple_of, np.array([12.5])))
            yield "round amounts (in use)", self.ap(usual) - self.ap(without), cost
        for pipeline in ("ann", "tabm"):
            margins, cost = self.margins(self.spec, pipeline)
            yield f"{pipeline} alone", self.ap(margins), cost
            gain = self.ap(3 * usual + margins) - self.ap(usual)
            yield f"{pipeline}, a quarter of a blend", gain, cost


def microseconds(work):
    return min(timeit.repeat(work, number=20, repeat=5)) / 20 * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data = [tasks.IEEE, *tasks.HISTORIES, "ulb_subset", "vehicle_claims", "tall_card_sample"]
    parser.add_argument("--data", nargs="+", default=data)
    for name in parser.parse_args().data:
        with tempfile.TemporaryDirectory() as folder:
            for what, ap, cost in Study(name, Path(folder, "w")).rows():
                print(f"{name:16} {what:32} AP {ap:7.3f} {cost:6.0f} µs", flush=True)


if __name__ == "__main__":
    main()
