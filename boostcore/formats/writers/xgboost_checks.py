"""Checks that XGBoost's input conventions, float32 and sparse missing values, preserve the predictions."""

import numpy as np

from boostcore.formats import float32
from boostcore.formats.writers.common import ONNX_HINT
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.model import Model
from boostcore.model.profile import Profile
from boostcore.model.validation import check_condition

MAX_FLOAT32 = float(np.finfo(np.float32).max)
MIN_SCORE_MAGNITUDE = 1e-30
MAX_MISROUTED_FRACTION = 1e-4  # of the training rows, by the rounding of one column


def check_score_range(forest: Forest) -> None:
    """Raise ValueError if the scores overflow or underflow float32."""
    magnitude = abs(forest.value).max(initial=0) + abs(forest.base_score).max()
    check_condition(
        magnitude == 0 or MIN_SCORE_MAGNITUDE < magnitude < MAX_FLOAT32,
        f"XGBoost's format stores scores as float32, so their magnitude must be between "
        f"{MIN_SCORE_MAGNITUDE:g} and {MAX_FLOAT32:g}; got {magnitude:g}. {ONNX_HINT}",
    )


def check_sparse_routing(model: Model) -> None:
    """Raise ValueError if the model was fitted on a sparse matrix, and routes 0 and NaN differently."""
    if not model.schema.is_from_sparse:
        return
    forest = model.forest
    zero_goes_left = forest.threshold >= 0
    for node in np.flatnonzero(forest.category_set != NUMERIC).tolist():
        zero_goes_left[node] = 0 in forest.categories(node)
    features = forest.feature[(forest.feature != LEAF) & (zero_goes_left != forest.missing_left)]
    if len(features):
        raise ValueError(
            "The model was fitted on a sparse matrix, whose absent entries are 0. XGBoost reads them as "
            f"missing values, which column {model.schema.names[features[0]]!r} routes differently. Use "
            "format='lightgbm' or format='onnx', or fit and predict with dense input."
        )


def check_thresholds(model: Model) -> None:
    """Raise ValueError if float32 is too coarse for the thresholds of a column."""
    forest = model.forest
    is_numeric = (forest.feature != LEAF) & (forest.category_set == NUMERIC) & np.isfinite(forest.threshold)
    features, thresholds = np.unique(np.stack([forest.feature, forest.threshold])[:, is_numeric], axis=1)
    columns, starts = np.unique(features.astype(int), return_index=True)
    for column, column_thresholds in zip(columns, np.split(thresholds, starts)[1:], strict=True):
        check_condition(
            _are_representable(column_thresholds)
            and _estimate_misrouted_fraction(model.profile, column, column_thresholds)
            <= MAX_MISROUTED_FRACTION,
            "XGBoost rounds its input to float32, which moves values of column "
            f"{model.schema.columns[column].name!r} across its thresholds. Convert the column to float32, or "
            f"center it, before fit. {ONNX_HINT}",
        )


def _are_representable(thresholds: np.ndarray) -> bool:
    """Return False if one of the sorted `thresholds` overflows float32, or two round to the same float32."""
    limits = float32.to_strict_limits(thresholds)
    # Thresholds that differ only by float64 rounding error may be merged.
    is_distinct = ~np.isclose(thresholds[1:], thresholds[:-1], rtol=1e-14, atol=0)
    return not ((limits[1:] == limits[:-1]) & is_distinct).any() and abs(thresholds).max() <= MAX_FLOAT32


def _estimate_misrouted_fraction(profile: Profile | None, column: int, thresholds: np.ndarray) -> float:
    """Return the fraction of the training rows between a threshold and the one that XGBoost applies."""
    if profile is None or profile.float64_columns is None or column not in profile.float64_columns:
        return 0.0
    bins = slice(*profile.bin_offsets[column : column + 2])
    edges = profile.edge[bins]
    cumulative_fractions = np.cumsum(profile.count[bins]) / profile.n_rows
    applied_thresholds = float32.from_inclusive_limits(thresholds)
    is_finite = np.isfinite(edges)
    if not is_finite.any():
        return 0.0
    original, applied = np.interp(
        [thresholds, applied_thresholds], edges[is_finite], cumulative_fractions[is_finite]
    )
    return float(abs(original - applied).sum())
