"""Messages and bytes that a worker sends during a fit, counted with threads as the workers."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
from benchmarks.datasets import generate_rows
from benchmarks.libraries import create_boostcore

from boostcore.runtime.message_codec import LENGTH_PREFIX
from boostcore.runtime.point_to_point_collective import PointToPointCollective
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

from .common import print_header, print_row
from .large_data import WORKLOAD

MAX_LEAVES_BY_NAME = {"best-first, 63 leaves": 63, "depthwise, depth 6": None}
RECEIVE_TIMEOUT_SECONDS = 600


def add_arguments(parser):
    parser.add_argument("--workers", nargs="+", type=int, default=[8, 16, 32, 64])
    parser.add_argument("--rows", type=int, default=256_000)
    parser.add_argument("--trees", type=int, default=20)


class CountingCollective(PointToPointCollective):
    def __init__(self, rank, inboxes):
        super().__init__(rank, len(inboxes))
        self.inboxes = inboxes  # by receiver, then by sender
        self.counts = np.zeros(2)  # messages and bytes

    def exchange(self, destination, data, source):
        if destination is not None:
            self.counts += 1, LENGTH_PREFIX.size + len(data)
            self.inboxes[destination][self.rank].put(bytes(data))
        return b"" if source is None else self.inboxes[self.rank][source].get(timeout=RECEIVE_TIMEOUT_SECONDS)


def count_traffic(X, y, workload, world_size):
    """Return the largest numbers of messages and of bytes that any worker sends."""
    inboxes = [[SimpleQueue() for _ in range(world_size)] for _ in range(world_size)]
    params = create_boostcore(workload).resolve_params()

    def run_worker(rank, X_shard, y_shard):
        collective = CountingCollective(rank, inboxes)
        train(params, FitInputs(X_shard, y_shard), collective=collective)
        return collective.counts

    shards = np.array_split(X, world_size), np.array_split(y, world_size)
    with ThreadPoolExecutor(world_size) as executor:
        return np.max(list(executor.map(run_worker, range(world_size), *shards)), axis=0)


def print_table(options):
    X, y = generate_rows(WORKLOAD.spec._replace(n_rows=options.rows), options.seed)
    print_header(["tree"], ["workers", "messages per tree", "MB per tree", "MB once per fit"])
    for name, max_leaves in MAX_LEAVES_BY_NAME.items():
        workload = WORKLOAD._replace(max_leaves=max_leaves, n_threads=1)
        for world_size in options.workers:
            first, total = (
                count_traffic(X, y, workload._replace(n_estimators=n_trees), world_size)
                for n_trees in (1, 1 + options.trees)
            )
            n_messages, n_bytes = (total - first) / options.trees
            print_row(name, world_size, n_messages, n_bytes / 1e6, (first[1] - n_bytes) / 1e6)
