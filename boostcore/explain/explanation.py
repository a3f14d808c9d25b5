"""SHAP values together with the rows that they explain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

DIRECTION_SIGNS = {"positive": 1, "negative": -1}


class Reason(NamedTuple):
    """The contribution of one column to the raw score of one row.

    Attributes
    ----------
    feature : str
        The name of the column.
    value : object
        The row's value in that column.
    contribution : float
        The SHAP value, on the scale of the raw score.
    """

    feature: str
    value: Any
    contribution: float


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Explanation:
    """The contribution of each column to the difference between each row's raw score and its base value.

    The output axis exists only for models with more than one output. Indexing selects rows and always keeps
    the row axis, so `explanation[3]` is an explanation of one row.

    Attributes
    ----------
    values : ndarray of float64, shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
        The SHAP values.
    base_values : ndarray of float64, shape (n_rows,) or (n_rows, n_outputs)
        The expected raw score, plus the row's offset if there is one.
    data : ndarray of shape (n_rows, n_features)
        The input values. The dtype is float64, or object if any column contains labels or times.
    feature_names : list of str
        The column names.
    interactions : ndarray of float64, shape (n_rows, n_features, n_features[, n_outputs]), or None
        The SHAP interaction values, with the main effects on the diagonal, if they were requested.
    output_names : list of str or None
        The name of each output; None for a single output.
    compute_probabilities : callable or None
        For a classifier, converts raw scores of shape (n_rows, n_outputs) to the probability of each output,
        including any calibration.
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    interactions: np.ndarray | None = None
    output_names: list[str] | None = None
    compute_probabilities: Callable[[np.ndarray], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Explanation":
        if isinstance(rows, tuple):
            raise TypeError(
                f"An Explanation is indexed by rows only; got {rows!r}. Index its `values` to select columns."
            )
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(
            self,
            values=self.values[rows],
            base_values=self.base_values[rows],
            data=self.data[rows],
            interactions=None if self.interactions is None else self.interactions[rows],
        )

    def __repr__(self) -> str:
        sizes = zip(("rows", "features", "outputs"), self.values.shape, strict=False)
        return f"Explanation({', '.join(f'{axis}={size}' for axis, size in sizes)})"

    @property
    def raw_scores(self) -> np.ndarray:
        """The base values plus the sum of the SHAP values, of shape (n_rows,) or (n_rows, n_outputs)."""
        return self.base_values + self.values.sum(axis=1)

    def top_reasons(
        self, row: int = 0, n: int = 5, output: int | None = None, *, direction: str | None = None
    ) -> list[Reason]:
        """List the columns with the largest absolute contributions to the raw score of a row.

        Parameters
        ----------
        row : int, default=0
            The index of the row.
        n : int, default=5
            The maximum number of columns.
        output : int, optional
            The index of the output to explain. The default is the output with the highest raw score, which
            for a classifier is the most probable class.
        direction : {"positive", "negative"}, optional
            List only the columns that raise the raw score, or only those that lower it. The raw score of a
            binary classifier is that of `classes_[1]`. By default, both are listed.

        Returns
        -------
        list of Reason
            Tuples `(feature, value, contribution)` in decreasing order of absolute contribution. Columns
            whose contribution is zero are omitted.
        """
        if n < 0:
            raise ValueError(f"n must be at least 0; got {n}.")
        if direction not in (None, *DIRECTION_SIGNS):
            raise ValueError(f'direction must be "positive", "negative" or None; got {direction!r}.')
        values = self.values[row].reshape(len(self.feature_names), -1)
        if output is None:
            output = int(np.argmax(self.base_values[row] + values.sum(axis=0)))
        contributions = values[:, output]
        input_values = self.data[row].tolist()
        magnitudes = abs(contributions) if direction is None else contributions * DIRECTION_SIGNS[direction]
        top_columns = np.argsort(-magnitudes, kind="stable")[:n]
        return [
            Reason(self.feature_names[column], input_values[column], float(contributions[column]))
            for column in top_columns
            if magnitudes[column] > 0
        ]

    def to_shap(self) -> Any:
        """Convert to the `shap` package's type, for use with its plots.

        Returns
        -------
        shap.Explanation
            The same values, base values and names, without the interaction values. Its plots need numbers
            or strings, so `data` has times in seconds, and `display_data` has them unchanged.
        """
        import shap

        data, display_data = self.data, None
        if data.dtype == object:
            data, display_data = data.copy(), data.copy()
            for index, column in enumerate(self.data.T):
                if all(isinstance(value, Real | date | timedelta) for value in column):
                    data[:, index] = [_to_number(value) for value in column]
                else:  # shap sorts the labels, which fails if strings are mixed with NaN
                    data[:, index] = display_data[:, index] = [str(value) for value in column]
        return shap.Explanation(
            values=self.values,
            base_values=self.base_values,
            data=data,
            display_data=display_data,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )


def _to_number(value: Any) -> Any:
    """Return a duration in seconds, a date in seconds since 1970 in UTC, and a number unchanged."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    return datetime.combine(value, time(), UTC).timestamp() if isinstance(value, date) else value
