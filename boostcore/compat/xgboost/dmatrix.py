"""XGBoost's DMatrix."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from boostcore.compat.matrix import CategoryLabels, Matrix, count_runs
from boostcore.data.ingest.targets import read_numbers

# A sparse matrix of at least this density is trained on as a dense one, with NaN for its absent entries.
# In a sparser one, or one of indicators, the trees send absent entries to the side of 0.
MIN_DENSITY_FOR_NAN = 0.1


def create_default_names(n_columns: int) -> list[str]:
    return [f"f{index}" for index in range(n_columns)]


class DMatrix(Matrix):
    """Rows with the arguments of `xgboost.DMatrix`. `data` is referenced, and is read as float32."""

    _forces_float32 = True

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        unsupported = {
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "feature_weights": feature_weights,
        }
        for name, value in unsupported.items():
            if value is not None:
                raise ValueError(f"XGBoost's {name} has no counterpart in boostcore.")
        super().__init__(data, feature_names)
        if not enable_categorical and self.get_category_dtypes():
            raise ValueError("Columns of a categorical dtype require enable_categorical=True.")
        self.missing = np.nan if missing is None else missing
        self.feature_types = feature_types
        self.set_info(label=label, weight=weight, base_margin=base_margin, group=group, qid=qid)

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
    ) -> None:
        """Set the arrays that are not None."""
        if qid is not None:
            qid = np.ravel(qid)
            if (qid[1:] < qid[:-1]).any():
                raise ValueError("qid must be sorted in non-decreasing order.")
            group = count_runs(qid)
        setters = self.set_label, self.set_group, self.set_weight, self.set_base_margin
        for setter, values in zip(setters, (label, group, weight, base_margin), strict=True):
            if values is not None:
                setter(values)

    def _convert_values(self, category_labels: CategoryLabels) -> Any:
        values = super()._convert_values(category_labels)
        if np.isnan(self.missing):
            return values
        values = values.copy()
        stored = values.data if sparse.issparse(values) else values
        stored[stored == np.float32(self.missing)] = np.nan
        return values

    def get_training_values(self, category_labels: CategoryLabels, training_table: Any = None) -> Any:
        values = self.encode_values(category_labels)
        if not sparse.issparse(values):
            return values
        if training_table is None:
            is_sparse = values.nnz < MIN_DENSITY_FOR_NAN * np.prod(values.shape) or (values.data == 1).all()
            is_sparse = is_sparse and not self.get_categorical_indices() and not np.isnan(values.data).any()
        else:
            is_sparse = training_table.is_sparse
        if is_sparse:
            return values
        entries = values.tocoo()
        dense = np.full(values.shape, np.nan, np.float32)
        dense[entries.row, entries.col] = entries.data
        return dense

    def get_row_weights(self) -> np.ndarray | None:
        """Return the weight of each row. With query groups, XGBoost takes one weight per query."""
        if self.weight is None or len(self.weight) == self.n_rows:
            return self.weight
        if self.group_sizes is None or len(self.weight) != len(self.group_sizes):
            raise ValueError(
                f"weight must have one value per row or per query; got {len(self.weight)} values."
            )
        return self.weight.repeat(self.group_sizes)

    def get_categorical_indices(self) -> list[int]:
        if self.feature_types is None:
            return list(self.get_category_dtypes())
        return [index for index, name in enumerate(self.feature_types) if name == "c"]

    @property
    def feature_names(self) -> list[str] | None:
        return self.column_names

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self.set_column_names(names)

    def set_label(self, label: Any) -> None:
        self.label = self.read_rows(label, "label")

    def set_weight(self, weight: Any) -> None:
        self.weight = read_numbers(weight, "weight", None)

    def set_base_margin(self, margin: Any) -> None:
        if np.size(margin) % self.n_rows == 0:
            margin = np.reshape(np.asarray(margin), (self.n_rows, -1))
        self.offset = self.read_rows(margin, "base_margin")

    def set_group(self, group: Any) -> None:
        self.set_group_sizes(group)

    def get_label(self) -> np.ndarray:
        return _to_float32(self.label)

    def get_weight(self) -> np.ndarray:
        return _to_float32(self.weight)

    def get_base_margin(self) -> np.ndarray:
        return _to_float32(self.offset)

    def get_group(self) -> np.ndarray:
        return np.empty(0, np.int64) if self.group_sizes is None else self.group_sizes

    def num_row(self) -> int:
        return self.n_rows

    def num_col(self) -> int:
        return self.n_columns

    def slice(self, rindex: Any, allow_groups: bool = False) -> Self:
        return self.take_rows(rindex)


class QuantileDMatrix(DMatrix):
    """A DMatrix. The bins are always those of the training rows, with the Booster's `max_bin`."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        ref: DMatrix | None = None,
        max_bin: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data, label, **kwargs)


def _to_float32(values: np.ndarray | None) -> np.ndarray:
    return np.empty(0, np.float32) if values is None else values.astype(np.float32)
