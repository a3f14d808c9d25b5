"""The validation curves of a weighted ensemble, round by round."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boostcore.model.history import History
from boostcore.objectives.base_score import broadcast_base_score
from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool
from boostcore.training.auto.member import FoldResult, MemberResult
from boostcore.training.evaluation_monitor import EarlyStopping, EvaluationMonitor
from boostcore.training.schemes.base import MIN_ROWS_FOR_PARALLEL_TREE, ScoreUpdater
from boostcore.tree.tree import Tree


class EnsembleHistory(NamedTuple):
    history: History
    scores: list[np.ndarray]  # (n_outputs, n_rows) on each fold's last evaluation set, at the best round


def compute_ensemble_history(
    results: Sequence[MemberResult],
    weights: Sequence[float],
    n_rounds: int,
    slack: float,
    thread_pool: ThreadPool,
) -> EnsembleHistory:
    """Distribute each member's trees over `n_rounds`, as the merged forest does, and evaluate each round."""
    folds = [
        _FoldEnsemble(member_folds, weights, n_rounds, thread_pool)
        for member_folds in zip(*(result.folds for result in results), strict=True)
    ]
    monitor = EvaluationMonitor(
        [fold.metrics for fold in results[0].folds], EarlyStopping(math.inf, slack=slack)
    )
    fold_curves, best_scores = [], []
    for round_index in range(n_rounds):
        for fold in folds:
            fold.add_round(round_index)
        monitor.record_round([fold.scores for fold in folds], thread_pool)
        fold_curves.append(monitor.fold_values)
        if monitor.best_round == round_index:
            best_scores = [fold.scores[-1].copy() for fold in folds]
    fold_best_rounds = np.argmin(monitor.sign * np.array(fold_curves), axis=0)
    history = replace(monitor.get_history(), fold_best_rounds=tuple(fold_best_rounds.tolist()))
    return EnsembleHistory(history, best_scores)


class _FoldEnsemble:
    """The ensemble's scores on the evaluation sets of one fold."""

    def __init__(
        self, members: Sequence[FoldResult], weights: Sequence[float], n_rounds: int, thread_pool: ThreadPool
    ) -> None:
        problem = members[0].problem
        if problem.data.n_rows < MIN_ROWS_FOR_PARALLEL_TREE:
            thread_pool = get_thread_pool(1)
        self.scores = [
            broadcast_base_score(members[0].base_score, rows.target) for rows in problem.evaluation_sets
        ]
        self._rounds: list[list[tuple[list[ScoreUpdater], Tree]]] = [[] for _ in range(n_rounds)]
        for member, weight in zip(members, weights, strict=True):
            updaters = [
                ScoreUpdater(binned, scores, thread_pool)
                for binned, scores in zip(member.features.evaluation, self.scores, strict=True)
            ]
            for index, trees in enumerate(member.rounds):
                ensemble_round = self._rounds[index * n_rounds // len(member.rounds)]
                ensemble_round.extend((updaters, tree.scale_leaves(weight)) for tree in trees)

    def add_round(self, round_index: int) -> None:
        for updaters, tree in self._rounds[round_index]:
            for updater in updaters:
                updater.add_tree(tree)
