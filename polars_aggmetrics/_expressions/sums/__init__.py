"""The `Sums` of raw rows, as aggregate expressions."""
