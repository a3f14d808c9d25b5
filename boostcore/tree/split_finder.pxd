cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from boostcore.data.binning.feature_layout cimport FeatureLayout
from boostcore.tree.gain cimport SplitParams
from boostcore.tree.nodes cimport GradientStats, SplitCondition
from boostcore.tree.split_scan cimport FeatureGroupHistogram, ScanBuffers, SplitInput

# A request for the single split that maximizes the total gain of `nodes`: one node, or all nodes of a level
# of a symmetric tree.
cdef struct SplitRequest:
    const SplitInput* nodes
    int n_nodes  # 0 if there is nothing to search
    const uint8_t* feature_mask  # (n_features,)
    uint64_t key  # for random thresholds

cdef struct SplitCandidate:
    float gain  # as in `ScanBuffers.gains`; 0 if there is no valid split
    int feature
    bint missing_left
    int n_left_bins  # the number of non-missing bins, or of sorted categories, that go left

# The best split of a request, before its default direction is chosen.
cdef struct SplitResult:
    SplitCondition split
    # Bit b is set if any node has a row in bin b. For a numeric feature, only the missing bin is required.
    uint32_t nonempty_bins[8]

# The order in which the bins of a feature are scanned.
cdef struct CategoryOrder:
    int n_bins
    uint8_t bins[256]  # unset for a numeric feature, which is scanned in bin order


@cython.final
cdef class SplitFinder:
    cdef SplitParams params
    cdef double category_smoothing  # in quantized units, like the next
    cdef float category_penalty
    cdef bint random_thresholds
    cdef Py_ssize_t n_total_bins  # the channel stride of a node's histogram
    cdef Py_ssize_t staging_stride  # the channel stride of the staging buffer
    # The next seven are the attributes of HistogramLayout.
    cdef const FeatureLayout[::1] feature_layouts
    cdef const int64_t[::1] group_offsets
    cdef const int32_t[:, ::1] lane_features
    cdef const int64_t[::1] staged_offsets
    cdef const int32_t[::1] staged_features
    cdef const int64_t[::1] binary_offsets
    cdef const int32_t[::1] binary_features
    cdef const int64_t[::1] range_offsets  # BinEdges.offsets
    cdef const double[:, ::1] value_ranges  # BinEdges.value_ranges
    cdef const int8_t[::1] directions  # (n_features,): the monotone constraints
    cdef int64_t[:, :, ::1] scratch  # (n_threads, n_arrays, staging_stride + LANES)

    cdef begin_tree(
        self, SplitParams params, double category_smoothing, double category_penalty, int n_threads
    )
    cdef SplitCandidate find_best_split(
        self, const SplitRequest* request, int start_group, int stop_group, int thread
    ) noexcept nogil
    cdef void write_result(
        self, const SplitRequest* request, SplitCandidate candidate, SplitResult* result
    ) noexcept nogil
    cdef int center_threshold(self, int feature, int last_left_bin, int first_right_bin) noexcept nogil
    cdef int64_t* get_staging_buffer(self, int thread) noexcept nogil
    cdef ScanBuffers get_scan_buffers(self, int thread) noexcept nogil

    cdef SplitCondition to_split_condition(
        self, const SplitRequest* request, SplitCandidate candidate
    ) noexcept nogil
    cdef void compute_left_stats(self, const SplitInput* node, const SplitCondition* split) noexcept nogil
    cdef void search_staged_features(
        self, const SplitRequest* request, int group, int thread, SplitCandidate* best
    ) noexcept nogil
    cdef void search_binary_features(
        self, const SplitRequest* request, int group, int thread, SplitCandidate* best
    ) noexcept nogil
    cdef void scan_binary_features(
        self, const SplitRequest* request, const int* features, int n_features, int thread,
        SplitCandidate* best,
    ) noexcept nogil
    cdef void scan_feature_group(
        self, const SplitRequest* request, const int* features, int group, int thread, SplitCandidate* best
    ) noexcept nogil
    cdef inline bint activate_lanes(
        self, const SplitRequest* request, const int* features, bint missing_left,
        FeatureGroupHistogram* histogram,
    ) noexcept nogil
    cdef bint has_rows(
        self, const SplitRequest* request, int feature, int start_bin, int stop_bin
    ) noexcept nogil
    cdef int find_nonempty_bin(self, const SplitRequest* request, int feature, int start_bin) noexcept nogil
    cdef inline void stage_features(
        self, const SplitInput* node, const int* features, const CategoryOrder* orders, int thread,
        FeatureGroupHistogram* histogram,
    ) noexcept nogil
    cdef void stage_feature(
        self, const SplitInput* node, int feature, const CategoryOrder* order, int64_t* lane_bins
    ) noexcept nogil
    cdef void sort_categories(
        self, const SplitRequest* request, int feature, CategoryOrder* order
    ) noexcept nogil
    cdef float penalize_category_gains(
        self, const int* features, const CategoryOrder* orders, int n_thresholds, float* gains
    ) noexcept nogil
    cdef float sample_thresholds(
        self, const SplitRequest* request, const int* features, int n_thresholds, float* gains
    ) noexcept nogil


cdef inline bint is_nonempty(const SplitResult* result, int bin) noexcept nogil:
    return result.nonempty_bins[bin >> 5] >> (bin & 31) & 1


cdef inline bint is_better(SplitCandidate lhs, SplitCandidate rhs) noexcept nogil:
    """Compare in a total order, so that the best split is independent of how threads divide the features."""
    if lhs.gain != rhs.gain:
        return lhs.gain > rhs.gain
    if lhs.feature != rhs.feature:
        return lhs.feature < rhs.feature
    return lhs.missing_left < rhs.missing_left
