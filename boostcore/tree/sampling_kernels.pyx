"""Kernels for row sampling and gradient sketching.

Gradient pairs are float32, shape (n_outputs, n_rows, 2): a gradient and a hessian.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int64_t, uint8_t, uint64_t

from boostcore.runtime.exp_log cimport exp_double
from boostcore.runtime.random cimport draw_row_uniform, invert_poisson_cdf
from boostcore.runtime.simd cimport AVX2, AVX512, get_simd_level, inline_void, void_avx2, void_avx512
from boostcore.runtime.thread_pool cimport ThreadPool

from collections import namedtuple

import numpy as np

cdef enum:
    TILE_ROWS = 256
    ROWS_PER_SAMPLING_TASK = 8192
    ROWS_PER_SKETCH_TASK = 1024

cpdef enum SamplingMethod:
    UNIFORM
    BOOTSTRAP
    GOSS
    MVS

SamplingParams = namedtuple(
    "SamplingParams", ["method", "probability", "threshold", "hessian_factor"], defaults=[0.0, 0.0, 0.0],
    module=__name__,
)
SamplingParams.__doc__ = """The parameters of one round's row sample.

Attributes
----------
method : SamplingMethod
probability : float
    The selection probability of every row (UNIFORM), or of a row at or below `threshold` (GOSS).
    BOOTSTRAP: the mean number of copies of a row.
threshold : float
    GOSS and MVS: a row whose magnitude is above this is always selected.
hessian_factor : float
    GOSS and MVS: the weight of the hessian in a row's magnitude; see `compute_row_magnitudes`.
"""

cdef struct SamplingTask:
    SamplingMethod method
    uint64_t key
    uint64_t row_offset
    const int64_t* query_ids  # NULL unless entire queries are sampled
    float probability
    float threshold
    float hessian_factor
    Py_ssize_t n_outputs
    Py_ssize_t n_rows
    const float* gradient_pairs
    float* weighted_pairs
    uint8_t* row_mask


cdef inline inline_void write_magnitudes(
    const SamplingTask* task, Py_ssize_t start, Py_ssize_t n_rows, float* magnitudes
) noexcept nogil:
    """Write sqrt(sum over outputs of g^2 + hessian_factor * h^2) for `n_rows` rows from `start`."""
    cdef const float* pairs
    cdef float factor = task.hessian_factor
    cdef Py_ssize_t output, i
    for i in range(n_rows):
        magnitudes[i] = 0
    for output in range(task.n_outputs):
        pairs = task.gradient_pairs + 2 * (output * task.n_rows + start)
        for i in range(n_rows):
            magnitudes[i] += pairs[2 * i] * pairs[2 * i] + factor * pairs[2 * i + 1] * pairs[2 * i + 1]
    for i in range(n_rows):
        magnitudes[i] = sqrtf(magnitudes[i])


cdef inline float draw_poisson_count(float uniform, double rate) noexcept nogil:
    """Return the quantile `uniform`, which is below 1, of a Poisson distribution of any mean `rate`."""
    cdef double count = 0, pmf = exp_double(-rate), cdf = pmf
    while uniform >= cdf and pmf > 0:
        count += 1
        pmf *= rate / count
        cdf += pmf
    return <float>count


cdef inline inline_void sample_tile(
    const SamplingTask* shared_task, Py_ssize_t start, Py_ssize_t n_rows
) noexcept nogil:
    cdef SamplingTask task = shared_task[0]  # a local copy cannot alias the output arrays
    cdef float weights[TILE_ROWS]  # first each row's uniform variate, then its weight
    cdef float magnitudes[TILE_ROWS]
    cdef float probability, one = 1, zero = 0
    cdef Py_ssize_t i, output, offset
    cdef unsigned int row = task.row_offset + start
    if task.query_ids:
        for i in range(n_rows):
            weights[i] = draw_row_uniform(task.key, task.query_ids[start + i])
    else:
        for i in range(n_rows):
            weights[i] = draw_row_uniform(task.key, row)
            row += 1
    if task.method == UNIFORM:
        for i in range(n_rows):
            weights[i] = one if weights[i] < task.probability else zero
    elif task.method == BOOTSTRAP and task.probability != 1:
        for i in range(n_rows):
            weights[i] = draw_poisson_count(weights[i], task.probability)
    elif task.method == BOOTSTRAP:
        for i in range(n_rows):
            weights[i] = invert_poisson_cdf(weights[i])
    else:
        write_magnitudes(&task, start, n_rows, magnitudes)
        for i in range(n_rows):
            probability = magnitudes[i] / task.threshold if task.method == MVS else task.probability
            probability = one if magnitudes[i] > task.threshold else probability
            weights[i] = one / probability if weights[i] < probability else zero
    for i in range(n_rows):
        task.row_mask[start + i] = weights[i] > 0
    for output in range(task.n_outputs):
        offset = 2 * (output * task.n_rows + start)
        for i in range(n_rows):
            task.weighted_pairs[offset + 2 * i] = task.gradient_pairs[offset + 2 * i] * weights[i]
            task.weighted_pairs[offset + 2 * i + 1] = task.gradient_pairs[offset + 2 * i + 1] * weights[i]


cdef inline inline_void sample_block(const SamplingTask* task, Py_ssize_t task_index) noexcept nogil:
    cdef Py_ssize_t start = task_index * ROWS_PER_SAMPLING_TASK
    cdef Py_ssize_t stop = min(start + ROWS_PER_SAMPLING_TASK, task.n_rows)
    while start < stop:
        sample_tile(task, start, min(<Py_ssize_t>TILE_ROWS, stop - start))
        start += TILE_ROWS


cdef void_avx2 sample_block_avx2(const SamplingTask* task, Py_ssize_t task_index) noexcept nogil:
    sample_block(task, task_index)


cdef void_avx512 sample_block_avx512(const SamplingTask* task, Py_ssize_t task_index) noexcept nogil:
    sample_block(task, task_index)


cdef void run_sampling_task(void* context, Py_ssize_t task_index, int thread) noexcept nogil:
    if get_simd_level() == AVX512:
        sample_block_avx512(<SamplingTask*>context, task_index)
    elif get_simd_level() == AVX2:
        sample_block_avx2(<SamplingTask*>context, task_index)
    else:
        sample_block(<SamplingTask*>context, task_index)


def sample_rows(
    params, uint64_t key, uint64_t row_offset, const int64_t[::1] query_ids,
    const float[:, :, ::1] gradient_pairs, float[:, :, ::1] weighted_pairs, uint8_t[::1] row_mask,
    ThreadPool thread_pool,
):
    """Draw a row sample, and multiply the gradient pairs by each row's sampling weight.

    Parameters
    ----------
    params : SamplingParams
        The sampling method and its constants.
    key : int
        The random key of this round.
    row_offset : int
        The global index of the first local row, so that the sample does not depend on the sharding.
    query_ids : ndarray of int64, shape (n_rows,), or None
        If not None, the rows of a query use the same random variate.
    gradient_pairs : ndarray of float32, shape (n_outputs, n_rows, 2)
        The unweighted gradients and hessians.
    weighted_pairs : ndarray of float32, shape (n_outputs, n_rows, 2)
        Output; zero for unselected rows. It may alias `gradient_pairs`.
    row_mask : ndarray of uint8, shape (n_rows,)
        Output; 1 for selected rows, otherwise 0.
    thread_pool : ThreadPool
        Runs the kernel.
    """
    if gradient_pairs.shape[1] == 0:
        return
    cdef SamplingTask task = SamplingTask(
        params.method, key, row_offset, NULL, params.probability, params.threshold, params.hessian_factor,
        gradient_pairs.shape[0], gradient_pairs.shape[1], &gradient_pairs[0, 0, 0],
        &weighted_pairs[0, 0, 0], &row_mask[0],
    )
    cdef Py_ssize_t n_tasks = (task.n_rows + ROWS_PER_SAMPLING_TASK - 1) // ROWS_PER_SAMPLING_TASK
    if query_ids is not None:
        task.query_ids = &query_ids[0]
    with nogil:
        thread_pool.parallel_for(n_tasks, run_sampling_task, &task)


def compute_row_magnitudes(const float[:, :, ::1] gradient_pairs, float hessian_factor):
    """Compute the per-row magnitudes that GOSS and MVS compare with their threshold.

    Parameters
    ----------
    gradient_pairs : ndarray of float32, shape (n_outputs, n_rows, 2)
        The gradients g and the hessians h.
    hessian_factor : float
        The weight of the hessians.

    Returns
    -------
    ndarray of float32, shape (n_rows,)
        sqrt(sum over outputs of g^2 + hessian_factor * h^2).
    """
    cdef SamplingTask task
    cdef float[::1] magnitudes = np.empty(gradient_pairs.shape[1], np.float32)
    task.n_outputs = gradient_pairs.shape[0]
    task.n_rows = gradient_pairs.shape[1]
    task.gradient_pairs = &gradient_pairs[0, 0, 0]
    task.hessian_factor = hessian_factor
    write_magnitudes(&task, 0, task.n_rows, &magnitudes[0])
    return magnitudes.base


cdef struct SketchTask:
    const float* gradient_pairs
    const float* projection_matrix
    float* sketched_pairs
    Py_ssize_t n_outputs
    Py_ssize_t sketch_size
    Py_ssize_t n_rows


cdef void run_sketch_task(void* context, Py_ssize_t task_index, int thread) noexcept nogil:
    cdef const SketchTask* task = <const SketchTask*>context
    cdef Py_ssize_t start = task_index * ROWS_PER_SKETCH_TASK
    cdef Py_ssize_t n_rows = min(<Py_ssize_t>ROWS_PER_SKETCH_TASK, task.n_rows - start)
    cdef Py_ssize_t component, output, i
    cdef const float* pairs
    cdef float* sums
    cdef float coefficient, hessian_weight = 1.0 / task.n_outputs
    for component in range(task.sketch_size):
        sums = task.sketched_pairs + 2 * (component * task.n_rows + start)
        for i in range(2 * n_rows):
            sums[i] = 0
        for output in range(task.n_outputs):
            pairs = task.gradient_pairs + 2 * (output * task.n_rows + start)
            coefficient = task.projection_matrix[component * task.n_outputs + output]
            for i in range(n_rows):
                sums[2 * i] += pairs[2 * i] * coefficient
                sums[2 * i + 1] += pairs[2 * i + 1] * hessian_weight


def sketch_gradients(
    const float[:, :, ::1] gradient_pairs, const float[:, ::1] projection_matrix,
    float[:, :, ::1] sketched_pairs, ThreadPool thread_pool,
):
    """Project the gradients onto fewer outputs. Unlike BLAS, this rounds identically on every CPU.

    Parameters
    ----------
    gradient_pairs : ndarray of float32, shape (n_outputs, n_rows, 2)
        The gradients and hessians.
    projection_matrix : ndarray of float32, shape (sketch_size, n_outputs)
        The coefficients of each component of the sketch.
    sketched_pairs : ndarray of float32, shape (sketch_size, n_rows, 2)
        Output: ``projection_matrix @ gradients``, paired with the mean hessian over the outputs.
    thread_pool : ThreadPool
        Runs the kernel.
    """
    if gradient_pairs.shape[1] == 0:
        return
    cdef SketchTask task = SketchTask(
        &gradient_pairs[0, 0, 0], &projection_matrix[0, 0], &sketched_pairs[0, 0, 0],
        gradient_pairs.shape[0], projection_matrix.shape[0], gradient_pairs.shape[1],
    )
    cdef Py_ssize_t n_tasks = (task.n_rows + ROWS_PER_SKETCH_TASK - 1) // ROWS_PER_SKETCH_TASK
    with nogil:
        thread_pool.parallel_for(n_tasks, run_sketch_task, &task)
