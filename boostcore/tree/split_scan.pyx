"""Computes the gain of every threshold of LANES = 8 features at once, one feature per SIMD lane.

Memory layout
-------------
The input is int64, indexed [channel][bin][lane], with channels `channel_stride` elements apart. So one bin
of all eight features is one cache line, and a prefix sum over the bins is a sequence of vector additions:

                lane 0      lane 1      ...   lane 7
    bin 0       missing     missing     ...   missing     goes left if `missing_left`
    bin 1       lowest      lowest      ...   lowest      threshold 0 sends bin 1 left
    bin 2       ...                                       threshold 1 sends bins 1 and 2 left
    ...
    n_bins - 1  a feature with fewer bins is padded with zeros

The channels, in order, are:

    packed      one per output: G in the high 32 bits, and H in the low 32 bits
    wide        two per output: G, then H
    count       the number of rows; last, and present only if `has_count_channel`

The output `gains` is float32, indexed [threshold][lane], with n_thresholds = n_bins - 1. It holds twice the
gain in quantized units, or a value <= 0 for an invalid split. The scratch array `left_sums` is int64,
indexed [channel][threshold][lane] without padding.

Implementations
---------------
`scan_generic` is a sequence of flat loops, which compilers vectorize at every SIMD level. `scan_fused` does
the same arithmetic in AVX2 registers for the common case. Packed statistics are scanned in float32, which
suffices to select the best split, whose exact gain MutableTree recomputes; wide ones in float64.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t

from boostcore.runtime.simd cimport AVX2, BASELINE, get_simd_level, inline_void, void_avx2
from boostcore.tree.gain cimport (
    NEWTON,
    POISSON_LIKELIHOOD,
    compute_bounded_value,
    compute_likelihood_score,
    compute_score,
    get_gradient,
    get_hessian,
    real,
    smooth_value,
    soft_threshold,
    unpack_gradient,
    unpack_hessian,
)
from boostcore.tree.nodes cimport MAX_OUTPUTS

cdef extern from "avx2.h" nogil:
    ctypedef float Float32x8
    ctypedef int Int32x8
    # This is a macro, so float arguments give float arithmetic.
    double compute_children_score(
        double left, double left_denominator, double right, double right_denominator
    )
    Float32x8 compute_children_scores "compute_children_score"(
        Float32x8 left, Float32x8 left_denominator, Float32x8 right, Float32x8 right_denominator
    )
    Int32x8 load_low_halves(const int64_t* values)
    Int32x8 load_high_halves(const int64_t* values)
    Int32x8 broadcast_int(int value)
    Float32x8 broadcast_float(float value)
    Float32x8 to_float(Int32x8 integers)
    Float32x8 restore_lane_order(Float32x8 floats)
    Float32x8 min_float(Float32x8 lhs, Float32x8 rhs)
    Float32x8 max_float(Float32x8 lhs, Float32x8 rhs)
    Float32x8 zero_unless_at_least(Float32x8 floats, Float32x8 lhs, Float32x8 rhs)

# The arguments and the result of one `scan_thresholds` call.
cdef struct ScanTask:
    const SplitParams* params
    const SplitInput* node
    const FeatureGroupHistogram* group
    const ScanBuffers* buffers
    bint missing_left
    bint accumulate
    Py_ssize_t n_candidates  # n_thresholds * LANES
    float max_gain


cdef inline inline_void compute_left_sums(const ScanTask* task, int channel) noexcept nogil:
    """Write the prefix sums of one channel to `left_sums`. Inactive lanes get zeros."""
    cdef const int64_t* bins = task.group.bins + channel * task.group.channel_stride
    cdef int64_t* left_sums = task.buffers.left_sums + channel * task.n_candidates
    cdef int64_t running_sums[LANES]
    cdef int64_t lane_mask[LANES]
    cdef Py_ssize_t threshold, lane
    for lane in range(LANES):
        lane_mask[lane] = task.group.lane_mask[lane]
        running_sums[lane] = bins[lane] if task.missing_left else 0
    for threshold in range(task.group.n_bins - 1):
        for lane in range(LANES):
            running_sums[lane] += bins[(threshold + 1) * LANES + lane]
        for lane in range(LANES):
            left_sums[threshold * LANES + lane] = running_sums[lane] & lane_mask[lane]


cdef inline real compute_parent_score(const ScanTask* task, int output, real reg_lambda) noexcept nogil:
    cdef real gradient = get_gradient(task.params, task.node.stats, output)
    cdef real hessian = get_hessian(task.params, task.node.stats, output)
    cdef real denominator = hessian + reg_lambda
    cdef real alpha = task.params.reg_alpha
    cdef real lower = task.node.lower, upper = task.node.upper
    cdef real value = compute_bounded_value(gradient, denominator, alpha, lower, upper)
    cdef real parent_value = task.node.value, smoothing = task.node.smoothing_hessian
    if smoothing > 0:
        value = smooth_value(value, hessian, parent_value, smoothing, lower, upper)
    return compute_score(gradient, denominator, alpha, value)


cdef inline inline_void add_output_scores(
    const ScanTask* task, int output, bint is_constrained, bint is_bounded, bint is_smoothed, real* scores
) noexcept nogil:
    """Add one output's score improvements to `scores`, and its left and right H to `hessians`.

    `real` is double for wide statistics and float for packed ones. The score's formula depends only on the
    node, so that the rounding of a feature's gains does not depend on the other features of its group.
    """
    cdef int channel = 2 * output if real is double else output
    cdef const int64_t* left_sums = task.buffers.left_sums + channel * task.n_candidates
    cdef const int64_t* totals = &task.node.stats.channels[channel]
    cdef const int32_t* halves = <const int32_t*>left_sums  # packed: H, G, H, G, ...
    cdef real* hessians = <real*>task.buffers.hessians
    cdef real reg_lambda = task.params.reg_lambda, alpha = task.params.reg_alpha
    cdef real lower = task.node.lower, upper = task.node.upper
    cdef real parent_value = task.node.value, smoothing = task.node.smoothing_hessian
    cdef real left_gradient, left_hessian, left_denominator, left_value
    cdef real right_gradient, right_hessian, right_denominator, right_value
    cdef real score, increase, invalid_score = -INFINITY
    cdef int32_t total_gradient = unpack_gradient(totals[0]), total_hessian = unpack_hessian(totals[0])
    cdef real parent_score = compute_parent_score(task, output, reg_lambda)
    cdef Py_ssize_t i, n_candidates = task.n_candidates
    # Two bits for each lane: a shift vectorizes, unlike a load from `directions[i % LANES]`.
    cdef int32_t direction, direction_bits = 0, lane_mask = LANES - 1
    for i in range(LANES if is_constrained else 0):
        direction_bits |= (task.group.directions[i] + 1) << 2 * i
    for i in range(n_candidates):
        if real is double:
            left_gradient = left_sums[i]
            right_gradient = totals[0] - left_sums[i]
            left_hessian = left_sums[n_candidates + i]
            right_hessian = totals[1] - left_sums[n_candidates + i]
        else:
            left_gradient = halves[2 * i + 1]
            right_gradient = total_gradient - halves[2 * i + 1]
            left_hessian = halves[2 * i]
            right_hessian = total_hessian - halves[2 * i]
        hessians[2 * i] += left_hessian
        hessians[2 * i + 1] += right_hessian
        left_denominator = left_hessian + reg_lambda
        right_denominator = right_hessian + reg_lambda
        if is_constrained:
            left_value = compute_bounded_value(left_gradient, left_denominator, alpha, lower, upper)
            right_value = compute_bounded_value(right_gradient, right_denominator, alpha, lower, upper)
        if is_smoothed:
            left_value = smooth_value(left_value, left_hessian, parent_value, smoothing, lower, upper)
            right_value = smooth_value(right_value, right_hessian, parent_value, smoothing, lower, upper)
        if is_bounded:
            score = compute_score(left_gradient, left_denominator, alpha, left_value)
            score += compute_score(right_gradient, right_denominator, alpha, right_value)
        else:
            left_gradient = soft_threshold(left_gradient, alpha)
            right_gradient = soft_threshold(right_gradient, alpha)
            score = compute_children_score(left_gradient, left_denominator, right_gradient, right_denominator)
        if is_constrained:
            direction = (direction_bits >> 2 * (<int32_t>i & lane_mask) & 3) - 1
            increase = direction * (right_value - left_value)
            score = score if increase >= 0 else invalid_score
        scores[i] += score - parent_score


cdef void add_likelihood_scores(const ScanTask* task, int output, real* scores) noexcept nogil:
    """Do the same as `add_output_scores` for a likelihood criterion. A Poisson mean must be positive."""
    cdef const SplitParams* params = task.params
    cdef const int64_t* left_sums = task.buffers.left_sums + output * (1 + params.is_wide) * task.n_candidates
    cdef real* hessians = <real*>task.buffers.hessians
    cdef double gradient = get_gradient(params, task.node.stats, output)
    cdef double hessian = get_hessian(params, task.node.stats, output)
    cdef double parent_score = compute_likelihood_score(params, gradient, hessian)
    cdef double left_gradient, left_hessian, score
    cdef Py_ssize_t i
    for i in range(task.n_candidates):
        left_gradient = left_sums[i] if params.is_wide else unpack_gradient(left_sums[i])
        left_hessian = left_sums[task.n_candidates + i] if params.is_wide else unpack_hessian(left_sums[i])
        hessians[2 * i] += <real>left_hessian
        hessians[2 * i + 1] += <real>(hessian - left_hessian)
        score = compute_likelihood_score(params, left_gradient, left_hessian)
        score += compute_likelihood_score(params, gradient - left_gradient, hessian - left_hessian)
        if params.criterion == POISSON_LIKELIHOOD and (left_gradient == 0 or left_gradient == gradient):
            score = -INFINITY
        scores[i] += <real>(score - parent_score)


cdef inline inline_void compute_gains(const ScanTask* task, real* scores) noexcept nogil:
    """Compute `gains` from `left_sums`. A split that violates `min_rows` or `min_hessian` contributes 0."""
    cdef real* hessians = <real*>task.buffers.hessians
    cdef float* gains = task.buffers.gains
    cdef int count_channel = task.params.n_channels - 1
    cdef const int64_t* left_counts = task.buffers.left_sums + count_channel * task.n_candidates
    cdef int64_t min_rows = task.params.min_rows
    cdef int64_t max_rows = task.node.stats.channels[count_channel] - min_rows
    cdef real min_hessian = task.params.min_hessian, zero = 0
    cdef real score, smaller_hessian
    cdef Py_ssize_t i, n_candidates = task.n_candidates
    cdef int output
    for i in range(n_candidates):
        scores[i] = 0
    for i in range(2 * n_candidates):
        hessians[i] = 0
    for output in range(task.params.n_outputs):
        if task.params.criterion != NEWTON:
            add_likelihood_scores(task, output, scores)
        elif task.node.smoothing_hessian > 0:  # constant arguments specialize the inlined loop
            add_output_scores(task, output, True, True, True, scores)
        elif has_bounds(task):
            add_output_scores(task, output, True, True, False, scores)
        elif task.group.is_monotone:
            add_output_scores(task, output, True, False, False, scores)
        else:
            add_output_scores(task, output, False, False, False, scores)
    if task.params.has_count_channel:
        for i in range(n_candidates):
            score = scores[i]
            scores[i] = score if (left_counts[i] >= min_rows) & (left_counts[i] <= max_rows) else zero
    if not task.accumulate:
        for i in range(n_candidates):
            gains[i] = 0
    for i in range(n_candidates):
        score = scores[i]
        smaller_hessian = min(hessians[2 * i], hessians[2 * i + 1])
        gains[i] += score if (smaller_hessian >= min_hessian) & (score > 0) else zero


cdef inline bint has_bounds(const ScanTask* task) noexcept nogil:
    return task.node.lower > -INFINITY or task.node.upper < INFINITY


cdef inline inline_void scan_generic(ScanTask* task) noexcept nogil:
    # Non-negative floats have the same order as their bit patterns, and an integer maximum vectorizes.
    cdef const int32_t* gain_bits = <const int32_t*>task.buffers.gains
    cdef int32_t max_gain_bits = 0
    cdef Py_ssize_t i, channel
    if task.group.bins != NULL:
        for channel in range(task.params.n_channels):
            compute_left_sums(task, channel)
    if task.params.is_wide:
        compute_gains(task, <double*>task.buffers.scores)
    else:
        compute_gains(task, <float*>task.buffers.scores)
    for i in range(task.n_candidates):
        max_gain_bits = max(max_gain_bits, gain_bits[i])
    task.max_gain = (<float*>&max_gain_bits)[0]


cdef void_avx2 scan_generic_avx2(ScanTask* task) noexcept nogil:
    scan_generic(task)


cdef inline void_avx2 scan_fused(
    ScanTask* task, int n_outputs, bint accumulate, bint has_count_channel
) noexcept nogil:
    """Scan in a single pass. Requires packed statistics, with only an L2 penalty and the leaf minimums."""
    cdef const int64_t* bins = task.group.bins
    cdef const int64_t* packed
    cdef Float32x8* gains = <Float32x8*>task.buffers.gains
    cdef Int32x8 left_gradients[MAX_OUTPUTS]
    cdef Int32x8 left_hessians[MAX_OUTPUTS]
    cdef Int32x8 total_gradients[MAX_OUTPUTS]
    cdef Int32x8 total_hessians[MAX_OUTPUTS]
    cdef Float32x8 parent_scores[MAX_OUTPUTS]
    cdef Float32x8 zero = broadcast_float(0)
    cdef Float32x8 max_gains = zero
    cdef Float32x8 reg_lambda = broadcast_float(task.params.reg_lambda)
    cdef Float32x8 left_hessian, right_hessian, left_cover, right_cover, gain, output_gain
    cdef Py_ssize_t threshold, output, lane, channel_stride = task.group.channel_stride
    cdef Int32x8 missing_mask = broadcast_int(-task.missing_left)
    # An inactive lane, whose mask is 0 rather than -1, gets an infinite minimum that no split satisfies.
    cdef Float32x8 min_hessian = zero_unless_at_least(
        broadcast_float(INFINITY), to_float(load_low_halves(task.group.lane_mask)), zero
    )
    min_hessian = max_float(min_hessian, broadcast_float(task.params.min_hessian))
    cdef const int64_t* counts = bins + n_outputs * channel_stride
    cdef Int32x8 left_surplus, total_surplus  # the rows beyond `min_rows` on the left, and on both sides
    if has_count_channel:
        left_surplus = (load_low_halves(counts) & missing_mask) - broadcast_int(task.params.min_rows)
        total_surplus = broadcast_int(task.node.stats.channels[n_outputs] - 2 * task.params.min_rows)
    for output in range(n_outputs):
        packed = bins + output * channel_stride
        left_gradients[output] = load_high_halves(packed) & missing_mask
        left_hessians[output] = load_low_halves(packed) & missing_mask
        total_gradients[output] = broadcast_int(unpack_gradient(task.node.stats.channels[output]))
        total_hessians[output] = broadcast_int(unpack_hessian(task.node.stats.channels[output]))
        parent_scores[output] = broadcast_float(
            compute_parent_score[float](task, output, task.params.reg_lambda)
        )
    for threshold in range(task.group.n_bins - 1):
        for output in range(n_outputs):
            packed = bins + output * channel_stride + (threshold + 1) * LANES
            left_gradients[output] += load_high_halves(packed)
            left_hessians[output] += load_low_halves(packed)
            left_hessian = to_float(left_hessians[output])
            right_hessian = to_float(total_hessians[output] - left_hessians[output])
            output_gain = compute_children_scores(
                to_float(left_gradients[output]), left_hessian + reg_lambda,
                to_float(total_gradients[output] - left_gradients[output]), right_hessian + reg_lambda,
            ) - parent_scores[output]
            if output:
                left_cover += left_hessian
                right_cover += right_hessian
                gain += output_gain
            else:
                left_cover = left_hessian
                right_cover = right_hessian
                gain = output_gain
        if has_count_channel:
            left_surplus += load_low_halves(counts + (threshold + 1) * LANES)
            gain = zero_unless_at_least(gain, to_float(left_surplus | (total_surplus - left_surplus)), zero)
        gain = restore_lane_order(zero_unless_at_least(gain, min_float(left_cover, right_cover), min_hessian))
        if accumulate:
            gain = gains[threshold] + max_float(gain, zero)
        gains[threshold] = gain
        max_gains = max_float(gain, max_gains)
    for lane in range(LANES):
        task.max_gain = max(task.max_gain, (<float*>&max_gains)[lane])


cdef void_avx2 scan_fused_avx2(ScanTask* task) noexcept nogil:
    """Call `scan_fused`, specialized with constant arguments for a single output."""
    if task.params.n_outputs > 1:
        scan_fused(task, task.params.n_outputs, task.accumulate, task.params.has_count_channel)
    elif task.params.has_count_channel:
        scan_fused(task, 1, task.accumulate, True)
    elif task.accumulate:
        scan_fused(task, 1, True, False)
    else:
        scan_fused(task, 1, False, False)


cdef float scan_thresholds(
    const SplitParams* params, const SplitInput* node, const FeatureGroupHistogram* group, bint missing_left,
    bint accumulate, const ScanBuffers* buffers,
) noexcept nogil:
    """Write the gains of all thresholds of `group` to `buffers.gains`, and return the maximum, at least 0.

    If `accumulate` is true, the positive gains are added to `buffers.gains` instead. That sums them over the
    nodes of a level of a symmetric tree.
    """
    cdef Py_ssize_t n_candidates = (group.n_bins - 1) * LANES
    cdef ScanTask task = ScanTask(params, node, group, buffers, missing_left, accumulate, n_candidates, 0)
    cdef bint can_fuse = (
        not params.is_wide
        and params.min_rows < INT32_MAX // 4  # packed hessians are at least 1, so row counts fit too
        and params.reg_alpha == 0
        and params.criterion == NEWTON
        and node.smoothing_hessian == 0
        and not (group.is_monotone or has_bounds(&task))
    )
    if get_simd_level() == BASELINE:
        scan_generic(&task)
    elif group.bins == NULL or not can_fuse:
        scan_generic_avx2(&task)
    else:
        scan_fused_avx2(&task)
    return task.max_gain


cdef inline inline_void find_first_equal(
    const float* gains, int n_candidates, float gain, int* result
) noexcept nogil:
    cdef int i, gain_index, min_gain_index = INT32_MAX
    for i in range(n_candidates):
        gain_index = (i & (LANES - 1)) << 16 | i >> 3
        # A mismatch becomes INT32_MAX without a branch, so that the loop vectorizes.
        min_gain_index = min(min_gain_index, gain_index | (INT32_MAX & -<int>(gains[i] != gain)))
    result[0] = min_gain_index


cdef void_avx2 find_first_equal_avx2(
    const float* gains, int n_candidates, float gain, int* result
) noexcept nogil:
    find_first_equal(gains, n_candidates, gain, result)


cdef int find_gain_index(const float* gains, int n_thresholds, float gain) noexcept nogil:
    """Return `lane << 16 | threshold` of the entry equal to `gain`: the lowest lane, then threshold."""
    cdef int gain_index
    if get_simd_level() >= AVX2:
        find_first_equal_avx2(gains, n_thresholds * LANES, gain, &gain_index)
    else:
        find_first_equal(gains, n_thresholds * LANES, gain, &gain_index)
    return gain_index
