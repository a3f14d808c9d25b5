"""Single-row prediction in one compiled call. It holds the GIL: releasing it costs more than the work."""

import numpy as np

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy, strcmp

from boostcore.inference.block_view cimport DenseRows
from boostcore.inference.traversal_engine cimport TraversalEngine
from boostcore.model.link_kernels cimport LinkCode, apply_link

cdef object ndarray = np.ndarray
cdef object empty = np.empty


cdef class RowPredictor:
    """Traverses the trees and applies the link.

    Predictions have shape (1, n_outputs). With `has_complement` they are (1 - p, p), of shape (1, 2).
    """

    cdef TraversalEngine engine
    cdef const double[::1] base_score
    cdef LinkCode link
    cdef bint has_complement
    cdef tuple shape

    def __init__(self, TraversalEngine engine not None, base_score, LinkCode link, bint has_complement):
        if len(base_score) != engine.n_outputs:
            raise ValueError(
                f"base_score must have {engine.n_outputs} value(s), one per output; got {len(base_score)}."
            )
        self.engine = engine
        self.base_score = base_score
        self.link = link
        self.has_complement = has_complement
        self.shape = (1, engine.n_outputs + has_complement)

    def predict_array(self, X):
        """Predict for a native, aligned float32 or float64 array of shape (1, n_features), or return None."""
        cdef Py_buffer view
        cdef DenseRows row
        if type(X) is not ndarray:
            return None
        try:
            PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
        except ValueError:  # datetime64 has no buffer format
            return None
        try:
            if view.ndim != 2 or view.shape[0] != 1 or view.shape[1] != self.engine.forest.n_features:
                return None
            if strcmp(view.format, "f") and strcmp(view.format, "d"):
                return None
            row = DenseRows(<const char*>view.buf, 0, view.strides[1], view.itemsize == 8)
            return self.predict_row(&row)
        finally:
            PyBuffer_Release(&view)

    def predict_float_record(self, dict record not None, tuple names not None):
        """Predict for a dict that has a float for every key in `names`, or return None."""
        cdef list row = []
        for name in names:
            value = record.get(name)
            if not isinstance(value, float):
                return None
            row.append(value)
        return self.predict_list(row)

    cpdef predict_list(self, list row):
        """Predict for a list of n_features numbers."""
        cdef Py_ssize_t feature, n_features = self.engine.forest.n_features
        if len(row) != n_features:
            raise ValueError(f"The forest reads {n_features} columns, but the row has {len(row)}.")
        cdef double* values = <double*>PyMem_Malloc(n_features * sizeof(double))
        cdef DenseRows dense_row = DenseRows(<const char*>values, 0, sizeof(double), True)
        if values == NULL:
            raise MemoryError
        try:
            for feature in range(n_features):
                values[feature] = row[feature]
            return self.predict_row(&dense_row)
        finally:
            PyMem_Free(values)

    cdef object predict_row(self, const DenseRows* row):
        cdef Py_buffer view
        out = empty(self.shape)
        PyObject_GetBuffer(out, &view, PyBUF_WRITABLE)
        cdef double* scores = <double*>view.buf + self.has_complement
        memcpy(scores, &self.base_score[0], self.engine.n_outputs * sizeof(double))
        self.engine.add_row_scores(row, scores)
        apply_link(self.link, scores, 1, self.engine.n_outputs)
        if self.has_complement:
            (<double*>view.buf)[0] = 1 - scores[0]
        PyBuffer_Release(&view)
        return out
