"""Allocation of cache-line-aligned and memory-mapped arrays. NumPy requests huge pages for large arrays."""

import math
import mmap
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes

# Takes a shape and a dtype, and returns an array of zeros with the guarantees of `allocate_aligned_zeros`.
Allocator = Callable[[tuple[int, ...], Any], np.ndarray]


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Allocate an array of zeros that is aligned to a cache line.

    Parameters
    ----------
    shape : tuple of int
    dtype : data-type

    Returns
    -------
    ndarray
        C-contiguous, and followed by CACHE_LINE bytes of padding, so that a SIMD load may overrun its end.
    """
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + 2 * CACHE_LINE, np.uint8)
    return _slice_aligned(buffer, n_bytes).view(dtype).reshape(shape)


def allocate_aligned_bytes(n_bytes: int) -> np.ndarray:
    """Allocate an uninitialized uint8 array of shape (n_bytes,) that is aligned to a cache line."""
    return _slice_aligned(np.empty(n_bytes + CACHE_LINE, np.uint8), n_bytes)


def _slice_aligned(buffer: np.ndarray, n_bytes: int) -> np.ndarray:
    return buffer[-buffer.ctypes.data % CACHE_LINE :][:n_bytes]


def allocate_mapped_zeros(directory: Path, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Allocate an array of zeros in an unnamed memory-mapped file, which is deleted with the array.

    Parameters
    ----------
    directory : Path
        The directory in which the file is created.
    shape : tuple of int
    dtype : data-type

    Returns
    -------
    ndarray
        Aligned and padded as by `allocate_aligned_zeros`.
    """
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE
    with tempfile.TemporaryFile(dir=directory) as file:
        file.truncate(n_bytes)
        if hasattr(os, "posix_fallocate"):  # a full disk raises OSError now instead of SIGBUS later
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.frombuffer(mmap.mmap(file.fileno(), n_bytes), dtype, math.prod(shape)).reshape(shape)


def grow_array(array: np.ndarray, length: int) -> np.ndarray:
    """Copy `array` to the start of a longer array.

    Parameters
    ----------
    array : ndarray of shape (n_rows, ...)
    length : int
        The new size of the first axis, at least n_rows.

    Returns
    -------
    ndarray of shape (length, ...)
        The added rows are uninitialized, and use no physical memory until they are written.
    """
    grown_array = np.empty((length, *array.shape[1:]), array.dtype)
    grown_array[: len(array)] = array
    return grown_array
