"""Watching the live detector, and judging its challenger."""
