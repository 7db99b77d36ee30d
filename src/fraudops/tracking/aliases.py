"""MLflow's `champion` and `challenger` aliases, which follow the workspace's registry."""

from fraudops.config.layout import Layout
from fraudops.config.registry import Registry
from fraudops.tracking import store
from fraudops.tracking.store import NAME


def mirror_aliases(layout: Layout) -> None:
    registry = Registry.load(layout)
    wanted = {"champion": registry.champion, "challenger": registry.challenger}
    if all(store.aliased(layout, alias) == version for alias, version in wanted.items()):
        return
    import mlflow  # slow to load

    client = mlflow.MlflowClient(store.uri(layout), store.uri(layout))
    for alias, version in wanted.items():
        if version:
            client.set_registered_model_alias(NAME, alias, str(version))
        else:
            client.delete_registered_model_alias(NAME, alias)
