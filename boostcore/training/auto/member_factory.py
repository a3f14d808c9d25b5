"""Adapts a portfolio configuration to the data and to the parameters that the user set."""

import math
from typing import Any

import numpy as np

from boostcore.data.binning.bin_edges import MAX_UINT8_BINS
from boostcore.objectives.base import Loss
from boostcore.objectives.base_score import broadcast_base_score
from boostcore.runtime.cached_property import unlocked_cached_property
from boostcore.runtime.exact_sum import compute_exact_mean
from boostcore.runtime.random import derive_key
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.member import EnsembleMember
from boostcore.training.auto.portfolio import MemberConfig
from boostcore.training.features import (
    FeatureSpec,
    StatisticsSpec,
    count_categories,
    get_high_cardinality_columns,
    select_category_pairs,
)
from boostcore.training.oblique_features import get_combinable_columns
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import TrainingSettings, resolve_default_settings

# A split scan costs as much for few rows as for many, and few rows cannot determine fine thresholds.
COARSE_MAX_BIN = 63
MAX_ROWS_FOR_COARSE_BINS = 10_000
BALANCED_HESSIAN = 0.25  # p(1 - p) for two classes of equal size
RARE_CLASS_HESSIAN = 0.05  # p(1 - p) for a class so rare that it may lie within one or two coarse bins
MIN_LEAF_ROWS = 2  # min_child_weight, in rows of mean hessian
CONVERGED_HESSIAN_RATIO = 0.1  # of the initial hessian: what remains once a row's class is nearly certain
MAX_SEPARATE_OUTPUTS = 8  # more outputs share one tree
SKETCH_SIZE = 3
CATEGORY_SMOOTHING = 300.0  # in rows; keeps rare categories away from the ends of the sorted order
MAX_HIGH_CARDINALITY_PAIRS = 10
MIN_SAMPLED_COLUMNS = 1.5  # the expected number that a split chooses from
DEFAULT_LEARNING_RATE = 0.1  # a lower explicit rate gets proportionally more rounds
MAX_ROUNDS = 20_000
MIN_BINS_FOR_ARITHMETIC = 10  # a column with fewer is a code or a flag, not a quantity

COLUMN_SAMPLING_PARAMETERS = {"colsample_bytree", "colsample_bylevel", "colsample_bynode"}
# If the user sets one parameter of a group, the others have the defaults of a fixed n_estimators.
COUPLED_PARAMETER_GROUPS = (
    {"subsample", "sampling"},
    COLUMN_SAMPLING_PARAMETERS,
    {"grow_policy", "max_depth", "max_leaves"},
)


def compute_mean_hessian(loss: Loss, scores: np.ndarray, thread_pool: ThreadPool) -> float:
    """Return the mean hessian over all workers' rows and outputs at `scores`, (n_outputs, n_rows)."""
    gradient_pairs = np.empty((*scores.shape, 2), np.float32)
    loss.compute_gradients(scores, gradient_pairs, thread_pool)
    return compute_exact_mean(gradient_pairs[..., 1].ravel(), None, loss.collective)


class MemberFactory:
    def __init__(self, params: ResolvedParams, problem: TrainingProblem, thread_pool: ThreadPool) -> None:
        self.params = params
        self.problem = problem
        self.thread_pool = thread_pool
        self.loss = problem.create_loss()
        self.n_usable_columns = max(1, int(np.count_nonzero(problem.data.binned.bin_edges.is_usable)))

    @unlocked_cached_property
    def initial_hessian(self) -> float:
        """The mean hessian at the base score. For some objectives it has the unit of y."""
        scores = broadcast_base_score(self.loss.compute_base_score(), self.loss.target)
        return compute_mean_hessian(self.loss, scores, self.thread_pool) or 1.0

    @property
    def effective_sample_ratio(self) -> float:
        """The information in one held-out row, which is small if one class is rare."""
        if not self.loss.link_traits.has_independent_logits:
            return 1.0
        return min(1.0, self.initial_hessian / BALANCED_HESSIAN)

    @unlocked_cached_property
    def allows_oblique(self) -> bool:
        """Whether the library may add oblique features that the user did not request."""
        return (
            self.params.allows_derived("arithmetic")
            and "oblique_features" not in self.params.explicit_settings
            and len(get_combinable_columns(self.problem)) >= 2
        )

    def create_member(
        self, config: MemberConfig, learning_rate: float, max_rounds: int, reg_lambda_multiplier: float = 1.0
    ) -> EnsembleMember:
        """Return the member for `config`, without arithmetic or oblique features."""
        settings = self._create_settings(config, learning_rate, max_rounds, reg_lambda_multiplier)
        statistics = self._create_statistics_spec(config)
        disabled_columns = {sources[0] for sources in statistics.source_tuples if len(sources) == 1}
        if self.problem.structure.is_identifier:
            disabled_columns.update(self.problem.structure.entity_columns)
        if config.ignores_time and self.problem.structure.time_column is not None:
            disabled_columns.add(self.problem.structure.time_column)
        feature_spec = FeatureSpec(
            max_bin=self.problem.data.max_bin if config.uses_fine_bins else self._coarse_max_bin,
            statistics=statistics,
            disabled_columns=frozenset(disabled_columns),
            device=settings.device,
        )
        return EnsembleMember(name=config.name, settings=settings, feature_spec=feature_spec)

    @unlocked_cached_property
    def _coarse_max_bin(self) -> int:
        data = self.problem.data
        uses_fine_bins = (
            self.params.max_bin is not None
            or data.max_bin != MAX_UINT8_BINS
            or self.problem.n_total_rows > MAX_ROWS_FOR_COARSE_BINS
            or data.binned.bin_edges.n_bins.max() <= COARSE_MAX_BIN + 1
            or (self.loss.link_traits.has_independent_logits and self.initial_hessian < RARE_CLASS_HESSIAN)
        )
        return data.max_bin if uses_fine_bins else COARSE_MAX_BIN

    def _create_settings(
        self, config: MemberConfig, learning_rate: float, max_rounds: int, reg_lambda_multiplier: float
    ) -> TrainingSettings:
        problem, explicit_settings = self.problem, self.params.explicit_settings
        explicit_rate = explicit_settings.get("learning_rate", DEFAULT_LEARNING_RATE)
        rounds_multiplier = max(1.0, DEFAULT_LEARNING_RATE / explicit_rate)
        is_unconstrained = problem.monotone is None
        allows_leaf_refit = is_unconstrained and not explicit_settings.get("path_smooth")
        has_many_outputs = problem.task == "multiclass" or self.loss.n_outputs > MAX_SEPARATE_OUTPUTS
        settings = {
            **config.settings,
            **self._scale_penalties(config.settings["reg_lambda"], reg_lambda_multiplier),
            "category_smoothing": CATEGORY_SMOOTHING,
            "learning_rate": round(learning_rate * config.learning_rate_multiplier, 4),
            "sketch_size": SKETCH_SIZE,
            "n_estimators": min(MAX_ROUNDS, math.ceil(max_rounds * rounds_multiplier)),
            "vector_leaves": allows_leaf_refit and has_many_outputs,
            # First-order members have different errors, most of all for a rare class. The bounds of a
            # monotone constraint come from the split search, so they need the true hessians.
            "first_order": config.prefers_first_order
            and self.loss.link_traits.has_logit_scores
            and allows_leaf_refit,
            "random_state": derive_key(problem.seed, config.name),
        }
        for name in settings.keys() & COLUMN_SAMPLING_PARAMETERS:
            settings[name] = min(1.0, max(settings[name], MIN_SAMPLED_COLUMNS / self.n_usable_columns))
        for group in COUPLED_PARAMETER_GROUPS:
            if group & explicit_settings.keys():
                settings = {name: value for name, value in settings.items() if name not in group}
        if "oblique_features" in settings and not self.allows_oblique:
            del settings["oblique_features"]
        if problem.task == "ranking":
            settings.pop("sampling", None)  # ranking samples complete queries
        return resolve_default_settings(
            {**settings, **explicit_settings, "time_ordered": problem.is_time_ordered}
        )

    def _scale_penalties(self, reg_lambda: float, multiplier: float) -> dict[str, Any]:
        """Return reg_lambda and min_child_weight. Unless scores are log odds, both count mean hessians."""
        typical_weight = self.problem.typical_sample_weight
        typical_hessian = self.initial_hessian * typical_weight
        has_natural_scale = self.loss.link_traits.has_logit_scores or self.problem.task == "ranking"
        if self.loss.link_traits.has_coupled_outputs:
            multiplier *= math.sqrt(2 / self.loss.n_outputs)  # the classes divide a row's hessian
        hessian_ratio = CONVERGED_HESSIAN_RATIO if has_natural_scale else 0.99
        return {
            "reg_lambda": reg_lambda
            * multiplier
            * (typical_weight if has_natural_scale else typical_hessian),
            "min_child_weight": MIN_LEAF_ROWS * typical_hessian * hessian_ratio,
        }

    def _create_statistics_spec(self, config: MemberConfig) -> StatisticsSpec:
        if config.n_category_pairs:
            columns = [index for index, count in enumerate(count_categories(self.problem)) if count > 2]
            n_pairs = config.n_category_pairs
        else:
            columns = get_high_cardinality_columns(self.problem)
            n_pairs = min(math.comb(len(columns), 2), MAX_HIGH_CARDINALITY_PAIRS)
        pairs = select_category_pairs(
            self.problem, self.params.explicit_settings.get("category_pairs", n_pairs)
        )
        return StatisticsSpec(
            source_tuples=(*((column,) for column in columns), *pairs),
            # A count includes later rows and the rest of a group, so it is larger than a new row's.
            include_counts=config.n_category_pairs > 0 and self.problem.structure.split == "shuffled",
            seed=self.problem.seed,
        )

    def allows_arithmetic(self, feature: int) -> bool:
        """Return whether a feature is a quantity with no constraint that a derived feature would bypass."""
        problem, data = self.problem, self.problem.data
        return (
            self.params.allows_derived("arithmetic")
            and feature < data.n_columns
            and data.schema.columns[feature].kind == "number"
            and data.binned.bin_edges.n_bins[feature] >= MIN_BINS_FOR_ARITHMETIC
            and (problem.monotone is None or not problem.monotone[feature])
            and problem.interactions is None
        )
