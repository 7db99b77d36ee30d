"""A flow run's result, on its page and in the list of runs in Prefect's UI."""

import os
from typing import Any

from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from prefect.states import Completed, State

from fraudops.config.layout import Layout
from fraudops.lifecycle.results import Results
from fraudops.tracking import markdown
from fraudops.tracking.store import SyncState
from fraudops.tracking.updates import CHECK


def show_training(layout: Layout, results: Results) -> State[Any]:
    """Publish `Workspace.results()`, and return the state for the flow to end in."""
    data, best = results["data"], results["leaderboard"][0]
    titles = ["pipeline", "validation AP", "test AP", "alert rate", "money saved"]
    rows = (
        [
            entry["pipeline"],
            f"{entry['validation_ap']:.3f}",
            "{value:.3f} ({low:.3f} to {high:.3f})".format(**entry["test"]["ap"]),
            f"{entry['test']['alert_rate']['value']:.2%}",
            "{value:,.0f} ({low:,.0f} to {high:,.0f})".format(**entry["test"]["money_saved"]),
        ]
        for entry in results["leaderboard"]
    )
    name = f"version {results['version']}" if results["version"] else results["experiment"]
    period = f", {data['test_period']}" if data["test_period"] else ""
    parts = [
        f"## {markdown.text(name)}: {markdown.text(best['pipeline'])}",
        _live(results["live"]),
        _links(layout, results["report"], None),
        markdown.table(titles, rows),
        f"The test is {data['test_rows']:,} rows with {data['test_frauds']:,} frauds{period}. "
        "Brackets are 95% intervals.",
    ]
    for pipeline, outcome in results["not_trained"].items():
        parts.append(markdown.text(f"{pipeline} {outcome['status']}: {outcome['reason']}"))
    _publish("leaderboard", f"{name}: {best['pipeline']}", parts)
    return Completed(message=results["live"])


def show_check(layout: Layout, result: dict[str, Any]) -> State[Any]:
    """Publish `Workspace.monitor()`'s result, and return the state for the flow to end in.

    The check itself worked, so the state is a completed one. An alarm gives it its name.
    """
    verdict, retrain = result["verdict"], result["retrain"]
    findings = [*(finding["message"] for finding in result["evidence"]), *result["notes"]]
    headline = f"{verdict}: version {result['model_version']} as of {result['now']}"
    parts = [
        f"## {markdown.text(headline)}",
        markdown.bullets(findings),
        markdown.text(
            f"Retraining was {'' if retrain['due'] else 'not '}due: {retrain['reason']}."
        ),
        _live(result["live"]),
        _links(layout, result["report"], CHECK),
    ]
    _publish("verdict", headline, parts, tag=verdict)
    name = "Completed" if verdict == "ok" else verdict.title().replace("_", "")
    return Completed(name=name, message=" ".join([*findings[:1], result["live"]]))


def _live(explanation: str) -> str:
    """A run's page stays as it was, though a later rollback may make it untrue of the present."""
    return f"**When this run ended:** {markdown.text(explanation)}"


def _publish(key: str, title: str, parts: list[str], tag: str | None = None) -> None:
    """Add the parts to the run as an artifact, name the run by `title`, and tag it."""
    create_markdown_artifact("\n\n".join(filter(None, parts)), key, markdown.text(title))
    with get_client(sync_client=True) as client:
        tags = [*flow_run.tags, *filter(None, [tag])]
        client.update_flow_run(flow_run.id, name=title.replace("/", "-"), tags=tags)


def _links(layout: Layout, report: str, key: str | None) -> str:
    """Link to the MLflow run that has this key, or else to the newest, and to its report.

    A browser follows no link from a server's page to a file, so MLflow's copy is the one linked.
    """
    team = layout.settings().team
    state = SyncState.load(layout, team)
    run_id = state.runs.get(key) if key else state.newest
    server = os.environ.get("FRAUDOPS_MLFLOW_UI") or team.mlflow
    if not (server and run_id):
        return f"The report is {markdown.text(report)}."
    run = f"{server}/#/experiments/{state.experiment}/runs/{run_id}"
    mode = "?workflowType=machine_learning"
    return f"[The report]({run}/artifacts/report.html{mode}) · [The run in MLflow]({run}{mode})"
