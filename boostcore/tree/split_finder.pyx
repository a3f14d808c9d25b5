"""Finds the best split of a node from its histogram.

A numeric feature with a dedicated column is scanned in place. Any other feature is first staged: its bins
are copied, in scan order, to one lane of a staging buffer. So the kernel in split_scan.pyx handles them all.
"""

cimport cython
from libc.stdint cimport INT32_MAX
from libc.string cimport memset

from boostcore.data.binning.feature_layout cimport LANES, NO_DEFAULT, get_stored_bin_index, is_stored
from boostcore.runtime.random cimport splitmix64, to_unit_interval
from boostcore.tree.gain cimport unpack_gradient, unpack_hessian
from boostcore.tree.nodes cimport goes_left
from boostcore.tree.split_scan cimport find_gain_index, scan_thresholds, unpack_lane, unpack_threshold

from boostcore.runtime.memory import allocate_aligned_zeros

cdef enum:
    STAGED = -1  # a `group` argument: the features must be staged
    MAX_BINARY_FEATURES_PER_SCAN = 512
    MAX_THRESHOLD_DRAWS = 4

# The indices of a thread's arrays in `scratch`.
cdef enum:
    GAINS_ARRAY = 0
    SCORES_ARRAY = 1
    HESSIANS_ARRAY = 2  # spans two arrays
    LEFT_SUMS_ARRAY = 4  # spans n_channels arrays, followed by n_channels for the staging buffer


cdef inline int64_t get_bin_sum(const FeatureLayout* layout, const int64_t* bins, int bin) noexcept nogil:
    """Return the sum in a feature's `bin`, or 0 if it is not stored. `bins` is one channel of a histogram."""
    if not is_stored(layout, bin):
        return 0
    return bins[layout.histogram_offset + get_stored_bin_index(layout, bin) * layout.histogram_stride]


cdef inline int64_t compute_default_bin_sum(
    const FeatureLayout* layout, const int64_t* bins, int64_t total
) noexcept nogil:
    """Return the sum in a feature's default bin: the node's `total` minus all stored bins."""
    cdef Py_ssize_t stored_index
    for stored_index in range(layout.n_bins - layout.first_bin - 1):
        total -= bins[layout.histogram_offset + stored_index * layout.histogram_stride]
    return total


@cython.final
cdef class SplitFinder:
    """Searches histograms that follow the HistogramLayout `layout`.

    The `search_*` and `scan_*` methods overwrite their argument `best` if they find a better candidate.
    """

    def __init__(self, layout, directions, bint random_thresholds):
        self.feature_layouts = layout.feature_layouts
        self.group_offsets = layout.group_offsets
        self.lane_features = layout.lane_features
        self.staged_offsets = layout.staged_offsets
        self.staged_features = layout.staged_features
        self.binary_offsets = layout.binary_offsets
        self.binary_features = layout.binary_features
        self.n_total_bins = layout.n_total_bins
        self.staging_stride = LANES * max(256, layout.feature_layouts["n_bins"].max())
        self.range_offsets = layout.bin_edges.offsets
        self.value_ranges = layout.bin_edges.value_ranges
        self.directions = directions
        self.random_thresholds = random_thresholds

    cdef begin_tree(
        self, SplitParams params, double category_smoothing, double category_penalty, int n_threads
    ):
        """Set the parameters of the next tree, all in quantized units."""
        if params.n_channels != self.params.n_channels:
            n_arrays = LEFT_SUMS_ARRAY + 2 * params.n_channels
            self.scratch = allocate_aligned_zeros((n_threads, n_arrays, self.staging_stride + LANES), "int64")
        self.params = params
        self.category_smoothing = category_smoothing
        self.category_penalty = category_penalty

    cdef int64_t* get_staging_buffer(self, int thread) noexcept nogil:
        return &self.scratch[thread, LEFT_SUMS_ARRAY + self.params.n_channels, 0]

    cdef ScanBuffers get_scan_buffers(self, int thread) noexcept nogil:
        return ScanBuffers(
            &self.scratch[thread, LEFT_SUMS_ARRAY, 0],
            <float*>&self.scratch[thread, GAINS_ARRAY, 0],
            &self.scratch[thread, SCORES_ARRAY, 0],
            &self.scratch[thread, HESSIANS_ARRAY, 0],
        )

    cdef SplitCandidate find_best_split(
        self, const SplitRequest* request, int start_group, int stop_group, int thread
    ) noexcept nogil:
        """Return the best split among the allowed features of the groups [start_group, stop_group)."""
        cdef SplitCandidate best = SplitCandidate(0, -1, False, 0)
        cdef int features[LANES]
        cdef int group, lane, feature, n_lanes
        if request.n_nodes == 0:
            return best
        for group in range(start_group, stop_group):
            n_lanes = 0
            for lane in range(LANES):
                feature = self.lane_features[group, lane]
                features[lane] = feature if feature >= 0 and request.feature_mask[feature] else -1
                n_lanes += features[lane] >= 0
            if n_lanes:
                self.scan_feature_group(request, features, group, thread, &best)
            self.search_staged_features(request, group, thread, &best)
            self.search_binary_features(request, group, thread, &best)
        return best

    cdef void search_staged_features(
        self, const SplitRequest* request, int group, int thread, SplitCandidate* best
    ) noexcept nogil:
        """Scan the allowed, non-empty staged features of `group`, LANES at a time."""
        cdef int features[LANES]
        cdef int feature, lane, n_lanes = 0
        cdef Py_ssize_t i, stop = self.staged_offsets[group + 1]
        for i in range(self.staged_offsets[group], stop):
            feature = self.staged_features[i]
            features[n_lanes] = feature
            if request.feature_mask[feature]:
                n_lanes += self.has_rows(request, feature, 0, self.feature_layouts[feature].n_bins)
            if n_lanes == LANES or (n_lanes and i + 1 == stop):
                for lane in range(n_lanes, LANES):
                    features[lane] = -1
                self.scan_feature_group(request, features, STAGED, thread, best)
                n_lanes = 0

    cdef void search_binary_features(
        self, const SplitRequest* request, int group, int thread, SplitCandidate* best
    ) noexcept nogil:
        """Scan the allowed binary features of `group` in batches, and monotone ones individually."""
        cdef int features[MAX_BINARY_FEATURES_PER_SCAN]
        cdef int single_feature[LANES]
        cdef int feature, n_features = 0
        cdef Py_ssize_t i, stop = self.binary_offsets[group + 1]
        memset(single_feature, -1, sizeof(single_feature))
        for i in range(self.binary_offsets[group], stop):
            feature = self.binary_features[i]
            if not self.directions[feature]:
                features[n_features] = feature
                n_features += request.feature_mask[feature]
            elif request.feature_mask[feature]:
                single_feature[0] = feature
                self.scan_feature_group(request, single_feature, STAGED, thread, best)
            if n_features == MAX_BINARY_FEATURES_PER_SCAN or (n_features and i + 1 == stop):
                self.scan_binary_features(request, features, n_features, thread, best)
                n_features = 0

    cdef void scan_binary_features(
        self, const SplitRequest* request, const int* features, int n_features, int thread,
        SplitCandidate* best,
    ) noexcept nogil:
        """Scan features that have a single threshold each, by writing `left_sums` directly.

        Feature `lane * n_thresholds + threshold` occupies [threshold][lane], so that the lowest feature wins
        a tie. The last feature is repeated as padding.
        """
        cdef ScanBuffers buffers = self.get_scan_buffers(thread)
        cdef int n_thresholds = (n_features + LANES - 1) // LANES
        cdef int i, channel, lane, threshold, feature, gain_index
        cdef const FeatureLayout* layout
        cdef const int64_t* bins
        cdef int64_t* left_sums
        cdef int64_t total, stored_sum
        cdef FeatureGroupHistogram histogram
        cdef SplitCandidate candidate = SplitCandidate(0, -1, False, 1)
        memset(&histogram, 0, sizeof(FeatureGroupHistogram))
        memset(buffers.gains, 0, n_thresholds * LANES * sizeof(float))
        histogram.n_bins = n_thresholds + 1
        for i in range(request.n_nodes):
            for channel in range(self.params.n_channels):
                bins = request.nodes[i].histogram + channel * self.n_total_bins
                total = request.nodes[i].stats.channels[channel]
                left_sums = buffers.left_sums + channel * n_thresholds * LANES
                for lane in range(LANES):
                    for threshold in range(n_thresholds):
                        feature = features[min(lane * n_thresholds + threshold, n_features - 1)]
                        layout = &self.feature_layouts[feature]
                        stored_sum = bins[layout.histogram_offset]
                        left_sums[threshold * LANES + lane] = (
                            total - stored_sum if layout.default_bin == 1 else stored_sum
                        )
            candidate.gain = scan_thresholds(
                &self.params, &request.nodes[i], &histogram, False, request.n_nodes > 1, &buffers
            )
        if candidate.gain > 0 and candidate.gain >= best.gain:
            gain_index = find_gain_index(buffers.gains, n_thresholds, candidate.gain)
            i = unpack_lane(gain_index) * n_thresholds + unpack_threshold(gain_index)
            candidate.feature = features[i]
            if is_better(candidate, best[0]):
                best[0] = candidate

    cdef void scan_feature_group(
        self, const SplitRequest* request, const int* features, int group, int thread, SplitCandidate* best
    ) noexcept nogil:
        """Scan up to LANES features, with missing values going right and then left.

        `features` has shape (LANES,), in increasing order, with -1 for an unused lane. They are scanned in
        place in the histogram's `group`, unless that is STAGED.
        """
        cdef ScanBuffers buffers = self.get_scan_buffers(thread)
        cdef FeatureGroupHistogram histogram
        cdef SplitCandidate candidate
        cdef CategoryOrder orders[LANES]
        cdef int lane, missing_left, i, n_thresholds, gain_index
        cdef bint has_categorical = False
        cdef bint accumulate = request.n_nodes > 1
        if group == STAGED:
            for lane in range(LANES):
                if features[lane] >= 0:
                    self.sort_categories(request, features[lane], &orders[lane])
                    has_categorical |= self.feature_layouts[features[lane]].is_categorical
        for missing_left in range(2):
            if not self.activate_lanes(request, features, missing_left, &histogram):
                return
            n_thresholds = histogram.n_bins - 1
            if accumulate:
                memset(buffers.gains, 0, histogram.n_bins * LANES * sizeof(float))
            for i in range(request.n_nodes):
                if group != STAGED:
                    histogram.bins = request.nodes[i].histogram + self.group_offsets[group]
                    histogram.channel_stride = self.n_total_bins
                elif not missing_left or accumulate:  # a single node is still staged from the first pass
                    self.stage_features(&request.nodes[i], features, orders, thread, &histogram)
                candidate.gain = scan_thresholds(
                    &self.params, &request.nodes[i], &histogram, missing_left, accumulate, &buffers
                )
            if self.random_thresholds:
                candidate.gain = self.sample_thresholds(request, features, n_thresholds, buffers.gains)
            if has_categorical and candidate.gain > 0 and candidate.gain >= best.gain:
                candidate.gain = self.penalize_category_gains(features, orders, n_thresholds, buffers.gains)
            if candidate.gain > 0 and candidate.gain >= best.gain:
                gain_index = find_gain_index(buffers.gains, n_thresholds, candidate.gain)
                candidate.feature = features[unpack_lane(gain_index)]
                candidate.missing_left = missing_left
                candidate.n_left_bins = unpack_threshold(gain_index) + 1
                if is_better(candidate, best[0]):
                    best[0] = candidate

    cdef inline bint activate_lanes(
        self, const SplitRequest* request, const int* features, bint missing_left,
        FeatureGroupHistogram* histogram,
    ) noexcept nogil:
        """Set the lane mask, directions and `n_bins` of `histogram`. Return whether any lane is active.

        With `missing_left`, only the features that have missing values are active.
        """
        cdef bint has_active_lane = False
        cdef int lane, feature
        histogram.n_bins = 0
        histogram.is_monotone = False
        for lane in range(LANES):
            feature = features[lane]
            histogram.lane_mask[lane] = 0
            histogram.directions[lane] = 0
            if feature >= 0 and (not missing_left or self.has_rows(request, feature, 0, 1)):
                has_active_lane = True
                histogram.lane_mask[lane] = -1
                histogram.directions[lane] = self.directions[feature]
                histogram.n_bins = max(histogram.n_bins, self.feature_layouts[feature].n_bins)
                histogram.is_monotone |= histogram.directions[lane] != 0
        return has_active_lane

    cdef bint has_rows(
        self, const SplitRequest* request, int feature, int start_bin, int stop_bin
    ) noexcept nogil:
        """Return whether any node has a row in the bins [start_bin, stop_bin), ignoring the default bin."""
        cdef Py_ssize_t hessian_offset = self.params.is_wide * self.n_total_bins
        cdef int i, bin
        for i in range(request.n_nodes):
            for bin in range(start_bin, stop_bin):
                if get_bin_sum(
                    &self.feature_layouts[feature], request.nodes[i].histogram + hessian_offset, bin
                ):
                    return True
        return False

    cdef int find_nonempty_bin(self, const SplitRequest* request, int feature, int start_bin) noexcept nogil:
        """Return the first bin from `start_bin` in which any node has a row, or `n_bins` if there is none."""
        cdef const FeatureLayout* layout = &self.feature_layouts[feature]
        cdef int i, bin, channel = self.params.is_wide  # contains the hessians of the first output
        cdef const int64_t* bins
        for bin in range(start_bin, layout.n_bins):
            for i in range(request.n_nodes):
                bins = request.nodes[i].histogram + channel * self.n_total_bins
                if bin == layout.default_bin:
                    if compute_default_bin_sum(layout, bins, request.nodes[i].stats.channels[channel]):
                        return bin
                elif get_bin_sum(layout, bins, bin):
                    return bin
        return layout.n_bins

    cdef inline void stage_features(
        self, const SplitInput* node, const int* features, const CategoryOrder* orders, int thread,
        FeatureGroupHistogram* histogram,
    ) noexcept nogil:
        """Copy the features of the active lanes to the staging buffer, and point `histogram` to it."""
        cdef int64_t* staging_buffer = self.get_staging_buffer(thread)
        cdef size_t channel_bytes = histogram.n_bins * LANES * sizeof(int64_t)
        cdef int channel, lane
        histogram.bins = staging_buffer
        histogram.channel_stride = self.staging_stride
        for channel in range(self.params.n_channels):
            memset(staging_buffer + channel * self.staging_stride, 0, channel_bytes)
        for lane in range(LANES):
            if histogram.lane_mask[lane]:
                self.stage_feature(node, features[lane], &orders[lane], staging_buffer + lane)

    cdef void stage_feature(
        self, const SplitInput* node, int feature, const CategoryOrder* order, int64_t* lane_bins
    ) noexcept nogil:
        """Copy the bins of `feature` in `order`, including its default bin, to one lane."""
        cdef const FeatureLayout* layout = &self.feature_layouts[feature]
        cdef const int64_t* bins
        cdef int channel, position, bin
        for channel in range(self.params.n_channels):
            bins = node.histogram + channel * self.n_total_bins
            for position in range(order.n_bins):
                bin = order.bins[position] if layout.is_categorical else position
                lane_bins[position * LANES] = get_bin_sum(layout, bins, bin)
            if layout.default_bin != NO_DEFAULT:
                lane_bins[layout.default_bin * LANES] = compute_default_bin_sum(
                    layout, bins, node.stats.channels[channel]
                )
            lane_bins += self.staging_stride

    cdef void sort_categories(
        self, const SplitRequest* request, int feature, CategoryOrder* order
    ) noexcept nogil:
        """Write the missing bin and then the non-empty bins, by G / (H + smoothing) of the first output.

        For a numeric feature, only `order.n_bins` is written.
        """
        cdef const FeatureLayout* layout = &self.feature_layouts[feature]
        cdef Py_ssize_t hessian_offset = self.params.is_wide * self.n_total_bins
        cdef int32_t sort_keys[256]
        cdef int bin, i, j, rank, n_categories = 0
        cdef int32_t ratio_bits
        cdef int64_t gradient, hessian
        cdef float ratio
        if not layout.is_categorical:
            order.n_bins = layout.n_bins
            return
        for bin in range(1, layout.n_bins):
            gradient = hessian = 0
            for i in range(request.n_nodes):
                gradient += get_bin_sum(layout, request.nodes[i].histogram, bin)
                hessian += get_bin_sum(layout, request.nodes[i].histogram + hessian_offset, bin)
            if not self.params.is_wide:  # both variables hold the same packed sum
                gradient = unpack_gradient(gradient)
                hessian = unpack_hessian(hessian)
            ratio = gradient / (hessian + self.category_smoothing + 1)
            ratio_bits = (<int32_t*>&ratio)[0]
            # An integer with the same order as `ratio`. The bin in its low byte makes it unique.
            sort_keys[n_categories] = (ratio_bits ^ (ratio_bits >> 31 & INT32_MAX)) & ~255 | bin
            n_categories += hessian != 0
        order.n_bins = n_categories + 1
        order.bins[0] = 0
        for i in range(n_categories):
            rank = 1
            for j in range(n_categories):
                rank += sort_keys[j] < sort_keys[i]
            order.bins[rank] = sort_keys[i] & 255

    cdef float penalize_category_gains(
        self, const int* features, const CategoryOrder* orders, int n_thresholds, float* gains
    ) noexcept nogil:
        """Shrink categorical gains to offset the gain from sorting pure noise, and return the maximum.

        A gain becomes gain^2 / (gain + penalty), where penalty = category_penalty * (n_categories - 2).
        """
        cdef float penalties[LANES]
        cdef float gain, max_gain = 0
        cdef int threshold, lane
        for lane in range(LANES):
            penalties[lane] = 0
            if features[lane] >= 0 and self.feature_layouts[features[lane]].is_categorical:
                penalties[lane] = self.category_penalty * max(0, orders[lane].n_bins - 3)
        for threshold in range(n_thresholds):
            for lane in range(LANES):
                gain = gains[threshold * LANES + lane]
                gain = gain * (gain / (gain + penalties[lane])) if gain > 0 else 0
                gains[threshold * LANES + lane] = gain
                max_gain = max(max_gain, gain)
        return max_gain

    cdef float sample_thresholds(
        self, const SplitRequest* request, const int* features, int n_thresholds, float* gains
    ) noexcept nogil:
        """Zero all gains except that of one random threshold per lane, and return the maximum.

        A threshold without a positive gain is redrawn, for at most MAX_THRESHOLD_DRAWS draws.
        """
        cdef float sampled_gains[LANES]
        cdef int thresholds[LANES]
        cdef int lane, draw, n_choices
        cdef uint64_t feature_key
        cdef float max_gain = 0
        for lane in range(LANES):
            sampled_gains[lane] = 0
            thresholds[lane] = 0
            if features[lane] < 0:
                continue
            n_choices = min(n_thresholds, max(1, self.feature_layouts[features[lane]].n_bins - 2))
            feature_key = splitmix64(request.key, features[lane])
            for draw in range(MAX_THRESHOLD_DRAWS):
                thresholds[lane] = <int>(to_unit_interval(splitmix64(feature_key, draw)) * n_choices)
                sampled_gains[lane] = gains[thresholds[lane] * LANES + lane]
                if sampled_gains[lane] > 0:
                    break
        memset(gains, 0, n_thresholds * LANES * sizeof(float))
        for lane in range(LANES):
            gains[thresholds[lane] * LANES + lane] = sampled_gains[lane]
            max_gain = max(max_gain, sampled_gains[lane])
        return max_gain

    cdef SplitCondition to_split_condition(
        self, const SplitRequest* request, SplitCandidate candidate
    ) noexcept nogil:
        """Convert a result of `find_best_split`. This builds the bitset, or centers the threshold."""
        cdef SplitCondition split
        cdef CategoryOrder order
        cdef int position, code, first_right_bin
        memset(&split, 0, sizeof(SplitCondition))
        split.feature = candidate.feature
        split.bin = candidate.n_left_bins
        split.missing_left = candidate.missing_left
        split.is_categorical = self.feature_layouts[split.feature].is_categorical
        if split.is_categorical:
            self.sort_categories(request, split.feature, &order)
            for position in range(1, min(candidate.n_left_bins + 1, order.n_bins)):
                code = order.bins[position] - 1
                split.categories[code >> 5] |= 1U << (code & 31)
        elif not self.random_thresholds:
            if self.find_nonempty_bin(request, split.feature, split.bin) == split.bin:
                first_right_bin = self.find_nonempty_bin(request, split.feature, split.bin + 1)
                split.bin = self.center_threshold(split.feature, split.bin, first_right_bin)
        return split

    cdef int center_threshold(self, int feature, int last_left_bin, int first_right_bin) noexcept nogil:
        """Return the highest bin that goes left if each empty bin joins the nearer of two non-empty bins.

        If `first_right_bin` is at least `n_bins`, only missing values go right, so all other bins go left.
        """
        cdef int bin, n_bins = self.feature_layouts[feature].n_bins
        cdef int64_t offset = self.range_offsets[feature] - 1  # the missing bin has no range
        if first_right_bin >= n_bins:
            return n_bins - 1
        # The weights are those of the bin edges, for which a value exactly halfway goes left at any scale.
        cdef double midpoint = (
            0.4999 * self.value_ranges[offset + last_left_bin, 1]
            + 0.5001 * self.value_ranges[offset + first_right_bin, 0]
        )
        while first_right_bin - last_left_bin > 1:
            bin = (last_left_bin + first_right_bin) // 2
            if self.value_ranges[offset + bin, 0] / 2 + self.value_ranges[offset + bin, 1] / 2 <= midpoint:
                last_left_bin = bin
            else:
                first_right_bin = bin
        return last_left_bin

    cdef void compute_left_stats(self, const SplitInput* node, const SplitCondition* split) noexcept nogil:
        """Write the sums of the bins of `node` that `split` sends left to `node.left_stats`."""
        cdef const FeatureLayout* layout = &self.feature_layouts[split.feature]
        cdef int stop_bin = layout.n_bins if split.is_categorical else split.bin + 1
        cdef const int64_t* bins
        cdef int channel, bin
        cdef int64_t left_sum
        for channel in range(self.params.n_channels):
            bins = node.histogram + channel * self.n_total_bins
            left_sum = 0
            for bin in range(stop_bin):
                left_sum += get_bin_sum(layout, bins, bin) if goes_left(split, bin) else 0
            if layout.default_bin != NO_DEFAULT and goes_left(split, layout.default_bin):
                left_sum += compute_default_bin_sum(layout, bins, node.stats.channels[channel])
            node.left_stats.channels[channel] = left_sum

    cdef void write_result(
        self, const SplitRequest* request, SplitCandidate candidate, SplitResult* result
    ) noexcept nogil:
        """Complete a result of `find_best_split`, and set the `left_stats` of the request's nodes."""
        cdef const FeatureLayout* layout = &self.feature_layouts[candidate.feature]
        cdef int i, bin
        result.split = self.to_split_condition(request, candidate)
        for i in range(request.n_nodes):
            self.compute_left_stats(&request.nodes[i], &result.split)
        memset(result.nonempty_bins, 0, sizeof(result.nonempty_bins))
        for bin in range(layout.n_bins if layout.is_categorical else 1):
            if self.has_rows(request, candidate.feature, bin, bin + 1):
                result.nonempty_bins[bin >> 5] |= 1U << (bin & 31)
