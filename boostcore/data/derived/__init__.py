"""Features computed from the input columns."""
