"""Drift detection: comparing current rows with the model's profile of its training rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.row_sample import get_profile_sample_size
from boostcore.data.table import Table
from boostcore.diagnostics.autocorrelation import mark_autocorrelated_columns
from boostcore.diagnostics.bin_counts import BinCounts, count_bins
from boostcore.diagnostics.clustering import to_dense_sample
from boostcore.diagnostics.drift_table import ColumnDrift, DriftTable
from boostcore.diagnostics.two_sample_tests import compare_histograms, compute_exceedance_p_values
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.model.importance import compute_importance
from boostcore.model.model import Model
from boostcore.model.profile import POOLED_LABELS_EDGE, Profile

FALSE_POSITIVE_RATE = 0.01  # the probability of flagging any column of data with the training distribution
SCORE_FALSE_POSITIVE_RATE = 0.001
# Distribution and missing rate, plus either out-of-range values or unseen categories.
N_TESTS_PER_COLUMN = 3
# In training standard deviations. The profile has in-sample scores, whose mean can be biased by half a
# standard deviation with high-cardinality categories. So without a drifted column, the shift must be large.
MIN_SCORE_SHIFT = 0.1
MIN_SCORE_SHIFT_WITHOUT_COLUMN_DRIFT = 1.0


def measure_drift(model: Model, X: Any, table: Table, n_threads: int = 1) -> DriftTable:
    """Test each column of X, and the mean raw score, for drift from the training data.

    Parameters
    ----------
    model : Model
        A model with a profile.
    X : array-like or dataframe of shape (n_rows, n_columns)
        The original input, from which the category labels are read.
    table : Table of shape (n_rows, n_features)
        X converted to the forest's features, including derived features.
    n_threads : int, default=1
        The number of threads for prediction.

    Returns
    -------
    result : DriftTable
    """
    profile = model.profile
    if profile is None:
        raise ValueError(
            "Drift detection requires a profile of the training data, and this model has no profile. "
            "Imported models do not have one."
        )
    actual = (profile.n_columns, len(profile.score_mean))
    expected = (len(model.schema), model.forest.n_outputs)
    if actual != expected:
        raise ValueError(f"Model.profile must have (n_columns, n_outputs) = {expected}; got {actual}.")
    if not table.n_rows:
        raise ValueError("X has no rows; drift detection requires at least one.")
    counts = count_bins(profile, model.schema, X, table)
    profile, counts = _include_autocorrelation(profile, counts, table)
    design_effects = _combine_design_effects(profile, counts.design_effects, table.n_rows)
    rows = _detect_column_drift(model, profile, counts, table.n_rows, design_effects)
    rows.sort(key=lambda row: (not row.drifted, -row.effect, row.p_value))
    min_shift = MIN_SCORE_SHIFT if rows[0].drifted else MIN_SCORE_SHIFT_WITHOUT_COLUMN_DRIFT
    scores = ForestPredictor(model.forest).predict_raw_scores(table, n_threads)
    shift, has_drifted = _detect_score_drift(model, profile, scores, min_shift, design_effects.max())
    return DriftTable(rows=tuple(rows), n_rows=table.n_rows, score_shift=shift, score_drifted=has_drifted)


def _include_autocorrelation(profile: Profile, counts: BinCounts, table: Table) -> tuple[Profile, BinCounts]:
    """Raise the design effects of the columns that are autocorrelated both at fit and in `table`.

    The correlation length is that of the training rows, since drift within `table` would inflate its own.
    """
    if profile.autocorrelation_times is None:
        return profile, counts
    n_window_rows = min(table.n_rows, get_profile_sample_size(profile.n_columns, is_sparse=False))
    window = to_dense_sample(table.read(slice(0, n_window_rows), slice(0, profile.n_columns)))
    times = np.where(mark_autocorrelated_columns(window), profile.autocorrelation_times, 1)
    reference_effects = np.maximum(
        1.0 if profile.design_effects is None else profile.design_effects,
        times * profile.n_rows / profile.n_training_rows,
    )
    current_effects = np.maximum(counts.design_effects, np.minimum(times, table.n_rows))
    return replace(profile, design_effects=reference_effects), counts._replace(design_effects=current_effects)


def _combine_design_effects(profile: Profile, current: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the factor by which clustering inflates the variance of a difference between the samples."""
    reference = 1.0 if profile.design_effects is None else profile.design_effects
    return (reference * n_rows + current * profile.n_rows) / (n_rows + profile.n_rows)


def _detect_column_drift(
    model: Model, profile: Profile, counts: BinCounts, n_rows: int, design_effects: np.ndarray
) -> list[ColumnDrift]:
    columns = np.arange(profile.n_columns)
    reference_non_missing = profile.non_missing_counts
    current_non_missing = np.bincount(counts.bin_columns, counts.current)
    reference_missing = profile.n_rows - reference_non_missing
    current_missing = n_rows - current_non_missing

    def compare_with_missing_bin(
        bin_columns: np.ndarray, reference_counts: np.ndarray, current_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return compare_histograms(
            np.append(bin_columns, columns),
            np.append(reference_counts, reference_missing),
            np.append(current_counts, current_missing),
            profile.n_rows,
            n_rows,
            design_effects,
        )

    shift, p_distribution = compare_with_missing_bin(counts.bin_columns, counts.reference, counts.current)
    _, p_missing = compare_with_missing_bin(columns, reference_non_missing, current_non_missing)
    reference_effects = 1.0 if profile.design_effects is None else profile.design_effects
    p_out_of_range = compute_exceedance_p_values(
        counts.out_of_range / counts.design_effects,
        2,
        reference_non_missing / reference_effects,
        current_non_missing / counts.design_effects,
    )
    p_unseen = _compute_unseen_p_values(model, profile, counts, n_rows)
    # Bonferroni corrections, for the tests of one column and then for the columns.
    min_p_value = np.min([p_distribution, p_missing, p_out_of_range, p_unseen], axis=0)
    p_value = np.minimum(1, N_TESTS_PER_COLUMN * min_p_value)
    significance_level = FALSE_POSITIVE_RATE / profile.n_columns
    has_drifted = p_value < significance_level

    missing_rate = current_missing / n_rows
    training_missing_rate = reference_missing / profile.n_rows
    expected_out_of_range = current_non_missing * 2 / (reference_non_missing + 1)
    out_of_range_rate = np.maximum(counts.out_of_range - expected_out_of_range, 0) / n_rows
    unseen_rate = counts.unseen / n_rows
    # A significant rate change counts as a shift, even if the noise in the other bins would mask it.
    rate_changes = [np.abs(missing_rate - training_missing_rate), out_of_range_rate, unseen_rate]
    is_significant = np.array([p_missing, p_out_of_range, p_unseen]) < significance_level
    shift = np.maximum(
        shift * (p_distribution < FALSE_POSITIVE_RATE), np.max(rate_changes * is_significant, axis=0)
    )
    statistics = {
        "column": np.array(model.schema.names, object),
        "drifted": has_drifted,
        "effect": has_drifted * shift * _compute_importance_weights(model),
        "shift": shift,
        "missing": missing_rate,
        "training_missing": training_missing_rate,
        "unseen": unseen_rate,
        "outside": out_of_range_rate,
        "p_value": p_value,
    }
    rows = zip(*(values.tolist() for values in statistics.values()), strict=True)
    return [ColumnDrift(**dict(zip(statistics, row, strict=True))) for row in rows]


def _compute_importance_weights(model: Model) -> np.ndarray:
    """Return the square root of each column's fraction of the gain, which is in squared score units."""
    gain = np.maximum(compute_importance(model, "gain"), 0)
    return np.sqrt(gain / (gain.sum() or 1))


def _compute_unseen_p_values(model: Model, profile: Profile, counts: BinCounts, n_rows: int) -> np.ndarray:
    """Test each column's number of rows with an unseen category.

    By the Good-Turing estimate, unseen categories are about as frequent as those seen once. That rate is
    bounded by both the singleton rate in the profile's sample and the number of categories per training
    row; the smaller bound is used. The rows whose labels the model omits are expected in addition.
    """
    n_singletons = np.bincount(
        profile.bin_columns, (profile.count == 1) & (profile.edge >= 0), profile.n_columns
    )
    n_categories = np.array([column.n_training_labels for column in model.schema.columns])
    use_category_count = (
        n_categories / profile.n_training_rows < n_singletons / profile.n_rows + 2 / profile.n_rows
    )
    n_events = np.where(use_category_count, n_categories, n_singletons)
    n_reference = np.where(use_category_count, profile.n_training_rows, profile.n_rows)
    is_pooled = (profile.edge == POOLED_LABELS_EDGE) & (n_categories > 0)[profile.bin_columns]
    n_pooled = np.bincount(profile.bin_columns, profile.count * is_pooled, profile.n_columns)
    n_events = np.where(n_pooled > 0, n_pooled + n_singletons, n_events)
    n_reference = np.where(n_pooled > 0, profile.n_rows, n_reference)
    max_events = n_events + 2 * np.sqrt(n_events) + 2
    effects = counts.design_effects
    return compute_exceedance_p_values(counts.unseen / effects, max_events, n_reference, n_rows / effects)


def _detect_score_drift(
    model: Model, profile: Profile, scores: np.ndarray, min_shift: float, design_effect: float
) -> tuple[float, bool]:
    """Return the standardized mean shift of largest magnitude over the outputs, and whether any drifted.

    A mean between the training mean and the holdout mean has a shift of 0.
    """
    from scipy.special import ndtri

    is_constant = profile.score_std <= 1e-12 * np.abs(profile.score_mean)
    scale = np.where(is_constant, np.inf, profile.score_std)
    reference_means = [profile.score_mean]
    if not model.needs_offset:
        if model.holdout_summary is not None:
            reference_means.append(model.holdout_summary.score_mean)
        elif model.stored_holdout is not None and len(model.stored_holdout.y):
            reference_means.append(model.stored_holdout.scores.mean(axis=0))
    mean = scores.mean(axis=0)
    shifts = (mean - np.clip(mean, np.min(reference_means, axis=0), np.max(reference_means, axis=0))) / scale
    std_ratio = np.maximum(scores.std(axis=0) / scale, 1)
    standard_error = np.sqrt(design_effect * (1 / profile.n_rows + std_ratio**2 / len(scores)))
    critical_value = -ndtri(SCORE_FALSE_POSITIVE_RATE / 2 / len(shifts))
    threshold = np.maximum(min_shift, critical_value * standard_error)
    return float(shifts[np.abs(shifts).argmax()]), bool((np.abs(shifts) > threshold).any())
