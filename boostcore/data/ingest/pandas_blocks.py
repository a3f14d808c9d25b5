"""Reads a pandas dataframe through its blocks, the arrays that hold its columns.

The public interface builds a Series for each column, which takes longer than predicting a row. This is the
only module that uses private attributes of pandas.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

MAX_COPIED_ROWS = 256


def get_column_names(frame: Any) -> list[str]:
    return list(map(str, np.asarray(frame.columns, object).tolist()))


def get_column_reader(frame: Any) -> Callable[[int], Any]:
    """Return a function from a column index to the column's NumPy or extension array."""
    return frame._get_column_array


def get_matrix(frame: Any) -> np.ndarray | None:
    """Return a view of a numeric frame of one dtype, a copy of a small one of several, or else None."""
    dtypes = [block.dtype for block in frame._mgr.blocks]
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    if len(dtypes) == 1:
        return frame.to_numpy()
    return frame.to_numpy(np.float64) if len(frame) <= MAX_COPIED_ROWS else None


def read_single_record(frame: Any) -> dict[str, Any] | None:
    """Return the values by column name, or None unless `frame` is a dataframe of one row and unique names."""
    if not hasattr(frame, "_get_column_array") or len(frame) != 1:
        return None
    names = get_column_names(frame)
    record = dict.fromkeys(names)
    for block in frame._mgr.blocks:
        array = block.values
        if array.ndim == 1:
            values = [array[0]]
        else:
            values = array[:, 0].tolist() if isinstance(array, np.ndarray) else list(array[:, 0])
        for index, value in zip(block.mgr_locs.as_array.tolist(), values, strict=True):
            record[names[index]] = value
    return record if len(record) == len(names) else None
