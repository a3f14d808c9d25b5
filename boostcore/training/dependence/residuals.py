"""Tests whether pairs of rows have correlated residuals, which is what lets one leak into the other's fold.

The residuals are those of a small model, so rows that are similar only through their features do not count.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostcore.data.dataset import bin_columns, create_binned_dataset
from boostcore.data.schema import Schema
from boostcore.data.table_views import ArrayTable
from boostcore.data.target import Target
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.dependence.sample import DependenceSample
from boostcore.training.evaluation_monitor import EarlyStopping
from boostcore.training.features import FeatureSpec
from boostcore.training.prepared_fold import prepare_problem
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import TrainingSettings
from boostcore.training.trainer import Trainer

PROBE_MAX_BIN = 63
PROBE_SETTINGS = TrainingSettings(
    n_estimators=30, learning_rate=0.35, max_leaves=16, min_child_weight=10, reg_lambda=10, vector_leaves=True
)
PROBE_EARLY_STOPPING = EarlyStopping(rounds=1, tolerance=0.005)
MIN_Z_SCORE = 3.5  # a false positive rate of 0.02% for each test


class RowPairs(NamedTuple):
    lhs: np.ndarray  # row indices, (n_pairs,)
    rhs: np.ndarray


def compute_residuals(
    sample: DependenceSample, is_second_fold: np.ndarray, excluded_columns: Sequence[int]
) -> np.ndarray:
    """Return the centered two-fold residuals of `sample.targets`, without the `excluded_columns`."""
    thread_pool = get_thread_pool(1)
    first, second = np.flatnonzero(~is_second_fold), np.flatnonzero(is_second_fold)
    if not (len(first) and len(second)):
        return np.zeros_like(sample.targets)
    values = sample.values.copy(order="F")
    values[:, list(excluded_columns)] = np.nan
    table = ArrayTable(values)
    schema = Schema(columns=tuple(column.without_raw_values() for column in sample.columns), has_names=True)
    binned = bin_columns(table, schema, PROBE_MAX_BIN, thread_pool)
    problem = TrainingProblem(
        data=create_binned_dataset(schema, table, binned, PROBE_MAX_BIN),
        target=Target(y=sample.targets),
        task="regression",
        objective="squared_error",
    )
    rows = prepare_problem(problem, is_reusable=False)
    folds = [rows.get_fold((second, first)), rows.get_fold((first, second))]
    features = [fold.get_features(FeatureSpec(max_bin=PROBE_MAX_BIN), thread_pool) for fold in folds]
    trainer = Trainer(
        [fold.problem for fold in folds], features, PROBE_SETTINGS, PROBE_EARLY_STOPPING, thread_pool
    )
    while trainer.step():
        pass
    residuals = sample.targets.copy()
    for held_out, scheme in zip((first, second), trainer.schemes, strict=True):
        residuals[held_out] -= scheme.get_validation_scores()[0].T
        residuals[held_out] -= residuals[held_out].mean(axis=0)
    return residuals


def compute_pair_correlation(values: np.ndarray, pairs: RowPairs) -> float:
    """Return the correlation of centered `values`, (n_rows, n_targets), over pairs; 0 if not significant."""
    lhs, rhs = values[pairs.lhs], values[pairs.rhs]
    products = (lhs * rhs).sum(axis=1)
    if not products.sum() > MIN_Z_SCORE * np.sqrt(np.square(products).sum()):
        return 0.0
    return float(2 * products.sum() / (np.square(lhs).sum() + np.square(rhs).sum()))
