import numpy as np
import pytest

from boostcore.data.binning.bin_search import EdgeTable

EXTREME_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e300, -1e300, 1e-300, -1e-300, 3.4028235e38, 1e-45]


def compute_expected_bins(edges, values):
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values.astype(np.float64)))


def make_values_near_edges(rng, edges, dtype):
    with np.errstate(over="ignore"):
        values = np.concatenate(
            [edges[:: len(edges) // 500 + 1], EXTREME_VALUES, rng.normal(size=301)]
        ).astype(dtype)
        return rng.permutation(
            np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_uint8", [True, False])
def test_edge_table_matches_searchsorted(rng, simd_level, dtype, is_uint8):
    edge_counts = [0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128, 254]
    if not is_uint8:
        edge_counts += [255, 256, 3000, 65534]
    edges = [np.sort(rng.normal(size=n_edges)) for n_edges in edge_counts]
    edges += [np.unique(EXTREME_VALUES[1:]), 1.7e9 + np.arange(200.0)]
    table = EdgeTable(edges, is_uint8)
    for column, column_edges in enumerate(edges):
        values = make_values_near_edges(rng, column_edges, dtype)
        for view in (values, values[::3], values[::-1], values[:5], values[:0]):
            actual = table.compute_bins(column, view)
            assert actual.dtype == (np.uint8 if is_uint8 else np.uint16)
            np.testing.assert_array_equal(actual, compute_expected_bins(column_edges, view))


@pytest.mark.parametrize(("is_uint8", "n_edges"), [(True, 255), (False, 65535)])
def test_edge_table_rejects_too_many_edges(is_uint8, n_edges):
    with pytest.raises(ValueError, match="at most"):
        EdgeTable([np.arange(float(n_edges))], is_uint8)
