"""The report's tables and summaries, as plain text. The template escapes them."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from boostcore.diagnostics.drift_table import MAX_DISPLAYED_ROWS, TABLE_HEADERS, DriftTable
from boostcore.explain.explanation import Explanation
from boostcore.inspection.metrics import compute_metrics
from boostcore.model.forest import LEAF
from boostcore.model.importance import list_derived_features
from boostcore.model.model import Model
from boostcore.plot.curve_data import supports_reliability
from boostcore.plot.style import format_label
from boostcore.reporting.context import ReportContext
from boostcore.reporting.findings import compute_skill

MAX_NAME_LENGTH = 80
MIN_DRIFT_ROWS = 8
MAX_DERIVED_ROWS = 10
TIMING_BUDGET_SECONDS = 0.1
MAX_TIMING_REPEATS = 200


class ReportTable(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def format_subtitle(context: ReportContext) -> str:
    model = context.model
    calibration = model.calibration
    parts = [
        f"{model.task.capitalize()} model",
        f"{model.objective} objective",
        f"{len(model.schema):,} columns",
    ]
    if calibration is not None and calibration.method is not None:
        parts.append(f"{calibration.method} calibration")
    if calibration is not None and calibration.threshold is not None:
        parts.append(f"threshold {calibration.threshold:.3g}")
    weighting = "" if context.target.weight is None else "weighted "
    return " · ".join([*parts, f"evaluated on {len(context.target):,} {weighting}rows"])


def build_summary_tiles(context: ReportContext, row_seconds: float, n_model_bytes: int) -> dict[str, str]:
    """Return the first two metrics, the single-row latency and the file size, by caption."""
    tiles = {name: _format_number(score.model) for name, score in list(context.metrics.items())[:2]}
    tiles["single-row latency"] = _format_seconds(row_seconds)
    tiles["model file"] = _format_bytes(n_model_bytes)
    return tiles


def build_metric_table(context: ReportContext) -> ReportTable:
    rows = []
    for name, score in context.metrics.items():
        skill = compute_skill(score, name)
        rows.append((name, _format_number(score.model), _format_number(score.constant), f"{skill:.1%}"))
    return ReportTable(("metric", "model", "constant", "skill"), rows)


def build_group_table(context: ReportContext, rows_by_group: dict[str, np.ndarray]) -> ReportTable:
    """Tabulate the primary metric by group and, for a single target, the mean prediction and target."""
    metric_name = context.primary_metric_name
    has_means = supports_reliability(context.model) and context.model.task in ("binary", "regression")
    headers = ["group", "rows", metric_name, "constant"]
    if has_means:
        headers += ["predicted", "observed"]
    y_pred = context.predictor.convert_to_values(context.raw_scores.copy())[:, 0]
    table_rows = []
    for group_name, rows in rows_by_group.items():
        cells = [format_label(group_name, MAX_NAME_LENGTH), f"{len(rows):,}"]
        target = context.target.take(rows)
        scores = compute_metrics(context.predictor, target, context.raw_scores[rows], [metric_name])
        if metric_name in scores:
            cells += [_format_number(scores[metric_name].model), _format_number(scores[metric_name].constant)]
        else:
            cells += ["-", "-"]
        if has_means:
            cells += [
                _format_number(np.average(values, weights=target.weight))
                for values in (y_pred[rows], target.y)
            ]
        table_rows.append(cells)
    return ReportTable(headers, table_rows)


def build_derived_table(model: Model) -> ReportTable | None:
    """Tabulate the derived features of highest gain, or return None if the trees use none."""
    features = list_derived_features(model)[:MAX_DERIVED_ROWS]
    rows = [(format_label(name, MAX_NAME_LENGTH), f"{fraction:.1%}") for name, _, fraction in features]
    return ReportTable(("derived feature", "fraction of gain"), rows) if rows else None


def format_training_summary(model: Model) -> str:
    history = model.history
    best_rounds = history.fold_best_rounds
    text = f"The model has {model.forest.n_rounds:,} rounds."
    if history.best_round is not None and history.deciding_set is not None:
        text += f" Round {history.best_round:,} (zero-based) had the best "
        text += f"{history.deciding_metric} on “{history.deciding_set}”."
    if "validation_reason" in model.resolved_params:
        split, reason = (model.resolved_params[f"validation_{key}"] for key in ("split", "reason"))
        text += f" The validation split was “{split}”, because {reason}."
    if len(best_rounds) > 1:
        text += f" Across {len(best_rounds)} folds the best round ranged from {min(best_rounds):,} "
        text += f"to {max(best_rounds):,}, with a median of {statistics.median_low(best_rounds):,}."
    return text


def build_drift_table(drift: DriftTable) -> ReportTable:
    n_rows = min(MAX_DISPLAYED_ROWS, max(MIN_DRIFT_ROWS, len(drift.drifted)))
    rows = []
    for column_drift in drift.rows[:n_rows]:
        name, *cells = column_drift.format_cells()
        rows.append((format_label(name, MAX_NAME_LENGTH), *cells))
    return ReportTable(TABLE_HEADERS, rows)


def measure_latencies(context: ReportContext, explanation: Explanation) -> tuple[float, float]:
    """Return the median seconds to predict one row, and to predict all of X.

    If the model has column names, the row is a dict, as an online service would pass it.
    """
    row: Any = explanation.data[:1].copy()
    for column, values in context.sample_raw_values.items():  # an explanation has no vectors
        row[0, column] = values[0]
    if context.model.schema.has_names:
        row = dict(zip(explanation.feature_names, row[0].tolist(), strict=True))
    row_offset = None if context.target.offset is None else context.target.offset[:1]
    predictor = context.predictor
    row_seconds = _measure_median_seconds(lambda: predictor.predict_values(row, row_offset))
    batch_seconds = _measure_median_seconds(
        lambda: predictor.predict_values(context.X, context.offset, context.estimator.n_jobs)
    )
    return row_seconds, batch_seconds


def build_inference_table(
    context: ReportContext, row_seconds: float, batch_seconds: float, n_model_bytes: int
) -> ReportTable:
    forest = context.model.forest
    n_rows = context.rows.n_input_rows
    rows = [
        ("Latency for one row", _format_seconds(row_seconds)),
        (f"Latency for a batch of {n_rows:,} rows", _format_seconds(batch_seconds)),
        ("Rows per second", f"{n_rows / batch_seconds:,.0f}"),
        ("Model file size", _format_bytes(n_model_bytes)),
        ("Trees", f"{forest.n_trees:,}"),
        ("Leaves", f"{np.count_nonzero(forest.feature == LEAF):,}"),
    ]
    return ReportTable(("quantity", "value"), rows)


def _format_number(value: float) -> str:
    """Format `value` with trailing zeros, so that the digits in a table column are aligned."""
    if value == 0 or 0.01 <= abs(value) < 1:
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:#.4g}"


def _format_seconds(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _format_bytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e3:.3g} kB" if n_bytes < 999_500 else f"{n_bytes / 1e6:,.1f} MB"


def _measure_median_seconds(function: Callable[[], object]) -> float:
    function()  # warm-up: the first call builds the cached prediction engines
    durations: list[float] = []
    while sum(durations) < TIMING_BUDGET_SECONDS and len(durations) < MAX_TIMING_REPEATS:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)
