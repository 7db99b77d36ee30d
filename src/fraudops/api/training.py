"""A workspace's methods that train: runs, experiments, backtests and replays."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing
from time import monotonic
from typing import TYPE_CHECKING, Any

from fraudops.api.base import Names, WorkspaceBase, as_list, migrate_if_due
from fraudops.errors import InputError

if TYPE_CHECKING:
    from fraudops.evaluation.results import Comparison
    from fraudops.lifecycle.backtest import Backtest
    from fraudops.lifecycle.experiments import ListedExperiment
    from fraudops.lifecycle.graph import Graph
    from fraudops.lifecycle.replay import Replay
    from fraudops.lifecycle.results import Results, Status
    from fraudops.stages import Run


class TrainingMethods(WorkspaceBase):
    def run(
        self,
        pipelines: Names = None,
        budget: str | None = None,
        spark: str | None = None,
        experiment: str | None = None,
    ) -> Results:
        """Validate, tune, evaluate and register, running only the stages that are out of date.

        The first detector becomes the champion. A later one is the challenger until the gate or a
        person promotes it.

        Args:
            pipelines: Names of recipes in pipelines/. Default: those in params.yaml.
            budget: The most time to take, such as "120s". Default: as long as the trials take.
            spark: A Spark master's address, or "off". Default: the one in params.yaml.
            experiment: A name to keep the result under. Nothing is then registered.

        Returns:
            What `results` gives.

        Raises:
            FraudopsError: If another process is writing to the workspace.

        >>> results = workspace.run(["gbdt", "ann"], budget="10m")
        >>> results["leaderboard"][0]["test"]["ap"]["value"]
        """
        migrate_if_due(self.layout, writing=True)
        with self.graph(pipelines, budget, spark, experiment, wait=False) as graph:
            for stage in graph.stages:
                graph.run(stage.name)
            return self.results()

    def graph(
        self,
        pipelines: Names = None,
        budget: str | None = None,
        spark: str | None = None,
        experiment: str | None = None,
        wait: bool = True,
    ) -> AbstractContextManager[Graph]:
        """Open the stages of dvc.yaml, for a flow to run one by one.

        Args:
            pipelines, budget, spark, experiment: As for `run`.
            wait: Whether to wait for another process that is writing, or to raise.

        Returns:
            A context manager. Within it, this process is the workspace's only writer.

        >>> with workspace.graph() as graph:
        ...     for stage in graph.stages:
        ...         graph.run(stage.name)
        """
        run = self._new_run(pipelines, budget, spark, experiment)
        from fraudops.lifecycle.graph import opened

        return opened(run, wait)

    def stage(self, name: str, *pipeline: str) -> None:
        """Run one stage, as `dvc repro` and `dvc exp run` do. DVC records its outputs.

        Args:
            name: The stage's name in dvc.yaml.
            *pipeline: The pipeline's name, for `resample` and `train`.
        """
        run = self._new_run(None, None, None)
        from fraudops.lifecycle.graph import run_alone

        run_alone(run, name, *pipeline)

    def results(self) -> Results:
        """Read the last run's results.

        Returns:
            The `leaderboard`, best first, the columns `left_out`, the path of the `report`, the
            `version` or `experiment` that the detector became, and all that `status` gives.

        Raises:
            InputError: If nothing has been trained.
        """
        from fraudops.lifecycle.results import results

        return results(self.layout)

    def experiments(self) -> list[ListedExperiment]:
        """List what `run(experiment=...)` and `dvc exp run` have kept, the oldest first."""
        from fraudops.lifecycle.experiments import listed

        return listed(self.layout)

    def compare(self, first: str | int, second: str | int = "champion") -> Comparison:
        """Compare two detectors on the test rows that they share, and log that in MLflow.

        Args:
            first: An experiment's name, a version's number, "champion" or "challenger".
            second: Another of those.

        Returns:
            Under `metrics`, each one's figures and the paired difference, first less second. Also
            the `settings` that differ, and a `summary` in words.

        >>> workspace.run(pipelines="xgboost", experiment="boosted")
        >>> workspace.compare("boosted")["metrics"]["ap"]["difference"]
        """
        from fraudops.lifecycle.experiments import compare

        return compare(self.layout, str(first), str(second))

    def register(self, experiment: str) -> Status:
        """Make an experiment's detector the challenger, and let the gate judge it.

        Args:
            experiment: Its name, as in `experiments`.

        Returns:
            The `status` afterwards.
        """
        from fraudops.lifecycle.experiments import register

        register(self.layout, experiment)
        return self.status()

    def backtest(
        self,
        train: str = "7d",
        test: str = "7d",
        folds: int = 4,
        first_test: str | None = None,
        *,
        pipelines: Names = None,
        budget: str | None = None,
        baseline: str | None = None,
        k: int = 100,
        fpr: float = 0.005,
        keep_known_cards: bool = False,
        spark: str | None = None,
    ) -> Backtest:
        """Retrain and test over rolling windows. It changes nothing in the workspace.

        Args:
            train: The length of a training window.
            test: The length of a test window.
            folds: The number of test windows.
            first_test: The date on which the tests begin. Default: as late as the labels allow.
            pipelines, budget, spark: As for `run`.
            baseline: A column of your current scores, higher for fraud, to compare with.
            k: How many cards can be checked in a day, for card precision.
            fpr: The false-positive rate at which recall is measured.
            keep_known_cards: Whether to test cards whose fraud was known already.

        Returns:
            The `chosen` pipeline and its metrics in each of the `folds`, the means of all the
            `pipelines`, and any `gain_over_baseline`.

        >>> workspace.backtest("21d", folds=2, baseline="current_score")["gain_over_baseline"]
        """
        run = self._new_run(pipelines, budget, spark)
        from fraudops.lifecycle.backtest import Protocol, backtest

        protocol = Protocol(train, test, folds, first_test, baseline, k, fpr, keep_known_cards)
        with closing(run.engine):
            return backtest(run, protocol)

    def replay(
        self, start: str | None = None, pipelines: Names = None, budget: str | None = None
    ) -> Replay:
        """Compare never, weekly and triggered retraining over the ledger's past.

        Each week costs a training run. Only the plot is written to the workspace.

        Args:
            start: The first day. Default: two fifths of the way through the ledger.
            pipelines: What to train. Default: the first in params.yaml.
            budget: The most time for each training run.

        Returns:
            Under `strategies`, each one's money saved, gain over never retraining, and AP, with
            the days of its retrains and promotions. Also the path of the `plot`.
        """
        from fraudops.lifecycle.replay import replay

        names = as_list(pipelines or self.layout.settings().pipelines[:1])
        return replay(
            self.layout, start, names, lambda copy: TrainingMethods(copy.root).run(names, budget)
        )

    def reproduce(
        self,
        pipeline: str,
        trials: int | None = None,
        seeds: int | None = None,
        tables: Names = None,
    ) -> dict[str, Any]:
        """Measure a paper's methods under its own protocol and under the leak-free one.

        It registers nothing, and writes only under data/reproduce/.

        Args:
            pipeline: One whose recipe has a `paper` section.
            trials: The number of trials in each search. Default: the paper's.
            seeds: How often to repeat each measurement. Default: the recipe's.
            tables: Which of the paper's comparisons to make, or "all". Default: the main ones.

        Returns:
            Under `tables`, each row's `published`, `paper_protocol` and `leak_free` figures.
            Under `files`, the paths of the curves and the alerts.
        """
        from fraudops.papers import reproduce

        return reproduce(self.layout, pipeline, trials, seeds, as_list(tables))

    def _new_run(
        self, pipelines: Names, budget: str | None, spark: str | None, experiment: str | None = None
    ) -> Run:
        started = monotonic()  # loading the libraries counts against the budget
        from fraudops.config.settings import SECOND, duration
        from fraudops.stages import Run
        from fraudops.tuning.budget import Budget

        seconds = None if budget is None else duration(str(budget)) / SECOND
        if seconds == 0:
            raise InputError("The budget must be longer than 0.")
        return Run.of(self.layout, as_list(pipelines), Budget(seconds, started), spark, experiment)
