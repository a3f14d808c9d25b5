"""Converts scikit-learn's parameters of a random forest, some of which are relative to the data."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from boostcore.training.problem import TrainingProblem
from boostcore.tree.gradient_quantization import MAX_OUTPUTS

SPLIT_CRITERIA = {"entropy": "entropy", "log_loss": "entropy", "poisson": "poisson"}  # others are "newton"
MAX_BOOTSTRAP_RATE = 16  # the expected number of copies of a row


def resolve_forest_settings(
    settings: Mapping[str, Any], parameters: Mapping[str, Any], problem: TrainingProblem
) -> dict[str, Any]:
    """Return `settings`, fields of TrainingSettings, completed from a forest's `parameters` and the data."""
    n_rows = problem.n_total_rows
    n_outputs = problem.target.y.shape[1] if problem.target.y.ndim == 2 else 1
    if problem.task == "multiclass" and problem.classes is not None:
        n_outputs = len(problem.classes)
    resolved = dict(settings)
    resolved.setdefault("colsample_bynode", _get_column_fraction(parameters["max_features"], problem))
    for name, minimum in (("min_samples_leaf", 1), ("min_samples_split", 2)):
        if not isinstance(resolved.get(name, minimum), Integral):
            resolved[name] = max(minimum, math.ceil(resolved[name] * n_rows))
    rate = _get_sampling_rate(parameters["max_samples"], n_rows)
    resolved.update(sampling="bootstrap" if parameters["bootstrap"] else "uniform", subsample=rate)
    # The weights have mean 1, and the hessians of a leaf are summed over the outputs that the search sees.
    total_weight = rate * n_rows
    min_weight = parameters["min_weight_fraction_leaf"] * total_weight * min(n_outputs, MAX_OUTPUTS)
    resolved["min_child_weight"] = max(resolved["min_child_weight"], min_weight)
    criterion = SPLIT_CRITERIA.get(parameters["criterion"], "newton")
    if criterion != "newton":
        _check_likelihood_criterion(parameters["criterion"], problem, n_outputs)
    gain_per_impurity = _get_gain_per_impurity(criterion, problem.task, n_outputs)
    gamma = parameters["min_impurity_decrease"] * total_weight * gain_per_impurity
    return {**resolved, "split_criterion": criterion, "gamma": gamma}


def _get_column_fraction(max_features: Any, problem: TrainingProblem) -> float:
    n_features = max(1, int(problem.data.binned.bin_edges.is_usable.sum()))
    if max_features == "auto":
        return 1 / 3 if problem.task == "regression" else 1 / math.sqrt(n_features)
    counts = {None: n_features, "sqrt": math.sqrt(n_features), "log2": math.log2(n_features)}
    if max_features in counts:
        count = counts[max_features]
    else:
        count = int(max_features) if isinstance(max_features, Integral) else max_features * n_features
    return min(1.0, max(1, int(count)) / n_features)


def _get_sampling_rate(max_samples: Any, n_rows: int) -> float:
    rate = int(max_samples) / n_rows if isinstance(max_samples, Integral) else max_samples or 1.0
    if rate > MAX_BOOTSTRAP_RATE:
        raise ValueError(
            f"max_samples must be at most {MAX_BOOTSTRAP_RATE} times the {n_rows} rows; got {max_samples}."
        )
    return max(rate, 1 / n_rows)


def _get_gain_per_impurity(criterion: str, task: str, n_outputs: int) -> float:
    """Return the split gain, per unit of weight, of a decrease of scikit-learn's impurity by 1."""
    if criterion == "newton":
        return {"binary": 1 / 4, "multiclass": 1 / 2}.get(task, n_outputs / 2)
    return math.log(2) if criterion == "entropy" else n_outputs


def _check_likelihood_criterion(name: str, problem: TrainingProblem, n_outputs: int) -> None:
    if n_outputs > MAX_OUTPUTS:
        raise ValueError(
            f"criterion={name!r} supports at most {MAX_OUTPUTS} classes or targets; got {n_outputs}."
        )
    if problem.monotone is not None:
        raise ValueError(f"criterion={name!r} cannot be combined with monotone constraints.")
    y = problem.gather_targets()[0]
    if name == "poisson" and ((y < 0).any() or not y.any()):
        raise ValueError("criterion='poisson' requires y with no negative value and a positive sum.")
