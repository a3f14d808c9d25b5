"""User-defined metrics."""

import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.metrics.base import Metric
from boostcore.objectives.base import Loss
from boostcore.objectives.custom import make_read_only_view, to_user_layout
from boostcore.runtime.collective import Collective
from boostcore.runtime.thread_pool import ThreadPool

# Part of the ValueError that scikit-learn's label metrics, and functions that call them, raise for
# probabilities. Their signatures do not distinguish them from metrics of probabilities.
LABELS_REQUIRED_MESSAGE = "metrics can't handle a mix of"
CLASSIFICATION_TASKS = ("binary", "multiclass", "multilabel")
HIGHER_IS_BETTER_SUFFIXES = ("_score", "_corrcoef")


class CustomMetric(Metric):
    """Calls `function(y_true, y_pred)` on the evaluation rows of all workers.

    Lower is better unless the function has a true attribute `higher_is_better` or, as in scikit-learn,
    a name that ends in `_score` or `_corrcoef`. A function that rejects probabilities as `f1_score` does
    receives the predicted class codes.
    """

    def __init__(
        self, function: Callable[..., Any], loss: Loss, target: Target, collective: Collective
    ) -> None:
        self.function = function
        unwrapped = getattr(function, "func", function)  # the function inside a functools.partial
        name = getattr(unwrapped, "__name__", type(unwrapped).__name__).strip("<>")
        default_direction = getattr(unwrapped, "higher_is_better", name.endswith(HIGHER_IS_BETTER_SUFFIXES))
        self.higher_is_better = bool(getattr(function, "higher_is_better", default_direction))
        super().__init__(name, loss, target, collective)

    def prepare(self, loss: Loss) -> None:
        target = self.gather_target()
        self.needs_labels = False
        self.n_classes = max(2, loss.n_classes)
        self.y_true = make_read_only_view(target.y)
        parameters = inspect.signature(self.function).parameters
        metadata = {"sample_weight": target.weight, "qid": target.query, "event": target.event}
        self.keyword_arguments = {
            name: make_read_only_view(values)
            for name, values in metadata.items()
            if values is not None and name in parameters
        }
        if target.weight is not None and "sample_weight" not in parameters:
            raise TypeError(
                f"eval_metric={self.name} requires a sample_weight parameter, because the evaluation set is "
                f"weighted; got the parameters {list(parameters)}."
            )

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        y_pred = to_user_layout(self.gather_rows(self.apply_link(scores), axis=1))
        if not self.needs_labels:
            try:
                return self._call_function(y_pred)
            except ValueError as error:
                if self.task not in CLASSIFICATION_TASKS or LABELS_REQUIRED_MESSAGE not in str(error):
                    raise
            self._check_direction()
            self.needs_labels = True
        labels = y_pred.argmax(axis=1) if self.task == "multiclass" else y_pred > 0.5
        return self._call_function(labels.astype(self.y_true.dtype))

    def _check_direction(self) -> None:
        """Raise ValueError if `higher_is_better` prefers wrong labels to correct ones."""
        correct_value = self._call_function(self.y_true)
        wrong_value = self._call_function((self.y_true + 1) % self.n_classes)
        if correct_value != wrong_value and (correct_value > wrong_value) != self.higher_is_better:
            raise ValueError(
                f"eval_metric={self.name} returns {correct_value:g} for correct labels and {wrong_value:g} "
                f"for wrong ones; set its attribute higher_is_better to {not self.higher_is_better}."
            )

    def _call_function(self, y_pred: np.ndarray) -> float:
        value = self.function(self.y_true, y_pred, **self.keyword_arguments)
        if not isinstance(value, Real):
            raise TypeError(f"eval_metric={self.name} must return one number; got {value!r}.")
        if math.isnan(value):
            raise ValueError(f"eval_metric={self.name} returned NaN.")
        return float(value)
