"""Resampling, searching and fitting pipelines, and choosing among them."""
