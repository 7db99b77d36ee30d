"""Evidently and NannyML on a stream's days, with their defaults. Runs in their own environment."""

import os
import statistics
import time
import warnings

import pandas as pd


def _read(path):
    """The reference, the new rows, and the columns to watch."""
    os.environ |= {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
    warnings.simplefilter("ignore")
    table = pd.read_parquet(path)
    table = table.astype(dict.fromkeys(table.select_dtypes("string"), object))
    columns = list(table.columns.drop(["label", "time", "reference"]))
    return table[table["reference"]], table[~table["reference"]], columns


def evidently(path):
    """Each day's share of drifted columns, and the median seconds of a day after the first."""
    reference, new, columns = _read(path)
    from evidently import Report
    from evidently.presets import DataDriftPreset

    drifted, seconds = [], []
    for _, day in new.groupby(new["time"].dt.date):
        started = time.perf_counter()
        report = Report([DataDriftPreset()]).run(day[columns], reference[columns])
        drifted.append(report.dict()["metrics"][0]["value"]["share"])
        seconds.append(time.perf_counter() - started)
    return {"seconds": statistics.median(seconds[1:]), "drifted": drifted}


def alarms(path):
    """On how many days each raises an alarm."""
    (reference, new, columns), drifted = _read(path), evidently(path)["drifted"]
    import nannyml

    def alerts(calculator):
        results = calculator.fit(reference).calculate(new).filter(period="analysis").to_df()
        return int(results.xs("alert", axis=1, level=-1).astype(bool).any(axis=1).sum())

    daily = {"timestamp_column_name": "time", "chunk_period": "D"}
    scored = {"y_true": "label", "y_pred_proba": "score", "problem_type": "classification_binary"}
    decay = nannyml.PerformanceCalculator(metrics=["average_precision"], **scored, **daily)
    return {
        "Evidently, a column": sum(share > 0 for share in drifted),
        "Evidently, the data set": sum(share >= 0.5 for share in drifted),
        "NannyML, a column": alerts(nannyml.UnivariateDriftCalculator(columns, **daily)),
        "NannyML, AP": alerts(decay),
    }
