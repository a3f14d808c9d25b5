"""The linear terms of a forest's leaves, in the order in which an engine stores the leaf values."""

import numpy as np

from boostcore.model.forest import LEAF
from boostcore.model.linear_terms import TERM_DTYPE, concatenate_ranges


cdef class LinearLeaves:
    """Owns the memory of `arrays`.

    Parameters
    ----------
    forest : Forest
        It must have `linear_terms`.
    cells : ndarray of int, shape (n_values,)
        The index in `forest.value.ravel()` of each of the engine's values.
    """

    def __init__(self, forest, cells):
        linear_terms = forest.linear_terms
        leaf_width = forest.value.shape[1]
        term_counts = np.bincount(linear_terms.get_cells(leaf_width), minlength=forest.value.size)
        first_terms = (np.cumsum(term_counts) - term_counts)[cells]
        term_counts = term_counts[cells]
        # In a tree with terms, a leaf without any gets one group too.
        tree_has_terms = forest.count_tree_terms() > 0
        min_groups = tree_has_terms.repeat(np.diff(forest.tree_start)) & (forest.feature == LEAF)
        group_counts = np.maximum(-(-term_counts // TERMS_PER_GROUP), min_groups[cells // leaf_width])
        term_start = np.append(0, np.cumsum(group_counts * TERMS_PER_GROUP)).astype(np.int64)
        sources = concatenate_ranges(first_terms, term_counts)
        destinations = concatenate_ranges(term_start[: len(cells)], term_counts)
        terms = np.zeros(term_start[len(cells)], TERM_DTYPE)
        for name in TERM_DTYPE.names:
            terms[name][destinations] = getattr(linear_terms, name)[sources]
        self.term_start = term_start
        self.terms = terms
        self.arrays = LinearLeafArrays(&self.term_start[0], &self.terms[0])
