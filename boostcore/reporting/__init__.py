"""A self-contained HTML evaluation report for a fitted estimator."""

from boostcore.reporting.page import Report, report

__all__ = ["Report", "report"]
