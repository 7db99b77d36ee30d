"""The training flow: one task for each stage of dvc.yaml.

Run it once with `python flows/train.py`, or serve it with `fraudops up`.
"""

import logging
import os
from pathlib import Path

import fraudops

# Both must come before Prefect loads: opening a workspace switches telemetry off.
workspace = fraudops.Workspace(Path(__file__).parents[1])
os.environ.setdefault("PREFECT_HOME", str(workspace.layout.local / "prefect"))
if server := workspace.layout.settings().team.prefect_api:
    os.environ.setdefault("PREFECT_API_URL", server)
logging.getLogger("fraudops.tuning").setLevel(logging.INFO)  # a search's progress

from prefect import flow, get_run_logger, task  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

from fraudops.lifecycle import run_pages  # noqa: E402


def worth_retrying(task, task_run, state) -> bool:
    """Bad data or settings would only fail again."""
    return not isinstance(state.result(raise_on_failure=False), fraudops.InputError)


# DVC decides what is up to date, so Prefect caches nothing.
@task(retries=2, retry_delay_seconds=5, retry_condition_fn=worth_retrying, cache_policy=NO_CACHE)
def run_stage(graph, name: str) -> None:
    get_run_logger().info("Done." if graph.run(name) else "Up to date.")


@flow(name="train", log_prints=True)
def train(pipelines: str = "", budget: str = "", experiment: str = ""):
    """Validate the ledger, tune each pipeline, evaluate, and register the best.

    Args:
        pipelines: Names from pipelines/, such as gbdt,ann. Default: those in params.yaml.
        budget: The most time to take, such as 120s or 10m. Default: as long as the trials take.
        experiment: A name to keep the result under. Nothing is then registered or promoted.
    """
    with workspace.graph(pipelines, budget or None, experiment=experiment or None) as graph:
        states = {}
        for stage in graph.stages:
            named = run_stage.with_options(name=stage.name, task_run_name=stage.name)
            earlier = [states[name] for name in stage.after]
            states[stage.name] = named(graph, stage.name, wait_for=earlier, return_state=True)
            states[stage.name].result()  # a stage that failed ends the flow
        results = workspace.results()
        for entry in results["leaderboard"]:
            ap = entry["test"]["ap"]["value"]
            print(
                f"{entry['pipeline']}: validation AP {entry['validation_ap']:.3f}, test AP {ap:.3f}"
            )
        print(results["live"])
        return run_pages.show_training(workspace.layout, results)


if __name__ == "__main__":
    train()
