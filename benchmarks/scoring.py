"""Batch scoring through each door, beside the same LightGBM models on ready features."""

from pathlib import Path

import numpy as np
from measure import best, call, cli

import fraudops

TARGETS = {"floor": 1 / 2, "goal": 1 / 1.3}


def speed_rows(bench):
    import pandas as pd

    for size in bench.sizes:
        root, new, folder = size.workspace(), size.future(), size.folder
        ready, scores, bare = (folder / f"{name}.parquet" for name in ("ready", "scores", "bare"))
        model = call(make_ready, root, new, ready).facts
        given = f"{model['rows']:,} rows, after {size.rows:,}"
        whole = alone = expected = None

        with bench.row("`score`, file to file", given, "LightGBM, file to file", **TARGETS) as row:
            row.ours = whole = cli("-C", root, "score", new, "-o", scores)
            row.peer = call(bare_files, model["files"], ready, bare)
            expected = pd.read_parquet(scores)["fraud_probability"].to_numpy()
            # Calibration keeps the order, so one model on one set of features ranks alike.
            ranked = expected[np.argsort(pd.read_parquet(bare)["margin"].to_numpy())]
            row.require((np.diff(ranked) > -1e-9).all(), "the two sides rank the rows differently")
        with bench.row("`score`, file to file", given, "LightGBM's `predict`", **TARGETS) as row:
            row.ours, row.peer = whole, (alone := call(bare_predict, model["files"], ready))
        for work, door in {"`Workspace.score`": api, "`mlflow.pyfunc`'s `predict`": pyfunc}.items():
            with bench.row(work, given, "LightGBM's `predict`") as row:
                row.ours, row.peer = call(door, root, new, scores), alone
                same = np.array_equal(pd.read_parquet(scores)["fraud_probability"], expected)
                row.require(same, "its probabilities aren't the command's")
        ready.unlink()


def champion(workspace, table):
    """The champion, its folder, and these rows' features."""
    from fraudops.detector import context
    from fraudops.detector.detector import Detector
    from fraudops.features import matrix
    from fraudops.ledger.store import Ledger
    from fraudops.registry.versions import Registry

    layout = workspace.layout
    folder = Registry.load(layout).require("champion").folder(layout)
    detector, ledger = Detector.load(folder), Ledger(layout.ledger)
    spec = detector.manifest.spec
    table = context.typed(table, spec, ledger, spec.roles.notation)
    placed = context.place(table, spec, ledger)
    return detector, folder, matrix.build(spec, table, placed.history, placed.rows)


def make_ready(root, new, ready):
    """Write the features as the champion's one member takes them. It may be a bag of models."""
    import pandas as pd

    detector, folder, features = champion(fraudops.Workspace(root), pd.read_parquet(new))
    (member,) = detector.members.values()
    x = member.encoder.transform(features)
    pd.DataFrame(x).rename(columns=str).to_parquet(ready, index=False)
    return {"files": [*map(str, folder.rglob("lightgbm.txt"))], "rows": len(x)}


def _bare(models, ready):
    import lightgbm
    import pandas as pd

    bag = [lightgbm.Booster(model_file=model) for model in models]

    def predict(x):
        return np.mean([booster.predict(x, raw_score=True) for booster in bag], axis=0)

    return predict, pd.read_parquet(ready).to_numpy()


def bare_files(models, ready, out):
    import pandas as pd

    predict, x = _bare(models, ready)
    pd.DataFrame({"margin": predict(x)}).to_parquet(out)


def bare_predict(models, ready):
    predict, x = _bare(models, ready)
    x = np.ascontiguousarray(x)
    predict(x[:100])
    return {"seconds": best(lambda: predict(x))[0]}


def _warm(predict, new, out):
    import pandas as pd

    table = pd.read_parquet(new)
    predict(table[:100])
    seconds, scores = best(lambda: predict(table))
    scores.to_parquet(out)
    return {"seconds": seconds}


def api(root, new, out):
    return _warm(fraudops.Workspace(root).score, new, out)


def pyfunc(root, new, out):
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{Path(root, 'mlruns/mlflow.db')}")
    return _warm(mlflow.pyfunc.load_model("models:/fraudops@champion").predict, new, out)
