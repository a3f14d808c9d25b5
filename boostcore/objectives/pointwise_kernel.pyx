"""Gradients and values of the pointwise losses, computed in parallel over vectorized tiles of rows."""

import numpy as np

from boostcore.objectives.formulas cimport (
    GradientPair,
    LossParams,
    compute_gradient_pair,
    compute_row_loss,
    normal_log_loss,
    softmax_gradient_pair,
    write_normal_pairs,
)
from boostcore.runtime.exp_log cimport exp_double, exp_float, log_double
from boostcore.runtime.simd cimport get_simd_level, inline_void, void_avx2, void_avx512
from boostcore.runtime.thread_pool cimport TaskFunction, ThreadPool

cdef extern from "gradient_formulas.h":
    cpdef enum LossType:
        SOFTMAX, LOGLOSS, EXPONENTIAL, FOCAL  # these read float32 labels, the others float64 targets
        SQUARED, ABSOLUTE, PINBALL, HUBER, POISSON, GAMMA, TWEEDIE, NORMAL
        AFT_NORMAL, AFT_LOGISTIC, AFT_EXTREME

cdef enum:
    TILE_ROWS = 512  # a tile stays in the L1 cache between passes
    TILES_PER_BLOCK = 8  # summed over all outputs
    ALL_OUTPUTS = -1

cdef double MAX_INVERSE_BANDWIDTH = 1e308  # disables smoothing

cdef struct PointwiseTask:
    # Two-dimensional arrays have shape (n_outputs, n_rows). A stride is 0 if all outputs share one row.
    LossType loss_type
    Py_ssize_t n_rows, n_outputs, rows_per_block, y_stride, weight_stride
    const float* labels
    const double* y
    const double* weight
    const unsigned char* event
    const double* parameters
    const double* inverse_bandwidths
    LossParams params
    const double* scores
    # At most one of these two is not NULL. If both are NULL, the task writes the softmax normalizers.
    GradientPair* gradient_pairs
    double* losses
    Py_ssize_t selected_output  # the only class whose gradients are computed, or ALL_OUTPUTS
    # The cached softmax normalizers, of shape (n_rows,); NULL until they are first computed.
    double* max_scores
    float* inverse_sums


cdef inline inline_void write_output(
    LossType loss_type, bint writes_gradients, PointwiseTask task, Py_ssize_t output, Py_ssize_t start,
    Py_ssize_t size,
) noexcept nogil:
    """Write the gradient pairs or the losses of one output."""
    cdef Py_ssize_t row, offset = output * task.n_rows + start, y_offset = output * task.y_stride + start
    cdef const double* scores = task.scores + offset
    cdef double y = 0
    cdef float label = 0
    cdef unsigned char event = 0
    cdef GradientPair pair
    for row in range(size):
        if loss_type <= FOCAL:
            label = task.labels[y_offset + row]
        else:
            y = task.y[y_offset + row]
        if loss_type >= AFT_NORMAL:
            event = task.event[start + row]
        if writes_gradients:
            pair = compute_gradient_pair(loss_type, scores[row], label, y, event, task.params)
            task.gradient_pairs[offset + row].gradient = pair.gradient
            task.gradient_pairs[offset + row].hessian = pair.hessian
        else:
            task.losses[offset + row] = compute_row_loss(loss_type, scores[row], label, y, event, task.params)


cdef inline inline_void write_independent_outputs(
    LossType loss_type, PointwiseTask task, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t output
    for output in range(task.n_outputs):
        task.params.parameter = task.parameters[output]
        task.params.inverse_bandwidth = task.inverse_bandwidths[output]
        if task.gradient_pairs:
            write_output(loss_type, True, task, output, start, size)
        else:
            write_output(loss_type, False, task, output, start, size)


cdef inline inline_void write_max_scores(
    PointwiseTask task, Py_ssize_t start, Py_ssize_t size, double* max_scores
) noexcept nogil:
    cdef Py_ssize_t output, row
    for row in range(size):
        max_scores[row] = task.scores[start + row]
    for output in range(1, task.n_outputs):
        for row in range(size):
            max_scores[row] = max(max_scores[row], task.scores[output * task.n_rows + start + row])


cdef inline inline_void write_softmax_normalizers(
    PointwiseTask task, Py_ssize_t start, Py_ssize_t size, double* max_scores, float* inverse_sums
) noexcept nogil:
    """Write the two per-row terms of probability = exp(score - max_score) * inverse_sum."""
    cdef const double* scores
    cdef Py_ssize_t output, row
    write_max_scores(task, start, size, max_scores)
    for row in range(size):
        inverse_sums[row] = 0
    for output in range(task.n_outputs):
        scores = task.scores + output * task.n_rows + start
        for row in range(size):
            inverse_sums[row] += exp_float(<float>(scores[row] - max_scores[row]))
    for row in range(size):
        inverse_sums[row] = <float>1 / inverse_sums[row]


cdef inline inline_void write_class_gradient_pairs(
    PointwiseTask task, Py_ssize_t output, Py_ssize_t start, Py_ssize_t size, const double* max_scores,
    const float* inverse_sums, GradientPair* out,
) noexcept nogil:
    cdef const double* scores = task.scores + output * task.n_rows + start
    cdef GradientPair pair
    cdef float class_code = <float>output
    cdef float hessian_factor = <float>task.parameters[0]
    cdef Py_ssize_t row
    for row in range(size):
        pair = softmax_gradient_pair(
            scores[row], max_scores[row], inverse_sums[row], task.labels[start + row] == class_code,
            hessian_factor,
        )
        out[row].gradient = pair.gradient
        out[row].hessian = pair.hessian


cdef inline inline_void write_softmax_gradient_pairs(
    PointwiseTask task, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    cdef double max_scores[TILE_ROWS]
    cdef float inverse_sums[TILE_ROWS]
    cdef Py_ssize_t output
    if task.selected_output != ALL_OUTPUTS:
        write_class_gradient_pairs(
            task, task.selected_output, start, size, task.max_scores + start, task.inverse_sums + start,
            task.gradient_pairs + start,
        )
        return
    write_softmax_normalizers(task, start, size, max_scores, inverse_sums)
    for output in range(task.n_outputs):
        write_class_gradient_pairs(
            task, output, start, size, max_scores, inverse_sums,
            task.gradient_pairs + output * task.n_rows + start,
        )


cdef inline inline_void write_softmax_losses(
    PointwiseTask task, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    cdef double max_scores[TILE_ROWS]
    cdef double exp_sums[TILE_ROWS]
    cdef double* out = task.losses + start
    cdef Py_ssize_t output, row
    write_max_scores(task, start, size, max_scores)
    for row in range(size):
        exp_sums[row] = 0
        output = <Py_ssize_t>task.labels[start + row]
        out[row] = max_scores[row] - task.scores[output * task.n_rows + start + row]
    for output in range(task.n_outputs):
        for row in range(size):
            exp_sums[row] += exp_double(task.scores[output * task.n_rows + start + row] - max_scores[row])
    for row in range(size):
        out[row] += log_double(exp_sums[row])


cdef inline inline_void write_normal_gradient_pairs(
    PointwiseTask task, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    """Write the gradient pairs of the mean (output 0) and of the log standard deviation (output 1)."""
    cdef double mean_unit = task.parameters[0]
    cdef float log_std_weight = <float>task.parameters[1]
    cdef Py_ssize_t row
    for row in range(start, start + size):
        write_normal_pairs(
            task.scores[row] - task.y[row], task.scores[task.n_rows + row], task.params, mean_unit,
            log_std_weight, &task.gradient_pairs[row], &task.gradient_pairs[task.n_rows + row],
        )


cdef inline inline_void write_normal_losses(
    PointwiseTask task, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    cdef const double* log_std = task.scores + task.n_rows
    cdef Py_ssize_t row
    for row in range(start, start + size):
        task.losses[row] = normal_log_loss(task.scores[row] - task.y[row], log_std[row])


cdef inline Py_ssize_t count_losses_per_row(LossType loss_type, Py_ssize_t n_outputs) noexcept nogil:
    return 1 if loss_type == SOFTMAX or loss_type == NORMAL else n_outputs


cdef inline inline_void apply_weights(PointwiseTask task, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t output, row, offset, n_written_outputs
    cdef const double* weight
    if task.selected_output != ALL_OUTPUTS:
        n_written_outputs = 1
    elif task.gradient_pairs:
        n_written_outputs = task.n_outputs
    else:
        n_written_outputs = count_losses_per_row(task.loss_type, task.n_outputs)
    for output in range(n_written_outputs):
        weight = task.weight + output * task.weight_stride + start
        offset = output * task.n_rows + start
        if task.gradient_pairs:
            for row in range(size):
                task.gradient_pairs[offset + row].gradient *= <float>weight[row]
                task.gradient_pairs[offset + row].hessian *= <float>weight[row]
        else:
            for row in range(size):
                task.losses[offset + row] *= weight[row]


cdef inline inline_void write_tile(PointwiseTask task, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    """Dispatch with a constant loss type, so that each inlined loop has one formula and no branch."""
    if task.loss_type == SOFTMAX and task.gradient_pairs:
        write_softmax_gradient_pairs(task, start, size)
    elif task.loss_type == SOFTMAX:
        write_softmax_losses(task, start, size)
    elif task.loss_type == NORMAL and task.gradient_pairs:
        write_normal_gradient_pairs(task, start, size)
    elif task.loss_type == NORMAL:
        write_normal_losses(task, start, size)
    elif task.loss_type == LOGLOSS:
        write_independent_outputs(LOGLOSS, task, start, size)
    elif task.loss_type == EXPONENTIAL:
        write_independent_outputs(EXPONENTIAL, task, start, size)
    elif task.loss_type == FOCAL:
        write_independent_outputs(FOCAL, task, start, size)
    elif task.loss_type == SQUARED:
        write_independent_outputs(SQUARED, task, start, size)
    elif task.loss_type == ABSOLUTE:
        write_independent_outputs(ABSOLUTE, task, start, size)
    elif task.loss_type == PINBALL:
        write_independent_outputs(PINBALL, task, start, size)
    elif task.loss_type == HUBER:
        write_independent_outputs(HUBER, task, start, size)
    elif task.loss_type == POISSON:
        write_independent_outputs(POISSON, task, start, size)
    elif task.loss_type == GAMMA:
        write_independent_outputs(GAMMA, task, start, size)
    elif task.loss_type == TWEEDIE:
        write_independent_outputs(TWEEDIE, task, start, size)
    elif task.loss_type == AFT_NORMAL:
        write_independent_outputs(AFT_NORMAL, task, start, size)
    elif task.loss_type == AFT_LOGISTIC:
        write_independent_outputs(AFT_LOGISTIC, task, start, size)
    elif task.loss_type == AFT_EXTREME:
        write_independent_outputs(AFT_EXTREME, task, start, size)


cdef inline inline_void write_block(PointwiseTask task, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t size, start = block * task.rows_per_block
    cdef Py_ssize_t stop = min(start + task.rows_per_block, task.n_rows)
    while start < stop:
        size = min(<Py_ssize_t>TILE_ROWS, stop - start)
        if task.gradient_pairs or task.losses:
            write_tile(task, start, size)
            if task.weight:
                apply_weights(task, start, size)
        else:
            write_softmax_normalizers(task, start, size, task.max_scores + start, task.inverse_sums + start)
        start += size


cdef void write_block_baseline(void* task, Py_ssize_t block, int thread) noexcept nogil:
    write_block((<PointwiseTask*>task)[0], block)


cdef void_avx2 write_block_avx2(void* task, Py_ssize_t block, int thread) noexcept nogil:
    write_block((<PointwiseTask*>task)[0], block)


cdef void_avx512 write_block_avx512(void* task, Py_ssize_t block, int thread) noexcept nogil:
    write_block((<PointwiseTask*>task)[0], block)


cdef TaskFunction[3] WRITE_BLOCK_BY_SIMD_LEVEL = [
    write_block_baseline, <TaskFunction>write_block_avx2, <TaskFunction>write_block_avx512
]


cdef class PointwiseKernel:
    """A pointwise loss bound to the targets and weights of a set of rows.

    Parameters
    ----------
    loss_type : LossType
        The formula.
    y : ndarray of shape (1 or n_outputs, n_rows)
        The targets: log times for the AFT losses, and class codes below n_outputs for SOFTMAX.
    weight : ndarray of shape (1 or n_outputs, n_rows) or None
        The sample weights.
    event : ndarray of bool, shape (n_rows,), or None
        False for a censored time. Read only by the AFT losses.
    parameters : ndarray of float64, shape (n_outputs,)
        The `LossParams.parameter` of each output. It is not copied, so later changes take effect.
    scale : float
        The divisor of the residuals, or of y for a log link.
    """

    cdef PointwiseTask task
    # These own the memory that `task` points to.
    cdef const float[:, ::1] labels
    cdef const double[:, ::1] y, weight
    cdef const unsigned char[::1] event
    cdef const double[::1] parameters
    cdef double[::1] inverse_bandwidths, max_scores
    cdef float[::1] inverse_sums

    def __init__(self, LossType loss_type, y, weight, event, parameters, double scale):
        self.parameters = parameters
        self.inverse_bandwidths = np.full(len(parameters), MAX_INVERSE_BANDWIDTH)
        self.task.parameters = &self.parameters[0]
        self.task.inverse_bandwidths = &self.inverse_bandwidths[0]
        self.task.loss_type = loss_type
        self.task.selected_output = ALL_OUTPUTS
        self.task.n_outputs = len(parameters)
        self.task.n_rows = y.shape[1]
        self.task.rows_per_block = TILE_ROWS * max(1, TILES_PER_BLOCK // self.task.n_outputs)
        self.task.params = LossParams(
            parameter=0, inverse_scale=1 / scale, log_scale=log_double(scale), inverse_bandwidth=0
        )
        self.task.y_stride = self.get_output_stride("y", y)
        if not self.task.n_rows:
            return
        if loss_type <= FOCAL:
            self.labels = np.ascontiguousarray(y, np.float32)
            self.task.labels = &self.labels[0, 0]
        else:
            self.y = np.ascontiguousarray(y, np.float64)
            self.task.y = &self.y[0, 0]
        if weight is not None:
            self.weight = np.ascontiguousarray(weight, np.float64)
            self.task.weight = &self.weight[0, 0]
            self.task.weight_stride = self.get_output_stride("weight", weight)
        if loss_type >= AFT_NORMAL:
            self.event = np.ascontiguousarray(event, np.uint8).reshape(self.task.n_rows)
            self.task.event = &self.event[0]

    cdef Py_ssize_t get_output_stride(self, str name, array) except -1:
        if array.shape == (1, self.task.n_rows):
            return 0
        self.check_shape(name, array.shape[0], array.shape[1], self.task.n_outputs)
        return self.task.n_rows

    cdef int check_shape(
        self, str name, Py_ssize_t n_outputs, Py_ssize_t n_rows, Py_ssize_t expected_outputs
    ) except -1:
        if n_outputs != expected_outputs or n_rows != self.task.n_rows:
            raise ValueError(
                f"Expected {name} of shape {expected_outputs, self.task.n_rows}; got {n_outputs, n_rows}."
            )
        return 0

    cdef int check_gradient_shape(self, float[:, :, ::1] out, Py_ssize_t expected_outputs) except -1:
        if out.shape[0] != expected_outputs or out.shape[1] != self.task.n_rows or out.shape[2] != 2:
            raise ValueError(
                f"Expected out of shape {expected_outputs, self.task.n_rows, 2}; "
                f"got {out.shape[0], out.shape[1], out.shape[2]}."
            )
        return 0

    @property
    def losses_shape(self):
        """The shape of `out` for `compute_losses`: (1 or n_outputs, n_rows)."""
        return count_losses_per_row(self.task.loss_type, self.task.n_outputs), self.task.n_rows

    def get_loss_params(self):
        """Return the current LossParams of each output: float64, shape (n_outputs, 4)."""
        cdef LossParams params = self.task.params
        return np.array(
            [
                (parameter, params.inverse_scale, params.log_scale, inverse_bandwidth)
                for parameter, inverse_bandwidth in zip(self.parameters, self.inverse_bandwidths)
            ]
        )

    def get_targets(self):
        """Return the arrays (y, weight, event) as the formulas read them. The last two may be None."""
        return (
            np.asarray(self.labels) if self.task.loss_type <= FOCAL else np.asarray(self.y),
            np.asarray(self.weight) if self.task.weight else None,
            np.asarray(self.event) if self.task.event else None,
        )

    def set_smoothing_bandwidth(self, Py_ssize_t output, double bandwidth):
        """Make the absolute or pinball gradient linear for residuals below `bandwidth`. 0 disables this."""
        self.inverse_bandwidths.base[output] = (
            min(1 / bandwidth, MAX_INVERSE_BANDWIDTH) if bandwidth > 0 else MAX_INVERSE_BANDWIDTH
        )

    def compute_gradients(
        self, const double[:, ::1] scores, float[:, :, ::1] out, ThreadPool thread_pool not None
    ):
        """Write the weighted gradients and hessians to `out`, of shape (n_outputs, n_rows, 2)."""
        self.check_gradient_shape(out, self.task.n_outputs)
        if self.task.n_rows:
            self.run_blocks(scores, <GradientPair*>&out[0, 0, 0], NULL, ALL_OUTPUTS, thread_pool)

    def compute_losses(
        self, const double[:, ::1] scores, double[:, ::1] out, ThreadPool thread_pool not None
    ):
        """Write the weighted loss of each row.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_rows)
            The raw scores.
        out : ndarray of float64, shape `losses_shape`
            Receives the losses.
        thread_pool : ThreadPool
            The threads to use.
        """
        cdef Py_ssize_t n_losses_per_row = count_losses_per_row(self.task.loss_type, self.task.n_outputs)
        self.check_shape("out", out.shape[0], out.shape[1], n_losses_per_row)
        if self.task.n_rows:
            self.run_blocks(scores, NULL, &out[0, 0], ALL_OUTPUTS, thread_pool)

    def cache_softmax_normalizers(self, const double[:, ::1] scores, ThreadPool thread_pool not None):
        """Compute and store the per-row terms that `compute_class_gradients` needs for every class."""
        if self.task.loss_type != SOFTMAX:
            raise ValueError(f"Softmax normalizers require loss_type=SOFTMAX; got {self.task.loss_type!r}.")
        if not self.task.n_rows:
            return
        if self.task.max_scores == NULL:
            self.max_scores = np.empty(self.task.n_rows)
            self.inverse_sums = np.empty(self.task.n_rows, np.float32)
            self.task.max_scores = &self.max_scores[0]
            self.task.inverse_sums = &self.inverse_sums[0]
        self.run_blocks(scores, NULL, NULL, ALL_OUTPUTS, thread_pool)

    def compute_class_gradients(
        self, const double[:, ::1] scores, int output, float[:, :, ::1] out, ThreadPool thread_pool not None
    ):
        """Write the gradient pairs of the class `output` to `out`, of shape (1, n_rows, 2).

        `scores[output]` must be unchanged since the last call of `cache_softmax_normalizers`.
        """
        self.check_gradient_shape(out, 1)
        if not self.task.n_rows:
            return
        if self.task.max_scores == NULL:
            raise ValueError("cache_softmax_normalizers must be called before compute_class_gradients.")
        if not 0 <= output < self.task.n_outputs:
            raise ValueError(f"output must be from 0 to {self.task.n_outputs - 1}; got {output}.")
        self.run_blocks(scores, <GradientPair*>&out[0, 0, 0], NULL, output, thread_pool)

    cdef int run_blocks(
        self, const double[:, ::1] scores, GradientPair* gradient_pairs, double* losses,
        Py_ssize_t selected_output, ThreadPool thread_pool,
    ) except -1:
        self.check_shape("scores", scores.shape[0], scores.shape[1], self.task.n_outputs)
        cdef PointwiseTask task = self.task
        task.scores = &scores[0, 0]
        task.gradient_pairs = gradient_pairs
        task.losses = losses
        task.selected_output = selected_output
        if selected_output != ALL_OUTPUTS:
            task.rows_per_block = TILE_ROWS * TILES_PER_BLOCK
        cdef Py_ssize_t n_blocks = (task.n_rows - 1) // task.rows_per_block + 1
        with nogil:
            thread_pool.parallel_for(n_blocks, WRITE_BLOCK_BY_SIMD_LEVEL[<int>get_simd_level()], &task)
        return 0
