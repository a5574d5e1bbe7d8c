"""Typed tables: Parquet, Arrow, Delta, Iceberg and frames in memory."""
