"""The string attributes of an XGBoost model, in which early stopping records its result."""

from typing import Any


class AttributeMixin:
    _attributes: dict[str, str]

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    def set_attr(self, **kwargs: Any) -> None:
        """Set attributes, which model files store as strings. None deletes one."""
        attributes = self._attributes | kwargs
        self._attributes = {key: str(value) for key, value in attributes.items() if value is not None}

    def _get_early_stopping_attribute(self, key: str) -> str:
        if key not in self._attributes:
            raise AttributeError(f"{key} is defined only after early stopping.")
        return self._attributes[key]

    @property
    def best_iteration(self) -> int:
        """The index of the best round, from 0."""
        return int(self._get_early_stopping_attribute("best_iteration"))

    @property
    def best_score(self) -> float:
        return float(self._get_early_stopping_attribute("best_score"))
