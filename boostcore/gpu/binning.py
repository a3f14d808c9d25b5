"""Binned tables in device memory. Every usable feature has a dedicated column of uint8 bins."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from boostcore.data.binning.bin_edges import MAX_UINT8_BINS, BinEdges, compute_bin_edges
from boostcore.data.binning.binned_table import BinnedTable
from boostcore.data.binning.histogram_layout import NO_DEFAULT, HistogramLayout, build_histogram_layout
from boostcore.data.block_parallel import map_blocks
from boostcore.data.gpu_table import GpuTable
from boostcore.data.table import Block, Table
from boostcore.data.table_views import MAX_COPIED_ELEMENTS, get_rows_per_block
from boostcore.gpu.cuda import GpuArray, Kernel, check_device_memory, cupy
from boostcore.runtime.collective import Collective
from boostcore.runtime.memory import Allocator
from boostcore.runtime.thread_pool import ThreadPool

PANEL_COLUMNS = 32  # must match common.cuh
BYTES_PER_ROW = 24  # two row indices of the partition, a target and a weight
BYTES_PER_ROW_AND_OUTPUT = 24  # a score, a gradient pair and its quantized form

WRITE_BINS = Kernel("binning.cu", "write_bins")


class GpuBinnedTable(BinnedTable):
    """A BinnedTable whose bins are CuPy arrays. It has no bundles and no sparse entries."""

    def take(self, rows: np.ndarray) -> BinnedTable:
        column_major_bins = self.column_major_bins[:, cupy.asarray(rows)]
        return replace(self, column_major_bins=column_major_bins, row_major_bins=None)


def bin_for_training(
    table: Table,
    max_bin: int,
    category_counts: Mapping[int, int],
    thread_pool: ThreadPool,
    collective: Collective,
    allocate: Allocator,
) -> BinnedTable:
    """Bin `table` into device memory, as `binned_table.bin_for_training` does. `allocate` is unused."""
    bin_edges = compute_bin_edges(table, max_bin, category_counts, thread_pool, collective)
    return write_bins(table, bin_edges, thread_pool)


def prepare_binned_table(
    binned: BinnedTable, table: Table, n_outputs: int, thread_pool: ThreadPool
) -> BinnedTable:
    """Copy the bins to the device if necessary, and add the row-major copy.

    Parameters
    ----------
    binned : BinnedTable
        The bins of `table`, in host or device memory.
    table : Table
        It is binned again if `binned` has bundled or sparse features.
    n_outputs : int
        Number of outputs of the model, for the memory check.
    thread_pool : ThreadPool
        Reads and uploads the blocks of `table`.

    Returns
    -------
    GpuBinnedTable
    """
    has_dedicated_column = binned.layout.feature_layouts["default_bin"] == NO_DEFAULT
    if not has_dedicated_column[binned.bin_edges.is_usable].all():
        binned = write_bins(table, binned.bin_edges, thread_pool)
    _check_bin_type(binned.layout)
    is_on_host = isinstance(binned.column_major_bins, np.ndarray)
    _check_training_memory(binned.n_rows, binned.layout, n_outputs, needs_column_major_bins=is_on_host)
    columns = cupy.ascontiguousarray(cupy.asarray(binned.column_major_bins))
    panels = cupy.zeros((_count_panels(binned.layout), binned.n_rows, PANEL_COLUMNS), np.uint8)
    for start in range(0, len(columns), PANEL_COLUMNS):
        panels[start // PANEL_COLUMNS, :, : len(columns) - start] = columns[start : start + PANEL_COLUMNS].T
    return GpuBinnedTable(binned.bin_edges, binned.layout, columns, None, panels, cupy.zeros)


def write_bins(table: Table, bin_edges: BinEdges, thread_pool: ThreadPool) -> BinnedTable:
    """Bin `table`, which may be in host or device memory, into column-major bins on the device."""
    usable_features = np.flatnonzero(bin_edges.is_usable).tolist()
    layout = build_histogram_layout(bin_edges, [[feature] for feature in usable_features])
    _check_bin_type(layout)
    _check_training_memory(table.n_rows, layout, n_outputs=1, needs_column_major_bins=True)
    columns = cupy.zeros((layout.n_columns, table.n_rows), np.uint8)
    column_features = cupy.asarray(np.array(layout.column_features, np.int64).ravel())
    edge_offsets = cupy.asarray(bin_edges.offsets, np.int64)
    upper_edges = cupy.asarray(bin_edges.upper_edges)
    stream = cupy.cuda.get_current_stream()

    def write_block(block: GpuArray, row_offset: int) -> None:
        WRITE_BINS.launch_for_each(
            len(block),
            block,
            *block.strides,
            block.itemsize,
            column_features,
            len(column_features),
            edge_offsets,
            upper_edges,
            columns,
            table.n_rows,
            row_offset,
        )

    def upload_block(rows: slice, block: Block, _: int) -> None:
        rows_per_chunk = get_rows_per_block(MAX_COPIED_ELEMENTS, table.n_columns)
        with columns.device, stream:  # the current device and stream are thread-local
            for start in range(0, block.shape[0], rows_per_chunk):
                chunk = block[start : start + rows_per_chunk]
                write_block(cupy.asarray(chunk.toarray() if table.is_sparse else chunk), rows.start + start)

    if isinstance(table, GpuTable):
        write_block(to_float_array(table), 0)
    else:
        map_blocks(upload_block, table, thread_pool)
    return GpuBinnedTable(bin_edges, layout, columns, None, allocate=cupy.zeros)


def to_float_array(table: GpuTable) -> GpuArray:
    """Return the table's array, with arbitrary strides, in the float dtype that the CPU would read."""
    return cupy.asarray(table.block).astype(table.dtype, copy=False)


def _count_panels(layout: HistogramLayout) -> int:
    return -(-layout.n_columns // PANEL_COLUMNS)


def _check_bin_type(layout: HistogramLayout) -> None:
    if layout.bin_type is not np.uint8:
        n_bins = layout.feature_layouts["n_bins"].max() - 1  # excluding the missing bin
        raise ValueError(
            f'device="cuda" requires a max_bin of at most {MAX_UINT8_BINS}; got a feature with {n_bins} bins.'
        )


def _check_training_memory(
    n_rows: int, layout: HistogramLayout, n_outputs: int, needs_column_major_bins: bool
) -> None:
    bin_bytes_per_row = _count_panels(layout) * PANEL_COLUMNS
    if needs_column_major_bins:
        bin_bytes_per_row += layout.n_columns
    check_device_memory(
        n_rows * (bin_bytes_per_row + BYTES_PER_ROW + n_outputs * BYTES_PER_ROW_AND_OUTPUT),
        f"Training on {n_rows:,} rows by {layout.n_columns:,} features",
    )
