"""Trains one member on all folds in lockstep, with early stopping on their mean."""

from collections.abc import Sequence

import numpy as np

from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.member import EnsembleMember, FoldResult, MemberResult
from boostcore.training.evaluation_monitor import EarlyStopping
from boostcore.training.prepared_fold import PreparedFold
from boostcore.training.trainer import Trainer, TrainerState

DEFAULT_EARLY_STOPPING = EarlyStopping(rounds=15, rounds_per_best_round=1 / 8, tolerance=1e-5)
BEST_SCORES_KEY = "best_scores"  # of FoldState.arrays


class CrossValidatedTrainer(Trainer):
    """With an eval_set, `folds` is a single entry: all training rows, with the user's evaluation sets."""

    def __init__(
        self, member: EnsembleMember, folds: Sequence[PreparedFold], slack: float, thread_pool: ThreadPool
    ) -> None:
        self.member = member
        settings = member.with_cv_learning_rate().settings
        early_stopping = DEFAULT_EARLY_STOPPING._replace(slack=slack)
        if settings.early_stopping_rounds is not None:
            early_stopping = early_stopping._replace(
                rounds=settings.early_stopping_rounds, rounds_per_best_round=0
            )
        features = [fold.get_features(member.feature_spec, thread_pool) for fold in folds]
        super().__init__([fold.problem for fold in folds], features, settings, early_stopping, thread_pool)
        self._best_scores = self._copy_scores()

    def _copy_scores(self) -> list[np.ndarray]:
        return [scheme.get_validation_scores()[-1].copy() for scheme in self.schemes]

    def _record_round(self) -> None:
        super()._record_round()
        if self.monitor.best_round == self.monitor.n_rounds - 1:
            self._best_scores = self._copy_scores()

    def get_state(self) -> TrainerState:
        state = super().get_state()
        for fold, scores in zip(state.folds, self._best_scores, strict=True):
            fold.arrays[BEST_SCORES_KEY] = scores
        return state

    def set_state(self, state: TrainerState) -> None:
        if BEST_SCORES_KEY not in state.folds[0].arrays:  # the scores must be recomputed from the trees
            for scheme, fold in zip(self.schemes, state.folds, strict=True):
                scheme.set_state(fold.rounds[: state.monitor.best_round + 1], {})
            self._best_scores = self._copy_scores()
            super().set_state(state)
            return
        best_scores = [fold.arrays.pop(BEST_SCORES_KEY) for fold in state.folds]
        super().set_state(state)
        for scores, saved_scores in zip(self._best_scores, best_scores, strict=True):
            np.copyto(scores, saved_scores)

    def build_result(self) -> MemberResult:
        monitor = self.monitor
        folds = tuple(
            FoldResult(
                problem=self.problems[index],
                features=self.features[index],
                rounds=scheme.get_rounds(monitor.best_round + 1),
                base_score=scheme.base_score,
                gain_scale=scheme.gain_scale,
                scores=self._best_scores[index],
                metrics=monitor.fold_metrics[index],
            )
            for index, scheme in enumerate(self.schemes)
        )
        score = monitor.curves[monitor.set_name][monitor.metric.name][monitor.best_round]
        return MemberResult(self.member, folds, score)
