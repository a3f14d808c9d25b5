"""The link, the calibration and the selection of a class as expressions of the raw scores."""

from collections.abc import Callable

import numpy as np

from boostcore.formats.writers.expansion.expression import (
    Expression,
    apply_operator,
    reduce_pairwise,
    take,
    to_expression,
    where,
)
from boostcore.model.calibration import MIN_PROBABILITY, Calibration
from boostcore.model.class_labels import TIE_TOLERANCE, get_decision_threshold
from boostcore.model.model import Model
from boostcore.model.validation import check_condition


def add_offsets(model: Model, scores: list[Expression], offsets: list[Expression]) -> list[Expression]:
    """Return the forest's `scores` plus one offset per output."""
    if model.offset_replaces_base_score:
        offsets = [offset - base for offset, base in zip(offsets, model.forest.base_score, strict=True)]
    return [score + offset for score, offset in zip(scores, offsets, strict=True)]


def expand_predictions(model: Model, scores: list[Expression]) -> list[Expression]:
    """Return the columns of `predict_proba` for a classifier, and otherwise those of `predict`."""
    if model.calibration is None or model.calibration.method is None:
        values = _apply_link(model.link, scores)
    else:
        values = _apply_calibration(model.calibration, model.link, scores)
    if model.task != "binary":
        return values
    has_one_class = len(np.asarray(model.classes)) == 1
    return [to_expression(1)] if has_one_class else [1 - values[0], values[0]]


def expand_class_indices(model: Model, probabilities: list[Expression]) -> list[Expression]:
    """Return the index of the class that `select_labels` returns, or 0 or 1 for each multilabel output."""
    if model.classes is None or len(model.classes) == 2:
        positives = probabilities if model.classes is None else probabilities[1:]
        return [where(probability > get_decision_threshold(model), 1, 0) for probability in positives]
    min_probability = reduce_pairwise("maximum", probabilities) - TIE_TOLERANCE
    candidates = [
        where(probability < min_probability, len(probabilities) - 1, index)
        for index, probability in enumerate(probabilities)
    ]
    return [reduce_pairwise("minimum", candidates)]


def _exp(value: Expression) -> Expression:
    return apply_operator("exp", value)


def _log(value: Expression) -> Expression:
    return apply_operator("log", value)


def _clip(value: Expression, low: float, high: float) -> Expression:
    return where(value < low, low, where(value > high, high, value))


def _subtract_maximum(values: list[Expression]) -> list[Expression]:
    maximum = reduce_pairwise("maximum", values)
    return [value - maximum for value in values]


def _normalize_sum(values: list[Expression]) -> list[Expression]:
    total = reduce_pairwise("add", values)
    return [value / total for value in values]


def _sort_values(values: list[Expression]) -> list[Expression]:
    """Sort with an odd-even transposition network."""
    values = list(values)
    for step in range(len(values)):
        for index in range(step % 2, len(values) - 1, 2):
            pair = values[index : index + 2]
            values[index : index + 2] = apply_operator("minimum", *pair), apply_operator("maximum", *pair)
    return values


LINK_EXPANDERS: dict[str, Callable[[list[Expression]], list[Expression]]] = {
    "identity": list,
    "logistic": lambda scores: [1 / (_exp(0 - score) + 1) for score in scores],
    "softmax": lambda scores: _normalize_sum(list(map(_exp, _subtract_maximum(scores)))),
    "exp": lambda scores: list(map(_exp, scores)),
    "sort": _sort_values,
    "normal": lambda scores: [scores[0], _exp(scores[1])],
    "probability": lambda scores: [_clip(score, 0, 1) for score in scores],
}


def _apply_link(link: str, scores: list[Expression]) -> list[Expression]:
    check_condition(link in LINK_EXPANDERS, f"A model with link={link!r} cannot be exported.")
    return LINK_EXPANDERS[link](scores)


def _apply_calibration(calibration: Calibration, link: str, scores: list[Expression]) -> list[Expression]:
    """Return the equivalent of `Calibration.apply`."""
    inputs = _compute_calibration_input(scores, link, calibration.exclusive)
    if calibration.method == "isotonic":
        values = [_interpolate(value, *knots) for value, knots in zip(inputs, calibration.knots, strict=True)]
        return _normalize_sum(values) if calibration.exclusive else values
    terms = zip(inputs, calibration.slope, calibration.intercept, strict=True)
    logits = [value * slope + intercept for value, slope, intercept in terms]
    return _apply_link("softmax" if calibration.exclusive else "logistic", logits)


def _compute_calibration_input(scores: list[Expression], link: str, exclusive: bool) -> list[Expression]:
    if link == "softmax":
        shifted = _subtract_maximum(scores)
        log_total = _log(reduce_pairwise("add", list(map(_exp, shifted))))
        return [value - log_total for value in shifted]
    if link == "logistic" and not exclusive:
        return scores
    clipped = [_clip(value, MIN_PROBABILITY, 1 - MIN_PROBABILITY) for value in _apply_link(link, scores)]
    return [_log(value if exclusive else value / (1 - value)) for value in clipped]


def _interpolate(value: Expression, knot_x: np.ndarray, knot_y: np.ndarray) -> Expression:
    """Return the equivalent of `np.interp`. Segment k starts at knot k - 1; the outer ones are constant."""
    segment = apply_operator("search", value, data=knot_x)
    widths = np.diff(knot_x)
    slopes = np.divide(np.diff(knot_y), widths, out=np.zeros(len(widths)), where=widths > 0)
    distance = value - take(np.r_[knot_x[0], knot_x], segment)
    return take(np.r_[0, slopes, 0], segment) * distance + take(np.r_[knot_y[0], knot_y], segment)
