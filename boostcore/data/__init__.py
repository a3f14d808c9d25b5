"""Input tables and targets, their schema, and their conversion to numbers and bins."""
