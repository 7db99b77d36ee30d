"""Settings, recipes and the workspace's layout."""
