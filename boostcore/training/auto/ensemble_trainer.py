"""The stages of an ensemble: cross-validate the members, weight them, and refit them on all rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.model.forest import Forest
from boostcore.model.history import History, Holdout
from boostcore.model.model import Model
from boostcore.training.auto.compaction import prune_forest, round_forest
from boostcore.training.auto.cross_validated_trainer import CrossValidatedTrainer
from boostcore.training.auto.ensemble_history import compute_ensemble_history
from boostcore.training.auto.ensemble_weights import optimize_member_weights
from boostcore.training.auto.entity_effects import add_entity_effects
from boostcore.training.auto.member import EnsembleMember, MemberResult
from boostcore.training.auto.member_factory import MemberFactory
from boostcore.training.auto.merge import WeightedForest, build_fold_forests, merge_members
from boostcore.training.auto.retraining import restore_members
from boostcore.training.auto.scheduler import TrainerScheduler
from boostcore.training.auto.trend import add_trend, can_continue_trend, estimate_trend, validate_trend
from boostcore.training.auto.validation import MIN_ROWS_FOR_VALIDATION, describe_validation
from boostcore.training.folds import Fold
from boostcore.training.holdout import build_eval_set_holdout, build_out_of_fold_holdout
from boostcore.training.model_builder import build_model
from boostcore.training.prepared_fold import PreparedFold
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import TrainingSettings, settings_to_dict
from boostcore.training.survival_scale import apply_held_out_scale, needs_held_out_scale
from boostcore.training.trainer import Trainer

# Further rounds help on entities that recur, so they are kept while they cost unseen entities this little.
RECURRING_ENTITY_SLACK = 0.03
MIN_ROWS_FOR_ELIMINATION = 2000


class EnsembleTrainer:
    """Trains members on shared folds, and builds the model from their results.

    Parameters
    ----------
    factory : MemberFactory
    rows : PreparedFold
        All training rows, with target outliers clipped.
    original_problem : TrainingProblem
        The same rows with the user's targets, against which the held-out scores are recorded.
    folds : sequence of Fold
        Empty if the problem's evaluation sets are used for validation.
    scheduler : TrainerScheduler

    Attributes
    ----------
    slack : float
        The fraction by which the held-out loss may increase for the sake of entities that recur.
    """

    def __init__(
        self,
        factory: MemberFactory,
        rows: PreparedFold,
        original_problem: TrainingProblem,
        folds: Sequence[Fold],
        scheduler: TrainerScheduler,
    ) -> None:
        self.factory = factory
        self.thread_pool = factory.thread_pool
        self.rows = rows
        self.problem = rows.problem
        self.original_problem = original_problem
        self.folds = folds
        self.prepared_folds = [rows.get_fold(fold) for fold in folds] or [rows]
        self.scheduler = scheduler
        self.slack = RECURRING_ENTITY_SLACK if self.problem.structure.entities_may_recur else 0.0

    @property
    def can_validate(self) -> bool:
        has_held_out_rows = bool(self.folds or self.problem.evaluation_sets)
        return has_held_out_rows and self.problem.n_total_rows >= MIN_ROWS_FOR_VALIDATION

    def compute_refit_row_ratio(self) -> float:
        """Return the number of all rows over the mean number that a fold trains on."""
        if not self.folds:
            return 1.0
        sizes = self.problem.collective.allreduce(np.array([len(train) for train, _ in self.folds], np.int64))
        return self.problem.n_total_rows / sizes.mean()

    def cross_validate_members(
        self, members: Sequence[EnsembleMember], n_folds: int | None = None
    ) -> list[MemberResult]:
        """Train the members on all folds, or on the first `n_folds`. Return none if the fit has stopped."""
        scheduler = self.scheduler
        if scheduler.is_stopped:
            return []
        folds = self.prepared_folds[:n_folds]
        trainers = scheduler.thread_pool.map(
            lambda member, _: CrossValidatedTrainer(member, folds, self.slack, scheduler.per_trainer_pool),
            members,
        )
        eliminated = scheduler.run_trainers(trainers, stops_weak=self._can_eliminate_members())
        return [trainer.build_result()._replace(is_eliminated=trainer in eliminated) for trainer in trainers]

    def build_ensemble(
        self, results: list[MemberResult], pilot: MemberResult | None, refit_rounds_multiplier: float | None
    ) -> Model:
        """Weight the members, and refit them on all rows unless `refit_rounds_multiplier` is None.

        If the fit was stopped, the model consists of the folds' trees, or of the pilot's if those are better.
        """
        if self.scheduler.is_stopped and pilot is not None and pilot.outperforms(results, self.thread_pool):
            results = [pilot]
        all_weights = optimize_member_weights(
            results,
            self._allows_total_scaling(),
            self.factory.effective_sample_ratio / self._count_repetitions(len(results[0].folds)),
            self.slack,
            self.thread_pool,
        ).tolist()
        selected = [index for index, weight in enumerate(all_weights) if weight]
        selected_results = [results[index] for index in selected]
        weights = [all_weights[index] for index in selected]

        is_refitted = False
        if refit_rounds_multiplier is not None and self.folds and not self.scheduler.is_stopped:
            members = [result.get_refit_member(refit_rounds_multiplier) for result in results]
            forests = self._train_on_all_rows([members[index] for index in selected], weights)
            is_refitted = not self.scheduler.is_stopped
        if not is_refitted:
            members = [result.get_trained_member() for result in results]
            forests = build_fold_forests(selected_results, weights, self.thread_pool)
        forest, derived = merge_members(forests, self.problem.data.n_columns)

        history, scores = compute_ensemble_history(
            selected_results, weights, forest.n_rounds, self.slack, self.thread_pool
        )
        forest = forest.rounds(0, (history.best_round or 0) + 1)
        folds = self.folds[: len(scores)]
        adjustment = None
        if (
            folds
            and self.factory.params.allows_derived("calendar")
            and can_continue_trend(self.problem, forest.n_outputs)
        ):
            adjustment, scores = self._validate_trend(selected_results, weights, scores)
            if adjustment is not None:
                trend = estimate_trend(self.problem, forest, derived).adjust_slope(*adjustment)
                forest = add_trend(self.problem, forest, trend)
        holdout: Holdout | None
        if folds:
            n_folds = round(len(folds) / self._count_repetitions(len(folds)))  # a row must not count twice
            holdout = build_out_of_fold_holdout(self.original_problem, folds[:n_folds], scores[:n_folds])
        else:
            holdout = build_eval_set_holdout(self.original_problem, forest, derived, self.thread_pool)
        summary = {
            "validation": "folds" if folds else "eval_set",
            "n_folds": len(folds),
            "refitted": is_refitted,
            "trend": adjustment is not None,
            "trend_adjustment": adjustment,
            "members": [
                member.to_dict(self.problem.data.schema)
                | {"weight": weight, "score": result.score, "eliminated": result.is_eliminated}
                for member, weight, result in zip(members, all_weights, results, strict=True)
            ],
        }
        model = self._build_model(forest, derived, history, holdout, summary)
        if holdout is None or not needs_held_out_scale(self.factory.loss):
            return model
        if folds:
            target = self.original_problem.target.take(np.concatenate([test for _, test in folds]))
        else:
            target = self.original_problem.evaluation_sets[-1].target
        return apply_held_out_scale(model, self.original_problem, target, np.concatenate(scores, axis=1))

    def fit_without_validation(self, member: EnsembleMember) -> Model:
        """Train one member for all its rounds, for a table from which no rows can be held out."""
        if self.problem.n_total_rows < MIN_ROWS_FOR_VALIDATION:
            min_rows = self.factory.params.explicit_settings.get("min_samples_leaf", MIN_ROWS_FOR_VALIDATION)
            member = replace(
                member, settings=replace(member.settings, min_samples_leaf=min_rows, n_estimators=1)
            )
        forest, derived = merge_members(self._train_on_all_rows([member], [1.0]), self.problem.data.n_columns)
        summary = {
            "validation": "none",
            "n_folds": 0,
            "refitted": False,
            "trend": False,
            "trend_adjustment": None,
            "members": [member.to_dict(self.problem.data.schema) | {"weight": 1.0}],
        }
        return self._build_model(forest, derived, History(best_round=forest.n_rounds - 1), None, summary)

    def retrain_members(self, fitted_model: Model) -> Model:
        """Train the members of `fitted_model` on all rows, and give them its weights and trend adjustment."""
        problem, chosen = self.problem, fitted_model.resolved_params
        members, weights = restore_members(fitted_model, self.factory)
        forest, derived = merge_members(self._train_on_all_rows(members, weights), problem.data.n_columns)
        forest = forest.rounds(0, min(forest.n_rounds, chosen["n_estimators"]))
        adjustment = chosen.get("trend_adjustment") if can_continue_trend(problem, forest.n_outputs) else None
        if adjustment is not None:
            forest = add_trend(
                problem, forest, estimate_trend(problem, forest, derived).adjust_slope(*adjustment)
            )
        holdout = build_eval_set_holdout(self.original_problem, forest, derived, self.thread_pool)
        summary = {
            "validation": "retrained",
            "n_folds": 0,
            "refitted": True,
            "trend": adjustment is not None,
            "trend_adjustment": adjustment,
            "members": [
                member.to_dict(problem.data.schema) | {"weight": weight}
                for member, weight in zip(members, weights, strict=True)
            ],
        }
        return self._build_model(forest, derived, History(best_round=forest.n_rounds - 1), holdout, summary)

    def _validate_trend(
        self, results: list[MemberResult], weights: list[float], scores: list[np.ndarray]
    ) -> tuple[tuple[float, float] | None, list[np.ndarray]]:
        """Estimate a trend from each fold's ensemble, and evaluate it on the fold's later rows."""
        problems = [fold.problem for fold in results[0].folds]
        trends = []
        for index, problem in enumerate(problems):
            fold_results = [result._replace(folds=result.folds[index : index + 1]) for result in results]
            forests = build_fold_forests(fold_results, weights, self.thread_pool)
            trends.append(estimate_trend(problem, *merge_members(forests, problem.data.n_columns)))
        return validate_trend(problems, trends, scores, results[0].create_monitor(), self.thread_pool)

    def _count_repetitions(self, n_folds: int) -> float:
        """Return how often the first `n_folds` folds hold out a row on average, but at least 1."""
        n_local_rows = sum(len(test) for _, test in self.folds[:n_folds])
        n_held_out = self.problem.collective.get_row_offset_and_total(n_local_rows)[1]
        return max(1.0, n_held_out / self.problem.n_total_rows)

    def _can_eliminate_members(self) -> bool:
        """Return whether the held-out loss ranks members reliably. For entities that recur, it does not."""
        return self.problem.n_total_rows >= MIN_ROWS_FOR_ELIMINATION and not self.slack

    def _allows_total_scaling(self) -> bool:
        """Return whether the metric is a built-in loss that depends on the scale of the scores."""
        factory = self.factory
        return (
            factory.params.eval_metric is None
            and not factory.loss.is_custom
            and self.problem.task != "ranking"
        )

    def _train_on_all_rows(self, members: list[EnsembleMember], weights: list[float]) -> list[WeightedForest]:
        thread_pool = self.scheduler.per_trainer_pool

        def create_trainer(member: EnsembleMember, _: int) -> Trainer:
            features = self.rows.get_features(member.feature_spec, thread_pool)
            return Trainer([self.problem], [features], member.settings, None, thread_pool)

        trainers = self.scheduler.thread_pool.map(create_trainer, members)
        self.scheduler.run_trainers(trainers)
        forests = [trainer.build_forest() for trainer in trainers]
        if self.factory.params.effort != "low":
            forests = list(map(prune_forest, forests))
        return [
            WeightedForest(forest, trainer.features[0].derived, weight)
            for forest, trainer, weight in zip(forests, trainers, weights, strict=True)
        ]

    def _build_model(
        self,
        forest: Forest,
        derived: DerivedFeatures,
        history: History,
        holdout: Holdout | None,
        summary: dict[str, Any],
    ) -> Model:
        params, loss = self.factory.params, self.factory.loss
        new_entity_predictor = (forest, derived)
        forest, derived, n_effects = add_entity_effects(self.problem, loss, forest, derived, self.thread_pool)
        split, reason = describe_validation(params, self.problem, summary["validation"])
        highest_weight_member = max(summary["members"], key=lambda member: member["weight"])
        resolved_params = {
            "effort": params.effort,
            **{name: highest_weight_member[name] for name in settings_to_dict(TrainingSettings())},
            "n_estimators": forest.n_rounds,
            "n_trees": forest.n_trees,
            "random_state": self.problem.seed,
            **summary,
            "validation_split": split,
            "validation_reason": reason,
            "n_entity_effects": n_effects,
            "stopped": self.scheduler.is_stopped,
        }
        return build_model(
            params,
            self.original_problem,
            self.thread_pool,
            forest=round_forest(forest),
            derived=derived,
            loss=loss,
            link=loss.link,
            history=history,
            holdout=holdout,
            resolved_params=resolved_params,
            arrays={},
            profile_forest=new_entity_predictor,
        )
