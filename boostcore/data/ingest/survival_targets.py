"""Validate survival times and events. `n_rows` and `rows` are as in targets.py."""

from typing import Any

import numpy as np

from boostcore.data.ingest.column_chunk import ColumnChunk
from boostcore.data.ingest.scalars import (
    NANOSECONDS_PER_SECOND,
    get_column_type,
    split_time,
    split_times,
)
from boostcore.data.ingest.sources import create_input_adapter, is_sequence
from boostcore.data.ingest.targets import check_rows, read_chunks, read_numbers, to_numbers


def read_survival(
    y: Any, n_rows: int | None = None, rows: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Validate a survival target, and split it into times and event indicators.

    Parameters
    ----------
    y : table of shape (n_rows, 2), or pair of array-likes of shape (n_rows,)
        The time and then the event, unless the first column is named "event" or is the only bool column.
        A time is a number, or a duration, which is converted to seconds.
    n_rows : int, optional
        The required length of `y`.
    rows : ndarray of int or bool, optional
        The rows to select.

    Returns
    -------
    time : ndarray of float64, shape (n_selected,)
    event : ndarray of bool, shape (n_selected,)
        False if the time is censored.
    """
    is_pair = isinstance(y, tuple | list) and len(y) == 2 and all(map(is_sequence, y))
    if is_pair and (isinstance(y, tuple) or len(y[0]) != 2):
        y = {"0": y[0], "1": y[1]}
    chunks = read_chunks(y, "y", n_rows, rows, single_column=False)
    if len(chunks) != 2:
        raise ValueError(f"y must have two columns, time and event; got {len(chunks)}.")
    is_bool = [chunk.values.dtype == bool for chunk in chunks]
    names = [name.lower() for name in create_input_adapter(y).names or [""]]
    if is_bool == [True, False] or names[0] == "event":
        chunks.reverse()
    if {"censored", "is_censored"} & set(names):
        raise ValueError(
            'A column of y is named "censored", but 1 or True must mean that the event was observed. '
            'Rename it to "event", and negate it if it marks censoring.'
        )
    chunks[0] = _convert_durations(chunks[0], "y")
    time, event = (np.require(to_numbers(chunk, "y"), np.float64, ["C", "A"]) for chunk in chunks)
    check_rows(~np.isfinite(time), rows, "The time in y contains NaN or infinity")
    check_rows(time < 0, rows, "The time in y is negative")
    check_rows(
        (event != 0) & (event != 1), rows, "The event in y must be 1 or True, or 0 or False if censored"
    )
    return time, event == 1


def read_times(times: Any, name: str) -> np.ndarray:
    """Convert one or several numbers or durations to float64, shape (n_times,), with durations in seconds."""
    (chunk,) = read_chunks(times if is_sequence(times) else [times], name, None, None)
    return read_numbers(to_numbers(_convert_durations(chunk, name), name), name)


def _convert_durations(chunk: ColumnChunk, name: str) -> ColumnChunk:
    """Return a chunk of durations as seconds, and any other chunk unchanged."""
    if chunk.categories is None:
        if chunk.values.dtype.kind != "m":
            return chunk
        seconds, nanoseconds = split_times(chunk.values)
        values = np.where(np.isnat(chunk.values), np.nan, seconds + nanoseconds / NANOSECONDS_PER_SECOND)
        return ColumnChunk(values, chunk.missing_mask)
    categories = chunk.get_category_list()
    kinds = [get_column_type(value, name) for value in categories]
    if set(kinds) - {None} != {"duration"}:
        return chunk
    pairs = [
        split_time(value) if kind else (np.nan, 0) for value, kind in zip(categories, kinds, strict=True)
    ]
    seconds, nanoseconds = np.array([*pairs, (np.nan, 0)]).T
    return ColumnChunk((seconds + nanoseconds / NANOSECONDS_PER_SECOND)[chunk.values])
