"""Ordered boosting: splits are selected by gradients from models that were not fitted on the row.

Supporting models are fitted on prefixes of a row permutation. The prefix lengths double, and each model
scores its prefix and as many following rows. The models use the splits of the main model's trees, with
separate leaf values. Their rows are stacked in one array of about twice the table's length, so that one
call of the loss computes the gradients of all of them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from boostcore.objectives.base_score import broadcast_base_score
from boostcore.runtime.random import draw_row_uniforms
from boostcore.training.schemes.base import get_state_array
from boostcore.training.schemes.plain import PlainBoosting
from boostcore.training.tree_learner import TreeLearner
from boostcore.tree.tree import Tree

MIN_PREFIX_LENGTH = 16


class OrderedBoosting(PlainBoosting):
    """Plain boosting with out-of-sample gradients in the split search.

    Attributes
    ----------
    stacked_rows, stacked_models : ndarray of int, shape (n_stacked,)
        The training row and the supporting model of each stacked entry.
    in_sample_index : ndarray of int
        The stacked entries that their supporting model is fitted on.
    out_of_sample_index : ndarray of int, shape (n_rows,)
        For each training row, the stacked entry of the model that scores it without being fitted on it.
    supporting_scores : ndarray of float64, shape (n_outputs, n_stacked)
        The raw score of each stacked entry.
    """

    can_resume = False

    def initialize_state(self) -> None:
        if not self.loss.is_pointwise:
            raise ValueError(
                'boosting="ordered" requires a loss that is a sum over rows; '
                f"got objective={self.loss.name!r} for task={self.problem.task!r}."
            )
        world_size = self.problem.collective.world_size
        if world_size > 1:
            raise ValueError(
                f'boosting="ordered" requires all rows on one machine; got {world_size} workers.'
            )
        super().initialize_state()
        self.needs_leaf_sums = True
        self.split_gradients = np.empty_like(self.gradient_pairs)
        self._stack_prefixes()
        stacked_target = self.problem.target.take(self.stacked_rows)
        self.supporting_loss = self.problem.create_loss(stacked_target)
        self.supporting_scores = broadcast_base_score(self.base_score, stacked_target)
        self.supporting_gradients = np.empty((*self.supporting_scores.shape, 2), np.float32)

    def _stack_prefixes(self) -> None:
        """Compute the index arrays that lay out the rows of all supporting models, longest model first."""
        n_rows = self.binned.n_rows
        if self.problem.time_quantiles is not None:
            permutation = np.argsort(self.problem.time_quantiles, kind="stable")
        elif self.settings.time_ordered:
            permutation = np.arange(n_rows)
        else:
            uniforms = draw_row_uniforms(self.derive_round_key(0, "order"), 0, n_rows)
            permutation = np.argsort(uniforms, kind="stable")
        self.n_models = max(1, (n_rows // MIN_PREFIX_LENGTH).bit_length())
        scored_lengths = [n_rows >> model_index for model_index in range(self.n_models)]
        prefix_lengths = [*scored_lengths[1:], 0]
        ranks = np.concatenate([np.arange(length) for length in scored_lengths])
        self.stacked_rows = permutation[ranks]
        self.stacked_models = np.repeat(np.arange(self.n_models), scored_lengths)
        is_in_sample = ranks < np.repeat(prefix_lengths, scored_lengths)
        self.in_sample_index = np.flatnonzero(is_in_sample)
        self.out_of_sample_index = np.empty(n_rows, np.intp)
        self.out_of_sample_index[self.stacked_rows[~is_in_sample]] = np.flatnonzero(~is_in_sample)

    def get_split_gradients(self) -> np.ndarray:
        gradient_pairs = self.supporting_gradients
        self.supporting_loss.compute_gradients(self.supporting_scores, gradient_pairs, self.thread_pool)
        gradient_pairs[..., 0] *= self.supporting_loss.gradient_scale / self.loss.gradient_scale
        gradient_pairs.take(self.out_of_sample_index, axis=1, out=self.split_gradients, mode="clip")
        if self.settings.first_order:
            weight = self.problem.target.weight
            self.split_gradients[..., 1] = 1.0 if weight is None else weight
        return self.split_gradients

    def update_training_scores(self, learner: TreeLearner, tree: Tree) -> None:
        super().update_training_scores(learner, tree)
        # Each (supporting model, node) pair is one group, with one Newton step.
        n_nodes = len(tree.values)
        n_groups = self.n_models * n_nodes
        groups = learner.get_leaf_indices(tree.node_buffer)[self.stacked_rows] + self.stacked_models * n_nodes
        in_sample_groups = groups[self.in_sample_index]
        for output in range(tree.output, tree.output + self.leaf_width):
            gradients, hessians = self.supporting_gradients[output].take(self.in_sample_index, axis=0).T
            gradient_sums = np.bincount(in_sample_groups, gradients, n_groups)
            hessian_sums = np.bincount(in_sample_groups, hessians, n_groups)
            steps = learner.compute_newton_step(np.column_stack([gradient_sums, hessian_sums]))
            self.supporting_scores[output] += (self.get_learning_rate(len(self.rounds)) * steps)[groups]

    def get_state(self) -> dict[str, np.ndarray]:
        return {"supporting_scores": self.supporting_scores}

    def set_state(self, rounds: Sequence[Sequence[Tree]], state: Mapping[str, np.ndarray]) -> None:
        self.supporting_scores[:] = get_state_array(state, "supporting_scores", self.supporting_scores.shape)
        super().set_state(rounds, state)
