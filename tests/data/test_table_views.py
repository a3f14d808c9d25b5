import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from boostcore.data.table_views import ArrayTable, RowConcatTable, concatenate_columns, take_rows


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_row_subset_of_column_concatenation_matches_array(container, rng):
    X = rng.integers(0, 3, (40, 5))
    row_indices = rng.permutation(40)[:30]
    row_mask = rng.random(30) < 0.5
    concatenated = concatenate_columns(
        ArrayTable(container(X[:, :3])), ArrayTable(X[:, 3:].astype(np.float32))
    )
    table = take_rows(take_rows(concatenated, row_indices), row_mask)
    expected = X[row_indices][row_mask]
    assert (table.n_rows, table.n_columns) == expected.shape
    for start, stop in [(0, 5), (0, 2), (2, 4), (3, 5), (4, 5)]:
        block = table.read(slice(2, 9), slice(start, stop))
        assert sparse.issparse(block) == table.is_sparse
        assert_array_equal(block.toarray() if table.is_sparse else block, expected[2:9, start:stop])


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_row_concat_table_matches_array(dtype, rng):
    X = rng.normal(size=(40, 5)).astype(dtype)
    table = RowConcatTable(np.split(X, [0, 7, 7, 30, 40]))
    row_slices = [slice(*bounds) for bounds in rng.integers(45, size=(50, 2))] + [
        slice(None),
        slice(30, 2, -3),
    ]
    for rows in [*row_slices, rng.integers(40, size=60), np.arange(0)]:
        assert_array_equal(table.read(rows), X[rows])
        assert_array_equal(table.read(rows, slice(1, 3)), X[rows, 1:3])


def test_row_concat_table_returns_view_of_slice_within_one_array(rng):
    X = rng.normal(size=(40, 5))
    assert np.shares_memory(RowConcatTable([X[:10], X[10:]]).read(slice(10, 25)), X)
