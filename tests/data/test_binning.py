import numpy as np
import pytest
import scipy.sparse

from boostcore.data.binning.bin_edges import compute_bin_edges
from boostcore.data.binning.binned_table import bin_for_scoring, bin_for_training, concatenate_binned_tables
from boostcore.data.binning.histogram_layout import NO_COLUMN
from boostcore.data.table_views import ArrayTable
from boostcore.runtime.thread_pool import get_thread_pool


def bin_array(X, max_bin=255):
    return bin_for_training(ArrayTable(X), max_bin, {}, get_thread_pool(2))


def decode_bins(binned):
    """Return the bin of each row and feature, from the stored columns and the sparse entries."""
    sparse_values = None if binned.sparse_entries is None else binned.sparse_entries.toarray()
    bins = np.ones((binned.n_rows, len(binned.layout.feature_layouts)), int)
    for feature, layout in enumerate(binned.layout.feature_layouts):
        if not layout["is_usable"]:
            continue
        if layout["column"] == NO_COLUMN:
            stored_values = np.zeros(binned.n_rows, int)
        else:
            stored_values = binned.column_major_bins[layout["column"]]
        if sparse_values is not None:
            stored_values = np.where(sparse_values[:, feature], sparse_values[:, feature], stored_values)
        stored_bins = [
            index for index in range(layout["first_bin"], layout["n_bins"]) if index != layout["default_bin"]
        ]
        bin_by_stored_value = np.full(1 << 16, layout["default_bin"])
        bin_by_stored_value[layout["first_stored_value"] + np.arange(len(stored_bins))] = stored_bins
        bins[:, feature] = bin_by_stored_value[stored_values]
    return bins


def compute_expected_bins(X, bin_edges):
    return np.column_stack(
        [
            np.where(np.isnan(x), 0, 1 + np.searchsorted(bin_edges.get_edges(feature), x))
            for feature, x in enumerate(X.T)
        ]
    )


def make_edge_case_rows(rng, n_rows):
    """Return dense, sparse and one-hot features, with NaN, infinities and a bundle conflict."""
    X = np.hstack([rng.normal(size=(n_rows, 12)), np.eye(20)[rng.integers(20, size=n_rows)]])
    X[:, 4:12] *= rng.random((n_rows, 8)) < 0.03
    X[rng.integers(n_rows, size=(3, 9)), [[0], [5], [14]]] = np.nan
    X[:3, 1] = [np.inf, -np.inf, 0]
    X[-1, 12:] = 1
    return X


@pytest.mark.parametrize("container", [np.asarray, np.float32, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("max_bin", [16, 255, 700])
def test_stored_bins_match_searchsorted(container, max_bin, rng):
    X = make_edge_case_rows(rng, 9000).astype(np.float32).astype(float)
    binned = bin_array(container(X), max_bin)
    assert binned.bin_edges.n_bins.max() == max_bin + 1
    np.testing.assert_array_equal(decode_bins(binned), compute_expected_bins(X, binned.bin_edges))
    X_test = make_edge_case_rows(rng, 300)[:, ::-1].astype(np.float32).astype(float)
    binned_test = bin_for_scoring(ArrayTable(container(X_test)), binned.bin_edges, get_thread_pool(1))
    np.testing.assert_array_equal(decode_bins(binned_test), compute_expected_bins(X_test, binned.bin_edges))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [7, 8, 13, 24])
def test_binning_is_independent_of_memory_order(n_columns, dtype, rng, simd_level):
    X = rng.normal(size=(777, n_columns + 3)).astype(dtype)[:, 1:-2]
    X[:, 2] = 0
    expected = bin_array(np.asfortranarray(X)).column_major_bins
    for row_major_X in (X, X.copy()):
        np.testing.assert_array_equal(bin_array(row_major_X).column_major_bins, expected)


def test_row_major_bins_equal_transposed_column_major_bins(rng):
    binned = bin_array(rng.normal(size=(1001, 150))).with_row_major_bins(get_thread_pool(3))
    np.testing.assert_array_equal(np.hstack(binned.row_major_bins)[:, :150], binned.column_major_bins.T)


def test_concatenation_and_row_selection_preserve_bins(rng):
    left = bin_array(scipy.sparse.csr_array(make_edge_case_rows(rng, 900)))
    right = bin_array(rng.normal(size=(900, 3)))
    rows = rng.permutation(900)[:200]
    expected = np.hstack([decode_bins(left), decode_bins(right)])[rows]
    np.testing.assert_array_equal(decode_bins(concatenate_binned_tables(left, right).take(rows)), expected)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_bundling_stores_each_one_hot_variable_in_one_column(container, rng):
    X = np.hstack([np.eye(size)[rng.integers(size, size=5000)] for size in (7, 60, 30)])
    assert [len(features) for features in bin_array(container(X)).layout.column_features] == [0, 7, 60, 30]


def test_bin_edges_isolate_frequent_value_and_balance_other_bins(rng):
    x = np.where(rng.random(30_000) < 0.5, 0.0, rng.normal(size=30_000))[:, None]
    bins = decode_bins(bin_array(x, 51))[:, 0]
    assert (x[bins == bins[x[:, 0] == 0][0]] == 0).all()
    rows_per_bin = np.sort(np.bincount(bins)[1:])[:-1]
    assert len(rows_per_bin) == 50
    assert rows_per_bin.max() < 1.1 * rows_per_bin.mean()


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_bin_edges_cover_unsampled_rare_values(container, rng):
    X = np.column_stack(
        [np.zeros(400_000), np.ones(400_000), rng.integers(3, size=400_000), np.ones(400_000)]
    )
    X[123] = [1, 0, 0.5, np.nan]
    X[124, 2] = 9
    bin_edges = compute_bin_edges(ArrayTable(container(X)), 255, {}, get_thread_pool(2))
    assert bin_edges.n_bins.tolist() == [3, 3, 6, 2]
    assert bin_edges.is_usable.all()
    assert bin_edges.has_missing.tolist() == [False, False, False, True]
