"""Randomly generated forests, and a reference implementation of prediction as `Forest` defines it."""

from dataclasses import replace

import numpy as np

from boostcore.model.forest import LEAF, NUMERIC, Forest, pack_bitsets
from boostcore.model.linear_terms import create_linear_terms


def goes_left(forest, node, values):
    """Return whether each of `values` goes to the left child of `node`."""
    if forest.category_set[node] == NUMERIC:
        left = values <= forest.threshold[node]
    else:
        left = np.isin(np.trunc(values), forest.categories(node))
    return np.where(np.isnan(values), forest.missing_left[node], left)


def predict_leaves(forest, X):
    """Return the node index, within its tree, of each row's leaf, with shape (n_rows, n_trees)."""
    X = np.asarray(X, np.float64)
    node_indices = np.zeros((len(X), forest.n_trees), np.int32)
    for tree, root in enumerate(forest.tree_start[:-1]):
        for node in range(root, forest.tree_start[tree + 1]):
            if forest.feature[node] != LEAF:
                rows = np.flatnonzero(node_indices[:, tree] == node - root)
                left = goes_left(forest, node, X[rows, forest.feature[node]])
                node_indices[rows, tree] = np.where(left, forest.left[node], forest.right[node])
    return node_indices


def predict_raw_scores(forest, X):
    """Return the raw scores, with shape (n_rows, n_outputs)."""
    scores = np.tile(forest.base_score, (len(X), 1))
    leaf_width = forest.value.shape[1]
    for tree, node_indices in enumerate(predict_leaves(forest, X).T):
        output = forest.tree_output[tree]
        leaves = forest.tree_start[tree] + node_indices
        values = forest.value[leaves]
        for leaf in np.unique(leaves) if forest.linear_terms else ():
            values[leaves == leaf] = evaluate_leaf(forest, leaf, X[leaves == leaf])
        scores[:, output : output + leaf_width] += values
    return scores


def evaluate_leaf(forest, node, X):
    """Return the leaf's value plus its linear terms, with shape (n_rows, leaf_width)."""
    values = np.tile(forest.value[node], (len(X), 1))
    terms = forest.linear_terms
    for term in np.flatnonzero(terms.node == node) if terms else ():
        deviations = X[:, terms.feature[term]].astype(np.float64) - terms.center[term]
        values[:, terms.column[term]] += terms.slope[term] * np.where(np.isfinite(deviations), deviations, 0)
    return values


def make_random_rows(rng, n_rows, n_features, category_counts=()):
    """Generate rows with missing values. The first `len(category_counts)` columns are category codes."""
    X = rng.normal(size=(n_rows, n_features))
    for column, n_categories in enumerate(category_counts):
        X[:, column] = rng.integers(n_categories, size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def make_random_forest(
    rng,
    n_features=5,
    n_trees=6,
    n_leaves=8,
    n_outputs=1,
    vector_leaves=False,
    category_counts=(),
    linear_leaves=False,
):
    """Generate a forest for the rows of `make_random_rows`."""
    n_nodes = 2 * n_leaves - 1
    leaf_width = n_outputs if vector_leaves else 1
    shape = (n_trees, n_nodes)
    feature, left, category_set = (np.full(shape, -1, np.int32) for _ in range(3))
    cover = np.full(shape, 1000.0)
    category_sets = []
    for tree in range(n_trees):
        for child in range(1, n_nodes, 2):
            node = rng.choice(np.flatnonzero(feature[tree, :child] == LEAF))
            feature[tree, node] = rng.integers(n_features)
            left[tree, node] = child
            left_fraction = rng.uniform(0.1, 0.9)
            cover[tree, child : child + 2] = cover[tree, node] * np.array([left_fraction, 1 - left_fraction])
            if feature[tree, node] < len(category_counts):
                category_set[tree, node] = len(category_sets)
                category_sets.append(np.flatnonzero(rng.random(category_counts[feature[tree, node]]) < 0.5))
    is_split = feature.ravel() != LEAF
    set_start, set_words = pack_bitsets(category_sets)
    trees_per_round = n_outputs // leaf_width
    forest = Forest(
        n_features=n_features,
        base_score=rng.normal(size=n_outputs),
        tree_start=np.arange(n_trees + 1, dtype=np.int64) * n_nodes,
        tree_output=np.arange(n_trees, dtype=np.int32) % trees_per_round,
        tree_round=np.arange(n_trees, dtype=np.int32) // trees_per_round,
        feature=feature.ravel(),
        threshold=rng.normal(size=is_split.size) * is_split,
        missing_left=(rng.random(is_split.size) < 0.5) & is_split,
        category_set=category_set.ravel(),
        left=left.ravel(),
        right=left.ravel() + is_split,
        gain=rng.random(is_split.size) * is_split,
        cover=cover.ravel(),
        value=np.where(is_split[:, None], 0, rng.normal(size=(is_split.size, leaf_width))),
        set_start=set_start,
        set_words=set_words,
    )
    return add_random_linear_terms(rng, forest) if linear_leaves else forest


def add_random_linear_terms(rng, forest):
    """Give the leaves terms for most numeric splits on their paths. Every third tree stays constant."""
    terms = []
    for tree, root in enumerate(forest.tree_start[:-1]):
        stack = [(root, [])] if tree % 3 != 2 else []
        while stack:
            node, features = stack.pop()
            if forest.feature[node] == LEAF:
                columns = range(forest.value.shape[1])
                terms += [(node, column, feature) for column in columns for feature in features]
                continue
            if forest.category_set[node] == NUMERIC and rng.random() < 0.9:
                features = [*features, forest.feature[node]]
            stack += [(root + forest.left[node], features), (root + forest.right[node], features)]
    node, column, feature = np.array(terms).T
    center, slope = rng.normal(size=(2, len(terms)))
    linear_terms = create_linear_terms(node=node, column=column, feature=feature, center=center, slope=slope)
    return replace(forest, linear_terms=linear_terms)
