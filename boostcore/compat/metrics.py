"""The evaluation metrics of LightGBM and XGBoost, whose values differ from boostcore's by constants."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from boostcore.compat.matrix import Matrix
from boostcore.data.target import Target
from boostcore.metrics.registry import make_metrics
from boostcore.objectives.registry import make_loss
from boostcore.runtime.thread_pool import ThreadPool

MIN_PROBABILITY = 1e-15

# From predictions of shape (n_rows,) or (n_rows, n_outputs) to the metric's value.
BoundMetric = Callable[[np.ndarray, ThreadPool], float]


def _compute_log_losses(y: np.ndarray, p: np.ndarray, _: Any) -> np.ndarray:
    if ((y == 0) | (y == 1)).all():
        return -np.log(np.maximum(np.where(y == 1, p, 1 - p), MIN_PROBABILITY))
    return -y * np.log(np.maximum(p, MIN_PROBABILITY)) - (1 - y) * np.log(np.maximum(1 - p, MIN_PROBABILITY))


def _compute_huber_losses(y: np.ndarray, p: np.ndarray, delta: float) -> np.ndarray:
    errors = abs(p - y)
    return np.where(errors <= delta, errors**2 / 2, delta * (errors - delta / 2))


def _compute_pinball_losses(y: np.ndarray, p: np.ndarray, levels: Any) -> np.ndarray:
    errors = (y[:, None] if p.ndim > y.ndim else y) - p
    return errors * (levels - (errors < 0))


def _select_true_class(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    return p[np.arange(len(y)), y.astype(np.intp)]


# From (y, predictions, parameter) to the loss of each row, or of each row and output.
ROW_LOSSES: dict[str, Callable[[np.ndarray, np.ndarray, Any], np.ndarray]] = {
    "squared_error": lambda y, p, _: (p - y) ** 2,
    "squared_log_error": lambda y, p, _: (np.log1p(p) - np.log1p(y)) ** 2,
    "absolute_error": lambda y, p, _: abs(p - y),
    "relative_error": lambda y, p, _: abs((p - y) / y),
    "bounded_relative_error": lambda y, p, _: abs(p - y) / np.maximum(abs(y), 1),
    "huber": _compute_huber_losses,
    "pseudo_huber": lambda y, p, delta: delta**2 * (np.sqrt(1 + ((p - y) / delta) ** 2) - 1),
    "fair": lambda y, p, c: c * abs(p - y) - c * c * np.log1p(abs(p - y) / c),
    "pinball": _compute_pinball_losses,
    "poisson": lambda y, p, _: np.maximum(p, 1e-10) - y * np.log(np.maximum(p, 1e-10)),
    "poisson_likelihood": lambda y, p, _: ROW_LOSSES["poisson"](y, p, None) + gammaln(y + 1),
    "gamma": lambda y, p, _: y / p + np.log(p),
    "gamma_deviance": lambda y, p, _: 2 * (y / p - np.log(y / p) - 1),
    "tweedie": lambda y, p, power: p ** (1 - power) * (p / (2 - power) - y / (1 - power)),
    "logloss": _compute_log_losses,
    "error": lambda y, p, threshold: (p > (0.5 if threshold is None else threshold)) != (y > 0),
    "multiclass_logloss": lambda y, p, _: -np.log(np.maximum(_select_true_class(y, p), MIN_PROBABILITY)),
    "multiclass_error": lambda y, p, _: p.argmax(axis=1) != y,
}
ORDER_METRICS = ("auc", "pr_auc", "ndcg", "map")  # boostcore's, which depend only on the order of the rows


class MetricSpec(NamedTuple):
    """A metric of another library."""

    formula: str  # a key of ROW_LOSSES, or one of ORDER_METRICS
    parameter: str | None = None  # the library's parameter that is the formula's argument
    reduction: str = "mean"  # or "root_mean" or "sum"

    @property
    def higher_is_better(self) -> bool:
        return self.formula in ORDER_METRICS


class Metric(NamedTuple):
    """A metric under the name that the library reports, with the value of its parameter."""

    name: str
    spec: MetricSpec
    argument: Any = None


def bind_metric(metric: Metric, rows: Matrix) -> BoundMetric:
    """Return the function that evaluates `metric` on the predictions for `rows`."""
    y, weight = rows.label, rows.get_row_weights()
    if y is None:
        raise ValueError(f"The metric {metric.name!r} requires an evaluation set with labels.")
    if metric.spec.formula in ("ndcg", "map"):
        name = metric.spec.formula + ("" if metric.argument is None else f"@{int(metric.argument)}")
        return _bind_order_metric(name, Target(y=y, weight=weight, query=rows.get_query_ids()))
    if metric.spec.formula in ORDER_METRICS:
        return _bind_area(metric.spec.formula, y, weight)
    total_weight = len(y) if weight is None else weight.sum()

    def evaluate(predictions: np.ndarray, _: ThreadPool) -> float:
        is_multiclass = metric.spec.formula.startswith("multiclass")
        if metric.spec.formula != "pinball" and (predictions.ndim > y.ndim) != is_multiclass:
            raise ValueError(
                f"The metric {metric.name!r} does not apply to predictions of shape {predictions.shape}."
            )
        losses = ROW_LOSSES[metric.spec.formula](y, predictions, metric.argument)
        losses = losses.mean(axis=1) if losses.ndim == 2 else losses
        total = float((losses if weight is None else losses * weight).sum())
        if metric.spec.reduction == "sum":
            return total
        return float(total / total_weight) ** (0.5 if metric.spec.reduction == "root_mean" else 1)

    return evaluate


def _bind_order_metric(name: str, target: Target) -> BoundMetric:
    objective, task = ("logloss", "binary") if name in ("auc", "pr_auc") else ("pairwise", "ranking")
    (metric,) = make_metrics(name, make_loss(objective, target, task=task), target)
    return lambda predictions, thread_pool: metric.evaluate(
        np.ascontiguousarray(predictions)[None], thread_pool
    )


def _bind_area(name: str, y: np.ndarray, weight: np.ndarray | None) -> BoundMetric:
    """Bind an area under a curve. Classes count by their weight, and the columns of a 2-D y equally."""
    areas: dict[int, BoundMetric] = {}

    def compute_area(
        output: int, is_positive: np.ndarray, scores: np.ndarray, thread_pool: ThreadPool
    ) -> float:
        if output not in areas:
            areas[output] = _bind_order_metric(name, Target(y=is_positive.astype(np.float32), weight=weight))
        return areas[output](scores, thread_pool)

    def evaluate(predictions: np.ndarray, thread_pool: ThreadPool) -> float:
        if predictions.ndim == 1:
            return compute_area(0, y > 0, predictions, thread_pool)
        indicators = y > 0 if y.ndim == 2 else y[:, None] == np.arange(predictions.shape[1])
        fractions = np.ones(y.shape[1]) if y.ndim == 2 else np.average(indicators, axis=0, weights=weight)
        outputs = np.flatnonzero(fractions).tolist()
        values = [compute_area(k, indicators[:, k], predictions[:, k], thread_pool) for k in outputs]
        return float(np.average(values, weights=fractions[outputs]))

    return evaluate
