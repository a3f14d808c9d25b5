"""Both ends of a direct connection from each worker to the driver, for an engine that has no such channel.

Besides the reports of `protocol`, a worker sends its warnings and, last, its exception or None.
"""

import builtins
import socket
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from boostcore.cluster.connection import (
    DRIVER_RANK,
    Address,
    Credentials,
    Listener,
    close_socket,
    connect_to_peer,
    receive_exactly,
)
from boostcore.cluster.protocol import AttemptConfig, Report, WorkerLostError
from boostcore.cluster.socket_collective import PeerAbortedError
from boostcore.runtime.message_codec import LENGTH_PREFIX, decode_message, encode_message

POLL_INTERVAL_SECONDS = 0.25


class SocketLink:
    """The DriverLink of a worker that has a connection to the driver."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send(self, message: bytes) -> None:
        try:
            _send_message(self._connection, message)
        except OSError as error:
            raise PeerAbortedError(f"the connection to the driver failed: {error}") from error

    def receive(self) -> bytearray:
        try:
            return _receive_message(self._connection)
        except OSError as error:
            raise PeerAbortedError(f"the connection to the driver failed: {error}") from error


@contextmanager
def connect_to_driver(address: Address, rank: int, secret: bytes) -> Iterator[SocketLink]:
    """Return a context that sends the warnings and the exception of its body to the driver.

    It replaces the warning filters, so the process must run only this worker.
    """
    with connect_to_peer(address, DRIVER_RANK, Credentials(rank, secret)) as connection:
        link = SocketLink(connection)

        def send_warning(warning: Warning | str, category: type[Warning], *_: Any) -> None:
            if rank == 0:  # the other ranks repeat its warnings
                link.send(encode_message(Report(rank, "warning", _describe_error(category, warning))))

        error_description = None
        with warnings.catch_warnings():
            warnings.showwarning = send_warning  # type: ignore[assignment]
            try:
                yield link
            except Exception as error:
                error_description = _describe_error(type(error), error), traceback.format_exc()
        with suppress(PeerAbortedError):
            link.send(encode_message(Report(rank, "exit", error_description)))


class SocketWorkerGroup:
    """The WorkerGroup of workers that call `connect_to_driver`. A closed connection means a lost worker.

    Parameters
    ----------
    config : AttemptConfig
    world_size : int
    host : str
        The local address to listen on.
    """

    def __init__(self, config: AttemptConfig, world_size: int, host: str) -> None:
        self.names: Sequence[str] = list(map(str, range(world_size)))
        self.connections: dict[int, socket.socket] = {}
        self._reports: SimpleQueue[Report] = SimpleQueue()
        self._error: Exception | None = None
        self._is_closed = False
        self.listener = Listener(
            host, config.ports, Credentials(DRIVER_RANK, config.secret), self._read_reports
        )

    def send(self, rank: int, message: bytes) -> None:
        """Send on another thread, since a stalled worker must not block the detection of the stall."""

        def send_message() -> None:
            with suppress(OSError):  # `_read_reports` reports the loss
                _send_message(self.connections[rank], message)

        threading.Thread(target=send_message, daemon=True).start()

    def receive_reports(self) -> list[Report]:
        try:
            reports = [self._reports.get(timeout=POLL_INTERVAL_SECONDS)]
        except Empty:
            return []
        reports += [self._reports.get() for _ in range(self._reports.qsize())]
        for rank, report_type, payload in reports:
            if report_type == "warning":
                warnings.warn(_build_error(*payload), stacklevel=5)  # type: ignore[call-overload]
            elif report_type == "exit" and payload is not None:
                self._error = _build_error(*payload[0])
                self._error.add_note(
                    f"Raised on worker {rank}. Row indices are relative to its first row.\n{payload[1]}"
                )
            elif report_type == "lost" and self._error is None:
                self._error = WorkerLostError(f"Worker {rank} died or lost its connection to the driver.")
        return [report for report in reports if report.type not in ("warning", "exit", "lost")]

    def check_workers(self) -> None:
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        """Close all connections, which stops each worker at its next heartbeat."""
        self._is_closed = True
        self.listener.close()
        for connection in list(self.connections.values()):
            close_socket(connection)

    def _read_reports(self, rank: int, connection: socket.socket) -> None:
        self.connections[rank] = connection
        with connection, suppress(OSError):
            while not self._is_closed:
                report = decode_message(_receive_message(connection))
                self._reports.put(report)
                if report.type == "exit":
                    return
        self._reports.put(Report(rank, "lost", None))


def _send_message(connection: socket.socket, message: bytes) -> None:
    connection.sendall(LENGTH_PREFIX.pack(len(message)))
    connection.sendall(message)


def _receive_message(connection: socket.socket) -> bytearray:
    (n_bytes,) = LENGTH_PREFIX.unpack(receive_exactly(connection, LENGTH_PREFIX.size))
    return receive_exactly(connection, n_bytes)


def _describe_error(error_class: type, error: object) -> tuple[list[str], str]:
    """Return the names of the built-in base classes of an exception or warning, and its message."""
    return [base.__name__ for base in error_class.__mro__ if base.__module__ == "builtins"], str(error)


def _build_error(class_names: list[str], message: str) -> Exception:
    """Return an instance of the first of the built-in exception classes that takes only a message."""
    for name in class_names:
        error_class = getattr(builtins, name)
        if issubclass(error_class, Exception) and error_class is not Exception:
            with suppress(TypeError):
                return error_class(message)
    return RuntimeError(message)
