"""Heuristic checks for common model defects. Each finding states the values that triggered it."""

from typing import NamedTuple

import numpy as np

from boostcore.diagnostics.drift_table import DriftTable
from boostcore.inspection.metrics import Score
from boostcore.model.model import Model
from boostcore.reporting.bias import Bias, measure_bias
from boostcore.reporting.context import ReportContext

MIN_SKILL = 0.01
# Overfitting is reported if both the relative and the absolute threshold are exceeded, either by the
# decrease in skill after the best round, or by the generalization gap in skill.
MAX_RELATIVE_SKILL_DECREASE = 0.1
MAX_ABSOLUTE_SKILL_DECREASE = 0.03
MAX_RELATIVE_GENERALIZATION_GAP = 0.5
MAX_ABSOLUTE_GENERALIZATION_GAP = 0.3
MIN_OUTSIDE_FRACTION = 0.25  # of the rows, beyond a column's training range
MIN_SHIFT_EFFECT = 0.05  # of ColumnDrift.effect, or of the gain
MIN_BIAS_ERROR_FRACTION = 0.1
LEAKAGE_GAIN_FRACTION = 0.85
LEAKAGE_SKILL = 0.8
MIN_ROWS_FOR_ID_DETECTION = 50  # fewer values are often all distinct in an ordinary column
MAX_LISTED_NAMES = 5


class Finding(NamedTuple):
    """A potential defect of the model, with a short `title` and the supporting values in `detail`."""

    title: str
    detail: str


def collect_findings(context: ReportContext, drift: DriftTable | None) -> list[Finding]:
    bias = measure_bias(context)
    shift = _diagnose_shift(context, drift, bias)
    low_skill = _check_low_skill(context)
    overfitting = _check_late_overfitting(context) or _check_generalization_gap(context)
    accuracy_findings = [low_skill, overfitting]
    if shift is not None and (low_skill or overfitting):  # then neither is the cause
        accuracy_findings = [shift._replace(detail=f"{_format_primary_score(context)} {shift.detail}")]
    elif overfitting is not None and context.model.resolved_params.get("validation") == "folds":
        accuracy_findings = [low_skill, _describe_optimistic_validation(context)]
    findings = [
        *accuracy_findings,
        _check_bias(context, bias, has_shift=shift is not None),
        _check_target_leakage(context),
        _check_id_columns(context),
        _check_drift(drift),
    ]
    return [finding for finding in findings if finding is not None]


def compute_skill(score: Score, metric_name: str) -> float:
    """Return the skill score: 0 for the best constant prediction, and 1 for a perfect model."""
    if metric_name == "normal":  # a negative log density has no minimum, but its exponential is a scale
        return float(-np.expm1(-max(score.improvement, -50)))
    max_improvement = 1 - score.constant if score.higher_is_better else abs(score.constant)
    return score.improvement / max_improvement if max_improvement > 0 else 0.0


def _compute_primary_skill(context: ReportContext, metric_value: float) -> float:
    """Return the skill of a model whose primary metric is `metric_value`."""
    return compute_skill(context.primary_score._replace(model=metric_value), context.primary_metric_name)


def _format_primary_score(context: ReportContext) -> str:
    score = context.primary_score
    return (
        f"{context.primary_metric_name} is {score.model:.4g} for the model, "
        f"and {score.constant:.4g} for a constant prediction."
    )


def _diagnose_shift(context: ReportContext, drift: DriftTable | None, bias: Bias | None) -> Finding | None:
    """Return a difference from the training data that is large enough to explain a loss of accuracy."""
    names, columns = context.model.schema.names, context.model.schema.columns
    rows = [row for row in drift or () if row.drifted]
    for row in rows:
        index = names.index(row.column)
        if row.outside > MIN_OUTSIDE_FRACTION and columns[index].kind == "datetime":
            return Finding(
                "The forecast fails",
                f"{row.outside:.0%} of the rows are outside the training period of “{row.column}”, and the "
                "patterns of that period do not continue. Refit with recent rows, add lagged targets as "
                "columns, or predict the change from a baseline that is passed as offset.",
            )
        if row.outside > MIN_OUTSIDE_FRACTION and context.gain_fractions[index] > MIN_SHIFT_EFFECT:
            return Finding(
                "The model has to extrapolate",
                f"{row.outside:.0%} of the rows are outside the training range of “{row.column}”, where "
                "trees are constant. Refit with rows from that range, or pass the trend as offset.",
            )
    if shifted_names := [row.column for row in rows if row.effect > MIN_SHIFT_EFFECT]:
        return Finding(
            "The evaluation data is unlike the training data",
            f"The model relies on {_format_names(shifted_names)}, whose values have shifted. Check how they "
            "are computed, or refit with rows like these.",
        )
    if (
        bias is not None
        and bias.is_significant
        and bias.error_fraction > MIN_BIAS_ERROR_FRACTION
        and not _get_bias_hint(context.model)
    ):
        return Finding(
            "The level of the target has changed",
            f"A constant error accounts for {bias.error_fraction:.0%} of the squared error. Check the unit "
            "of y and the offset, or refit with rows like these.",
        )
    return None


def _describe_optimistic_validation(context: ReportContext) -> Finding:
    """A default fit stops by cross-validation, so fewer rounds or smaller trees are not the remedy."""
    return Finding(
        "Cross-validation was too optimistic",
        f"{_format_primary_score(context)} The model did much better on the rows that fit held out, so "
        "these rows follow other patterns. If rows belong to groups or are ordered in time, pass groups to "
        "fit, or set time_column.",
    )


def _get_bias_hint(model: Model) -> str | None:
    """Return the remedy if the model's parameters cause a bias by design."""
    is_calibrated = model.calibration is not None and model.calibration.method is not None
    if model.parameters.get("class_weight") is not None and not is_calibrated:
        return "class_weight shifts the probabilities. Call calibrate to undo that."
    if model.objective in ("absolute_error", "huber"):
        return f"The objective “{model.objective}” does not estimate the mean. For totals, use one that does."
    return None


def _check_bias(context: ReportContext, bias: Bias | None, has_shift: bool) -> Finding | None:
    if bias is None or not bias.is_significant:
        return None
    if has_shift:
        hint = "The data has changed since the fit, so refit with rows like these."
    elif context.model.is_classifier:
        hint = "Check that the weights and the sampling are those of the fit, or calibrate on recent rows."
    else:
        hint = "Check that the weights and the offset are defined as in the fit, or refit with recent rows."
    detail = f"{bias.format_means()} {_get_bias_hint(context.model) or hint}"
    return Finding(f"The model predicts {bias.format_amount()}", detail)


def _check_low_skill(context: ReportContext) -> Finding | None:
    score = context.primary_score
    if _compute_primary_skill(context, score.model) >= MIN_SKILL:
        return None
    detail = _format_primary_score(context)
    auc = context.metrics.get("auc")
    min_significant_auc = 0.5 + max(0.1, 1.5 / np.sqrt(len(context.target)))
    if auc is not None and auc.model > min_significant_auc:
        hint = f" The model does separate the classes (auc {auc.model:.3f}), so calibrate it."
        return Finding("The probabilities are no better than a constant", detail + hint)
    return Finding("The model learned little or nothing", detail)


def _check_late_overfitting(context: ReportContext) -> Finding | None:
    """Compare the complete model with its best truncation on the evaluation data."""
    score = context.primary_score
    round_counts, metric_values = context.staged_metric
    best_index = metric_values.argmax() if score.higher_is_better else metric_values.argmin()
    best_skill = _compute_primary_skill(context, metric_values[best_index])
    skill_decrease = best_skill - _compute_primary_skill(context, score.model)
    if skill_decrease > max(MAX_RELATIVE_SKILL_DECREASE * best_skill, MAX_ABSOLUTE_SKILL_DECREASE):
        return Finding(
            "Heavy overfitting",
            f"On the evaluation data, {context.primary_metric_name} is {metric_values[best_index]:.4g} "
            f"after {round_counts[best_index]:,} rounds, but {score.model:.4g} after all "
            f"{round_counts[-1]:,}. Reduce n_estimators or use early stopping.",
        )
    return None


def _check_generalization_gap(context: ReportContext) -> Finding | None:
    """Compare with every recorded curve, because any evaluation set may have been the training data."""
    metric_name = context.primary_metric_name
    metric_value = context.primary_score.model
    for set_name, curve_by_metric in context.model.history.curves.items():
        curve = curve_by_metric.get(metric_name, np.empty(0))[: context.model.forest.n_rounds]
        if len(curve) == 0:
            continue
        training_skill = _compute_primary_skill(context, curve[-1])
        generalization_gap = training_skill - _compute_primary_skill(context, metric_value)
        max_gap = max(MAX_RELATIVE_GENERALIZATION_GAP * training_skill, MAX_ABSOLUTE_GENERALIZATION_GAP)
        if generalization_gap > max_gap:
            return Finding(
                "Heavy overfitting",
                f"{metric_name} was {curve[-1]:.4g} on “{set_name}” in training, but is {metric_value:.4g} "
                "on the evaluation data. Try smaller trees, stronger regularization or more rows.",
            )
    return None


def _check_target_leakage(context: ReportContext) -> Finding | None:
    column = context.gain_fractions.argmax()
    gain_fraction = context.gain_fractions[column]
    skill = _compute_primary_skill(context, context.primary_score.model)
    if len(context.gain_fractions) > 1 and gain_fraction > LEAKAGE_GAIN_FRACTION and skill > LEAKAGE_SKILL:
        return Finding(
            "A column looks like a leak",
            f"“{context.model.schema.names[column]}” accounts for {gain_fraction:.0%} of the gain, and the "
            f"model's skill is {skill:.0%}. Check that the column is available at prediction time.",
        )
    return None


def _check_id_columns(context: ReportContext) -> Finding | None:
    profile = context.model.profile
    n_training_rows = np.inf if profile is None else profile.n_training_rows
    min_id_categories = max(MIN_ROWS_FOR_ID_DETECTION, 0.9 * n_training_rows)
    names = [
        column.name
        for column, values in zip(context.model.schema.columns, context.sample_values.T, strict=True)
        if column.n_training_labels >= min_id_categories
        or (column.kind == "number" and _is_numeric_id(values))
    ]
    if not names:
        return None
    return Finding(
        "A column looks like an id",
        f"Nearly every row has a distinct value in {_format_names(names)}. "
        "The model can only memorize such a column, or use it as a proxy for the row order.",
    )


def _is_numeric_id(values: np.ndarray) -> bool:
    """Return True for distinct, uniformly distributed integers, such as sequential or random ids."""
    if len(values) < MIN_ROWS_FOR_ID_DETECTION or not (np.abs(values) < 2.0**65).all() or (values % 1).any():
        return False
    unique_values = np.unique(values)
    if len(unique_values) < len(values):
        return False
    return bool(np.corrcoef(unique_values, np.arange(len(values)))[0, 1] > 0.99)


def _check_drift(drift: DriftTable | None) -> Finding | None:
    if drift is None or not (drift.drifted or drift.score_drifted):
        return None
    quantities = _format_names(drift.drifted) if drift.drifted else "the mean score"
    return Finding("Drift", f"The evaluation data differs from the training data in {quantities}.")


def _format_names(names: list[str]) -> str:
    n_omitted = len(names) - MAX_LISTED_NAMES
    suffix = f" and {n_omitted:,} more" if n_omitted > 0 else ""
    return ", ".join(f"“{name}”" for name in names[:MAX_LISTED_NAMES]) + suffix
