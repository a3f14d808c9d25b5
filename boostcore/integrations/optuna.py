"""A callback that reports each round to an Optuna trial, and prunes it."""

from dataclasses import dataclass
from typing import Any

import optuna

from boostcore.training.callbacks import Progress


@dataclass
class PruningCallback:
    """Reports a metric after each round, and raises `optuna.TrialPruned` if the study's pruner says so.

    Parameters
    ----------
    trial : optuna.Trial
        Its study's direction must be that of the metric.
    metric : str, optional
        By default, the last one of `eval_metric`, which early stopping also uses.
    set_name : str, optional
        The evaluation set, such as "validation_0". By default, the last one.
    """

    trial: Any
    metric: str | None = None
    set_name: str | None = None

    def __call__(self, progress: Progress) -> None:
        scores = progress.scores
        if not scores:
            raise ValueError("PruningCallback requires a fit with an eval_set.")
        value = _get_entry(_get_entry(scores, self.set_name, "set_name"), self.metric, "metric")
        self.trial.report(value, progress.round)
        if self.trial.should_prune():
            raise optuna.TrialPruned(f"The trial was pruned at round {progress.round}.")

    def __deepcopy__(self, memo: dict[int, Any]) -> "PruningCallback":
        return self  # a clone of the estimator must report to the same study, not to a copy


def _get_entry(entries: dict[str, Any], name: str | None, parameter: str) -> Any:
    if name is not None and name not in entries:
        raise ValueError(f"{parameter} must be one of {list(entries)}; got {name!r}.")
    return entries[name or list(entries)[-1]]
