"""Out-of-sample residuals for the scale output of `objective="normal"`.

Boosting shrinks the residuals of the training rows toward 0, so a standard deviation that is fitted to them
becomes too small. Here the rows are divided into two folds, and an auxiliary model of the mean is boosted on
each. A row's residual comes from the model of the other fold. The auxiliary trees are not stored.
"""

from collections.abc import Callable

import numpy as np

from boostcore.objectives.moments import compute_weighted_mean
from boostcore.runtime.random import derive_key, draw_row_uniforms
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.linear_leaves.fitter import LinearLeafFitter
from boostcore.training.row_sampler import GradientSample
from boostcore.training.schemes.base import BoostingScheme
from boostcore.training.tree_learner import TreeLearner
from boostcore.tree.tree import Tree

N_FOLDS = 2
# The scale trees also overfit. Their steps decay as 1 / t once the sum t of the learning rates exceeds a
# limit, which grows with the row count because a tree then fits a smaller part of the noise.
MIN_UNDAMPED_RATE_SUM = 5.0
ROWS_PER_UNDAMPED_RATE = 500
# Residuals that a scale was fitted to have a mean absolute z-score of at most 1; 0.8 if they are normal.
MAX_MEAN_Z_SCORE = 1.05
MAX_Z_SCORE = 3.0  # bounds the effect of an outlier on that mean


class CrossFittedMean:
    """The auxiliary models of a scheme whose loss has a mean and a scale output.

    They depend only on the rows, the settings and the round index. A resumed fit therefore restores them
    by retraining, which `advance_to_round` does.

    Parameters
    ----------
    scheme : BoostingScheme
        The scheme before its first round.
    compute_gradients : callable
        `Loss.compute_gradients` for the scheme's backend.
    get_learning_rate : callable
        Returns the learning rate of a round.

    Attributes
    ----------
    means : ndarray of float64, shape (N_FOLDS, n_local_rows)
        For each fold, the predictions of the model that is not trained on it.
    initial_scores : ndarray of float64, shape (2, n_local_rows), or None
        The host scores of the model that a warm start continues, until the first round.
    """

    def __init__(
        self,
        scheme: BoostingScheme,
        compute_gradients: Callable[[np.ndarray, np.ndarray, ThreadPool], None],
        get_learning_rate: Callable[[int], float],
    ) -> None:
        problem = scheme.problem
        self.target = problem.target
        self.y = problem.target.y.ravel()
        self.collective = problem.collective
        self.backend = scheme.backend
        self.settings = scheme.settings
        self.compute_loss_gradients = compute_gradients
        key = derive_key(scheme.settings.random_state, "cross_fitting")
        uniforms = draw_row_uniforms(key, problem.row_offset, len(self.y))
        self.folds = (uniforms * N_FOLDS).astype(np.uint8)
        fold_sizes = self.collective.allreduce(np.bincount(self.folds, minlength=N_FOLDS))
        self.n_training_rows = (fold_sizes.sum() - fold_sizes).tolist()
        self.undamped_rate_sum = max(MIN_UNDAMPED_RATE_SUM, problem.n_total_rows / ROWS_PER_UNDAMPED_RATE)
        self.means = np.tile(self.backend.to_host(scheme.scores[0]), (N_FOLDS, 1))
        self.get_learning_rate = get_learning_rate
        self.n_rounds = 0
        self.rate_sum = 0.0  # of the learning rates of `n_rounds` rounds
        self.initial_scores: np.ndarray | None = None

    def advance_to_round(
        self, round_index: int, learner: TreeLearner, linear_leaves: LinearLeafFitter | None
    ) -> None:
        """Boost the auxiliary models until they have `round_index` rounds."""
        while self.n_rounds < round_index:
            for fold in range(N_FOLDS):
                if self.n_training_rows[fold]:
                    self._add_tree(fold, learner, linear_leaves)
            self.rate_sum += self.get_learning_rate(self.n_rounds)
            self.n_rounds += 1
        if self.initial_scores is not None:
            self._continue_from_initial_model(self.initial_scores)
            self.initial_scores = None

    def _continue_from_initial_model(self, scores: np.ndarray) -> None:
        """Continue from a warm start's means if its model is much more accurate than the auxiliary ones.

        That model was then trained on other rows. Some may recur, so residuals that are smaller overall than
        its standard deviations are scaled up to them.
        """
        inverse_std = np.exp(-scores[1])
        z_scores = (self.y - self._get_out_of_sample_means()) * inverse_std
        if self._compute_mean(np.minimum(abs(z_scores), MAX_Z_SCORE)) > MAX_MEAN_Z_SCORE:
            residuals = self.y - scores[0]
            z_std = self._compute_mean((residuals * inverse_std) ** 2) ** 0.5
            self.means[:] = self.y - residuals / (min(z_std, 1.0) or 1.0)

    def _get_out_of_sample_means(self) -> np.ndarray:
        return self.means[self.folds, np.arange(len(self.y))]

    def _add_tree(self, fold: int, learner: TreeLearner, linear_leaves: LinearLeafFitter | None) -> None:
        is_training = self.folds != fold
        weight = is_training * (1.0 if self.target.weight is None else self.target.weight)
        gradient_pairs = np.empty((1, len(self.y), 2), np.float32)
        gradient_pairs[0, :, 0] = (self.means[fold] - self.y) * weight
        gradient_pairs[0, :, 1] = weight
        to_device = self.backend.array_module.asarray
        row_mask = to_device(is_training.view(np.uint8))
        sample = GradientSample(
            to_device(gradient_pairs), row_mask, self.n_training_rows[fold], linear_leaves is None
        )
        key = derive_key(self.settings.random_state, self.n_rounds, "cross_fitting", fold)
        node_buffer = learner.grow_tree(sample, key, self.n_rounds)
        values, learning_rate = learner.get_newton_leaf_values(), self.get_learning_rate(self.n_rounds)
        if linear_leaves is None:
            self.means[fold] += (values[:, 0] * learning_rate)[learner.get_leaf_indices(node_buffer)]
        else:
            tree = Tree(node_buffer, values, fold)
            linear_leaves.fit_and_add_tree(learner, tree, gradient_pairs, learning_rate, self.means)

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        """Call `Loss.compute_gradients`, with the out-of-sample residuals for the scale output."""
        self.compute_loss_gradients(scores, out, thread_pool)
        means = self._get_out_of_sample_means()
        in_sample_means = self.backend.to_host(scores[0])
        # A scheme such as DART can converge more slowly than the auxiliary models.
        if self._compute_mean(abs(means - self.y)) > self._compute_mean(abs(in_sample_means - self.y)):
            scores = scores.copy()
            scores[0] = self.backend.array_module.asarray(means)
            gradient_pairs = np.empty_like(out)
            self.compute_loss_gradients(scores, gradient_pairs, thread_pool)
            out[1] = gradient_pairs[1]
        if self.rate_sum > self.undamped_rate_sum:
            out[1, :, 0] *= self.undamped_rate_sum / self.rate_sum

    def _compute_mean(self, values: np.ndarray) -> float:
        return compute_weighted_mean(values, self.target.weight, self.collective)
