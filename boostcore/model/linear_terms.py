"""The linear terms of a forest's leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boostcore.model.validation import check_condition, freeze_array
from boostcore.runtime.stored_types import stored_as

TERM_FIELDS = {
    "node": np.int64,
    "column": np.int32,
    "feature": np.int32,
    "center": np.float64,
    "slope": np.float64,
}
# A term as the kernels read it. It must match the struct LinearTerm in inference/linear_leaves.pxd.
TERM_DTYPE = np.dtype([("center", np.float64), ("slope", np.float64), ("feature", np.int64)])


@stored_as("LinearTerms")
@dataclass(frozen=True, eq=False, kw_only=True)
class LinearTerms:
    """At least one term `slope * (x[feature] - center)`, as read-only arrays of shape (n_terms,).

    The terms of a leaf are added, in order, to its `Forest.value`, and that sum is added to the raw score.
    A term is 0 if its feature is missing or infinite.

    Attributes
    ----------
    node : ndarray of int64
        The leaf, as an index into the forest's node arrays.
    column : ndarray of int32
        The column of `Forest.value`; 0 unless the forest has vector leaves. The terms are sorted by `node`,
        and then by `column`.
    feature : ndarray of int32
        The feature of a numeric split on the path to the leaf.
    center : ndarray of float64
    slope : ndarray of float64
        It includes the learning rate.
    """

    node: np.ndarray
    column: np.ndarray
    feature: np.ndarray
    center: np.ndarray
    slope: np.ndarray

    def __post_init__(self) -> None:
        for name, dtype in TERM_FIELDS.items():
            freeze_array(self, name, dtype)
        lengths = {name: len(getattr(self, name)) for name in TERM_FIELDS}
        check_condition(
            len(set(lengths.values())) == 1 and len(self) > 0,
            f"LinearTerms arrays must have equal, positive lengths; got {lengths}.",
        )
        for name in ("center", "slope"):
            check_condition(np.isfinite(getattr(self, name)), f"LinearTerms.{name} must be finite.")

    def __len__(self) -> int:
        return len(self.node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LinearTerms) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in TERM_FIELDS
        )

    def get_cells(self, leaf_width: int) -> np.ndarray:
        """Return the index in `Forest.value.ravel()` that each term adds to; nondecreasing."""
        return self.node * leaf_width + self.column

    def get_leaf_terms(self, node: int, column: int) -> list[int]:
        """Return the indices of the terms that add to `Forest.value[node, column]`."""
        start, stop = self.node.searchsorted([node, node + 1])
        return [term for term in range(start, stop) if self.column[term] == column]

    def take_nodes(self, nodes: np.ndarray) -> "LinearTerms | None":
        """Return the terms of a forest whose node `i` is node `nodes[i]` of this one, or None for none."""
        starts = np.searchsorted(self.node, nodes)
        counts = np.searchsorted(self.node, nodes, "right") - starts
        indices = concatenate_ranges(starts, counts)
        arrays = {name: getattr(self, name)[indices] for name in TERM_FIELDS}
        return create_linear_terms(**{**arrays, "node": np.arange(len(nodes)).repeat(counts)})


def concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + count)` for all pairs."""
    return np.arange(counts.sum()) + (starts - np.cumsum(counts) + counts).repeat(counts)


def create_linear_terms(**arrays: np.ndarray) -> LinearTerms | None:
    """Return the terms with a nonzero slope, or None if there are none.

    `arrays` are the fields of LinearTerms. They are sorted stably by node and column.
    """
    order = np.lexsort((arrays["column"], arrays["node"]))
    order = order[arrays["slope"][order] != 0]
    return LinearTerms(**{name: array[order] for name, array in arrays.items()}) if len(order) else None


def concatenate_linear_terms(
    forest_terms: Sequence[LinearTerms | None], node_counts: Sequence[int]
) -> LinearTerms | None:
    """Return the terms of the concatenated nodes of forests that have `node_counts` nodes."""
    parts = [
        {**vars(terms), "node": terms.node + offset}
        for terms, offset in zip(forest_terms, np.cumsum([0, *node_counts[:-1]]), strict=True)
        if terms is not None
    ]
    if not parts:
        return None
    return create_linear_terms(
        **{name: np.concatenate([part[name] for part in parts]) for name in TERM_FIELDS}
    )
