"""The training task of a Dask worker, and its channel to the client."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dask
import numpy as np
from dask.utils import parse_timedelta
from distributed import Worker, get_worker, secede
from distributed.comm import get_address_host, parse_address
from distributed.core import Status
from distributed.utils import sync

from boostcore.cluster.connection import TlsContexts
from boostcore.cluster.protocol import AttemptConfig
from boostcore.cluster.row_exchange import merge_split_queries
from boostcore.cluster.socket_collective import PeerAbortedError
from boostcore.cluster.worker import Worker as ClusterWorker
from boostcore.dask.futures import get_poll_interval
from boostcore.dask.partitions import ALIGNMENT_HINT, WorkerPartitions, concatenate_rows
from boostcore.data.ingest.sources import stack_arrays
from boostcore.runtime.collective import Collective
from boostcore.training.fit_inputs import FitInputs

TRAINING_TICK_INTERVAL_MS = 500


class QueueLink:
    """A DriverLink through two queues on the scheduler, because a worker may be unable to reach the client.

    It calls the scheduler directly: a `distributed.Queue` would start a new default client in the worker.
    """

    def __init__(self, worker: Worker, report_queue: str, command_queue: str) -> None:
        self._worker = worker
        self._task = worker.state.tasks[worker.get_current_task()]
        self._report_queue = report_queue
        self._command_queue = command_queue

    def send(self, message: bytes) -> None:
        self._call_scheduler(self._worker.scheduler.queue_put, name=self._report_queue, data=message)

    def receive(self) -> bytes:
        start_time = time.monotonic()
        get_records = self._worker.scheduler.queue_get
        while not (records := self._call_scheduler(get_records, name=self._command_queue, batch=True)):
            time.sleep(get_poll_interval(start_time))
        return records[0]["value"]

    def _call_scheduler(self, method: Callable[..., Any], **arguments: Any) -> Any:
        if _is_closing(self._worker) or self._task.state not in ("executing", "long-running"):
            raise PeerAbortedError("its task was cancelled")
        try:
            return sync(self._worker.loop, method, **arguments)
        except (OSError, KeyError, RuntimeError) as error:  # the client has deleted the queue, for KeyError
            raise PeerAbortedError(f"a call to the scheduler failed: {error!r}") from error


def train_on_worker(
    config: AttemptConfig,
    rank: int,
    world_size: int,
    queue_names: tuple[str, str],
    datasets: list[WorkerPartitions],
) -> None:
    """Run one rank of an attempt. `datasets` has the training set, followed by the evaluation sets."""
    dask_worker = get_worker()
    link = QueueLink(dask_worker, *queue_names)
    secede()  # prevents a deadlock in which two fits each occupy a thread that the other needs
    scheme, _ = parse_address(dask_worker.address)
    host = "127.0.0.1" if scheme == "inproc" else get_address_host(dask_worker.address)
    tls = None
    if scheme in ("tls", "wss"):
        server_context = dask_worker.security.get_listen_args("worker")["ssl_context"]
        tls = TlsContexts(server_context, dask_worker.connection_args["ssl_context"])
    worker = ClusterWorker(config, link, rank, world_size, host, tls)
    with _reduce_monitoring(dask_worker):
        worker.run_attempt(
            lambda: [concatenate_partitions(partitions, worker.collective) for partitions in datasets],
            dask_worker.state.nthreads,
        )


def concatenate_partitions(partitions: WorkerPartitions, collective: Collective) -> FitInputs:
    """Concatenate the local partitions of each argument. If qid is present, this is a collective call."""
    _check_row_counts(partitions)
    if "qid" in partitions:
        local_data = {name: concatenate_rows(parts) for name, parts in partitions.items()}
        return FitInputs(**merge_split_queries(local_data, local_data["qid"], collective, concatenate_rows))
    local_data = {name: concatenate_rows(parts) for name, parts in partitions.items() if name != "X"}
    return FitInputs(X=_concatenate_features(partitions["X"]), **local_data)


def _is_closing(worker: Worker) -> bool:
    return worker.status in (Status.closing, Status.closed, Status.failed)


@contextmanager
def _reduce_monitoring(worker: Worker) -> Iterator[None]:
    """Pause Dask's profiler, and slow down the timer with which it measures the latency of its event loop.

    They preempt the task 150 times per second, and each time all other workers wait for it.
    """
    profiler, tick = worker.periodic_callbacks.get("profile"), worker.periodic_callbacks["tick"]
    normal_tick_interval = 1000 * parse_timedelta(dask.config.get("distributed.admin.tick.interval"), "ms")

    def set_monitoring(is_enabled: bool) -> None:
        tick.callback_time = max(normal_tick_interval, 0 if is_enabled else TRAINING_TICK_INTERVAL_MS)
        if profiler is None or profiler.is_running() == is_enabled or _is_closing(worker):
            return
        if is_enabled:
            profiler.start()
        else:
            profiler.stop()

    worker.loop.add_callback(set_monitoring, False)
    try:
        yield
    finally:
        worker.loop.add_callback(set_monitoring, True)


def _check_row_counts(partitions: WorkerPartitions) -> None:
    for name, parts in partitions.items():
        for part, X_part in zip(parts, partitions["X"], strict=True):
            if part.shape[0] != X_part.shape[0]:
                raise ValueError(
                    f"A partition of X has {X_part.shape[0]} rows, but the corresponding partition of "
                    f"{name} has {part.shape[0]}. {ALIGNMENT_HINT}"
                )


def _concatenate_features(parts: list[Any]) -> Any:
    """Concatenate partitions of X. Float arrays are not copied: a copy would dominate the memory use."""
    are_float_arrays = all(
        type(part) is np.ndarray and part.ndim == 2 and part.dtype.kind == "f" for part in parts
    )
    have_same_layout = are_float_arrays and len({(part.dtype, part.shape[1]) for part in parts}) == 1
    return stack_arrays(parts) if have_same_layout else concatenate_rows(parts)
