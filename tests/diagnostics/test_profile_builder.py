from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_rows
from scipy import sparse

from boostcore.data.schema import Schema
from boostcore.diagnostics.profile_builder import MIN_FREQUENT_ROWS, N_QUANTILES, build_profile


def build_numeric_profile(block):
    return build_profile(Schema.create_numeric(block.shape[1]), block, np.zeros((block.shape[0], 1)))


@pytest.mark.parametrize("n_rows", [1, 10, 700])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_profile_bins_match_reference_histogram(n_rows, container):
    rng = np.random.default_rng(n_rows)
    X = make_random_rows(rng, n_rows, 7, category_counts=(3, 40))
    X[:, 2] = np.nan
    X[:, 3] = 0
    X[::5, 4] = -np.inf
    X[rng.random(n_rows) < 0.7, 5] = 0
    profile = build_numeric_profile(container(X.copy()))
    for column, values in enumerate(X.T):
        non_missing = values[~np.isnan(values)]
        bin_mask = profile.bin_columns == column
        edges = profile.edge[bin_mask]
        expected = np.bincount(np.searchsorted(edges, non_missing), minlength=len(edges))
        np.testing.assert_array_equal(profile.count[bin_mask], expected)
        distinct, counts = np.unique(non_missing[np.isfinite(non_missing)], return_counts=True)
        assert not np.isin(distinct[(counts < MIN_FREQUENT_ROWS) & (distinct != 0)], edges).any()
        assert len(edges) <= N_QUANTILES + 2
        if len(distinct) > 0.9 * len(non_missing) > 100:
            assert expected.max() < 1.5 * n_rows / N_QUANTILES


def test_profile_size_is_linear_in_sparse_entries():
    X = sparse.random_array((500, 100_000), density=1e-4, format="csr", random_state=0)
    assert len(build_numeric_profile(X).edge) == 100_000 + X.nnz


@pytest.mark.parametrize("name", ["bin_offsets", "edge", "count", "n_rows"])
def test_profile_rejects_invalid_fields(name):
    profile = build_numeric_profile(np.random.default_rng(0).normal(size=(50, 2)))
    with pytest.raises(ValueError, match="inconsistent"):
        replace(profile, **{name: -getattr(profile, name)})
