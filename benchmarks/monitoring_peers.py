"""On how many days of a stream Evidently and NannyML raise an alarm, with their defaults."""

import json
import os
import sys
import time
import warnings

os.environ |= {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
warnings.simplefilter("ignore")

import nannyml  # noqa: E402
import pandas as pd  # noqa: E402
from evidently import Report  # noqa: E402
from evidently.presets import DataDriftPreset  # noqa: E402

table = pd.read_parquet(sys.argv[1])
table = table.astype(dict.fromkeys(table.select_dtypes("string"), object))
reference, new = table[table["reference"]], table[~table["reference"]]
columns = list(table.columns.drop(["label", "time", "reference"]))

drifted, started = [], time.perf_counter()
for _, day in new.groupby(new["time"].dt.date):
    report = Report([DataDriftPreset()]).run(day[columns], reference[columns])
    drifted.append(report.dict()["metrics"][0]["value"]["share"])
seconds = (time.perf_counter() - started) / len(drifted)


def alerts(calculator):
    results = calculator.fit(reference).calculate(new).filter(period="analysis").to_df()
    return results.xs("alert", axis=1, level=-1).astype(bool).any(axis=1)


daily = {"timestamp_column_name": "time", "chunk_period": "D"}
drift = alerts(nannyml.UnivariateDriftCalculator(columns, **daily))
scored = {"y_true": "label", "y_pred_proba": "score", "problem_type": "classification_binary"}
decay = alerts(nannyml.PerformanceCalculator(metrics=["average_precision"], **scored, **daily))
counts = {
    "Evidently, a column": sum(share > 0 for share in drifted),
    "Evidently, the data set": sum(share >= 0.5 for share in drifted),
    "Evidently's seconds a day": round(seconds, 2),
    "NannyML, a column": int(drift.sum()),
    "NannyML, AP": int(decay.sum()),
}
print(json.dumps(counts))
