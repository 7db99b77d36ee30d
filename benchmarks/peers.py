"""Fit one AutoML tool and score a test file. Runs in the peers' own environment.

python peers.py TOOL TRAIN TEST LABEL SECONDS OUT
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd


def autogluon(train, test, label, seconds):
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(label, eval_metric="average_precision", path=folder, verbosity=0)
        started = time.perf_counter()
        model.fit(train, time_limit=seconds)
        took = time.perf_counter() - started
        return model.predict_proba(test)[1].to_numpy(), took


def flaml(train, test, label, seconds):
    from flaml import AutoML

    model = AutoML()
    started = time.perf_counter()
    features = train.drop(columns=label)
    model.fit(features, train[label], metric="ap", time_budget=seconds, seed=0, verbose=0)
    took = time.perf_counter() - started
    return model.predict_proba(test)[:, 1], took


if __name__ == "__main__":
    tool, train, test, label, seconds, out = sys.argv[1:]
    fit = {"autogluon": autogluon, "flaml": flaml}[tool]
    scores, took = fit(pd.read_parquet(train), pd.read_parquet(test), label, int(seconds))
    np.savez(out, scores=scores, seconds=took)
