"""The hyperparameters of a single tree."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeParams:
    """The size limits, regularization, column sampling and constraints with which a tree is grown.

    The attributes that are not listed here are the estimator parameters of the same name.

    Attributes
    ----------
    max_step : float
        The loss's limit on the magnitude of a leaf's Newton step, before the learning rate is applied.
        Unlike `max_delta_step`, it does not affect the split search.
    split_criterion : {"newton", "entropy", "poisson"}
        How splits are scored; see `SplitCriterion` in gain.pxd.
    resample_columns : bool
        If a node has no valid split among its `colsample_bynode` sample, search all columns of its level.
    use_power_of_two_scale : bool
        Round the gradient scale up to a power of two, so that integer gradients are quantized exactly.
    category_smoothing : float
        Added to H when categories are sorted by G / H, in multiples of the mean hessian of a row.
    category_penalty : float
        Scales the penalty on the gain of a categorical split, which grows with the number of categories.
    category_lambda : float
        Added to `reg_lambda` in the grower's values of the children of a categorical split.
    random_thresholds : bool
        Evaluate one random threshold per feature instead of all thresholds.
    monotone : ndarray of int8, shape (n_features,), or None
        The direction of each feature's monotone constraint: -1, 0 or 1.
    interactions : ndarray of bool, shape (n_sets, n_features), or None
        The interaction constraints: all features on a root-to-leaf path must belong to one set.
    """

    grow_policy: str = "lossguide"
    max_depth: int | None = None
    max_leaves: int | None = 31
    min_samples_leaf: int = 1
    min_samples_split: int = 2
    split_criterion: str = "newton"
    min_child_weight: float = 1.0
    gamma: float = 0.0
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    max_step: float = np.inf
    max_delta_step: float | None = None
    path_smooth: float = 0.0
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0
    resample_columns: bool = False
    use_power_of_two_scale: bool = False
    category_smoothing: float = 50.0
    category_penalty: float = 1.0
    category_lambda: float = 0.0
    random_thresholds: bool = False
    monotone: np.ndarray | None = None
    interactions: np.ndarray | None = None

    @property
    def needs_row_counts(self) -> bool:
        """Whether growing a tree requires the number of rows of each node."""
        return self.min_samples_leaf > 1 or self.min_samples_split > 2 or self.path_smooth > 0
