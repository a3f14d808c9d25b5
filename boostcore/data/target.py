"""The target and per-row metadata, in the form that objectives and metrics read."""

from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """Validated, C-contiguous arrays with one entry per row. They must not be modified.

    Attributes
    ----------
    y : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        1-D float32 for class codes. 1-D float64 for regression targets, relevance and survival times.
        2-D float64 for multi-output and multilabel targets, with NaN for a missing entry.
    weight : ndarray of float64, shape (n_rows,), or None
        Positive, with mean 1.
    offset : ndarray of float64, shape (n_rows, n_outputs), or None
        The trainer adds it to the raw scores.
    query : ndarray of int64, shape (n_rows,), or None
        Query codes from 0, in any row order.
    event : ndarray of bool, shape (n_rows,), or None
        False if the time is censored.
    """

    y: np.ndarray
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    query: np.ndarray | None = None
    event: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "Target":
        """Select rows by an index array or a mask. The weights are not renormalized."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return Target(**{name: values[rows] for name, values in arrays.items() if values is not None})
