"""Fit one AutoML tool and score a test file. Runs in the peers' own environment."""

import tempfile
import time

import pandas as pd


def autogluon(train, test, label, seconds):
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(label, eval_metric="average_precision", path=folder, verbosity=0)
        started = time.perf_counter()
        model.fit(train, time_limit=seconds)
        took = time.perf_counter() - started
        # Its best model is the ensemble, which it fits last.
        return model.predict_proba(test)[1].to_numpy(), took, took


def flaml(train, test, label, seconds):
    from flaml import AutoML

    model = AutoML()
    started = time.perf_counter()
    features = train.drop(columns=label)
    model.fit(features, train[label], metric="ap", time_budget=seconds, seed=0, verbose=0)
    took = time.perf_counter() - started
    return model.predict_proba(test)[:, 1], took, model.time_to_find_best_model


def fit(tool, train, test, label, seconds):
    tables = pd.read_parquet(train), pd.read_parquet(test)
    scores, took, to_best = {"autogluon": autogluon, "flaml": flaml}[tool](*tables, label, seconds)
    return {"seconds": took, "to_best": to_best, "scores": scores.tolist()}
