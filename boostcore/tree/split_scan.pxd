# See split_scan.pyx for the memory layout.

from libc.stdint cimport int64_t

from boostcore.data.binning.feature_layout cimport LANES
from boostcore.tree.gain cimport SplitParams
from boostcore.tree.nodes cimport GradientStats

# A node whose best split is to be found.
cdef struct SplitInput:
    const int64_t* histogram  # (n_channels, n_total_bins)
    const GradientStats* stats  # of all rows of the node
    double lower  # the bounds on the leaf values, in quantized units
    double upper
    GradientStats* left_stats  # receives the statistics of the rows that the best split sends left
    double value  # of the node, toward which `path_smooth` shrinks its children; in quantized units
    double smoothing_hessian  # the weight of `value`; 0 without `path_smooth`

# The interleaved histograms of up to LANES features.
cdef struct FeatureGroupHistogram:
    const int64_t* bins  # (n_channels, n_bins, LANES); NULL if the caller has filled `ScanBuffers.left_sums`
    Py_ssize_t channel_stride  # in elements
    int n_bins  # the maximum over the active lanes
    int64_t lane_mask[LANES]  # all ones for an active lane, otherwise 0
    int directions[LANES]  # each lane's monotone constraint: -1, 0 or 1
    bint is_monotone  # any direction is nonzero

# The scratch memory of one thread, sized for the feature with the maximum number of bins.
cdef struct ScanBuffers:
    int64_t* left_sums  # (n_channels, n_thresholds, LANES)
    float* gains  # (n_thresholds, LANES)
    void* scores  # (n_thresholds, LANES) of float or double
    void* hessians  # (n_thresholds, LANES, 2) of float or double: left and right H, summed over the outputs

cdef float scan_thresholds(
    const SplitParams* params, const SplitInput* node, const FeatureGroupHistogram* group, bint missing_left,
    bint accumulate, const ScanBuffers* buffers,
) noexcept nogil
cdef int find_gain_index(const float* gains, int n_thresholds, float gain) noexcept nogil


cdef inline int unpack_lane(int gain_index) noexcept nogil:
    """Return the lane of a result of `find_gain_index`."""
    return gain_index >> 16


cdef inline int unpack_threshold(int gain_index) noexcept nogil:
    """Return the threshold index of a result of `find_gain_index`."""
    return gain_index & 0xFFFF
