"""The HTTP scorer."""
