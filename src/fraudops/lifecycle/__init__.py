"""What the commands do to a workspace."""
