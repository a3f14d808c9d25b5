"""A Collective of threads that exchange messages through queues, with the algorithms used on a cluster."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from boostcore.runtime.point_to_point_collective import PointToPointCollective


class PeerFailedError(Exception):
    """The peer exited without sending the expected message."""


class QueueCollective(PointToPointCollective):
    def __init__(self, rank, world_size, queues):
        super().__init__(rank, world_size)
        self.queues = queues  # by (sender, receiver); None marks the sender's exit
        self.n_messages = 0
        self.n_bytes = 0

    def exchange(self, destination, data, source):
        if destination is not None:
            self.n_messages += 1
            self.n_bytes += len(data)
            self.queues[self.rank, destination].put(bytes(data))
        data = b"" if source is None else self.queues[source, self.rank].get(timeout=120)
        if data is None:
            raise PeerFailedError
        return data


def run_workers(function, world_size):
    """Return `function(collective)` of each worker, or raise the root cause of a failure."""
    queues = {ranks: SimpleQueue() for ranks in itertools.product(range(world_size), repeat=2)}

    def run_worker(rank):
        try:
            return function(QueueCollective(rank, world_size, queues))
        finally:
            for peer in range(world_size):
                queues[rank, peer].put(None)

    with ThreadPoolExecutor(world_size) as executor:
        futures = [executor.submit(run_worker, rank) for rank in range(world_size)]
    for future in sorted(futures, key=lambda future: isinstance(future.exception(), PeerFailedError)):
        future.result()
    return [future.result() for future in futures]
