"""Where a metric is bad, and why it changed."""
