"""The deployments that `fraudops up` serves. Their schedules are in params.yaml."""

from monitor import monitor
from train import train, workspace

if __name__ == "__main__":
    from prefect import serve
    from prefect.client.schemas.objects import ConcurrencyLimitConfig

    settings = workspace.layout.settings()
    schedule, name = settings.schedule, settings.team.name
    # Workspaces that share a server must not take each other's runs.
    reoptimise = "reoptimise" if name == "fraudops" else f"{name}-reoptimise"
    # Checks that fall due during a long retraining would only repeat each other.
    newest_only = ConcurrencyLimitConfig(limit=1, collision_strategy="CANCEL_NEW")
    serve(
        monitor.to_deployment(name=name, cron=schedule.monitor, concurrency_limit=newest_only),
        train.to_deployment(name=reoptimise, cron=schedule.reoptimise),
        train.to_deployment(name=name),
        limit=1,  # a workspace has one writer
    )
