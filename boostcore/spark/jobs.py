"""Runs Spark jobs on a thread, since Spark itself waits for task slots without a timeout."""

import time
import uuid
from collections.abc import Callable
from typing import Generic, TypeVar

from pyspark import InheritableThread, SparkContext
from pyspark.sql import SparkSession

POLL_INTERVAL_SECONDS = 0.25
CANCEL_TIMEOUT_SECONDS = 10.0

Result = TypeVar("Result")


class BackgroundJob(Generic[Result]):
    """Starts a function that runs Spark jobs. They inherit the caller's job group and scheduler pool.

    Attributes
    ----------
    thread : threading.Thread
    result
        Present once the function has returned.
    error : Exception or None
        What the function has raised.
    """

    result: Result

    def __init__(self, session: SparkSession, function: Callable[[], Result]) -> None:
        self.error: Exception | None = None
        self._context = session.sparkContext
        self._tag = f"boostcore-{uuid.uuid4().hex}"
        self.thread = InheritableThread(lambda: self._call_function(function), session=session, daemon=True)
        self.thread.start()

    def close(self) -> None:
        """Cancel the jobs, repeatedly, since the function may not have submitted the last one yet."""
        deadline = time.monotonic() + CANCEL_TIMEOUT_SECONDS
        while self.thread.is_alive() and time.monotonic() < deadline:
            self._context.cancelJobsWithTag(self._tag)
            self.thread.join(POLL_INTERVAL_SECONDS)

    def _call_function(self, function: Callable[[], Result]) -> None:
        try:
            self._context.addJobTag(self._tag)
            self.result = function()
        except Exception as error:
            self.error = error


def run_job(session: SparkSession, function: Callable[[], Result], timeout: float) -> Result:
    """Return `function()`, or raise TimeoutError if the cluster has no task slot for `timeout` seconds."""
    job = BackgroundJob(session, function)
    try:
        while job.thread.is_alive():
            wait_for_task_slots(session.sparkContext, timeout)
            job.thread.join(POLL_INTERVAL_SECONDS)
    finally:
        job.close()
    if job.error is not None:
        raise job.error
    return job.result


def count_task_slots(context: SparkContext) -> int:
    """Return how many tasks the registered executors can run at once. PySpark has no such method."""
    jvm_context = context._jsc.sc()
    return jvm_context.maxNumConcurrentTasks(jvm_context.resourceProfileManager().defaultResourceProfile())


def wait_for_task_slots(context: SparkContext, timeout: float) -> int:
    """Return `count_task_slots` once it is positive, or raise TimeoutError after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (n_slots := count_task_slots(context)):
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"The Spark cluster had no task slot for timeout={timeout:g} s. Check that an executor is "
                "running, with at least spark.task.cpus cores."
            )
        time.sleep(POLL_INTERVAL_SECONDS)
    return n_slots
