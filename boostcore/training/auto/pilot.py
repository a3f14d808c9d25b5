"""The pilot runs: fast boosting runs from which the regime, the rates and the derived features follow."""

import itertools
from dataclasses import replace

import numpy as np

from boostcore.data.derived.arithmetic import OPERATOR_SYMBOLS
from boostcore.data.derived.features import DerivedFeatures, create_arithmetic_features
from boostcore.training.auto.ensemble_trainer import EnsembleTrainer
from boostcore.training.auto.member import MemberResult
from boostcore.training.auto.member_factory import MemberFactory, compute_mean_hessian
from boostcore.training.auto.portfolio import PILOT_CONFIG, DataRegime
from boostcore.training.folds import iterate_folds
from boostcore.training.oblique_features import create_oblique_features

PILOT_LEARNING_RATE = 0.3
PILOT_MAX_ROUNDS = 120
N_PILOT_FOLDS = 2
MIN_RECURRING_ROUNDS_RATIO = 1.5
MAX_NOISY_PROGRESS = 6.0  # a pilot that reaches its best this soon found few interactions
MIN_COMPLEX_PROGRESS = 22.0  # a pilot that still improves this late needs larger trees
TARGET_ROUNDS = 200  # for each member
LEARNING_RATE_RANGE = 0.05, 0.14
FULL_PENALTY_HESSIAN_RATIO = 0.33  # if more of the initial hessian remains, reg_lambda is not reduced
N_ARITHMETIC_COLUMNS = 5
N_ARITHMETIC_FEATURES = 6
N_OBLIQUE_CANDIDATES = 96
N_SELECTED_OBLIQUE_FEATURES = 20
SELECTION_MAX_ROUNDS = 40


def run_pilot(ensemble: EnsembleTrainer) -> MemberResult:
    member = ensemble.factory.create_member(PILOT_CONFIG, PILOT_LEARNING_RATE, PILOT_MAX_ROUNDS)
    return ensemble.cross_validate_members([member], N_PILOT_FOLDS)[0]


def is_memorization_useful(ensemble: EnsembleTrainer, pilot: MemberResult) -> bool:
    """Return whether recurring entities gain from more rounds than the unseen entities of `pilot` do.

    That is measured by another pilot run, on shuffled folds.
    """
    min_rounds = MIN_RECURRING_ROUNDS_RATIO * pilot.n_rounds
    if min_rounds >= pilot.member.settings.n_estimators or ensemble.scheduler.is_stopped:
        return True
    folds = list(itertools.islice(iterate_folds(replace(ensemble.problem, groups=None), 5), N_PILOT_FOLDS))
    shuffled = EnsembleTrainer(
        ensemble.factory, ensemble.rows, ensemble.original_problem, folds, ensemble.scheduler
    )
    return run_pilot(shuffled).n_rounds >= min_rounds


def compute_progress(pilot: MemberResult) -> float:
    """Return the learning rate times the best round, which depends little on the rate."""
    return pilot.member.settings.learning_rate * pilot.n_rounds


def choose_regime(pilot_progress: float) -> DataRegime:
    if pilot_progress <= MAX_NOISY_PROGRESS:
        return "noisy"
    return "medium" if pilot_progress < MIN_COMPLEX_PROGRESS else "complex"


def choose_learning_rate(pilot: MemberResult) -> float:
    """Return the rate that needs about TARGET_ROUNDS, given that rate times best round is nearly constant."""
    return round(
        float(np.clip(PILOT_LEARNING_RATE * pilot.n_rounds / TARGET_ROUNDS, *LEARNING_RATE_RANGE)), 3
    )


def choose_reg_lambda_multiplier(factory: MemberFactory, pilot: MemberResult) -> float:
    """Return less than 1 for separable classes, whose hessians vanish, so that the penalty halts training."""
    if not factory.loss.link_traits.has_logit_scores:
        return 1.0
    fold = pilot.folds[0]
    loss = fold.problem.create_loss(fold.problem.evaluation_sets[-1].target)
    hessian_ratio = compute_mean_hessian(loss, fold.scores, factory.thread_pool) / factory.initial_hessian
    return round(float(np.clip(hessian_ratio / FULL_PENALTY_HESSIAN_RATIO, 0.05, 1.0)), 2)


def select_arithmetic_features(
    ensemble: EnsembleTrainer, pilot: MemberResult, ranked_columns: list[int]
) -> DerivedFeatures:
    """Return the best differences, ratios and products of the top columns. Each replaces many splits."""
    columns = list(filter(ensemble.factory.allows_arithmetic, ranked_columns))
    pairs = itertools.combinations(sorted(columns[:N_ARITHMETIC_COLUMNS]), 2)
    candidates = create_arithmetic_features(itertools.product(pairs, OPERATOR_SYMBOLS))
    return _select_features(ensemble, pilot, candidates, N_ARITHMETIC_FEATURES)


def select_oblique_features(
    ensemble: EnsembleTrainer, pilot: MemberResult, ranked_columns: list[int]
) -> DerivedFeatures:
    """Return the best of many random projections and arithmetic features."""
    candidates = create_oblique_features(ensemble.problem, N_OBLIQUE_CANDIDATES, ranked_columns)
    return _select_features(ensemble, pilot, candidates, N_SELECTED_OBLIQUE_FEATURES)


def _select_features(
    ensemble: EnsembleTrainer, pilot: MemberResult, candidates: DerivedFeatures, n_features: int
) -> DerivedFeatures:
    """Run another pilot with all `candidates`, and return the `n_features` with the highest gain."""
    if len(candidates) == 0 or ensemble.scheduler.is_stopped:
        return DerivedFeatures()
    factory = ensemble.factory
    max_rounds = min(pilot.n_rounds, SELECTION_MAX_ROUNDS)
    member = factory.create_member(PILOT_CONFIG, PILOT_LEARNING_RATE, max_rounds).with_arithmetic(candidates)
    (result,) = ensemble.cross_validate_members([member], n_folds=1)
    first_candidate = result.folds[0].features.table.n_columns - len(candidates)
    ranked = [
        candidates.transforms[feature - first_candidate]
        for feature in result.rank_features(factory.thread_pool)
        if feature >= first_candidate
    ]
    return DerivedFeatures(transforms=tuple(ranked[:n_features]))
