"""What labels, costs, measures and metrics mean. Nothing here reads data."""
