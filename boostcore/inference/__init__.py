"""Prediction engines."""
