"""The driver's loop during one attempt: starts the training, collects the reports, and detects stalls."""

import math
import time
from collections.abc import Callable

from boostcore.cluster.connection import Address
from boostcore.cluster.protocol import Heartbeat, Report, WorkerGroup, WorkerLostError
from boostcore.runtime.message_codec import encode_message

ROOT_CAUSE_TIMEOUT_SECONDS = 5.0  # the wait for the original error after a worker has lost a connection


class Supervisor:
    """An attempt has stalled if no worker has made progress for `timeout` seconds.

    A worker may therefore wait for any time while another one is still reading its rows.

    Parameters
    ----------
    group : WorkerGroup
    initial_state : bytes or None
        The checkpoint archive to resume from.
    timeout : float
    handle_report : callable
        Receives the reports that outlast the attempt: "state" and "restart".
    """

    def __init__(
        self,
        group: WorkerGroup,
        initial_state: bytes | None,
        timeout: float,
        handle_report: Callable[[Report], None],
    ) -> None:
        self._group = group
        self._initial_state = initial_state
        self._timeout = timeout
        self._handle_report = handle_report
        self._addresses: dict[int, Address] = {}
        self._step_counts: dict[int, int] = {}
        self._last_waiting_times: dict[int, float] = {}
        self._last_progress_time = time.monotonic()
        self._abort_reason = ""
        self._abort_deadline = math.inf

    def wait_for_model(self) -> bytes:
        """Return the contents of the model file. Raise a worker's exception, or WorkerLostError."""
        while True:
            for report in self._group.receive_reports():
                if report.type == "model":
                    return report.payload
                self._process_report(report)
            self._group.check_workers()
            if time.monotonic() > self._abort_deadline:
                raise WorkerLostError(self._abort_reason)
            if time.monotonic() - self._last_progress_time > self._timeout:
                raise self._create_stall_error()

    def _process_report(self, report: Report) -> None:
        rank, report_type, payload = report
        if report_type == "address":
            self._register_worker(rank, payload)
        elif report_type == "heartbeat":
            self._record_heartbeat(rank, payload)
        elif report_type != "aborted":
            self._handle_report(report)
        elif not self._abort_reason:
            self._abort_reason = f"Worker {self._group.names[rank]} stopped, because {payload}."
            self._abort_deadline = time.monotonic() + ROOT_CAUSE_TIMEOUT_SECONDS

    def _register_worker(self, rank: int, address: Address) -> None:
        self._addresses[rank] = address
        self._last_progress_time = time.monotonic()
        if len(self._addresses) == len(self._group.names):
            addresses = [self._addresses[peer] for peer in sorted(self._addresses)]
            for peer in self._addresses:
                self._group.send(peer, encode_message((addresses, None if peer else self._initial_state)))

    def _record_heartbeat(self, rank: int, heartbeat: Heartbeat) -> None:
        if heartbeat.n_steps != self._step_counts.get(rank, 0):
            self._step_counts[rank] = heartbeat.n_steps
            self._last_progress_time = time.monotonic()
        if heartbeat.is_waiting:
            self._last_waiting_times[rank] = time.monotonic()

    def _create_stall_error(self) -> Exception:
        """Attribute the stall to the workers that are busy or silent, and not to those that wait for them."""
        names = self._group.names
        if not self._addresses:
            return TimeoutError(
                f"None of the {len(names)} training task(s) started within timeout={self._timeout:g} s. "
                "They must all run at the same time, and other jobs may be using the cluster's task slots."
            )
        threshold_time = time.monotonic() - self._timeout / 2
        stalled_workers = [
            name
            for rank, name in enumerate(names)
            if self._last_waiting_times.get(rank, -math.inf) < threshold_time
        ]
        cause = "All workers were waiting for a message; check that they can connect to one another."
        if stalled_workers:
            cause = f"Stalled workers: {', '.join(stalled_workers)}."
        return WorkerLostError(
            f"Training made no progress for timeout={self._timeout:g} s. {cause}", stalled_workers
        )
