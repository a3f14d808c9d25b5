"""Estimates the peak memory of a fit from the shape of its data."""

import math
from typing import NamedTuple

from boostcore.data.binning.bin_edges import MAX_UINT8_BINS
from boostcore.data.binning.histogram_layout import LANES
from boostcore.estimators.boosting import Booster
from boostcore.objectives.registry import get_loss_class
from boostcore.parameters.validators import integer_in_range
from boostcore.runtime.thread_count import resolve_thread_count
from boostcore.training.auto.portfolio import TableTraits, create_plan, select_portfolio
from boostcore.training.auto.search import count_finalists
from boostcore.training.auto.search_space import select_candidates
from boostcore.training.folds import is_fold_count, validate_fold_count
from boostcore.training.params import ResolvedParams
from boostcore.training.settings import TrainingSettings, resolve_default_settings
from boostcore.tree.histogram_pool import BUDGET_BYTES
from boostcore.tree.tree import NODE_DTYPE

WORKSPACE_BYTES = 16 << 20  # for row samples and blocks during binning
MAX_ROWS_FOR_PACKED_GRADIENTS = 150_000_000  # above about this, a gradient pair needs two machine words
NODE_COPIES = 3  # as grown, in the Forest, and in a prediction engine
TASK_BYTES_PER_ROW = {"ranking": 32, "survival": 88}  # for the query groups, or the risk sets
LEAF_REFIT_BYTES_PER_ROW = 12
OBLIQUE_VALUE_BYTES = 8
STATISTIC_BYTES_PER_ROW = 16  # a category code, its index and its statistic


class DataShape(NamedTuple):
    n_rows: int
    n_columns: int
    n_outputs: int
    n_eval_rows: int
    n_encoded: int
    n_bins: int
    n_threads: int
    loss_bytes_per_row: int
    n_oblique: int = 0

    @property
    def bin_itemsize(self) -> int:
        return 1 if self.n_bins <= MAX_UINT8_BINS + 1 else 2

    @property
    def n_statistics(self) -> int:
        return self.n_encoded * min(self.n_outputs, 8)

    @property
    def n_padded_features(self) -> int:
        return math.ceil((self.n_columns + self.n_statistics + self.n_oblique) / LANES) * LANES


def estimate_memory(
    estimator: Booster,
    n_rows: int,
    n_columns: int,
    *,
    n_outputs: int = 1,
    n_eval_rows: int = 0,
    n_encoded: int = 0,
    weighted: bool = False,
) -> int:
    """Estimate the peak memory of `fit`, excluding X and y. Sparse tables need less.

    Parameters
    ----------
    estimator : BoostClassifier, BoostRegressor, BoostRanker or BoostSurvival
    n_rows, n_columns : int
        The shape of X.
    n_outputs : int, default=1
        The number of classes if there are more than two, or of quantiles, targets or labels.
    n_eval_rows : int, default=0
        The rows of all evaluation sets.
    n_encoded : int, default=0
        The number of categorical columns, and pairs of them, that get target statistics.
    weighted : bool, default=False
        Whether there is a sample_weight or class_weight.

    Returns
    -------
    int
        Bytes.
    """
    if not isinstance(estimator, Booster):
        raise TypeError(
            f"estimate_memory needs a gradient-boosting estimator; got a {type(estimator).__name__}."
        )
    positive_counts = {"n_rows": n_rows, "n_columns": n_columns, "n_outputs": n_outputs}
    counts = {**positive_counts, "n_eval_rows": n_eval_rows, "n_encoded": n_encoded}
    for name, count in counts.items():
        validator = integer_in_range(1 if name in positive_counts else 0, 2**62)
        if not validator.is_valid(count):
            raise ValueError(f"{name} must be {validator.description}; got {count!r}.")
    params = estimator.resolve_params()
    loss_bytes_per_row = 8 * weighted + TASK_BYTES_PER_ROW.get(params.task_family, 0)
    if get_loss_class(params.objective).needs_leaf_refit:
        loss_bytes_per_row += LEAF_REFIT_BYTES_PER_ROW
    shape = DataShape(
        **{name: int(count) for name, count in counts.items()},
        n_bins=int(params.max_bin or MAX_UINT8_BINS),
        n_threads=resolve_thread_count(params.n_jobs),
        loss_bytes_per_row=loss_bytes_per_row,
    )
    total_bytes = WORKSPACE_BYTES + shape.n_rows * (shape.n_columns * shape.bin_itemsize + 8)
    if params.is_auto:
        return total_bytes + _estimate_auto_fit(shape, params)
    settings = resolve_default_settings(params.explicit_settings)
    shape = shape._replace(n_oblique=settings.oblique_features)
    return total_bytes + _estimate_features(shape) + _estimate_trainer(shape, settings)


def _estimate_auto_fit(shape: DataShape, params: ResolvedParams) -> int:
    """Add the folds' shared bins to the trainers of the larger stage: cross-validation or the refit."""
    traits = TableTraits(n_outputs=shape.n_outputs, n_rows=shape.n_rows)
    plan = create_plan(shape.n_rows, shape.n_rows * shape.n_columns, params.effort)
    settings = resolve_default_settings(
        {"subsample": 0.8, "vector_leaves": True, **params.explicit_settings, "n_estimators": plan.max_rounds}
    )
    configs = (select_candidates if plan.searches else select_portfolio)(plan.regime, traits)
    n_members = count_finalists(len(configs)) if plan.searches else len(configs)
    oblique_counts = [params.explicit_settings.get("oblique_features", 0)]
    if "oblique_features" not in params.explicit_settings:  # each member draws its own
        oblique_counts += filter(None, (config.settings.get("oblique_features") for config in configs))
    if plan.adapts_to_pilot:  # two more feature sets: with all candidate and with the selected arithmetic
        oblique_counts += [0, min(oblique_counts)]

    def estimate_feature_sets(rows: DataShape) -> int:
        return sum(_estimate_features(rows._replace(n_oblique=count)) for count in oblique_counts)

    all_rows_bytes = estimate_feature_sets(shape)
    trainer_bytes = n_members * _estimate_trainer(shape, settings)
    if shape.n_eval_rows:
        return all_rows_bytes + trainer_bytes
    n_folds, n_used_folds = plan.n_folds, plan.n_used_folds
    if is_fold_count(params.cv):
        n_folds = n_used_folds = validate_fold_count(params.cv, shape.n_rows)
    n_held_out = shape.n_rows // n_folds
    fold = shape._replace(n_rows=shape.n_rows - n_held_out, n_eval_rows=n_held_out)
    subset_bytes = shape.n_rows * (shape.n_columns * shape.bin_itemsize + 24)
    fold_bytes = n_used_folds * (subset_bytes + estimate_feature_sets(fold))
    stage_bytes = n_used_folds * n_members * _estimate_trainer(fold, settings)
    if plan.refit or params.cv is not None:
        stage_bytes = max(stage_bytes, all_rows_bytes + trainer_bytes)
    return fold_bytes + stage_bytes


def _estimate_features(shape: DataShape) -> int:
    """Return the bytes of the row-major bins, the derived features and the evaluation sets' bins."""
    n_features = shape.n_columns + shape.n_statistics + shape.n_oblique
    n_bins_per_row = shape.n_padded_features + (n_features if n_features > shape.n_columns else 0)
    bytes_per_row = n_bins_per_row * shape.bin_itemsize + STATISTIC_BYTES_PER_ROW * shape.n_statistics
    bytes_per_row += OBLIQUE_VALUE_BYTES * shape.n_oblique
    return shape.n_rows * bytes_per_row + shape.n_eval_rows * n_features * shape.bin_itemsize


def _estimate_trainer(shape: DataShape, settings: TrainingSettings) -> int:
    training_bytes = shape.n_rows * (shape.loss_bytes_per_row + _estimate_row_state(shape, settings))
    evaluation_bytes = shape.n_eval_rows * (16 * shape.n_outputs + 18 + shape.loss_bytes_per_row)
    if (
        settings.linear_leaves
    ):  # the unbinned features, which copy any table but a float array, and the leaves
        n_features = shape.n_columns + shape.n_statistics + shape.n_oblique
        training_bytes += (shape.n_rows + shape.n_eval_rows) * (8 * n_features + 4)
    return training_bytes + evaluation_bytes + _estimate_trees(shape, settings)


def _estimate_row_state(shape: DataShape, settings: TrainingSettings) -> int:
    """Return the bytes of one row's scores, gradient pairs, quantized gradients and partition entries."""
    bytes_per_output = 16 + {"dart": 16, "ordered": 150}.get(settings.boosting, 0)
    if settings.vector_leaves and shape.n_outputs > 1:
        bytes_per_output += 20
    elif (
        settings.sampling != "uniform"
        or settings.first_order
        or settings.leaf_steps > 1
        or settings.linear_leaves
    ):
        bytes_per_output += 8  # a copy of the gradient pairs
    if settings.leaf_steps > 1:
        bytes_per_output += 16
    has_extra_channel = settings.min_samples_leaf > 1 or shape.n_rows > MAX_ROWS_FOR_PACKED_GRADIENTS
    partition_bytes = 6 if settings.subsample < 1 else 2
    return shape.n_outputs * bytes_per_output + 16 * has_extra_channel + partition_bytes


def _estimate_trees(shape: DataShape, settings: TrainingSettings) -> int:
    """Return the bytes of all trees, and of the histograms of those that grow concurrently."""
    n_leaves = min(settings.max_leaves or shape.n_rows, 2 ** min(settings.max_depth or 62, 62), shape.n_rows)
    leaf_width = shape.n_outputs if settings.vector_leaves else 1
    trees_per_round = shape.n_outputs // leaf_width
    n_bins = shape.n_padded_features * (min(shape.n_bins, shape.n_rows) + 1)
    histogram_bytes = 8 * n_bins * min(leaf_width, settings.sketch_size)
    pool_bytes = histogram_bytes * n_leaves
    if settings.grow_policy != "symmetric":
        pool_bytes = min(pool_bytes, max(BUDGET_BYTES, 4 * histogram_bytes))
    n_nodes = settings.n_estimators * trees_per_round * 2 * n_leaves
    node_bytes = n_nodes * NODE_COPIES * (NODE_DTYPE.itemsize + 8 * leaf_width)
    return pool_bytes * min(trees_per_round, shape.n_threads) + node_bytes
