"""XGBoost's callbacks."""

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# By evaluation set and metric, the value after each round. In `cv`, a value is (mean, standard deviation).
EvalsLog = dict[str, dict[str, list[Any]]]
MAXIMIZED_METRICS = ("auc", "pre", "map", "ndcg")  # prefixes of names, apart from "mape"


class TrainingCallback:
    """The base class of callbacks. Training stops when an iteration method returns True."""

    EvalsLog = EvalsLog

    def before_training(self, model: Any) -> Any:
        return model

    def after_training(self, model: Any) -> Any:
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return False


@dataclass(eq=False)
class LearningRateScheduler(TrainingCallback):
    """After each round, set the learning rate from a sequence or a function of that round's index."""

    learning_rates: Callable[[int], float] | Sequence[float]

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


@dataclass(eq=False, kw_only=True)
class EarlyStopping(TrainingCallback):
    """Stop after `rounds` rounds without improvement, by default of the last metric on the last set."""

    rounds: int
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    save_best: bool = False
    min_delta: float = 0.0

    def before_training(self, model: Any) -> Any:
        self._first_round = model.num_boosted_rounds()
        self._best: tuple[int, float] | None = None  # the epoch and its loss
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            raise ValueError("Early stopping requires at least one evaluation set.")
        curves = _get_entry(evals_log, self.data_name, "data_name")[1]
        metric, curve = _get_entry(curves, self.metric_name, "metric_name")
        value = curve[-1][0] if isinstance(curve[-1], tuple) else curve[-1]
        maximize = self.maximize
        if maximize is None:
            maximize = metric != "mape" and metric.startswith(MAXIMIZED_METRICS)
        loss = -value if maximize else value
        if self._best is None or loss < self._best[1] - self.min_delta:
            self._best = epoch, loss
            model.set_attr(best_score=value, best_iteration=self._first_round + epoch)
        return epoch - self._best[0] >= self.rounds

    def after_training(self, model: Any) -> Any:
        if not self.save_best:
            return model
        best_model = model[: model.best_iteration + 1]
        best_model.set_attr(best_iteration=model.best_iteration, best_score=model.best_score)
        return best_model


def _get_entry(entries: dict[str, Any], name: str | None, parameter: str) -> tuple[str, Any]:
    """Return the name and value of an entry, by default the last."""
    name = name or list(entries)[-1]
    if name not in entries:
        raise ValueError(f"{parameter} must be one of {list(entries)}; got {name!r}.")
    return name, entries[name]


@dataclass(eq=False)
class EvaluationMonitor(TrainingCallback):
    """Print the metrics of every `period`-th round, and of the last."""

    rank: int = 0
    period: int = 1
    show_stdv: bool = False
    _pending_line = None

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        texts = [
            f"\t{set_name}-{metric}:{self._format_value(curve[-1])}"
            for set_name, curves in evals_log.items()
            for metric, curve in curves.items()
        ]
        self._pending_line = f"[{epoch}]{''.join(texts)}" if texts else None
        if epoch % self.period == 0:
            self.after_training(model)
        return False

    def _format_value(self, value: Any) -> str:
        values = value[: 1 + self.show_stdv] if isinstance(value, tuple) else [value]
        return "+".join(f"{item:.5f}" for item in values)

    def after_training(self, model: Any) -> Any:
        if self._pending_line is not None:
            print(self._pending_line)
            self._pending_line = None
        return model


@dataclass(eq=False)
class TrainingCheckPoint(TrainingCallback):
    """Save the model as `name`_`round` in `directory`, every `interval` rounds."""

    directory: str | os.PathLike[str]
    name: str = "model"
    as_pickle: bool = False
    interval: int = 100
    default_format = "ubj"

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch and epoch % self.interval == 0:
            extension = "pkl" if self.as_pickle else self.default_format
            path = Path(self.directory, f"{self.name}_{model.num_boosted_rounds() - 1}.{extension}")
            path.write_bytes(pickle.dumps(model) if self.as_pickle else model.save_raw(extension))
        return False
