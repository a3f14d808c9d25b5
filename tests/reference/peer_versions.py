"""Skips for behavior that needs a newer peer than Python 3.11 can install."""

import pytest


def require_recent_xgboost():
    xgboost = pytest.importorskip("xgboost")
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4):
        pytest.skip("needs XGBoost 3.4, which requires Python 3.12")
