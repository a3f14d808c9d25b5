"""The assignment of rows to nodes in device memory, and the histograms of those nodes."""

from functools import cached_property

import numpy as np

from boostcore.data.binning.binned_table import BinnedTable
from boostcore.gpu.binning import PANEL_COLUMNS
from boostcore.gpu.cuda import GpuArray, Kernel, cupy, get_multiprocessor_count
from boostcore.gpu.packed_splits import pack_splits
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.tree import NODE_DTYPE

RESIDENT_BLOCKS_PER_MULTIPROCESSOR = 2  # must match the __launch_bounds__ in partition.cu

INITIALIZE_ROOT = Kernel("partition.cu", "initialize_root")
INITIALIZE_CHILDREN = Kernel("partition.cu", "initialize_children")
PARTITION_ROWS = Kernel("partition.cu", "partition_rows")
BUILD_HISTOGRAMS = Kernel("partition.cu", "build_histograms", shared_memory_bytes=256 * PANEL_COLUMNS * 8)


class GpuRowPartition:
    """A subset of the rows of a GpuBinnedTable: the CUDA counterpart of RowPartition.

    Splits are applied lazily, when a histogram is requested, so a tree's last splits cost nothing. The
    functions of leaf_operations.py do not use the row indices; they traverse the finished tree per row.
    """

    def __init__(self, table: BinnedTable, thread_pool: ThreadPool) -> None:
        self.table = table
        self.n_rows = table.n_rows
        self.feature_columns = table.layout.feature_layouts["column"]
        self.node_ranges = cupy.zeros((1024, 2), np.uint32)  # each node's [start, stop) in `row_indices`
        self.group_offsets = cupy.asarray(table.layout.group_offsets, np.int64)
        self.pinned_buffer = np.empty(0, np.int64)
        self.reset()

    @cached_property
    def row_indices(self) -> GpuArray:
        """The double buffer of row indices that partition.cu describes."""
        return cupy.empty(2 * self.n_rows, np.int32)

    def reset(self, row_mask: GpuArray = None, mask_value: bool = True) -> None:
        """Assign the rows with ``row_mask == mask_value`` to the root; all rows if `row_mask` is None."""
        self.row_mask = row_mask
        self.mask_value = mask_value
        self.is_root_initialized = False
        self.pending_batches: list[tuple[int, np.ndarray]] = []  # (n_splits, packed splits)

    def assign_leaves(self, node_buffer: bytes) -> bool:
        """Select all rows and return True, since the leaf operations can traverse any tree."""
        self.reset()
        return True

    def apply_tree(self, node_buffer: bytes) -> None:
        """Do nothing, since the leaf operations receive the tree and traverse it."""

    def split_nodes(self, node_buffer: bytes, node_indices: np.ndarray) -> None:
        """Enqueue the splits of `node_indices`, which index the TreeNode records in `node_buffer`."""
        packed_splits = pack_splits(node_buffer, node_indices, self.feature_columns)
        self.pending_batches.append((len(node_indices), packed_splits))
        n_nodes = len(node_buffer) // NODE_DTYPE.itemsize
        if n_nodes > len(self.node_ranges):
            self.node_ranges = cupy.resize(self.node_ranges, (2 * n_nodes, 2))

    def build_histograms(self, node_indices: np.ndarray, quantized_gradients: GpuArray) -> np.ndarray:
        """Apply the pending splits, and build the histograms of a batch of nodes.

        Parameters
        ----------
        node_indices : ndarray of intc, shape (n_nodes,)
            The nodes.
        quantized_gradients : cupy.ndarray of int64, shape (n_channels, n_rows)
            The values to sum.

        Returns
        -------
        ndarray of int64, shape (n_nodes, n_channels, n_total_bins)
            A view of a host buffer that the next call overwrites.
        """
        self._apply_pending_splits()
        layout = self.table.layout
        panels = self.table.row_major_bins
        assert panels is not None
        n_channels = len(quantized_gradients)
        histograms = cupy.zeros((len(node_indices), n_channels, layout.n_total_bins), np.int64)
        n_row_chunks = max(1, _count_resident_blocks() // (len(panels) * n_channels))
        BUILD_HISTOGRAMS.launch(
            (n_row_chunks, len(panels), n_channels),
            len(node_indices),
            cupy.asarray(node_indices),
            self.n_rows,
            self.node_ranges,
            self.row_indices,
            panels,
            quantized_gradients,
            layout.n_columns,
            self.group_offsets,
            layout.n_total_bins,
            histograms,
        )
        if histograms.size > len(self.pinned_buffer):
            pinned_memory = cupy.cuda.alloc_pinned_memory(histograms.nbytes)
            self.pinned_buffer = np.frombuffer(pinned_memory, np.int64, histograms.size)
        return histograms.get(out=self.pinned_buffer[: histograms.size].reshape(histograms.shape))

    def _apply_pending_splits(self) -> None:
        if not self.is_root_initialized:
            self._initialize_root()
        for n_splits, packed_splits in self.pending_batches:
            splits = cupy.asarray(packed_splits)
            INITIALIZE_CHILDREN.launch_for_each(n_splits, splits, self.n_rows, self.node_ranges)
            PARTITION_ROWS.launch(
                (_count_resident_blocks(),),
                n_splits,
                splits,
                self.n_rows,
                self.node_ranges,
                self.row_indices,
                self.table.column_major_bins,
            )
        self.pending_batches.clear()

    def _initialize_root(self) -> None:
        selected_rows = None if self.row_mask is None else cupy.flatnonzero(self.row_mask == self.mask_value)
        n_selected = self.n_rows if selected_rows is None else len(selected_rows)
        INITIALIZE_ROOT.launch_for_each(n_selected, selected_rows, self.node_ranges, self.row_indices)
        self.is_root_initialized = True


def _count_resident_blocks() -> int:
    return RESIDENT_BLOCKS_PER_MULTIPROCESSOR * get_multiprocessor_count()
