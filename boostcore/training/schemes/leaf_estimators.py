"""The methods that compute the leaf values of a tree after its splits are selected."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from boostcore.objectives.base import Loss
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.tree_learner import TreeLearner
from boostcore.tree.tree import Tree


class GrownTree(NamedTuple):
    """A tree without leaf values, and the training state that it was grown on."""

    learner: TreeLearner  # whose current tree this is
    node_buffer: bytes
    outputs: slice  # the outputs that each leaf has a value for
    scores: np.ndarray  # float64 (n_outputs, n_local_rows), without this tree
    gradient_pairs: np.ndarray  # float32 (n_outputs, n_local_rows, 2), at `scores`


class LeafEstimator(ABC):
    """Computes leaf values.

    Attributes
    ----------
    is_thread_safe : bool
        True if several trees may be estimated concurrently. A loss must be called from one thread.
    """

    is_thread_safe: ClassVar[bool] = True

    @abstractmethod
    def estimate_leaf_values(self, tree: GrownTree) -> np.ndarray:
        """Return the value of each node before the learning rate, shape (n_nodes, leaf_width)."""


class GrowerLeafEstimator(LeafEstimator):
    """Returns the Newton step that the grower computed from its histograms, for one output."""

    def estimate_leaf_values(self, tree: GrownTree) -> np.ndarray:
        return tree.learner.get_newton_leaf_values()


@dataclass(frozen=True)
class NewtonLeafEstimator(LeafEstimator):
    """Takes one Newton step on the gradient pairs of the loss, whichever pairs selected the splits."""

    sampled_only: bool  # whether to sum only the rows that the tree was grown on

    def estimate_leaf_values(self, tree: GrownTree) -> np.ndarray:
        return tree.learner.clip_leaf_values(tree.node_buffer, self.compute_unclipped_values(tree))

    def compute_unclipped_values(self, tree: GrownTree) -> np.ndarray:
        return tree.learner.compute_newton_step(self.sum_leaf_gradients(tree, tree.gradient_pairs))

    def sum_leaf_gradients(self, tree: GrownTree, gradient_pairs: np.ndarray) -> np.ndarray:
        return tree.learner.sum_leaf_gradients(
            tree.node_buffer, gradient_pairs[tree.outputs], self.sampled_only
        )


@dataclass(frozen=True)
class IteratedNewtonLeafEstimator(NewtonLeafEstimator):
    """Takes `n_steps` Newton steps, and recomputes the gradient pairs before each after the first."""

    is_thread_safe = False

    n_steps: int
    compute_gradients: Callable[[np.ndarray, np.ndarray, ThreadPool], None]  # as `Loss.compute_gradients`

    def compute_unclipped_values(self, tree: GrownTree) -> np.ndarray:
        learner = tree.learner
        values = super().compute_unclipped_values(tree)
        gradient_pairs = np.empty_like(tree.gradient_pairs)
        for _ in range(1, self.n_steps):
            scores = tree.scores.copy()
            learner.add_tree_scores(Tree(tree.node_buffer, values, tree.outputs.start), scores)
            self.compute_gradients(scores, gradient_pairs, learner.thread_pool)
            sums = self.sum_leaf_gradients(tree, gradient_pairs)
            correction = learner.compute_newton_step(sums, values) - values
            # Far from the minimum Newton's method overshoots, so the current value bounds the correction.
            values = values + np.clip(correction, -abs(values) / 2, abs(values))
        return values


@dataclass(frozen=True)
class ExactLeafEstimator(LeafEstimator):
    """Minimizes the loss in each leaf, for a loss with `needs_leaf_refit`."""

    is_thread_safe = False

    loss: Loss

    def estimate_leaf_values(self, tree: GrownTree) -> np.ndarray:
        learner = tree.learner
        leaf_indices = learner.get_leaf_indices(tree.node_buffer)
        scores = learner.backend.to_host(tree.scores)
        n_nodes = len(learner.node_values)
        values = [
            self.loss.refit_leaves(scores, output, leaf_indices, n_nodes, learner.thread_pool)
            for output in range(tree.outputs.start, tree.outputs.stop)
        ]
        return learner.clip_leaf_values(tree.node_buffer, np.column_stack(values))
