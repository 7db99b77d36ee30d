"""Fit one pipeline's preprocessing and resamplers on each fold's training part, once."""

from fraudops.config.layout import write_json
from fraudops.stages import Run
from fraudops.tuning import folds
from fraudops.tuning.attempt import attempt
from fraudops.tuning.dataset import Dataset


def main(run: Run, name: str) -> None:
    dataset, out = Dataset.load(run.path("preprocess")), run.output("resample", name)
    seconds = run.budget.share(name, run.recipes, dataset.test_rows)
    with attempt(name, seconds) as result:
        if result["status"] == "done":
            made = folds.prepare(dataset, run.recipes[name], run.settings, seconds)
            for number, fold in enumerate(made):
                fold.save(out / f"fold{number:02d}")
    write_json(out / "result.json", result)
