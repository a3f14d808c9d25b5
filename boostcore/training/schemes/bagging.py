"""Random forest: the average of independent trees grown on bootstrap samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boostcore.model.forest import Forest
from boostcore.objectives.base import Loss
from boostcore.objectives.registry import make_loss
from boostcore.objectives.regression import SquaredError
from boostcore.runtime.random import derive_key
from boostcore.training.problem import TrainingProblem
from boostcore.training.row_sampler import GradientSample
from boostcore.training.schemes.base import BoostingScheme
from boostcore.training.tree_learner import TreeLearner, add_tree_scores
from boostcore.tree.flatten import NodeArrays
from boostcore.tree.gradient_quantization import next_power_of_two
from boostcore.tree.partition import RowPartition
from boostcore.tree.tree import Tree

OUT_OF_BAG_KEY = "out_of_bag"  # key of `Model.arrays`; it is stored in model files and must not change

TREES_PER_THREAD = 4  # in one batch; several trees per thread reduce the load imbalance


class OutOfBagScores(NamedTuple):
    """The predictions of one tree for the rows outside its bootstrap sample."""

    scores: np.ndarray  # float64 (n_outputs, n_local_rows); 0 for the sampled rows
    is_out_of_bag: np.ndarray  # bool (n_local_rows,)


def create_squared_error_loss(problem: TrainingProblem) -> SquaredError:
    """Return squared error on the target, or on class indicators, for which the gain is the Gini gain."""
    y = problem.target.y
    if problem.task == "multiclass" and problem.classes is not None:
        y = y[:, None] == np.arange(len(problem.classes))
    target = replace(problem.target, y=y.astype(np.float64))
    loss = make_loss("squared_error", target, task="regression", collective=problem.collective)
    assert isinstance(loss, SquaredError)
    return loss


class Bagging(BoostingScheme):
    """Grows every tree on the gradients at the base score.

    The gradient scale is a power of two and the base score is a multiple of a quarter of it, so the
    gradients of integer targets are exact.
    """

    can_resume = False

    def create_loss(self) -> Loss:
        loss = create_squared_error_loss(self.problem)
        is_newton = self.settings.split_criterion == "newton"
        loss.set_gradient_scale(next_power_of_two(loss.gradient_scale) if is_newton else 1.0)
        return loss

    def compute_base_score(self) -> np.ndarray:
        if self.settings.split_criterion != "newton":  # a likelihood needs the sums of y itself
            return np.zeros(self.loss.n_outputs)
        step = self.loss.gradient_scale / 4  # without regularization, any base score gives the same forest
        return np.round(self.loss.compute_base_score() / step) * step

    def initialize_state(self) -> None:
        n_missing = np.count_nonzero(np.isnan(self.problem.target.y))
        if n_missing:
            raise ValueError(
                f"A random forest requires y without missing values (NaN); got {n_missing}. "
                "The gradient-boosting estimators support them."
            )
        if self.settings.monotone is not None and self.loss.n_outputs > 1:
            raise ValueError(
                "A random forest supports monotone_constraints only for one output or two classes; "
                f"got {self.loss.n_outputs}."
            )
        self.link = "identity" if self.problem.task == "regression" else "probability"
        self.gradient_pairs = np.empty((*self.scores.shape, 2), np.float32)
        self.loss.compute_gradients(self.scores, self.gradient_pairs, self.thread_pool)
        self.oob_score_sums = np.zeros_like(self.scores)
        self.oob_counts = np.zeros(self.binned.n_rows)
        # These trees are large, so they are stored only in the Forest's arrays, unless `needs_rounds`.
        self.node_arrays = NodeArrays(self.binned.bin_edges, self.gain_scale, self.loss.n_outputs)
        self.n_rounds = 0
        self.pending_trees: list[tuple[Tree, OutOfBagScores]] = []  # grown ahead of `n_rounds`

    def boost_one_round(self, round_index: int) -> bool:
        if not self.pending_trees:
            batch_size = self._get_batch_size(self.settings.n_estimators - round_index)
            self._add_batch(self.grow_trees(self._grow_tree, range(round_index, round_index + batch_size)))
        tree, (oob_scores, is_out_of_bag) = self.pending_trees.pop(0)
        if self.needs_rounds:
            self.rounds.append([tree])
        self.oob_score_sums += oob_scores
        self.oob_counts += is_out_of_bag
        self.n_rounds += 1
        return True

    def set_state(self, rounds: Sequence[Sequence[Tree]], state: Mapping[str, np.ndarray]) -> None:
        """`rounds` follow the initial rounds of a warm start, which were retrained before any checkpoint."""
        self.needs_rounds = True
        learner = self.get_learner()
        for (tree,) in rounds[len(self.rounds) :]:
            if not self.pending_trees:
                learner.apply_tree(tree.node_buffer)
                sample = self._draw_sample(self.n_rounds, learner)
                self._add_batch([(tree, self._score_out_of_bag(tree, sample, learner.partitions))])
            self.boost_one_round(self.n_rounds)

    def _get_batch_size(self, n_remaining: int) -> int:
        """Return the number of trees to grow at once: if possible, a multiple of the thread count."""
        n_threads = self.full_pool.n_threads
        # Workers must use the same batch size, but their thread counts may differ.
        if n_threads == 1 or self.problem.collective.world_size > 1:
            return min(n_remaining, 1)
        if n_remaining < n_threads:
            return n_remaining
        return min(n_remaining // n_threads, TREES_PER_THREAD) * n_threads

    def _add_batch(self, batch: list[tuple[Tree, OutOfBagScores]]) -> None:
        n_remaining = self.settings.n_estimators - self.n_rounds - len(batch)
        self.node_arrays.extend([tree for tree, _ in batch], self.full_pool, n_remaining_trees=n_remaining)
        self.pending_trees = batch

    def _draw_sample(self, round_index: int, learner: TreeLearner) -> GradientSample:
        key = self.derive_round_key(round_index, "rows")
        weighted_pairs = np.empty_like(self.gradient_pairs)
        sample = self.sampler.sample_rows(self.gradient_pairs, key, learner.thread_pool, weighted_pairs)
        while not sample.n_rows and self.settings.split_criterion != "newton":  # its tree would predict 0
            key = derive_key(key, "retry")
            sample = self.sampler.sample_rows(self.gradient_pairs, key, learner.thread_pool, weighted_pairs)
        return sample

    def _grow_tree(self, round_index: int, learner: TreeLearner) -> tuple[Tree, OutOfBagScores]:
        sample = self._draw_sample(round_index, learner)
        node_buffer = learner.grow_tree(sample, self.derive_round_key(round_index, 0), round_index)
        if self.loss.n_outputs == 1:
            values = learner.get_newton_leaf_values()
        else:
            values = learner.compute_newton_step(
                learner.sum_leaf_gradients(node_buffer, sample.gradient_pairs)
            )
        tree = Tree(node_buffer, values, 0)
        return tree, self._score_out_of_bag(tree, sample, [learner.unsampled_partition])

    def _score_out_of_bag(
        self, tree: Tree, sample: GradientSample, partitions: list[RowPartition]
    ) -> OutOfBagScores:
        """`partitions` assign at least the rows outside `sample` to the leaves of `tree`."""
        scores = np.zeros_like(self.scores)
        if sample.row_mask is None:
            return OutOfBagScores(scores, np.zeros(self.binned.n_rows, bool))
        add_tree_scores(partitions, tree, scores)
        is_out_of_bag = np.asarray(sample.row_mask) == 0
        return OutOfBagScores(scores * is_out_of_bag, is_out_of_bag)

    def build_forest(self, n_discarded_rounds: int) -> Forest:
        n_trees = self.n_rounds - n_discarded_rounds
        arrays = self.node_arrays.get_arrays(n_trees)
        arrays["value"] = arrays["value"] * (1 / n_trees)
        arrays["value"].flags.writeable = False
        return Forest(
            n_features=len(self.binned.bin_edges.n_bins),
            base_score=self.base_score,
            tree_output=np.zeros(n_trees, np.int32),
            tree_round=np.arange(n_trees, dtype=np.int32),
            linear_terms=None,
            **arrays,
        )

    def get_model_arrays(self) -> dict[str, np.ndarray]:
        """Return the out-of-bag scores, shape (n_total_rows, n_outputs); NaN for a row in every sample."""
        with np.errstate(invalid="ignore"):
            scores = (self.oob_score_sums / self.oob_counts).T + self.base_score
        return {OUT_OF_BAG_KEY: self.problem.collective.concatenate(scores)}
