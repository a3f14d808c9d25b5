"""A Collective of threads in shared memory, for checking that a result is independent of the sharding."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from boostcore.runtime.collective import Collective


class BarrierCollective(Collective):
    def __init__(self, rank, shared_items, barrier):
        self.rank = rank
        self.world_size = len(shared_items)
        self.shared_items = shared_items
        self.barrier = barrier

    def allgather(self, item):
        self.shared_items[self.rank] = item
        self.barrier.wait()
        items = list(self.shared_items)
        self.barrier.wait()
        return items

    def allreduce(self, values, operation=np.add):
        return functools.reduce(operation, self.allgather(values.copy()))


def run_on_row_shards(function, bounds):
    """Return `function(rows, collective)` of each worker. Rank i has the rows [bounds[i], bounds[i + 1])."""
    world_size = len(bounds) - 1
    shared_items = [None] * world_size
    barrier = threading.Barrier(world_size, timeout=30)

    def run_worker(rank):
        rows = np.arange(bounds[rank], bounds[rank + 1])
        return function(rows, BarrierCollective(rank, shared_items, barrier))

    with ThreadPoolExecutor(world_size) as executor:
        return list(executor.map(run_worker, range(world_size)))
