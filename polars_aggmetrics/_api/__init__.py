"""The public classes and functions that reach across layers. They hold no logic of their own."""
