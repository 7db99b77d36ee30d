"""The monitoring flow: ingest the drop folder, check the champion, and retrain if that is due.

Run it once with `python flows/monitor.py`, or on its schedule with `fraudops up`.
"""

from train import train, workspace  # first, as it switches telemetry off before Prefect loads

# isort: split
from prefect import flow, task
from prefect.cache_policies import NO_CACHE


@task(cache_policy=NO_CACHE)
def ingest() -> None:
    for result in workspace.ingest_inbox():
        added = "{transactions:,} transactions, {labels:,} labels"
        print(f"{result['file']}: {result.get('rejected') or added.format(**result)}")


@task(cache_policy=NO_CACHE)
def check() -> bool:
    result = workspace.monitor()
    print(f"Verdict: {result['verdict']}. Retraining: {result['retrain']['reason']}.")
    for line in [*(finding["message"] for finding in result["evidence"]), *result["notes"]]:
        print(line)
    print(result["live"])
    return result["retrain"]["due"]


@flow(name="monitor", log_prints=True)
def monitor() -> None:
    ingest()
    if not workspace.status()["champion"]:
        print("There is no detector to watch yet.")
    elif check():
        train()


if __name__ == "__main__":
    monitor()
