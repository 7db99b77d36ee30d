"""Run one pipeline's study, then fit its best trial for the test and for the detector."""

import hashlib
import shutil
import time
from functools import lru_cache
from pathlib import Path

from fraudops.config.layout import read_json, write_json
from fraudops.detector.member import Member
from fraudops.stages import Run
from fraudops.tuning import pilot, recipes
from fraudops.tuning.attempt import attempt
from fraudops.tuning.dataset import Dataset, save_arrays
from fraudops.tuning.folds import Fold
from fraudops.tuning.training import train


def main(run: Run, name: str) -> None:
    started = time.time()
    recipes.check(name, run.recipes[name])  # this loads a class of the user's, for Spark to return
    run.engine.open()  # a cluster that is down is no fault of this pipeline
    dataset, out = Dataset.load(run.path("preprocess")), run.output("train", name)
    seconds = run.budget.share(name, run.recipes, dataset.test_rows)
    prepared = run.path("resample", name)
    with attempt(name, seconds) as result:
        if result["status"] == "done":
            result.update(read_json(prepared / "result.json"))
        if result["status"] == "done":
            folds = [Fold.load(folder) for folder in sorted(prepared.glob("fold*"))]
            study, recipe = _study_folder(run, name, prepared), run.recipes[name]
            plan = read_json(run.path("plan", f"train@{name}.json"))
            others = [start for start in recipe.start if start not in plan["start"]]
            recipe = recipe.model_copy(update={"start": (*plan["start"], *others)})
            trained = train(
                name,
                recipe,
                dataset,
                folds,
                run.settings,
                study,
                run.budget,
                seconds,
                plan["weigh_recent"],
                run.engine,
                team=run.settings.team,
                par=_par(run) if plan["rivalled"] else 0.0,
            )
            save_arrays(out, {"validation": trained.validation, "test": trained.tests[0]})
            if trained.member:
                trained.member.save(out / "member")
                Member.load(out / "member")  # if it can't be, only this pipeline has failed
            result.update(params=trained.params, trials=trained.trials)
            result.update(started=started, seconds=time.time() - started)
    write_json(out / "result.json", result)


def _par(run: Run) -> float:
    folder = run.path("preprocess")
    written_at = (folder / "dataset.json").stat().st_mtime_ns
    return _par_of(folder, written_at, run.settings.search.fold_rows, run.settings.seed)


@lru_cache(maxsize=1)
def _par_of(folder: Path, written_at: int, fold_rows: int, seed: int) -> float:
    """A run's pipelines share it, until the dataset is written again."""
    return pilot.par(Dataset.load(folder), fold_rows, seed)


def _study_folder(run: Run, name: str, prepared: Path) -> Path:
    """A study is resumed only by a search with the same folds, settings and code.

    It is no output of the stage, because DVC deletes those before it starts.
    """
    digest = hashlib.sha256(run.recipes[name].model_dump_json().encode())
    digest.update(run.settings.model_dump_json(include={"seed", "search"}).encode())
    digest.update(b"database" if run.settings.team.optuna_database else b"")
    for path in [run.path("plan", f"train@{name}.json"), *sorted(prepared.rglob("*.npy"))]:
        digest.update(path.read_bytes())
    folder = run.path("studies", name, digest.hexdigest()[:16])
    for stale in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(stale)
    return folder
