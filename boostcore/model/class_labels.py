"""From class probabilities to predicted labels."""

import numpy as np

from boostcore.model.model import Model

# Training uses float32 gradients, so a smaller difference between probabilities is a rounding error. That
# error depends on the class counts, and would reveal a held-out row's class if it selected the label.
TIE_TOLERANCE = 5e-7


def get_decision_threshold(model: Model) -> float:
    """Return the probability above which a binary or multilabel model predicts the positive class."""
    threshold = None if model.calibration is None else model.calibration.threshold
    return 0.5 + TIE_TOLERANCE / 2 if threshold is None else threshold


def select_labels(model: Model, probabilities: np.ndarray) -> np.ndarray:
    """Return the most probable class of each row, or apply the calibration's decision threshold.

    Of several classes with equal probabilities, up to rounding, the first is returned.

    Parameters
    ----------
    model : Model
        A classifier.
    probabilities : ndarray of shape (n_rows, n_classes) or (n_rows, n_labels)

    Returns
    -------
    ndarray of shape (n_rows,), or of shape (n_rows, n_labels) with 0 and 1 for a multilabel model
    """
    classes = model.classes
    binary_threshold = get_decision_threshold(model)
    if classes is None:
        return (probabilities > binary_threshold).astype(np.int64)
    if len(classes) == 2:
        return classes[(probabilities[:, 1] > binary_threshold).astype(np.intp)]
    is_most_probable = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE_TOLERANCE
    return classes[is_most_probable.argmax(axis=1)]
