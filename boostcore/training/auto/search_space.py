"""The configurations that effort="high" tries in addition to the portfolio."""

from typing import Any

from boostcore.training.auto.portfolio import (
    MAX_OUTPUTS_FOR_LARGE_TREES,
    MVS_SETTINGS,
    PORTFOLIO,
    RANDOM,
    RANDOM_OBLIQUE,
    SYMMETRIC,
    DataRegime,
    MemberConfig,
    TableTraits,
    select_portfolio,
)

WIDE_OBLIQUE: dict[str, Any] = {"oblique_features": 56, "colsample_bytree": 0.3, **RANDOM}
SMALL_REGIMES: tuple[DataRegime, ...] = ("noisy", "medium", "complex")


def _reuse_config(name: str, *regimes: DataRegime) -> MemberConfig:
    """Return a configuration of the portfolio, as a candidate in other regimes."""
    return next(config for config in PORTFOLIO if config.name == name)._replace(
        regimes=regimes, min_pilot_progress=0
    )


def _create_config(
    name: str, regimes: tuple[DataRegime, ...], learning_rate_multiplier: float, **settings: Any
) -> MemberConfig:
    config = MemberConfig(
        name, settings, regimes, learning_rate_multiplier=learning_rate_multiplier, uses_arithmetic=True
    )
    is_large = settings.get("max_leaves", 0) > 64 or settings.get("max_depth", 0) > 6
    return config._replace(max_outputs=MAX_OUTPUTS_FOR_LARGE_TREES) if is_large else config


# In descending order of their usual benefit, since a time limit may exclude the last ones.
SEARCH_CONFIGS = (
    _create_config(
        "wide_symmetric", SMALL_REGIMES, 1.6, max_depth=6, reg_lambda=3, **SYMMETRIC, **WIDE_OBLIQUE
    ),
    _create_config("wide", SMALL_REGIMES, 1.2, max_leaves=32, reg_lambda=3, **WIDE_OBLIQUE),
    _create_config(
        "very_large",
        ("complex", "large", "very_large"),
        0.8,
        max_leaves=320,
        colsample_bynode=0.5,
        reg_lambda=0.5,
        **RANDOM,
    ),
    _reuse_config("large", "medium", "large", "very_large"),
    _reuse_config("oblique", "medium", "complex")._replace(uses_selected_oblique=True),
    _reuse_config("shallow_oblique", "noisy"),
    _reuse_config("decorrelated", "noisy"),
    _reuse_config("symmetric", "large", "very_large"),
    _create_config(
        "decorrelated_oblique",
        ("noisy", "medium"),
        1.5,
        max_leaves=40,
        colsample_bynode=0.15,
        subsample=0.7,
        min_samples_leaf=6,
        reg_lambda=10,
        **RANDOM_OBLIQUE,
    ),
    _create_config(
        "symmetric_deep",
        ("complex", "large", "very_large"),
        1.2,
        max_depth=8,
        colsample_bylevel=0.4,
        reg_lambda=5,
        **SYMMETRIC,
        **MVS_SETTINGS,
    ),
    _create_config(
        "small", SMALL_REGIMES, 1.8, max_leaves=6, colsample_bytree=0.4, subsample=0.7, reg_lambda=10
    )._replace(uses_fine_bins=True, uses_arithmetic=False),
)


def select_candidates(regime: DataRegime, traits: TableTraits) -> tuple[MemberConfig, ...]:
    """Return the members of a default fit, followed by the other configurations that suit the table."""
    candidates = {config.name: config for config in select_portfolio(regime, traits)}
    for config in select_portfolio(regime, traits, SEARCH_CONFIGS):
        candidates.setdefault(config.name, config)
    return tuple(candidates.values())
