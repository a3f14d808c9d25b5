"""The named result columns that the command line and Spark write for each input row."""

from typing import Any

import numpy as np

from boostcore.model.class_labels import select_labels
from boostcore.model.model import Model
from boostcore.model.output_names import get_output_names

ResultColumns = list[tuple[str, Any]]


def predict_columns(
    estimator: Any, X: Any, offset: Any, *, raw: bool = False, interval: float | None = None
) -> ResultColumns:
    """Return the predictions with a classifier's probabilities, or with `raw` only the raw scores.

    `interval` adds the bounds of a regressor's prediction interval of that coverage. Without it, `estimator`
    may be a ModelPredictor.
    """
    model = estimator.model_
    if raw:
        return name_outputs("score", estimator.predict_raw(X, offset=offset), model)
    if model.is_classifier:
        probabilities = estimator.predict_proba(X, offset=offset)
        columns = name_outputs("prediction", select_labels(model, probabilities), model)
        # The lengths can differ: a model of a constant target has only one class.
        for label, class_probabilities in zip(estimator.classes_, probabilities.T, strict=False):
            columns.append((f"probability_{label}", class_probabilities))
        return columns
    columns = name_outputs("prediction", estimator.predict(X, offset=offset), model)
    if interval is not None:
        bounds = estimator.predict_interval(X, interval, offset=offset)
        columns += name_outputs("lower", bounds[..., 0], model)
        columns += name_outputs("upper", bounds[..., 1], model)
    return columns


def name_outputs(prefix: str, values: np.ndarray, model: Model) -> ResultColumns:
    """Name `values` of shape (n_rows,) as `prefix`, or the columns of (n_rows, n_outputs) with a suffix."""
    if values.ndim == 1:
        return [(prefix, values)]
    return list(zip(get_output_names(model, prefix, values.shape[1]), values.T, strict=True))
