"""One boosting run of an ensemble, and its immutable results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.schema import Schema
from boostcore.model.forest import LEAF, Forest
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.evaluation_monitor import EvaluationMonitor, FoldMetrics
from boostcore.training.features import Features, FeatureSpec
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import TrainingSettings, settings_to_dict
from boostcore.tree.tree import Tree, build_forest


@dataclass(frozen=True, eq=False, kw_only=True)
class EnsembleMember:
    name: str
    settings: TrainingSettings
    feature_spec: FeatureSpec
    cv_rate_multiplier: float = 1.0  # cross-validation takes steps this much larger, and so fewer of them

    def with_cv_learning_rate(self) -> "EnsembleMember":
        settings = replace(
            self.settings,
            learning_rate=self.settings.learning_rate * self.cv_rate_multiplier,
            n_estimators=round(self.settings.n_estimators / self.cv_rate_multiplier),
        )
        return replace(self, settings=settings)

    def with_n_estimators(self, n_estimators: int) -> "EnsembleMember":
        return replace(self, settings=replace(self.settings, n_estimators=n_estimators))

    def with_arithmetic(self, features: DerivedFeatures) -> "EnsembleMember":
        """Return the member with those of `features` that it lacks appended to its arithmetic."""
        combined = (self.feature_spec.arithmetic + features).transforms
        distinct = {transform.get_cache_key(): transform for transform in combined}
        arithmetic = DerivedFeatures(transforms=tuple(distinct.values()))
        return replace(self, feature_spec=replace(self.feature_spec, arithmetic=arithmetic))

    def to_dict(self, schema: Schema) -> dict[str, Any]:
        """Return the member's entry in `chosen_["members"]`, without its weight and score."""
        names = schema.names
        source_tuples = self.feature_spec.statistics.source_tuples
        return {
            "name": self.name,
            **settings_to_dict(self.settings),
            "max_bin": self.feature_spec.max_bin,
            "category_pairs": sum(len(sources) == 2 for sources in source_tuples),
            "target_statistics": [[names[column] for column in sources] for sources in source_tuples],
            "arithmetic": self.feature_spec.arithmetic.get_feature_names(schema),
        }


class FoldResult(NamedTuple):
    """A member's trees on one fold, up to the round that was best for all folds together."""

    problem: TrainingProblem
    features: Features
    rounds: Sequence[Sequence[Tree]]
    base_score: np.ndarray  # (n_outputs,)
    gain_scale: float
    scores: np.ndarray  # (n_outputs, n_rows), on the last evaluation set
    metrics: FoldMetrics

    def build_forest(self, thread_pool: ThreadPool) -> Forest:
        bin_edges = self.features.binned.bin_edges
        return build_forest(self.rounds, self.base_score, bin_edges, self.gain_scale, thread_pool)


class MemberResult(NamedTuple):
    """What remains of a cross-validated member once its trainer is freed."""

    member: EnsembleMember
    folds: tuple[FoldResult, ...]
    score: float  # the early-stopping metric at the best round
    is_eliminated: bool = False  # whether it was stopped because it was far behind the other members

    @property
    def n_rounds(self) -> int:
        return len(self.folds[0].rounds)

    def create_monitor(self) -> EvaluationMonitor:
        """Return a monitor whose `compute_loss` evaluates any scores on this member's folds."""
        return EvaluationMonitor([fold.metrics for fold in self.folds], None)

    def outperforms(self, others: Sequence["MemberResult"], thread_pool: ThreadPool) -> bool:
        """Return whether none of `others` has a lower loss, on the folds that all of them have."""
        n_folds = min(len(result.folds) for result in (self, *others))
        monitor = self._replace(folds=self.folds[:n_folds]).create_monitor()

        def compute_loss(result: MemberResult) -> float:
            return monitor.compute_loss([fold.scores for fold in result.folds[:n_folds]], thread_pool)

        return not any(compute_loss(result) < compute_loss(self) for result in others)

    def get_trained_member(self) -> EnsembleMember:
        """Return the member as it was trained on the folds."""
        return self.member.with_cv_learning_rate().with_n_estimators(self.n_rounds)

    def get_refit_member(self, rounds_multiplier: float) -> EnsembleMember:
        """Return the member at its normal learning rate, going `rounds_multiplier` times as far."""
        n_rounds = self.n_rounds * self.member.cv_rate_multiplier * rounds_multiplier
        return self.member.with_n_estimators(math.ceil(n_rounds))

    def rank_features(self, thread_pool: ThreadPool) -> list[int]:
        """Return the features that have a split, in descending order of total gain."""
        forests = [fold.build_forest(thread_pool) for fold in self.folds]
        gains = np.sum(
            [
                np.bincount(forest.feature - LEAF, forest.gain, forest.n_features + 1)[1:]
                for forest in forests
            ],
            axis=0,
        )
        return np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)].tolist()
