"""Encode the groups and the query ids of the rows. `n_rows` and `rows` are as in targets.py."""

from typing import Any

import numpy as np

from boostcore.data.ingest.class_targets import check_no_missing_labels, find_label_indices
from boostcore.data.ingest.scalars import (
    sort_labels,
    to_label,
)
from boostcore.data.ingest.targets import read_chunks
from boostcore.runtime.collective import SINGLE_PROCESS, Collective


def read_groups(
    qid: Any,
    n_rows: int,
    name: str = "qid",
    rows: np.ndarray | None = None,
    collective: Collective = SINGLE_PROCESS,
) -> np.ndarray:
    """Encode group labels as consecutive integers from 0, in the sort order of the labels of all workers.

    Parameters
    ----------
    qid : array-like of shape (n_rows,)
    n_rows : int
        The required length of `qid`.
    name : str
        The name of the input in error messages.
    rows : ndarray of int or bool, optional
        The rows to select.
    collective : Collective
        The workers that hold the rows. A group may span several of them.

    Returns
    -------
    ndarray of int64, shape (n_selected,)
    """
    labels, codes = _encode_groups(qid, n_rows, name, rows)
    if collective.world_size == 1:
        return codes
    labels_by_worker = collective.allgather(labels)
    arrays = [worker_labels for worker_labels in labels_by_worker if len(worker_labels)] or [labels]
    if len({array.dtype.kind for array in arrays}) > 1:  # a common dtype could round large integers
        arrays = [np.fromiter(array, object, len(array)) for array in arrays]
    all_labels = np.concatenate(arrays)
    label_offset = sum(map(len, labels_by_worker[: collective.rank]))
    return read_groups(all_labels, len(all_labels), name)[label_offset + codes]


def _encode_groups(
    qid: Any, n_rows: int, name: str, rows: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels of the local rows, and the int64 index in them of each row."""
    (chunk,) = read_chunks(qid, name, n_rows, rows)
    if chunk.categories is None and len(chunk.get_non_missing_values()) == len(chunk.values):
        distinct, codes = np.unique(chunk.values, return_inverse=True)
        return distinct, codes.astype(np.int64, copy=False)
    encoded = chunk.to_categorical()
    check_no_missing_labels(encoded, rows, name)
    labels = sort_labels({to_label(value, name) for value in encoded.get_used_categories()})
    return np.array(labels, object), find_label_indices(encoded, labels, name).astype(np.int64, copy=False)


def read_queries(qid: Any, n_rows: int, rows: np.ndarray | None, collective: Collective) -> np.ndarray:
    """Encode query ids with the codes that `read_groups` would give for the rows of all workers.

    Parameters
    ----------
    qid : array-like of shape (n_rows,)
        The local query ids. Raises ValueError if a query has rows on several workers.
    n_rows : int
        The required length of `qid`.
    rows : ndarray of int, or None
        The rows to select.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    ndarray of int64, shape (n_selected,)
    """
    codes = read_groups(qid, n_rows, "qid", rows, collective)
    if collective.world_size > 1:
        local_codes, first_rows = np.unique(codes, return_index=True)
        is_split = np.bincount(collective.concatenate(local_codes))[local_codes] > 1
        split_rows = first_rows[is_split][:1]
        split_ids, _ = _encode_groups(qid, n_rows, "qid", split_rows if rows is None else rows[split_rows])
        for ids in collective.allgather(split_ids):
            if len(ids):
                raise ValueError(f"The query {ids[0]} has rows on several workers. Sort the rows by qid.")
    return codes
