"""Validation of the shape of evaluation targets against a fitted model."""

from boostcore.data.target import Target
from boostcore.model.model import Model


def check_target_shape(model: Model, target: Target, n_rows: int) -> None:
    """Raise ValueError unless `target` has `n_rows` > 0 rows and `model.n_targets` columns.

    Otherwise NumPy might silently broadcast y against the scores.
    """
    if len(target) != n_rows or not n_rows:
        raise ValueError(
            f"X and y must have the same nonzero number of rows; X has {n_rows} and y {len(target)}."
        )
    n_columns = target.y.size // n_rows
    if n_columns != model.n_targets:
        raise ValueError(f"y must have {model.n_targets} column(s), as at fit; got {n_columns}.")
