"""Fitting, applying and storing decision rules."""
