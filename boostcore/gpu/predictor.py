"""Raw scores of a table in device memory, bitwise identical to the CPU's."""

import numpy as np

from boostcore.data.gpu_table import GpuTable
from boostcore.gpu.binning import to_float_array
from boostcore.gpu.cuda import Kernel, cupy
from boostcore.model.forest import NUMERIC, Forest

MAX_TRAVERSALS_PER_LAUNCH = 1 << 30  # rows times trees; bounds the latency of a KeyboardInterrupt

GPU_NODE_DTYPE = np.dtype(  # must match GpuNode in predictor.cu
    [
        ("threshold", np.float64),
        ("feature", np.int32),
        ("left", np.int32),
        ("right", np.int32),
        ("missing_left", np.int32),
        ("bitset_offset", np.int32),
        ("n_bitset_words", np.int32),
    ]
)

ADD_SCORES = Kernel("predictor.cu", "add_scores")


def predict_raw_scores(forest: Forest, table: GpuTable, offset: np.ndarray | None = None) -> np.ndarray:
    """Return the raw scores in host memory, shape (n_rows, n_outputs)."""
    forest_arrays = (
        forest.tree_start,
        forest.tree_output,
        _pack_nodes(forest).view(np.int64),
        forest.set_words,
        forest.value,
    )
    leaf_width = forest.value.shape[1]
    rows_per_launch = max(1, MAX_TRAVERSALS_PER_LAUNCH // max(forest.n_trees, 64))
    out = np.empty((table.n_rows, forest.n_outputs))
    with table.block.device:
        values = to_float_array(table)
        device_arrays = [cupy.asarray(array, order="C") for array in forest_arrays]
        for start in range(0, table.n_rows, rows_per_launch):
            rows = slice(start, start + rows_per_launch)
            block = values[rows]
            scores = cupy.empty(out[rows].shape)
            scores[:] = cupy.asarray(
                forest.base_score if offset is None else forest.base_score + offset[rows]
            )
            ADD_SCORES.launch_for_each(
                len(block),
                block,
                *block.strides,
                block.itemsize,
                forest.n_trees,
                *device_arrays,
                leaf_width,
                scores,
                grid_yz=(forest.n_outputs,),
            )
            scores.get(out=out[rows])
    return out


def _pack_nodes(forest: Forest) -> np.ndarray:
    """Convert the forest's node arrays to one array of GPU_NODE_DTYPE."""
    nodes = np.zeros(len(forest.feature), GPU_NODE_DTYPE)
    for name in ("threshold", "feature", "missing_left"):
        nodes[name] = getattr(forest, name)
    root_indices = np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))
    nodes["left"] = root_indices + forest.left
    nodes["right"] = root_indices + forest.right
    bitset_indices = forest.category_set
    n_bitset_words = forest.set_start[bitset_indices + 1] - forest.set_start[bitset_indices]
    nodes["bitset_offset"] = forest.set_start[bitset_indices]
    nodes["n_bitset_words"] = np.where(bitset_indices == NUMERIC, -1, n_bitset_words)
    return nodes
