"""One pipeline's Optuna study."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState
from tqdm import tqdm

from fraudops.config.environment import cores
from fraudops.config.recipe import Range, Recipe
from fraudops.errors import FraudopsError
from fraudops.evaluation.metrics import at_threshold, average_precision
from fraudops.models.base import Job
from fraudops.tuning.folds import Fold
from fraudops.tuning.samplers import SAMPLERS
from fraudops.tuning.unit_cube import ENDED

log = logging.getLogger(__name__)
_SECONDS_A_LINE = 5
_FOLDS_AT_ONCE = 2  # fixed, so that pruning decides the same on any machine
_TIE = 1e-6  # the part that AP has in another objective, to break its ties


@dataclass(frozen=True)
class Outcome:
    ap: float
    params: dict[str, Any]
    margins: np.ndarray  # the best trial's, on every fold's validation rows
    trials: list[dict[str, Any]]
    fit_seconds: float  # for the best trial's slowest fold


class Search:
    """A study kept in `folder`. After an interruption it goes on as if there had been none."""

    def __init__(self, recipe: Recipe, folds: list[Fold], job: Job, folder: Path) -> None:
        self.recipe, self.folds, self.job, self.folder = recipe, folds, job, folder
        self.space = {name: _distribution(values) for name, values in recipe.dimensions.items()}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "journal.log.lock").unlink(missing_ok=True)  # a workspace has only one writer
        with (folder / "journal.log").open("a+b") as journal:  # a full disk leaves half a line
            journal.seek(0)
            journal.truncate(journal.read().rfind(b"\n") + 1)
        self.study = optuna.create_study(
            study_name="search",
            storage=JournalStorage(JournalFileBackend(str(folder / "journal.log"))),
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
            load_if_exists=True,
        )

    @property
    def ended(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=ENDED)

    @property
    def best(self) -> FrozenTrial | None:
        complete = (trial for trial in self.ended if trial.state == TrialState.COMPLETE)
        return max(complete, key=lambda trial: trial.values[0], default=None)

    def run(self, name: str, trials: int, deadline: Callable[["Search"], float]) -> Outcome:
        """Run until there are this many trials or, once one is complete, until the deadline."""
        next_line = 0.0
        with tqdm(
            desc=name, total=trials, initial=len(self.ended), leave=False, disable=None
        ) as bar:
            while len(self.ended) < trials:
                end = deadline(self) if self.best else math.inf
                if time.monotonic() >= end:
                    break
                if bar.disable and time.monotonic() >= next_line:  # no terminal, so no bar
                    log.info("%s: trial %d of %d", name, len(self.ended) + 1, trials)
                    next_line = time.monotonic() + _SECONDS_A_LINE
                self._try(self._ask(trials), replace(self.job, deadline=end))
                if self.best:
                    bar.set_postfix_str(f"best {self.recipe.objective} {self.best.value:.3f}")
                bar.update()
        if not (best := self.best):
            raise FraudopsError(f"Every trial failed: {self.ended[-1].user_attrs['error']}")
        margins = np.load(self.folder / f"{best.number}.npy")
        history = [_summary(number, trial) for number, trial in enumerate(self.ended)]
        ap, seconds = best.user_attrs["ap"], best.user_attrs["fit_seconds"]
        return Outcome(ap, best.params, margins, history, seconds)

    def _ask(self, trials: int) -> optuna.Trial:
        turn, starts = len(self.ended), self.recipe.starts
        # Seeding each turn afresh is what lets a resumed study take the same path.
        seed = int(np.random.SeedSequence([self.job.seed, turn]).generate_state(1)[0])
        self.study.sampler = SAMPLERS[self.recipe.sampler](seed, trials)
        if turn < len(starts) and not self.study.get_trials(states=[TrialState.WAITING]):
            self.study.enqueue_trial(starts[turn])
        return self.study.ask(self.space)

    def _try(self, trial: optuna.Trial, job: Job) -> None:
        try:
            value, margins = self._cross_validate(trial, job)
        except optuna.TrialPruned:
            self.study.tell(trial, state=TrialState.PRUNED)
        except (ArithmeticError, ValueError) as error:  # these hyperparameters don't work
            trial.set_user_attr("error", str(error))
            self.study.tell(trial, state=TrialState.FAIL)
        else:
            if not self.best or value > self.best.values[0]:
                np.save(self.folder / f"{trial.number}.npy", margins)
            self.study.tell(trial, value)

    def _cross_validate(self, trial: optuna.Trial, job: Job) -> tuple[float, np.ndarray]:
        params = trial.params

        def check(fold: Fold) -> tuple[np.ndarray, float, float, float]:
            started = time.monotonic()
            model, offset = fold.training.fit(self.recipe, params, job)
            seconds = time.monotonic() - started
            margin = model.margin(fold.x) + offset
            if not np.isfinite(margin).all():
                raise FloatingPointError("training diverged")
            value = ap = average_precision(fold.y, margin, fold.weight)
            if self.recipe.objective != "ap":
                cells = np.bincount(2 * fold.y + (margin >= offset), fold.weight, 4)
                value = float(at_threshold(*cells)[self.recipe.objective]) + _TIE * ap
            return margin, value, ap, seconds

        results: list[tuple[np.ndarray, float, float, float]] = []
        with ThreadPoolExecutor(min(cores(), _FOLDS_AT_ONCE)) as pool:
            for first in range(0, len(self.folds), _FOLDS_AT_ONCE):
                results += pool.map(check, self.folds[first : first + _FOLDS_AT_ONCE])
                margins, values, aps, seconds = zip(*results, strict=True)
                trial.report(float(np.mean(values)), first)
                early = self.recipe.prune and len(results) < len(self.folds)
                if job.overdue or (early and trial.should_prune()):
                    raise optuna.TrialPruned
        trial.set_user_attr("ap", float(np.mean(aps)))
        trial.set_user_attr("fit_seconds", max(seconds))
        return float(np.mean(values)), np.concatenate(margins)


def _distribution(values: Range | list[Any]) -> optuna.distributions.BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, values.log)
    return FloatDistribution(values.low, values.high, values.log)


def _summary(number: int, trial: FrozenTrial) -> dict[str, Any]:
    seconds = trial.duration.total_seconds() if trial.duration else 0
    state = trial.state.name.lower()
    outcome = {"state": state, "ap": trial.user_attrs.get("ap"), "seconds": round(seconds, 3)}
    return {"number": number, **outcome, "params": trial.params}
