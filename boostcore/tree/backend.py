"""The Backend interface: the operations that access training rows, which each device implements."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from boostcore.data.binning.binned_table import BinnedTable, bin_for_training
from boostcore.data.binning.histogram_layout import NO_COLUMN, HistogramLayout
from boostcore.data.table import Table
from boostcore.objectives.base import Loss
from boostcore.runtime.collective import Collective
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree import leaf_operations, sampling_kernels
from boostcore.tree.cpu_split_evaluator import CpuSplitEvaluator
from boostcore.tree.distributed_histogram_builder import DistributedHistogramBuilder
from boostcore.tree.gradient_quantizer import GradientQuantizer
from boostcore.tree.histogram_builder import CpuHistogramBuilder
from boostcore.tree.params import TreeParams
from boostcore.tree.partition import RowPartition
from boostcore.tree.split_evaluator import SplitEvaluator


@dataclass(frozen=True, eq=False, kw_only=True)
class Backend:
    """One device's implementation of every operation on training rows.

    Attributes
    ----------
    array_module : module
        NumPy or CuPy. It allocates every array that has an entry per training row.
    to_host : callable
        Converts an array of `array_module` to a NumPy array.
    bin_for_training : callable
        Bins a table; it has the signature of `binned_table.bin_for_training`.
    prepare_binned_table : callable
        ``(binned, table, n_outputs, thread_pool)`` -> the BinnedTable in the form that histograms are
        built from.
    get_gradient_function : callable
        ``(loss)`` -> the equivalent of ``loss.compute_gradients`` for arrays of `array_module`.
    sampling_kernels : module
        Provides `sample_rows` and `sketch_gradients`.
    create_quantizer : callable
        ``(gradient_pairs, thread_pool)`` -> an object with the methods of GradientQuantizer.
    create_partition : callable
        ``(binned, thread_pool)`` -> an object with the Python methods of RowPartition.
    create_split_evaluator : callable
        ``(binned, params, thread_pool, collective)`` -> the SplitEvaluator that a TreeGrower calls.
    leaf_operations : module
        Provides `add_leaf_values`, `sum_gradients` and `write_leaf_indices`.
    """

    array_module: ModuleType
    to_host: Callable[[Any], np.ndarray]
    bin_for_training: Callable[..., BinnedTable]
    prepare_binned_table: Callable[[BinnedTable, Table, int, ThreadPool], BinnedTable]
    get_gradient_function: Callable[[Loss], Callable[[Any, Any, ThreadPool], None]]
    sampling_kernels: ModuleType
    create_quantizer: Callable[[Any, ThreadPool], Any]
    create_partition: Callable[[BinnedTable, ThreadPool], Any]
    create_split_evaluator: Callable[[BinnedTable, TreeParams, ThreadPool, Collective], SplitEvaluator]
    leaf_operations: ModuleType


def create_cpu_split_evaluator(
    binned: BinnedTable, params: TreeParams, thread_pool: ThreadPool, collective: Collective
) -> SplitEvaluator:
    """Return an evaluator of the rows of all workers of `collective`."""
    histogram_builder = (
        CpuHistogramBuilder(binned, thread_pool)
        if collective.world_size == 1
        else DistributedHistogramBuilder(binned, thread_pool, collective)
    )
    layout = _skip_rare_features(binned, params.min_samples_leaf, collective)
    return CpuSplitEvaluator(histogram_builder, layout, params, thread_pool)


def _skip_rare_features(binned: BinnedTable, min_rows: int, collective: Collective) -> HistogramLayout:
    """Exclude from the search each sparse feature that has too few nonzero rows to fill a leaf."""
    layout = binned.layout
    is_sparse = (layout.feature_layouts["column"] == NO_COLUMN) & layout.bin_edges.is_usable
    if min_rows <= 1 or not is_sparse.any():
        return layout
    features = np.empty(0, np.intp) if binned.sparse_entries is None else binned.sparse_entries.indices
    row_counts = collective.allreduce(np.bincount(features, minlength=len(is_sparse)))
    return layout.restrict_search(~is_sparse | (row_counts >= min_rows))


CPU_BACKEND = Backend(
    array_module=np,
    to_host=np.asarray,
    bin_for_training=bin_for_training,
    prepare_binned_table=lambda binned, table, n_outputs, thread_pool: binned.with_row_major_bins(
        thread_pool
    ),
    get_gradient_function=lambda loss: loss.compute_gradients,
    sampling_kernels=sampling_kernels,
    create_quantizer=GradientQuantizer,
    create_partition=RowPartition,
    create_split_evaluator=create_cpu_split_evaluator,
    leaf_operations=leaf_operations,
)
