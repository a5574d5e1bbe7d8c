"""Prediction logs and cost tables, as people and spreadsheets save them."""
