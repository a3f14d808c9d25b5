"""TCP connections between the processes of one fit, which both sides authenticate with the fit's secret."""

import hmac
import secrets
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

RANK_FORMAT = struct.Struct("<q")
NONCE_BYTES = 32
DIGEST_BYTES = 32
HANDSHAKE_TIMEOUT_SECONDS = 60.0
ACCEPT_POLL_INTERVAL_SECONDS = 0.2
DRIVER_RANK = -1

Address = tuple[str, int]  # host and port


class TlsContexts(NamedTuple):
    server: ssl.SSLContext
    client: ssl.SSLContext


class Credentials(NamedTuple):
    """The identity of one process of a fit."""

    rank: int
    secret: bytes
    tls: TlsContexts | None = None


class Listener:
    """Accepts connections in the background, and closes each whose peer does not have the secret.

    Parameters
    ----------
    host : str
        The only local address to listen on.
    ports : sequence of int, or None
        The first free one is used. With None, the operating system selects a port.
    credentials : Credentials
    handle_connection : callable
        Called with the peer's rank and the authenticated socket, which it then owns, on a new thread.

    Attributes
    ----------
    address : (str, int)
    """

    def __init__(
        self,
        host: str,
        ports: Sequence[int] | None,
        credentials: Credentials,
        handle_connection: Callable[[int, socket.socket], None],
    ) -> None:
        self._credentials = credentials
        self._handle_connection = handle_connection
        self._socket = _create_server(host, ports)
        self._is_closed = False
        self.address: Address = self._socket.getsockname()[:2]
        threading.Thread(target=self._accept_connections, name="boostcore-listener", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        close_socket(self._socket)

    def _accept_connections(self) -> None:
        while not self._is_closed:
            with suppress(OSError):  # a timeout, or a peer that disconnected early
                connection, _ = self._socket.accept()
                # On a separate thread, so that a peer that sends nothing delays no other.
                threading.Thread(target=self._authenticate_peer, args=[connection], daemon=True).start()

    def _authenticate_peer(self, connection: socket.socket) -> None:
        rank, secret, tls = self._credentials
        try:
            _configure_socket(connection)
            if tls is not None:
                connection = tls.server.wrap_socket(connection, server_side=True)
            challenge = secrets.token_bytes(NONCE_BYTES)
            connection.sendall(challenge)
            handshake = receive_exactly(connection, RANK_FORMAT.size + NONCE_BYTES)
            transcript = RANK_FORMAT.pack(rank) + challenge + handshake
            _verify_digest(connection, _compute_digest(secret, b"client", transcript))
            connection.sendall(_compute_digest(secret, b"server", transcript))
            connection.settimeout(None)
        except OSError:
            connection.close()
            return
        self._handle_connection(RANK_FORMAT.unpack_from(handshake)[0], connection)


def connect_to_peer(address: Address, peer_rank: int, credentials: Credentials) -> socket.socket:
    """Return a blocking socket to the `Listener` of `peer_rank`. Raise OSError if authentication fails.

    Each side proves that it has the secret by an HMAC of both ranks and of a nonce from each side.
    """
    rank, secret, tls = credentials
    connection = socket.create_connection(address, HANDSHAKE_TIMEOUT_SECONDS)
    try:
        _configure_socket(connection)
        if tls is not None:
            connection = tls.client.wrap_socket(connection, server_hostname=address[0])
        challenge = receive_exactly(connection, NONCE_BYTES)
        handshake = RANK_FORMAT.pack(rank) + secrets.token_bytes(NONCE_BYTES)
        transcript = RANK_FORMAT.pack(peer_rank) + challenge + handshake
        connection.sendall(handshake + _compute_digest(secret, b"client", transcript))
        _verify_digest(connection, _compute_digest(secret, b"server", transcript))
        connection.settimeout(None)
    except BaseException:
        connection.close()
        raise
    return connection


def receive_exactly(connection: socket.socket, n_bytes: int) -> bytearray:
    """Read `n_bytes` from a blocking socket, or raise ConnectionError if it closes first."""
    data = bytearray(n_bytes)
    remaining = memoryview(data)
    while remaining:
        n_received = connection.recv_into(remaining)
        if not n_received:
            raise ConnectionError("the peer closed the connection")
        remaining = remaining[n_received:]
    return data


def close_socket(connection: socket.socket) -> None:
    """Close a socket, and wake any thread that is blocked on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


def _create_server(host: str, ports: Sequence[int] | None) -> socket.socket:
    for port in ports or [0]:
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            server = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
        except OSError as error:
            last_error = error
        else:
            server.settimeout(ACCEPT_POLL_INTERVAL_SECONDS)
            return server
    raise OSError(f"Cannot listen on {host} with ports={ports!r}: {last_error}")


def _configure_socket(connection: socket.socket) -> None:
    connection.settimeout(HANDSHAKE_TIMEOUT_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _compute_digest(secret: bytes, role: bytes, transcript: bytes) -> bytes:
    return hmac.digest(secret, role + transcript, "sha256")


def _verify_digest(connection: socket.socket, expected: bytes) -> None:
    if not hmac.compare_digest(receive_exactly(connection, DIGEST_BYTES), expected):
        raise PermissionError("the peer does not have the secret of this fit")
