"""A callback that logs the learning curves to an MLflow run."""

import re
from dataclasses import dataclass

import mlflow

from boostcore.parameters.validators import integer_in_range
from boostcore.training.callbacks import Progress


@dataclass
class LoggingCallback:
    """Logs each metric as "SET-METRIC", with the round's index as the step. "@" becomes "_at_".

    Parameters
    ----------
    period : int, default=1
        Log every `period`-th round, and round `n_estimators - 1`.
    run_id : str, optional
        By default, the active run. MLflow starts one if there is none.
    """

    period: int = 1
    run_id: str | None = None

    def __post_init__(self) -> None:
        if not integer_in_range(1).is_valid(self.period):
            raise ValueError(f"period must be an integer of at least 1; got {self.period!r}.")

    def __call__(self, progress: Progress) -> None:
        if progress.round % self.period and progress.round + 1 != progress.n_rounds:
            return
        metrics = {
            re.sub(r"[^\w.-]", "_", f"{set_name}-{metric}".replace("@", "_at_")): value
            for set_name, scores in progress.scores.items()
            for metric, value in scores.items()
        }
        if metrics:
            mlflow.log_metrics(metrics, step=progress.round, run_id=self.run_id)
