import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.barrier_collective import run_on_row_shards
from scipy import sparse

from boostcore.data.column import Column
from boostcore.data.derived.features import create_arithmetic_features
from boostcore.data.derived.lookups import CategoryLookup
from boostcore.data.derived.target_statistics import (
    N_BLOCKS,
    SMOOTHING,
    fit_target_statistics,
    select_statistics_columns,
)
from boostcore.data.schema import Schema
from boostcore.data.table_views import ALL, ArrayTable
from boostcore.runtime.random import draw_row_uniforms

SOURCE_TUPLES = [(0,), (0, 1)]


def make_categorical_schema(*category_counts):
    columns = (
        Column(name=f"c{index}", kind="category", labels=np.arange(n_categories))
        for index, n_categories in enumerate(category_counts)
    )
    return Schema(columns=tuple(columns), has_names=True)


@pytest.fixture
def data(rng):
    X = np.column_stack([rng.integers(0, 30, 400), rng.integers(0, 4, 400)]).astype(float)
    X[rng.random(X.shape) < 0.05] = np.nan
    weight = rng.random(400) + 0.1
    return X, rng.normal(size=400) + np.nan_to_num(X[:, 0]) / 10, weight / weight.mean()


def fit_features(X, y, weight=None, **options):
    derived, table = fit_target_statistics(
        ArrayTable(X), make_categorical_schema(31, 4), SOURCE_TUPLES, y, weight, key=7, **options
    )
    return derived, table.read(ALL)


def compute_reference_statistics(X, y, weight, is_included):
    """Return for each row i the statistic over the rows j of its category with is_included[i, j]."""
    X = np.nan_to_num(X, nan=-1)
    included_weight = (X[:, None] == X[None]).all(2) * is_included * weight
    prior = np.average(y, weights=weight)
    return (
        (included_weight @ y + SMOOTHING * prior) / (included_weight.sum(1) + SMOOTHING) - prior
    ) / np.ptp(y)


@pytest.mark.parametrize("time_ordered", [False, True])
def test_statistics_use_preceding_rows_in_training_and_all_rows_in_prediction(data, time_ordered):
    X, y, weight = data
    derived, training_features = fit_features(X, y, weight, time_ordered=time_ordered)
    row_order = np.arange(400) if time_ordered else np.floor(draw_row_uniforms(7, 0, 400) * N_BLOCKS)
    prediction_features = derived.extend_table(ArrayTable(X)).read(ALL)[:, 2:]
    for index, sources in enumerate(SOURCE_TUPLES):
        assert_allclose(
            training_features[:, index],
            compute_reference_statistics(X[:, sources], y, weight, row_order[:, None] > row_order),
            atol=1e-7,
        )
        keys = np.nan_to_num(X[:, sources], nan=-1)
        is_repeated = (keys[:, None] == keys).all(axis=2).sum(axis=1) > 1  # a single row counts as unseen
        assert_allclose(
            prediction_features[:, index],
            compute_reference_statistics(X[:, sources], y, weight, True) * is_repeated,
            atol=1e-7,
        )


def test_training_statistic_excludes_target_of_same_row():
    X = np.column_stack([np.arange(400) % 30, np.zeros(400)])
    y = np.arange(400) % 7.0
    swapped = y[[1, 0, *range(2, 400)]]  # rows of different categories; the prior is unchanged
    before, after = fit_features(X, y)[1], fit_features(X, swapped)[1]
    assert_array_equal(before[:2], after[:2])
    assert (before != after).any()


@pytest.mark.parametrize("time_ordered", [False, True])
def test_statistics_are_bitwise_identical_across_workers(data, time_ordered, rng):
    X, y, weight = data
    y = np.column_stack([y, rng.random((400, 4)) < 0.2])
    options = {"time_ordered": time_ordered, "include_counts": True}
    derived, training_features = fit_features(X, y, weight, **options)

    def run_worker(rows, collective):
        return fit_features(
            X[rows],
            y[rows],
            weight[rows],
            collective=collective,
            row_offset=collective.get_row_offset_and_total(len(rows))[0],
            **options,
        )

    results = run_on_row_shards(run_worker, [0, 1, 1, 250, 400])
    assert_array_equal(np.concatenate([worker_features for _, worker_features in results]), training_features)
    for worker_derived, _ in results:
        assert_array_equal(
            worker_derived.extend_table(ArrayTable(X)).read(ALL),
            derived.extend_table(ArrayTable(X)).read(ALL),
        )


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_statistics_are_invariant_to_scale_and_shift_of_target(data, scale, shift):
    X, y, _ = data
    assert_allclose(fit_features(X, y * scale + shift)[1], fit_features(X, y)[1], atol=1e-7)


def test_target_outlier_does_not_dominate_other_categories(data):
    X, y, _ = data
    y_with_outlier = np.concatenate([[1e8], y[1:]])
    is_other_category = X[:, 0] != X[0, 0]
    actual = fit_features(X, y_with_outlier)[1][is_other_category, 0]
    expected = fit_features(X, y)[1][is_other_category, 0]
    assert np.corrcoef(actual, expected)[0, 1] > 0.98


def test_unseen_categories_get_prior_or_nan_and_counts_are_unweighted(data):
    X, y, weight = data
    derived, training_features = fit_features(X, y, weight, include_counts=True)
    assert derived.get_feature_names(make_categorical_schema(31, 4)) == (
        "mean(c0)",
        "count(c0)",
        "mean(c0, c1)",
        "count(c0, c1)",
    )
    assert derived.sources == ((0,), (0,), (0, 1), (0, 1))
    # Only the pairs have many categories of a single row.
    assert_allclose(derived.extend_row([30.0, 1.0]), [30, 1, np.nan, np.nan, 0, 0])
    assert set(training_features[X[:, 0] == 3, 1]) == {(X[:, 0] == 3).sum()}


def test_most_frequent_classes_are_encoded(data, rng):
    y = np.eye(20)[np.minimum(rng.integers(0, 30, 400), 19)]
    names = fit_features(data[0], y)[0].get_feature_names(make_categorical_schema(31, 4))
    assert len(names) == 8 + 3 and names[0] == "mean_19(c0)"


def test_constant_and_missing_targets_give_finite_statistics(data):
    y = np.column_stack([np.ones(400), np.where(np.arange(400) % 2, data[1], np.nan), np.full(400, np.nan)])
    training_features = fit_features(data[0], y)[1]
    assert np.isfinite(training_features).all()
    assert training_features[:, 1].any()
    assert not training_features[:, [0, 2]].any()


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
def test_row_block_and_column_range_reads_agree(data, container):
    X, y, _ = data
    arithmetic_features = create_arithmetic_features(
        [((0, 1), "difference"), ((0, 1), "ratio"), ((0, 1), "product")]
    )
    derived = fit_features(X, y, include_counts=True)[0] + arithmetic_features
    expected = np.array([derived.extend_row(row) for row in X.tolist()])
    with np.errstate(all="ignore"):
        assert_array_equal(expected[:, -3:].T, [X[:, 0] - X[:, 1], X[:, 0] / X[:, 1], X[:, 0] * X[:, 1]])
    table = pickle.loads(pickle.dumps(derived)).extend_table(ArrayTable(container(X)))
    for start, stop in [(0, 9), (0, 1), (1, 3), (2, 3), (3, 5), (4, 6), (8, 9)]:
        block = table.read(ALL, slice(start, stop))
        assert_array_equal(block.toarray() if table.is_sparse else block, expected[:, start:stop])


def test_statistics_columns_are_selected_by_cardinality_and_row_count():
    schema = make_categorical_schema(10, 100, 255, 256)
    assert select_statistics_columns(schema, 2000) == [1, 2, 3]
    assert select_statistics_columns(schema, 10**6) == [3]


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"sources": (0, 1, 2)},
        {"sources": (-1,)},
        {"sources": ()},
        {"keys": np.array([2, 1])},
        {"statistic_names": ()},
        {"values": np.zeros((2, 1), np.float32)},
    ],
)
def test_lookup_rejects_invalid_fields(invalid_fields):
    fields = {"sources": (0,), "statistic_names": ("mean",), "keys": np.array([1, 2])}
    fields["values"] = np.zeros((3, 1), np.float32)
    CategoryLookup(**fields)
    with pytest.raises(ValueError):
        CategoryLookup(**fields | invalid_fields)
