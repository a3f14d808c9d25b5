"""Runs several trainers concurrently, and reports their rounds to the callbacks as one sequence."""

import math
import time
from collections.abc import Sequence

from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool
from boostcore.training.auto.elimination import COMPARISON_FRACTIONS, find_weak_members
from boostcore.training.callbacks import CallbackRunner, Progress
from boostcore.training.checkpoint import Checkpoint
from boostcore.training.evaluation_monitor import Curves
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import TrainingProblem
from boostcore.training.schemes.base import MIN_ROWS_FOR_PARALLEL_TREE
from boostcore.training.trainer import Trainer

ELEMENTS_PER_BATCH = 1 << 22  # rows times columns times outputs that a trainer processes between reports
SPLIT_SCAN_ROWS = 2000  # scanning one column for splits costs about as much as this many rows
MAX_ROUNDS_PER_BATCH = 32
MIN_RACING_TRAINERS = 3
MIN_ELEMENTS_FOR_THREADS = 100_000  # a smaller round is mostly Python, so threads would contend for the GIL


class TrainerScheduler:
    """Trainers share no mutable state, so no result depends on the threads or on `rounds_per_batch`.

    Either `thread_pool` runs one trainer on each thread, or trainers run sequentially and each uses all
    threads through `per_trainer_pool`.
    """

    def __init__(
        self,
        params: ResolvedParams,
        problem: TrainingProblem,
        n_outputs: int,
        thread_pool: ThreadPool,
        callbacks: CallbackRunner,
        checkpoint: Checkpoint,
    ) -> None:
        metrics = params.eval_metric if isinstance(params.eval_metric, list | tuple) else [params.eval_metric]
        calls_user_code = not isinstance(problem.objective, str) or any(map(callable, metrics))
        elements_per_round = (problem.n_total_rows + SPLIT_SCAN_ROWS) * problem.data.n_columns * n_outputs
        if elements_per_round < MIN_ELEMENTS_FOR_THREADS:
            thread_pool = get_thread_pool(1)
        runs_sequentially = (
            calls_user_code  # which need not be thread-safe
            or problem.collective.world_size > 1
            or problem.n_total_rows >= MIN_ROWS_FOR_PARALLEL_TREE
            or params.device != "cpu"
        )
        self.thread_pool = get_thread_pool(1) if runs_sequentially else thread_pool
        self.per_trainer_pool = thread_pool if runs_sequentially else get_thread_pool(1)
        self.rounds_per_batch = 1
        if not (callbacks.callbacks or runs_sequentially):
            self.rounds_per_batch = max(
                1, min(MAX_ROUNDS_PER_BATCH, ELEMENTS_PER_BATCH // elements_per_round)
            )
        self.is_stopped = False
        self._callbacks = callbacks
        self._checkpoint = checkpoint
        self._curves: Curves = {}
        self._n_rounds = 0
        self._best_round = 0

    def run_trainers(self, trainers: Sequence[Trainer], stops_weak: bool = False) -> list[Trainer]:
        """Train until all trainers end or the fit is stopped. Callbacks see the first active trainer.

        With `stops_weak`, trainers that fall far behind the others are stopped, and returned.
        """
        self._checkpoint.attach_trainers(trainers)
        self._record_restored_rounds(trainers)
        survivors, eliminated = list(trainers), []
        for fraction in COMPARISON_FRACTIONS if stops_weak and len(trainers) >= MIN_RACING_TRAINERS else ():
            n_rounds = math.ceil(fraction * min(trainer.settings.n_estimators for trainer in trainers))
            self._run_until(survivors, n_rounds)
            if self.is_stopped:
                break
            for index in reversed(find_weak_members([trainer.monitor for trainer in survivors], n_rounds)):
                eliminated.append(survivors.pop(index))
                eliminated[-1].release_learners()
        self._run_until(survivors, None)
        return eliminated

    def _run_until(self, trainers: Sequence[Trainer], n_rounds: int | None) -> None:
        while trainers and not self.is_stopped:
            batches = self.thread_pool.map(lambda trainer, _: self._run_batch(trainer, n_rounds), trainers)
            for index in range(max(map(len, batches))):
                self._report_round(next(batch[index] for batch in batches if index < len(batch)))
            if not self.is_stopped:  # a fit that resumed from this state would not know that it had stopped
                self._checkpoint.save_if_due()
            trainers = [
                trainer
                for trainer, batch in zip(trainers, batches, strict=True)
                if len(batch) == self.rounds_per_batch
            ]

    def has_used_budget(self, fraction: float) -> bool:
        """Return whether `fraction` of time_limit has elapsed on any worker.

        It is always False with a checkpoint, since a resumed fit must create the same trainers.
        """
        callbacks = self._callbacks
        if callbacks.time_limit is None or self._checkpoint.path is not None:
            return False
        elapsed_seconds = time.monotonic() - callbacks.start_time
        return any(callbacks.collective.allgather(elapsed_seconds >= fraction * callbacks.time_limit))

    def _run_batch(self, trainer: Trainer, n_rounds: int | None) -> list[Progress]:
        batch: list[Progress] = []
        while len(batch) < self.rounds_per_batch and (
            n_rounds is None or trainer.monitor.n_rounds < n_rounds
        ):
            progress = trainer.step()
            if progress is None:
                trainer.release_learners()
                break
            batch.append(progress)
        return batch

    def _record_restored_rounds(self, trainers: Sequence[Trainer]) -> None:
        """Count the rounds of a checkpoint, so that callbacks see the indices of an uninterrupted fit."""
        monitors = [trainer.monitor for trainer in trainers]
        for index in range(max((monitor.n_rounds for monitor in monitors), default=0)):
            monitor = next(monitor for monitor in monitors if index < monitor.n_rounds)
            self._record_round(Progress(index, None, min(index, monitor.best_round), monitor.curves))

    def _report_round(self, progress: Progress) -> None:
        self.is_stopped |= self._callbacks.should_stop(self._record_round(progress))

    def _record_round(self, progress: Progress) -> Progress:
        """Append a round to the combined curves. A refit has no curves, and repeats their latest values."""
        for set_name, curves in progress.curves.items():
            for metric, curve in curves.items():
                self._curves.setdefault(set_name, {}).setdefault(metric, []).append(curve[progress.round])
        if not progress.curves:
            for combined_curves in self._curves.values():
                for combined_curve in combined_curves.values():
                    combined_curve.append(combined_curve[-1])
        elif progress.best_round == progress.round:
            self._best_round = self._n_rounds
        self._n_rounds += 1
        return Progress(self._n_rounds - 1, None, self._best_round, self._curves)
