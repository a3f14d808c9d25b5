"""Starts the workers of an attempt as Dask tasks, each on the worker that has its partitions."""

import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress

from distributed import Client, Future, Queue, wait

from boostcore.cluster.protocol import AttemptConfig, Report
from boostcore.dask.futures import POLL_INTERVAL_SECONDS, WorkerMonitor, get_poll_interval, select_workers
from boostcore.dask.partitions import Collections, assign_partitions, persist_collections, split_evenly
from boostcore.dask.worker import train_on_worker
from boostcore.runtime.message_codec import decode_message

EXIT_TIMEOUT_SECONDS = 5.0  # the wait for the tasks to return once the model has arrived


class DaskWorkerGroup:
    """The WorkerGroup of one attempt. Its queues are deleted when `stack` exits."""

    def __init__(self, client: Client, names: Sequence[str], stack: ExitStack) -> None:
        self.names = names
        self.futures: list[Future] = []
        self.report_queue, *self.command_queues = (
            stack.enter_context(closing(Queue(f"boostcore-{uuid.uuid4().hex}", client)))
            for _ in range(1 + len(names))
        )
        self._monitor = WorkerMonitor(client)
        self._start_time = time.monotonic()

    def send(self, rank: int, message: bytes) -> None:
        self.command_queues[rank].put(message)

    def receive_reports(self) -> list[Report]:
        poll_interval = get_poll_interval(self._start_time)
        if pending := [future for future in self.futures if not future.done()]:
            with suppress(TimeoutError, CancelledError):
                wait(pending, poll_interval, "FIRST_COMPLETED")
        else:
            time.sleep(poll_interval)
        return list(map(decode_message, self.report_queue.get(batch=True)))

    def check_workers(self) -> None:
        self._monitor.check_workers(self.names)
        for name, future in zip(self.names, self.futures, strict=True):
            if future.status in ("error", "cancelled"):
                try:
                    future.result(POLL_INTERVAL_SECONDS)
                except Exception as error:
                    self._monitor.check_workers(self.names)  # the error may be a result of a loss since
                    error.add_note(f"Raised on worker {name}. Row indices are relative to its first row.")
                    raise


class DaskLauncher:
    """Every attempt computes the lazy collections again, so that X and y come from the same computation.

    Parameters
    ----------
    client : distributed.Client
    datasets : sequence of mapping
        The aligned collections of the training set, followed by those of each evaluation set.
    timeout : float
        The number of seconds that a retry waits for a cluster without workers.
    """

    def __init__(self, client: Client, datasets: Sequence[Collections], timeout: float) -> None:
        self._client = client
        self._datasets = datasets
        self._timeout = timeout
        self._is_retry = False

    @contextmanager
    def launch_workers(
        self, config: AttemptConfig, stalled_workers: Collection[str]
    ) -> Iterator[DaskWorkerGroup]:
        workers = select_workers(self._client, stalled_workers, self._timeout if self._is_retry else 0)
        is_retry, self._is_retry = self._is_retry, True
        with ExitStack() as stack:
            try:
                group = self._submit_tasks(config, workers, stack)
                yield group
            except CancelledError as error:
                if self._client.status != "running":
                    raise
                WorkerMonitor(self._client).check_workers(workers)
                if not is_retry:
                    raise
                raise RuntimeError(
                    "The fit cannot resume, because Dask cannot recompute the partitions of a lost worker. "
                    "Data from client.scatter has no task graph; read it from storage instead."
                ) from error
            with suppress(TimeoutError, CancelledError):
                wait(group.futures, EXIT_TIMEOUT_SECONDS)

    def _submit_tasks(self, config: AttemptConfig, workers: list[str], stack: ExitStack) -> DaskWorkerGroup:
        """Persist the data and start training. When `stack` exits, cancel the tasks and release the data."""
        client = self._client
        training_data, *eval_data = (
            stack.enter_context(closing(persist_collections(client, collections, workers)))
            for collections in self._datasets
        )
        range_by_worker = assign_partitions(client, training_data, workers)
        group = DaskWorkerGroup(client, list(range_by_worker), stack)
        stack.callback(lambda: client.status == "running" and client.cancel(group.futures))
        world_size = len(group.names)
        for rank, (worker, indices) in enumerate(range_by_worker.items()):
            datasets = [training_data.select_partitions(indices)]
            for data in eval_data:
                datasets.append(data.select_partitions(split_evenly(data.n_partitions, world_size)[rank]))
            queue_names = group.report_queue.name, group.command_queues[rank].name
            arguments = config, rank, world_size, queue_names, datasets
            group.futures.append(
                client.submit(train_on_worker, *arguments, workers=[worker], pure=False, retries=0)
            )
        return group
