"""Collective operations built from point-to-point messages, without a central coordinator."""

from abc import ABC, abstractmethod

import numpy as np

from boostcore.runtime.collective import Collective, Item
from boostcore.runtime.message_codec import Buffer, decode_message, encode_message

MIN_BYTES_FOR_HALVING = 1 << 18  # from this size, the bandwidth saved outweighs twice as many messages


class PointToPointCollective(Collective, ABC):
    """A Collective whose operations take O(log world_size) steps. Subclasses provide the transport."""

    def __init__(self, rank: int, world_size: int) -> None:
        self.rank = rank
        self.world_size = world_size

    @abstractmethod
    def exchange(self, destination: int | None, data: Buffer, source: int | None) -> Buffer:
        """Send `data` to the rank `destination` while receiving the next message from the rank `source`.

        Either rank may be None, to omit that direction. Returns the received message, which is valid until
        the next call. `data` may be modified once the call returns.
        """

    def allgather(self, item: Item) -> list[Item]:
        """Gather with Bruck's algorithm: each step doubles the known range of ranks, starting at this one."""
        encoded_items = [encode_message(item)]
        while len(encoded_items) < self.world_size:
            distance = len(encoded_items)
            message = encode_message(encoded_items[: self.world_size - distance])
            destination = (self.rank - distance) % self.world_size
            source = (self.rank + distance) % self.world_size
            encoded_items += decode_message(self.exchange(destination, message, source))
        return [decode_message(encoded_items[rank - self.rank]) for rank in range(self.world_size)]

    def allreduce(self, values: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
        buffer = values.flatten()
        self._allreduce_buffer(buffer, operation)
        return buffer.reshape(values.shape)

    def allreduce_in_place(self, values: np.ndarray) -> None:
        self._allreduce_buffer(values.reshape(-1), np.add)

    def _allreduce_buffer(self, buffer: np.ndarray, operation: np.ufunc) -> None:
        """Allreduce the 1-D `buffer` in place.

        The largest power of two of the ranks run recursive doubling. Every extra rank first sends its array
        to one of those, and receives the result from it.
        """
        n_doubling_ranks = 1 << (self.world_size.bit_length() - 1)
        if self.rank >= n_doubling_ranks:
            buffer[:] = self._exchange_arrays(self.rank - n_doubling_ranks, buffer, like=buffer)
            return
        extra_rank = self.rank + n_doubling_ranks
        if extra_rank < self.world_size:
            self._exchange_and_reduce(extra_rank, None, buffer, operation)
        self._reduce_recursively(buffer, operation, n_doubling_ranks // 2)
        if extra_rank < self.world_size:
            self.exchange(extra_rank, buffer.view(np.uint8).data, None)

    def _reduce_recursively(self, buffer: np.ndarray, operation: np.ufunc, distance: int) -> None:
        """Run recursive doubling. A large `buffer` is reduce-scattered by halving, and then allgathered."""
        if distance == 0:
            return
        peer = self.rank ^ distance
        if distance == 1 or buffer.nbytes < MIN_BYTES_FOR_HALVING:
            self._exchange_and_reduce(peer, buffer, buffer, operation)
            self._reduce_recursively(buffer, operation, distance // 2)
            return
        local_half, peer_half = np.array_split(buffer, 2)
        if self.rank > peer:
            local_half, peer_half = peer_half, local_half
        self._exchange_and_reduce(peer, peer_half, local_half, operation)
        self._reduce_recursively(local_half, operation, distance // 2)
        peer_half[:] = self._exchange_arrays(peer, local_half, like=peer_half)

    def _exchange_and_reduce(
        self, peer: int, outgoing: np.ndarray | None, buffer: np.ndarray, operation: np.ufunc
    ) -> None:
        """Send `outgoing` to `peer`, and reduce the next array from `peer` into `buffer`.

        The lower rank's operand comes first, so that both ranks agree even on the sign of a zero.
        """
        received = self._exchange_arrays(peer, outgoing, like=buffer)
        if self.rank < peer:
            operation(buffer, received, out=buffer)
        else:
            operation(received, buffer, out=buffer)

    def _exchange_arrays(self, peer: int, outgoing: np.ndarray | None, like: np.ndarray) -> np.ndarray:
        """Send `outgoing` unless it is None, and receive a 1-D array with the size and dtype of `like`."""
        if outgoing is None:
            data = self.exchange(None, b"", peer)
        else:
            data = self.exchange(peer, outgoing.view(np.uint8).data, peer)
        if len(data) != like.nbytes:
            raise RuntimeError(
                f"Workers {self.rank} and {peer} are out of sync: expected a message of {like.nbytes} bytes; "
                f"got {len(data)}. Check that all workers run the same version of boostcore."
            )
        return np.frombuffer(data, like.dtype)
