"""The difference between the mean prediction and the mean target."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from boostcore.plot.curve_data import supports_reliability
from boostcore.reporting.context import ReportContext

SIGNIFICANCE_LEVEL = 0.0125  # two-sided, for all classes together
MIN_RELATIVE_BIAS = 0.01  # of the mean target
MIN_BIAS_IN_STDS = 0.05  # of a target that can be negative


class Bias(NamedTuple):
    """Weighted means over the evaluation rows. With several classes, those of the most significant one."""

    quantity: str
    predicted: float
    observed: float
    standard_error: float  # of the difference
    is_relative: bool  # whether the target is a non-negative quantity, so that a ratio has a meaning
    is_significant: bool  # both statistically and in size
    error_fraction: float  # of the mean squared error that is due to the bias

    def format_amount(self) -> str:
        """Return, for example, "4.6% too much"."""
        direction = "too much" if self.predicted > self.observed else "too little"
        return f"{self._format_difference(abs(self.predicted - self.observed))} {direction}"

    def format_means(self) -> str:
        return (
            f"The mean {self.quantity} is {self.predicted:.4g}, and the observed mean is "
            f"{self.observed:.4g}: {self.format_amount()}, with a standard error of "
            f"{self._format_difference(self.standard_error)}."
        )

    def _format_difference(self, difference: float) -> str:
        return f"{difference / self.observed:.1%}" if self.is_relative else f"{difference:.3g}"


def measure_bias(context: ReportContext) -> Bias | None:
    """Return the bias of a binary or multiclass classifier, or of a regressor of one target; else None."""
    model, weight = context.model, context.rows.get_weight()
    if not supports_reliability(model) or model.task == "multilabel":
        return None
    y_pred = context.predictor.convert_to_probabilities(context.raw_scores.copy())
    if model.classes is None:
        quantities, y_pred, y_true = ["prediction"], y_pred[:, :1], context.target.y.reshape(-1, 1)
    else:
        codes = np.arange(len(model.classes))[-1 if model.task == "binary" else 0 :]
        quantities = [f"probability of “{label}”" for label in model.classes[codes]]
        y_pred, y_true = y_pred[:, codes], (context.target.y[:, None] == codes) * 1.0
    errors = y_pred - y_true
    biases = np.average(errors, axis=0, weights=weight)
    variances = np.square(errors - biases)
    if model.is_classifier:  # a class without rows has no errors to estimate the variance from
        variances = np.maximum(
            np.average(y_pred * (1 - y_pred), axis=0, weights=weight), variances.mean(axis=0)
        )
    standard_errors = np.sqrt((np.square(weight)[:, None] * variances).sum(axis=0)) / weight.sum()
    z_scores = abs(biases) / np.maximum(standard_errors, 1e-300)
    index = int(z_scores.argmax())
    bias, y_true = biases[index], y_true[:, index]
    observed = np.average(y_true, weights=weight)
    is_relative = bool(y_true.min() >= 0 and observed > 0)
    min_bias = MIN_RELATIVE_BIAS * observed if is_relative else MIN_BIAS_IN_STDS * y_true.std()
    min_z_score = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2 / len(quantities))
    return Bias(
        quantity=quantities[index],
        predicted=observed + bias,
        observed=observed,
        standard_error=standard_errors[index],
        is_relative=is_relative,
        is_significant=bool(z_scores[index] > min_z_score and abs(bias) > min_bias),
        error_fraction=bias**2 / (np.average(np.square(errors[:, index]), weights=weight) or 1),
    )


def format_bias_summary(context: ReportContext) -> str:
    bias = measure_bias(context)
    return "" if bias is None else bias.format_means()
