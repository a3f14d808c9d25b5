"""A Forest as an ONNX TreeEnsembleRegressor, in which every split is a float64 comparison."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from boostcore.formats.writers.onnx.graph import GraphBuilder
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.linear_terms import LinearTerms


def add_raw_scores(graph: GraphBuilder, forest: Forest, features: str) -> str:
    """Add the trees, and return the raw scores of shape (n_rows, n_outputs).

    The operator sums in float64 but returns float32. So the leaf values are scaled to a magnitude near 1,
    and the base score is added outside the operator.
    """
    if not forest.n_trees:
        n_rows = graph.add_node("Shape", features, end=1)
        return graph.add_node("Expand", forest.base_score, graph.add_node("Concat", n_rows, [1], axis=0))
    layout = _OnnxNodeLayout(forest)
    leaf_width = forest.value.shape[1]
    leaves = np.flatnonzero(forest.feature == LEAF)
    outputs = forest.tree_output[layout.node_tree[leaves], None] + np.arange(leaf_width)
    weights = _LeafWeights(leaves.repeat(leaf_width), outputs.ravel(), forest.value[leaves].ravel())
    if forest.linear_terms is None:
        sums = _add_tree_sums(graph, layout, features, weights, forest.n_outputs)
    else:
        sums = _add_linear_sums(graph, layout, features, weights, forest.linear_terms)
    return graph.add_node("Add", sums, forest.base_score)


class _LeafWeights(NamedTuple):
    """A row that reaches `leaves[i]` adds `values[i]` to its sum number `targets[i]`."""

    leaves: np.ndarray
    targets: np.ndarray
    values: np.ndarray


def _add_tree_sums(
    graph: GraphBuilder, layout: "_OnnxNodeLayout", features: str, weights: _LeafWeights, n_targets: int
) -> str:
    """Return the float64 sums of `weights`, of shape (n_rows, n_targets)."""
    magnitudes = np.zeros(n_targets)
    np.maximum.at(magnitudes, weights.targets, abs(weights.values))
    scales = 2.0 ** np.frexp(magnitudes)[1]
    order = np.argsort(weights.leaves, kind="stable")  # onnxruntime requires a leaf's weights to be adjacent
    sums = graph.add_node(
        "TreeEnsembleRegressor",
        features,
        n_targets=n_targets,
        **layout.build_node_attributes(),
        target_treeids=layout.node_tree[weights.leaves[order]].tolist(),
        target_nodeids=layout.first_ids[weights.leaves[order]].tolist(),
        target_ids=weights.targets[order].tolist(),
        target_weights_as_tensor=(weights.values / scales[weights.targets])[order],
    )
    return graph.add_node("Mul", graph.add_cast(sums, float), scales)


def _add_linear_sums(
    graph: GraphBuilder, layout: "_OnnxNodeLayout", features: str, weights: _LeafWeights, terms: LinearTerms
) -> str:
    """Return the sums of `weights` and `terms`, of shape (n_rows, n_outputs).

    For each pair of an output and a feature, the trees sum the slopes of a row's terms, and their values at a
    common center. So memory does not grow with the number of trees.
    """
    n_outputs = layout.forest.n_outputs
    term_outputs = layout.forest.tree_output[layout.node_tree[terms.node]] + terms.column
    pairs, term_pairs = np.unique(terms.feature * np.int64(n_outputs) + term_outputs, return_inverse=True)
    order = np.lexsort((terms.center, term_pairs))
    counts = np.bincount(term_pairs)
    centers = terms.center[order[np.cumsum(counts) - counts + counts // 2]]  # the median of each pair
    weights = _LeafWeights(
        np.r_[weights.leaves, terms.node, terms.node],
        np.r_[weights.targets, n_outputs + term_pairs, n_outputs + len(pairs) + term_pairs],
        np.r_[weights.values, terms.slope, terms.slope * (centers[term_pairs] - terms.center)],
    )
    bounds = np.cumsum([0, n_outputs, len(pairs), len(pairs)])
    sums = _add_tree_sums(graph, layout, features, weights, int(bounds[-1]))
    constants, slopes, intercepts = (
        graph.add_node("Slice", sums, [start], [stop], [1]) for start, stop in pairwise(bounds)
    )
    deviations = graph.add_node(
        "Sub", graph.add_node("Gather", features, pairs // n_outputs, axis=1), centers
    )
    is_finite = graph.add_node("Less", graph.add_node("Abs", deviations), np.inf)
    values = graph.add_node("Add", graph.add_node("Mul", slopes, deviations), intercepts)
    values = graph.add_node("Where", is_finite, values, 0.0)
    return graph.add_node(
        "Add", constants, graph.add_node("MatMul", values, np.eye(n_outputs)[pairs % n_outputs])
    )


class _OnnxNodeLayout:
    """Maps the nodes of a Forest to ONNX nodes.

    A categorical split becomes a chain of comparisons, one for each boundary of a run of consecutive codes;
    any other node is a chain of length 1. onnxruntime allows several edges into one node, provided that all
    but one are true branches.
    """

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        # Except for `chain_thresholds`, the attributes have one entry per Forest node.
        self.node_tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start))
        self.node_root = forest.tree_start[self.node_tree]
        categorical_nodes = np.flatnonzero(forest.category_set != NUMERIC).tolist()
        self.chain_thresholds = [_find_run_boundaries(forest.categories(node)) for node in categorical_nodes]
        self.chain_lengths = np.ones(len(self.node_tree), np.int64)
        self.chain_lengths[categorical_nodes] = [len(thresholds) for thresholds in self.chain_thresholds]
        self.chain_offsets = np.cumsum(self.chain_lengths) - self.chain_lengths
        # The id, within its tree, of the first ONNX node of each chain.
        self.first_ids = self.chain_offsets - self.chain_offsets[self.node_root]

    def build_node_attributes(self) -> dict[str, Any]:
        forest = self.forest
        nodes = np.repeat(np.arange(len(self.node_tree)), self.chain_lengths)  # one entry per ONNX node
        chain_indices = np.arange(len(nodes)) - self.chain_offsets[nodes]
        node_ids = self.first_ids[nodes] + chain_indices
        left_ids = self.first_ids[self.node_root + forest.left][nodes]
        right_ids = self.first_ids[self.node_root + forest.right][nodes]
        is_split = forest.feature[nodes] != LEAF
        is_categorical = forest.category_set[nodes] != NUMERIC
        # A chain alternates between "before a run", which goes right, and "within the run", which goes left.
        true_goes_left = ~is_categorical | (chain_indices % 2 == 1)
        true_ids = np.where(true_goes_left, left_ids, right_ids)
        false_ids = np.where(chain_indices + 1 < self.chain_lengths[nodes], node_ids + 1, right_ids)
        missing_tracks_true = true_goes_left == forest.missing_left[nodes]
        thresholds = forest.threshold[nodes]
        thresholds[is_categorical] = np.concatenate([[], *self.chain_thresholds])
        return {
            "nodes_treeids": self.node_tree[nodes].tolist(),
            "nodes_nodeids": node_ids.tolist(),
            "nodes_modes": np.where(is_split, "BRANCH_LEQ", "LEAF").tolist(),
            "nodes_featureids": (forest.feature[nodes] * is_split).tolist(),
            "nodes_values_as_tensor": thresholds,
            "nodes_truenodeids": (true_ids * is_split).tolist(),
            "nodes_falsenodeids": (false_ids * is_split).tolist(),
            "nodes_missing_value_tracks_true": missing_tracks_true.astype(int).tolist(),
        }


def _find_run_boundaries(codes: np.ndarray) -> np.ndarray:
    """Return, for each run of consecutive codes, the largest float64 before it and the largest in it."""
    if not len(codes):
        return np.array([-1.0, -1.0])
    boundaries = np.setxor1d(codes, codes + 1).astype(float)
    # Values in (-1, 0) have the integer part 0, so a run that starts at code 0 starts just above -1.
    return np.where(boundaries == 0, -1, np.nextafter(boundaries, -1))
