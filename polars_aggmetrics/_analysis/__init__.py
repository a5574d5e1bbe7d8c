"""Is a difference real: intervals, comparisons, slices, causes of change, diagnostics."""
