"""Progress display, user callbacks and the time limit."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from boostcore.runtime.collective import SINGLE_PROCESS, Collective

PROGRESS_BAR_DELAY_SECONDS = 2.0  # a shorter fit shows no bar


class Progress(NamedTuple):
    """The state of training after a round.

    Attributes
    ----------
    round : int
        The index of the round, from 0.
    n_rounds : int or None
        The maximum number of rounds, if it is known.
    best_round : int
        The index of the best round so far.
    curves : mapping
        The value after each round, by evaluation set and metric. Do not modify it.
    """

    round: int
    n_rounds: int | None
    best_round: int
    curves: Mapping[str, Mapping[str, Sequence[float]]]

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """The latest value, by evaluation set and metric."""
        return {
            set_name: {metric: curve[-1] for metric, curve in curves.items()}
            for set_name, curves in self.curves.items()
        }

    def __str__(self) -> str:
        return "  ".join(
            f"{set_name} {metric} {value:.6g}"
            for set_name, scores in self.scores.items()
            for metric, value in scores.items()
        )


class CallbackRunner:
    """Shows progress, calls the callbacks and enforces `time_limit`, which counts from construction."""

    def __init__(
        self,
        callbacks: Sequence[Callable[[Progress], Any]] = (),
        verbose: int | None = 0,
        time_limit: float | None = None,
        collective: Collective = SINGLE_PROCESS,
    ) -> None:
        self.callbacks = callbacks
        self.verbose = verbose if collective.rank == 0 else 0
        self.time_limit = time_limit
        self.collective = collective
        self.start_time = time.monotonic()
        is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.show_progress_bar = self.verbose is None and is_interactive
        self.progress_bar: Any = None

    def should_stop(self, progress: Progress) -> bool:
        """Report a round. Return True if a callback or the time limit, on any worker, ends training."""
        elapsed_seconds = time.monotonic() - self.start_time
        if self.verbose and progress.round % self.verbose == 0:
            print(f"round {progress.round}  {progress}".rstrip())
        if self.show_progress_bar and elapsed_seconds > PROGRESS_BAR_DELAY_SECONDS:
            self._update_progress_bar(progress)
        stop = self.time_limit is not None and elapsed_seconds >= self.time_limit
        for callback in self.callbacks:
            result = callback(progress)
            stop |= isinstance(result, bool | np.bool_) and bool(result)
        if self.collective.world_size > 1 and (self.callbacks or self.time_limit):
            return any(self.collective.allgather(stop))
        return stop

    def _update_progress_bar(self, progress: Progress) -> None:
        if self.progress_bar is None:
            from tqdm import tqdm

            self.progress_bar = tqdm(
                total=progress.n_rounds, initial=progress.round, unit=" rounds", leave=False
            )
        self.progress_bar.set_postfix_str(str(progress), refresh=False)
        self.progress_bar.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.progress_bar is not None:
            self.progress_bar.close()
