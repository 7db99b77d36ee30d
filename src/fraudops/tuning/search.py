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
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState
from tqdm import tqdm

from fraudops.config.recipe import Range, Recipe
from fraudops.config.team import Team
from fraudops.errors import FraudopsError
from fraudops.evaluation.metrics import at_threshold, average_precision
from fraudops.evaluation.results import Trial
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


class Validated(NamedTuple):
    """A trial's result on one fold, or on all."""

    objective: float
    ap: float
    margins: np.ndarray
    fit_seconds: float  # of the slowest fold


@dataclass(frozen=True)
class Outcome:
    ap: float
    params: dict[str, Any]
    bag: list[dict[str, Any]]  # those of the trials to be averaged, starting with the best
    margins: np.ndarray  # the bag's, on every fold's validation rows
    trials: list[Trial]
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
        ranked = sorted(complete, key=lambda trial: -trial.values[0])[: self.recipe.bag]
        near = [trial for trial in ranked[1:] if trial.values[0] >= _NEAR * ranked[0].values[0]]
        return ranked[:1] + near

    @property
    def fit_seconds(self) -> float:
        return sum(trial.user_attrs["fit_seconds"] for trial in self.bag)

    def run(
        self, name: str, trials: int, deadline: Callable[[Search], float], engine: Engine = HERE
    ) -> Outcome:
        """Run trials, and give the best of them.

        Args:
            name: The pipeline's, for the progress bar.
            trials: How many the study is to have at most, with those of earlier runs.
            deadline: Gives the `time.monotonic()` at which to stop. It is asked before each trial,
                once one is complete.
            engine: Where the folds are fitted.

        Raises:
            FraudopsError: If every trial failed.
        """
        running: dict[Future[Validated], optuna.Trial] = {}
        next_line = 0.0
        at_once = 1 if self.recipe.sampler in IN_TURN else engine.trials_at_once
        bar = tqdm(desc=name, total=trials, initial=len(self.ended), leave=False, disable=None)
        with bar, ExitStack() as stack:
            pool, stopped = ThreadPoolExecutor(at_once), threading.Event()
            stack.callback(pool.shutdown, wait=False)
            stack.callback(stopped.set)  # after Ctrl-C, a trial begins no more folds
            while True:
                turn = _first_free_turn([*self.ended, *running.values()])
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
        return self._outcome()

    def _outcome(self) -> Outcome:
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
            result = ended.result()
        except optuna.TrialPruned:
            self.study.tell(trial, state=TrialState.PRUNED)
        except (ArithmeticError, ValueError) as error:  # these hyperparameters don't work
            trial.set_user_attr("error", str(error))
            self.study.tell(trial, state=TrialState.FAIL)
        else:
            bag = self.bag
            if len(bag) < self.recipe.bag or result.objective > bag[-1].values[0]:
                np.save(self.folder / f"{trial.number}.npy", result.margins)
            self.study.tell(trial, result.objective)

    def _cross_validate(
        self, trial: optuna.Trial, end: float, engine: Engine, stopped: threading.Event
    ) -> Validated:
        results: list[Validated] = []
        step = FITS_AT_ONCE if self.recipe.prune else len(self.folds)
        for first in range(0, len(self.folds), step):
            check = partial(_check, self.recipe, trial.params, self.job, end - time.monotonic())
            results += engine.map(check, self.folds[first : first + step])
            if stopped.is_set():
                raise CancelledError
            so_far = _over_folds(results)
            trial.report(so_far.objective, first)
            fitted = self.folds[: len(results)]
            trial.set_user_attr("fitted_rows", sum(len(fold.training.y) for fold in fitted))
            folds_remain = len(results) < len(self.folds)
            if time.monotonic() > end or (folds_remain and trial.should_prune()):
                raise optuna.TrialPruned
        trial.set_user_attr("ap", so_far.ap)
        trial.set_user_attr("fit_seconds", so_far.fit_seconds)
        return so_far


def _first_free_turn(trials: list[FrozenTrial | optuna.Trial]) -> int:
    """A trial that was killed has not ended, so its turn is taken again."""
    taken = {trial.user_attrs["turn"] for trial in trials}
    return next(turn for turn in count() if turn not in taken)


def _over_folds(results: list[Validated]) -> Validated:
    return Validated(
        objective=float(np.mean([result.objective for result in results])),
        ap=float(np.mean([result.ap for result in results])),
        margins=np.concatenate([result.margins for result in results]),
        fit_seconds=max(result.fit_seconds for result in results),
    )


def _check(
    recipe: Recipe, params: dict[str, Any], job: Job, seconds_left: float, fold: Fold
) -> Validated:
    """Fit and check one fold. It is given no deadline, as it may run on another machine's clock."""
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
    return Validated(value, ap, margin, seconds)


def _distribution(values: Range | list[Any]) -> optuna.distributions.BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, values.log)
    return FloatDistribution(values.low, values.high, values.log)


def _summary(number: int, trial: FrozenTrial) -> Trial:
    return {
        "number": number,
        "state": trial.state.name.lower(),
        "ap": cast(float, trial.user_attrs.get("ap")),
        "seconds": round(trial.duration.total_seconds(), 3) if trial.duration else 0,
        "started": trial.datetime_start.timestamp() if trial.datetime_start else 0,
        "params": trial.params,
    }
