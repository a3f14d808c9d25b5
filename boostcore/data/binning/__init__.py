"""From feature values to bin indices."""
