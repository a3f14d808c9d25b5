"""One worker's part in an attempt: connects to its peers, trains on its rows, and reports to the driver."""

import io
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

from boostcore.cluster.connection import Credentials, TlsContexts
from boostcore.cluster.protocol import AttemptConfig, DriverLink, Heartbeat, Report, ReportType
from boostcore.cluster.socket_collective import PeerAbortedError, SocketCollective
from boostcore.formats.model_file import to_bytes
from boostcore.runtime.message_codec import decode_message, encode_message
from boostcore.runtime.thread_count import get_available_cpus
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.params import ResolvedParams
from boostcore.training.train import train

MAX_STATE_TIME_FRACTION = 0.005  # of the training time, that rank 0 spends on reporting states


class Worker:
    """The training task of one rank.

    Parameters
    ----------
    config : AttemptConfig
    link : DriverLink
    rank, world_size : int
    host : str
        The address of this machine in the cluster, and the only one that the worker listens on.
    tls : TlsContexts, optional
        Encrypts the connections to the other workers.
    """

    def __init__(
        self,
        config: AttemptConfig,
        link: DriverLink,
        rank: int,
        world_size: int,
        host: str,
        tls: TlsContexts | None = None,
    ) -> None:
        self.config = config
        self.collective = SocketCollective(
            Credentials(rank, config.secret, tls), world_size, host, config.ports
        )
        self._link = link
        self._send_lock = threading.Lock()
        self._is_finished = threading.Event()
        self._n_local_steps = 0

    def run_attempt(self, load_inputs: Callable[[], Sequence[FitInputs]], n_threads: int) -> None:
        """Train and report the model. Only an exception that originates on this worker is raised.

        `load_inputs` returns the local training rows followed by those of each evaluation set, and may make
        collective calls. `n_threads` is the number of cores that the engine has assigned to the worker.
        """
        heartbeat_thread = threading.Thread(target=self._send_heartbeats, daemon=True)
        try:
            self.send_report("address", self.collective.listener.address)
            heartbeat_thread.start()
            self.collective.addresses, state = decode_message(self._link.receive())
            inputs, *eval_sets = load_inputs()
            storage = DriverStorage(self, self.collective.allgather(state)[0])
            model = train(self._adapt_params(n_threads), inputs, eval_sets, self.collective, storage)
            if self.collective.rank == 0:
                self.send_report("model", to_bytes(model))
        except PeerAbortedError as error:
            with suppress(PeerAbortedError):
                self.send_report("aborted", str(error))
        finally:
            with self._send_lock:
                self._is_finished.set()
            self.collective.close()

    def record_progress(self, *_: Any) -> None:
        """Count a step that needs no communication, or raise PeerAbortedError if the attempt has ended."""
        self.collective.raise_if_aborted()
        self._n_local_steps += 1

    def send_report(self, report_type: ReportType, payload: Any) -> None:
        message = encode_message(Report(self.collective.rank, report_type, payload))
        with self._send_lock:
            if not self._is_finished.is_set():
                self._link.send(message)

    def _send_heartbeats(self) -> None:
        collective = self.collective
        try:
            while not self._is_finished.wait(self.config.heartbeat_interval):
                is_waiting = collective.is_waiting or not collective.addresses
                n_steps = collective.n_exchanges + self._n_local_steps
                self.send_report("heartbeat", Heartbeat(n_steps, is_waiting))
        except PeerAbortedError as error:
            collective.abort(str(error))

    def _adapt_params(self, n_threads: int) -> ResolvedParams:
        params = self.config.params
        if self.collective.world_size == 1:  # which exchanges no messages, so only its rounds show progress
            params = replace(params, callbacks=(*params.callbacks, self.record_progress))
        return replace(params, n_jobs=resolve_worker_thread_count(params.n_jobs, n_threads))


class DriverStorage:
    """The CheckpointStorage of a worker. All ranks have the same trees, so only rank 0 reports states."""

    stores_row_arrays = False

    def __init__(self, worker: Worker, state: bytes | None) -> None:
        self._worker = worker
        self._state = state
        self._is_reporter = worker.collective.rank == 0
        self._next_save_time = 0.0
        self._last_duration = 0.0

    def open_saved_state(self) -> BinaryIO | None:
        state, self._state = self._state, None
        return None if state is None else io.BytesIO(state)

    def is_save_due(self) -> bool:
        return self._is_reporter and time.monotonic() >= self._next_save_time

    def save_state(self, write_archive: Callable[[BinaryIO], object]) -> None:
        if not self._is_reporter:
            return
        start_time = time.monotonic()
        buffer = io.BytesIO()
        write_archive(buffer)
        self._worker.send_report("state", buffer.getvalue())
        duration = time.monotonic() - start_time
        interval = min(duration, self._last_duration) / MAX_STATE_TIME_FRACTION  # ignores one slow report
        self._last_duration = duration
        params = self._worker.config.params
        if params.checkpoint is not None:
            interval = min(interval, params.checkpoint_interval)
        self._next_save_time = time.monotonic() + interval

    def report_restart(self) -> None:
        if self._is_reporter:
            self._worker.send_report("restart", None)


def resolve_worker_thread_count(n_jobs: int | None, n_threads: int) -> int:
    """Resolve `n_jobs` against the `n_threads` that the engine has assigned to a worker.

    OMP_NUM_THREADS is ignored, because Dask sets it to 1 for a worker's concurrent tasks.
    """
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, min(n_threads, get_available_cpus()) + 1 + (n_jobs or -1))
