"""The mirror of a workspace's results in MLflow."""
