"""Watching a metric from period to period."""
