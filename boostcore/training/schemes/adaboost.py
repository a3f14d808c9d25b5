"""AdaBoost, and SAMME for more than two classes.

A round adds twice its estimator weight to the raw score of the class that it predicts. The raw scores are
then log odds, which the minimizer of the exponential loss estimates.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from boostcore.runtime.exact_sum import compute_exact_mean
from boostcore.training.schemes.base import BoostingScheme
from boostcore.tree.tree import Tree

# Keys of `Model.arrays`. They are stored in model files and must not change.
ESTIMATOR_ERRORS_KEY = "errors"
ESTIMATOR_WEIGHTS_KEY = "says"

MIN_ERROR = 1e-10  # gives a round with zero error a large but finite estimator weight


class AdaBoost(BoostingScheme):
    can_resume = False

    def compute_base_score(self) -> np.ndarray:
        return np.zeros(self.loss.n_outputs)

    def initialize_state(self) -> None:
        target = self.problem.target
        self.y = target.y.astype(np.int32)
        self.is_binary = self.loss.n_outputs == 1
        self.n_classes = max(2, self.loss.n_outputs)
        self.row_weights = np.ones(len(target)) if target.weight is None else target.weight.copy()
        # The gradients of squared error on class indicators at score 0. Their split gain is the Gini gain.
        if self.is_binary:
            unit_gradients = np.where(self.y == 1, -1.0, 1.0)[None, :]
        else:
            unit_gradients = np.where(self.y == np.arange(self.n_classes)[:, None], -1.0, 0.0)
        self.unit_gradients = unit_gradients.astype(np.float32)
        self.gradient_pairs = np.empty((*unit_gradients.shape, 2), np.float32)
        self.estimator_errors: list[float] = []
        self.estimator_weights: list[float] = []

    def boost_one_round(self, round_index: int) -> bool:
        if self.estimator_errors and self.estimator_errors[-1] == 0:
            return False
        return self._add_weak_learner(*self._fit_weak_learner(round_index))

    def set_state(self, rounds: Sequence[Sequence[Tree]], state: Mapping[str, np.ndarray]) -> None:
        for (tree,) in rounds[len(self.rounds) :]:
            self.get_learner().apply_tree(tree.node_buffer)
            node_classes = tree.values[:, 0] > 0 if self.is_binary else tree.values.argmax(axis=1)
            self._add_weak_learner(tree.node_buffer, node_classes.astype(np.int32))

    def _add_weak_learner(self, node_buffer: bytes, node_classes: np.ndarray) -> bool:
        """Add the learner's current tree and reweight the rows, or return False if its error is too high."""
        is_misclassified = node_classes[self.get_learner().get_leaf_indices(node_buffer)] != self.y
        # The row weights have mean 1, so this mean is the weighted error rate.
        error = compute_exact_mean(self.row_weights * is_misclassified, None, self.problem.collective)
        if error >= 1 - 1 / self.n_classes - MIN_ERROR:  # no better than random guessing
            return False
        odds = (1 - error) / max(error, MIN_ERROR) * (self.n_classes - 1)
        estimator_weight = self.settings.learning_rate * math.log(odds) / 2
        correct_factor = math.exp(-2 * estimator_weight)  # relative to that of a misclassified row
        mean_factor = max(error + correct_factor * (1 - error), 1e-300)
        self.row_weights *= np.where(is_misclassified, 1.0, correct_factor) / mean_factor
        if self.is_binary:
            class_votes = 2 * node_classes[:, None] - 1
        else:
            class_votes = node_classes[:, None] == np.arange(self.n_classes)
        trees = [Tree(node_buffer, 2 * estimator_weight * class_votes, 0)]
        self.rounds.append(trees)
        self.update_validation_scores(trees)
        self.estimator_errors.append(error)
        self.estimator_weights.append(estimator_weight)
        return True

    def _fit_weak_learner(self, round_index: int) -> tuple[bytes, np.ndarray]:
        """Grow a classification tree. Return its nodes, and the weighted majority class of each leaf."""
        self.gradient_pairs[..., 0] = self.unit_gradients * self.row_weights
        self.gradient_pairs[..., 1] = self.row_weights
        learner = self.get_learner()
        key = self.derive_round_key(round_index, "rows")
        sample = self.sampler.sample_rows(self.gradient_pairs, key, self.thread_pool, self.gradient_pairs)
        node_buffer = learner.grow_tree(sample, self.derive_round_key(round_index, 0), round_index)
        class_weights = -learner.sum_leaf_gradients(node_buffer, self.gradient_pairs)[..., 0]
        if self.is_binary:  # the weight of class 1 minus that of class 0
            return node_buffer, (class_weights[:, 0] > 0).astype(np.int32)
        return node_buffer, class_weights.argmax(axis=1)

    def get_model_arrays(self) -> dict[str, np.ndarray]:
        return {
            ESTIMATOR_ERRORS_KEY: np.array(self.estimator_errors),
            ESTIMATOR_WEIGHTS_KEY: np.array(self.estimator_weights),
        }
