"""Kernels that compute statistics of gradient pairs and quantize them to fixed point.

Gradient pairs are float32, shape (n_outputs, n_rows, 2): a gradient and a hessian. The statistics are
integers, so reducing them over threads and workers gives the same result in any order.
"""

from libc.math cimport copysignf, fabsf
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from boostcore.runtime.simd cimport AVX2, AVX512, get_simd_level, inline_void, void_avx2, void_avx512
from boostcore.runtime.thread_pool cimport ThreadPool

cdef enum:
    TILE_ROWS = 1024  # small enough that a tile's sums fit in 32 bits
    N_LANES = 32  # values per iteration: even lanes hold gradients, odd lanes hessians
    RESULTS_PER_THREAD = 3 * N_LANES
    ROWS_PER_TASK = 8192

MAGNITUDE_BITS = 22

cdef enum QuantizerOperation:
    MAX_MAGNITUDES
    TOTALS
    QUANTIZE_PACKED
    QUANTIZE_WIDE

# One pass over the rows of one output.
cdef struct QuantizerTask:
    QuantizerOperation operation
    const float* gradient_pairs  # (n_rows, 2)
    Py_ssize_t n_rows
    double multipliers[2]  # for gradients and for hessians
    int64_t* quantized_gradients  # (n_rows,) if packed, (2, n_rows) if wide
    int64_t* results  # (n_threads, RESULTS_PER_THREAD)


cdef inline inline_void update_max_magnitudes(const int32_t* bits, int64_t* results) noexcept nogil:
    cdef uint32_t max_gradient = 0, max_hessian = 0
    cdef uint32_t magnitude_mask = 0x7FFFFFFF  # a literal would be 64 bits wide
    cdef Py_ssize_t i
    for i in range(TILE_ROWS):
        max_gradient = max(max_gradient, <uint32_t>bits[2 * i] & magnitude_mask)
        max_hessian = max(max_hessian, <uint32_t>bits[2 * i + 1] & magnitude_mask)
    results[0] = max(results[0], <int64_t>max_gradient)
    results[1] = max(results[1], <int64_t>max_hessian)


cdef inline inline_void accumulate_totals(
    const float* values, const float* multipliers, int64_t* results
) noexcept nogil:
    """Add a tile's scaled magnitudes, exponents and nonzero counts to `results`, shape (3, N_LANES)."""
    cdef const int32_t* bits = <const int32_t*>values
    cdef int32_t sums[3][N_LANES]
    cdef int32_t magnitude_bits
    cdef Py_ssize_t block, lane, statistic
    memset(sums, 0, sizeof(sums))
    for block in range(2 * TILE_ROWS // N_LANES):
        for lane in range(N_LANES):
            magnitude_bits = bits[block * N_LANES + lane] & 0x7FFFFFFF
            sums[0][lane] += <int32_t>(fabsf(values[block * N_LANES + lane]) * multipliers[lane])
            sums[1][lane] += magnitude_bits >> 23
            sums[2][lane] += magnitude_bits != 0
    for statistic in range(3):
        for lane in range(N_LANES):
            results[statistic * N_LANES + lane] += sums[statistic][lane]


cdef inline inline_void quantize_packed(
    const float* values, Py_ssize_t n_rows, const float* multipliers, int64_t* out
) noexcept nogil:
    """Write each gradient to the high 32 bits of `out`, and its hessian, at least 1, to the low 32 bits.

    `out` may alias `values`.
    """
    cdef int32_t rounded[2 * TILE_ROWS]
    cdef int32_t lower_bounds[N_LANES]
    cdef float value, half = 0.5
    cdef Py_ssize_t block, lane, i
    for lane in range(N_LANES):
        lower_bounds[lane] = 1 if lane & 1 else INT32_MIN
    for block in range(2 * TILE_ROWS // N_LANES):
        for lane in range(N_LANES):
            i = block * N_LANES + lane
            value = values[i] * multipliers[lane]
            rounded[i] = max(lower_bounds[lane], <int32_t>(value + copysignf(half, value)))
    for i in range(n_rows):
        (<int32_t*>out)[2 * i], (<int32_t*>out)[2 * i + 1] = rounded[2 * i + 1], rounded[2 * i]


cdef inline inline_void process_rows(
    const QuantizerTask* task, Py_ssize_t task_index, int thread
) noexcept nogil:
    cdef Py_ssize_t row = task_index * ROWS_PER_TASK, stop = min(row + ROWS_PER_TASK, task.n_rows)
    cdef Py_ssize_t n_tile_rows, i
    cdef int64_t* results = task.results + RESULTS_PER_THREAD * thread
    cdef const float* values
    cdef float padded[2 * TILE_ROWS]
    cdef float multipliers[N_LANES]
    for i in range(N_LANES):
        multipliers[i] = <float>task.multipliers[i & 1]
    while row < stop:
        n_tile_rows = min(<Py_ssize_t>TILE_ROWS, stop - row)
        values = task.gradient_pairs + 2 * row
        if n_tile_rows < TILE_ROWS:
            memset(padded, 0, sizeof(padded))
            values = <const float*>memcpy(padded, values, 2 * n_tile_rows * sizeof(float))
        if task.operation == MAX_MAGNITUDES:
            update_max_magnitudes(<const int32_t*>values, results)
        elif task.operation == TOTALS:
            accumulate_totals(values, multipliers, results)
        elif task.operation == QUANTIZE_PACKED:
            quantize_packed(values, n_tile_rows, multipliers, task.quantized_gradients + row)
        else:
            for i in range(row, row + n_tile_rows):
                task.quantized_gradients[i] = <int64_t>(task.gradient_pairs[2 * i] * task.multipliers[0])
                task.quantized_gradients[task.n_rows + i] = max(
                    1, <int64_t>(task.gradient_pairs[2 * i + 1] * task.multipliers[1])
                )
        row += n_tile_rows


cdef void_avx2 process_rows_avx2(const QuantizerTask* task, Py_ssize_t task_index, int thread) noexcept nogil:
    process_rows(task, task_index, thread)


cdef void_avx512 process_rows_avx512(
    const QuantizerTask* task, Py_ssize_t task_index, int thread
) noexcept nogil:
    process_rows(task, task_index, thread)


cdef void run_quantizer_task(void* context, Py_ssize_t task_index, int thread) noexcept nogil:
    if get_simd_level() == AVX512:
        process_rows_avx512(<QuantizerTask*>context, task_index, thread)
    elif get_simd_level() == AVX2:
        process_rows_avx2(<QuantizerTask*>context, task_index, thread)
    else:
        process_rows(<QuantizerTask*>context, task_index, thread)


cdef class GradientQuantizer:
    """The quantization kernels, bound to one array of gradient pairs.

    Parameters
    ----------
    gradient_pairs : ndarray of float32, shape (n_outputs, n_rows, 2)
        The local gradients and hessians.
    thread_pool : ThreadPool
        Runs the kernels.
    """

    cdef const float[:, :, ::1] gradient_pairs
    cdef int64_t* results  # (n_threads, RESULTS_PER_THREAD)
    cdef ThreadPool thread_pool

    def __init__(self, gradient_pairs, ThreadPool thread_pool):
        self.gradient_pairs = gradient_pairs
        self.thread_pool = thread_pool
        self.results = <int64_t*>malloc(thread_pool.n_threads * RESULTS_PER_THREAD * sizeof(int64_t))
        if self.results == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.results)

    def compute_max_magnitudes(self):
        """Return the float32 bit patterns of max |gradient| and max |hessian|, as two integers."""
        self.run_operation(MAX_MAGNITUDES, 1, 1, NULL)
        cdef int64_t[2] maxima = [0, 0]
        cdef int thread, lane
        for thread in range(self.thread_pool.n_threads):
            for lane in range(2):
                maxima[lane] = max(maxima[lane], self.results[thread * RESULTS_PER_THREAD + lane])
        return maxima

    def compute_totals(self, double gradient_multiplier, double hessian_multiplier):
        """Return six integer sums: three statistics, each for the gradients and then for the hessians.

        The statistics are floor(|value| * multiplier), which must be at most 2^MAGNITUDE_BITS; the
        biased float32 exponent; and value != 0.
        """
        self.run_operation(TOTALS, gradient_multiplier, hessian_multiplier, NULL)
        cdef int64_t[6] totals = [0, 0, 0, 0, 0, 0]
        cdef int thread, i
        for thread in range(self.thread_pool.n_threads):
            for i in range(RESULTS_PER_THREAD):
                totals[i // N_LANES * 2 + i % 2] += self.results[thread * RESULTS_PER_THREAD + i]
        return totals

    def quantize(
        self, double gradient_multiplier, double hessian_multiplier, bint is_wide, int64_t[:, ::1] out
    ):
        """Convert the gradient pairs to fixed point.

        Parameters
        ----------
        gradient_multiplier, hessian_multiplier : float
            The reciprocals of the quantization scales.
        is_wide : bool
            True to write two channels per output, False to write one packed channel.
        out : ndarray of int64, shape (n_channels, n_rows)
            A trailing count channel is not modified. If packed, it may alias the gradient pairs.
        """
        cdef QuantizerOperation operation = QUANTIZE_WIDE if is_wide else QUANTIZE_PACKED
        if out.shape[1]:
            self.run_operation(operation, gradient_multiplier, hessian_multiplier, &out[0, 0])

    cdef void run_operation(
        self, QuantizerOperation operation, double gradient_multiplier, double hessian_multiplier,
        int64_t* out,
    ) noexcept:
        cdef QuantizerTask task
        cdef Py_ssize_t output, n_rows = self.gradient_pairs.shape[1]
        cdef Py_ssize_t n_tasks = (n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK
        cdef Py_ssize_t channels_per_output = 2 if operation == QUANTIZE_WIDE else 1
        memset(self.results, 0, self.thread_pool.n_threads * RESULTS_PER_THREAD * sizeof(int64_t))
        if n_rows == 0:
            return
        task.operation = operation
        task.n_rows = n_rows
        task.results = self.results
        task.multipliers[0] = gradient_multiplier
        task.multipliers[1] = hessian_multiplier
        with nogil:
            for output in range(self.gradient_pairs.shape[0]):
                task.gradient_pairs = &self.gradient_pairs[output, 0, 0]
                task.quantized_gradients = out + output * channels_per_output * n_rows
                self.thread_pool.parallel_for(n_tasks, run_quantizer_task, &task)
