"""The boosting loop."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from boostcore.metrics.registry import make_metrics
from boostcore.model.forest import Forest
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.callbacks import Progress
from boostcore.training.evaluation_monitor import EarlyStopping, EvaluationMonitor, MonitorState
from boostcore.training.features import Features, extend_constraints
from boostcore.training.problem import TrainingProblem
from boostcore.training.schemes.adaboost import AdaBoost
from boostcore.training.schemes.bagging import Bagging
from boostcore.training.schemes.base import BoostingScheme
from boostcore.training.schemes.dart import DartBoosting
from boostcore.training.schemes.ordered import OrderedBoosting
from boostcore.training.schemes.plain import PlainBoosting
from boostcore.training.settings import TrainingSettings
from boostcore.tree.tree import Tree

SCHEMES: Mapping[str, type[BoostingScheme]] = {
    "plain": PlainBoosting,
    "dart": DartBoosting,
    "ordered": OrderedBoosting,
    "bagging": Bagging,
    "adaboost": AdaBoost,
}


class FoldState(NamedTuple):
    rounds: Sequence[Sequence[Tree]]
    arrays: dict[str, np.ndarray]  # of the local rows; see `BoostingScheme.get_state`


class TrainerState(NamedTuple):
    """A copy of all that a trainer needs to continue after a complete round."""

    monitor: MonitorState
    folds: list[FoldState]

    def without_row_arrays(self) -> "TrainerState":
        """Return the part of the state that is the same on all workers."""
        return self._replace(folds=[fold._replace(arrays={}) for fold in self.folds])


class Trainer:
    """Runs the same boosting rounds on one set of training rows, or on each of several folds in lockstep.

    Parameters
    ----------
    problems : sequence of TrainingProblem
        The rows of each fold, all with the same evaluation set names.
    features : sequence of Features
        The binned features of each fold.
    settings : TrainingSettings
    early_stopping : EarlyStopping or None
        Applied to the mean over the folds.
    thread_pool : ThreadPool
    """

    def __init__(
        self,
        problems: Sequence[TrainingProblem],
        features: Sequence[Features],
        settings: TrainingSettings,
        early_stopping: EarlyStopping | None,
        thread_pool: ThreadPool,
    ) -> None:
        self.problems = problems
        self.features = features
        self.settings = settings
        self.thread_pool = thread_pool
        self.schemes = [
            SCHEMES[settings.boosting](
                problem,
                fold_features,
                extend_constraints(settings, problem, fold_features.derived),
                thread_pool,
            )
            for problem, fold_features in zip(problems, features, strict=True)
        ]
        fold_metrics = [
            {
                name: make_metrics(settings.eval_metric, scheme.loss, target, problem.collective)
                for name, _, target in problem.evaluation_sets
            }
            for problem, scheme in zip(problems, self.schemes, strict=True)
        ]
        self.monitor = EvaluationMonitor(fold_metrics, early_stopping)
        self.snapshot: TrainerState | None = None  # of the latest complete round, once `enable_snapshots` ran
        self._is_mid_round = False

    def step(self) -> Progress | None:
        """Add a round, or return None if n_estimators, early stopping or the scheme has ended training."""
        self._check_round_is_complete()
        round_index = self.monitor.n_rounds
        if round_index >= self.settings.n_estimators or self.monitor.should_stop_early():
            return None
        self._is_mid_round = True
        has_new_trees = all(scheme.boost_one_round(round_index) for scheme in self.schemes)
        if has_new_trees:
            self._record_round()
        self._is_mid_round = False
        if not has_new_trees:
            return None
        if self.snapshot is not None:
            self.snapshot = self.get_state()
        return Progress(round_index, self.settings.n_estimators, self.monitor.best_round, self.monitor.curves)

    def _record_round(self) -> None:
        fold_scores = [scheme.get_validation_scores() for scheme in self.schemes]
        self.monitor.record_round(fold_scores, self.schemes[0].thread_pool)

    def _check_round_is_complete(self) -> None:
        if self._is_mid_round:
            raise RuntimeError(
                f"Round {self.monitor.n_rounds} was interrupted, which left the scores partly "
                "updated, so this training run cannot continue. Start a new one."
            )

    def build_forest(self) -> Forest:
        """Return the first fold's trees up to the best round."""
        self._check_round_is_complete()
        self.release_learners()
        n_discarded_rounds = self.monitor.n_rounds - 1 - self.monitor.best_round
        return self.schemes[0].build_forest(n_discarded_rounds)

    def release_learners(self) -> None:
        """Free the histograms and row partitions. A further round allocates them again."""
        for scheme in self.schemes:
            scheme.release_learners()

    def enable_snapshots(self) -> None:
        """Keep `snapshot` current, so that a consistent state exists even if a round is interrupted."""
        for scheme in self.schemes:
            scheme.needs_rounds = True
        self.snapshot = self.get_state()

    def get_state(self) -> TrainerState:
        folds = [
            FoldState(list(scheme.rounds), {name: array.copy() for name, array in scheme.get_state().items()})
            for scheme in self.schemes
        ]
        return TrainerState(self.monitor.get_state(), folds)

    def set_state(self, state: TrainerState) -> None:
        """Continue from a state of an identical trainer. This one must not have trained yet."""
        self.monitor.set_state(state.monitor)
        for scheme, fold in zip(self.schemes, state.folds, strict=True):
            scheme.set_state(fold.rounds, fold.arrays)
