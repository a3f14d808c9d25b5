import numpy as np

from boostcore.model.forest import Forest

LANES: int

class TreePaths:
    features: np.ndarray
    tree_n_edges: np.ndarray
    tree_n_slots: np.ndarray
    tree_n_lookup_splits: np.ndarray
    expected_scores: np.ndarray
    n_feature_groups: int
    n_outputs: int
    leaf_width: int
    max_depth: int
    max_slots: int
    def __init__(self, forest: Forest, features: np.ndarray, feature_groups: np.ndarray) -> None: ...
