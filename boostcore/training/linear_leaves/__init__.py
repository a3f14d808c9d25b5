"""The linear model in each leaf of a tree, for `linear_leaves=True`."""
