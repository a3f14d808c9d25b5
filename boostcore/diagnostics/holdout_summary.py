"""Replaces held-out rows with the aggregates that calibration, intervals and drift detection need."""

from dataclasses import replace

from boostcore.diagnostics.calibration import fit_softmax_calibrations, group_scores
from boostcore.diagnostics.intervals import summarize_residuals
from boostcore.model.history import Holdout
from boostcore.model.holdout_summary import HoldoutSummary
from boostcore.model.model import Model


def attach_holdout(model: Model, holdout: Holdout) -> Model:
    """Return a copy of `model` with a summary of `holdout`. The rows themselves are kept in memory only."""
    summary = HoldoutSummary(score_mean=holdout.scores.mean(axis=0))
    if model.task == "regression":
        summary = replace(summary, intervals=summarize_residuals(model, holdout))
    elif model.is_classifier:
        summary = replace(
            summary,
            score_groups=group_scores(model, holdout),
            softmax_calibrations=fit_softmax_calibrations(model, holdout),
        )
    return replace(model, holdout=holdout, holdout_summary=summary, stored_holdout=None)
