"""The interface of the CPU prediction engines, and the analysis of a forest that they share."""

import math
from typing import Protocol

import numpy as np

from boostcore.data.table import Block
from boostcore.inference.quantized_layout import QuantizedLayout, build_quantized_layout
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.runtime.cached_property import unlocked_cached_property

MAX_SAMPLED_NODES = 1 << 18  # enough to estimate how many features a forest uses


class ForestAnalysis:
    """The properties of a forest that determine which engines support it, and their cost.

    Each is computed on first use, so single-row prediction computes none of them.
    """

    def __init__(self, forest: Forest) -> None:
        self.forest = forest

    @unlocked_cached_property
    def n_splits(self) -> int:
        return (len(self.forest.feature) - self.forest.n_trees) // 2

    @unlocked_cached_property
    def n_categorical_splits(self) -> int:
        if len(self.forest.set_words) == 0:
            return 0
        return int(np.count_nonzero(self.forest.category_set != NUMERIC))

    @unlocked_cached_property
    def n_used_features(self) -> int:
        """The number of distinct features that the first MAX_SAMPLED_NODES nodes split on."""
        node_counts = np.bincount(self.forest.feature[:MAX_SAMPLED_NODES] - LEAF)
        return int(np.count_nonzero(node_counts[1:]))

    @unlocked_cached_property
    def max_tree_leaves(self) -> int:
        """The number of leaves of the largest tree."""
        return (int(np.diff(self.forest.tree_start).max(initial=0)) + 1) // 2

    @unlocked_cached_property
    def n_steps_per_row(self) -> float:
        """The estimated number of splits that one row passes, over all trees."""
        n_trees = self.forest.n_trees
        depth = math.log2(1 + self.n_splits / max(n_trees, 1)) + 2  # trees are rarely balanced
        return n_trees * depth

    @unlocked_cached_property
    def n_values_per_row(self) -> int:
        """The number of leaf values that are added to the scores of one row."""
        return self.forest.n_trees * self.forest.value.shape[1]

    @unlocked_cached_property
    def n_terms_per_row(self) -> float:
        """The estimated number of linear terms that one row evaluates; 0 only if the forest has none."""
        forest = self.forest
        return len(forest.linear_terms or ()) * forest.n_trees / max(self.n_splits + forest.n_trees, 1)

    @unlocked_cached_property
    def quantized_layout(self) -> QuantizedLayout | None:
        """The splits as byte comparisons, or None if the forest exceeds the limits of that layout."""
        return build_quantized_layout(self.forest)


class PredictionEngine(Protocol):
    """Adds the leaf values of a forest to the scores of a block of rows.

    All engines add the trees of an output in the same order, so their results are bitwise identical and
    the choice of engine affects only speed. An engine is immutable, so threads can share it.
    """

    def __init__(self, analysis: ForestAnalysis) -> None:
        """Convert the forest to the engine's representation. Raise ValueError if it is not supported."""

    @staticmethod
    def supports(analysis: ForestAnalysis) -> bool:
        """Return whether the engine can evaluate the forest.

        This may build `analysis.quantized_layout`, so compare the estimated costs first.
        """

    @staticmethod
    def estimate_cycles(analysis: ForestAnalysis, n_rows: int, is_sparse: bool) -> float:
        """Estimate the CPU cycles to predict `n_rows` rows, assuming that the forest is supported.

        Infinity means that the engine should not be selected for this forest.
        """

    @staticmethod
    def estimate_setup_cycles(analysis: ForestAnalysis) -> float:
        """Estimate the CPU cycles of construction, or return 0 if they should not affect the selection."""

    @property
    def rows_per_block(self) -> int:
        """The number of rows that the engine evaluates together. Smaller blocks are less efficient."""

    def add_scores(self, block: Block, out: np.ndarray) -> None:
        """Add the leaf values of every tree, but not the base score, to `out`.

        Parameters
        ----------
        block : ndarray or CSR matrix of float32 or float64, shape (n_rows, n_features)
            The feature values.
        out : ndarray of float64, shape (n_rows, n_outputs)
            The C-contiguous scores, updated in place.
        """
