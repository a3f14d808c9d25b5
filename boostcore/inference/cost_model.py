"""Approximate CPU cycles of the operations of the engines, calibrated against one another.

They affect only speed, because all engines give bitwise identical results.
"""

import math

from boostcore.inference.engine import ForestAnalysis
from boostcore.inference.node_order import TILE_ROWS

RAW_STEP_CYCLES = 3.5  # one row down one level, on raw values
QUANTIZED_STEP_CYCLES = 1.2  # the same on quantized columns
CATEGORICAL_STEP_CYCLES = 8.0  # what a categorical split adds to a step on raw values
CACHE_MISS_FACTOR = 3  # on the cycles of a step, in trees of more than MAX_CACHED_TREE_LEAVES leaves
MAX_CACHED_TREE_LEAVES = 256
BITVECTOR_SPLIT_CYCLES = 0.022  # per split and per row of a bitmap, including padding rows
CATEGORY_LOOKUP_CYCLES = 0.15  # per categorical split and per row, to fill its quantized column
LEAF_VALUE_CYCLES = 1.0  # to add one leaf value to a score
LINEAR_TERM_CYCLES = 3.0  # to add one term of a linear leaf
DENSE_VALUE_CYCLES = 3.5  # to bin one value of a dense row
SPARSE_VALUE_CYCLES = 0.3  # per used feature of a sparse row
NODE_SETUP_CYCLES = 50.0  # per node, to construct an engine that reads quantized columns


def get_cache_miss_factor(analysis: ForestAnalysis) -> int:
    """Return the factor by which cache misses slow down a traversal step in this forest."""
    return CACHE_MISS_FACTOR if analysis.max_tree_leaves > MAX_CACHED_TREE_LEAVES else 1


def estimate_leaf_cycles(analysis: ForestAnalysis) -> float:
    """Estimate the cycles to add the leaves that one row reaches to its scores."""
    return analysis.n_values_per_row * LEAF_VALUE_CYCLES + analysis.n_terms_per_row * LINEAR_TERM_CYCLES


def estimate_quantization_cycles(analysis: ForestAnalysis, n_rows: int, is_sparse: bool) -> float:
    """Estimate the cycles to convert `n_rows` rows to quantized columns."""
    n_padded_rows = math.ceil(n_rows / TILE_ROWS) * TILE_ROWS
    if is_sparse:
        feature_cycles = n_padded_rows * SPARSE_VALUE_CYCLES
    else:
        feature_cycles = max(n_rows, TILE_ROWS / 8) * DENSE_VALUE_CYCLES
    lookup_cycles = n_padded_rows * CATEGORY_LOOKUP_CYCLES
    return feature_cycles * analysis.n_used_features + lookup_cycles * analysis.n_categorical_splits
