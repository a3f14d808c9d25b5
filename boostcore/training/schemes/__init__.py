"""Boosting schemes: the scores at which gradients are computed, and the weight of each tree."""
