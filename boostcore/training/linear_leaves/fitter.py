"""Fits a ridge regression in each leaf of a grown tree, on features of the leaf's path.

With the features centered at their means in the leaf, the Newton step separates: the leaf value is that of a
constant leaf, from any leaf estimator, and the slopes need only one pass over the rows. That pass sums in
fixed point, so the result does not depend on the threads or workers.
"""

import numpy as np

from boostcore.data.binning.bin_edges import BinEdges
from boostcore.objectives.base import Loss
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.features import Features
from boostcore.training.linear_leaves.feature_values import FeatureValues, RowBlock
from boostcore.training.linear_leaves.ridge import solve_slopes
from boostcore.training.linear_leaves.row_kernels import MAX_TERMS, accumulate_moments
from boostcore.training.linear_leaves.term_selector import TermSelector
from boostcore.training.problem import TrainingProblem
from boostcore.training.tree_learner import TreeLearner
from boostcore.tree.gradient_quantization import WIDE_RANGE, compute_max_magnitudes
from boostcore.tree.gradient_quantizer import GradientQuantizer
from boostcore.tree.tree import Tree

MAX_FIXED_POINT_TERM = 2.0**50
BINS_PER_CLIPPED_BIN = 40  # at each end of a feature's range, for its scale
MAX_FEATURE_MAGNITUDE = 1e150  # so that squares and differences are finite


class LinearLeafFitter:
    """The state that all trees of one boosting run share. Threads can share it.

    Parameters
    ----------
    problem : TrainingProblem
    features : Features
        The features of the problem's rows.
    loss : Loss
    penalty : float
        `linear_lambda`, in units of hessians.
    """

    def __init__(self, problem: TrainingProblem, features: Features, loss: Loss, penalty: float) -> None:
        self.loss = loss
        self.penalty = penalty
        self.n_total_rows = problem.n_total_rows
        bin_edges = features.binned.bin_edges
        self.values = FeatureValues(features.table, problem.data.binned.allocate)
        ranges, self.is_finite = self.values.compute_ranges(loss.collective)
        bin_centers, self.scales = _summarize_bins(bin_edges, ranges)
        self.selector = TermSelector(bin_edges, bin_centers, ranges, self.scales)

    def fit_and_add_tree(
        self,
        learner: TreeLearner,
        tree: Tree,
        gradient_pairs: np.ndarray,
        learning_rate: float,
        scores: np.ndarray,
    ) -> Tree:
        """Return `tree` with linear leaves and the learning rate, and add it to `scores`.

        Parameters
        ----------
        learner : TreeLearner
            `tree` must be its current tree.
        tree : Tree
            It has constant leaves, without the learning rate.
        gradient_pairs : ndarray of float32, shape (leaf_width, n_local_rows, 2)
            Those of the tree's outputs, at `scores`.
        learning_rate : float
        scores : ndarray of float64, shape (n_outputs, n_local_rows)
        """
        leaves, thread_pool = learner.get_leaf_indices(tree.node_buffer), learner.thread_pool
        regressors = self.selector.select_terms(tree.node_buffer)
        terms = np.repeat(regressors[None], len(gradient_pairs), axis=0)
        values = tree.values.copy()
        for column, output_pairs in enumerate(gradient_pairs):
            moments, rounding_error = self._sum_moments(regressors, leaves, output_pairs, thread_pool)
            self._fit_output(moments, rounding_error, terms[column], values[:, column])
        tree = tree._replace(values=values, terms=terms).scale_leaves(learning_rate)
        self.values.add_tree_scores(tree, leaves, scores, thread_pool)
        return tree

    def _sum_moments(
        self, regressors: np.ndarray, leaves: np.ndarray, gradient_pairs: np.ndarray, thread_pool: ThreadPool
    ) -> tuple[np.ndarray, float]:
        """Return the sums of `accumulate_moments` over all workers, and the hessians' rounding error."""
        collective = self.loss.collective
        magnitudes = compute_max_magnitudes(GradientQuantizer(gradient_pairs[None], thread_pool), collective)
        multipliers = min(WIDE_RANGE / self.n_total_rows, MAX_FIXED_POINT_TERM) / np.array(magnitudes)
        sums = np.zeros((thread_pool.n_threads, len(regressors), MAX_TERMS + 2, MAX_TERMS + 1), np.int64)

        def add_block(block: RowBlock, thread_index: int) -> None:
            accumulate_moments(
                block.view,
                self.values.n_features,
                leaves[block.rows],
                regressors,
                gradient_pairs[block.rows],
                multipliers,
                sums[thread_index],
            )

        self.values.map_blocks(add_block, thread_pool)
        divisors = multipliers[[1] * (MAX_TERMS + 1) + [0], None]
        return collective.allreduce(sums.sum(axis=0)) / divisors, self.n_total_rows / multipliers[1]

    def _fit_output(
        self, moments: np.ndarray, rounding_error: float, terms: np.ndarray, values: np.ndarray
    ) -> None:
        """Convert the regressors of one output to its terms, and adjust its leaf values, both in place."""
        features, inverse_radii = terms["feature"], terms["slope"]
        slopes, means = solve_slopes(moments, terms, self.scales, self.penalty, rounding_error)
        slopes *= self._estimate_step_size(moments, values)
        if self.loss.max_step < np.inf:  # a regressor is in [-1, 1]
            slopes /= np.maximum(abs(slopes).sum(axis=1, keepdims=True) / self.loss.max_step, 1)
        # A missing value has the regressor 0, so moving its center to the mean would change its score.
        is_centered = self.is_finite[features] & (slopes != 0)
        values -= np.where(is_centered, 0.0, slopes * means).sum(axis=1)
        terms["center"] += np.divide(means, inverse_radii, out=np.zeros_like(means), where=is_centered)
        terms["slope"] *= slopes

    def _estimate_step_size(self, moments: np.ndarray, values: np.ndarray) -> float:
        """Return the factor that converts a Newton step on the gradient pairs to raw scores.

        A loss with an exact leaf refit has no hessian to scale the step. The factor is then the median ratio
        of the exact leaf values to the Newton steps, weighted by the leaves' gains.
        """
        if not self.loss.needs_leaf_refit:
            return self.loss.gradient_scale
        is_informative = (moments[:, 0, 0] > 0) & (moments[:, -1, 0] != 0)
        if not is_informative.any():
            return 0.0
        hessians, gradients = moments[is_informative, 0, 0], moments[is_informative, -1, 0]
        ratios = -values[is_informative] * (hessians / gradients)
        order = np.argsort(ratios, kind="stable")
        cumulative_gains = np.cumsum((gradients * (gradients / hessians))[order])
        return max(ratios[order[np.searchsorted(cumulative_gains, cumulative_gains[-1] / 2)]], 0.0)


def _summarize_bins(bin_edges: BinEdges, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a typical value of each bin, and each feature's scale, which is 0 if it must have no terms.

    The scale is the standard deviation of the bins, winsorized so that outliers do not count.
    """
    starts, counts = bin_edges.offsets[:-1], np.diff(bin_edges.offsets)
    is_supported = (
        ~bin_edges.is_categorical & (counts > 2) & (abs(ranges).max(axis=1) < MAX_FEATURE_MAGNITUDE)
    )
    lower, upper = np.where(is_supported[:, None], ranges, 0.0).repeat(counts, axis=0).T
    bin_minima, bin_maxima = np.fmin(np.fmax(bin_edges.value_ranges.T, lower), upper)
    centers = (bin_minima + bin_maxima) / 2
    n_clipped = np.minimum(1 + counts // BINS_PER_CLIPPED_BIN, (counts - 2) // 2).clip(0)
    low, median, high = (
        centers[starts + index].repeat(counts)
        for index in (n_clipped, (counts - 1) // 2, counts - 1 - n_clipped)
    )
    return centers, np.sqrt(np.add.reduceat(np.square(np.clip(centers, low, high) - median), starts) / counts)
