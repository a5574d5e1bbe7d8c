"""One HTML page that leads with the conclusion."""
