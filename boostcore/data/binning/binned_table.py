"""The binned form of a table, on which trees are grown."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from boostcore.data.binning.bin_edges import BinEdges, compute_bin_edges
from boostcore.data.binning.bin_writer import BinWriter, copy_to_row_major
from boostcore.data.binning.bundling import BUNDLING_SAMPLE_SIZE, plan_stored_columns
from boostcore.data.binning.histogram_layout import NO_DEFAULT, HistogramLayout, build_histogram_layout
from boostcore.data.block_parallel import map_blocks
from boostcore.data.row_sample import RowSample
from boostcore.data.table import Block, Table
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.memory import Allocator, allocate_aligned_zeros
from boostcore.runtime.thread_pool import ThreadPool

INITIAL_SPARSE_CAPACITY = 1024  # sparse entries per block


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """The stored bins of all rows.

    Attributes
    ----------
    bin_edges : BinEdges
    layout : HistogramLayout
    column_major_bins : ndarray of uint8 or uint16, shape (n_stored_columns, n_rows)
        For partitioning, which reads one column of many rows.
    sparse_entries : CSR array of uint16, shape (n_rows, n_features), or None
        The stored values that are in no column: those of sparse features, and conflicts within a bundle.
    row_major_bins : ndarray of shape (n_panels, n_rows, panel_width), or None
        A copy of `column_major_bins` for building histograms, which reads many columns of one row. A panel
        is `panel_width` consecutive stored columns.
    allocate : Allocator
        Allocates every copy of the bins, so that the copies of a memory-mapped table are memory-mapped too.
    source_table : Table or None
        The unbinned features of evaluation rows, which trees with linear leaves read.
    """

    bin_edges: BinEdges
    layout: HistogramLayout
    column_major_bins: np.ndarray
    sparse_entries: Any
    row_major_bins: np.ndarray | None = None
    allocate: Allocator = allocate_aligned_zeros
    source_table: Table | None = None

    @property
    def n_rows(self) -> int:
        return self.column_major_bins.shape[1]

    @cached_property
    def sparse_entries_by_feature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`sparse_entries` in CSC form: int64 offsets by feature, int32 rows and uint16 stored values."""
        csc = self.sparse_entries.tocsc()
        return csc.indptr.astype(np.int64), csc.indices.astype(np.int32, copy=False), csc.data

    @cached_property
    def sparse_bin_offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """The int64 offsets of `sparse_entries` by row, and the uint32 histogram index of each entry."""
        layouts = self.layout.feature_layouts
        strides = layouts["histogram_stride"]
        origins = (layouts["histogram_offset"] - layouts["first_stored_value"] * strides).astype(np.uint32)
        features = self.sparse_entries.indices
        histogram_indices = origins[features] + self.sparse_entries.data * strides.astype(np.uint32)[features]
        return self.sparse_entries.indptr.astype(np.int64), histogram_indices

    def take(self, rows: np.ndarray) -> "BinnedTable":
        """Copy a subset of the rows.

        Parameters
        ----------
        rows : ndarray of int, shape (n_selected,)
            Row indices. Their bounds are not checked.

        Returns
        -------
        BinnedTable
            The selected rows, without `row_major_bins`.
        """
        sparse_entries = None if self.sparse_entries is None else self.sparse_entries[rows]
        bins = self.allocate((len(self.column_major_bins), len(rows)), self.column_major_bins.dtype)
        self.column_major_bins.take(rows, axis=1, out=bins, mode="wrap")  # mode="raise" would buffer `out`
        return replace(self, column_major_bins=bins, sparse_entries=sparse_entries, row_major_bins=None)

    def with_row_major_bins(self, thread_pool: ThreadPool) -> "BinnedTable":
        """Return this table with `row_major_bins`, which only training rows need."""
        if self.row_major_bins is not None:
            return self
        n_panels, panel_width = self.layout.panel_shape
        row_major_bins = self.allocate((n_panels, self.n_rows, panel_width), self.column_major_bins.dtype)
        rows_per_task = max(256, (1 << 20) // len(self.column_major_bins))

        def copy_rows(start: int, _: int) -> None:
            stop = min(start + rows_per_task, self.n_rows)
            copy_to_row_major(self.column_major_bins, row_major_bins, start, stop)

        thread_pool.map(copy_rows, range(0, self.n_rows, rows_per_task))
        return replace(self, row_major_bins=row_major_bins)


def bin_for_training(
    table: Table,
    max_bin: int,
    category_counts: Mapping[int, int],
    thread_pool: ThreadPool,
    collective: Collective = SINGLE_PROCESS,
    allocate: Allocator = allocate_aligned_zeros,
) -> BinnedTable:
    """Compute bin edges and feature bundles for `table`, and bin it.

    Parameters
    ----------
    table : Table
        The local rows.
    max_bin : int
        The maximum number of bins of a numeric column, excluding the missing bin.
    category_counts : mapping of int to int
        The number of categories of each categorical column, or 0 for a column that trees must not use.
    thread_pool : ThreadPool
    collective : Collective
        The workers that hold the rows. All get the same edges and layout.
    allocate : Allocator
        Allocates the bin arrays.

    Returns
    -------
    BinnedTable
        The local rows, without `row_major_bins`.
    """
    bin_edges = compute_bin_edges(table, max_bin, category_counts, thread_pool, collective)
    column_features = plan_stored_columns(RowSample(table, BUNDLING_SAMPLE_SIZE, collective), bin_edges)
    return write_bins(
        table, bin_edges, build_histogram_layout(bin_edges, column_features), thread_pool, allocate
    )


def bin_for_scoring(table: Table, bin_edges: BinEdges, thread_pool: ThreadPool) -> BinnedTable:
    """Bin evaluation rows with the edges of the training rows.

    Parameters
    ----------
    table : Table
        The rows to bin.
    bin_edges : BinEdges
        The edges of the training rows.
    thread_pool : ThreadPool

    Returns
    -------
    BinnedTable
        It has a separate layout, without bundles, because any feature of `table` may have missing values.
    """
    bin_edges = replace(bin_edges, has_missing=np.ones_like(bin_edges.has_missing))
    has_dedicated_column = bin_edges.is_usable & (bin_edges.is_categorical | (not table.is_sparse))
    layout = build_histogram_layout(bin_edges, np.argwhere(has_dedicated_column).tolist())
    return write_bins(table, bin_edges, layout, thread_pool)


def concatenate_binned_tables(left: BinnedTable, right: BinnedTable) -> BinnedTable:
    """Return the features of `left` followed by those of `right`, for the same rows, without rebinning."""
    n_left_features = len(left.layout.feature_layouts)
    left_features = left.layout.column_features
    right_features = [
        [feature + n_left_features for feature in features] for features in right.layout.column_features
    ]
    bins_by_first_feature = {
        features[0]: column_bins
        for column_features, table in ((left_features, left), (right_features, right))
        for features, column_bins in zip(column_features, table.column_major_bins, strict=True)
        if features
    }
    bin_edges = left.bin_edges + right.bin_edges
    layout = build_histogram_layout(
        bin_edges, [features for features in left_features + right_features if features]
    )
    bins = left.allocate((layout.n_columns, left.n_rows), layout.bin_type)
    for column_bins, features in zip(bins, layout.column_features, strict=True):
        column_bins[:] = np.asarray(bins_by_first_feature[features[0]], like=bins) if features else 0
    if left.sparse_entries is None and right.sparse_entries is None:
        return BinnedTable(bin_edges, layout, bins, None, allocate=left.allocate)
    import scipy.sparse

    sparse_entries = [
        scipy.sparse.csr_array((table.n_rows, len(table.layout.feature_layouts)), dtype=np.uint16)
        if table.sparse_entries is None
        else table.sparse_entries
        for table in (left, right)
    ]
    return BinnedTable(bin_edges, layout, bins, scipy.sparse.hstack(sparse_entries, format="csr"))


def write_bins(
    table: Table,
    bin_edges: BinEdges,
    layout: HistogramLayout,
    thread_pool: ThreadPool,
    allocate: Allocator = allocate_aligned_zeros,
) -> BinnedTable:
    """Bin all rows of `table` with existing edges and an existing layout."""
    bins = allocate((layout.n_columns, table.n_rows), layout.bin_type)
    writer = BinWriter(bin_edges, layout, table.is_sparse)
    has_dedicated_column = layout.feature_layouts["default_bin"] == NO_DEFAULT
    dedicated_columns = layout.feature_layouts["column"][has_dedicated_column]
    zero_row_bins: np.ndarray = np.zeros((layout.n_columns, 1), layout.bin_type)
    zero_row_bins[dedicated_columns, 0] = bin_edges.zero_bin[has_dedicated_column]

    def write_block(rows: slice, block: Block, _: int) -> np.ndarray:
        """Return the (row, feature, stored value) triplets of the block's sparse entries."""
        capacity = INITIAL_SPARSE_CAPACITY
        while True:
            triplets = np.empty((capacity, 3), np.int32)
            bins[:, rows] = zero_row_bins
            if table.is_sparse:
                n_entries = writer.write_sparse(
                    block.data, block.indices, block.indptr, bins, rows.start, triplets
                )
            else:
                n_entries = writer.write_dense(block, bins, rows.start, triplets)
            if n_entries <= capacity:
                return triplets[:n_entries]
            capacity = n_entries

    block_triplets = [triplets for triplets in map_blocks(write_block, table, thread_pool) if len(triplets)]
    sparse_entries = _build_sparse_entries(block_triplets, table) if block_triplets else None
    return BinnedTable(bin_edges, layout, bins, sparse_entries, allocate=allocate)


def _build_sparse_entries(block_triplets: list[np.ndarray], table: Table) -> Any:
    import scipy.sparse

    rows, features, stored_values = np.concatenate(block_triplets).T
    shape = (table.n_rows, table.n_columns)
    return scipy.sparse.csr_array((stored_values.astype(np.uint16), (rows, features)), shape=shape)
