"""Seeded data for the scripts in tests/compat/scripts. A loader returns X_train, X_test, y_train, y_test."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

n_rows = 4000  # of each of the training and test sets; the runner may change it before the first load
N_COLUMNS = 24
QUERY_SIZE = 20


def split_rows(X, y):
    return X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]


@cache
def make_features():
    """Return features, and a signal of standard deviation 1 with nonlinear terms and interactions."""
    X = np.random.default_rng(0).normal(size=(2 * n_rows, N_COLUMNS)).astype(np.float32)
    signal = (
        X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * (X[:, 3] > 0) + abs(X[:, 4]) + X[:, 5:10].sum(axis=1) / 5
    )
    return X, ((signal - signal.mean()) / signal.std()).astype(np.float64)


def draw_noise(*shape):
    return np.random.default_rng(1).normal(size=(2 * n_rows, *shape))


@cache
def load_regression():
    X, signal = make_features()
    return split_rows(X, 10 + signal + draw_noise())


@cache
def load_binary(log_odds=0.0):
    X, signal = make_features()
    return split_rows(X, np.random.default_rng(1).binomial(1, expit(log_odds + 1.5 * signal)))


@cache
def load_multiclass():
    X, signal = make_features()
    scores = np.column_stack([signal, -signal, X[:, 10], X[:, 11] * X[:, 12]])
    return split_rows(X, (scores + 1.5 * draw_noise(4)).argmax(axis=1))


@cache
def load_multioutput():
    X, signal = make_features()
    return split_rows(X, np.column_stack([signal, signal + X[:, 10], X[:, 11]]) + draw_noise(3))


@cache
def load_counts():
    """Return counts whose mean is proportional to the exposure, which is the last column."""
    X, signal = make_features()
    X = np.column_stack([X, expit(X[:, -1]) + 0.5])
    return split_rows(X, np.random.default_rng(1).poisson(2 * X[:, -1] * np.exp(signal / 3)))


@cache
def load_frame():
    """Return a DataFrame with missing values and two categorical columns, and "yes" or "no" labels."""
    X, signal = make_features()
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix("sensor_")
    for name, n_categories in (("region", 8), ("store", 20)):
        codes = rng.integers(n_categories, size=len(X))
        frame[name] = pd.Categorical.from_codes(codes, [f"{name}_{code}" for code in range(n_categories)])
        signal = signal + rng.normal(size=n_categories)[codes] / 2
    return split_rows(frame, pd.Series(np.where(rng.random(len(X)) < expit(signal), "yes", "no")))


@cache
def load_sparse():
    rng = np.random.default_rng(1)
    X = sparse.random(2 * n_rows, 500, 0.03, "csr", np.float32, rng)
    return split_rows(X, rng.binomial(1, expit(X[:, :40] @ rng.normal(0, 4, 40))))


@cache
def load_ranking():
    """Return queries of QUERY_SIZE consecutive rows, with relevance from 0 to 3."""
    X, signal = make_features()
    return split_rows(X, np.digitize(signal + draw_noise() / 2, [0, 0.8, 1.6]))
