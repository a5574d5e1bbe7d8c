"""Charts of counts."""
