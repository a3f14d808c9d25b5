"""Conversion of `n_jobs` to a thread count."""

import functools
import os


@functools.cache
def get_available_cpus() -> int:
    """Return the number of CPUs that the affinity mask and the cgroup quota allow."""
    import joblib

    return int(joblib.cpu_count())


def resolve_thread_count(n_jobs: int | None) -> int:
    """Convert `n_jobs` to a number of threads.

    Parameters
    ----------
    n_jobs : int or None
        A positive value is used unchanged. None and -1 mean all CPUs that the affinity mask, the cgroup
        quota and OMP_NUM_THREADS allow; -2 means one fewer, and so on.

    Returns
    -------
    int
        At least 1.
    """
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    n_cpus = get_available_cpus()
    openmp_limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if openmp_limit.isdecimal() and int(openmp_limit) > 0:
        n_cpus = min(n_cpus, int(openmp_limit))
    return max(1, n_cpus + 1 + int(n_jobs or -1))
