"""Rows that an oversampler has interpolated become weights, so that they do not leak between folds."""

import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors

from boostcore import BoostClassifier, cross_validate
from boostcore.formats.model_file import to_bytes
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.dependence.nearest_rows import find_nearest_rows
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.problem_reader import read_problem
from boostcore.training.train import prepare_rows, train


def make_imbalanced(n_rows, n_columns, intercept, rng):
    X = rng.normal(size=(n_rows, n_columns))
    return X, rng.logistic(size=n_rows) < X[:, 0] + 0.7 * X[:, 1] + intercept


def oversample(X, y, rng):
    """Balance the classes with points on the segments from a positive row to its five nearest neighbors."""
    positives, n_new = X[y], len(y) - 2 * y.sum()
    neighbors = NearestNeighbors(n_neighbors=5).fit(positives).kneighbors(return_distance=False)
    starts = rng.integers(len(positives), size=n_new)
    ends = neighbors[starts, rng.integers(5, size=n_new)]
    new_rows = positives[starts] + rng.random((n_new, 1)) * (positives[ends] - positives[starts])
    return np.r_[X, new_rows], np.r_[y, np.ones(n_new, bool)]


def prepare_problem(X, y):
    params, thread_pool = BoostClassifier().resolve_params(), get_thread_pool(1)
    return prepare_rows(params, read_problem(params, FitInputs(X, y), (), thread_pool), thread_pool).problem


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "intercept", "dtype"),
    [
        (1000, 5, -3, np.float32),
        (1000, 40, -1.5, np.float64),
        (600, 2, -3, np.float64),
        (12_000, 8, -5, np.float64),
    ],
)
def test_interpolated_rows_become_weights(n_rows, n_columns, intercept, dtype, rng):
    X, y = oversample(*make_imbalanced(n_rows, n_columns, intercept, rng), rng)
    order = rng.permutation(len(y))
    problem = prepare_problem(X[order].astype(dtype), y[order])
    assert np.mean(problem.input_mask == (order < n_rows)) > 0.98
    assert np.average(problem.target.y, weights=problem.target.weight) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "transform",
    [lambda X: X, lambda X: X.round(1), lambda X: X[:, :1] * [1, 2, -3], lambda X: X * (X > 0.8)],
    ids=["continuous", "grid", "proportional columns", "mostly zero"],
)
def test_real_rows_are_kept(transform, rng):
    X, y = make_imbalanced(2000, 3, -1, rng)
    assert prepare_problem(transform(X), y).data.n_rows == len(y)


def test_collinear_rows_of_largest_class_are_kept(rng):
    X, y = make_imbalanced(2000, 3, -2, rng)
    rows = np.flatnonzero(y == 0)[::3]
    X[rows] = X[rows, :1] * [1, 2, -3]
    assert prepare_problem(X, y).data.n_rows == len(y)


def test_collinear_ratios_of_counts_are_kept(rng):
    X, y = make_imbalanced(4000, 3, -1.5, rng)
    X[y] = np.outer(rng.integers(1, 9, y.sum()) / rng.integers(9, 40, y.sum()), [1, 2, -3])
    assert prepare_problem(X, y).data.n_rows == len(y)


@pytest.mark.parametrize("n_rows", [3, 32, 1000])
def test_nearest_rows_match_numpy(n_rows, rng, simd_level):
    values, probes = rng.integers(9, size=(n_rows, 5)).astype(float), rng.integers(9, size=(7, 5))
    values[0, 0] = np.nan
    expected = np.square(probes[:, None] - values).sum(axis=2)
    n_found = min(6, n_rows - 1)
    distances, neighbors = find_nearest_rows(values, probes, 6)
    np.testing.assert_array_equal(neighbors[:, :n_found], expected.argsort(stable=True)[:, :n_found])
    np.testing.assert_array_equal(distances[:, :n_found], np.sort(expected)[:, :n_found])
    assert (neighbors[:, n_found:] == -1).all()


def test_oversampled_fit_matches_balanced_class_weight(rng):
    X, y = make_imbalanced(11_000, 5, -3, rng)
    expected, actual = (
        balanced_accuracy_score(y[1000:], model.predict(X[1000:]))
        for model in (
            BoostClassifier(effort="low", class_weight="balanced").fit(X[:1000], y[:1000]),
            BoostClassifier(effort="low").fit(*oversample(X[:1000], y[:1000], rng)),
        )
    )
    assert actual > expected - 0.04


def test_cross_validate_scores_only_real_rows(rng):
    X, y = oversample(rng.normal(size=(800, 5)), rng.random(800) < 0.1, rng)
    result = cross_validate(BoostClassifier(n_estimators=50, eval_metric="auc"), X, y)
    assert result.scores["auc"].mean() < 0.62
    assert np.isnan(result.predictions[800:]).mean() > 0.98


def test_workers_merge_the_same_rows(rng):
    X, y = oversample(*make_imbalanced(500, 4, -2, rng), rng)
    params = BoostClassifier(effort="low", n_jobs=1).resolve_params()
    expected = train(params, FitInputs(X, y))
    models = run_on_row_shards(
        lambda rows, collective: train(params, FitInputs(X[rows], y[rows]), (), collective),
        [0, 200, 600, len(y)],
    )
    assert [to_bytes(model) for model in models] == [to_bytes(expected)] * 3
