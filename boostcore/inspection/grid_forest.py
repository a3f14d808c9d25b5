"""One forest that scores a row at every point of a grid.

Between neighboring points, only the trees with a threshold between them change. Output `point` of the grid
forest adds each such tree as it is at that point, and subtracts it as it was at the previous one. The
cumulative sum of the outputs is then the raw score at each point, from a few copies of each tree.
"""

from dataclasses import replace

import numpy as np

from boostcore.model.forest import NUMERIC, Forest
from boostcore.model.leaf_paths import route_left
from boostcore.model.tree_selection import get_node_trees, get_tree_nodes, take_trees


def build_grid_forest(forest: Forest, features: np.ndarray, grid_values: np.ndarray) -> Forest:
    """Return a forest whose output `point * n_outputs + output` is the change of that raw score at `point`.

    Parameters
    ----------
    forest : Forest
        Without linear leaves.
    features : ndarray of int, shape (n_grid_features,)
        The features whose value, at each point, is the same for all rows. The result does not read them, but
        has an additional last feature, which must be 0.
    grid_values : ndarray of shape (n_points, n_grid_features)
    """
    n_points, leaf_width = len(grid_values), forest.value.shape[1]
    nodes = np.flatnonzero(np.isin(forest.feature, features))
    goes_left = _route_grid(forest, nodes, features, grid_values)
    changes = np.zeros((n_points, forest.n_trees), bool)
    change_nodes, change_points = np.nonzero(goes_left[:, 1:] != goes_left[:, :-1])
    changes[change_points + 1, get_node_trees(forest)[nodes[change_nodes]]] = True
    removed_points, removed_trees = np.nonzero(changes)
    changes[0] = True
    added_points, added_trees = np.nonzero(changes)

    # One entry for each tree of the result. A vector leaf needs a copy for each of its columns.
    points = np.concatenate([added_points, removed_points])
    order = np.argsort(points, kind="stable").repeat(leaf_width)
    trees = np.concatenate([added_trees, removed_trees])[order]
    is_removed = order >= len(added_trees)
    leaf_columns = np.arange(len(order)) % leaf_width
    points = points[order]

    copies = take_trees(forest, trees)
    sizes = np.diff(copies.tree_start)
    source_nodes = get_tree_nodes(forest, trees)
    is_decided = np.isin(copies.feature, features)
    is_left = np.zeros(len(source_nodes), bool)
    node_points = (points - is_removed).repeat(sizes)[is_decided]
    is_left[is_decided] = goes_left[np.searchsorted(nodes, source_nodes[is_decided]), node_points]
    values = copies.value[np.arange(len(source_nodes)), leaf_columns.repeat(sizes)]
    return replace(
        copies,
        n_features=forest.n_features + 1,
        base_score=np.pad(forest.base_score, (0, (n_points - 1) * forest.n_outputs)),
        tree_output=(points * forest.n_outputs + copies.tree_output + leaf_columns).astype(np.int32),
        feature=np.where(is_decided, forest.n_features, copies.feature).astype(np.int32),
        threshold=np.where(is_decided, np.where(is_left, 1.0, -1.0), copies.threshold),
        category_set=np.where(is_decided, NUMERIC, copies.category_set).astype(np.int32),
        value=np.where(is_removed.repeat(sizes), -values, values)[:, None],
    )


def _route_grid(
    forest: Forest, nodes: np.ndarray, features: np.ndarray, grid_values: np.ndarray
) -> np.ndarray:
    """Return whether each of the splits `nodes` sends each point left, of shape (n_nodes, n_points)."""
    feature_columns = np.zeros(forest.n_features, np.intp)
    feature_columns[features] = np.arange(len(features))
    values = grid_values.T[feature_columns[forest.feature[nodes]]]
    goes_left = np.where(
        np.isnan(values), forest.missing_left[nodes, None], values <= forest.threshold[nodes, None]
    )
    for index in np.flatnonzero(forest.category_set[nodes] != NUMERIC):
        goes_left[index] = route_left(forest, nodes[index], np.trunc(values[index]))
    return goes_left
