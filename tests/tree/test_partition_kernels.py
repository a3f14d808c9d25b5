"""The partition kernels equal NumPy's boolean indexing."""

import numpy as np
import pytest

from boostcore.data.binning.histogram_layout import FEATURE_LAYOUT_DTYPE, NO_DEFAULT
from boostcore.tree.kernel_bindings import build_direction_table, partition_rows, select_rows
from boostcore.tree.tree import NODE_DTYPE

ROW_COUNTS = (1, 7, 8, 9, 1003, 65536)  # around the SIMD width, and the maximum for 16-bit indices

pytestmark = pytest.mark.usefixtures("simd_level")


@pytest.mark.parametrize(("dtype", "n_values"), [(np.uint8, 256), (np.uint16, 3000)])
@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_partition_is_stable_and_within_bounds(rng, n_rows, dtype, n_values):
    column = rng.integers(n_values, size=65536).astype(dtype)
    for left_fraction in (0, 0.3, 1):
        is_left = rng.random(n_values) < left_fraction
        rows = rng.permutation(65536)[:n_rows]
        buffer = np.pad(rows, 8, constant_values=12345).astype(np.uint16)
        n_left = partition_rows(buffer[8:-8], column, is_left.view(np.uint8))
        goes_left = is_left[column[rows]]
        expected = np.concatenate([rows[goes_left], rows[~goes_left]])
        assert n_left == goes_left.sum()
        np.testing.assert_array_equal(buffer, np.pad(expected, 8, constant_values=12345))


@pytest.mark.parametrize("mask_value", [0, 1])
@pytest.mark.parametrize("n_rows", ROW_COUNTS)
def test_select_rows_returns_matching_indices(rng, n_rows, mask_value):
    for fraction in (0, 0.3, 1):
        row_mask = (rng.random(n_rows) < fraction).view(np.uint8)
        np.testing.assert_array_equal(
            select_rows(row_mask, mask_value), np.flatnonzero(row_mask == mask_value)
        )


@pytest.mark.parametrize("missing_left", [False, True])
@pytest.mark.parametrize("is_categorical", [False, True])
@pytest.mark.parametrize(
    ("first_bin", "default_bin", "first_stored_value"), [(0, NO_DEFAULT, 0), (0, 5, 1), (1, 40, 100)]
)
def test_direction_table_maps_stored_values_to_their_bins(
    rng, first_bin, default_bin, first_stored_value, is_categorical, missing_left
):
    n_bins = 70
    category_mask = rng.random(256) < 0.5
    node = np.zeros(1, NODE_DTYPE)
    node[["bin", "missing_left", "is_categorical"]] = (20, missing_left, is_categorical)
    node["categories"] = np.packbits(category_mask, bitorder="little").view("<u4")
    layout = np.zeros(1, FEATURE_LAYOUT_DTYPE)
    layout[["n_bins", "first_bin", "default_bin"]] = (n_bins, first_bin, default_bin)
    layout["first_stored_value"] = first_stored_value
    is_left = np.full(256, 9, np.uint8)
    build_direction_table(node.tobytes(), layout.tobytes(), is_left)

    goes_left = np.append(missing_left, category_mask if is_categorical else np.arange(1, n_bins) <= 20)
    value_bins = np.full(n_bins if default_bin == NO_DEFAULT else 256, default_bin)
    stored_bins = np.setdiff1d(np.arange(first_bin, n_bins), default_bin)
    value_bins[first_stored_value : first_stored_value + len(stored_bins)] = stored_bins
    np.testing.assert_array_equal(is_left[: len(value_bins)], goes_left[value_bins])
