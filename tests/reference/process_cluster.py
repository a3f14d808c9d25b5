"""An engine for `Driver` whose workers are processes on the loopback interface, with injected faults."""

import math
import multiprocessing
import os
import signal
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from boostcore.cluster import worker
from boostcore.cluster.driver import Driver
from boostcore.cluster.socket_link import SocketWorkerGroup, connect_to_driver
from boostcore.training.fit_inputs import FitInputs

HOST = "127.0.0.1"


class Fault(NamedTuple):
    """Signals the process of `rank` after `n_rounds` rounds, or for 0 while it loads its rows."""

    rank: int
    n_rounds: int
    signal_number: int | None = signal.SIGKILL  # None blocks only the training thread


class ProcessCluster:
    """The attempt with index i has the fault `faults[i]`, and one worker fewer than the previous attempt.

    Attributes
    ----------
    round_counts : list of int
        The number of rounds that rank 0 has trained in each attempt.
    """

    def __init__(self, datasets, n_workers=3, faults=()):
        self.datasets = datasets  # dicts of the arguments of `fit`: the training set and the evaluation sets
        self.n_workers = n_workers
        self.faults = faults
        self.round_counts = []
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload([__name__, "boostcore.estimators.boosting"])

    def fit_model(self, estimator, timeout=60, max_retries=3, **options):
        return Driver(estimator, {}, timeout, max_retries, None).fit_model(self.launch_workers, **options)

    @contextmanager
    def launch_workers(self, config, stalled_workers):
        attempt_index = len(self.round_counts)
        world_size = max(1, self.n_workers - attempt_index)
        fault = self.faults[attempt_index] if attempt_index < len(self.faults) else None
        round_counter = self.context.RawValue("i", 0)
        with closing(SocketWorkerGroup(config, world_size, HOST)) as group:
            arguments = world_size, config, group.listener.address, self.datasets, fault, round_counter
            processes = [
                self.context.Process(target=run_worker, args=(rank, *arguments)) for rank in range(world_size)
            ]
            for process in processes:
                process.start()
            try:
                yield group
            finally:
                for process in processes:
                    process.kill()
                    process.join()
                self.round_counts.append(round_counter.value)


def run_worker(rank, world_size, config, driver_address, datasets, fault, round_counter):
    worker.MAX_STATE_TIME_FRACTION = math.inf  # reports the state after every round
    n_rounds = 0

    def inject_fault():
        if fault is not None and (fault.rank, fault.n_rounds) == (rank, n_rounds):
            time.sleep(600) if fault.signal_number is None else os.kill(os.getpid(), fault.signal_number)

    def count_round(_):
        nonlocal n_rounds
        n_rounds += 1
        if rank == 0:
            round_counter.value = n_rounds
        inject_fault()

    def load_inputs():
        inject_fault()
        return [slice_shard(dataset, rank, world_size) for dataset in datasets]

    params = replace(config.params, callbacks=(count_round, *config.params.callbacks))
    with connect_to_driver(driver_address, rank, config.secret) as link:
        worker.Worker(replace(config, params=params), link, rank, world_size, HOST).run_attempt(
            load_inputs, 1
        )


def stop_after_round_ten(progress):
    """A callback that worker processes can import."""
    return progress.round >= 10


def slice_shard(dataset, rank, world_size):
    n_rows = dataset["X"].shape[0]
    rows = slice(n_rows * rank // world_size, n_rows * (rank + 1) // world_size)
    return FitInputs(**{name: values[rows] for name, values in dataset.items()})
