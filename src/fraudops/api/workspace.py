"""The verbs that act on a workspace."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from fraudops.api.alerts import Alerts
from fraudops.api.rules import Lists, Rules
from fraudops.config import environment
from fraudops.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fraudops.config.settings import FileOptions
    from fraudops.lifecycle.graph import Graph
    from fraudops.lifecycle.services import Services
    from fraudops.reading.files import Source
    from fraudops.stages import Run

Names = str | Sequence[str] | None  # a string may list several, with commas between


class Workspace:
    """A folder made by `init`. Opening one also switches the libraries' telemetry off.

    The first time that one of format 1 is opened, its card numbers are replaced by tokens.
    """

    def __init__(self, folder: str | Path = ".") -> None:
        from fraudops.config.layout import Layout

        environment.prepare()
        self.layout = Layout(Path(folder).expanduser().resolve())
        self.rules, self.lists = Rules(self.layout), Lists(self.layout)
        self.alerts = Alerts(self.layout, self._located)
        self._migrate()

    def __repr__(self) -> str:
        return f"Workspace({str(self.layout.root)!r})"

    def run(
        self,
        pipelines: Names = None,
        budget: str | None = None,
        spark: str | None = None,
        experiment: str | None = None,
    ) -> dict[str, Any]:
        """Run every stage that is out of date, and return `results()`.

        `spark` is a master's address, or "off". It overrides the one in params.yaml.
        With an `experiment`, the result is kept under that name, and nothing is registered.
        """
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
        """The stages of dvc.yaml, for a flow to run one by one, once no other process writes."""
        run = self._start(pipelines, budget, spark, experiment)
        from fraudops.lifecycle.graph import opened

        return opened(run, wait)

    def stage(self, name: str, *pipeline: str) -> None:
        """Run one stage, as `dvc repro` and `dvc exp run` do."""
        run = self._start(None, None, None)
        from fraudops.lifecycle.graph import run_alone

        run_alone(run, name, *pipeline)

    def results(self) -> dict[str, Any]:
        """The last run's leaderboard, the columns it left out and its report, with `status()`."""
        from fraudops.lifecycle.results import results

        return {**results(self.layout), **self.status()}

    def experiments(self) -> list[dict[str, Any]]:
        """What `run(experiment=...)` and `dvc exp run` have kept, the oldest first."""
        from fraudops.lifecycle.experiments import listed

        return listed(self.layout)

    def compare(self, first: str | int, second: str | int = "champion") -> dict[str, Any]:
        """Two experiments or versions, paired on the test rows that they share."""
        from fraudops.lifecycle.experiments import compare

        return compare(self.layout, str(first), str(second))

    def register(self, experiment: str) -> dict[str, Any]:
        """Make an experiment's detector the challenger, and let the gate judge it."""
        from fraudops.lifecycle.experiments import register

        register(self.layout, experiment)
        return self.status()

    def share(self) -> dict[str, Any]:
        """Copy the ledger and the registry to data/shared, for `dvc push` to carry."""
        from fraudops.lifecycle.remote import share

        return share(self.layout)

    def adopt(self) -> dict[str, Any]:
        """Take from data/shared, after `dvc pull`, what this workspace lacks."""
        from fraudops.lifecycle.remote import adopt

        adopt(self.layout)
        self._migrate()
        return self.status()

    def backup(self, file: str | Path) -> dict[str, Any]:
        """Write the workspace to a new tar file, for `restore`. The scorer may be running."""
        from fraudops.desk import store
        from fraudops.lifecycle.backup import backup

        target = Path(file).expanduser().resolve()
        return backup(self.layout, target, {self.layout.desk: store.STORE})

    def erase(self, column: str, *values: object, force: bool = False) -> dict[str, Any]:
        """Remove a customer from the workspace, for good, and say what it could not reach."""
        from fraudops.desk import store
        from fraudops.lifecycle.erasure.command import erase

        return erase(self.layout, column, values, force, [store.erase])

    def score(
        self, data: Source, model: str | int = "champion", spark: str | None = None, **reading: Any
    ) -> pd.DataFrame:
        """One row out per row in, in the same order. Adds nothing to the ledger.

        `reading` takes `query` for a database's URL, and `encoding`, `header_row` and `sheet`.
        """
        import pandas as pd

        scored = pd.concat(self.scores(data, model, spark, **reading), ignore_index=True)
        return scored.set_axis(data.index) if isinstance(data, pd.DataFrame) else scored

    def scores(
        self, data: Source, model: str | int = "champion", spark: str | None = None, **reading: Any
    ) -> Iterator[pd.DataFrame]:
        """`score`, in pieces. On Spark, they need never be in memory together."""
        from fraudops.lifecycle.batch_scoring import scores

        return scores(self.layout, *self._located(data, **reading), model, spark)

    def features(self, data: Source, model: str | int = "champion", **reading: Any) -> pd.DataFrame:
        """The features that the detector sees, one row per row. `reading` is as for `score`."""
        import pandas as pd

        from fraudops.detector import inspection
        from fraudops.reading.files import read_table

        table = inspection.features(self.layout, model, read_table(*self._located(data, **reading)))
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table

    def importances(self, model: str | int = "champion") -> pd.Series:
        """How far each topic of features moves the log-odds of a fraud, the largest first."""
        from fraudops.detector import inspection

        return inspection.importances(self.layout, model)

    def stream(self, spark: str | None = None, once: bool = False) -> None:
        """Score the source in params.yaml until interrupted or, `once`, until it has no more."""
        from fraudops.distributed.cluster import Cluster
        from fraudops.distributed.stream import stream

        settings = self.layout.settings().spark
        master = settings.choose(spark) or "local[*]"
        with closing(Cluster(master, self.layout, settings)) as cluster:
            stream(cluster, once)

    def ingest(self, data: Source, *, labels: bool = False, **reading: Any) -> dict[str, Any]:
        """Add transactions, labels, decisions or a side table's rows. A repeat changes nothing.

        `labels` says that it is a list of chargebacks or labels, where its names don't show that.
        `reading` is as for `score`.
        """
        from fraudops.lifecycle.intake import ingest
        from fraudops.lifecycle.watch import follow_mlflow

        result = ingest(self.layout, *self._located(data, **reading), labels)
        follow_mlflow(self.layout)
        return result

    def ingest_inbox(self) -> list[dict[str, Any]]:
        """Ingest the drop folder's files and the databases. One that fails stops no other."""
        from fraudops.lifecycle.intake import ingest_inbox

        self.layout.settings()
        with self.layout.writing(wait=True):
            return ingest_inbox(self.layout)

    def monitor(
        self, retrain: bool = False, pipelines: Names = None, budget: str | None = None
    ) -> dict[str, Any]:
        """The verdict on the champion and its evidence, with `status()` after any retraining."""
        from fraudops.lifecycle.watch import monitor

        self.layout.settings()
        with self.layout.writing(wait=True):
            result = monitor(self.layout)
            result["retrain"]["done"] = retrain and result["retrain"]["due"]
            if result["retrain"]["done"]:
                self.run(pipelines, budget)
        return {**result, **self.status()}

    def promote(self, force: bool = False) -> dict[str, Any]:
        """Make the challenger champion. One that is worse beyond chance needs `force`."""
        from fraudops.lifecycle.watch import promote

        promote(self.layout, force)
        return self.status()

    def rollback(self) -> dict[str, Any]:
        """Restore the previous champion."""
        from fraudops.lifecycle.watch import rollback

        rollback(self.layout)
        return self.status()

    def limits(self) -> dict[str, Any]:
        """What each choice of `alert_budget` and `decline_limit` gives. Writes only its chart."""
        from fraudops.lifecycle.rule_commands import limits

        return limits(self.layout)

    def replay(
        self, start: str | None = None, pipelines: Names = None, budget: str | None = None
    ) -> dict[str, Any]:
        """Compare ways to retrain over the ledger's past. Writes only its plot."""
        from fraudops.lifecycle.replay import replay

        names = _listed(pipelines or self.layout.settings().pipelines[:1])
        return replay(
            self.layout, start, names, lambda copy: Workspace(copy.root).run(names, budget)
        )

    def status(self) -> dict[str, Any]:
        """The champion and the challenger, how they came to be, and the last verdict."""
        from fraudops.lifecycle.results import status

        return status(self.layout)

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
    ) -> dict[str, Any]:
        """Retrain and test over rolling windows. Changes nothing in the workspace."""
        run = self._start(pipelines, budget, spark)
        from fraudops.lifecycle.backtest import Protocol, backtest

        protocol = Protocol(train, test, folds, first_test, baseline, k, fpr, keep_known_cards)
        with closing(run.engine):
            return backtest(run, protocol)

    def reproduce(
        self,
        pipeline: str,
        trials: int | None = None,
        seeds: int | None = None,
        tables: Names = None,
    ) -> dict[str, Any]:
        """A paper's figures, beside ours under its protocol and under the leak-free one.

        Registers nothing, and writes only under data/reproduce/.
        """
        from fraudops.papers import reproduce

        return reproduce(self.layout, pipeline, trials, seeds, _listed(tables))

    def serve(self, port: int = 8000, host: str = "127.0.0.1", shadow: bool = False) -> None:
        """Score over HTTP until interrupted. `shadow` also records the challenger's scores."""
        from fraudops.serving.server import serve

        serve(self.layout, host, port, shadow)

    def audit(self, id: str | int) -> dict[str, Any]:
        """A decision of the scorer or the stream, with its inputs, its reasons and what made it."""
        from fraudops.serving.audit import audit

        decision = audit(self.layout, id)
        return decision | {"verdicts": self.alerts.verdicts(decision["id"])}

    def desk(
        self,
        port: int = 8100,
        host: str = "127.0.0.1",
        proxy: str | None = None,
        user_header: str | None = None,
    ) -> None:
        """Serve the investigators' pages until interrupted.

        Beyond loopback, `proxy` is the address of one that signs people in, and `user_header` the
        header in which it names them.
        """
        from fraudops.desk.server import serve

        serve(self.layout, host, port, user_header, proxy)

    def up(
        self, prefect_port: int = 4200, mlflow_port: int = 5000, desk_port: int | None = None
    ) -> AbstractContextManager[Services]:
        """Prefect's server, the deployments, MLflow's UI and the desk, for a `with` block."""
        from fraudops.lifecycle.services import running

        self.layout.settings()
        return running(self.layout, prefect_port, mlflow_port, desk_port)

    def _migrate(self) -> None:
        from fraudops.config.layout import read_json

        header = self.layout.ledger / "ledger.json"
        if not os.access(header, os.W_OK):  # there is no ledger, or it can only be read
            return
        cards = read_json(header).get("cards")
        if not cards or cards["migrating"]:
            from fraudops.lifecycle.card_migration import migrate

            migrate(self.layout)

    def _located(
        self,
        data: Source,
        query: str | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
    ) -> tuple[Source, FileOptions]:
        from fraudops.reading.files import source_of

        usual = self.layout.settings().data.file_options
        options = usual.overruled(encoding=encoding, header_row=header_row, sheet=sheet)
        return source_of(data, query), options

    def _start(
        self, pipelines: Names, budget: str | None, spark: str | None, experiment: str | None = None
    ) -> Run:
        started = monotonic()  # loading the libraries counts against the budget
        from fraudops.config.settings import SECOND, duration
        from fraudops.stages import Run
        from fraudops.tuning.budget import Budget

        seconds = None if budget is None else duration(str(budget)) / SECOND
        if seconds == 0:
            raise InputError("The budget must be longer than 0.")
        return Run.of(self.layout, _listed(pipelines), Budget(seconds, started), spark, experiment)


def _listed(names: Names) -> list[str]:
    return names.replace(",", " ").split() if isinstance(names, str) else list(names or [])
