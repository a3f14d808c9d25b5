"""Tests of the transport between threads, on listeners that they start on the loopback interface."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from queue import SimpleQueue

import numpy as np
import pytest

from boostcore.cluster.connection import Credentials, Listener, TlsContexts, connect_to_peer
from boostcore.cluster.socket_collective import PeerAbortedError, SocketCollective

HOST = "127.0.0.1"
SECRET = b"secret of one fit"


def run_socket_workers(function, world_size, tls=None):
    with ExitStack() as stack:
        collectives = [
            stack.enter_context(closing(SocketCollective(Credentials(rank, SECRET, tls), world_size, HOST)))
            for rank in range(world_size)
        ]
        for collective in collectives:
            collective.addresses = [peer.listener.address for peer in collectives]
        with ThreadPoolExecutor(world_size) as executor:
            return list(executor.map(function, collectives))


def create_tls_contexts():
    pytest.importorskip("cryptography")
    security = pytest.importorskip("distributed").Security.temporary()
    return TlsContexts(
        security.get_listen_args("worker")["ssl_context"],
        security.get_connection_args("worker")["ssl_context"],
    )


@pytest.mark.parametrize(("world_size", "uses_tls"), [(1, False), (2, False), (5, False), (3, True)])
def test_collectives_match_numpy_for_messages_larger_than_socket_buffers(world_size, uses_tls, rng):
    arrays = rng.integers(2**40, size=(world_size, 1 << 20))

    def run_collectives(collective):
        array = arrays[collective.rank]
        totals = [collective.allreduce(array[:size]) for size in (0, 3, len(array))]
        return totals, collective.allgather(array[: 100_000 * collective.rank])

    tls = create_tls_contexts() if uses_tls else None
    for totals, gathered in run_socket_workers(run_collectives, world_size, tls):
        for total, size in zip(totals, (0, 3, 1 << 20), strict=True):
            np.testing.assert_array_equal(total, arrays[:, :size].sum(axis=0))
        for rank, array in enumerate(gathered):
            np.testing.assert_array_equal(array, arrays[rank, : 100_000 * rank])


def test_exchange_raises_if_peer_closes_connection():
    def close_or_wait(collective):
        collective.allgather(None)
        return collective.close() if collective.rank else collective.allgather(None)

    with pytest.raises(PeerAbortedError, match="connection to a worker"):
        run_socket_workers(close_or_wait, 2)


@pytest.mark.parametrize("waiting_rank", [0, 1])
def test_abort_interrupts_wait_for_connection_or_message(waiting_rank):
    def wait_for_idle_peer(collective):
        if collective.rank == waiting_rank:
            threading.Timer(0.05, collective.abort, ["cancelled"]).start()
            collective.allgather(None)

    with pytest.raises(PeerAbortedError, match="cancelled"):
        run_socket_workers(wait_for_idle_peer, 2)


def test_listener_accepts_only_peer_with_secret():
    accepted = SimpleQueue()
    with closing(Listener(HOST, None, Credentials(0, SECRET), lambda *peer: accepted.put(peer))) as listener:
        assert listener.address[0] == HOST
        with socket.create_connection(listener.address):  # sends nothing, and must not block the others
            with pytest.raises(ConnectionError):
                connect_to_peer(listener.address, 0, Credentials(1, b"secret of another fit"))
            with pytest.raises(ConnectionError):
                connect_to_peer(listener.address, 5, Credentials(2, SECRET))
            connect_to_peer(listener.address, 0, Credentials(3, SECRET)).close()
        rank, connection = accepted.get(timeout=30)
        connection.close()
    assert rank == 3 and accepted.empty()


def test_connect_rejects_listener_without_secret():
    with socket.create_server((HOST, 0)) as server, ThreadPoolExecutor(1) as executor:
        future = executor.submit(connect_to_peer, server.getsockname(), 0, Credentials(1, SECRET))
        with server.accept()[0] as connection:
            connection.sendall(bytes(64))  # a challenge and an invalid digest
            with pytest.raises(PermissionError, match="does not have the secret"):
                future.result(30)


def test_tls_listener_rejects_certificate_of_another_cluster():
    credentials = Credentials(0, SECRET, create_tls_contexts())
    with closing(Listener(HOST, None, credentials, print)) as listener, pytest.raises(OSError):
        connect_to_peer(listener.address, 0, Credentials(1, SECRET, create_tls_contexts()))


def test_listener_skips_ports_in_use():
    with socket.create_server((HOST, 0)) as server:
        used_port = server.getsockname()[1]
        with pytest.raises(OSError, match=rf"Cannot listen on {HOST} with ports=\[{used_port}\]"):
            Listener(HOST, [used_port], Credentials(0, SECRET), print)
        with closing(Listener(HOST, [used_port, 0], Credentials(0, SECRET), print)) as listener:
            assert listener.address[1] != used_port
