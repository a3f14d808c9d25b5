"""The Python interface to the counter-based random numbers of random.pxd."""

import zlib

import numpy as np


def derive_key(uint64_t key, *stream_labels):
    """Derive the key of an independent random stream.

    Parameters
    ----------
    key : int
        A seed or a parent key, in [0, 2**64).
    *stream_labels : str or non-negative int
        Identify the stream. They are hashed in order, so changing a label changes the fitted models.

    Returns
    -------
    int
        A key in [0, 2**64).
    """
    for label in stream_labels:
        key = splitmix64(key, zlib.crc32(label.encode()) if isinstance(label, str) else label)
    return key


def draw_row_uniforms(uint64_t key, uint64_t row_offset, Py_ssize_t n_rows):
    """Draw one uniform number per row. Each depends only on `key` and the global row index.

    Parameters
    ----------
    key : int
        The key of the random stream.
    row_offset : int
        The global index of the first row.
    n_rows : int
        The number of consecutive rows.

    Returns
    -------
    ndarray of float32, shape (n_rows,)
        Values in [0, 1).
    """
    uniforms = np.empty(n_rows, np.float32)
    cdef float[::1] out = uniforms
    cdef Py_ssize_t row
    with nogil:
        for row in range(n_rows):
            out[row] = draw_row_uniform(key, row_offset + row)
    return uniforms
