"""The hyperparameters of one boosting run, and their defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

from boostcore.parameters.validators import POSITIVE
from boostcore.tree.params import TreeParams

DEFAULT_SUBSAMPLE = {"goss": 0.3, "mvs": 0.2}
DEFAULT_LINEAR_LAMBDA = 50.0
UNREPORTED_FIELDS = (
    "monotone",
    "interactions",
    "max_step",
    "use_power_of_two_scale",
    "eval_metric",
    "category_lambda",
    "skip_drop",
    "max_dropped_rounds",
    "new_round_weight",
)
PARAMETER_FIELDS = {"extra_trees": "random_thresholds"}  # the parameters whose field has another name
REPORTED_NAMES = {  # keys of chosen_
    "resample_columns": "redraws_columns",
    "category_penalty": "level_cost",
    **{field_name: name for name, field_name in PARAMETER_FIELDS.items()},
}


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSettings(TreeParams):
    """Every hyperparameter of one boosting run, with no value left as "auto"."""

    n_estimators: int = 100
    learning_rate: Any = 0.1  # a number, or a schedule: see `get_learning_rate`
    boosting: str = "plain"  # a key of training.trainer.SCHEMES
    drop_rate: float = 0.1
    skip_drop: float = 0.5  # the probability that a DART round drops nothing
    max_dropped_rounds: float = 50  # in expectation; bounds the cost of a DART round
    new_round_weight: float | None = None  # relative to each round that DART drops; None is the learning rate
    sampling: str = "uniform"  # or "goss", "mvs" or "bootstrap"
    subsample: float = 1.0
    first_order: bool = False
    leaf_steps: int = 1
    vector_leaves: bool = False
    linear_leaves: bool = False
    linear_lambda: float = DEFAULT_LINEAR_LAMBDA
    sketch_size: int = 5  # the split search sees at most this many projections of a vector leaf's outputs
    category_pairs: int | None = None  # None pairs the high-cardinality columns
    oblique_features: int = 0
    time_ordered: bool = False
    eval_metric: Any = None
    early_stopping_rounds: int | None = None
    device: str = "cpu"
    random_state: int = 0

    def get_learning_rate(self, round_index: int) -> float:
        """Return the rate of a round, or raise ValueError if a schedule gives an invalid one."""
        if isinstance(self.learning_rate, Real):
            return float(self.learning_rate)
        schedule = self.learning_rate
        rate = schedule(round_index) if callable(schedule) else schedule[round_index]
        if not POSITIVE.is_valid(rate):
            raise ValueError(
                f"learning_rate must give {POSITIVE.description}; got {rate!r} for round {round_index}."
            )
        return float(rate)


SETTING_NAMES = frozenset(field.name for field in fields(TrainingSettings))


def resolve_default_settings(
    explicit_settings: Mapping[str, Any], typical_sample_weight: float = 1.0
) -> TrainingSettings:
    """Complete `explicit_settings` with the default hyperparameters of gradient boosting.

    The L2 penalties and `min_child_weight` scale with `typical_sample_weight`, so that they do not dominate
    the hessians of typical rows when a few rows have most of the weight.
    """
    defaults: dict[str, Any] = {
        "reg_lambda": typical_sample_weight,
        "linear_lambda": DEFAULT_LINEAR_LAMBDA * typical_sample_weight,
        "min_child_weight": typical_sample_weight,
        "subsample": DEFAULT_SUBSAMPLE.get(explicit_settings.get("sampling", ""), 1.0),
    }
    if explicit_settings.get("grow_policy", "lossguide") == "lossguide":
        defaults["max_leaves"] = None if explicit_settings.get("max_depth") else 31
    else:
        defaults["max_leaves"] = None
        defaults["max_depth"] = None if explicit_settings.get("max_leaves") else 6
    return TrainingSettings(**{**defaults, **explicit_settings})


def settings_to_dict(settings: TrainingSettings) -> dict[str, Any]:
    """Return the scalar settings under the keys that `chosen_` shows."""
    return {
        REPORTED_NAMES.get(field.name, field.name): getattr(settings, field.name)
        for field in fields(settings)
        if field.name not in UNREPORTED_FIELDS
    }


def restore_settings(settings: TrainingSettings, reported: Mapping[str, Any]) -> TrainingSettings:
    """Return `settings` with the values of `reported`, which is a result of `settings_to_dict`."""
    field_names = {key: name for name, key in REPORTED_NAMES.items()}
    values = {field_names.get(key, key): value for key, value in reported.items()}
    return replace(settings, **{name: values[name] for name in values.keys() & SETTING_NAMES})
