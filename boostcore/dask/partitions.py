"""Aligns and persists the partitions of Dask collections, and assigns them to workers."""

import bisect
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future, futures_of

from boostcore.cluster.row_exchange import slice_rows
from boostcore.dask.futures import wait_for_future
from boostcore.data.ingest.sources import is_sparse

ALIGNMENT_HINT = "Select both from one dataframe, or give them the same partitions."

Collections = Mapping[str, Any]  # by argument name: X first, then y and the other per-row arguments
WorkerPartitions = dict[str, list[Any]]  # by argument name: the partitions of one worker, in row order


@dataclass(frozen=True)
class PartitionedData:
    """The persisted partitions of X and of its per-row arguments, by argument name."""

    futures: dict[str, list[Future]]
    empty_partitions: dict[str, Any]  # zero-row placeholders, for a worker that is assigned no partition

    @property
    def n_partitions(self) -> int:
        return len(self.futures["X"])

    def select_partitions(self, indices: range) -> WorkerPartitions:
        return {
            name: futures[indices.start : indices.stop] or [self.empty_partitions[name]]
            for name, futures in self.futures.items()
        }

    def close(self) -> None:
        """Release the partitions now. A stored traceback would otherwise keep them, and their tasks."""
        for future in itertools.chain(*self.futures.values()):
            future.release()


def align_collections(collections: Collections, *, will_persist: bool = False) -> dict[str, Any]:
    """Rechunk arrays so that a partition has all columns and, if the sizes are known, the rows of X's.

    With `will_persist`, arrays of unknown length are left for `persist_collections` to align.
    """
    aligned = {}
    for name, values in collections.items():
        if not (dask.is_dask_collection(values) and hasattr(values, "to_delayed")):
            raise TypeError(f"{name} must be a Dask array, dataframe or series; got {type(values).__name__}.")
        if name == "X" and values.ndim != 2:
            raise ValueError(f"X must be 2-dimensional; got {values.ndim} dimension(s).")
        aligned[name] = _rechunk_array(values, collections["X"]) if isinstance(values, da.Array) else values
    X = aligned["X"]
    for name, values in aligned.items():
        is_deferred = will_persist and (_has_unknown_length(X) or _has_unknown_length(values))
        if values.npartitions != X.npartitions and not is_deferred:
            raise ValueError(
                f"X has {X.npartitions} partitions and {name} has {values.npartitions}. {ALIGNMENT_HINT}"
            )
    return aligned


def split_evenly(n_partitions: int, n_workers: int) -> list[range]:
    """Split the partition indices into `n_workers` contiguous ranges, of which some may be empty."""
    offsets = [(n_partitions * rank + n_workers - 1) // n_workers for rank in range(n_workers + 1)]
    return [range(start, stop) for start, stop in itertools.pairwise(offsets)]


def persist_collections(client: Client, collections: Collections, workers: Sequence[str]) -> PartitionedData:
    """Compute the collections in one graph, so that all use the same result of a shuffle, and wait."""
    annotations: dict[str, Any] = {}
    if not futures_of(collections["X"]):
        # The restriction is not strict: after its worker died, a strict one would block every later use
        # of the partition.
        annotations = {
            "workers": _create_worker_annotation(collections, workers),
            "allow_other_workers": True,
        }
    with dask.annotate(**annotations), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dask annotations")  # the scheduler does apply these annotations
        persisted = client.persist(list(collections.values()))
    futures = {
        name: sorted(futures_of(values), key=lambda future: future.key[1:])
        for name, values in zip(collections, persisted, strict=True)
    }
    try:
        for future in itertools.chain(*futures.values()):
            wait_for_future(client, future, workers)
        for name, partitions in futures.items():
            # Dask fuses the Parquet partitions of each array by a factor that depends on its columns.
            if len(partitions) != len(futures["X"]):
                futures[name] = _repartition_like(client, name, partitions, futures["X"], workers)
    except BaseException:
        # A stored traceback references the futures, which would keep their tasks running.
        for future in itertools.chain(*futures.values()):
            future.release()
        raise
    empty_partitions = {name: _create_empty_partition(values) for name, values in collections.items()}
    return PartitionedData(futures, empty_partitions)


def assign_partitions(client: Client, data: PartitionedData, workers: Sequence[str]) -> dict[str, range]:
    """Return a contiguous range of partitions for each participating worker, in rank order.

    If every worker already stores one contiguous range, no partition is moved. Otherwise the ranges are
    even, and each goes to the unassigned worker that stores the most partitions of it.
    """
    workers_by_key = client.who_has(data.futures["X"])
    locations = [min(workers_by_key.get(future.key) or [""]) for future in data.futures["X"]]
    range_locations = [worker for worker, _ in itertools.groupby(locations)]
    range_by_worker = {}
    if sorted(range_locations) == sorted(workers):
        for worker in range_locations:
            start = locations.index(worker)
            range_by_worker[worker] = range(start, start + locations.count(worker))
        return range_by_worker
    unassigned_workers = list(workers)
    for indices in split_evenly(data.n_partitions, len(workers)):
        if indices:
            worker = max(unassigned_workers, key=locations[indices.start : indices.stop].count)
            range_by_worker[worker] = indices
            unassigned_workers.remove(worker)
    return range_by_worker


def concatenate_rows(parts: list[Any]) -> Any:
    """Concatenate arrays, sparse matrices, series or dataframes along the first axis."""
    parts = [part for part in parts if part.shape[0]] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        is_masked = any(map(np.ma.isMaskedArray, parts))
        return np.ma.concatenate(parts) if is_masked else np.concatenate(parts)
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.vstack(parts, format="csr")
    from dask.dataframe.dispatch import concat

    return concat(parts, ignore_index=True)


def _repartition_like(
    client: Client, name: str, partitions: list[Future], X_partitions: list[Future], workers: Sequence[str]
) -> list[Future]:
    """Return the rows of `partitions` in partitions of the same lengths as `X_partitions`."""
    offsets = _get_row_offsets(client, partitions, workers)
    X_offsets = _get_row_offsets(client, X_partitions, workers)
    if offsets[-1] != X_offsets[-1]:
        raise ValueError(f"X has {X_offsets[-1]} rows and {name} has {offsets[-1]}. {ALIGNMENT_HINT}")
    aligned = []
    for start, stop in itertools.pairwise(X_offsets):
        first = bisect.bisect_right(offsets, start, hi=len(partitions)) - 1
        last = bisect.bisect_left(offsets, stop, lo=first + 1)
        rows = slice(start - offsets[first], stop - offsets[first])
        aligned.append(client.submit(_select_rows, partitions[first:last], rows))
    for future in aligned:
        wait_for_future(client, future, workers)
    return aligned


def _get_row_offsets(client: Client, partitions: list[Future], workers: Sequence[str]) -> list[int]:
    """Return the index of each partition's first row, followed by the total row count."""
    shapes = client.map(np.shape, partitions)
    for future in shapes:
        wait_for_future(client, future, workers)
    return [0, *itertools.accumulate(shape[0] for shape in client.gather(shapes))]


def _select_rows(parts: list[Any], rows: slice) -> Any:
    return slice_rows(concatenate_rows(parts), rows)


def _has_unknown_length(values: Any) -> bool:
    return isinstance(values, da.Array) and bool(np.isnan(values.shape[0]))


def _rechunk_array(array: da.Array, X: Any) -> da.Array:
    chunks: dict[int, Any] = {axis: -1 for axis in range(1, array.ndim) if array.numblocks[axis] > 1}
    if isinstance(X, da.Array) and array.shape[0] == X.shape[0]:  # False for an unknown length, which is NaN
        chunks[0] = X.chunks[0]
    return array.rechunk(chunks) if chunks else array


def _create_worker_annotation(collections: Collections, workers: Sequence[str]) -> Callable[[Any], list[str]]:
    """Return a function from a task key to the worker that will train on the task's partition."""
    ranges = split_evenly(_count_optimized_partitions(collections), len(workers))
    preferred_workers = {
        index: [worker] for worker, indices in zip(workers, ranges, strict=True) for index in indices
    }
    return lambda key: preferred_workers.get(key[1], []) if isinstance(key, tuple) and key[1:] else []


def _count_optimized_partitions(collections: Collections) -> int:
    """Count partitions after graph optimization, which fuses Parquet partitions under a column projection."""
    frames = [values for values in collections.values() if not isinstance(values, da.Array)]
    if not frames:
        return collections["X"].npartitions
    return len(dask.base.collections_to_expr(frames).optimize().__dask_keys__()[0])


def _create_empty_partition(values: Any) -> Any:
    return np.empty((0, *values.shape[1:]), values.dtype) if isinstance(values, da.Array) else values._meta
