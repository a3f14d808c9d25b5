"""Merges the trees that read only one feature, so that an additive model is one CASE for each feature."""

from collections import defaultdict

import numpy as np

from boostcore.formats.writers.sql.dialects import Dialect
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.leaf_paths import get_interval_values, iterate_leaf_paths, route_left
from boostcore.model.tree_selection import get_tree_nodes

MAX_MERGED_TREE_NODES = 127
MAX_BRANCHES = 1024  # an engine tries them one by one


class StepFunction:
    """The sum of some trees of one feature, at one value of each range that they distinguish."""

    def __init__(self, forest: Forest, trees: list[int]) -> None:
        self.forest = forest
        self.trees = trees
        nodes = get_tree_nodes(forest, np.array(trees))
        nodes = nodes[forest.feature[nodes] != LEAF]
        self.is_categorical = forest.category_set[nodes[0]] != NUMERIC
        if self.is_categorical:  # -1 stands for the codes that are in no set
            codes = np.unique(np.concatenate([forest.categories(node) for node in nodes]))
            self.values = np.append(codes, [-1, np.nan])
        else:
            self.values = get_interval_values(forest, nodes)

    def format_case(self, dialect: Dialect, name: str, leaf_column: int) -> str:
        scores = np.zeros(len(self.values))
        for tree in self.trees:
            for leaf, path in iterate_leaf_paths(self.forest, tree):
                masks = [route_left(self.forest, node, self.values) == is_left for node, is_left, _ in path]
                scores[np.all(masks, axis=0)] += self.forest.value[leaf, leaf_column]
        *texts, other, missing = map(dialect.format_number, scores.tolist())
        operator = "=" if self.is_categorical else "<="
        literals = map(dialect.format_number, self.values[:-2].tolist())
        branches = [
            f"WHEN {name} {operator} {dialect.format_comparand(literal, name)} THEN {text}"
            for literal, text in zip(literals, texts, strict=True)
        ]
        return "\n        ".join([f"CASE WHEN {name} IS NULL THEN {missing}", *branches, f"ELSE {other} END"])


def find_step_functions(forest: Forest, trees: np.ndarray) -> dict[int, StepFunction]:
    """Return, by feature, the sum of those `trees` that read only it, if there are several."""
    starts = forest.tree_start[:-1]
    max_features = np.maximum.reduceat(forest.feature, starts)
    min_features = np.minimum.reduceat(
        np.where(forest.feature == LEAF, forest.n_features, forest.feature), starts
    )
    is_small = np.diff(forest.tree_start) <= MAX_MERGED_TREE_NODES
    is_mergeable = (min_features == max_features) & is_small & (forest.count_tree_terms() == 0)
    trees_by_feature = defaultdict(list)
    for tree in trees[is_mergeable[trees]].tolist():
        trees_by_feature[int(max_features[tree])].append(tree)
    functions = {
        feature: StepFunction(forest, group)
        for feature, group in sorted(trees_by_feature.items())
        if len(group) > 1
    }
    return {
        feature: function for feature, function in functions.items() if len(function.values) <= MAX_BRANCHES
    }
