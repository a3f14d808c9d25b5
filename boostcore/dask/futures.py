"""Waits for tasks that are pinned to workers, and raises if a worker is lost or stays paused."""

import time
from collections.abc import Collection, Iterable
from typing import Any

from distributed import Client, Future, wait

from boostcore.cluster.protocol import WorkerLostError

POLL_INTERVAL_SECONDS = 0.5
PAUSE_TIMEOUT_SECONDS = 60.0


class WorkerMonitor:
    """Detects workers whose tasks the scheduler would keep pending without a timeout."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.pause_start_times: dict[str, float] = {}

    def check_workers(self, workers: Iterable[str]) -> None:
        """Raise WorkerLostError if one of `workers` has left, and RuntimeError if one stays paused."""
        states = _get_worker_states(self.client)
        for worker in workers:
            if worker not in states:
                raise WorkerLostError(
                    f"Worker {worker} died or left the cluster during the fit. "
                    "See its log; a common cause is exceeding Dask's memory_limit."
                )
            task_counts = states[worker]["metrics"].get("task_counts", {})
            has_running_task = task_counts.get("executing") or task_counts.get("long-running")
            if states[worker]["status"] != "paused" or has_running_task:  # a started task continues
                self.pause_start_times.pop(worker, None)
                continue
            start_time = self.pause_start_times.setdefault(worker, time.monotonic())
            if time.monotonic() - start_time > PAUSE_TIMEOUT_SECONDS:
                raise RuntimeError(
                    f"Worker {worker} has been paused for {PAUSE_TIMEOUT_SECONDS:g} s, so its task cannot "
                    "start. Dask pauses a worker that is close to its memory_limit."
                )


def select_workers(client: Client, stalled_workers: Collection[str], timeout: float) -> list[str]:
    """Return the sorted addresses of the workers that accept tasks or, if none does, of all workers.

    If the cluster has no workers, wait `timeout` seconds for one.
    """
    deadline = time.monotonic() + timeout
    while not (states := _get_worker_states(client)):
        if time.monotonic() >= deadline:
            raise RuntimeError("The cluster has no workers. Wait for them with client.wait_for_workers.")
        time.sleep(POLL_INTERVAL_SECONDS)
    running_workers = {worker for worker, state in states.items() if state["status"] == "running"}
    return sorted(running_workers.difference(stalled_workers) or running_workers or states)


def get_poll_interval(start_time: float) -> float:
    """Return a tenth of the time since `start_time`, so that polling delays a short wait only a little."""
    return min(POLL_INTERVAL_SECONDS, 0.005 + (time.monotonic() - start_time) / 10)


def _get_worker_states(client: Client) -> dict[str, dict[str, Any]]:
    return client.scheduler_info(n_workers=-1)["workers"]


def wait_for_future(client: Client, future: Future, workers: Iterable[str]) -> None:
    """Block until `future` finishes. Raise its exception, or WorkerLostError if one of `workers` is lost."""
    monitor = WorkerMonitor(client)
    while future.status != "finished":
        if future.status in ("error", "cancelled"):
            future.result()
        try:
            wait(future, POLL_INTERVAL_SECONDS)
        except TimeoutError:
            monitor.check_workers(workers)
