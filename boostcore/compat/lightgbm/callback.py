"""LightGBM's callbacks. One runs before a round if it has `before_iteration`, in ascending `order`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np


class EvalResult(tuple[Any, ...]):
    """(set name, metric name, value, higher is better), and in `cv` the standard deviation over the folds."""

    dataset_name = property(itemgetter(0))
    metric_name = property(itemgetter(1))
    metric_value = property(itemgetter(2))
    maximize = property(itemgetter(3))

    @property
    def metric_std_dev(self) -> float | None:
        return self[4] if self.is_cv_result() else None

    def is_cv_result(self) -> bool:
        return len(self) == 5


@dataclass
class CallbackEnv:
    """The argument of a callback."""

    model: Any
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: Any  # a list of EvalResult, or None before a round


class EarlyStopException(Exception):
    """A callback raises this to end training, with the index and the results of the best round."""

    def __init__(self, best_iteration: int, best_score: list[Any]) -> None:
        super().__init__(best_iteration, best_score)
        self.best_iteration = best_iteration
        self.best_score = best_score


def _format_round(iteration: int, results: list[EvalResult], show_stdv: bool = True) -> str:
    texts = [
        f"{result.dataset_name}'s {result.metric_name}: {result.metric_value:g}"
        + (f" + {result.metric_std_dev:g}" if show_stdv and result.is_cv_result() else "")
        for result in results
    ]
    return "\t".join([f"[{iteration + 1}]", *texts])


@dataclass(eq=False)
class log_evaluation:
    """Print the results of every `period`-th round."""

    period: int = 1
    show_stdv: bool = True
    order = 10

    def __call__(self, env: CallbackEnv) -> None:
        if self.period > 0 and env.evaluation_result_list and (env.iteration + 1) % self.period == 0:
            print(_format_round(env.iteration, env.evaluation_result_list, self.show_stdv))


@dataclass(eq=False)
class record_evaluation:
    """Store the results of all rounds in the dict `eval_result`, by evaluation set and metric."""

    eval_result: dict[str, dict[str, list[float]]]
    order = 20

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for set_name, metric, value, _, *std in env.evaluation_result_list:
            values = {f"{metric}-mean": value, f"{metric}-stdv": std[0]} if std else {metric: value}
            for key, item in values.items():
                self.eval_result.setdefault(set_name, {}).setdefault(key, []).append(item)


class reset_parameter:
    """Set parameters before each round, from a list with one value per round or a function of its index."""

    order = 10
    before_iteration = True

    def __init__(self, **kwargs: list[Any] | Callable[[int], Any]) -> None:
        self.kwargs = kwargs

    def __call__(self, env: CallbackEnv) -> None:
        index, n_rounds = env.iteration - env.begin_iteration, env.end_iteration - env.begin_iteration
        changes = {}
        for name, schedule in self.kwargs.items():
            if not callable(schedule) and np.shape(schedule)[:1] != (n_rounds,):
                raise ValueError(
                    f"{name} must be a function or a list of {n_rounds} values; got {schedule!r}."
                )
            value = schedule(index) if callable(schedule) else schedule[index]
            if value != env.params.get(name):
                changes[name] = value
        if changes:
            env.model.reset_parameter(changes)
            env.params.update(changes)


@dataclass(eq=False)
class early_stopping:
    """Stop once any metric on any validation set has not improved for `stopping_rounds` rounds."""

    stopping_rounds: int
    first_metric_only: bool = False
    verbose: bool = True
    min_delta: float | list[float] = 0.0
    order = 30
    # For each result of a round: the best round so far, and all results of that round.
    _best_rounds: dict[int, tuple[int, list[EvalResult]]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __call__(self, env: CallbackEnv) -> None:
        results = env.evaluation_result_list
        if env.iteration == env.begin_iteration:
            self._start_monitoring(env)
        for index, (best_round, best_results) in self._best_rounds.items():
            result = results[index]
            change = result.metric_value - best_results[index].metric_value
            if (change if result.maximize else -change) > self._min_deltas[result.metric_name]:
                best_round, best_results = self._best_rounds[index] = env.iteration, results
            has_stalled = env.iteration - best_round >= self.stopping_rounds
            if has_stalled or env.iteration == env.end_iteration - 1:
                if self.verbose:
                    reason = "Early stopping, best" if has_stalled else "Did not meet early stopping. Best"
                    print(f"{reason} iteration is:\n{_format_round(best_round, best_results)}")
                raise EarlyStopException(best_round, best_results)

    def _start_monitoring(self, env: CallbackEnv) -> None:
        results = env.evaluation_result_list
        self._best_rounds = {}
        if self.stopping_rounds <= 0:
            return
        if not results:
            raise ValueError("Early stopping requires at least one validation set and one metric.")
        metrics = list(dict.fromkeys(result.metric_name for result in results))
        min_deltas = np.ravel(self.min_delta).tolist() or [0.0]
        if len(min_deltas) not in (1, len(metrics)) or min(min_deltas) < 0:
            raise ValueError(
                f"min_delta must be 1 or {len(metrics)} values of at least 0; got {self.min_delta}."
            )
        self._min_deltas = dict(zip(metrics, np.resize(min_deltas, len(metrics)), strict=True))
        if env.params.get("boosting") != "dart":  # whose later rounds change the earlier ones
            self._best_rounds = {
                index: (env.iteration, results)
                for index, result in enumerate(results)
                if result.dataset_name != env.model._train_data_name
                and not (self.first_metric_only and result.metric_name != metrics[0])
            }
        if not self._best_rounds:
            warnings.warn("Early stopping is disabled: it needs a validation set, and no DART.", stacklevel=2)
        elif self.verbose:
            print(f"Training until validation scores don't improve for {self.stopping_rounds} rounds")
