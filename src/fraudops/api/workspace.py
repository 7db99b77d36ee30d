"""The workspace. Most of its methods are in the modules beside this one, by their subject."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fraudops.api.alerts import Alerts
from fraudops.api.base import migrate_if_due
from fraudops.api.monitoring import MonitoringMethods
from fraudops.api.rules import Lists, Rules
from fraudops.api.scoring import ScoringMethods
from fraudops.api.upkeep import UpkeepMethods

if TYPE_CHECKING:
    from fraudops.lifecycle.services import Services


class Workspace(MonitoringMethods, ScoringMethods, UpkeepMethods):
    """A folder made by `init`, with a method for each command.

    Opening one also switches the libraries' telemetry off. The first time that one of format 1 is
    opened, its card numbers are replaced by tokens.

    A method raises `InputError` for bad input, and `FraudopsError` for any other failure that it
    can explain.

    Args:
        folder: The workspace's folder.

    Attributes:
        rules: The rules in rules.yaml.
        lists: The lists that rules read.
        alerts: The queue of reviews.

    >>> workspace = fraudops.Workspace("bank")
    >>> workspace.run()
    >>> scores = workspace.score("april.csv")
    """

    def __init__(self, folder: str | Path = ".") -> None:
        super().__init__(folder)
        self.rules = Rules(self.layout)
        self.lists = Lists(self.layout)
        self.alerts = Alerts(self.layout, self._source)

    def __repr__(self) -> str:
        return f"Workspace({str(self.layout.root)!r})"

    def audit(self, id: str | int) -> dict[str, Any]:
        """Look up a past decision of the scorer or the stream.

        Args:
            id: The transaction's id, or the `decision_id` that the scorer gave.

        Returns:
            The decision with its `inputs`, `features` and `reasons`, the version and the policy
            that made it, and the investigators' `verdicts`.

        Raises:
            InputError: If no decision has that id.
        """
        from fraudops.serving.audit import audit

        decision = audit(self.layout, id)
        return {**decision, "verdicts": self.alerts.verdicts(decision["id"])}

    def desk(
        self,
        port: int = 8100,
        host: str = "127.0.0.1",
        proxy: str | None = None,
        user_header: str | None = None,
    ) -> None:
        """Serve the investigators' pages until interrupted.

        Args:
            port: The port to listen on. 0 takes any free one.
            host: The address to listen on. Any but loopback needs the next two.
            proxy: The address of the proxy that signs people in.
            user_header: The header in which that proxy names them.
        """
        from fraudops.desk.server import serve

        migrate_if_due(self.layout, writing=True)
        serve(self.layout, host, port, user_header, proxy)

    def up(
        self, prefect_port: int = 4200, mlflow_port: int = 5000, desk_port: int | None = None
    ) -> AbstractContextManager[Services]:
        """Run Prefect's server, the deployments, MLflow's UI and the desk, on loopback.

        Args:
            prefect_port: The port of Prefect's UI and API.
            mlflow_port: The port of MLflow's UI and API.
            desk_port: The desk's port. Default: 8100, or any free one.

        Returns:
            A context manager that gives the servers' addresses, and stops them at its end.

        >>> with workspace.up() as services:
        ...     print(services.prefect, services.runs)
        ...     services.wait()
        """
        from fraudops.lifecycle.services import running

        self.layout.settings()  # refuses a folder that is no workspace now, and not at the `with`
        return running(self.layout, prefect_port, mlflow_port, desk_port)
