"""DART: each round drops random previous rounds, fits the resulting residual, and rescales both."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from boostcore.runtime.random import draw_row_uniforms
from boostcore.training.schemes.base import get_state_array
from boostcore.training.schemes.plain import PlainBoosting
from boostcore.tree.tree import Tree


class DartBoosting(PlainBoosting):
    can_resume = False

    def initialize_state(self) -> None:
        super().initialize_state()
        self.round_weights = np.ones(0)  # the current multiplier of each entry of `rounds`

    def select_dropped_rounds(self, round_index: int) -> np.ndarray:
        """Return the indices of the previous rounds that round `round_index` drops."""
        uniforms = draw_row_uniforms(self.derive_round_key(round_index, "drop"), 0, round_index + 1)
        probability = min(self.settings.drop_rate, self.settings.max_dropped_rounds / max(round_index, 1))
        return np.flatnonzero((uniforms[1:] < probability) & (uniforms[0] >= self.settings.skip_drop))

    def get_rescale_factor(self, round_index: int, n_dropped: int) -> float:
        """Return the multiplier of the dropped rounds that, with the new round, preserves their total."""
        return n_dropped / (n_dropped + self._get_new_round_weight(round_index))

    def _get_new_round_weight(self, round_index: int) -> float:
        return self.settings.new_round_weight or self.get_learning_rate(round_index)

    def boost_one_round(self, round_index: int) -> bool:
        self._add_round(round_index, partial(self.fit_round, round_index))
        return True

    def _add_round(self, round_index: int, fit_trees: Callable[[float], Sequence[Tree]]) -> None:
        """`fit_trees(learning_rate)` returns the new trees, and adds them to the training scores."""
        self.round_weights = np.append(self.round_weights, 1.0)
        dropped_rounds = self.select_dropped_rounds(round_index)
        n_dropped = len(dropped_rounds)
        learning_rate = self.get_learning_rate(round_index)
        if n_dropped == 0:
            self.rounds.append(fit_trees(learning_rate))
            self.update_validation_scores(self.rounds[-1])
            return
        dropped_trees = [
            tree.scale_leaves(self.round_weights[dropped_round])
            for dropped_round in dropped_rounds.tolist()
            for tree in self.rounds[dropped_round]
        ]
        dropped_scores = np.zeros_like(self.scores)
        self._add_tree_scores(dropped_trees, dropped_scores)
        self.scores -= dropped_scores
        new_trees = fit_trees(learning_rate / (n_dropped + self._get_new_round_weight(round_index)))
        self.rounds.append(new_trees)
        rescale_factor = self.get_rescale_factor(round_index, n_dropped)
        self.scores += dropped_scores * rescale_factor
        corrections = [tree.scale_leaves(rescale_factor - 1) for tree in dropped_trees]
        self.update_validation_scores([*corrections, *new_trees])
        self.round_weights[dropped_rounds] *= rescale_factor

    def _repeat_round(self, trees: Sequence[Tree], learning_rate: float) -> Sequence[Tree]:
        """Replace `fit_round` for `trees` that are known, and already include `learning_rate`."""
        self._add_tree_scores(trees, self.scores)
        return trees

    def _add_tree_scores(self, trees: Sequence[Tree], scores: np.ndarray) -> None:
        """Add `trees` to `scores` of the training rows, shape (n_outputs, n_local_rows)."""
        learner = self.get_learner()
        for tree in trees:
            learner.apply_tree(tree.node_buffer)
            self.add_tree_scores(learner, tree, scores)

    def get_rounds(self, n_rounds: int) -> Sequence[Sequence[Tree]]:
        # `round_weights` includes the rescaling by later rounds, so recompute the weights.
        round_weights = np.ones(n_rounds)
        for round_index in range(n_rounds):
            dropped_rounds = self.select_dropped_rounds(round_index)
            round_weights[dropped_rounds] *= self.get_rescale_factor(round_index, len(dropped_rounds))
        return [
            [tree.scale_leaves(weight) for tree in trees]
            for weight, trees in zip(round_weights, self.rounds, strict=False)
        ]

    def get_state(self) -> dict[str, np.ndarray]:
        # The rounding errors of the scores depend on every drop, and repeating the drops is slow.
        state = {"scores": self.backend.to_host(self.scores), "round_weights": self.round_weights}
        for set_index, scores in enumerate(self.get_validation_scores()):
            state[f"validation_scores_{set_index}"] = scores
        return state

    def set_state(self, rounds: Sequence[Sequence[Tree]], state: Mapping[str, np.ndarray]) -> None:
        if not state:
            for trees in rounds[len(self.rounds) :]:
                self._add_round(len(self.rounds), partial(self._repeat_round, trees))
            return
        self.round_weights = get_state_array(state, "round_weights", (len(rounds),)).copy()
        training_scores = get_state_array(state, "scores", self.scores.shape)
        self.scores[:] = self.backend.array_module.asarray(training_scores)
        for set_index, scores in enumerate(self.get_validation_scores()):
            scores[:] = get_state_array(state, f"validation_scores_{set_index}", scores.shape)
        self.rounds = list(rounds)
