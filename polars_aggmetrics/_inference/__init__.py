"""How far a metric may be from its true value."""
