"""The members of an automatic fit whose model must be additive.

Every tree changes only one shape function, so these members need more rounds and larger steps than those of
portfolio.py. The rounds do not add to the size of the shape functions, which the bins bound.
"""

from dataclasses import replace

import numpy as np

from boostcore.model.model import Model
from boostcore.training.auto.ensemble_trainer import EnsembleTrainer
from boostcore.training.auto.portfolio import MemberConfig

PILOT_LEARNING_RATE = 0.4
TARGET_ROUNDS = 300  # also the maximum of the pilot
MAX_ROUNDS = 1200
LEARNING_RATE_RANGE = 0.05, 0.4
MAX_CV_LEARNING_RATE = 0.6
MAX_CV_RATE_MULTIPLIER = 2.0
MAX_ROWS_FOR_STUMPS = 500
REFIT_ROUNDS_MULTIPLIER = 1.3  # in addition to the ratio of the row counts

PILOT_CONFIG = MemberConfig("pilot", {"max_leaves": 4, "reg_lambda": 2}, uses_fine_bins=True)
# Random thresholds sum to smooth curves. The member with more leaves resolves finer details.
SHAPE_CONFIGS = (
    MemberConfig(
        "detailed_shapes",
        {"max_leaves": 8, "random_thresholds": True, "reg_lambda": 2},
        learning_rate_multiplier=1.5,
        uses_fine_bins=True,
    ),
    MemberConfig(
        "smooth_shapes",
        {"max_leaves": 3, "random_thresholds": True, "reg_lambda": 2},
        learning_rate_multiplier=3,
        uses_fine_bins=True,
    ),
)
# Stumps on sampled columns have a lower variance, which matters most on a small table.
STUMP_CONFIG = SHAPE_CONFIGS[1]._replace(
    settings={"max_leaves": 2, "random_thresholds": True, "colsample_bytree": 0.3, "reg_lambda": 2}
)
# Searched thresholds find jumps, and small regions of a pair, which random ones rarely meet.
STEP_CONFIG = MemberConfig("step_shapes", {"max_leaves": 4, "reg_lambda": 2})


def fit_additive_ensemble(ensemble: EnsembleTrainer) -> Model:
    """Set the learning rate by a pilot run, then cross-validate, weight and refit the additive members."""
    factory = ensemble.factory
    configs = [*SHAPE_CONFIGS, STEP_CONFIG._replace(uses_fine_bins=not ensemble.problem.additive_pairs)]
    if ensemble.problem.n_total_rows <= MAX_ROWS_FOR_STUMPS:
        configs[1] = STUMP_CONFIG
    configs = configs[:1] if factory.params.effort == "low" else configs
    pilot_member = factory.create_member(PILOT_CONFIG, PILOT_LEARNING_RATE, TARGET_ROUNDS)
    (pilot,) = ensemble.cross_validate_members([pilot_member], n_folds=1)
    learning_rate = np.clip(PILOT_LEARNING_RATE * pilot.n_rounds / TARGET_ROUNDS, *LEARNING_RATE_RANGE)
    members = [factory.create_member(config, float(learning_rate), MAX_ROUNDS) for config in configs]
    if ensemble.folds and "learning_rate" not in factory.params.explicit_settings:
        rates = np.array([member.settings.learning_rate for member in members])
        multipliers = np.clip(MAX_CV_LEARNING_RATE / rates, 1, MAX_CV_RATE_MULTIPLIER).tolist()
        members = [
            replace(member, cv_rate_multiplier=item)
            for member, item in zip(members, multipliers, strict=True)
        ]
    rounds_multiplier = min(REFIT_ROUNDS_MULTIPLIER * ensemble.compute_refit_row_ratio(), 2.0)
    return ensemble.build_ensemble(ensemble.cross_validate_members(members), pilot, rounds_multiplier)
