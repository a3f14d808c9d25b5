"""Scores rows again after some columns have changed, with only the trees that depend on those columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.table import Block, to_dense
from boostcore.data.table_views import ALL, ArrayTable
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.model.model import Model
from boostcore.model.tree_selection import compact_features, find_trees, take_trees

RawValues = Mapping[int, list[Any]]  # the texts or vectors of each column with raw values


def read_features(block: Block, features: Sequence[int] | np.ndarray) -> np.ndarray:
    """Copy some columns of a dense or sparse block into a column-major float64 array."""
    return np.asfortranarray(to_dense(block[:, features]), np.float64)


class DependentFeatures:
    """The features that change with some input columns: the columns themselves and those derived from them.

    Attributes
    ----------
    sources : list of int
        The input columns that the features are computed from, starting with `columns`.
    features : ndarray of int
        The index in the forest of each result column of `compute_values`, which starts with the sources.
    is_dependent : ndarray of bool, shape (n_features,)
        Whether each feature of the forest changes with `columns`.
    has_other_sources : ndarray of bool, shape (n_features,)
        Whether it does so and also depends on another column.
    """

    def __init__(self, model: Model, columns: Sequence[int]) -> None:
        transforms, n_columns = model.derived.transforms, len(model.schema)
        self.is_dependent, self.has_other_sources = np.zeros((2, model.forest.n_features), bool)
        self.is_dependent[list(columns)] = True
        selected = []
        for transform, start in zip(
            transforms, accumulate(map(len, transforms), initial=n_columns), strict=False
        ):
            if not set(transform.sources).isdisjoint(columns):
                selected.append(transform)
                outputs = slice(start, start + len(transform))
                self.is_dependent[outputs] = True
                self.has_other_sources[outputs] = not set(transform.sources) <= set(columns)
        self.sources = list(
            dict.fromkeys([*columns, *(source for item in selected for source in item.sources)])
        )
        self.features = np.append(self.sources, n_columns + np.flatnonzero(self.is_dependent[n_columns:]))
        self._derived = DerivedFeatures(
            transforms=tuple(
                replace(item, sources=tuple(map(self.sources.index, item.sources))) for item in selected
            )
        )

    def compute_values(self, source_values: np.ndarray, raw_values: RawValues) -> np.ndarray:
        """Return `source_values`, (n_rows, len(sources)), followed by the derived features."""
        raw_values = {self.sources.index(column): values for column, values in raw_values.items()}
        return self._derived.extend_table(ArrayTable(source_values, raw_values)).read(ALL)


class ColumnScorer:
    """Sums the trees that read any feature in `feature_mask`, for rows in which the dependent features vary.

    Call `set_rows` first. The sums exclude the base score.
    """

    def __init__(
        self, model: Model, dependent: DependentFeatures, feature_mask: np.ndarray, n_threads: int
    ) -> None:
        self.trees = find_trees(model.forest, np.append(feature_mask, False)[model.forest.feature])
        forest, self._features = compact_features(take_trees(model.forest, self.trees))
        self._predictor = ForestPredictor(replace(forest, base_score=np.zeros(forest.n_outputs)))
        self._dependent = dependent
        self._n_threads = n_threads
        is_updated = dependent.is_dependent[dependent.features] & np.isin(dependent.features, self._features)
        self._updated = np.flatnonzero(is_updated)
        self._slots = np.searchsorted(self._features, dependent.features[is_updated])

    def set_rows(self, block: Block) -> None:
        """Copy what the trees need from a block of all features."""
        self._values = read_features(block, self._features)
        self._source_values = read_features(block, self._dependent.sources)

    def update_columns(self, column_values: np.ndarray, raw_values: RawValues) -> None:
        """Replace the columns by `column_values`, of shape (n_rows or 1, n_changed_columns)."""
        self._source_values[:, : column_values.shape[1]] = column_values
        values = self._dependent.compute_values(self._source_values, raw_values)
        for slot, index in zip(self._slots, self._updated, strict=True):
            self._values[:, slot] = values[:, index]

    def sum_trees(self) -> np.ndarray:
        """Return the sum for the current rows, of shape (n_rows, n_outputs)."""
        return self._predictor.predict_raw_scores(ArrayTable(self._values), self._n_threads)
