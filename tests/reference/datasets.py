"""Small synthetic data sets."""

import numpy as np


def make_discrete_regression(rng, n_rows=600, n_columns=5, n_values=9, missing_rate=0.1):
    """Return X with few distinct values per column, so that all libraries bin it equally, and a noisy y.

    Only the even-numbered columns have missing values.
    """
    X = rng.integers(n_values, size=(n_rows, n_columns)).astype(float)
    y = np.sin(X[:, 0]) * 2 + (X[:, 1] > X[:, 2]) + X[:, 3] / n_values + rng.normal(size=n_rows) / 2
    X[:, ::2][rng.random(X[:, ::2].shape) < missing_rate] = np.nan
    return X, y


def make_smooth_regression(rng, n_rows=1500, n_columns=6):
    """Return standard normal X, and a noisy y that is a smooth function of its first four columns."""
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + np.tanh(X[:, 2] * X[:, 3]) + rng.normal(size=n_rows) / 3


def discretize_target(y, n_classes):
    """Return class codes that split `y` into `n_classes` quantile ranges of equal size."""
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
