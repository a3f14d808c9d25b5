"""A fit with a fixed n_estimators, from the base score or from a fitted model."""

import math
import warnings
from dataclasses import fields, replace
from typing import Any

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.schema import Schema
from boostcore.data.table import Table
from boostcore.data.target import Target
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.inference.model_predictor import squeeze_single_output
from boostcore.model.combine import add_forests
from boostcore.model.forest import NUMERIC, Forest
from boostcore.model.model import Model
from boostcore.model.recoding import recode_forest
from boostcore.objectives.registry import get_loss_class
from boostcore.runtime.cached_property import unlocked_cached_property
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.callbacks import Progress
from boostcore.training.evaluation_monitor import EarlyStopping
from boostcore.training.features import create_default_feature_spec
from boostcore.training.forest_settings import resolve_forest_settings
from boostcore.training.holdout import build_eval_set_holdout, build_out_of_bag_holdout
from boostcore.training.model_builder import build_model
from boostcore.training.oblique_features import create_oblique_features
from boostcore.training.params import ResolvedParams
from boostcore.training.prepared_fold import PreparedFold
from boostcore.training.problem import TrainingProblem
from boostcore.training.pruned_warm_start import convert_initial_model
from boostcore.training.residual_statistics import with_residual_target
from boostcore.training.schemes.bagging import OUT_OF_BAG_KEY
from boostcore.training.settings import TrainingSettings, resolve_default_settings, settings_to_dict
from boostcore.training.survival_scale import (
    apply_held_out_scale,
    create_auxiliary_trainer,
    needs_held_out_scale,
)
from boostcore.training.trainer import Trainer

OUT_OF_BAG_SCORE_KEY = "out_of_bag_score"  # of Model.arrays


class FixedRoundsTrainer(Trainer):
    """Trains one boosting run on all rows, continuing `params.initial_model` if there is one."""

    def __init__(self, params: ResolvedParams, rows: PreparedFold, thread_pool: ThreadPool) -> None:
        self.params = params
        self.problem = rows.problem
        settings = _resolve_settings(params, self.problem)
        oblique = create_oblique_features(self.problem, settings.oblique_features)
        spec = replace(create_default_feature_spec(self.problem, settings), arithmetic=oblique)
        features = rows.get_features(spec, thread_pool)
        initial_model = params.initial_model
        if initial_model is not None:
            initial_model = convert_initial_model(initial_model, self.problem.data.schema, features.derived)
            self._has_same_features = initial_model.derived is features.derived
            if spec.statistics.source_tuples and not self._has_same_features:
                features = with_residual_target(rows, initial_model, thread_pool).get_features(
                    spec, thread_pool
                )
        rounds = settings.early_stopping_rounds
        early_stopping = None if rounds is None else EarlyStopping(rounds)
        super().__init__([self.problem], [features], settings, early_stopping, thread_pool)
        (self.scheme,) = self.schemes
        self.derived = features.derived
        self._prefix_model: Model | None = None  # whose trees precede the scheme's
        self._rows = rows
        if initial_model is not None and params.initial_model is not None:
            self._start_from_model(initial_model, params.initial_model, rows)

    @unlocked_cached_property
    def _auxiliary_trainer(self) -> Trainer | None:
        """The run whose held-out scores give the scale of an AFT model that has no evaluation set."""
        if not needs_held_out_scale(self.scheme.loss):
            return None
        return create_auxiliary_trainer(self._rows, self.settings, self.thread_pool)

    def step(self) -> Progress | None:
        progress = super().step()
        if not self.problem.evaluation_sets:  # in lockstep, so that time_limit includes the auxiliary run
            self._advance_auxiliary_trainer(self.monitor.n_rounds)
        return progress

    def _advance_auxiliary_trainer(self, n_rounds: int) -> Trainer | None:
        trainer = self._auxiliary_trainer
        while trainer is not None and trainer.monitor.n_rounds < n_rounds and trainer.step():
            pass
        return trainer

    def _start_from_model(self, initial_model: Model, fitted_model: Model, rows: PreparedFold) -> None:
        self._check_warm_start_compatibility(fitted_model)
        if self.scheme.can_resume:
            self._set_initial_scores(self._restore_omitted_splits(initial_model, fitted_model, rows))
        elif not self._retrain_initial_rounds(initial_model, fitted_model.schema):
            n_rounds = initial_model.forest.n_rounds
            raise ValueError(
                f"warm_start=True with boosting={self.settings.boosting!r} requires the same X, y and "
                f"parameters as the previous fit: retraining its {n_rounds} rounds gave different trees."
            )
        loss = math.inf
        if self.monitor.early_stopping is not None:
            loss = self.monitor.compute_loss([self.scheme.get_validation_scores()[-1]], self.thread_pool)
        self.monitor.continue_history(initial_model.history, initial_model.forest.n_rounds, loss)

    def _check_warm_start_compatibility(self, initial_model: Model) -> None:
        forest = initial_model.forest
        expected = (initial_model.link, forest.n_outputs)
        actual = (self.scheme.link, self.scheme.loss.n_outputs)
        if actual != expected:
            raise ValueError(
                "warm_start needs an objective with the same link and outputs as the fitted model's, "
                f"{expected}; got {actual}."
            )
        message = f"With warm_start, n_estimators is the total, and the model has {forest.n_rounds} already"
        if forest.n_rounds > self.settings.n_estimators:
            raise ValueError(f"{message}; got n_estimators={self.settings.n_estimators}.")
        if forest.n_rounds == self.settings.n_estimators:
            warnings.warn(f"{message}, so this fit adds no trees.", stacklevel=2)

    def _retrain_initial_rounds(self, initial_model: Model, fitted_schema: Schema) -> bool:
        """Restore the boosting state by retraining the model's rounds, and return whether they match."""
        if not self._has_same_features:
            return False
        if not all(map(self.scheme.boost_one_round, range(initial_model.forest.n_rounds))):
            return False
        forests = self.scheme.build_forest(n_discarded_rounds=0), initial_model.forest
        return _are_forests_equal(
            *(recode_forest(forest, initial_model.schema, fitted_schema) for forest in forests)
        )

    def _restore_omitted_splits(self, initial_model: Model, fitted_model: Model, rows: PreparedFold) -> Model:
        """On the same rows, recover the sides that the splits gave to the labels which the model omits."""
        forest, profile = fitted_model.forest, fitted_model.profile
        split_columns = np.unique(forest.feature[forest.category_set != NUMERIC])
        has_omitted_labels = any(
            fitted_model.schema.columns[index].n_omitted_labels for index in split_columns
        )
        if not has_omitted_labels or profile is None or profile.n_training_rows != self.problem.n_total_rows:
            return initial_model
        trainer = FixedRoundsTrainer(replace(self.params, initial_model=None), rows, self.thread_pool)
        trainer._has_same_features = self._has_same_features
        if not trainer._retrain_initial_rounds(initial_model, fitted_model.schema):
            return initial_model
        return replace(initial_model, forest=trainer.scheme.build_forest(n_discarded_rounds=0))

    def _set_initial_scores(self, initial_model: Model) -> None:
        predictor = ForestPredictor(initial_model.forest)
        extend_table = initial_model.derived.extend_table

        def predict_scores(table: Table, target: Target) -> np.ndarray:
            return predictor.predict_raw_scores(table, self.thread_pool.n_threads, target.offset).T

        # On the same rows, the fitted trees saw statistics that exclude each row's target, and must again.
        table = self.features[0].table if self._has_same_features else extend_table(self.problem.data.table)
        self.scheme.set_initial_scores(
            predict_scores(table, self.problem.target),
            [
                predict_scores(extend_table(table), target)
                for _, table, target in self.problem.evaluation_sets
            ],
        )
        self._prefix_model = initial_model

    def build_model(self) -> Model:
        """Return the model of the rounds so far, up to the best one. Training may continue afterwards."""
        forest, derived = self.build_forest(), self.derived
        if self._prefix_model is not None:
            forest, derived = self._concatenate_forests(self._prefix_model, forest)
        arrays = self.scheme.get_model_arrays()
        profile_scores = None
        if OUT_OF_BAG_KEY in arrays:
            holdout = build_out_of_bag_holdout(self.problem, arrays[OUT_OF_BAG_KEY])
            score = _score_out_of_bag(self.problem, arrays[OUT_OF_BAG_KEY], self.params.oob_score)
            arrays[OUT_OF_BAG_SCORE_KEY] = np.array([score])
            if holdout is not None:  # a forest's scores on its training rows are not typical of new rows
                profile_scores = holdout.scores
        else:
            holdout = build_eval_set_holdout(self.problem, forest, derived, self.thread_pool)
        model = build_model(
            self.params,
            self.problem,
            self.thread_pool,
            forest=forest,
            derived=derived,
            loss=self.scheme.loss,
            link=self.scheme.link,
            history=self.monitor.get_history(),
            holdout=holdout,
            resolved_params=settings_to_dict(replace(self.settings, n_estimators=forest.n_rounds)),
            arrays=arrays,
            profile_scores=profile_scores,
        )
        if not needs_held_out_scale(self.scheme.loss):
            return model
        if holdout is not None:
            _, table, target = self.problem.evaluation_sets[-1]
            table = derived.extend_table(table)
            scores = (
                ForestPredictor(forest).predict_raw_scores(table, self.thread_pool.n_threads, target.offset).T
            )
        elif (trainer := self._advance_auxiliary_trainer(forest.n_rounds)) is not None:
            target = trainer.problems[0].evaluation_sets[0].target
            (scores,) = trainer.schemes[0].get_validation_scores()
        else:
            return model
        return apply_held_out_scale(model, self.problem, target, scores)

    def _concatenate_forests(self, prefix_model: Model, forest: Forest) -> tuple[Forest, DerivedFeatures]:
        feature_map = np.arange(forest.n_features)
        derived = self.derived
        if not self._has_same_features:
            feature_map[len(prefix_model.schema) :] += len(prefix_model.derived)
            derived = prefix_model.derived + derived
        feature_maps = [np.arange(prefix_model.forest.n_features), feature_map]
        return add_forests([prefix_model.forest, forest], [1, 1], feature_maps), derived


def _resolve_settings(params: ResolvedParams, problem: TrainingProblem) -> TrainingSettings:
    """Complete the explicit settings with the defaults, some of which depend on the data."""
    settings = {
        **params.explicit_settings,
        "random_state": problem.seed,
        "time_ordered": problem.is_time_ordered,
    }
    if params.boosting == "bagging":
        return TrainingSettings(**resolve_forest_settings(settings, params.saved_parameters, problem))
    if params.boosting == "adaboost":
        return TrainingSettings(**settings)
    if problem.task == "multiclass" and get_loss_class(problem.objective).prefers_vector_leaves:
        settings.setdefault("vector_leaves", True)
    if problem.n_total_rows <= 2 and "min_child_weight" not in settings:
        settings.setdefault("min_samples_leaf", 2)  # every feature separates two rows equally well
    return resolve_default_settings(settings, problem.typical_sample_weight)


def _score_out_of_bag(problem: TrainingProblem, scores: np.ndarray, metric: Any) -> float:
    """Score out-of-bag `scores`, (n_total_rows, n_outputs) with NaN where absent.

    The score is `metric(y_true, y_pred)` if `metric` is a function, and otherwise the accuracy or R².
    """
    from sklearn.metrics import r2_score

    y, weight = problem.gather_targets()
    has_score = ~np.isnan(scores[:, 0])
    if has_score.sum() <= 1:
        return math.nan
    scores, y = scores[has_score], y[has_score]
    weight = None if weight is None else weight[has_score]
    if problem.classes is None:
        if callable(metric):
            return float(metric(y, squeeze_single_output(scores)))
        return float(r2_score(y, scores, sample_weight=weight))
    predicted = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0.5
    if callable(metric):
        return float(metric(problem.classes[y.astype(np.intp)], problem.classes[predicted.astype(np.intp)]))
    return float(np.average(predicted == y, weights=weight))


def _are_forests_equal(lhs: Forest, rhs: Forest) -> bool:
    return all(np.array_equal(getattr(lhs, field.name), getattr(rhs, field.name)) for field in fields(Forest))
