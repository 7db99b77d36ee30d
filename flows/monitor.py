"""The monitoring flow: ingest what is new, check the champion, and retrain if that is due.

Run it once with `python flows/monitor.py`, or on its schedule with `fraudops up`.
"""

from train import train, workspace  # first, as it switches telemetry off before Prefect loads

# isort: split
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from fraudops.lifecycle import run_pages


@task(task_run_name="ingest", cache_policy=NO_CACHE)
def ingest() -> None:
    """Ingest the drop folder and the databases, and log what each added."""
    for result in workspace.ingest_inbox():
        added = "{transactions:,} transactions, {labels:,} labels"
        if result.get("side_table"):
            added = "{side_rows:,} rows of {side_table}"
        elif result.get("unmatched"):
            added += ", {unmatched:,} labels kept aside"
        print(f"{result['file']}: {result.get('rejected') or added.format(**result)}")


@task(task_run_name="check", cache_policy=NO_CACHE)
def check() -> dict:
    """Check the champion, log the findings, and return what `Workspace.monitor` gives."""
    result = workspace.monitor()
    print(f"Verdict: {result['verdict']}. Retraining: {result['retrain']['reason']}.")
    for line in [*(finding["message"] for finding in result["evidence"]), *result["notes"]]:
        print(line)
    print(result["live"])
    return result


@flow(name="monitor", log_prints=True)
def monitor():
    """Ingest the drop folder and the databases, check the champion, and retrain if that is due."""
    ingest()
    if not workspace.status()["champion"]:
        print("There is no detector to watch yet.")
        return None
    result = check()
    try:
        if result["retrain"]["due"]:
            train()
    finally:
        outcome = run_pages.show_check(workspace.layout, result | workspace.status())
    return outcome


if __name__ == "__main__":
    monitor()
