"""Starts the workers of an attempt as the tasks of one barrier stage."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from boostcore.cluster.protocol import AttemptConfig, WorkerLostError
from boostcore.cluster.socket_link import SocketWorkerGroup
from boostcore.spark.batches import PackedBatches
from boostcore.spark.columns import ColumnRoles
from boostcore.spark.jobs import BackgroundJob, count_task_slots, run_job, wait_for_task_slots
from boostcore.spark.worker import train_on_executor

EXIT_TIMEOUT_SECONDS = 10.0  # the wait for the job to end once the model has arrived


class BarrierStage(SocketWorkerGroup):
    """The WorkerGroup of one attempt, with one task for each partition of `batches`."""

    def __init__(self, config: AttemptConfig, batches: DataFrame, n_workers: int, roles: ColumnRoles) -> None:
        self._context = batches.sparkSession.sparkContext
        configuration = self._context.getConf()
        driver_host = configuration.get("spark.driver.host", "").strip("[]")
        bind_host = configuration.get("spark.driver.bindAddress", driver_host).strip("[]")
        super().__init__(config, n_workers, bind_host)
        task = partial(train_on_executor, config, (driver_host, self.listener.address[1]), roles)
        try:
            stage = batches.mapInArrow(task, "unused int", barrier=True)
        except BaseException:  # such as a callback that cannot be pickled
            super().close()
            raise
        self.job = BackgroundJob(batches.sparkSession, stage.collect)

    def check_workers(self) -> None:
        super().check_workers()
        if self.job.error is not None:
            raise WorkerLostError(
                f"The Spark job failed: {_summarize_error(self.job.error)}"
            ) from self.job.error
        # Spark would retry such a stage for ten minutes.
        if not self.connections and count_task_slots(self._context) < len(self.names):
            raise WorkerLostError("An executor left the cluster before training started.")

    def close(self) -> None:
        super().close()
        self.job.close()


class SparkLauncher:
    """Every attempt uses the task slots that the cluster has at that time, up to `max_workers`."""

    def __init__(
        self,
        session: SparkSession,
        batches: PackedBatches,
        roles: ColumnRoles,
        max_workers: int,
        timeout: float,
    ) -> None:
        self._session = session
        self._batches = batches
        self._roles = roles
        self._max_workers = max_workers
        self._timeout = timeout

    @contextmanager
    def launch_workers(self, config: AttemptConfig, _: Collection[str]) -> Iterator[BarrierStage]:
        """Spark selects the executors. It kills a stalled task's process, so its slot is usable again."""
        context = self._session.sparkContext
        while True:
            n_workers = min(wait_for_task_slots(context, self._timeout), self._max_workers)
            batches = run_job(
                self._session, partial(self._batches.shuffle_to_workers, n_workers), self._timeout
            )
            if count_task_slots(context) >= n_workers:  # the shuffle may have revealed a lost executor
                break
        with closing(BarrierStage(config, batches, n_workers, self._roles)) as stage:
            yield stage
            stage.job.thread.join(EXIT_TIMEOUT_SECONDS)


def _summarize_error(error: Exception) -> str:
    """Return the lines of a Spark error that precede its first stack trace."""
    return " ".join(str(error).partition("\n\tat ")[0].split())
