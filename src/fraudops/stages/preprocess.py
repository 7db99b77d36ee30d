"""Split the snapshot and build its features."""

from functools import partial

from fraudops.ledger.splits import for_training
from fraudops.stages import Run
from fraudops.tuning import pilot
from fraudops.tuning.dataset import Dataset


def main(run: Run) -> None:
    settings = run.settings
    split = partial(for_training, roles=settings.data, settings=settings.split, seed=settings.seed)
    parts = run.engine.load(run.path("snapshot"), settings.data)
    history = parts.sample(settings, split)
    dataset = Dataset.build(history, split(history), settings, parts)
    pilot.with_risks(dataset, settings.seed).save(run.output("preprocess"))
