"""A workspace's methods that score payments, and that look inside a detector."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from fraudops.api.base import WorkspaceBase, migrate_if_due

if TYPE_CHECKING:
    import pandas as pd

    from fraudops.reading.files import Source


class ScoringMethods(WorkspaceBase):
    def score(
        self, data: Source, model: str | int = "champion", spark: str | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Score and decide a table of payments. It adds nothing to the ledger.

        Args:
            data: A DataFrame, a file, a folder, a pattern of files, or a database's URL.
            model: "champion", "challenger" or a version's number.
            spark: A Spark master's address, or "off". Default: the one in params.yaml.
            **reading: `query` for a database; `encoding`, `header_row` and `sheet` for a file.

        Returns:
            One row for each row of `data`, in its order, and with a DataFrame's index. The columns
            are the id, `fraud_probability`, `decision`, `model_version`, `reasons`, `cause`,
            `rules`, `policy_version` and `expected_saving`.

        Raises:
            InputError: If a needed column is missing, or a cell can't be read.

        >>> scores = workspace.score("april.csv")
        >>> scores[scores["decision"] != "approve"]
        """
        import pandas as pd

        scored = pd.concat(self.scores(data, model, spark, **reading), ignore_index=True)
        return scored.set_axis(data.index) if isinstance(data, pd.DataFrame) else scored

    def scores(
        self, data: Source, model: str | int = "champion", spark: str | None = None, **reading: Any
    ) -> Iterator[pd.DataFrame]:
        """Give the result of `score` in pieces, which on Spark need never be in memory together.

        >>> for piece in workspace.scores("exports/", spark="spark://host:7077"):
        ...     piece.to_sql("scores", database, if_exists="append")
        """
        from fraudops.lifecycle.batch_scoring import scores

        return scores(self.layout, *self._source(data, **reading), model, spark)

    def features(self, data: Source, model: str | int = "champion", **reading: Any) -> pd.DataFrame:
        """Compute the features that a detector sees. The arguments are as for `score`.

        Returns:
            One row for each row of `data`, with a column for each feature.
        """
        import pandas as pd

        from fraudops.detector import inspection
        from fraudops.reading.files import read_table

        table = inspection.features(self.layout, model, read_table(*self._source(data, **reading)))
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table

    def importances(self, model: str | int = "champion") -> pd.Series:
        """Say which groups of features matter most to a detector.

        Args:
            model: "champion", "challenger" or a version's number.

        Returns:
            By group, the largest first: how far it moves the log-odds of the test's frauds.
        """
        from fraudops.detector import inspection

        return inspection.importances(self.layout, model)

    def stream(self, spark: str | None = None, once: bool = False) -> None:
        """Score the `stream` source in params.yaml until interrupted, into data/stream/.

        Args:
            spark: A Spark master's address. Default: the one in params.yaml, or else local[*].
            once: Whether to stop when nothing more is waiting.
        """
        from fraudops.distributed.cluster import Cluster
        from fraudops.distributed.stream import stream

        migrate_if_due(self.layout, writing=True)
        settings = self.layout.settings().spark
        master = settings.choose(spark) or "local[*]"
        with closing(Cluster(master, self.layout, settings)) as cluster:
            stream(cluster, once)

    def serve(self, port: int = 8000, host: str = "127.0.0.1", shadow: bool = False) -> None:
        """Score over HTTP until interrupted. The page /docs describes the API.

        Args:
            port: The port to listen on. 0 takes any free one.
            host: The address to listen on. Any but loopback needs FRAUDOPS_API_KEY.
            shadow: Whether to record the challenger's scores too.
        """
        from fraudops.serving.server import serve

        migrate_if_due(self.layout, writing=True)
        serve(self.layout, host, port, shadow)
