"""Seeded synthetic datasets, and the test loss of a model."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import log_loss, root_mean_squared_error

from .timing import IS_QUICK

QUICK_MAX_ELEMENTS = 60_000
QUICK_MIN_ROWS = 1_000
CATEGORY_COUNTS = (7, 12, 16, 24, 110, 900)  # of the categorical columns of a data frame
CATEGORICAL_COLUMNS = [f"category_{count}" for count in CATEGORY_COUNTS]
NONZEROS_PER_ROW = 20  # of a sparse matrix: one for each one-hot encoded variable
ROWS_PER_QUERY = 25


class DatasetSpec(NamedTuple):
    n_rows: int  # of the training set
    n_columns: int
    n_classes: int = 0  # 0 for regression
    container: str = "dense"  # a key of GENERATORS

    def format_description(self) -> str:
        container = {"dense": "", "sparse": ", one-hot", "frame": ", with categories"}[self.container]
        task = f"{self.n_classes} classes" if self.n_classes else "regression"
        return f"{self.n_rows:,} x {self.n_columns:,}{container}, {task}"


class TrainTestSplit(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def generate_dense(rng, n_rows, n_columns, n_outputs):
    """Return X and a sum of step, sine and product terms. X has count columns and missing values."""
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    X[:, ::6] = np.floor(np.exp(X[:, ::6]))
    signal = np.zeros((n_rows, n_outputs))
    for _ in range(12):
        first, second, third = X[:, rng.choice(min(n_columns, 24), 3, replace=False)].T
        terms = [first > rng.normal(), np.sin(1.5 * second), np.clip(first * third, -1, 1)]
        signal += np.column_stack(terms) @ rng.normal(size=(3, n_outputs))
    X[rng.random(n_rows) < 0.08, 2] = np.nan
    return X, signal


def generate_one_hot(rng, n_rows, n_columns, n_outputs):
    """Return a CSR matrix of one-hot encoded, Zipf-distributed categories, and a linear signal."""
    n_categories = n_columns // NONZEROS_PER_ROW
    codes = (n_categories ** rng.random((n_rows, NONZEROS_PER_ROW))).astype(np.int32)
    indices = codes + n_categories * np.arange(NONZEROS_PER_ROW, dtype=np.int32)
    indptr = np.arange(n_rows + 1) * NONZEROS_PER_ROW
    X = sparse.csr_matrix((np.ones(indices.size, np.float32), indices.ravel(), indptr), (n_rows, n_columns))
    return X, X @ rng.normal(size=(n_columns, n_outputs))


def generate_frame(rng, n_rows, n_columns, n_outputs):
    """Return the data of `generate_dense` with categorical columns, each with an additive effect."""
    values, signal = generate_dense(rng, n_rows, n_columns - len(CATEGORY_COUNTS), n_outputs)
    X = pd.DataFrame(values).add_prefix("number_")
    for name, n_categories in zip(CATEGORICAL_COLUMNS, CATEGORY_COUNTS, strict=True):
        codes = (n_categories * rng.random(n_rows) ** 2).astype(int)
        X[name] = pd.Categorical.from_codes(codes, range(n_categories))
        signal += rng.normal(size=(n_categories, n_outputs))[codes]
    return X, signal


GENERATORS = {"dense": generate_dense, "sparse": generate_one_hot, "frame": generate_frame}


def generate_rows(spec: DatasetSpec, seed: int) -> tuple[Any, np.ndarray]:
    """Return X and y with exactly `spec.n_rows` rows. `seed` also selects the target function."""
    rng = np.random.default_rng(seed)
    X, signal = GENERATORS[spec.container](rng, spec.n_rows, spec.n_columns, max(spec.n_classes, 1))
    signal = 1.5 * (signal - signal.mean(axis=0)) / signal.std(axis=0)
    if spec.n_classes:
        return X, (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
    return X, signal[:, 0] + rng.normal(size=len(signal))


@cache
def generate_dataset(spec: DatasetSpec, seed: int = 0) -> TrainTestSplit:
    """Return the training rows of `spec`, and a quarter as many test rows."""
    n_rows = spec.n_rows
    if IS_QUICK:
        n_rows = min(n_rows, max(QUICK_MAX_ELEMENTS // spec.n_columns, QUICK_MIN_ROWS))
    X, y = generate_rows(spec._replace(n_rows=n_rows + n_rows // 4), seed)
    return TrainTestSplit(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def create_query_ids(n_rows: int) -> np.ndarray:
    return np.arange(n_rows) // ROWS_PER_QUERY


def convert_to_counts(y: np.ndarray) -> np.ndarray:
    return np.floor(np.exp(y / 3))


def get_predict_method(model, is_classifier: bool):
    return model.predict_proba if is_classifier else model.predict


def compute_test_loss(model, data: TrainTestSplit, is_classifier: bool) -> float:
    """Return the log loss of a classifier, or the RMSE of a regressor."""
    metric = log_loss if is_classifier else root_mean_squared_error
    return float(metric(data.y_test, get_predict_method(model, is_classifier)(data.X_test)))
