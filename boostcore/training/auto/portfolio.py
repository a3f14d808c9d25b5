"""The configurations that an automatic fit chooses its members from, and the plan for each table size."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

# Up to MAX_MEDIUM_ROWS the pilot run distinguishes "noisy", "medium" and "complex" tables. With text
# features a complex table is "text": its many rounds cost more, and the ridge scores already memorize.
# "quick" is for effort="low", at any size.
DataRegime = Literal["tiny", "noisy", "medium", "complex", "text", "large", "very_large", "quick"]

MIN_MEDIUM_ROWS = 400
MAX_MEDIUM_ROWS = 150_000
MAX_ENSEMBLE_ELEMENTS = 20_000_000  # rows times usable columns; a larger table gets a single member
MAX_OUTPUTS_FOR_LARGE_TREES = 32  # each leaf stores a value for each output
MAX_USED_FOLDS = 3
MIN_ROWS_FOR_ONE_FOLD = 10_000
MAX_MEMBER_ROUNDS = 500  # bounds the prediction time
MAX_SEARCH_ROUNDS = 1200  # bounds the size of the model
MAX_ROWS_FOR_REPEATED_FOLDS = 1500
MIN_SEARCH_HELD_OUT_ROWS = 10_000  # a search uses as many folds as it takes to hold out this many


class MemberConfig(NamedTuple):
    """One row of the portfolio. `MemberFactory` adapts it to the data and to the user's parameters."""

    name: str
    settings: Mapping[str, Any]  # fields of TrainingSettings
    regimes: tuple[DataRegime, ...] = ()  # in which it is a member
    min_categories: int = 0  # it is a member only if some column has at least this many
    min_pilot_progress: float = 0  # its regimes apply only from this value of TableTraits.pilot_progress
    max_outputs: float = math.inf  # it is a member only if the raw scores have at most this many outputs
    learning_rate_multiplier: float = 1.0  # weaker trees need larger steps
    n_category_pairs: int = 0  # if positive, these and all categorical columns get statistics and counts
    uses_fine_bins: bool = False
    prefers_first_order: bool = False  # in classification, whether splits ignore the hessians
    uses_arithmetic: bool = False
    uses_selected_oblique: bool = False  # whether it gets the oblique features that a pilot run selects
    memorizes: bool = False  # if so, it is a member in any regime if the table needs memorization
    ignores_time: bool = False  # if so, it is a member only if there is a time column, and never splits on it


# Minimal-variance sampling decorrelates trees as uniform sampling does, but retains rare, informative rows.
MVS_SETTINGS = {"sampling": "mvs", "subsample": 0.5}
SYMMETRIC: dict[str, Any] = {"grow_policy": "symmetric"}
RANDOM: dict[str, Any] = {"random_thresholds": True}
RANDOM_OBLIQUE: dict[str, Any] = {"oblique_features": 20, **RANDOM}

PORTFOLIO = (
    # For large tables: more leaves, no depth limit, and target statistics instead of arithmetic features.
    MemberConfig(
        "deep",
        {"max_leaves": 40, "colsample_bynode": 0.35, "reg_lambda": 20, **MVS_SETTINGS},
        regimes=("large", "very_large"),
        n_category_pairs=6,
    ),
    # Finds interactions. A strong L2 penalty and column sampling keep its many leaves from overfitting.
    MemberConfig(
        "deep",
        {"max_leaves": 20, "max_depth": 6, "colsample_bytree": 0.6, "colsample_bynode": 0.5, "reg_lambda": 6},
        regimes=("medium",),
        learning_rate_multiplier=1.2,
        prefers_first_order=True,
        uses_arithmetic=True,
    ),
    # One split for a whole level is a strong regularizer. On most tables this is the best single member.
    MemberConfig(
        "symmetric",
        {"max_depth": 5, "colsample_bylevel": 0.4, "reg_lambda": 3, **SYMMETRIC},
        regimes=("noisy", "medium", "text"),
        learning_rate_multiplier=1.5,
        uses_arithmetic=True,
    ),
    MemberConfig(
        "symmetric",
        {"max_depth": 5, "colsample_bylevel": 0.4, "reg_lambda": 3, **SYMMETRIC},
        regimes=("complex",),
        learning_rate_multiplier=1.5,
        uses_arithmetic=True,
        uses_selected_oblique=True,
    ),
    # Random thresholds sum to smooth functions, with errors unlike those of searched thresholds.
    MemberConfig(
        "random",
        {"max_depth": 6, "reg_lambda": 3, **SYMMETRIC, **RANDOM},
        regimes=("tiny", "medium", "complex", "text"),
        learning_rate_multiplier=1.6,
    ),
    # Nearly additive. It uses all bins, so that it can isolate special values.
    MemberConfig(
        "shallow",
        {"max_depth": 4, "colsample_bylevel": 0.5, "reg_lambda": 2, **SYMMETRIC},
        regimes=("tiny", "medium", "complex", "large"),
        learning_rate_multiplier=2,
        uses_fine_bins=True,
    ),
    # Random thresholds on random oblique features give functions that are smooth in every direction.
    MemberConfig(
        "smooth",
        {"max_leaves": 32, "colsample_bynode": 0.4, "reg_lambda": 3, **RANDOM_OBLIQUE},
        regimes=("tiny", "noisy", "medium", "complex"),
        learning_rate_multiplier=1.3,
        uses_arithmetic=True,
    ),
    MemberConfig(
        "oblique",
        {"max_depth": 6, "colsample_bylevel": 0.4, "reg_lambda": 3, **SYMMETRIC, **RANDOM_OBLIQUE},
        regimes=("noisy",),
        learning_rate_multiplier=1.7,
        uses_arithmetic=True,
    ),
    MemberConfig(
        "shallow_oblique",
        {"max_depth": 3, "colsample_bylevel": 0.4, "reg_lambda": 3, **SYMMETRIC, **RANDOM_OBLIQUE},
        regimes=("tiny", "medium"),
        learning_rate_multiplier=2.5,
        uses_arithmetic=True,
    ),
    # Few columns for each split, and strong penalties: close to a random forest.
    MemberConfig(
        "decorrelated",
        {
            "max_leaves": 48,
            "colsample_bynode": 0.15,
            "subsample": 0.6,
            "min_samples_leaf": 8,
            "reg_lambda": 10,
            **RANDOM,
        },
        regimes=("medium", "text"),
        max_outputs=MAX_OUTPUTS_FOR_LARGE_TREES,
        learning_rate_multiplier=1.2,
        prefers_first_order=True,
        uses_arithmetic=True,
    ),
    # Large trees resemble nearest neighbors, which suits tables with little noise or with similar rows.
    MemberConfig(
        "large",
        {
            "max_leaves": 128,
            "colsample_bynode": 0.3,
            "subsample": 0.8,
            "min_samples_leaf": 3,
            "reg_lambda": 1,
        },
        regimes=("medium", "complex"),
        min_pilot_progress=12,
        max_outputs=MAX_OUTPUTS_FOR_LARGE_TREES,
        learning_rate_multiplier=0.8,
        uses_arithmetic=True,
        memorizes=True,
    ),
    MemberConfig(
        "large_oblique",
        {"max_leaves": 128, "colsample_bynode": 0.4, "reg_lambda": 1, **RANDOM_OBLIQUE},
        regimes=("complex",),
        max_outputs=MAX_OUTPUTS_FOR_LARGE_TREES,
        uses_arithmetic=True,
        memorizes=True,
    ),
    # The closest that trees come to a linear model, which is a strong baseline on noisy data.
    MemberConfig(
        "additive",
        {"max_depth": 2, "reg_lambda": 1, **SYMMETRIC, **RANDOM},
        regimes=("noisy",),
        learning_rate_multiplier=3.2,
        uses_fine_bins=True,
    ),
    # A split on the time itself carries the latest fluctuation into the whole future. These have none.
    MemberConfig(
        "stationary",
        {"max_depth": 6, "colsample_bylevel": 0.6, "reg_lambda": 3, **SYMMETRIC},
        regimes=("noisy", "medium", "complex", "large", "text"),
        learning_rate_multiplier=1.5,
        ignores_time=True,
    ),
    MemberConfig(
        "stationary_deep",
        {"max_leaves": 31, "colsample_bynode": 0.6, "min_samples_leaf": 10, "reg_lambda": 6},
        regimes=("noisy", "medium", "complex", "text"),
        learning_rate_multiplier=1.2,
        ignores_time=True,
    ),
    # The most expensive member. With few categories, native splits do as well as its target statistics.
    MemberConfig(
        "statistics",
        {"max_depth": 6, "colsample_bylevel": 0.5, "reg_lambda": 8, **SYMMETRIC, **MVS_SETTINGS},
        regimes=("noisy", "medium", "complex", "text"),
        min_categories=13,
        learning_rate_multiplier=1.25,
        n_category_pairs=16,
    ),
)

PILOT_CONFIG = MemberConfig("pilot", {"max_leaves": 24, "colsample_bynode": 0.35, "reg_lambda": 5})
UNVALIDATED_CONFIG = next(config for config in PORTFOLIO if config.name == "shallow")


class TableTraits(NamedTuple):
    """What the conditions of the portfolio refer to, apart from the regime."""

    max_categories: int = 0  # of any column
    has_time_column: bool = False
    n_outputs: int = 1
    n_rows: int = 0
    pilot_progress: float = 0  # the pilot run's learning rate times its best round
    needs_memorization: bool = False  # whether entities may recur at prediction, and gain from overfitting


def select_portfolio(
    regime: DataRegime, traits: TableTraits, configs: Sequence[MemberConfig] = PORTFOLIO
) -> tuple[MemberConfig, ...]:
    """Return the configurations whose conditions a table meets."""
    if regime == "quick":
        # No other member averages out this one's errors, so its tree size must match the number of rows.
        max_leaves = int(np.clip(math.sqrt(traits.n_rows) / 3.5, 10, 31))
        return (MemberConfig("quick", {"max_leaves": max_leaves, "colsample_bynode": 0.4, "reg_lambda": 2}),)
    return tuple(
        config
        for config in configs
        if (
            (regime in config.regimes and traits.pilot_progress >= config.min_pilot_progress)
            or (config.memorizes and traits.needs_memorization and regime != "text")
        )
        and traits.max_categories >= config.min_categories
        and traits.n_outputs <= config.max_outputs
        and (traits.has_time_column or not config.ignores_time)
    )


class Plan(NamedTuple):
    """What the table's shape determines, before any training."""

    regime: DataRegime  # unless the pilot run changes it
    n_folds: int  # that the rows are divided into
    n_used_folds: int  # a few thousand held-out rows suffice; above `n_folds`, the rows are divided again
    learning_rate: float | None = None  # None if a pilot run sets it
    max_rounds: int = MAX_MEMBER_ROUNDS
    refit: bool = True  # whether the members are trained again on all rows
    searches: bool = False  # whether search.py selects the members from many more candidates

    @property
    def adapts_to_pilot(self) -> bool:
        """Whether the pilot run also selects the regime and the derived features."""
        return self.regime == "medium"


def create_plan(n_rows: int, n_elements: int, effort: str) -> Plan:
    """Return the plan for a table. Small tables get more folds, and large ones fewer members."""
    is_large = n_rows > MAX_MEDIUM_ROWS  # a refit would then add too few rows to matter
    n_folds = max(10, n_rows // 50_000) if is_large else 5
    if effort == "low":
        n_used_folds = 2 if n_rows < 2000 else 1
        return Plan("quick", n_folds, n_used_folds, learning_rate=0.12, max_rounds=250, refit=not is_large)
    regime: DataRegime = "large" if is_large else "medium"
    if n_elements > MAX_ENSEMBLE_ELEMENTS:
        regime = "very_large"
    if effort == "high":
        n_used_folds = min(n_folds, math.ceil(MIN_SEARCH_HELD_OUT_ROWS * n_folds / n_rows))
        if n_rows <= MAX_ROWS_FOR_REPEATED_FOLDS:
            n_used_folds = 2 * n_folds
        return Plan(regime, n_folds, n_used_folds, max_rounds=MAX_SEARCH_ROUNDS, searches=True)
    if n_rows < MIN_MEDIUM_ROWS:  # too few rows to select among many members
        return Plan("tiny", 4, 4, learning_rate=0.08, max_rounds=200)
    if regime != "medium":
        return Plan(regime, n_folds, 1, refit=not is_large)
    return Plan(regime, n_folds, min(MAX_USED_FOLDS, math.ceil(MIN_ROWS_FOR_ONE_FOLD / n_rows)))
