"""The tree representation shared by prediction, SHAP and all model formats."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from boostcore.model.linear_terms import LinearTerms
from boostcore.model.topology_check import check_topology
from boostcore.model.validation import check_condition, freeze_array
from boostcore.runtime.stored_types import stored_as

LEAF = -1
NUMERIC = -1
NODE_FIELDS = (
    "feature",
    "threshold",
    "missing_left",
    "category_set",
    "left",
    "right",
    "gain",
    "cover",
    "value",
)
MAX_EMPTY_ROUNDS = 2**16  # staged prediction iterates over all rounds, including those without a tree
FIELD_DTYPES = {
    np.float64: ("base_score", "threshold", "gain", "cover", "value"),
    np.int64: ("tree_start", "set_start"),
    np.int32: ("tree_output", "tree_round", "feature", "category_set", "left", "right"),
    np.uint32: ("set_words",),
    np.bool_: ("missing_left",),
}


@stored_as("Forest")
@dataclass(frozen=True, eq=False, kw_only=True)
class Forest:
    """An additive tree ensemble, stored as flat read-only arrays.

    A row's raw scores start at `base_score`. Each tree, in order, adds its leaf's `value` in float64 to
    the outputs starting at `tree_output`. Node indices are relative to their tree: the root is 0, and
    children come after their parent.

    At a split, NaN goes left if `missing_left`. At a numeric split, any other value goes left if it is
    at most `threshold`. At a categorical split, it goes left if its integer part is in the node's bitset,
    so negative codes and codes beyond the end of the bitset go right. A feature has either numeric or
    categorical splits, never both.

    The constructor validates all of this, so kernels may use any index without a bounds check.

    Attributes
    ----------
    n_features : int
        The number of input features.
    base_score : ndarray of float64, shape (n_outputs,)
        The raw scores before the first tree.
    tree_start : ndarray of int64, shape (n_trees + 1,)
        The offset of each tree in the node arrays.
    tree_output : ndarray of int32, shape (n_trees,)
        The first output that each tree adds to.
    tree_round : ndarray of int32, shape (n_trees,)
        The zero-based boosting round of each tree; nondecreasing.
    feature : ndarray of int32, shape (n_nodes,)
        The split feature, or -1 (LEAF) at a leaf.
    threshold : ndarray of float64, shape (n_nodes,)
        The threshold of a numeric split; may be infinite, never NaN.
    missing_left : ndarray of bool, shape (n_nodes,)
        Whether missing values go to the left child.
    category_set : ndarray of int32, shape (n_nodes,)
        The index of a categorical split's bitset in `set_start`, or -1 (NUMERIC) at other nodes.
    left, right : ndarray of int32, shape (n_nodes,)
        The child indices within the tree, or -1 (LEAF) at a leaf.
    gain : ndarray of float64, shape (n_nodes,)
        The split gain.
    cover : ndarray of float64, shape (n_nodes,)
        The sum of the hessians of the node's training rows; may be 0.
    value : ndarray of float64, shape (n_nodes, 1) or (n_nodes, n_outputs)
        The leaf values, including the learning rate; 0 at a split.
    set_start : ndarray of int64, shape (n_bitsets + 1,)
        The offset of each bitset in `set_words`.
    set_words : ndarray of uint32, shape (n_words,)
        The concatenated bitsets. Category code `c` is bit `c % 32` of word `c // 32` of its bitset.
    linear_terms : LinearTerms or None
        What linear leaves add to their `value`. None if all leaves are constant.
    """

    n_features: int
    base_score: np.ndarray

    tree_start: np.ndarray
    tree_output: np.ndarray
    tree_round: np.ndarray

    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    category_set: np.ndarray
    left: np.ndarray
    right: np.ndarray
    gain: np.ndarray
    cover: np.ndarray
    value: np.ndarray

    set_start: np.ndarray
    set_words: np.ndarray

    linear_terms: LinearTerms | None = field(default=None, metadata={"omit_default": True})

    def __post_init__(self) -> None:
        for dtype, names in FIELD_DTYPES.items():
            for name in names:
                freeze_array(self, name, dtype, 2 if name == "value" else 1)
        _check_shapes(self)
        _check_trees(self)
        check_topology(self.tree_start, (self.feature == LEAF).view(np.uint8), self.left, self.right)
        _check_splits(self)
        _check_float_arrays(self)
        if self.linear_terms is not None:
            _check_linear_terms(self, self.linear_terms)

    @property
    def n_outputs(self) -> int:
        return len(self.base_score)

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    @property
    def n_rounds(self) -> int:
        return int(self.tree_round[-1]) + 1 if self.n_trees else 0

    def count_tree_terms(self) -> np.ndarray:
        """Return the number of linear terms in the leaves of each tree, of shape (n_trees,)."""
        if self.linear_terms is None:
            return np.zeros(self.n_trees, np.intp)
        return np.diff(np.searchsorted(self.linear_terms.node, self.tree_start))

    def categories(self, node: int) -> np.ndarray:
        """Return the category codes that go left at a categorical split.

        Parameters
        ----------
        node : int
            The index of the split in the node arrays (not relative to its tree).

        Returns
        -------
        codes : ndarray of int, shape (n_left_categories,)
            The codes, in ascending order.
        """
        bitset_index = self.category_set[node]
        start, stop = self.set_start[bitset_index], self.set_start[bitset_index + 1]
        return unpack_bitset(self.set_words[start:stop])

    def rounds(self, start: int, stop: int) -> "Forest":
        """Return the forest of a range of boosting rounds.

        Parameters
        ----------
        start, stop : int
            The zero-based range of rounds; `stop` is exclusive.

        Returns
        -------
        forest : Forest
            The trees of these rounds, with the same `base_score`. Round `start` becomes round 0.
        """
        start_tree, stop_tree = np.searchsorted(self.tree_round, [start, stop])
        nodes = slice(self.tree_start[start_tree], self.tree_start[stop_tree])
        terms = self.linear_terms and self.linear_terms.take_nodes(np.arange(nodes.start, nodes.stop))
        return replace(
            self,
            tree_start=self.tree_start[start_tree : stop_tree + 1] - nodes.start,
            tree_output=self.tree_output[start_tree:stop_tree],
            tree_round=self.tree_round[start_tree:stop_tree] - np.int32(start),
            linear_terms=terms,
            **{name: getattr(self, name)[nodes] for name in NODE_FIELDS},
        )


def pack_bitsets(category_sets: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Encode sets of category codes as concatenated bitsets.

    Parameters
    ----------
    category_sets : sequence of ndarray of int
        The non-negative codes of each set.

    Returns
    -------
    set_start : ndarray of int64, shape (n_bitsets + 1,)
    set_words : ndarray of uint32, shape (n_words,)
        The `Forest` fields of these names.
    """
    word_counts = [int(codes.max(initial=0)) // 32 + 1 for codes in category_sets]
    offsets = np.cumsum([0, *word_counts], dtype=np.int64)
    bits = np.zeros(32 * offsets[-1], bool)
    for offset, codes in zip(offsets[:-1], category_sets, strict=True):
        bits[32 * offset + codes] = True
    return offsets, np.packbits(bits, bitorder="little").view("<u4").astype(np.uint32)


def unpack_bitset(words: np.ndarray) -> np.ndarray:
    """Decode one bitset.

    Parameters
    ----------
    words : ndarray of int, shape (n_words,)
        The 32-bit words of the bitset.

    Returns
    -------
    codes : ndarray of int, shape (n_set_bits,)
        The indices of the set bits, in ascending order.
    """
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def _check_shapes(forest: Forest) -> None:
    check_condition(
        0 <= forest.n_features < 2**31, f"Forest.n_features must be in [0, 2**31); got {forest.n_features}."
    )
    check_condition(forest.n_outputs > 0, "Forest.base_score must not be empty.")
    lengths = {name: len(getattr(forest, name)) for name in NODE_FIELDS}
    check_condition(
        len(set(lengths.values())) == 1, f"Forest node arrays must have equal lengths; got {lengths}."
    )
    check_condition(
        len(forest.tree_start) - 1 == len(forest.tree_round) == forest.n_trees,
        "Forest.tree_start, tree_output and tree_round must have lengths n_trees + 1, n_trees and n_trees; "
        f"got {len(forest.tree_start)}, {forest.n_trees} and {len(forest.tree_round)}.",
    )
    check_condition(
        forest.value.shape[1] in (1, forest.n_outputs),
        f"Forest.value must have 1 or n_outputs={forest.n_outputs} columns; got {forest.value.shape[1]}.",
    )
    for name, stop in (("tree_start", len(forest.feature)), ("set_start", len(forest.set_words))):
        offsets = getattr(forest, name)
        has_valid_ends = len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == stop
        check_condition(
            has_valid_ends and (offsets[1:] > offsets[:-1]).all(),
            f"Forest.{name} must be strictly increasing from 0 to {stop}.",
        )


def _check_range(values: np.ndarray, name: str, low: int, high: int) -> None:
    """Raise ValueError unless all `values`, the field `name` of a Forest, are in [low, high]."""
    is_valid = (values >= low) & (values <= high)
    if not is_valid.all():
        raise ValueError(
            f"Forest.{name} is out of range: expected values in [{low}, {high}]; got {values[~is_valid][0]}."
        )


def _check_trees(forest: Forest) -> None:
    rounds = forest.tree_round
    _check_range(forest.tree_output, "tree_output", 0, forest.n_outputs - forest.value.shape[1])
    _check_range(rounds, "tree_round", 0, forest.n_trees + MAX_EMPTY_ROUNDS - 1)
    check_condition(rounds[1:] >= rounds[:-1], "Forest.tree_round must be nondecreasing.")


def _check_splits(forest: Forest) -> None:
    _check_range(forest.feature, "feature", LEAF, forest.n_features - 1)
    _check_range(forest.category_set, "category_set", NUMERIC, len(forest.set_start) - 2)
    is_categorical = forest.category_set != NUMERIC
    if not is_categorical.any():
        return
    categorical_features = np.unique(forest.feature[is_categorical])
    check_condition(categorical_features != LEAF, f"Forest.category_set must be {NUMERIC} at a leaf.")
    mixed_features = categorical_features[np.isin(categorical_features, forest.feature[~is_categorical])]
    check_condition(
        len(mixed_features) == 0,
        f"Forest features {mixed_features.tolist()} have both numeric and categorical splits.",
    )


def _check_linear_terms(forest: Forest, terms: LinearTerms) -> None:
    leaf_width = forest.value.shape[1]
    _check_range(terms.node, "linear_terms.node", 0, len(forest.feature) - 1)
    _check_range(terms.column, "linear_terms.column", 0, leaf_width - 1)
    check_condition(forest.feature[terms.node] == LEAF, "Forest.linear_terms.node must be a leaf.")
    check_condition(
        np.diff(terms.get_cells(leaf_width)) >= 0, "Forest.linear_terms must be sorted by node and column."
    )
    splits = np.flatnonzero(forest.feature != LEAF)
    roots = np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))[splits]
    parents = np.full(len(forest.feature), -1)
    parents[roots + forest.left[splits]] = parents[roots + forest.right[splits]] = splits
    nodes, features = terms.node, terms.feature
    while len(nodes):  # ascend from each term's leaf to a split on its feature
        nodes = parents[nodes]
        check_condition(
            nodes >= 0, "Forest.linear_terms.feature must have a numeric split on the path to its leaf."
        )
        is_unmatched = (forest.feature[nodes] != features) | (forest.category_set[nodes] != NUMERIC)
        nodes, features = nodes[is_unmatched], features[is_unmatched]


def _check_float_arrays(forest: Forest) -> None:
    for name in ("base_score", "gain", "cover", "value"):
        check_condition(np.isfinite(getattr(forest, name)), f"Forest.{name} must be finite.")
    check_condition(~np.isnan(forest.threshold), "Forest.threshold must not be NaN.")
    check_condition(forest.cover >= 0, "Forest.cover must be non-negative.")
    is_leaf = forest.feature == LEAF
    check_condition(is_leaf[:, None] | (forest.value == 0), "Forest.value must be 0 at a split.")
