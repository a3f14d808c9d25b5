"""Validation shared by the model's dataclasses, whose fields may come from an untrusted file."""

from typing import Any

import numpy as np


def check_condition(condition: Any, message: str) -> None:
    """Raise ValueError(message) unless `condition`, a bool or every element of an array, is true."""
    if not np.all(condition):
        raise ValueError(message)


def freeze_array(instance: Any, name: str, dtype: type, ndim: int = 1) -> None:
    """Replace the field `name` of a frozen dataclass with a contiguous, aligned, read-only array.

    Raises ValueError if the field does not have `ndim` dimensions or cannot be cast to `dtype` losslessly.
    """
    original = np.asarray(getattr(instance, name))
    requirement = f"{type(instance).__name__}.{name} must be a {ndim}-D array of {np.dtype(dtype)}"
    allowed_kinds = "biuf" if np.dtype(dtype).kind == "f" or original.size == 0 else "biu"
    if original.ndim != ndim or original.dtype.kind not in allowed_kinds:
        raise ValueError(f"{requirement}; got a {original.ndim}-D array of {original.dtype}.")
    # A writable array is copied, because the caller could modify it after validation.
    converted: np.ndarray = np.array(original, dtype, order="C", copy=original.flags.writeable or None)
    array: np.ndarray = np.require(converted, None, "A")
    if array.dtype != original.dtype and not np.array_equal(array, original, equal_nan=True):
        raise ValueError(f"{requirement}; got {original.dtype} values that the cast would change.")
    array.flags.writeable = False
    object.__setattr__(instance, name, array)
