"""Probability calibration and the decision threshold of a classifier."""

from dataclasses import dataclass

import numpy as np

from boostcore.model.links import LINKS
from boostcore.runtime.stored_types import stored_as

CALIBRATION_METHODS = ("sigmoid", "temperature", "isotonic")
MIN_PROBABILITY = 1e-4  # a random forest can predict exactly 0 or 1, whose log odds are infinite


@stored_as("Calibration")
@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """A nondecreasing map from `compute_calibration_input` to probabilities, for each output.

    "sigmoid" and "temperature" apply an affine map and then a logistic or softmax link. "isotonic"
    interpolates linearly between knots.
    """

    method: str | None  # None leaves the probabilities unchanged
    exclusive: bool  # the outputs are mutually exclusive classes, whose probabilities sum to 1
    slope: np.ndarray  # float64 (n_outputs,)
    intercept: np.ndarray  # float64 (n_outputs,)
    knots: tuple[np.ndarray, ...] = ()  # per output, float64 (2, n_knots): calibration input, probability
    threshold: float | None = None  # the positive class is predicted above this probability

    def __post_init__(self) -> None:
        if self.method is not None and self.method not in CALIBRATION_METHODS:
            raise ValueError(
                f"Calibration.method must be one of {CALIBRATION_METHODS} or None; got {self.method!r}."
            )
        are_finite = _is_finite_array(self.slope, 1) and _is_finite_array(self.intercept, 1)
        if not are_finite or self.slope.shape != self.intercept.shape:
            raise ValueError(
                "Calibration.slope and Calibration.intercept must be finite float64 arrays of shape "
                f"(n_outputs,); got {self.slope!r} and {self.intercept!r}."
            )
        n_curves = self.n_outputs if self.method == "isotonic" else 0
        if len(self.knots) != n_curves:
            raise ValueError(
                f"Calibration.knots must have {n_curves} curve(s) for method={self.method!r}; "
                f"got {len(self.knots)}."
            )
        if not all(map(_is_valid_curve, self.knots)):
            raise ValueError(
                "Calibration.knots must contain finite, nondecreasing float64 arrays of shape (2, n_knots), "
                "with probabilities in (0, 1]."
            )
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise ValueError(f"Calibration.threshold must be in (0, 1); got {self.threshold}.")

    @property
    def n_outputs(self) -> int:
        return len(self.slope)

    def apply(self, scores: np.ndarray, link: str) -> np.ndarray:
        """Convert raw scores to calibrated probabilities.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_outputs)
            Raw scores.
        link : str
            The model's link, a key of LINKS.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_outputs)
        """
        if scores.shape[1] != self.n_outputs:
            raise ValueError(
                f"scores must have {self.n_outputs} column(s), one per calibrated output; "
                f"got {scores.shape[1]}."
            )
        if self.method is None:
            return LINKS[link].apply(scores)
        inputs = compute_calibration_input(scores, link, self.exclusive)
        if self.method != "isotonic":
            output_link = LINKS["softmax" if self.exclusive else "logistic"]
            return output_link.apply(inputs * self.slope + self.intercept)
        probabilities = np.column_stack(
            [np.interp(x, *curve) for x, curve in zip(inputs.T, self.knots, strict=True)]
        )
        return probabilities / probabilities.sum(axis=1, keepdims=True) if self.exclusive else probabilities


def compute_calibration_input(scores: np.ndarray, link: str, exclusive: bool) -> np.ndarray:
    """Convert raw scores to the scale on which a calibration is fitted and applied.

    Parameters
    ----------
    scores : ndarray of shape (n_rows, n_outputs)
        Raw scores.
    link : str
        The model's link, a key of LINKS.
    exclusive : bool
        Whether the outputs are mutually exclusive classes.

    Returns
    -------
    inputs : ndarray of shape (n_rows, n_outputs)
        Log probabilities for mutually exclusive classes, and log odds otherwise.
    """
    if link == "softmax":
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    if link == "logistic" and not exclusive:
        return scores
    probabilities = np.clip(LINKS[link].apply(scores), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(probabilities if exclusive else probabilities / (1 - probabilities))


def _is_finite_array(values: np.ndarray, ndim: int) -> bool:
    return values.dtype == np.float64 and values.ndim == ndim and bool(np.isfinite(values).all())


def _is_valid_curve(curve: np.ndarray) -> bool:
    if not _is_finite_array(curve, 2) or len(curve) != 2 or not curve.size:
        return False
    return bool((np.diff(curve) >= 0).all() and curve[1, 0] > 0 and curve[1, -1] <= 1)
