"""The paths to a forest's leaves, and their evaluation on all values that the splits distinguish."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from boostcore.model.forest import LEAF, NUMERIC, Forest


class PathEdge(NamedTuple):
    node: int  # the split, as an index into the node arrays
    is_left: bool
    cover_fraction: float  # of the split's rows that take this edge


def iterate_leaf_paths(forest: Forest, tree: int) -> Iterator[tuple[int, tuple[PathEdge, ...]]]:
    """Yield the node index of each leaf of a tree, with the edges from the root to it."""
    root = int(forest.tree_start[tree])
    stack: list[tuple[int, tuple[PathEdge, ...]]] = [(root, ())]
    while stack:
        node, path = stack.pop()
        if forest.feature[node] == LEAF:
            yield node, path
            continue
        left, right = root + int(forest.left[node]), root + int(forest.right[node])
        cover = forest.cover[left] + forest.cover[right]
        for child in (right, left):
            fraction = forest.cover[child] / cover if cover > 0 else 0.5
            stack.append((child, (*path, PathEdge(node, child == left, fraction))))


def get_interval_values(forest: Forest, nodes: Iterable[int]) -> np.ndarray:
    """Return the inclusive upper bound of each interval between the thresholds of `nodes`, and then NaN."""
    return np.append(np.unique([*forest.threshold[list(nodes)], np.inf]), np.nan)


def route_left(forest: Forest, node: int, values: np.ndarray) -> np.ndarray:
    """Return which `values` of its feature the split `node` sends left. Category codes must be integers."""
    if forest.category_set[node] == NUMERIC:
        goes_left = values <= forest.threshold[node]
    else:
        goes_left = np.isin(values, forest.categories(node))
    return goes_left | np.isnan(values) if forest.missing_left[node] else goes_left


def get_leaf_values(forest: Forest, tree: int, leaf: int) -> np.ndarray:
    """Return what a leaf of `tree` adds to each raw score, of shape (n_outputs,)."""
    values = np.zeros(forest.n_outputs)
    values[forest.tree_output[tree] :][: forest.value.shape[1]] = forest.value[leaf]
    return values
