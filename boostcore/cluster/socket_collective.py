"""The collective of a worker process, over one TCP connection to each peer that the algorithms use."""

import selectors
import socket
import ssl
import threading
from collections import defaultdict
from collections.abc import Generator, Sequence

import numpy as np

from boostcore.cluster.connection import Address, Credentials, Listener, connect_to_peer
from boostcore.runtime.message_codec import LENGTH_PREFIX, Buffer
from boostcore.runtime.point_to_point_collective import PointToPointCollective

ABORT_POLL_INTERVAL_SECONDS = 0.1
MAX_COALESCED_BYTES = 1 << 14  # up to this size, copying a message is cheaper than a second packet
MAX_RETAINED_BUFFER_BYTES = 1 << 24

# A transfer in progress. It yields the selector event that its socket must have for it to continue.
Transfer = Generator[int, None, None]


class PeerAbortedError(Exception):
    """This worker must stop because of a failure or a cancellation that originated elsewhere."""


class SocketCollective(PointToPointCollective):
    """The training thread reads and writes the sockets itself, so a message needs no thread switch.

    A call waits until it completes, a connection closes or `abort` is called. The driver enforces timeouts.

    Parameters
    ----------
    credentials : Credentials
    world_size : int
    host, ports
        Where to listen; see `Listener`.

    Attributes
    ----------
    listener : Listener
    addresses : sequence of (str, int)
        The listener of each rank. It must be set before the first collective call.
    n_exchanges : int
        The number of completed calls of `exchange`.
    is_waiting : bool
        Whether a call of `exchange` is in progress.
    """

    def __init__(
        self, credentials: Credentials, world_size: int, host: str, ports: Sequence[int] | None = None
    ) -> None:
        super().__init__(credentials.rank, world_size)
        self.addresses: Sequence[Address] = ()
        self.n_exchanges = 0
        self.is_waiting = False
        self._credentials = credentials
        self._connections: dict[int, socket.socket] = {}
        self._connection_added = threading.Condition()
        self._abort_reason: str | None = None
        self._buffer = np.empty(0, np.uint8)  # reused: page faults would cost more than the transfer
        self._received: Buffer = b""
        self.listener = Listener(host, ports, credentials, self._add_connection)

    def exchange(self, destination: int | None, data: Buffer, source: int | None) -> Buffer:
        self.raise_if_aborted()
        self.is_waiting = True
        peers = {peer for peer in (destination, source) if peer is not None}
        try:
            self._connect_to_peers(peers)
            transfers = {}
            if destination is not None:
                connection = self._connections[destination]
                transfers[_send_message(connection, data)] = connection
            if source is not None:
                transfers[self._receive_message(self._connections[source])] = self._connections[source]
            self._run_transfers(transfers)
        except OSError as error:
            addresses = [self.addresses[peer] for peer in peers]
            raise PeerAbortedError(f"the connection to a worker at {addresses} failed: {error}") from error
        finally:
            self.is_waiting = False
        self.n_exchanges += 1
        received, self._received = self._received, b""
        return received

    def abort(self, reason: str) -> None:
        """Make the current and all later calls raise PeerAbortedError. Any thread may call this."""
        self._abort_reason = reason

    def raise_if_aborted(self) -> None:
        if self._abort_reason is not None:
            raise PeerAbortedError(self._abort_reason)

    def close(self) -> None:
        self.listener.close()
        with self._connection_added:
            for connection in self._connections.values():
                connection.close()

    def _add_connection(self, peer: int, connection: socket.socket) -> None:
        connection.setblocking(False)
        with self._connection_added:
            self._connections[peer] = connection
            self._connection_added.notify()

    def _connect_to_peers(self, peers: set[int]) -> None:
        """Connect to the lower ranks first, and then wait for the higher ranks, which cannot deadlock."""
        for peer in sorted(peers - self._connections.keys()):
            if peer < self.rank:
                self._add_connection(peer, connect_to_peer(self.addresses[peer], peer, self._credentials))
            with self._connection_added:
                while peer not in self._connections:
                    self.raise_if_aborted()
                    self._connection_added.wait(ABORT_POLL_INTERVAL_SECONDS)

    def _run_transfers(self, transfers: dict[Transfer, socket.socket]) -> None:
        """Interleave the transfers. Two workers that both sent first would block on full socket buffers."""
        while True:
            events: dict[socket.socket, int] = defaultdict(int)
            for transfer, connection in transfers.items():
                if event := next(transfer, 0):
                    events[connection] |= event
            if not events:
                return
            with selectors.DefaultSelector() as selector:
                for connection, event in events.items():
                    selector.register(connection, event)
                selector.select(ABORT_POLL_INTERVAL_SECONDS)
            self.raise_if_aborted()

    def _receive_message(self, connection: socket.socket) -> Transfer:
        header = bytearray(LENGTH_PREFIX.size)
        yield from _transfer_bytes(connection, memoryview(header), selectors.EVENT_READ)
        (n_bytes,) = LENGTH_PREFIX.unpack(header)
        buffer = self._buffer if n_bytes <= len(self._buffer) else np.empty(n_bytes, np.uint8)
        if n_bytes <= MAX_RETAINED_BUFFER_BYTES:
            self._buffer = buffer
        self._received = buffer[:n_bytes].data
        yield from _transfer_bytes(connection, self._received, selectors.EVENT_READ)


def _send_message(connection: socket.socket, data: Buffer) -> Transfer:
    header = LENGTH_PREFIX.pack(len(data))
    for part in [header + data] if len(data) <= MAX_COALESCED_BYTES else [header, data]:
        yield from _transfer_bytes(connection, memoryview(part), selectors.EVENT_WRITE)


def _transfer_bytes(connection: socket.socket, remaining: memoryview, event: int) -> Transfer:
    """Fill `remaining` from a non-blocking socket for EVENT_READ, or write it for EVENT_WRITE."""
    transfer_part = connection.recv_into if event == selectors.EVENT_READ else connection.send
    while remaining:
        try:
            n_bytes = transfer_part(remaining)
        except BlockingIOError:
            yield event
        except ssl.SSLWantReadError:
            yield selectors.EVENT_READ
        except ssl.SSLWantWriteError:
            yield selectors.EVENT_WRITE
        else:
            if not n_bytes:
                raise ConnectionError("the peer closed the connection")
            remaining = remaining[n_bytes:]
