"""Moves the rows of a ranking query that spans several workers to one of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from boostcore.cluster.arrow_ipc import deserialize_table, serialize_table
from boostcore.data.ingest.column_chunk import get_library_name
from boostcore.data.ingest.group_labels import read_groups
from boostcore.runtime.collective import Collective


def merge_split_queries(
    local_data: dict[str, Any], qid: Any, collective: Collective, concatenate_rows: Callable[[list[Any]], Any]
) -> dict[str, Any]:
    """Move all consecutive rows of a query to the worker that has the first of them.

    Parameters
    ----------
    local_data : dict
        Arrays, sparse matrices, pandas objects or Arrow tables, each with the worker's n_rows rows.
    qid : array-like of shape (n_rows,)
    collective : Collective
    concatenate_rows : callable
        Concatenates a list of values of one of those types along the first axis.

    Returns
    -------
    dict
        With the keys of `local_data`.
    """
    codes = read_groups(qid, len(qid), collective=collective)
    last_codes = collective.allgather(codes[-1:].tolist())  # an empty list for a worker without rows
    preceding_codes = [code for worker_codes in last_codes[: collective.rank] for code in worker_codes]
    # The prefix is the leading rows that continue the last query of a lower rank.
    prefix_length = 0
    if preceding_codes:
        prefix_length = int(np.argmin(np.append(codes == preceding_codes[-1], False)))
    starts_query = prefix_length < len(codes)
    local_prefix = {
        name: _encode_rows(slice_rows(values, slice(prefix_length)))
        for name, values in local_data.items()
        if prefix_length
    }
    prefixes = collective.allgather((local_prefix, starts_query))
    segments = {name: [slice_rows(values, slice(prefix_length, None))] for name, values in local_data.items()}
    for prefix, peer_starts_query in prefixes[collective.rank + 1 :] if starts_query else ():
        for name, encoded_rows in prefix.items():
            segments[name].append(_decode_rows(encoded_rows, like=local_data[name]))
        if peer_starts_query:
            break
    return {name: concatenate_rows(parts) for name, parts in segments.items()}


def slice_rows(values: Any, rows: slice) -> Any:
    """Slice an array, sparse matrix, series, dataframe or Arrow table along the first axis."""
    return getattr(values, "iloc", values)[rows]


def _encode_rows(values: Any) -> Any:
    """Return `values` as a type that a collective can send."""
    library = get_library_name(values)
    if library == "pandas":
        import pyarrow

        frame = values.to_frame() if values.ndim == 1 else values
        frame = frame.set_axis(list(map(str, range(frame.shape[1]))), axis=1)
        values = pyarrow.Table.from_pandas(frame, preserve_index=False)
    return serialize_table(values).to_pybytes() if library else values


def _decode_rows(encoded_rows: Any, like: Any) -> Any:
    """Invert `_encode_rows` for rows with the type and the columns of `like`."""
    library = get_library_name(like)
    if library != "pandas":
        return deserialize_table(encoded_rows) if library else encoded_rows
    frame = deserialize_table(encoded_rows).to_pandas(integer_object_nulls=True)
    return frame.iloc[:, 0].rename(like.name) if like.ndim == 1 else frame.set_axis(like.columns, axis=1)
