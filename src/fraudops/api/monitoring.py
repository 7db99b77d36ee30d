"""A workspace's methods that feed and watch the champion, and that replace it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fraudops.api.base import Names
from fraudops.api.training import TrainingMethods

if TYPE_CHECKING:
    from fraudops.lifecycle.delivery import Ingested
    from fraudops.lifecycle.results import Monitored, Status
    from fraudops.lifecycle.rule_commands import Limits
    from fraudops.reading.files import Source


class MonitoringMethods(TrainingMethods):
    def ingest(self, data: Source, *, labels: bool = False, **reading: Any) -> Ingested:
        """Add transactions, labels, decisions or a side table's rows to the ledger.

        The table goes in whole or not at all, and ingesting it again changes nothing.

        Args:
            data: A DataFrame, a file, a folder, a pattern of files, or a database's URL.
            labels: Whether it lists chargebacks or labels, where its names don't show that.
            **reading: As for `score`.

        Returns:
            How many `transactions`, `labels`, `decisions` and `side_rows` were added, how many
            rows were `repeated`, and how many labels are `unmatched` and wait for their payments.

        Raises:
            InputError: If the table is refused. The message says why.

        >>> workspace.ingest("chargebacks.csv", labels=True)["labels"]
        """
        from fraudops.lifecycle.intake import ingest
        from fraudops.lifecycle.watch import follow_mlflow

        result = ingest(self.layout, *self._source(data, **reading), labels)
        follow_mlflow(self.layout)
        return result

    def ingest_inbox(self) -> list[dict[str, Any]]:
        """Ingest the drop folder's files and the `databases` in params.yaml.

        One that is refused stops no other.

        Returns:
            For each: its name under `file`, and what `ingest` gives or why it was `rejected`.
        """
        from fraudops.lifecycle.intake import ingest_inbox

        self.layout.settings()  # refuses a folder that is no workspace, before the lock is made
        with self.layout.writing(wait=True):
            return ingest_inbox(self.layout)

    def monitor(
        self, retrain: bool = False, pipelines: Names = None, budget: str | None = None
    ) -> Monitored:
        """Let the gate judge any challenger, then check the champion and write the report.

        Args:
            retrain: Whether to retrain, if that is due.
            pipelines, budget: For that retraining, as for `run`.

        Returns:
            The `verdict` (ok, drift, degraded or bad_data), its `evidence`, the `performance` on
            the newest mature labels, whether to `retrain` and why, and the path of the `report`.
            Also all that `status` gives, after any retraining.

        >>> result = workspace.monitor(retrain=True)
        >>> result["verdict"], result["retrain"]["done"]
        """
        from fraudops.lifecycle.watch import monitor

        self.layout.settings()  # refuses a folder that is no workspace, before the lock is made
        with self.layout.writing(wait=True):
            result = monitor(self.layout)
            result["retrain"]["done"] = retrain and result["retrain"]["due"]
            if result["retrain"]["done"]:
                self.run(pipelines, budget)
        return {**result, **self.status()}

    def promote(self, force: bool = False) -> Status:
        """Make the challenger the champion. A running scorer takes it up within seconds.

        Args:
            force: Whether to promote even one that is worse beyond chance.

        Returns:
            The `status` afterwards.

        Raises:
            InputError: If there is no challenger, or it is worse and there is no `force`.
        """
        from fraudops.lifecycle.watch import promote

        promote(self.layout, force)
        return self.status()

    def rollback(self) -> Status:
        """Restore the previous champion. The one that leaves becomes the challenger.

        Returns:
            The `status` afterwards.

        Raises:
            InputError: If there is no earlier champion.
        """
        from fraudops.lifecycle.watch import rollback

        rollback(self.layout)
        return self.status()

    def limits(self) -> Limits:
        """Show what each choice of `policy.alert_budget` and `policy.decline_limit` would give.

        It uses rows that the champion wasn't trained on, and changes no setting.

        Returns:
            The `points`, each a pair of limits with its money, recall, reviews and declines, and
            the path of their `chart`.
        """
        from fraudops.lifecycle.rule_commands import limits

        return limits(self.layout)
