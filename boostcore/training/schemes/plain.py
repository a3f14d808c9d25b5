"""Plain gradient boosting: each round fits trees to the gradients at the current model's scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from boostcore.objectives.base import OutputGradientFunction
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.features import Features
from boostcore.training.linear_leaves.fitter import LinearLeafFitter
from boostcore.training.problem import TrainingProblem
from boostcore.training.row_sampler import GradientSample
from boostcore.training.schemes.base import BoostingScheme
from boostcore.training.schemes.cross_fitting import CrossFittedMean
from boostcore.training.schemes.leaf_estimators import (
    ExactLeafEstimator,
    GrowerLeafEstimator,
    GrownTree,
    IteratedNewtonLeafEstimator,
    LeafEstimator,
    NewtonLeafEstimator,
)
from boostcore.training.settings import TrainingSettings
from boostcore.training.tree_learner import TreeLearner
from boostcore.tree.backend import CPU_BACKEND
from boostcore.tree.tree import Tree


class PlainBoosting(BoostingScheme):
    def __init__(
        self,
        problem: TrainingProblem,
        features: Features,
        settings: TrainingSettings,
        thread_pool: ThreadPool,
    ) -> None:
        super().__init__(problem, features, settings, thread_pool)
        self.linear_leaves: LinearLeafFitter | None = None
        if settings.linear_leaves:
            self.linear_leaves = LinearLeafFitter(problem, features, self.loss, settings.linear_lambda)

    def initialize_state(self) -> None:
        settings, loss = self.settings, self.loss
        self._check_loss_compatibility()
        # A schedule is called once per round, so that it may depend on the progress of the fit.
        self.get_learning_rate = cache(settings.get_learning_rate)
        self.leaf_width = loss.n_outputs if settings.vector_leaves else 1
        self.compute_gradients = self.backend.get_gradient_function(loss)
        self.cross_fitted_mean: CrossFittedMean | None = None
        if loss.link_traits.predicts_mean_and_std:
            self.cross_fitted_mean = CrossFittedMean(self, self.compute_gradients, self.get_learning_rate)
            self.compute_gradients = self.cross_fitted_mean.compute_gradients
        shape = (loss.n_outputs, self.binned.n_rows, 2)
        self.gradient_pairs = self.backend.array_module.empty(shape, np.float32)
        # Without separate sums, the grower computes the leaf values and may overwrite `gradient_pairs`.
        self.needs_leaf_sums = (
            self.leaf_width > 1
            or (self.sampler.is_gradient_based and not settings.path_smooth)
            or settings.first_order
            or settings.leaf_steps > 1
        )
        self.split_gradients = self.gradient_pairs
        if self.needs_leaf_sums or self.sampler.is_gradient_based or settings.linear_leaves:
            self.split_gradients = np.empty_like(self.gradient_pairs)
        # Monotone constraints apply to the predicted mean, so the scale gets an unconstrained learner.
        self.scale_learner: TreeLearner | None = None
        if loss.link_traits.predicts_mean_and_std and settings.monotone is not None:
            self.scale_learner = self.create_learner(replace(settings, monotone=None), self.thread_pool)

    def _check_loss_compatibility(self) -> None:
        settings, loss = self.settings, self.loss
        if settings.monotone is not None and loss.link_traits.has_coupled_outputs:
            raise ValueError(
                f"monotone_constraints are not defined for more than two classes; got {loss.n_outputs}."
            )
        if settings.monotone is not None and settings.vector_leaves and loss.n_outputs > 1:
            raise ValueError(
                "monotone_constraints cannot be combined with vector_leaves=True for more than one output; "
                f"got {loss.n_outputs} outputs."
            )
        if settings.leaf_steps > 1 and loss.needs_leaf_refit:
            raise ValueError(
                f"leaf_steps has no effect with objective={loss.name!r}, whose leaf values are computed "
                f"exactly; got leaf_steps={settings.leaf_steps}."
            )

    @cached_property
    def leaf_estimator(self) -> LeafEstimator:
        """The method that computes the leaf values of every tree."""
        if self.loss.needs_leaf_refit:
            return ExactLeafEstimator(self.loss)
        sampled_only = not self.sampler.is_gradient_based
        if self.settings.leaf_steps > 1:
            return IteratedNewtonLeafEstimator(sampled_only, self.settings.leaf_steps, self.compute_gradients)
        return NewtonLeafEstimator(sampled_only) if self.needs_leaf_sums else GrowerLeafEstimator()

    def boost_one_round(self, round_index: int) -> bool:
        trees = self.fit_round(round_index, self.get_learning_rate(round_index))
        self.rounds.append(trees)
        self.update_validation_scores(trees)
        return True

    def set_initial_scores(self, scores: np.ndarray, validation_scores: Sequence[np.ndarray]) -> None:
        super().set_initial_scores(scores, validation_scores)
        if self.cross_fitted_mean is not None:
            self.cross_fitted_mean.initial_scores = scores

    def set_state(self, rounds: Sequence[Sequence[Tree]], state: Mapping[str, np.ndarray]) -> None:
        # Adding the trees in their original order reproduces the scores exactly.
        learner = self.get_learner()
        for trees in rounds[len(self.rounds) :]:
            for tree in trees:
                learner.apply_tree(tree.node_buffer)
                self.add_tree_scores(learner, tree, self.scores)
            self.update_validation_scores(trees)
            self.rounds.append(trees)

    def fit_round(self, round_index: int, learning_rate: float) -> list[Tree]:
        """Grow the trees of one round, and add them to the training scores."""
        if self.cross_fitted_mean is not None:
            self.cross_fitted_mean.advance_to_round(round_index, self.get_learner(), self.linear_leaves)
        get_sample = self._create_sample_function(round_index)
        leaf_estimator = self.leaf_estimator

        def fit_tree(output: int, learner: TreeLearner) -> Tree:
            if output > 0 and self.scale_learner is not None:
                learner = self.scale_learner
            sample = get_sample(output, learner)
            node_buffer = learner.grow_tree(sample, self.derive_round_key(round_index, output), round_index)
            leaf_outputs = slice(output, output + self.leaf_width)
            grown_tree = GrownTree(learner, node_buffer, leaf_outputs, self.scores, self.gradient_pairs)
            tree = Tree(node_buffer, leaf_estimator.estimate_leaf_values(grown_tree), output)
            if self.linear_leaves is not None:
                return self.linear_leaves.fit_and_add_tree(
                    learner, tree, self.gradient_pairs[leaf_outputs], learning_rate, self.scores
                )
            tree = tree.scale_leaves(learning_rate)
            self.update_training_scores(learner, tree)
            return tree

        outputs = range(0, self.loss.n_outputs, self.leaf_width)
        if leaf_estimator.is_thread_safe:
            return self.grow_trees(fit_tree, outputs)
        return [fit_tree(output, self.get_learner()) for output in outputs]

    def _create_sample_function(self, round_index: int) -> Callable[[int, TreeLearner], GradientSample]:
        """Return a function from (first output, learner) to the rows and gradient pairs of that tree."""
        loss = self.loss
        can_discard_gradients = self.split_gradients is self.gradient_pairs and not self.needs_leaf_sums
        if self.sampler.is_disabled and can_discard_gradients and self.backend is CPU_BACKEND:
            gradient_function = loss.get_per_output_gradient_function(self.scores, self.thread_pool)
            if gradient_function is not None:
                return partial(self._compute_output_sample, gradient_function)
        if loss.needs_leaf_refit and not self.settings.first_order:
            loss.update_smoothing(self.backend.to_host(self.scores))
        self.compute_gradients(self.scores, self.gradient_pairs, self.thread_pool)
        key = self.derive_round_key(round_index, "rows")
        sample = self.sampler.sample_rows(
            self.get_split_gradients(), key, self.thread_pool, self.split_gradients
        )
        can_overwrite = sample.gradient_pairs is self.split_gradients

        def slice_sample(output: int, learner: TreeLearner) -> GradientSample:
            gradient_pairs = sample.gradient_pairs[output : output + self.leaf_width]
            return GradientSample(gradient_pairs, sample.row_mask, sample.n_rows, can_overwrite)

        return slice_sample

    def _compute_output_sample(
        self, gradient_function: OutputGradientFunction, output: int, learner: TreeLearner
    ) -> GradientSample:
        """Compute one output's gradient pairs on demand, which needs memory for only that output."""
        gradient_function(output, learner.gradient_buffer, learner.thread_pool)
        return GradientSample(learner.gradient_buffer, None, self.sampler.n_total_rows, can_overwrite=True)

    def get_split_gradients(self) -> np.ndarray:
        """Return the gradient pairs that select the splits: float32, shape (n_outputs, n_local_rows, 2)."""
        if not self.settings.first_order:
            return self.gradient_pairs
        weight = self.problem.target.weight
        self.split_gradients[..., 0] = self.gradient_pairs[..., 0]
        self.split_gradients[..., 1] = 1.0 if weight is None else self.backend.array_module.asarray(weight)
        return self.split_gradients

    def add_tree_scores(self, learner: TreeLearner, tree: Tree, scores: np.ndarray) -> None:
        """Add `tree`, the current tree of `learner`, to `scores` of shape (n_outputs, n_local_rows)."""
        if self.linear_leaves is None:
            learner.add_tree_scores(tree, scores)
        else:
            leaf_indices = learner.get_leaf_indices(tree.node_buffer)
            self.linear_leaves.values.add_tree_scores(tree, leaf_indices, scores, learner.thread_pool)

    def update_training_scores(self, learner: TreeLearner, tree: Tree) -> None:
        """Add `tree`, which `learner` has just grown, to the training scores."""
        learner.add_tree_scores(tree, self.scores)
