"""Fitting a probability calibration to out-of-sample raw scores."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from boostcore.model.calibration import CALIBRATION_METHODS, Calibration, compute_calibration_input
from boostcore.model.history import Holdout
from boostcore.model.holdout_summary import ScoreGroups
from boostcore.model.model import Model

COST_KEYS = ("false_positive", "false_negative")
MIN_GROUP_ROWS = 5
MAX_GROUPS_PER_LABEL = 256
NO_HOLDOUT_MESSAGE = (
    "This model has no held-out scores. Call calibrate(X, y) with rows that it was not fitted on, "
    "or fit it with n_estimators='auto' or an eval_set."
)


def calibrate_model(
    model: Model,
    holdout: Holdout | None = None,
    method: str | None = "sigmoid",
    costs: Mapping[str, float] | None = None,
) -> Model:
    """Return a copy of a classifier with a new calibration.

    Parameters
    ----------
    model : Model
        A classifier. Any existing calibration is replaced.
    holdout : Holdout, default=None
        The out-of-sample scores and labels to fit. None uses those that the model keeps.
    method : {"sigmoid", "temperature", "isotonic"} or None, default="sigmoid"
        The calibration method. None leaves the probabilities uncalibrated.
    costs : mapping of str to float, default=None
        The costs of a "false_positive" and a "false_negative", which determine the decision threshold.

    Returns
    -------
    model : Model
    """
    if method is not None and method not in CALIBRATION_METHODS:
        raise ValueError(f"method must be one of {CALIBRATION_METHODS} or None; got {method!r}.")
    threshold = None if costs is None else _compute_decision_threshold(model, costs)
    if method is not None:
        calibration = _fit_calibration(model, method, holdout or model.stored_holdout)
    elif holdout is not None:
        raise ValueError("X and y have no effect with method=None, which fits no calibration.")
    elif costs is None:
        return replace(model, calibration=None)
    else:
        calibration = _create_identity_calibration(model)
    return replace(model, calibration=replace(calibration, threshold=threshold))


def group_scores(model: Model, holdout: Holdout, merge_rows: bool = True) -> tuple[ScoreGroups, ...]:
    """Return the `ScoreGroups` of each output. Without `merge_rows`, every row is a group."""
    inputs, y_true, weight = _read_samples(model, holdout)
    outputs = []
    for output_inputs, output_y in zip(inputs.T, y_true.T, strict=True):
        parts = []
        for label, fractions in enumerate((1 - output_y, output_y)):
            rows = np.flatnonzero(fractions > 0)  # excludes NaN
            rows = rows[np.argsort(output_inputs[rows])]
            starts = _get_group_starts(len(rows)) if merge_rows else np.arange(len(rows))
            row_weights = weight[rows] * fractions[rows]
            terms = (row_weights * output_inputs[rows], row_weights, fractions[rows])
            input_sums, weights, counts = (np.add.reduceat(values, starts) for values in terms)
            parts.append([np.full(len(starts), label), input_sums / weights, weights, counts])
        labels, means, weights, counts = np.concatenate(parts, axis=1)
        outputs.append(ScoreGroups(labels=labels, inputs=means, weights=weights, counts=counts))
    return tuple(outputs)


def fit_softmax_calibrations(model: Model, holdout: Holdout) -> tuple[Calibration, ...]:
    """Return the "sigmoid" and "temperature" calibrations of mutually exclusive classes; else nothing."""
    if not _has_exclusive_classes(model):
        return ()
    inputs, one_hot, weight = _read_samples(model, holdout)
    targets = _smooth_platt_targets(one_hot, one_hot.sum(axis=0))
    identity = _create_identity_calibration(model)
    calibrations = []
    for method in ("sigmoid", "temperature"):
        slope, intercept = _fit_softmax(inputs, targets, weight, fit_intercept=method == "sigmoid")
        calibrations.append(
            replace(identity, method=method, slope=slope * identity.slope, intercept=intercept)
        )
    return tuple(calibrations)


def _has_exclusive_classes(model: Model) -> bool:
    return model.task != "multilabel" and model.forest.n_outputs > 1


def _create_identity_calibration(model: Model) -> Calibration:
    n_outputs = model.forest.n_outputs
    exclusive = _has_exclusive_classes(model)
    return Calibration(
        method=None, exclusive=exclusive, slope=np.ones(n_outputs), intercept=np.zeros(n_outputs)
    )


def _read_samples(model: Model, holdout: Holdout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the calibration inputs and 0/1 targets, each (n_rows, n_outputs), and weights of mean 1."""
    exclusive = _has_exclusive_classes(model)
    # Column-major order makes the reductions over a few classes several times faster.
    inputs = compute_calibration_input(np.asfortranarray(holdout.scores), model.link, exclusive)
    weight = np.ones(len(inputs)) if holdout.weight is None else holdout.weight / holdout.weight.mean()
    y_true = holdout.y.reshape(len(inputs), -1)
    if exclusive and y_true.shape[1] == 1:
        y_true = y_true == np.arange(inputs.shape[1])
    return inputs, np.asfortranarray(y_true, np.float64), weight


def _get_group_starts(n_rows: int) -> np.ndarray:
    """Divide sorted rows into groups, which are smallest in the tails, where the labels overlap."""
    fractions = np.sin(np.linspace(0, np.pi / 2, MAX_GROUPS_PER_LABEL + 1)) ** 2
    starts = np.unique((fractions * n_rows / MIN_GROUP_ROWS).astype(np.intp)) * MIN_GROUP_ROWS
    return starts[starts <= max(n_rows - MIN_GROUP_ROWS, 0)] if n_rows else starts[:0]


def _compute_decision_threshold(model: Model, costs: Mapping[str, float]) -> float:
    """Return the probability at which both decisions have the same expected cost."""
    if model.task == "multiclass":
        raise ValueError(
            f"costs sets a threshold between two classes; this model has {model.forest.n_outputs} classes."
        )
    if not isinstance(costs, Mapping) or set(costs) != set(COST_KEYS):
        raise ValueError(f"costs must be a dict with the keys {COST_KEYS}; got {costs!r}.")
    if not all(isinstance(cost, Real) and 0 < float(cost) < np.inf for cost in costs.values()):
        raise ValueError(f"The values of costs must be positive, finite numbers; got {costs!r}.")
    return float(costs["false_positive"] / (costs["false_positive"] + costs["false_negative"]))


def _fit_calibration(model: Model, method: str, holdout: Holdout | None) -> Calibration:
    """Fit `method` to `holdout`, or to the model's summary if that is None."""
    summary = model.holdout_summary
    if holdout is not None:
        # Isotonic knots are stored, so they must be centroids of several rows.
        groups = group_scores(model, holdout, merge_rows=method == "isotonic")
        softmax_calibrations = () if method == "isotonic" else fit_softmax_calibrations(model, holdout)
    elif summary is not None:
        groups, softmax_calibrations = summary.score_groups, summary.softmax_calibrations
    else:
        raise ValueError(NO_HOLDOUT_MESSAGE)
    label_sets = [set(output.labels.tolist()) for output in groups]
    has_both_labels = [len(labels) == 2 for labels in label_sets]
    if not all(label_sets) or not any(has_both_labels):
        raise ValueError(
            "Calibration requires y to have at least two classes, and a non-missing value for every label."
        )
    for calibration in softmax_calibrations:
        if calibration.method == method:
            return calibration
    identity = _create_identity_calibration(model)
    if method == "isotonic":
        return replace(identity, method=method, knots=tuple(map(_fit_isotonic, groups)))
    coefficients = [_fit_logistic(output, fit_intercept=method == "sigmoid") for output in groups]
    slopes, intercepts = zip(*coefficients, strict=True)
    return replace(identity, method=method, slope=np.array(slopes), intercept=np.array(intercepts))


def _smooth_platt_targets(one_hot: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """Apply Platt's label smoothing, of 1 / (n + 2) for a class with n rows, to (n_rows, n_classes) targets.

    Without it, perfectly separated classes would give an infinite slope.
    """
    label_smoothing = 1 / (class_counts + 2)
    other_fractions = label_smoothing / (one_hot.shape[1] - 1)
    other_targets = (one_hot * other_fractions).sum(axis=1, keepdims=True)
    return one_hot * (1 - label_smoothing - other_fractions) + other_targets


def _smooth_group_labels(groups: ScoreGroups) -> np.ndarray:
    one_hot = np.column_stack([1 - groups.labels, groups.labels])
    return _smooth_platt_targets(one_hot, groups.counts @ one_hot)


def _fit_logistic(groups: ScoreGroups, fit_intercept: bool) -> tuple[float, float]:
    """Return the slope and intercept for one binary output, fitted as a two-class softmax."""
    logits = np.column_stack([np.zeros_like(groups.inputs), groups.inputs])
    slope, intercept = _fit_softmax(logits, _smooth_group_labels(groups), groups.weights, fit_intercept)
    return slope, intercept[1] - intercept[0]


def _fit_softmax(
    logits: np.ndarray, targets: np.ndarray, weight: np.ndarray, fit_intercept: bool
) -> tuple[float, np.ndarray]:
    """Return the slope >= 0 and intercepts that minimize the log loss of softmax(slope * logits + intercept).

    `logits` and `targets` have shape (n_rows, n_classes).
    """
    from scipy.optimize import minimize

    n_classes = targets.shape[1]
    normalized_weight = weight / weight.sum()
    scale = float(logits.std(axis=1).mean()) or 1.0
    logits = logits / scale
    weighted_targets = normalized_weight[:, None] * targets
    target_moments = np.append(np.sum(weighted_targets * logits), weighted_targets.sum(axis=0))

    def compute_loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        values = coefficients[0] * logits + coefficients[1:]
        maxima = values.max(axis=1)
        values -= maxima[:, None]
        totals = np.exp(values, out=values).sum(axis=1)
        loss = np.sum(normalized_weight * (maxima + np.log(totals))) - np.sum(coefficients * target_moments)
        values *= (normalized_weight / totals)[:, None]  # the weighted probabilities
        return loss, np.append(np.sum(values * logits), values.sum(axis=0)) - target_moments

    intercept_bounds = (None, None) if fit_intercept else (0, 0)
    bounds = [(0, None), *[intercept_bounds] * n_classes]
    initial_value = np.append(1.0, np.zeros(n_classes))
    coefficients = minimize(
        compute_loss_and_gradient, initial_value, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-11
    ).x
    return coefficients[0] / scale, coefficients[1:]


def _fit_isotonic(groups: ScoreGroups) -> np.ndarray:
    """Return knots of shape (2, n_knots), one at the centroid of each constant block of the isotonic fit.

    Interpolating between the centroids, unlike the step function, preserves the ranking of the rows.
    """
    from scipy.optimize import isotonic_regression

    unique_inputs, inverse = np.unique(groups.inputs, return_inverse=True)
    total_weights = np.bincount(inverse, groups.weights)
    mean_targets = np.bincount(inverse, groups.weights * _smooth_group_labels(groups)[:, 1]) / total_weights
    result = isotonic_regression(mean_targets, weights=total_weights)
    # Blocks whose values differ only by rounding are one block, or rounding would rank the rows between them.
    block_starts = np.flatnonzero(np.diff(result.x, prepend=-1) > 1e-12)
    block_weights = np.add.reduceat(total_weights, block_starts)
    centroids = np.add.reduceat(unique_inputs * total_weights, block_starts) / block_weights
    # Rounding error can put adjacent knots out of order.
    return np.maximum.accumulate([centroids, result.x[block_starts]], axis=1)
