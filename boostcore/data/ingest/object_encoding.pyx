"""Convert a list of Python objects to an array in one pass."""

import numpy as np

from cpython.dict cimport PyDict_GetItemWithError
from cpython.float cimport PyFloat_AsDouble
from cpython.ref cimport PyObject
from libc.math cimport NAN

cdef object float64 = np.float64
cdef object float32 = np.float32


def convert_floats(list values):
    """Return a float64 array with NaN for None, or None if a value is neither a float nor None."""
    cdef double[::1] out
    cdef Py_ssize_t row
    if values and not is_float_or_none(values[0]):
        return None
    out = numbers = np.empty(len(values))
    for row, value in enumerate(values):
        if not is_float_or_none(value):
            return None
        out[row] = NAN if value is None else PyFloat_AsDouble(value)
    return numbers


cdef inline bint is_float_or_none(value) noexcept:
    return type(value) is float or value is None or type(value) is float64 or type(value) is float32


def encode_objects(list values):
    """Return the index of each value among the distinct values, and those in order of first appearance.

    Raises TypeError if a value is not hashable.
    """
    cdef dict code_by_value = {}
    cdef PyObject* code
    cdef Py_ssize_t row
    codes = np.empty(len(values), np.intp)
    cdef Py_ssize_t[::1] out = codes
    for row, value in enumerate(values):
        code = PyDict_GetItemWithError(code_by_value, value)
        if code != NULL:
            out[row] = <object>code
        else:
            out[row] = len(code_by_value)
            code_by_value[value] = out[row]
    return codes, list(code_by_value)
