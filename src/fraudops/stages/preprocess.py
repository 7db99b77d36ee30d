"""Split the snapshot and build its features."""

from fraudops.data import splits
from fraudops.data.history import History
from fraudops.stages import Run
from fraudops.tuning.dataset import Dataset


def main(run: Run) -> None:
    settings = run.settings
    history = History.load(run.path("snapshot"), settings.data)
    parts = splits.for_training(history, settings.data, settings.split, settings.seed)
    Dataset.build(history, parts, settings).save(run.output("preprocess"))
