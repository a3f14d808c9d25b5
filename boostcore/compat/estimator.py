"""The parameter handling of estimators whose constructor takes any of a library's parameters."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags


class KeywordEstimator(BaseEstimator):
    """An estimator with the parameters in `_defaults`, and any others that it is given."""

    _defaults: ClassVar[Mapping[str, Any]]

    def __init__(self, **kwargs: Any) -> None:
        self._parameter_names: list[str] = []
        self._assign_params({**self._defaults, **kwargs})

    def _assign_params(self, params: Mapping[str, Any]) -> None:
        self._parameter_names = list(dict.fromkeys([*self._parameter_names, *params]))
        for name, value in params.items():
            setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, including those that a subclass's constructor names."""
        return {name: getattr(self, name) for name in [*self._parameter_names, *self._get_param_names()]}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including ones that the constructor was not given."""
        self._assign_params(params)
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        changed = (
            f"{name}={value!r}"
            for name, value in sorted(self.get_params().items())
            if repr(value) != repr(self._defaults.get(name, inspect.Parameter.empty))
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def _get_fitted_booster(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return vars(self)["_Booster"]

    def _get_training_params(self, estimator_only: tuple[str, ...]) -> dict[str, Any]:
        """Return the parameters for `train`, with a NumPy generator replaced by a seed that it draws."""
        params = {name: value for name, value in self.get_params().items() if name not in estimator_only}
        if isinstance(params["random_state"], np.random.RandomState | np.random.Generator):
            params["random_state"] = int.from_bytes(params["random_state"].bytes(3))
        return params

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X at fit."""
        return self._get_fitted_booster()._get_forest().n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names of X at fit, of shape (n_columns,). Absent if X had none."""
        names = self._get_fitted_booster()._column_names
        if names is None:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(names, object)


def get_entry(values: Any, index: int) -> Any:
    """Return the argument for evaluation set `index`, from a list, a dict by index, or None."""
    if isinstance(values, Mapping):
        return values.get(index)
    return values[index] if values is not None and index < len(values) else None


def stack_class_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the probabilities of a binary model, (n_rows,), as the columns (1 - p, p), and others as is."""
    return np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities
