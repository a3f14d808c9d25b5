"""A view of a dense or CSR block for the engines, validated so that no engine can read out of bounds."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer


cdef class BlockView:
    def __init__(self, block, Py_ssize_t n_features):
        self.n_rows, n_columns = block.shape
        if n_columns != n_features:
            raise ValueError(f"The forest reads {n_features} columns, but the table has {n_columns}.")
        if block.dtype != np.float32 and block.dtype != np.float64:
            raise TypeError(f"block must have dtype float32 or float64; got {block.dtype}.")
        self.is_sparse = not isinstance(block, np.ndarray)
        if self.is_sparse:
            self.initialize_sparse(block)
        else:
            self.initialize_dense(block)

    cdef int initialize_dense(self, block) except -1:
        cdef Py_buffer view
        PyObject_GetBuffer(block, &view, PyBUF_STRIDES)
        self.dense_array = block
        self.dense = DenseRows(<const char*>view.buf, view.strides[0], view.strides[1], view.itemsize == 8)
        PyBuffer_Release(&view)
        return 0

    cdef int initialize_sparse(self, block) except -1:
        cdef size_t n_columns = block.shape[1]
        cdef Py_ssize_t index
        self.row_offsets = np.ascontiguousarray(block.indptr, np.int64)
        self.column_indices = np.ascontiguousarray(block.indices, np.int64)
        self.values = np.ascontiguousarray(block.data, np.float64)
        cdef size_t n_values = min(self.column_indices.shape[0], self.values.shape[0])
        cdef bint is_valid = self.row_offsets.shape[0] == self.n_rows + 1
        for index in range(self.row_offsets.shape[0]):
            is_valid &= <size_t>self.row_offsets[index] <= n_values
        for index in range(self.column_indices.shape[0]):
            is_valid &= <size_t>self.column_indices[index] < n_columns
        if not is_valid:
            raise ValueError(
                f"The sparse matrix is malformed: indptr or indices is out of range for shape {block.shape} "
                f"with {n_values} stored value(s)."
            )
        return 0

    cdef DenseRows scatter_row(self, Py_ssize_t row, double* row_buffer) noexcept nogil:
        """Write a CSR row into `row_buffer`, which has n_features zeros, and return a view of it."""
        cdef Py_ssize_t entry
        for entry in range(self.row_offsets[row], self.row_offsets[row + 1]):
            row_buffer[self.column_indices[entry]] = self.values[entry]
        return DenseRows(<const char*>row_buffer, 0, sizeof(double), True)

    cdef void clear_row(self, Py_ssize_t row, double* row_buffer) noexcept nogil:
        """Restore the zeros of `row_buffer` after `scatter_row`."""
        cdef Py_ssize_t entry
        for entry in range(self.row_offsets[row], self.row_offsets[row + 1]):
            row_buffer[self.column_indices[entry]] = 0

    cdef int check_output_shape(self, double[:, ::1] out, Py_ssize_t n_outputs) except -1:
        if out.shape[0] != self.n_rows or out.shape[1] != n_outputs:
            raise ValueError(
                f"out must have shape {(self.n_rows, n_outputs)}; got {(out.shape[0], out.shape[1])}."
            )
        return 0
