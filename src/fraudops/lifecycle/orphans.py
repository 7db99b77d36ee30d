"""Ending the Prefect runs that a killed runner left. `up` runs this before it starts its own.

Prefect would show them as running for ever. A check also keeps its deployment's one slot, so that
every later check would be cancelled. It is a program of its own, since Prefect reads its settings
from the environment as it loads.
"""

import sys
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter, TaskRunFilter
from prefect.states import Crashed

_UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
_WHY = "The process that ran it was killed. The next run takes up its work."


def end(name: str) -> None:
    """Mark the unfinished runs of the workspace with this team.name as crashed, and free slots."""
    names = [name, "reoptimise" if name == "fraudops" else f"{name}-reoptimise"]
    with get_client(sync_client=True) as client:
        ours = DeploymentFilter(name={"any_": names})
        for deployment in client.read_deployments(deployment_filter=ours):
            _end_runs(client, deployment_id={"any_": [deployment.id]})
            if limit := deployment.global_concurrency_limit:
                freed = GlobalConcurrencyLimitUpdate(active_slots=0)
                client.update_global_concurrency_limit(limit.name, freed)


def _end_runs(client: Any, **which: Any) -> None:
    """Crash the unfinished runs that match the filter `which`, with their tasks and subflows."""
    for run in client.read_flow_runs(flow_run_filter=FlowRunFilter(state=_UNFINISHED, **which)):
        _end_runs(client, parent_flow_run_id={"any_": [run.id]})
        tasks = TaskRunFilter(flow_run_id={"any_": [run.id]}, state=_UNFINISHED)
        for task in client.read_task_runs(task_run_filter=tasks):
            client.set_task_run_state(task.id, Crashed(message=_WHY), force=True)
        client.set_flow_run_state(run.id, Crashed(message=_WHY), force=True)
        print(f"Ended {run.name}, which was left running.")


if __name__ == "__main__":
    end(sys.argv[1])
