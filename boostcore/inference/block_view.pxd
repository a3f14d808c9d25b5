from libc.stdint cimport int64_t

cdef struct DenseRows:
    const char* values
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride  # in bytes
    bint is_double


cdef class BlockView:
    cdef Py_ssize_t n_rows
    cdef bint is_sparse
    cdef DenseRows dense
    cdef object dense_array  # keeps the memory of `dense` alive
    cdef const int64_t[::1] row_offsets  # this and the next two are the CSR arrays of a sparse block
    cdef const int64_t[::1] column_indices
    cdef const double[::1] values

    cdef int initialize_dense(self, block) except -1
    cdef int initialize_sparse(self, block) except -1
    cdef int check_output_shape(self, double[:, ::1] out, Py_ssize_t n_outputs) except -1
    cdef DenseRows scatter_row(self, Py_ssize_t row, double* row_buffer) noexcept nogil
    cdef void clear_row(self, Py_ssize_t row, double* row_buffer) noexcept nogil


cdef inline double load_value(const char* address, bint is_double) noexcept nogil:
    if is_double:
        return (<const double*>address)[0]
    return (<const float*>address)[0]


cdef inline DenseRows skip_rows(const DenseRows* rows, Py_ssize_t n_rows) noexcept nogil:
    """Return a view that starts `n_rows` rows later."""
    cdef DenseRows remaining = rows[0]
    remaining.values += n_rows * rows.row_stride
    return remaining
