"""A compact summary of the training data: the reference distribution for drift detection."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boostcore.model.validation import check_condition, freeze_array
from boostcore.runtime.stored_types import stored_as

POOLED_LABELS_EDGE = -1.0  # of the bin of all omitted labels that are rare in the sample


def encode_omitted_label(label: Any) -> float:
    """Return the edge, below POOLED_LABELS_EDGE, of a frequent label that the schema omits: a checksum."""
    text = label if isinstance(label, str) else repr(int(label) if label % 1 == 0 else float(label))
    return POOLED_LABELS_EDGE - 1 - zlib.crc32(text.encode("utf-8", "surrogatepass"))


@stored_as("Profile")
@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """A histogram of each column, and the moments of the raw scores, on a random sample of training rows.

    Bin `i` counts the non-missing values in (edge[i - 1], edge[i]], and a column's first bin those equal to
    its edge. Numeric edges are quantiles, rounded so that none is the value of only a few rows. The "edge"
    of a category is its code, or a negative number if the schema omits its label: see `encode_omitted_label`.
    """

    n_rows: int  # the sample size
    n_training_rows: int
    # int64 (n_columns + 1,): the offset of each column's bins in `edge` and `count`
    bin_offsets: np.ndarray = field(metadata={"stored_as": "cell_start"})
    edge: np.ndarray  # float64 (n_bins,): strictly increasing within a column
    count: np.ndarray  # int32 (n_bins,): non-negative
    score_mean: np.ndarray  # float64 (n_outputs,)
    score_std: np.ndarray = field(metadata={"stored_as": "score_spread"})  # float64 (n_outputs,)
    # float64 (n_columns,): `n_rows` divided by the effective number of rows; None if that is always 1
    design_effects: np.ndarray | None = field(default=None, metadata={"omit_default": True})
    # float64 (n_columns,): the number of consecutive training rows per independent one; None if always 1
    autocorrelation_times: np.ndarray | None = field(default=None, metadata={"omit_default": True})
    # int64: the indices of the columns with a value that rounding to float32 changes; None if there are none
    float64_columns: np.ndarray | None = field(default=None, metadata={"omit_default": True})

    def __post_init__(self) -> None:
        check_condition(
            self._has_valid_layout(), "Profile has inconsistent array shapes, dtypes or bin_offsets."
        )
        check_condition(self._has_valid_bins(), "Profile has inconsistent row counts, bin counts or edges.")
        for name in ("design_effects", "autocorrelation_times"):
            if getattr(self, name) is not None:
                freeze_array(self, name, np.float64)
                values = getattr(self, name)
                check_condition(
                    len(values) == self.n_columns and (values >= 1).all(),
                    f"Profile.{name} must have {self.n_columns} values of at least 1.",
                )

    @property
    def n_columns(self) -> int:
        return len(self.bin_offsets) - 1

    @property
    def bin_columns(self) -> np.ndarray:
        """The column index of each bin, of shape (n_bins,)."""
        return np.repeat(np.arange(self.n_columns), np.diff(self.bin_offsets))

    @property
    def non_missing_counts(self) -> np.ndarray:
        """The number of non-missing values of each column in the sample, of shape (n_columns,)."""
        return np.diff(np.append(0, np.cumsum(self.count, dtype=np.int64))[self.bin_offsets])

    def _has_valid_layout(self) -> bool:
        integer_arrays = (self.bin_offsets, self.count)
        float_arrays = (self.edge, self.score_mean, self.score_std)
        return (
            all(array.ndim == 1 and array.dtype.kind == "i" for array in integer_arrays)
            and all(array.ndim == 1 and array.dtype.kind == "f" for array in float_arrays)
            and self.score_mean.shape == self.score_std.shape
            and len(self.bin_offsets) > 0
            and self.bin_offsets[0] == 0
            and self.bin_offsets[-1] == len(self.edge) == len(self.count)
            and bool((self.bin_offsets[1:] >= self.bin_offsets[:-1]).all())
        )

    def _has_valid_bins(self) -> bool:
        return (
            0 < self.n_rows <= self.n_training_rows
            and bool((self.count >= 0).all() and (self.non_missing_counts <= self.n_rows).all())
            and bool(((self.edge[1:] > self.edge[:-1]) | (np.diff(self.bin_columns) > 0)).all())
        )
