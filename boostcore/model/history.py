"""The learning curves and held-out scores that are recorded during training."""

from dataclasses import dataclass, field

import numpy as np

from boostcore.model.validation import check_condition, freeze_array
from boostcore.runtime.stored_types import stored_as


@stored_as("History")
@dataclass(frozen=True, eq=False, kw_only=True)
class History:
    """The learning curves and the result of early stopping.

    Attributes
    ----------
    curves : dict of str to dict of str to ndarray of shape (n_evaluated_rounds,)
        `curves[set_name][metric_name]` has the metric's value after each round.
    deciding_set, deciding_metric : str or None
        The evaluation set and the metric used for early stopping, or None without early stopping.
    best_round : int or None
        The zero-based best round. The forest contains no later round.
    fold_best_rounds : tuple of int
        The zero-based best round of each cross-validation fold.
    """

    curves: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    deciding_set: str | None = None
    deciding_metric: str | None = None
    best_round: int | None = None
    fold_best_rounds: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        curves = [np.asarray(curve) for metrics in self.curves.values() for curve in metrics.values()]
        check_condition(
            [curve.ndim == 1 and curve.dtype.kind == "f" for curve in curves],
            "History.curves must contain only 1-D floating-point arrays.",
        )
        min_round = min((self.best_round or 0, *self.fold_best_rounds))
        check_condition(
            min_round >= 0, f"History.best_round and fold_best_rounds must be non-negative; got {min_round}."
        )


@stored_as("Holdout")
@dataclass(frozen=True, eq=False, kw_only=True)
class Holdout:
    """Out-of-sample raw scores with their targets: each row is scored by trees not fitted on that row."""

    scores: np.ndarray  # float64 (n_rows, n_outputs), including the offset
    y: np.ndarray  # float64 (n_rows,) or (n_rows, n_targets), encoded as in Target
    weight: np.ndarray | None = None  # float64 (n_rows,): sample_weight, without class weights

    def __post_init__(self) -> None:
        freeze_array(self, "scores", np.float64, 2)
        freeze_array(self, "y", np.float64, 2 if self.y.ndim == 2 else 1)
        n_rows = len(self.scores)
        check_condition(len(self.y) == n_rows, f"Holdout.y must have {n_rows} rows; got {len(self.y)}.")
        if self.weight is not None:
            freeze_array(self, "weight", np.float64)
            check_condition(
                len(self.weight) == n_rows, f"Holdout.weight must have {n_rows} rows; got {len(self.weight)}."
            )
            check_condition(
                np.isfinite(self.weight) & (self.weight >= 0),
                "Holdout.weight must be finite and non-negative.",
            )
