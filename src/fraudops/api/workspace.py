"""The verbs that act on a workspace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from fraudops.config import environment
from fraudops.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fraudops.lifecycle.graph import Graph
    from fraudops.lifecycle.services import Services
    from fraudops.reading.files import Source
    from fraudops.stages import Run

Names = str | Sequence[str] | None  # a string may list several, with commas between


class Workspace:
    """A folder made by `init`. Opening one also switches the libraries' telemetry off."""

    def __init__(self, folder: str | Path = ".") -> None:
        from fraudops.config.layout import Layout

        environment.prepare()
        self.layout = Layout(Path(folder).expanduser().resolve())

    def __repr__(self) -> str:
        return f"Workspace({str(self.layout.root)!r})"

    def run(
        self, pipelines: Names = None, budget: str | None = None, spark: str | None = None
    ) -> dict[str, Any]:
        """Run every stage that is out of date, and return `results()`.

        `spark` is a master's address, or "off". It overrides the one in params.yaml.
        """
        with self.graph(pipelines, budget, spark) as graph:
            for stage in graph.stages:
                graph.run(stage.name)
            return self.results()

    def graph(
        self, pipelines: Names = None, budget: str | None = None, spark: str | None = None
    ) -> AbstractContextManager[Graph]:
        """The stages of dvc.yaml, for a flow to run one by one."""
        run = self._start(pipelines, budget, spark)
        from fraudops.lifecycle.graph import opened

        return opened(run)

    def stage(self, name: str, *pipeline: str) -> None:
        """Run one stage, as `dvc repro` does."""
        run = self._start(None, None, None)
        with self.layout.writing(), closing(run.engine):
            run.stage(name, *pipeline)

    def results(self) -> dict[str, Any]:
        """The last run's leaderboard, the columns it left out and its report, with `status()`."""
        from fraudops.config.layout import read_json

        folder = self.layout.data / "evaluate"
        if not (folder / "summary.json").exists():
            raise InputError("This workspace has no results. Train with `fraudops run`.")
        summary = read_json(folder / "summary.json")
        return {**summary, "report": str(folder / "report.html"), **self.status()}

    def score(
        self, data: Source, model: str | int = "champion", spark: str | None = None
    ) -> pd.DataFrame:
        """One row out per row in, in the same order. Adds nothing to the ledger."""
        import pandas as pd

        scored = pd.concat(self.scores(data, model, spark), ignore_index=True)
        return scored.set_axis(data.index) if isinstance(data, pd.DataFrame) else scored

    def scores(
        self, data: Source, model: str | int = "champion", spark: str | None = None
    ) -> Iterator[pd.DataFrame]:
        """`score`, in pieces. On Spark, they need never be in memory together."""
        from fraudops.lifecycle.batch_scoring import scores

        return scores(self.layout, data, model, spark)

    def stream(self, spark: str | None = None, once: bool = False) -> None:
        """Score the source in params.yaml until interrupted or, `once`, until it has no more."""
        from fraudops.distributed.cluster import Cluster
        from fraudops.distributed.stream import stream

        settings = self.layout.settings().spark
        master = settings.choose(spark) or "local[*]"
        with closing(Cluster(master, self.layout, settings)) as cluster:
            stream(cluster, once)

    def ingest(self, data: Source) -> dict[str, Any]:
        """Add transactions, labels or decisions to the ledger. A repeat changes nothing."""
        from fraudops.lifecycle.intake import ingest

        return ingest(self.layout, data)

    def ingest_inbox(self) -> list[dict[str, Any]]:
        """Ingest each file in the drop folder. One that is set aside doesn't stop the others."""
        from fraudops.lifecycle.intake import ingest_inbox

        return ingest_inbox(self.layout)

    def monitor(
        self, retrain: bool = False, pipelines: Names = None, budget: str | None = None
    ) -> dict[str, Any]:
        """The verdict on the champion and its evidence, with `status()` after any retraining."""
        from fraudops.lifecycle.watch import monitor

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
        from fraudops.config.layout import read_json
        from fraudops.registry.versions import Registry
        from fraudops.tracking import store

        team = self.layout.settings().team
        store.relocate(self.layout)
        registry = Registry.load(self.layout)
        checks = self.layout.monitor / "checks.json"
        last = read_json(checks)["checks"][-1] if checks.exists() else None
        return {
            **{
                role: version and version.model_dump() for role, version in registry.aliases.items()
            },
            "live": registry.explanation(),
            "changes": [change.model_dump() for change in registry.changes],
            "last_check": last
            and {k: last[k] for k in ("verdict", "now", "time", "model_version")},
            "data_hash": self.layout.data_hash(),
            "tracking_uri": team.mlflow or store.uri(self.layout),
        }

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

        return audit(self.layout, id)

    def up(
        self, prefect_port: int = 4200, mlflow_port: int = 5000
    ) -> AbstractContextManager[Services]:
        """Prefect's server, the deployments and MLflow's UI, for the length of a `with` block."""
        from fraudops.lifecycle.services import running

        self.layout.settings()
        return running(self.layout, prefect_port, mlflow_port)

    def _start(self, pipelines: Names, budget: str | None, spark: str | None) -> Run:
        started = monotonic()  # loading the libraries counts against the budget
        from fraudops.config.settings import SECOND, duration
        from fraudops.stages import Run
        from fraudops.tuning.budget import Budget

        seconds = None if budget is None else duration(str(budget)) / SECOND
        if seconds == 0:
            raise InputError("The budget must be longer than 0.")
        return Run.of(self.layout, _listed(pipelines), Budget(seconds, started), spark)


def _listed(names: Names) -> list[str]:
    return names.replace(",", " ").split() if isinstance(names, str) else list(names or [])
