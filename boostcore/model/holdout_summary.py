"""What a model file keeps of the held-out rows: enough for calibration and intervals, and no single row."""

from dataclasses import dataclass

import numpy as np

from boostcore.model.calibration import Calibration
from boostcore.model.validation import check_condition, freeze_array
from boostcore.runtime.stored_types import stored_as


@stored_as("ResidualHistogram")
@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualHistogram:
    """The cumulative distribution of one target's residuals beyond a base interval."""

    n_rows: int
    margins: np.ndarray  # float64 (n_bins,): the increasing upper edges of the bins
    levels: np.ndarray  # float64 (n_bins,): the probability that a new row's residual is at most each margin

    def __post_init__(self) -> None:
        freeze_array(self, "margins", np.float64)
        freeze_array(self, "levels", np.float64)
        check_condition(
            len(self.margins) == len(self.levels),
            f"ResidualHistogram must have one level for each margin; got {len(self.levels)} levels and "
            f"{len(self.margins)} margins.",
        )


@stored_as("IntervalSummary")
@dataclass(frozen=True, eq=False, kw_only=True)
class IntervalSummary:
    """The residuals of one base interval, with a histogram for each target."""

    quantile_indices: tuple[int, ...] = ()  # the two sorted quantiles that bound the base interval, if any
    min_scale: float = 0.0  # added to the distance between those quantiles
    upper: tuple[ResidualHistogram, ...]  # of both tails if `lower` is empty
    lower: tuple[ResidualHistogram, ...] = ()


@stored_as("ScoreGroups")
@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreGroups:
    """The rows of one classifier output, in groups of equal label and similar score; shapes (n_groups,)."""

    labels: np.ndarray  # float64: 0 or 1
    inputs: np.ndarray  # float64: the mean calibration input
    weights: np.ndarray  # float64: the total weight
    counts: np.ndarray  # float64: the number of rows

    def __post_init__(self) -> None:
        for name in ("labels", "inputs", "weights", "counts"):
            freeze_array(self, name, np.float64)
            check_condition(
                len(getattr(self, name)) == len(self.labels),
                f"ScoreGroups.{name} must have one value for each of the {len(self.labels)} groups.",
            )


@stored_as("HoldoutSummary")
@dataclass(frozen=True, eq=False, kw_only=True)
class HoldoutSummary:
    """Aggregates of a `Holdout`. Each tuple is empty for the tasks that do not need it."""

    score_mean: np.ndarray  # float64 (n_outputs,)
    intervals: tuple[IntervalSummary, ...] = ()
    score_groups: tuple[ScoreGroups, ...] = ()  # for each output of a classifier
    # For mutually exclusive classes, whose softmax cannot be fitted from the groups of separate outputs.
    softmax_calibrations: tuple[Calibration, ...] = ()

    def __post_init__(self) -> None:
        freeze_array(self, "score_mean", np.float64)
        n_outputs = len(self.score_mean)
        check_condition(
            len(self.score_groups) in (0, n_outputs),
            f"HoldoutSummary.score_groups must have 0 or {n_outputs} items; got {len(self.score_groups)}.",
        )
        check_condition(
            [0 <= index < n_outputs for interval in self.intervals for index in interval.quantile_indices],
            f"HoldoutSummary.intervals has a quantile index outside [0, {n_outputs}).",
        )
