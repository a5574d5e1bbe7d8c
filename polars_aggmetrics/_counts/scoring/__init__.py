"""From a table of counts to metrics."""
