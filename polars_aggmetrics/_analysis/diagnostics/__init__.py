"""Reasons not to take a score at face value."""
