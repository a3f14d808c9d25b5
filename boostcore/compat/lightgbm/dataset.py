"""LightGBM's Dataset."""

from typing import Any, Self

import numpy as np

from boostcore.compat.matrix import Matrix
from boostcore.compat.parameters import split_values
from boostcore.data.ingest.column_indices import resolve_column_indices


def reshape_outputs(values: np.ndarray, n_rows: int) -> np.ndarray:
    """Return per-output values as (n_rows, n_outputs). LightGBM orders a flat array by output."""
    return values if values.ndim == 2 else values.reshape(-1, n_rows).T


def _is_auto(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")


class Dataset(Matrix):
    """Training or validation rows, with the arguments of `lightgbm.Dataset`.

    `reference` and `free_raw_data` have no effect: validation rows always get the training rows' bins, and
    `data` is referenced without a copy.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        reference: "Dataset | None" = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        params: dict[str, Any] | None = None,
        free_raw_data: bool = True,
        position: Any = None,
    ) -> None:
        if position is not None:
            raise ValueError("LightGBM's position has no counterpart in boostcore.")
        super().__init__(data)
        self.params = dict(params or {})
        self.categorical_feature = categorical_feature
        self.set_feature_name(self.column_names if _is_auto(feature_name) else feature_name)
        self.set_label(label).set_weight(weight).set_group(group).set_init_score(init_score)

    def get_categorical_indices(self, default: Any) -> list[int]:
        """Return the columns in `categorical_feature`, else in `default`, else unordered categoricals."""
        columns = default if _is_auto(self.categorical_feature) else self.categorical_feature
        if _is_auto(columns):
            return [index for index, dtype in self.get_category_dtypes().items() if not dtype.ordered]
        if isinstance(columns, str):
            is_named = columns.startswith("name:")
            columns = [
                item if is_named else int(item) for item in split_values(columns.removeprefix("name:"))
            ]
        columns = [column.replace(" ", "_") if isinstance(column, str) else column for column in columns]
        return sorted(
            map(int, resolve_column_indices(columns, self.get_feature_name(), "categorical_feature"))
        )

    def construct(self) -> Self:
        """Return this Dataset. It is binned when training starts."""
        return self

    def create_valid(
        self, data: Any, label: Any = None, weight: Any = None, group: Any = None, init_score: Any = None
    ) -> "Dataset":
        return Dataset(data, label, self, weight, group, init_score)

    def subset(self, used_indices: Any) -> Self:
        return self.take_rows(np.sort(used_indices))

    def set_label(self, label: Any) -> Self:
        labels = self.read_rows(label, "label")
        if labels is not None and labels.ndim != 1:
            raise ValueError(f"label must be 1-dimensional; got the shape {labels.shape}.")
        self.label = labels
        return self

    def set_weight(self, weight: Any) -> Self:
        self.weight = self.read_rows(weight, "weight")
        return self

    def set_group(self, group: Any) -> Self:
        self.set_group_sizes(group)
        return self

    def set_init_score(self, init_score: Any) -> Self:
        if init_score is not None and np.size(init_score) % self.n_rows == 0:
            init_score = reshape_outputs(np.asarray(init_score), self.n_rows)
        self.offset = self.read_rows(init_score, "init_score")
        return self

    def set_feature_name(self, feature_name: Any) -> Self:
        self.set_column_names(
            None if feature_name is None else [name.replace(" ", "_") for name in feature_name]
        )
        return self

    def set_categorical_feature(self, categorical_feature: Any) -> Self:
        self.categorical_feature = categorical_feature
        return self

    def get_data(self) -> Any:
        return self.data

    def get_label(self) -> np.ndarray | None:
        return self.label

    def get_weight(self) -> np.ndarray | None:
        return self.weight

    def get_group(self) -> np.ndarray | None:
        return self.group_sizes

    def get_init_score(self) -> np.ndarray | None:
        return self.offset

    def get_feature_name(self) -> list[str]:
        return self.column_names or create_default_names(self.n_columns)

    def num_data(self) -> int:
        return self.n_rows

    def num_feature(self) -> int:
        return self.n_columns


def create_default_names(n_columns: int) -> list[str]:
    return [f"Column_{index}" for index in range(n_columns)]
