"""Split conformal prediction intervals: a base interval per row, widened until it covers the holdout."""

from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from boostcore.diagnostics.calibration import NO_HOLDOUT_MESSAGE
from boostcore.model.history import Holdout
from boostcore.model.holdout_summary import IntervalSummary, ResidualHistogram
from boostcore.model.model import Model

# With the exp link, the standard deviation is proportional to the mean to this power; 1 for other objectives.
STD_EXPONENTS = {"poisson": 0.5, "tweedie": 0.75}
# This fraction of the mean interquantile width is added to the scale, so a zero-width interval can widen.
MIN_SCALE_FRACTION = 0.25
# A residual is rounded up by a fraction of at most 0.5 / sqrt(n_rows), within these limits. That is less than
# the sampling error of its quantiles, so the fewer rows there are, the less precisely each is stored.
RELATIVE_BIN_WIDTH_LIMITS = (0.005, 0.1)


class BaseInterval(NamedTuple):
    """Uncalibrated bounds, which move outward by multiples of `scale`. All have shape (n_rows, n_targets)."""

    lower: np.ndarray
    upper: np.ndarray
    scale: np.ndarray


def predict_interval(model: Model, scores: np.ndarray, coverage: float = 0.9) -> np.ndarray:
    """Compute conformal prediction intervals from raw scores.

    Parameters
    ----------
    model : Model
        A regressor with held-out scores.
    scores : ndarray of shape (n_rows, n_outputs)
        Raw scores, including the offset.
    coverage : float, default=0.9
        The probability that an interval contains its target, in (0, 1).

    Returns
    -------
    bounds : ndarray of shape (n_rows, 2), or (n_rows, n_targets, 2) for several targets
        The lower and upper bounds.
    """
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise ValueError(f"coverage must be a number between 0 and 1, such as 0.9; got {coverage!r}.")
    summary = _select_summary(model, coverage)
    interval = _compute_base_interval(model, scores, summary)
    level = (1 + coverage) / 2 if summary.lower else coverage
    upper_margin = _find_margins(summary.upper, level)
    lower_margin = _find_margins(summary.lower, level) if summary.lower else upper_margin
    lower = interval.lower - lower_margin * interval.scale
    upper = interval.upper + upper_margin * interval.scale
    midpoint = lower / 2 + upper / 2  # replaces both bounds if a negative margin makes them cross
    bounds = np.stack([np.minimum(lower, midpoint), np.maximum(upper, midpoint)], axis=-1)
    if model.link_traits.predicts_positive_values:
        bounds = np.maximum(bounds, 0)
    elif model.link_traits.predicts_probabilities:
        bounds = np.clip(bounds, 0, 1)
    return bounds[:, 0] if bounds.shape[1] == 1 else bounds


def summarize_residuals(model: Model, holdout: Holdout) -> tuple[IntervalSummary, ...]:
    """Return histograms of the residuals of every base interval that some coverage selects."""
    if holdout.y.size != len(holdout.y) * model.n_targets:  # a custom objective with outputs of its own
        return ()
    coverages = np.linspace(0, 1, 1001)[1:-1] if _has_quantile_bounds(model) else [0.5]
    index_pairs = sorted({_find_nearest_quantiles(model, coverage) for coverage in coverages})
    bin_width = float(np.clip(0.5 / np.sqrt(len(holdout.y)), *RELATIVE_BIN_WIDTH_LIMITS))
    return tuple(_summarize_interval(model, holdout, indices, bin_width) for indices in index_pairs)


def _select_summary(model: Model, coverage: float) -> IntervalSummary:
    indices = _find_nearest_quantiles(model, coverage)
    if model.stored_holdout is not None:
        return _summarize_interval(model, model.stored_holdout, indices, bin_width=0)
    if model.holdout_summary is None or not model.holdout_summary.intervals:
        raise ValueError(NO_HOLDOUT_MESSAGE)
    return min(
        model.holdout_summary.intervals,
        key=lambda summary: np.abs(np.subtract(summary.quantile_indices, indices)).sum(),
    )


def _has_quantile_bounds(model: Model) -> bool:
    return model.link_traits.predicts_quantiles and model.forest.n_outputs > 1


def _compute_base_interval(model: Model, scores: np.ndarray, summary: IntervalSummary) -> BaseInterval:
    link = model.link_traits
    predictions = link.apply(scores)
    if link.predicts_mean_and_std:
        return BaseInterval(predictions[:, :1], predictions[:, :1], predictions[:, 1:])
    if link.predicts_positive_values:
        return BaseInterval(predictions, predictions, predictions ** STD_EXPONENTS.get(model.objective, 1.0))
    if summary.quantile_indices:
        lower, upper = np.hsplit(predictions[:, summary.quantile_indices], 2)
        return BaseInterval(lower, upper, upper - lower + summary.min_scale)
    return BaseInterval(predictions, predictions, np.ones_like(predictions))


def _find_nearest_quantiles(model: Model, coverage: float) -> tuple[int, ...]:
    """Return the indices of two distinct sorted quantile levels nearest to (1 -/+ coverage) / 2, or ()."""
    if not _has_quantile_bounds(model):
        return ()
    levels = np.sort(model.parameters["quantile"])
    tail_probability = (1 - coverage) / 2
    lower_index = int(np.abs(levels[:-1] - tail_probability).argmin())
    upper_index = lower_index + 1 + int(np.abs(levels[lower_index + 1 :] - (1 - tail_probability)).argmin())
    return lower_index, upper_index


def _summarize_interval(
    model: Model, holdout: Holdout, quantile_indices: tuple[int, ...], bin_width: float
) -> IntervalSummary:
    """Bin the residuals, in units of `BaseInterval.scale`. A relative `bin_width` of 0 keeps them exact."""
    summary = IntervalSummary(quantile_indices=quantile_indices, upper=())
    if quantile_indices:
        mean_width = np.diff(model.link_traits.apply(holdout.scores)[:, quantile_indices]).mean()
        summary = replace(summary, min_scale=float(MIN_SCALE_FRACTION * mean_width) or 1.0)
    interval = _compute_base_interval(model, holdout.scores, summary)
    y = holdout.y.reshape(len(holdout.y), -1)
    scale = np.maximum(interval.scale, np.finfo(np.float64).tiny)
    with np.errstate(over="ignore", invalid="ignore"):
        lower_residuals = (interval.lower - y) / scale
        upper_residuals = (y - interval.upper) / scale

    def build_histograms(residuals: np.ndarray) -> tuple[ResidualHistogram, ...]:
        return tuple(_build_histogram(values, holdout.weight, bin_width) for values in residuals.T)

    if model.objective == "quantile" and model.forest.n_outputs == 1:
        # A single quantile is intentionally off-center, so each tail gets a separate margin.
        return replace(
            summary, lower=build_histograms(lower_residuals), upper=build_histograms(upper_residuals)
        )
    return replace(summary, upper=build_histograms(np.maximum(lower_residuals, upper_residuals)))


def _build_histogram(residuals: np.ndarray, weight: np.ndarray | None, bin_width: float) -> ResidualHistogram:
    """Bin `residuals`, of shape (n_rows,) with NaN for a missing target."""
    rows = np.flatnonzero(~np.isnan(residuals))
    weight = np.ones(len(rows)) if weight is None else weight[rows]
    residuals = residuals[rows]
    if bin_width:
        # Rounding up preserves the coverage guarantee. The edges are powers of 1 + bin_width.
        signs = np.sign(residuals)
        step = np.log1p(bin_width)
        with np.errstate(over="ignore"):
            exponents = np.ceil(signs * np.log(np.abs(residuals) + (signs == 0)) / step + 0.5) - 0.5
            residuals = signs * np.exp(signs * exponents * step)
    margins, bin_indices = np.unique(residuals, return_inverse=True)
    levels = np.cumsum(np.bincount(bin_indices, weight), dtype=np.float64)
    if len(rows):
        # The new row counts as one more row, with the expected weight of a row sampled by weight.
        levels /= levels[-1] + np.sum(weight**2) / levels[-1]
    return ResidualHistogram(n_rows=len(rows), margins=margins, levels=levels)


def _find_margins(histograms: tuple[ResidualHistogram, ...], level: float) -> np.ndarray:
    """Return, per target, the smallest margin that bounds a new row's residual with probability `level`."""
    margins = []
    for histogram in histograms:
        index = np.searchsorted(histogram.levels, level * (1 - 1e-12))
        if index == len(histogram.levels):
            min_rows = int(np.ceil(level / (1 - level) - 1e-9))
            raise ValueError(
                f"The requested coverage needs at least {min_rows} held-out rows of equal weight; the model "
                f"has {histogram.n_rows}. Reduce coverage, or call calibrate(X, y) with more rows."
            )
        margins.append(histogram.margins[index])
    return np.array(margins)
