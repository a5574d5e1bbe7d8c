"""Lazy Polars expressions over rows. Nothing here collects or reads a file."""
