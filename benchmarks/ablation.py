"""What each kind of feature, and TabM, adds to the AP of `gbdt`, and what it costs a request.

    FRAUDOPS_DATA=... python benchmarks/ablation.py

Each figure is on a workspace's own test rows, with the recipe's first trial. A kind that the run
chose is taken out, and any other is put in; either way the figure is with it, less without it.
"""

import argparse
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import tasks

import fraudops
from fraudops.evaluation.metrics import average_precision
from fraudops.features import kinds, matrix
from fraudops.ledger.history import History
from fraudops.models.base import Job
from fraudops.tuning import discovery
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.folds import TrainingSet

ROWS = 30_000


def table_of(name):
    if name == tasks.IEEE:
        table = pd.read_parquet(tasks.shared("ieee_cis_15_days.parquet"))
        return table, {"entities": ["card1"], "label_delay": "2d"}
    if name == "handbook":
        table = pd.read_parquet(tasks.shared("handbook.parquet"))
        return table[table["TX_DATETIME"] < "2018-06-01"], {}
    return fraudops.simulate(200_000, seed=100), {}


class Study:
    def __init__(self, name, folder):
        table, roles = table_of(name)
        workspace = fraudops.init(folder, table, **roles)
        for stage in ("plan", "validate", "preprocess"):
            workspace.stage(stage)
        self.layout, self.dataset = workspace.layout, Dataset.load(folder / "data/preprocess")
        spec = self.dataset.spec
        history = History.load(History.parts(folder / "data/snapshot")[0], spec.roles)
        self.history, self.test = (
            discovery.with_columns(spec, history),
            self.dataset.splits.tests[0],
        )
        numbers = tuple(name for name in spec.numbers if name != spec.roles.amount)
        self.widest = spec.model_copy(
            update={"names": (), "profiled": spec.profiled or numbers[:8]}
        )

    def margin(self, blocks, pipeline="gbdt"):
        """On the test rows, and the microseconds that the model takes for one."""
        spec, rows = self.widest.keeping(blocks.__contains__), self.dataset.source
        features = matrix.build(spec, self.history.table.iloc[rows], self.history, rows)
        dataset = replace(self.dataset, spec=spec, features=features).as_of(self.test.fit_as_of)
        recipe = self.layout.recipe(pipeline).model_copy(update={"resamplers": ("none",)})
        training, encoder = TrainingSet.prepare(dataset, self.test.fit, ROWS, recipe, 0)
        model, _ = training.fit(recipe, recipe.start[0], Job())
        x = encoder.transform(features[self.test.check])
        return model.margin(x), microseconds(lambda: model.margin(x[:1]))

    def ap(self, margin):
        cases = self.dataset.cases[self.test.check]
        return average_precision(cases.label, margin, cases.weight)

    def cost(self, blocks):
        """The microseconds that these blocks' kernels take, for the median of some payments."""
        features, history = matrix.Builder(self.widest).history, self.history
        codes = {name: features.codes(history.table[name])[0] for name in features.coded}
        known = features.standing(history.labels, history.time, history.declined)
        computations, taken = self.widest.computations(), np.zeros(5)
        for turn in range(len(taken)):
            slot = np.where(np.arange(len(history)) == len(history) - 1 - turn, 0, -1)
            for number, grouping in enumerate(features.groupings):
                group = grouping.gather(history, known, slot, codes)
                group.starts = np.unique(group.starts)  # only the payment's own entity is left
                if group.labels:
                    ends = group.labels.starts[[0, -1]]
                    group.labels = group.labels._replace(starts=ends)
                for key in blocks.intersection(features.blocks(number)):
                    kind, out = computations[key], np.zeros((2, 200), np.float32)[:, 1:]
                    taken[turn] += microseconds(lambda k=kind, g=group, o=out: k.fill(g, o))
        return np.median(taken)

    def rows(self):
        spec = self.dataset.spec
        chosen = set(spec.blocks())
        followed = {key[1] for key in chosen if key[0] == "outcomes"}
        usual = self.margin(chosen)[0]
        yield "as chosen", self.ap(usual), self.cost(chosen - {("sequence",)})
        parts = {"discovered entities": {key for key in chosen if {*key[1:2]} & {*spec.found}}}
        for kind in (*kinds.KINDS, "pairs"):
            own = {key for key in self.widest.blocks() if key[0] == kind and key[1] in followed}
            parts[kind] = own & chosen or own
        for name, blocks in parts.items():
            if blocks and name != "declines":
                gain = self.ap(self.margin(chosen ^ blocks)[0]) - self.ap(usual)
                used = blocks <= chosen
                yield name + " (in use)" * used, -gain if used else gain, self.cost(blocks)
        for pipeline in ("ann", "tabm"):
            margin, cost = self.margin(chosen, pipeline)
            yield f"{pipeline} alone", self.ap(margin), cost
            yield (
                f"{pipeline}, a quarter of a blend",
                self.ap(3 * usual + margin) - self.ap(usual),
                cost,
            )


def microseconds(work):
    return min(timeit.repeat(work, number=20, repeat=3)) / 20 * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=[tasks.IEEE, *tasks.HISTORIES])
    for name in parser.parse_args().data:
        with tempfile.TemporaryDirectory() as folder:
            for what, ap, cost in Study(name, Path(folder, "w")).rows():
                print(f"{name:10} {what:32} AP {ap:7.3f} {cost:6.0f} µs", flush=True)


if __name__ == "__main__":
    main()
