"""Clips extreme target outliers, which would otherwise dominate the validation of a mean."""

import warnings
from dataclasses import replace

import numpy as np

from boostcore.data.derived.target_statistics import compute_inlier_range
from boostcore.objectives.moments import OUTLIER_RANGE_FACTOR
from boostcore.objectives.registry import get_loss_class
from boostcore.training.problem import TrainingProblem

MIN_ROWS_FOR_CLIPPING = 100


def clip_target_outliers(problem: TrainingProblem) -> TrainingProblem:
    """Return `problem` with the extreme outliers of y clipped, and warn if there are any.

    An outlier is more than OUTLIER_RANGE_FACTOR times the inlier range outside that range. Only objectives
    that estimate a mean are affected.
    """
    y, collective = problem.target.y, problem.collective
    if not get_loss_class(problem.objective).estimates_mean or problem.n_total_rows < MIN_ROWS_FOR_CLIPPING:
        return problem
    columns = (y[:, None] if y.ndim == 1 else y).copy()
    has_outliers = False
    for column in columns.T:
        observed = column[~np.isnan(column)]
        low, high = compute_inlier_range(observed, collective, OUTLIER_RANGE_FACTOR)
        is_outlier = (column < low) | (column > high)
        n_outliers = collective.allreduce(np.array([np.count_nonzero(is_outlier)]))[0]
        if n_outliers:
            has_outliers = True
            low, high = compute_inlier_range(observed, collective, 1.0)
            column[is_outlier] = column[is_outlier].clip(low, high)
            warnings.warn(
                f"y has {n_outliers} outlier(s) more than {OUTLIER_RANGE_FACTOR:,.0f} times the inlier range "
                f'outside that range. n_estimators="auto" clips them to [{low:.6g}, {high:.6g}]. '
                "Set n_estimators to an integer to disable clipping.",
                stacklevel=2,
            )
    if not has_outliers:
        return problem
    return replace(problem, target=replace(problem.target, y=columns.reshape(y.shape)))
