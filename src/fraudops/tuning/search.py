"""One pipeline's Optuna study."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState
from tqdm import tqdm

from fraudops.config.recipe import Range, Recipe
from fraudops.config.team import Team
from fraudops.errors import FraudopsError
from fraudops.evaluation.metrics import at_threshold, average_precision
from fraudops.models.base import Job
from fraudops.tuning.engine import FITS_AT_ONCE, HERE, Engine
from fraudops.tuning.folds import Fold
from fraudops.tuning.samplers import IN_TURN, SAMPLERS
from fraudops.tuning.storage import locate
from fraudops.tuning.unit_cube import ENDED

log = logging.getLogger(__name__)
_SECONDS_A_LINE = 5
_NEAR = 0.95  # of the best objective, for a trial to join the bag
_TIE = 1e-6  # the part that AP has in another objective, to break its ties

Validated = tuple[float, np.ndarray]  # a trial's objective, and its margins


@dataclass(frozen=True)
class Outcome:
    ap: float
    params: dict[str, Any]
    bag: list[dict[str, Any]]  # those of the trials to be averaged, starting with the best
    margins: np.ndarray  # the bag's, on every fold's validation rows
    trials: list[dict[str, Any]]
    fit_seconds: float  # for the bag, on its slowest fold


class Search:
    """A study kept in `folder`. After an interruption it goes on as if there had been none."""

    def __init__(
        self, recipe: Recipe, folds: list[Fold], job: Job, folder: Path, team: Team | None = None
    ) -> None:
        self.recipe, self.folds, self.job, self.folder = recipe, folds, job, folder
        self.space = {name: _distribution(values) for name, values in recipe.dimensions.items()}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        name, storage = locate(folder, team)
        self.study = optuna.create_study(
            study_name=name,
            storage=storage,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
            load_if_exists=True,
        )

    @property
    def ended(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=ENDED)

    @property
    def best(self) -> FrozenTrial | None:
        return next(iter(self.bag), None)

    @property
    def bag(self) -> list[FrozenTrial]:
        """The best trials. Validation can't tell those apart that are near the first."""
        complete = (trial for trial in self.ended if trial.state == TrialState.COMPLETE)
        first = sorted(complete, key=lambda trial: -trial.values[0])[: self.recipe.bag]
        return [t for t in first if t is first[0] or t.values[0] >= _NEAR * first[0].values[0]]

    @property
    def fit_seconds(self) -> float:
        return sum(trial.user_attrs["fit_seconds"] for trial in self.bag)

    def run(
        self, name: str, trials: int, deadline: Callable[["Search"], float], engine: Engine = HERE
    ) -> Outcome:
        """Run until there are this many trials or, once one is complete, until the deadline."""
        running: dict[Future[Validated], optuna.Trial] = {}
        next_line = 0.0
        at_once = 1 if self.recipe.sampler in IN_TURN else engine.trials_at_once
        bar = tqdm(desc=name, total=trials, initial=len(self.ended), leave=False, disable=None)
        with bar, ExitStack() as stack:
            pool, stopped = ThreadPoolExecutor(at_once), threading.Event()
            stack.callback(pool.shutdown, wait=False)
            stack.callback(stopped.set)  # after Ctrl-C, a trial begins no more folds
            while True:
                taken = {trial.user_attrs["turn"] for trial in [*self.ended, *running.values()]}
                turn = min(set(range(len(taken) + 1)) - taken)
                end = deadline(self) if self.best else math.inf
                if len(running) < at_once and turn < trials and time.monotonic() < end:
                    if bar.disable and time.monotonic() >= next_line:  # no terminal, so no bar
                        log.info("%s: trial %d of %d", name, turn + 1, trials)
                        next_line = time.monotonic() + _SECONDS_A_LINE
                    trial = self._ask(turn, trials)
                    running[pool.submit(self._cross_validate, trial, end, engine, stopped)] = trial
                elif running:
                    ended = wait(running, return_when=FIRST_COMPLETED).done.pop()
                    self._tell(running.pop(ended), ended)
                    if self.best:
                        bar.set_postfix_str(f"best {self.recipe.objective} {self.best.value:.3f}")
                    bar.update()
                else:
                    break
        if not (best := self.best):
            raise FraudopsError(f"Every trial failed: {self.ended[-1].user_attrs['error']}")
        margins = np.mean([np.load(self.folder / f"{t.number}.npy") for t in self.bag], axis=0)
        history = [_summary(number, trial) for number, trial in enumerate(self.ended)]
        bag = [trial.params for trial in self.bag]
        return Outcome(best.user_attrs["ap"], best.params, bag, margins, history, self.fit_seconds)

    def _ask(self, turn: int, trials: int) -> optuna.Trial:
        starts = self.recipe.starts
        # Seeding each turn afresh is what lets a resumed study take the same path.
        seed = int(np.random.SeedSequence([self.job.seed, turn]).generate_state(1)[0])
        self.study.sampler = SAMPLERS[self.recipe.sampler](seed, trials)
        if turn < len(starts) and not self.study.get_trials(states=[TrialState.WAITING]):
            self.study.enqueue_trial(starts[turn])
        trial = self.study.ask(self.space)
        trial.set_user_attr("turn", turn)
        return trial

    def _tell(self, trial: optuna.Trial, ended: Future[Validated]) -> None:
        try:
            value, margins = ended.result()
        except optuna.TrialPruned:
            self.study.tell(trial, state=TrialState.PRUNED)
        except (ArithmeticError, ValueError) as error:  # these hyperparameters don't work
            trial.set_user_attr("error", str(error))
            self.study.tell(trial, state=TrialState.FAIL)
        else:
            bag = self.bag
            if len(bag) < self.recipe.bag or value > bag[-1].values[0]:
                np.save(self.folder / f"{trial.number}.npy", margins)
            self.study.tell(trial, value)

    def _cross_validate(
        self, trial: optuna.Trial, end: float, engine: Engine, stopped: threading.Event
    ) -> Validated:
        results: list[tuple[np.ndarray, float, float, float]] = []
        step = FITS_AT_ONCE if self.recipe.prune else len(self.folds)
        for first in range(0, len(self.folds), step):
            check = partial(_check, self.recipe, trial.params, self.job, end - time.monotonic())
            results += engine.map(check, self.folds[first : first + step])
            if stopped.is_set():
                raise CancelledError
            margins, values, aps, seconds = zip(*results, strict=True)
            trial.report(float(np.mean(values)), first)
            fitted = self.folds[: len(results)]
            trial.set_user_attr("fitted_rows", sum(len(fold.training.y) for fold in fitted))
            early = len(results) < len(self.folds)
            if time.monotonic() > end or (early and trial.should_prune()):
                raise optuna.TrialPruned
        trial.set_user_attr("ap", float(np.mean(aps)))
        trial.set_user_attr("fit_seconds", max(seconds))
        return float(np.mean(values)), np.concatenate(margins)


def _check(
    recipe: Recipe, params: dict[str, Any], job: Job, seconds_left: float, fold: Fold
) -> tuple[np.ndarray, float, float, float]:
    """One fold's margins, objective, AP and fitting time. It may run on another machine's clock."""
    started = time.monotonic()
    model, offset = fold.training.fit(recipe, params, replace(job, deadline=started + seconds_left))
    seconds = time.monotonic() - started
    margin = model.margin(fold.x) + offset
    if not np.isfinite(margin).all():
        raise FloatingPointError("training diverged")
    value = ap = average_precision(fold.y, margin, fold.weight)
    if recipe.objective != "ap":
        cells = np.bincount(2 * fold.y + (margin >= offset), fold.weight, 4)
        value = float(at_threshold(*cells)[recipe.objective]) + _TIE * ap
    return margin, value, ap, seconds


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
    started = trial.datetime_start and trial.datetime_start.timestamp()
    return {"number": number, **outcome, "started": started, "params": trial.params}
