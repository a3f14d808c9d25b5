"""The histogram kernels equal `np.add.at`, for every storage layout and row representation."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

from boostcore import Dataset
from boostcore.data.binning.histogram_layout import LANES, NO_COLUMN
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.tree import kernel_bindings
from boostcore.tree.partition import RowPartition
from boostcore.tree.tree import NODE_DTYPE

N_ROWS = 9001  # several tiles, and half of it is enough for feature-major accumulation
DENSE_COLUMN_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 23, 28, 33, 41, 50, 64, 75)  # each lane count and gather width

pytestmark = pytest.mark.usefixtures("simd_level")


@cache
def create_table(storage, n_columns, n_rows=N_ROWS):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    X[rng.random(n_rows) < 0.1, -1] = np.nan
    if storage == "sparse":
        one_hot = np.eye(12)[rng.integers(12, size=n_rows)]
        X = sparse.csr_array(np.column_stack([X[:, 0], one_hot, X * (rng.random(X.shape) < 0.02)]))
    dataset = Dataset(X, max_bin=600 if storage == "uint16" else 255, n_jobs=1)
    return dataset.binned.with_row_major_bins(get_thread_pool(1))


def compute_reference_histogram(table, gradients, rows):
    """Use the column-major bins and the CSR entries, which the kernels do not read."""
    layout = table.layout
    histogram = np.zeros((layout.n_total_bins, len(gradients)), np.int64)
    for column, values in enumerate(table.column_major_bins[: layout.n_columns]):
        group, lane = divmod(column, LANES)
        indices = layout.group_offsets[group] + values[rows].astype(int) * LANES + lane
        np.add.at(histogram, indices, gradients[:, rows].T)
    if table.sparse_entries is not None:
        entries = table.sparse_entries[rows].tocoo()
        features = layout.feature_layouts[entries.col]
        stored_bins = entries.data - features["first_stored_value"]
        indices = features["histogram_offset"] + stored_bins * features["histogram_stride"]
        np.add.at(histogram, indices, gradients[:, rows[entries.row]].T)
    return histogram.T


def generate_gradients(rng, n_channels, table):
    return rng.integers(-(2**44), 2**44, (n_channels, table.n_rows))


def assert_matches_reference(table, partition, gradients, node, node_rows, start=0, stop=None):
    stop = len(node_rows) if stop is None else stop
    histogram = np.full((len(gradients), table.layout.n_total_bins), 7)  # the kernels must add to it
    kernel_bindings.accumulate_histogram(table, partition, gradients, node, start, stop, histogram)
    expected = compute_reference_histogram(table, gradients, node_rows[start:stop])
    np.testing.assert_array_equal(histogram - 7, expected)


@pytest.mark.parametrize("n_channels", [1, 3])
@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize("storage", ["uint8", "uint16", "sparse"])
def test_root_histogram_matches_reference(rng, storage, is_sampled, n_channels):
    table = create_table(storage, 37)
    assert table.row_major_bins.dtype == (np.uint16 if storage == "uint16" else np.uint8)
    row_mask = rng.random(N_ROWS) < (0.6 if is_sampled else 1)
    partition = RowPartition(table, get_thread_pool(1))
    partition.reset(row_mask.view(np.uint8) if is_sampled else None)
    gradients = generate_gradients(rng, n_channels, table)
    for start, stop in [(0, None), (5, 5), (3, 4), (1500, 3201)]:
        assert_matches_reference(table, partition, gradients, 0, np.flatnonzero(row_mask), start, stop)


def test_sparse_table_has_bundles_and_features_without_column():
    table = create_table("sparse", 37)
    assert any(len(features) > 1 for features in table.layout.column_features)
    assert (table.layout.feature_layouts["column"] == NO_COLUMN).any()
    assert table.sparse_entries.nnz


@pytest.mark.parametrize(
    ("n_columns", "n_rows"), [*((count, 2001) for count in DENSE_COLUMN_COUNTS), (2, 140_000)]
)
def test_child_histograms_match_reference(rng, n_columns, n_rows):
    table = create_table("uint8", n_columns, n_rows)
    nodes = np.zeros(3, NODE_DTYPE)
    nodes["left"] = [1, -1, -1]
    nodes["bin"][0] = 100
    bins = table.column_major_bins[table.layout.feature_layouts["column"][0]]
    goes_left = (bins > 0) & (bins <= 100)
    partition = RowPartition(table, get_thread_pool(1))
    partition.reset()
    partition.apply_tree(nodes.tobytes())
    gradients = generate_gradients(rng, 1, table)
    assert_matches_reference(table, partition, gradients, 1, np.flatnonzero(goes_left))
    assert_matches_reference(table, partition, gradients, 2, np.flatnonzero(~goes_left), start=900)


@pytest.mark.parametrize("n_bins", [1, 7, 8, 2051])
@pytest.mark.parametrize(
    ("kernel", "reference"),
    [(kernel_bindings.add_histograms, np.add), (kernel_bindings.subtract_histograms, np.subtract)],
    ids=["add", "subtract"],
)
def test_addition_and_subtraction_are_exact_and_within_bounds(rng, kernel, reference, n_bins):
    buffer, operand = rng.integers(-(2**61), 2**61, (2, n_bins + 2))
    expected = buffer.copy()
    expected[1:-1] = reference(buffer, operand)[1:-1]
    kernel(buffer[1:-1], operand[1:-1])
    np.testing.assert_array_equal(buffer, expected)
