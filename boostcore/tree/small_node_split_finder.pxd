cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from boostcore.data.binning.feature_layout cimport LANES
from boostcore.tree.histogram cimport HistogramInput
from boostcore.tree.nodes cimport GradientStats, SplitCondition
from boostcore.tree.partition cimport RowPartition
from boostcore.tree.split_finder cimport SplitFinder
from boostcore.tree.split_scan cimport SplitInput

cdef enum:
    MAX_NODE_ROWS = 512
    MAX_RANKED_ROWS = 80  # ranking more rows costs more than scanning all bins
    RANK_BLOCK_ROWS = 4  # rows that are ranked at once
    RANK_BLOCK_SIZE = LANES * RANK_BLOCK_ROWS

# The bins of up to LANES features for the rows of a node.
cdef struct FeatureTile:
    uint8_t bins[LANES * MAX_NODE_ROWS]  # (n_rows, LANES); the first field, so that rows are 8-byte aligned
    uint8_t ranks[LANES * MAX_RANKED_ROWS]  # (n_rows, LANES)
    const uint8_t* scan_bins  # the bin indices that are scanned: `bins` or `ranks`
    int n_scan_bins
    int features[LANES]
    int n_lanes

cdef struct BestSplit:
    float gain
    const FeatureTile* tile  # NULL if there is no valid split
    int lane
    int last_left_bin  # a value of `tile.scan_bins`
    bint missing_left


@cython.final
cdef class SmallNodeSplitFinder:
    cdef SplitFinder split_finder
    cdef RowPartition partition
    cdef const HistogramInput* histogram_input
    cdef const int64_t[::1] feature_offsets  # (n_features,): the offset of row 0 in the row-major bins
    cdef int max_rows  # the size of the largest node to search this way; 0 if the data is not supported
    cdef int n_rows
    cdef const uint32_t* rows  # (n_rows,): the row indices of the loaded node
    cdef uint32_t row_buffer[MAX_NODE_ROWS]
    cdef int64_t[:, ::1] gradients  # (n_channels, MAX_NODE_ROWS): the quantized gradients of `rows`
    cdef FeatureTile tiles[2]  # that of the best split so far, and one for the next features

    cdef bint load_node(self, int node, int n_rows) noexcept nogil
    cdef bint find_best_split(
        self, const SplitInput* node, const uint8_t* feature_mask, SplitCondition* split,
        GradientStats* left_stats,
    ) noexcept nogil
    cdef void fill_tile(self, FeatureTile* tile) noexcept nogil
    cdef void scan_tile(self, const SplitInput* node, const FeatureTile* tile, BestSplit* best) noexcept nogil
    cdef bint write_split(
        self, BestSplit best, SplitCondition* split, GradientStats* left_stats
    ) noexcept nogil
