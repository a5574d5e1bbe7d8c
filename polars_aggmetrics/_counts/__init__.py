"""Count once, then pool, store and score the counts."""
