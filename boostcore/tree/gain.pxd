# The leaf value and gain formulas of second-order boosting, in the quantized units of a histogram.
#
# G and H are a node's sums of gradients and hessians, and `denominator` is H + reg_lambda. A node's score is
# twice the loss reduction of its leaf value, and a split's gain is (left + right - parent scores) / 2.

from libc.stdint cimport int32_t, int64_t

from boostcore.runtime.exp_log cimport log_double
from boostcore.tree.nodes cimport GradientStats

ctypedef fused real:
    float
    double

# A likelihood criterion requires the gradient -y and the hessian 1, times the row's weight.
cdef enum SplitCriterion:
    NEWTON
    POISSON_LIKELIHOOD
    ENTROPY  # the outputs are the indicators of all classes, or of the second of two

# The channel layout and the regularization of the current tree.
cdef struct SplitParams:
    int n_outputs
    int n_channels
    bint is_wide  # each output has a gradient channel and a hessian channel, instead of one packed channel
    bint has_count_channel  # the last channel counts rows
    SplitCriterion criterion
    double unit_gradient  # -G / H of rows with y = 1
    double reg_lambda
    double reg_alpha
    double path_smooth  # in rows
    double constant_hessian  # of one row, summed over the outputs; 0 if the rows differ
    double min_hessian  # of a leaf, summed over the outputs
    int64_t min_rows  # of a leaf; used only with a count channel
    int64_t min_split_rows  # of a node that is split


cdef inline int32_t unpack_gradient(int64_t packed) noexcept nogil:
    return <int32_t>(packed >> 32)


cdef inline int32_t unpack_hessian(int64_t packed) noexcept nogil:
    return <int32_t>packed


cdef inline double get_gradient(
    const SplitParams* params, const GradientStats* stats, int output
) noexcept nogil:
    return stats.channels[2 * output] if params.is_wide else unpack_gradient(stats.channels[output])


cdef inline double get_hessian(
    const SplitParams* params, const GradientStats* stats, int output
) noexcept nogil:
    return stats.channels[2 * output + 1] if params.is_wide else unpack_hessian(stats.channels[output])


cdef inline double sum_hessians(const SplitParams* params, const GradientStats* stats) noexcept nogil:
    """Return H summed over all outputs."""
    cdef double total = 0
    cdef int output
    for output in range(params.n_outputs):
        total += get_hessian(params, stats, output)
    return total


cdef inline bint satisfies_leaf_minimums(
    const SplitParams* params, const GradientStats* stats, int n_leaves
) noexcept nogil:
    """Return whether `stats` has at least `n_leaves` times both `min_rows` and `min_hessian`."""
    if params.has_count_channel and stats.channels[params.n_channels - 1] < n_leaves * params.min_rows:
        return False
    return sum_hessians(params, stats) >= n_leaves * params.min_hessian


cdef inline bint has_min_split_rows(const SplitParams* params, const GradientStats* stats) noexcept nogil:
    if params.has_count_channel:
        return stats.channels[params.n_channels - 1] >= params.min_split_rows
    return sum_hessians(params, stats) >= params.min_split_rows * params.constant_hessian


cdef inline real clip(real value, real lower, real upper) noexcept nogil:
    value = value if value > lower else lower
    return value if value < upper else upper


cdef inline real soft_threshold(real gradient, real alpha) noexcept nogil:
    return gradient - clip(gradient, -alpha, alpha)


cdef inline real compute_bounded_value(
    real gradient, real denominator, real alpha, real lower, real upper
) noexcept nogil:
    """Return the optimal leaf value within [lower, upper]."""
    return clip(-soft_threshold(gradient, alpha) / denominator, lower, upper)


cdef inline double compute_smoothing_hessian(
    const SplitParams* params, const GradientStats* stats
) noexcept nogil:
    """Return H of `path_smooth` mean rows of the node with `stats`: its value's weight in its children."""
    if params.path_smooth == 0 or not params.has_count_channel:
        return params.path_smooth * params.constant_hessian
    return params.path_smooth * sum_hessians(params, stats) / max(1, stats.channels[params.n_channels - 1])


cdef inline real smooth_value(
    real value, real hessian, real parent_value, real smoothing_hessian, real lower, real upper
) noexcept nogil:
    """Return the mean of `value` and `parent_value`, weighted by their hessians, within [lower, upper]."""
    cdef real weight = hessian / (hessian + smoothing_hessian)
    return clip(parent_value + (value - parent_value) * weight, lower, upper)


cdef inline real compute_score(real gradient, real denominator, real alpha, real value) noexcept nogil:
    """Return the score of the leaf value `value`. Its maximum is soft_threshold(G)^2 / denominator."""
    cdef real magnitude = value if value > 0 else -value
    return -((gradient + gradient + denominator * value) * value + (alpha + alpha) * magnitude)


cdef inline double weight_log_ratio(double part, double total) noexcept nogil:
    return part * log_double(part / total) if part > 0 and total > 0 else 0


cdef inline double compute_likelihood_score(
    const SplitParams* params, double gradient, double hessian
) noexcept nogil:
    """Return twice the log-likelihood of a node's mean of one output, in the units of `compute_score`."""
    cdef double total = hessian * params.unit_gradient
    cdef double score = weight_log_ratio(-gradient, total)
    if params.criterion == ENTROPY and params.n_outputs == 1:
        score += weight_log_ratio(total + gradient, total)
    return 2 * params.unit_gradient * score
