"""Probability calibration, prediction intervals and drift detection."""
