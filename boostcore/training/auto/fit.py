"""The automatic training procedure.

No single tree configuration is best on all tables, and a weighted ensemble of different ones is more accurate
than the best of them. So:

1. A pilot run, one fast boosting run, measures how much there is to learn. That sets the learning rate and
   the L2 penalty, and selects the members from portfolio.py and their derived features.
2. Each member is trained on the folds, with early stopping on their mean, unless it falls far behind the
   others. With effort="high", search.py first screens many more candidates on a few folds.
3. Greedy ensemble selection on the out-of-fold scores determines the members' weights.
4. The members with a weight are refitted on all rows, and pruned. That is more accurate than averaging the
   folds' models, and gives a fraction of the trees and one set of target statistics to predict with.
5. If the rows belong to repeated entities, entity_effects.py adds a shrunken residual for each.

Only the table's shape and the validation scores decide. An explicit parameter applies to every member.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.model.model import Model
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.additive import fit_additive_ensemble
from boostcore.training.auto.ensemble_trainer import EnsembleTrainer
from boostcore.training.auto.member import EnsembleMember, MemberResult
from boostcore.training.auto.member_factory import MemberFactory
from boostcore.training.auto.outliers import clip_target_outliers
from boostcore.training.auto.pilot import (
    choose_learning_rate,
    choose_reg_lambda_multiplier,
    choose_regime,
    compute_progress,
    is_memorization_useful,
    run_pilot,
    select_arithmetic_features,
    select_oblique_features,
)
from boostcore.training.auto.portfolio import (
    UNVALIDATED_CONFIG,
    MemberConfig,
    TableTraits,
    create_plan,
    select_portfolio,
)
from boostcore.training.auto.scheduler import TrainerScheduler
from boostcore.training.auto.search import search_members
from boostcore.training.auto.search_space import select_candidates
from boostcore.training.auto.validation import select_folds
from boostcore.training.callbacks import CallbackRunner
from boostcore.training.checkpoint import Checkpoint
from boostcore.training.features import count_categories
from boostcore.training.oblique_features import create_oblique_features
from boostcore.training.params import ResolvedParams
from boostcore.training.prepared_fold import PreparedFold

MAX_CV_RATE_MULTIPLIER = 2.5
MAX_SEARCH_CV_RATE_MULTIPLIER = 3.5
MAX_CV_LEARNING_RATE = 0.4
SEARCH_RATE_MULTIPLIER = 0.45
REFIT_ROUNDS_EXPONENT = 0.7  # the best number of rounds grows about as this power of the number of rows
ENSEMBLE_ROUNDS_MULTIPLIER = 1.2  # the members' overfitting partly cancels, so an ensemble gains from more
MAX_REFIT_ROUNDS_MULTIPLIER = 2.0


def fit_auto(
    params: ResolvedParams,
    rows: PreparedFold,
    thread_pool: ThreadPool,
    callbacks: CallbackRunner,
    checkpoint: Checkpoint,
) -> Model:
    """Run the procedure above on all rows of a problem, and return the merged ensemble."""
    problem = clip_target_outliers(rows.problem)
    factory = MemberFactory(params, problem, thread_pool)
    n_rows = problem.n_total_rows
    has_time_column = problem.structure.time_column is not None
    traits = TableTraits(max(count_categories(problem)), has_time_column, factory.loss.n_outputs, n_rows)
    plan = create_plan(n_rows, n_rows * factory.n_usable_columns, params.effort)
    scheduler = TrainerScheduler(params, problem, factory.loss.n_outputs, thread_pool, callbacks, checkpoint)
    folds = select_folds(params, problem, factory.loss, plan) if params.retrained_model is None else []
    ensemble = EnsembleTrainer(factory, rows.with_problem(problem), rows.problem, folds, scheduler)
    if params.retrained_model is not None:
        return ensemble.retrain_members(params.retrained_model)
    if not ensemble.can_validate:
        member = factory.create_member(UNVALIDATED_CONFIG, learning_rate=0.05, max_rounds=100)
        return ensemble.fit_without_validation(_add_oblique_features(member, factory, []))

    if problem.additive_pairs is not None:
        return fit_additive_ensemble(ensemble)

    regime = plan.regime
    learning_rate = plan.learning_rate
    reg_lambda_multiplier = rounds_multiplier = 1.0
    pilot = None
    if learning_rate is None:
        pilot = run_pilot(ensemble)
        learning_rate = choose_learning_rate(pilot)
        reg_lambda_multiplier = choose_reg_lambda_multiplier(factory, pilot)
        if plan.adapts_to_pilot:
            if ensemble.slack and not is_memorization_useful(ensemble, pilot):
                ensemble.slack = 0.0
            traits = traits._replace(
                pilot_progress=compute_progress(pilot), needs_memorization=ensemble.slack > 0
            )
            regime = choose_regime(traits.pilot_progress)
            has_text = any(column.has_text for column in problem.data.schema.columns)
            if has_text and regime == "complex" and not plan.searches:
                regime = "text"
            rounds_multiplier = 1.0 if regime == "noisy" else ENSEMBLE_ROUNDS_MULTIPLIER
    configs = (select_candidates if plan.searches else select_portfolio)(regime, traits)
    if plan.searches:
        learning_rate *= SEARCH_RATE_MULTIPLIER

    members = [
        factory.create_member(config, learning_rate, plan.max_rounds, reg_lambda_multiplier)
        for config in configs
    ]
    ranked_columns = [] if pilot is None else pilot.rank_features(thread_pool)
    if pilot is not None and plan.adapts_to_pilot:
        members = _add_selected_features(members, configs, ensemble, pilot, ranked_columns)
    members = [_add_oblique_features(member, factory, ranked_columns) for member in members]
    # Forward validation and the user's folds may leave out many rows, or the most recent ones.
    refit = plan.refit or params.cv is not None or problem.is_time_ordered
    if refit and folds and "learning_rate" not in params.explicit_settings:
        members = [_set_cv_rate_multiplier(member, plan.searches) for member in members]
    rounds_multiplier *= ensemble.compute_refit_row_ratio() ** REFIT_ROUNDS_EXPONENT
    refit_multiplier = min(rounds_multiplier, MAX_REFIT_ROUNDS_MULTIPLIER) if refit else None
    if not plan.searches:
        return ensemble.build_ensemble(ensemble.cross_validate_members(members), pilot, refit_multiplier)
    results, trials = search_members(ensemble, members)
    model = ensemble.build_ensemble(results, pilot, refit_multiplier)
    return replace(model, resolved_params={**model.resolved_params, "trials": trials})


def _add_selected_features(
    members: Sequence[EnsembleMember],
    configs: Sequence[MemberConfig],
    ensemble: EnsembleTrainer,
    pilot: MemberResult,
    ranked_columns: list[int],
) -> list[EnsembleMember]:
    """Give each member the kinds of feature that its configuration uses, as selected by further pilots."""
    arithmetic = select_arithmetic_features(ensemble, pilot, ranked_columns)
    oblique = no_features = DerivedFeatures()
    if ensemble.factory.allows_oblique and any(config.uses_selected_oblique for config in configs):
        oblique = select_oblique_features(ensemble, pilot, ranked_columns)
    return [
        member.with_arithmetic(arithmetic if config.uses_arithmetic else no_features).with_arithmetic(
            oblique if config.uses_selected_oblique else no_features
        )
        for member, config in zip(members, configs, strict=True)
    ]


def _add_oblique_features(
    member: EnsembleMember, factory: MemberFactory, ranked_columns: list[int]
) -> EnsembleMember:
    """Append the member's `oblique_features`. Members draw different ones, unless the user requested them."""
    is_shared = "oblique_features" in factory.params.explicit_settings
    seed = factory.problem.seed if is_shared else member.settings.random_state
    features = create_oblique_features(
        factory.problem, member.settings.oblique_features, ranked_columns, seed
    )
    return member.with_arithmetic(features)


def _set_cv_rate_multiplier(member: EnsembleMember, searches: bool) -> EnsembleMember:
    """Raise the rate on the folds: their trees are discarded, and larger steps are nearly as informative."""
    max_multiplier = MAX_SEARCH_CV_RATE_MULTIPLIER if searches else MAX_CV_RATE_MULTIPLIER
    multiplier = np.clip(MAX_CV_LEARNING_RATE / member.settings.learning_rate, 1, max_multiplier)
    return replace(member, cv_rate_multiplier=float(multiplier))
