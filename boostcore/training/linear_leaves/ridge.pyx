"""The ridge regressions of the leaves of one tree.

A leaf has few rows and a narrow range, so its slopes alone would extrapolate noise. The penalty therefore
shrinks them not to 0, but to a slope per feature that is estimated from all leaves with a term of it.
"""

import numpy as np

from boostcore.inference.linear_leaves cimport TERMS_PER_GROUP, LinearTerm

cdef enum:
    N = TERMS_PER_GROUP  # also the last index of the regressors; index 0 is the constant

# The penalty on a slope is `penalty` times the sum of the feature's variance in the leaf and this fraction of
# its squared scale. The second part dominates in a narrow leaf.
cdef double SCALE_FRACTION = 0.01
cdef double SHARED_PENALTY_FRACTION = 0.04  # of `penalty`, on the shared slope of a standardized feature
# The weight of the differences between leaves in a shared slope. The splits select for them, and a step would
# count as a slope, so they matter only if the leaves are narrow.
cdef double BETWEEN_LEAF_WEIGHT = 0.02
cdef double RELATIVE_RIDGE = 1e-6  # of each second moment; keeps collinear features solvable

cdef struct FeatureSums:  # over the leaves with a term of the standardized feature, weighted by hessians
    double hessian
    double position  # of the leaves' means
    double covariance  # with the negative gradient
    double variance


def solve_slopes(
    const double[:, :, ::1] moments, const LinearTerm[:, ::1] regressors, const double[::1] scales,
    double penalty, double rounding_error,
):
    """Return the penalized Newton step of the slopes in each leaf, with a free intercept.

    Parameters
    ----------
    moments : ndarray of float64, shape (n_nodes, MAX_TERMS + 2, MAX_TERMS + 1)
        The sums of `accumulate_moments`, divided by the multipliers.
    regressors : ndarray of TERM_DTYPE, shape (n_nodes, MAX_TERMS)
        The result of `TermSelector.select_terms`.
    scales : ndarray of float64, shape (n_features,)
    penalty : float
        In units of hessians.
    rounding_error : float
        A positive bound on the error of a moment of the hessians.

    Returns
    -------
    slopes, means : ndarray of float64, shape (n_nodes, MAX_TERMS)
        The coefficient of each regressor, and its mean weighted by the hessians. Both are 0 if it is unused.
    """
    cdef Py_ssize_t node, i, j, n_nodes = moments.shape[0]
    cdef double[:, ::1] slopes = np.zeros((n_nodes, N)), means = np.zeros((n_nodes, N))
    cdef double[:, ::1] sum_buffer = np.zeros((scales.shape[0], sizeof(FeatureSums) // sizeof(double)))
    cdef FeatureSums* sums = <FeatureSums*>&sum_buffer[0, 0]
    cdef double system[N][N + 1]  # the covariances, and then the right-hand side
    cdef double hessian, scale, slope_penalty, min_penalty = 4 * N * rounding_error
    cdef const FeatureSums* shared
    with nogil:
        for node in range(n_nodes):
            for i in range(N if moments[node, 0, 0] > 0 else 0):
                means[node, i] = moments[node, 0, i + 1] / moments[node, 0, 0]
        sum_by_feature(moments, regressors, scales, means, sums)
        for node in range(n_nodes):
            hessian = moments[node, 0, 0]
            if not hessian > 0:
                continue
            for i in range(N):
                for j in range(N):
                    system[i][j] = moments[node, i + 1, j + 1] - means[node, i] * moments[node, 0, j + 1]
                system[i][N] = means[node, i] * moments[node, N + 1, 0] - moments[node, N + 1, i + 1]
                if regressors[node, i].slope:
                    scale = scales[regressors[node, i].feature] * regressors[node, i].slope
                    shared = sums + regressors[node, i].feature
                    slope_penalty = penalty * (
                        max(system[i][i], 0) / hessian + SCALE_FRACTION * scale * scale
                    )
                    system[i][i] += slope_penalty
                    system[i][N] += slope_penalty / scale * shared.covariance / (
                        max(shared.variance, 0) + SHARED_PENALTY_FRACTION * penalty + min_penalty
                    )
                system[i][i] += min_penalty + RELATIVE_RIDGE * moments[node, i + 1, i + 1]
            solve_system(system, &slopes[node, 0])
    return slopes.base, means.base


cdef void sum_by_feature(
    const double[:, :, ::1] moments, const LinearTerm[:, ::1] regressors, const double[::1] scales,
    const double[:, ::1] means, FeatureSums* sums,
) noexcept nogil:
    """Fill `sums`, which is zeroed, in two passes: the second needs the mean position of the first."""
    cdef Py_ssize_t pass_index, node, i
    cdef double hessian, gradient, scale, position
    cdef const LinearTerm* regressor
    cdef FeatureSums* total
    for pass_index in range(2):
        for node in range(moments.shape[0]):
            hessian, gradient = moments[node, 0, 0], moments[node, N + 1, 0]
            for i in range(N):
                regressor = &regressors[node, i]
                if not (hessian > 0 and regressor.slope):
                    continue
                total = sums + regressor.feature
                scale = scales[regressor.feature] * regressor.slope  # in units of the regressor
                position = regressor.center / scales[regressor.feature] + means[node, i] / scale
                if pass_index == 0:
                    total.hessian += hessian
                    total.position += hessian * position
                    continue
                position -= total.position / total.hessian
                total.covariance += (means[node, i] * gradient - moments[node, N + 1, i + 1]) / scale
                total.covariance -= BETWEEN_LEAF_WEIGHT * gradient * position
                total.variance += (
                    moments[node, i + 1, i + 1] - means[node, i] * moments[node, 0, i + 1]
                ) / (scale * scale)
                total.variance += BETWEEN_LEAF_WEIGHT * hessian * position * position


cdef void solve_system(double system[N][N + 1], double* solution) noexcept nogil:
    """Gauss-Jordan elimination, in place. The matrix is positive definite, so it needs no pivoting."""
    cdef Py_ssize_t pivot, i, j
    cdef double factor
    for pivot in range(N):
        for i in range(N):
            factor = system[i][pivot] / system[pivot][pivot] if i != pivot else 0
            for j in range(N + 1):
                system[i][j] -= factor * system[pivot][j]
    for i in range(N):
        solution[i] = system[i][N] / system[i][i]
