"""Evaluation of a fitted estimator on data: metrics, partial dependence and permutation importance."""
