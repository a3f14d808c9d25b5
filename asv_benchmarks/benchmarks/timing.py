"""The thread count, the timer and the asv base classes that all benchmarks share."""

import os
import time
from collections.abc import Callable

N_THREADS = 2
IS_QUICK = os.environ.get("BOOSTCORE_QUICK_BENCHMARKS") == "1"


def measure_min_seconds(
    function: Callable[[], object], budget_seconds: float = 0.0, clock: Callable = time.perf_counter
) -> float:
    """Return the minimum duration of the calls that start within `budget_seconds`. There is at least one."""
    deadline = clock() + (0 if IS_QUICK else budget_seconds)
    durations = []
    while not durations or clock() < deadline:
        start = clock()
        function()
        durations.append(clock() - start)
    return min(durations)


class SingleCallBenchmark:
    """Takes three to nine samples of one call each, so a call must be long enough to time."""

    number = 1
    rounds = 1
    repeat = (3, 9, 0.5)
    warmup_time = 0


class _TimeAndMemoryBenchmark(SingleCallBenchmark):
    """Measures the `run` attribute that a subclass's `setup` assigns. asv does not collect private names."""

    def time_run(self, *case):
        self.run()

    def peakmem_run(self, *case):
        self.run()


def set_unit(unit):
    """Return a decorator that sets the unit of a `track_` benchmark."""

    def decorate(method):
        method.unit = unit
        return method

    return decorate
