"""Interventional SHAP values, against background rows, from a table of patterns at each leaf.

The *pattern* of a row at a leaf is the set of feature groups for which it leaves the path. A hybrid of a
foreground row (the row to explain) and a background row reaches the leaf only if their patterns are disjoint,
the p groups in the background pattern are present, and the n groups in the foreground pattern are absent.
Each of the p groups then gets the leaf value times beta(p - 1, n), and each of the n groups gets the leaf
value times -beta(p, n - 1), where

    beta(p, n) = p! n! / (p + n + 1)!.

Nothing else about the two rows matters, so only pairs of distinct patterns are evaluated, and each row looks
up its result. A table holds only the patterns that occur, and exists only while its leaf is visited.
"""

import numpy as np

from libc.stdint cimport int32_t, uint64_t

from boostcore.explain.tree_paths cimport (
    ConstLaneArray,
    LaneArray,
    PathEdge,
    TreeEdges,
    TreePaths,
    evaluate_edge,
    get_pair_index,
)
from boostcore.runtime.simd cimport AVX2, AVX512, get_simd_level, inline_void, void_avx2, void_avx512

cdef enum:
    EMPTY = -1
    NO_INTERACTION = -1  # as an interaction_slot

cdef struct PatternSet:  # of the foreground rows, or of the background rows
    const double* columns  # (n_features, n_rows)
    Py_ssize_t n_rows
    double* takes_edge  # (n_rows,)
    uint64_t* patterns  # (max_depth + 1, n_rows, n_words): one bit per slot
    int32_t* pattern_indices  # (n_rows,): indices into distinct_patterns
    Py_ssize_t n_distinct
    uint64_t* distinct_patterns  # (n_distinct, n_words)
    int32_t* row_counts  # (n_distinct,): the number of rows that have the pattern
    int32_t* popcounts  # (n_distinct,): the number of feature groups in the pattern
    int32_t* bucket_indices  # (n_distinct,)
    int32_t* buckets  # a hash table of pattern indices, all EMPTY between leaves
    int n_bucket_bits

cdef struct InterventionalContext:
    PatternSet* foreground
    PatternSet* background
    double* sums  # (feature groups and then pairs, n_outputs, n_rows)
    double* table  # (n_slots, n_rows): by foreground pattern index, the contribution per unit of leaf value
    double* positive_sums  # (n_slots,)
    int32_t* matches  # (n_background_rows,)
    int32_t* slot_groups  # (n_slots,): the feature group in each slot
    const double* beta  # (beta_stride, beta_stride): beta(p, n) at [p + 1, n + 1], after a border of zeros
    Py_ssize_t beta_stride, n_feature_groups, n_outputs, leaf_width, output
    bint interactions


cdef inline int has_slot(const uint64_t* pattern, Py_ssize_t slot) noexcept nogil:
    return (pattern[slot >> 6] >> (slot & 63)) & 1


cdef inline bint are_equal(const uint64_t* lhs, const uint64_t* rhs, int n_words) noexcept nogil:
    cdef uint64_t difference = 0
    cdef int word
    for word in range(n_words):
        difference |= lhs[word] ^ rhs[word]
    return difference == 0


cdef inline bint are_disjoint(const uint64_t* lhs, const uint64_t* rhs, int n_words) noexcept nogil:
    cdef uint64_t intersection = 0
    cdef int word
    for word in range(n_words):
        intersection |= lhs[word] & rhs[word]
    return intersection == 0


cdef inline uint64_t hash_pattern(const uint64_t* pattern, int n_words, int n_bits) noexcept nogil:
    """Return a hash of `n_bits` bits. A pattern of up to `n_bits` slots hashes to itself: no collisions."""
    cdef uint64_t high = (pattern[0] >> n_bits) * 0x9E3779B97F4A7C15ULL
    cdef int word
    for word in range(1, n_words):
        high = (high ^ (high >> 32) ^ pattern[word]) * 0x9E3779B97F4A7C15ULL
    return (pattern[0] ^ (high >> (64 - n_bits))) & ((1ULL << n_bits) - 1)


cdef inline inline_void extend_patterns(PatternSet* rows, const PathEdge* edge, int n_words) noexcept nogil:
    """Compute the patterns at the depth of `edge` from those at the depth of its parent."""
    cdef Py_ssize_t row, word, n_rows = rows.n_rows
    cdef uint64_t* patterns = rows.patterns + edge.depth * n_rows * n_words
    cdef const uint64_t* parent_patterns = patterns - n_rows * n_words
    cdef const double* takes_edge = rows.takes_edge
    cdef uint64_t bit
    evaluate_edge(edge, rows.columns + edge.column * n_rows, rows.takes_edge, n_rows)
    for word in range(n_words):
        bit = 1ULL << (edge.slot & 63) if word == edge.slot >> 6 else 0
        for row in range(n_rows):
            patterns[row * n_words + word] = (
                parent_patterns[row * n_words + word] | (bit if takes_edge[row] == 0 else 0)
            )


cdef inline inline_void deduplicate_patterns(
    PatternSet* rows, const uint64_t* pattern, Py_ssize_t n_patterns, int n_words
) noexcept nogil:
    """Index the distinct patterns among the `n_patterns` from `pattern`, in order of first appearance."""
    cdef PatternSet local = rows[0]  # a copy, which the stores below cannot alias
    cdef uint64_t bucket
    cdef Py_ssize_t row, index, word, n_distinct = 0
    for row in range(n_patterns):
        bucket = hash_pattern(pattern, n_words, local.n_bucket_bits)
        index = local.buckets[bucket]
        while index != EMPTY and not are_equal(pattern, local.distinct_patterns + index * n_words, n_words):
            bucket = (bucket + 1) & ((1ULL << local.n_bucket_bits) - 1)
            index = local.buckets[bucket]
        if index == EMPTY:
            index = n_distinct
            n_distinct += 1
            local.buckets[bucket] = <int32_t>index
            local.bucket_indices[index] = <int32_t>bucket
            local.row_counts[index] = 0
            for word in range(n_words):
                local.distinct_patterns[index * n_words + word] = pattern[word]
        local.pattern_indices[row] = <int32_t>index
        local.row_counts[index] += 1
        pattern += n_words
    rows.n_distinct = n_distinct
    for index in range(n_distinct):
        local.buckets[local.bucket_indices[index]] = EMPTY
        local.popcounts[index] = count_bits(local.distinct_patterns + index * n_words, n_words)


cdef inline int count_bits(const uint64_t* pattern, int n_words) noexcept nogil:
    cdef int word, count = 0
    cdef uint64_t bits
    for word in range(n_words):
        bits = pattern[word]
        while bits:
            bits &= bits - 1
            count += 1
    return count


cdef inline inline_void deduplicate_leaf_patterns(
    InterventionalContext* context, const PathEdge* edge, int n_words
) noexcept nogil:
    cdef PatternSet* foreground = context.foreground
    cdef PatternSet* background = context.background
    cdef uint64_t* foreground_patterns = foreground.patterns + edge.depth * foreground.n_rows * n_words
    cdef uint64_t* background_patterns = background.patterns + edge.depth * background.n_rows * n_words
    cdef Py_ssize_t row, n_selected = background.n_rows
    cdef uint64_t foreground_pattern, background_pattern
    deduplicate_patterns(foreground, foreground_patterns, foreground.n_rows, n_words)
    if foreground.n_distinct == 1 and n_words == 1:
        # As for a single row. Most background patterns are not disjoint from this one, so drop them first.
        foreground_pattern = foreground.distinct_patterns[0]
        n_selected = 0
        for row in range(background.n_rows):
            background_pattern = background_patterns[row]
            background_patterns[n_selected] = background_pattern
            n_selected += (foreground_pattern & background_pattern) == 0
    deduplicate_patterns(background, background_patterns, n_selected, n_words)


cdef inline Py_ssize_t find_matches(
    InterventionalContext* context, const uint64_t* pattern, int n_words
) noexcept nogil:
    """List the background patterns that are disjoint from `pattern`, and return their number."""
    cdef const uint64_t* background_patterns = context.background.distinct_patterns
    cdef int32_t* matches = context.matches
    cdef Py_ssize_t index, n_matches = 0
    for index in range(context.background.n_distinct):
        matches[n_matches] = <int32_t>index
        n_matches += are_disjoint(pattern, background_patterns + index * n_words, n_words)
    return n_matches


cdef inline inline_void fill_table_entry(
    InterventionalContext* context, Py_ssize_t pattern_index, int n_slots, int interaction_slot, int n_words
) noexcept nogil:
    """Fill the table for one foreground pattern and the first `n_slots` slots.

    The interaction with the group in `interaction_slot` is the Shapley value in the game of that group's
    marginal contribution: the same game with one group fewer, negated if that group must be absent.
    """
    cdef const PatternSet* background = context.background
    cdef const uint64_t* pattern = context.foreground.distinct_patterns + pattern_index * n_words
    cdef const uint64_t* background_pattern
    cdef const double* beta
    cdef int must_be_absent = interaction_slot != NO_INTERACTION and has_slot(pattern, interaction_slot)
    cdef int must_be_present = interaction_slot != NO_INTERACTION and not must_be_absent
    cdef Py_ssize_t n_absent = context.foreground.popcounts[pattern_index] - must_be_absent
    cdef Py_ssize_t n_present, index, match, slot
    cdef double sign = -1 if must_be_absent else 1
    cdef double negative_sum = 0
    cdef double positive_term
    cdef double* positive_sums = context.positive_sums
    for index in range(find_matches(context, pattern, n_words)):
        match = context.matches[index]
        background_pattern = background.distinct_patterns + match * n_words
        if must_be_present and not has_slot(background_pattern, interaction_slot):
            continue
        n_present = background.popcounts[match] - must_be_present
        beta = context.beta + n_present * context.beta_stride + n_absent  # at beta(p - 1, n - 1)
        negative_sum += background.row_counts[match] * beta[context.beta_stride]
        positive_term = background.row_counts[match] * beta[1]
        for slot in range(n_slots):
            positive_sums[slot] += positive_term * has_slot(background_pattern, slot)
    for slot in range(n_slots):
        context.table[slot * context.foreground.n_rows + pattern_index] = (
            sign * (positive_sums[slot] - negative_sum * has_slot(pattern, slot))
        )
        positive_sums[slot] = 0


cdef inline inline_void add_table_entries(
    LaneArray sums, ConstLaneArray table, const int32_t* pattern_indices, double leaf_value, Py_ssize_t n_rows
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n_rows):
        sums[row] += leaf_value * table[pattern_indices[row]]


cdef inline inline_void add_leaf_contributions(
    InterventionalContext* context, const PathEdge* edge, int interaction_slot, int n_words
) noexcept nogil:
    """Add to the groups on the path or, given an `interaction_slot`, to its pairs with the earlier slots."""
    cdef int n_slots = edge.n_slots if interaction_slot == NO_INTERACTION else interaction_slot
    cdef Py_ssize_t pattern_index, slot, output, sum_index, n_rows = context.foreground.n_rows
    if context.background.n_distinct == 0:
        return
    for pattern_index in range(context.foreground.n_distinct):
        fill_table_entry(context, pattern_index, n_slots, interaction_slot, n_words)
    for slot in range(n_slots):
        sum_index = context.slot_groups[slot]
        if interaction_slot != NO_INTERACTION:
            sum_index = get_pair_index(
                context.n_feature_groups, sum_index, context.slot_groups[interaction_slot]
            )
        for output in range(context.leaf_width):
            if edge.leaf_values[output] != 0:
                add_table_entries(
                    context.sums + (sum_index * context.n_outputs + context.output + output) * n_rows,
                    context.table + slot * n_rows,
                    context.foreground.pattern_indices,
                    edge.leaf_values[output],
                    n_rows,
                )


cdef inline inline_void traverse_tree(
    InterventionalContext* context, const TreeEdges* tree, int n_words
) noexcept nogil:
    cdef const PathEdge* edge = tree.start
    cdef int interaction_slot
    while edge != tree.stop:
        context.slot_groups[edge.slot] = edge.feature_group
        extend_patterns(context.foreground, edge, n_words)
        extend_patterns(context.background, edge, n_words)
        if edge.leaf_values != NULL:
            deduplicate_leaf_patterns(context, edge, n_words)
            add_leaf_contributions(context, edge, NO_INTERACTION, n_words)
            if context.interactions:
                for interaction_slot in range(1, edge.n_slots):
                    add_leaf_contributions(context, edge, interaction_slot, n_words)
        edge += 1


cdef void traverse_tree_baseline(InterventionalContext* context, const TreeEdges* tree) noexcept nogil:
    traverse_tree(context, tree, 1)


cdef void_avx2 traverse_tree_avx2(InterventionalContext* context, const TreeEdges* tree) noexcept nogil:
    traverse_tree(context, tree, 1)


cdef void_avx512 traverse_tree_avx512(InterventionalContext* context, const TreeEdges* tree) noexcept nogil:
    traverse_tree(context, tree, 1)


cdef void dispatch_tree(InterventionalContext* context, const TreeEdges* tree, int n_words) noexcept nogil:
    if n_words > 1:
        traverse_tree(context, tree, n_words)
    elif get_simd_level() == AVX512:
        traverse_tree_avx512(context, tree)
    elif get_simd_level() == AVX2:
        traverse_tree_avx2(context, tree)
    else:
        traverse_tree_baseline(context, tree)


cdef class PatternWorkspace:
    """The memory of one PatternSet in one thread."""

    cdef PatternSet rows
    cdef double[::1] takes_edge
    cdef uint64_t[:, ::1] pattern_buffer
    cdef int32_t[:, ::1] index_buffer
    cdef int32_t[::1] buckets

    def __init__(self, n_rows, n_levels, n_words):
        n_bucket_bits = n_rows.bit_length() + 1
        self.takes_edge = np.empty(n_rows)
        self.pattern_buffer = np.zeros((n_levels + 1, n_rows * n_words), np.uint64)
        self.index_buffer = np.empty((4, n_rows), np.int32)
        self.buckets = np.full(1 << n_bucket_bits, EMPTY, np.int32)
        self.rows.n_rows = n_rows
        self.rows.takes_edge = &self.takes_edge[0]
        self.rows.distinct_patterns = &self.pattern_buffer[0, 0]
        self.rows.patterns = &self.pattern_buffer[1, 0]
        self.rows.pattern_indices = &self.index_buffer[0, 0]
        self.rows.row_counts = &self.index_buffer[1, 0]
        self.rows.popcounts = &self.index_buffer[2, 0]
        self.rows.bucket_indices = &self.index_buffer[3, 0]
        self.rows.buckets = &self.buckets[0]
        self.rows.n_bucket_bits = n_bucket_bits


cdef class InterventionalKernel:
    """The kernel for one batch of background rows, (len(paths.features), n_rows). Threads can share it."""

    cdef TreePaths paths
    cdef const double[:, ::1] background, beta

    def __init__(self, TreePaths paths, background):
        counts = np.arange(paths.max_slots + 1.0)
        ratios = counts[1:] / (counts[:, None] + counts[1:] + 1)  # beta(p, n) / beta(p, n - 1)
        self.beta = np.pad(np.cumprod(np.column_stack([1 / (counts + 1), ratios]), axis=1), (1, 0))
        self.paths = paths
        self.background = background

    def add_contributions(
        self, const double[:, :, ::1] columns, double[:, :, :, ::1] sums, const Py_ssize_t[::1] trees,
        bint interactions,
    ):
        """Add the Shapley values of `trees`, summed over the background rows.

        The parameters are those of `QuadratureKernel.add_contributions`, but n_lanes may have any value.
        """
        cdef TreePaths paths = self.paths
        cdef Py_ssize_t row_group, index
        cdef Py_ssize_t n_lanes = columns.shape[2]
        cdef Py_ssize_t n_background_rows = self.background.shape[1]
        cdef int n_words = (paths.max_slots + 63) // 64
        cdef PatternWorkspace foreground = PatternWorkspace(n_lanes, paths.max_depth + 1, n_words)
        cdef PatternWorkspace background = PatternWorkspace(n_background_rows, paths.max_depth + 1, n_words)
        cdef double[::1] table = np.empty(paths.max_slots * n_lanes)
        cdef double[::1] positive_sums = np.zeros(paths.max_slots)
        cdef int32_t[::1] matches = np.empty(n_background_rows, np.int32)
        cdef int32_t[::1] slot_groups = np.empty(paths.max_slots, np.int32)
        cdef InterventionalContext context
        context.foreground = &foreground.rows
        context.background = &background.rows
        context.background.columns = &self.background[0, 0]
        context.table = &table[0]
        context.positive_sums = &positive_sums[0]
        context.matches = &matches[0]
        context.slot_groups = &slot_groups[0]
        context.beta = &self.beta[0, 0]
        context.beta_stride = self.beta.shape[1]
        context.n_feature_groups = paths.n_feature_groups
        context.n_outputs = paths.n_outputs
        context.leaf_width = paths.leaf_width
        context.interactions = interactions
        with nogil:
            for row_group in range(columns.shape[0]):
                context.foreground.columns = &columns[row_group, 0, 0]
                context.sums = &sums[row_group, 0, 0, 0]
                for index in range(trees.shape[0]):
                    context.output = paths.trees[trees[index]].output
                    dispatch_tree(&context, &paths.trees[trees[index]], n_words)
