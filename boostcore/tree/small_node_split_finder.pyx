"""Finds the best split of a node that has too few rows to amortize a full histogram.

Only the allowed features are accumulated, LANES at a time, and for very few rows the ranks of the bins
replace the bin indices. The scan kernel is the same, so the split is identical to that from a full histogram.
"""

cimport cython
from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memset

from boostcore.runtime.simd cimport BASELINE, get_simd_level, inline_void, void_avx2
from boostcore.tree.gain cimport unpack_gradient, unpack_hessian
from boostcore.tree.histogram_builder cimport CpuHistogramBuilder, HistogramBuilder
from boostcore.tree.histogram_inner_loop cimport accumulate_lanes
from boostcore.tree.nodes cimport MAX_CHANNELS
from boostcore.tree.split_scan cimport (
    FeatureGroupHistogram,
    ScanBuffers,
    find_gain_index,
    scan_thresholds,
    unpack_lane,
    unpack_threshold,
)

import numpy as np

HISTOGRAM_BINS_PER_ROW = 3  # the number of histogram bins that cost as much as one row of one feature here

cdef enum:
    NO_BIN = 256  # greater than every uint8 bin


cdef inline inline_void compute_ranks(const uint8_t* bins, Py_ssize_t n_rows, uint8_t* ranks) noexcept nogil:
    """Write 0 for a missing value, and otherwise 1 plus the number of rows with a lower bin in its lane.

    `bins` and `ranks` have shape (n_rows, LANES), padded to a multiple of RANK_BLOCK_ROWS rows.
    """
    cdef uint64_t repeated_row[RANK_BLOCK_ROWS]  # one copy for each row of a block
    cdef uint8_t counts[RANK_BLOCK_SIZE]
    cdef const uint8_t* block_bins
    cdef Py_ssize_t block, row, i
    for block in range((n_rows + RANK_BLOCK_ROWS - 1) // RANK_BLOCK_ROWS):
        block_bins = bins + RANK_BLOCK_SIZE * block
        for i in range(RANK_BLOCK_SIZE):
            counts[i] = 0
        for row in range(n_rows):
            for i in range(RANK_BLOCK_ROWS):
                repeated_row[i] = (<const uint64_t*>bins)[row]
            for i in range(RANK_BLOCK_SIZE):
                counts[i] += (<uint8_t*>repeated_row)[i] >= block_bins[i]
        for i in range(RANK_BLOCK_SIZE):
            counts[i] = n_rows + (block_bins[i] != 0) - counts[i]
        for i in range(RANK_BLOCK_SIZE):
            ranks[RANK_BLOCK_SIZE * block + i] = counts[i]


cdef void_avx2 compute_ranks_avx2(const uint8_t* bins, Py_ssize_t n_rows, uint8_t* ranks) noexcept nogil:
    compute_ranks(bins, n_rows, ranks)


cdef inline inline_void gather_bins(
    const uint8_t** columns, int n_lanes, const uint32_t* rows, Py_ssize_t n_rows, size_t row_stride,
    uint8_t* bins,
) noexcept nogil:
    """Copy `rows` of the first `n_lanes` strided `columns` to `bins`, shape (n_rows, LANES)."""
    cdef Py_ssize_t i, lane
    cdef size_t offset
    for i in range(n_rows):
        offset = rows[i] * row_stride
        for lane in range(n_lanes):
            bins[LANES * i + lane] = columns[lane][offset]


cdef bint is_supported(HistogramBuilder histogram_builder, layout, params):
    """Return whether all rows are in local memory and all features are numeric, dedicated uint8 columns.

    Random thresholds and symmetric trees are not supported either.
    """
    n_usable_features = np.count_nonzero(layout.feature_layouts["is_usable"])
    return (
        type(histogram_builder) is CpuHistogramBuilder
        and n_usable_features == np.count_nonzero(layout.lane_features >= 0)
        and layout.bin_type is np.uint8
        and not params.random_thresholds
        and params.grow_policy != "symmetric"
    )


@cython.final
cdef class SmallNodeSplitFinder:
    """Searches nodes of up to `max_rows` rows, on the calling thread: `load_node`, then `find_best_split`."""

    def __init__(self, HistogramBuilder histogram_builder, SplitFinder split_finder, layout, params):
        if not is_supported(histogram_builder, layout, params):
            self.max_rows = 0
            return
        self.split_finder = split_finder
        self.partition = histogram_builder.partition
        self.histogram_input = &(<CpuHistogramBuilder>histogram_builder).data
        self.gradients = np.empty((MAX_CHANNELS, MAX_NODE_ROWS), np.int64)
        panel_width = layout.panel_shape[1]
        panel, panel_column = np.divmod(layout.feature_layouts["column"].astype(np.int64), panel_width)
        self.feature_offsets = panel * panel_width * self.histogram_input.n_rows + panel_column
        n_usable = np.count_nonzero(layout.feature_layouts["is_usable"])
        n_sampled = n_usable * params.colsample_bytree * params.colsample_bylevel * params.colsample_bynode
        break_even_rows = int(layout.n_total_bins / HISTOGRAM_BINS_PER_ROW / max(n_sampled, 1))
        self.max_rows = min(<int>MAX_NODE_ROWS, break_even_rows)

    cdef bint load_node(self, int node, int n_rows) noexcept nogil:
        """Gather the gradients of the rows of `node`.

        Returns False if all rows have the same ratio of gradient to hessian, so that no split has a gain.
        That is checked only for packed statistics.
        """
        cdef const uint32_t* rows = self.partition.get_row_indices(node, self.row_buffer)
        cdef const int64_t* all_gradients = self.histogram_input.quantized_gradients
        cdef int64_t* gradients
        cdef int64_t first_gradient, first_hessian, packed
        cdef bint can_gain = self.split_finder.params.is_wide
        cdef int channel, i
        self.rows = rows
        self.n_rows = n_rows
        for channel in range(self.histogram_input.n_channels):
            gradients = &self.gradients[channel, 0]
            for i in range(n_rows):
                gradients[i] = all_gradients[rows[i]]
            first_gradient = unpack_gradient(gradients[0])
            first_hessian = unpack_hessian(gradients[0])
            i = 1
            while i < n_rows and not can_gain:
                packed = gradients[i]
                can_gain = unpack_gradient(packed) * first_hessian != first_gradient * unpack_hessian(packed)
                i += 1
            all_gradients += self.histogram_input.n_rows
        return can_gain

    cdef bint find_best_split(
        self, const SplitInput* node, const uint8_t* feature_mask, SplitCondition* split,
        GradientStats* left_stats,
    ) noexcept nogil:
        """Write the best split of the loaded node and its `left_stats`; `split.feature` is -1 if none.

        Returns whether the split's feature has a missing value in the node.
        """
        cdef BestSplit best = BestSplit(0, NULL, 0, 0, False)
        cdef FeatureTile* tile
        cdef int n_features = self.feature_offsets.shape[0]
        cdef int n_lanes, feature = 0
        while feature < n_features:
            tile = &self.tiles[1] if best.tile == &self.tiles[0] else &self.tiles[0]
            n_lanes = 0
            while feature < n_features and n_lanes < LANES:
                tile.features[n_lanes] = feature
                n_lanes += feature_mask[feature]
                feature += 1
            if n_lanes:
                tile.n_lanes = n_lanes
                self.fill_tile(tile)
                self.scan_tile(node, tile, &best)
            if self.n_rows == 2 and best.tile != NULL:  # all valid splits of two rows are equivalent
                break
        if best.tile == NULL:
            split.feature = -1
            return False
        return self.write_split(best, split, left_stats)

    cdef void fill_tile(self, FeatureTile* tile) noexcept nogil:
        """Gather the bins of `tile.features`, and rank them if that shortens the scan enough."""
        cdef const uint8_t* columns[LANES]
        cdef size_t row_stride = self.histogram_input.groups_per_panel * LANES
        cdef int lane, feature, n_bins = 0
        for lane in range(LANES):
            feature = tile.features[min(lane, tile.n_lanes - 1)]
            columns[lane] = self.histogram_input.row_major_bins + self.feature_offsets[feature]
            n_bins = max(n_bins, self.split_finder.feature_layouts[feature].n_bins)
        if tile.n_lanes <= 2:
            gather_bins(columns, 2, self.rows, self.n_rows, row_stride, tile.bins)
        else:
            gather_bins(columns, LANES, self.rows, self.n_rows, row_stride, tile.bins)
        if self.n_rows > MAX_RANKED_ROWS or 2 * self.n_rows > n_bins:
            tile.scan_bins = tile.bins
            tile.n_scan_bins = n_bins
            return
        tile.scan_bins = tile.ranks
        tile.n_scan_bins = self.n_rows + 1
        if get_simd_level() == BASELINE:
            compute_ranks(tile.bins, self.n_rows, tile.ranks)
        else:
            compute_ranks_avx2(tile.bins, self.n_rows, tile.ranks)

    cdef void scan_tile(
        self, const SplitInput* node, const FeatureTile* tile, BestSplit* best
    ) noexcept nogil:
        """Build and scan the histogram of `tile`, and update `best`.

        Tiles are scanned in feature order, so a later tile loses a tie.
        """
        cdef ScanBuffers buffers = self.split_finder.get_scan_buffers(0)
        cdef int64_t* bins = self.split_finder.get_staging_buffer(0)
        cdef Py_ssize_t channel_stride = self.split_finder.staging_stride
        cdef const int64_t* missing_hessians = bins + self.split_finder.params.is_wide * channel_stride
        cdef const int8_t* directions = &self.split_finder.directions[0]
        cdef FeatureGroupHistogram histogram
        cdef int lane, channel, missing_left, gain_index
        cdef int64_t any_missing_mask = 0
        cdef float gain
        histogram.bins = bins
        histogram.channel_stride = channel_stride
        histogram.n_bins = tile.n_scan_bins
        histogram.is_monotone = False
        for channel in range(self.histogram_input.n_channels):
            memset(bins + channel * channel_stride, 0, histogram.n_bins * LANES * sizeof(int64_t))
            accumulate_lanes(
                tile.scan_bins, LANES, tile.n_lanes, &self.gradients[channel, 0], self.n_rows,
                bins + channel * channel_stride, False,
            )
        for lane in range(LANES):
            histogram.lane_mask[lane] = -(lane < tile.n_lanes)
            histogram.directions[lane] = directions[tile.features[min(lane, tile.n_lanes - 1)]]
            histogram.is_monotone |= histogram.directions[lane] != 0
        for missing_left in range(2):
            if missing_left:  # scan only the features that have missing values
                for lane in range(LANES):
                    histogram.lane_mask[lane] = -(missing_hessians[lane] != 0)
                    any_missing_mask |= histogram.lane_mask[lane]
                if not any_missing_mask:
                    return
            gain = scan_thresholds(&self.split_finder.params, node, &histogram, missing_left, False, &buffers)
            if gain > best.gain or (gain == best.gain and best.tile == tile):
                gain_index = find_gain_index(buffers.gains, histogram.n_bins - 1, gain)
                lane = unpack_lane(gain_index)
                if gain > best.gain or lane < best.lane:
                    best[0] = BestSplit(gain, tile, lane, unpack_threshold(gain_index) + 1, missing_left)

    cdef bint write_split(
        self, BestSplit best, SplitCondition* split, GradientStats* left_stats
    ) noexcept nogil:
        """Write `best` to `split` and `left_stats`, and return whether its feature has a missing value."""
        cdef const uint8_t* scan_bins = best.tile.scan_bins + best.lane
        cdef const uint8_t* bins = best.tile.bins + best.lane
        cdef const int64_t* gradients
        cdef int i, bin, channel, max_left_bin = 0, min_right_bin = NO_BIN, min_bin = 1
        # Unsigned, so that the missing bin 0 wraps around and goes right unless `missing_left` is true.
        cdef unsigned int first_left_bin = not best.missing_left
        cdef int64_t left_sum, left_mask
        for channel in range(self.histogram_input.n_channels):
            gradients = &self.gradients[channel, 0]
            left_sum = 0
            for i in range(self.n_rows):
                left_mask = -<int64_t>(
                    scan_bins[LANES * i] - first_left_bin <= best.last_left_bin - first_left_bin
                )
                left_sum += gradients[i] & left_mask
                bin = bins[LANES * i]
                max_left_bin = max(max_left_bin, bin & <int>left_mask)
                min_right_bin = min(min_right_bin, bin | NO_BIN * ((left_mask != 0) | (bin == 0)))
                min_bin = min(min_bin, bin)
            left_stats.channels[channel] = left_sum
        split.feature = best.tile.features[best.lane]
        split.bin = 1  # if only missing values go left
        if max_left_bin:
            split.bin = self.split_finder.center_threshold(split.feature, max_left_bin, min_right_bin)
        split.missing_left = best.missing_left
        return min_bin == 0
