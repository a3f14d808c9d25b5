"""The parameters of a fit: resolved and cross-checked once, before any data is read."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

from boostcore.model.model import Model
from boostcore.objectives.registry import OPTIONS
from boostcore.parameters.declaration import AUTO, is_auto
from boostcore.parameters.serialization import from_json_value, to_json_value
from boostcore.training.settings import (
    PARAMETER_FIELDS,
    SETTING_NAMES,
    TrainingSettings,
    resolve_default_settings,
)

TaskFamily = Literal["classification", "single_label", "regression", "ranking", "survival"]

MAX_SYMMETRIC_DEPTH = 12  # all histograms of a level are in memory at once
DEFAULT_CHECKPOINT_INTERVAL = 30.0  # seconds


@dataclass(frozen=True, eq=False, kw_only=True)
class ResolvedParams:
    """Everything that `train` needs besides the data. Build it with `resolve_params`.

    The fields without a comment are the estimator parameters of the same name.
    """

    estimator_name: str  # the class that loads the model
    task_family: TaskFamily
    saved_parameters: Mapping[str, Any]  # the estimator's parameters, in JSON's types
    explicit_settings: Mapping[str, Any]  # the fields of TrainingSettings that are not left to the library
    objective: Any
    objective_options: Mapping[str, Any] = field(default_factory=dict)  # such as quantile and huber_delta
    initial_model: Model | None = None  # that a warm start continues
    retrained_model: Model | None = None  # whose configuration `retrain` reuses

    max_bin: int | None = None  # None if left to the library
    categorical_features: Any = None
    text_features: Any = None
    decimal: str | None = None
    date_format: Any = None
    derived_features: Any = AUTO
    handle_unknown: str = "missing"
    class_weight: Any = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    time_column: Any = AUTO
    cv: Any = None
    oob_score: Any = False
    effort: str = "normal"
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int | None = None
    callbacks: tuple[Callable[..., Any], ...] = ()
    time_limit: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_interval: float = DEFAULT_CHECKPOINT_INTERVAL

    @property
    def is_auto(self) -> bool:
        """Whether n_estimators is "auto"."""
        return "n_estimators" not in self.explicit_settings

    @property
    def chooses_folds(self) -> bool:
        """Whether the library assigns the rows to the folds of an automatic fit."""
        return self.cv is None or isinstance(self.cv, Integral)

    def allows_derived(self, kind: str) -> bool:
        """Return whether `derived_features` includes "arithmetic", "statistics", "calendar" or "text"."""
        return is_auto(self.derived_features) or (
            self.derived_features is not False and kind in self.derived_features
        )

    @property
    def boosting(self) -> str:
        return self.explicit_settings.get("boosting", "plain")

    @property
    def device(self) -> str:
        return self.explicit_settings.get("device", "cpu")

    @property
    def eval_metric(self) -> Any:
        return self.explicit_settings.get("eval_metric")


def resolve_params(
    values: Mapping[str, Any],
    *,
    estimator_name: str,
    task_family: TaskFamily,
    fixed_settings: Mapping[str, Any],
    fitted_model: Model | None = None,
) -> ResolvedParams:
    """Return an estimator's parameters as ResolvedParams, or raise ValueError if two of them conflict.

    Parameters
    ----------
    values : mapping
        The estimator's parameters, each already validated by itself.
    estimator_name : str
        The name of the estimator's class.
    task_family : str
        How y is read; see `read_task_target`.
    fixed_settings : mapping
        The fields of TrainingSettings that define the estimator's method, such as boosting="bagging".
    fitted_model : Model, optional
        The estimator's current model, which is continued if `warm_start` is set.
    """
    explicit_values = {name: value for name, value in values.items() if not is_auto(value)}
    explicit_values.pop("callbacks", None)
    explicit_values.setdefault("objective", "squared_error" if task_family == "regression" else "logloss")
    explicit_values = {PARAMETER_FIELDS.get(name, name): value for name, value in explicit_values.items()}
    settings = {name: value for name, value in explicit_values.items() if name in SETTING_NAMES}
    del settings["random_state"]  # TrainingProblem.seed is drawn from it
    params = ResolvedParams(
        estimator_name=estimator_name,
        task_family=task_family,
        saved_parameters={name: to_json_value(values[name]) for name in sorted(values)},
        explicit_settings={**settings, **fixed_settings},
        objective_options={name: values[name] for name in OPTIONS if name in values},
        initial_model=fitted_model if values["warm_start"] else None,
        callbacks=() if values.get("callbacks") is None else tuple(values["callbacks"]),
        **{name: explicit_values[name] for name in explicit_values.keys() & ResolvedParams.__annotations__},
    )
    check_settings(params)
    _check_mode(params, values["warm_start"])
    if params.initial_model is not None:
        _check_warm_start(params, params.initial_model)
    return params


def check_settings(params: ResolvedParams) -> None:
    """Raise ValueError if the hyperparameters conflict."""
    settings = resolve_default_settings(params.explicit_settings)
    if "drop_rate" in params.explicit_settings and settings.boosting != "dart":
        raise ValueError(f'drop_rate has no effect unless boosting="dart"; got {settings.boosting!r}.')
    if settings.sampling in ("goss", "mvs") and settings.subsample == 1:
        raise ValueError(f"sampling={settings.sampling!r} has no effect with subsample=1.")
    if settings.oblique_features and not params.allows_derived("arithmetic"):
        raise ValueError('oblique_features has no effect unless derived_features includes "arithmetic".')
    if settings.oblique_features and params.interaction_constraints is not None:
        raise ValueError("oblique_features cannot be combined with interaction_constraints.")
    if settings.device != "cpu" and settings.boosting == "ordered":
        raise ValueError(f'device="cuda" cannot be combined with boosting={settings.boosting!r}.')
    if settings.path_smooth:
        for name, is_set in (
            ("vector_leaves", settings.vector_leaves),
            ("first_order", settings.first_order),
            ("leaf_steps", settings.leaf_steps > 1),
            ('boosting="ordered"', settings.boosting == "ordered"),
        ):
            if is_set:
                raise ValueError(f"path_smooth cannot be combined with {name}, which recomputes leaf values.")
    _check_linear_leaves(params, settings)
    if not isinstance(settings.learning_rate, Real):
        _check_schedule(params, settings.learning_rate)
    depth_is_bounded = settings.max_depth is not None and settings.max_depth <= MAX_SYMMETRIC_DEPTH
    leaves_are_bounded = settings.max_leaves is not None and settings.max_leaves < 2 << MAX_SYMMETRIC_DEPTH
    if settings.grow_policy == "symmetric" and not (depth_is_bounded or leaves_are_bounded):
        raise ValueError(
            f'grow_policy="symmetric" needs a max_depth of at most {MAX_SYMMETRIC_DEPTH}; '
            f"got max_depth={settings.max_depth} and max_leaves={settings.max_leaves}."
        )


def _check_linear_leaves(params: ResolvedParams, settings: TrainingSettings) -> None:
    if not settings.linear_leaves:
        if "linear_lambda" in params.explicit_settings:
            raise ValueError("linear_lambda has no effect unless linear_leaves=True.")
        return
    for name, is_set in (
        ("monotone_constraints", params.monotone_constraints is not None),
        ("max_delta_step", settings.max_delta_step),
        ("path_smooth", settings.path_smooth),
        ('boosting="ordered"', settings.boosting == "ordered"),
        ('device="cuda"', settings.device != "cpu"),
    ):
        if is_set:
            raise ValueError(
                f"linear_leaves=True cannot be combined with {name}, which needs constant leaves."
            )


def _check_schedule(params: ResolvedParams, schedule: Any) -> None:
    """Raise ValueError unless the list or function `schedule` gives a learning rate for every round."""
    if params.is_auto:
        raise ValueError('A learning_rate schedule needs a number as n_estimators; got "auto".')
    n_rounds = params.explicit_settings["n_estimators"]
    if not callable(schedule) and len(schedule) < n_rounds:
        raise ValueError(
            f"learning_rate needs a rate for each of the {n_rounds} rounds; got {len(schedule)}."
        )


def _check_mode(params: ResolvedParams, warm_start: bool) -> None:
    """Raise ValueError for a parameter that does not apply to this n_estimators or checkpoint."""
    if params.is_auto and warm_start:
        raise ValueError('warm_start needs a number as n_estimators; got "auto".')
    if not params.is_auto and params.cv is not None:
        raise ValueError('cv has no effect unless n_estimators="auto".')
    if not params.is_auto and params.effort != "normal":
        raise ValueError('effort has no effect unless n_estimators="auto".')
    if params.checkpoint is not None and not isinstance(params.random_state, Integral):
        raise ValueError(
            "checkpoint needs an integer random_state, to draw the same samples again; "
            f"got {params.random_state!r}."
        )
    if params.checkpoint is None and params.checkpoint_interval != DEFAULT_CHECKPOINT_INTERVAL:
        raise ValueError(
            f"checkpoint_interval={params.checkpoint_interval} has no effect without checkpoint."
        )


def _check_warm_start(params: ResolvedParams, initial_model: Model) -> None:
    """Raise ValueError for a parameter that the trees of `initial_model` would contradict."""
    for name in (
        "monotone_constraints",
        "interaction_constraints",
        "categorical_features",
        "text_features",
        "decimal",
        "date_format",
    ):
        value = getattr(params, name)
        fitted_value = to_json_value(from_json_value(initial_model.parameters.get(name)))
        if value is not None and to_json_value(value) != fitted_value:
            raise ValueError(f"warm_start cannot change {name}: the fitted trees were grown without it.")
    if initial_model.task == "survival" and params.objective != initial_model.objective:
        raise ValueError(
            f"warm_start needs the fitted model's objective, {initial_model.objective!r}; "
            f"got {params.objective!r}."
        )


def check_fit_arguments(params: ResolvedParams, *, has_eval_set: bool, has_groups: bool) -> None:
    """Raise ValueError if a parameter or an argument of `fit` would have no effect."""
    if params.is_auto:
        if has_eval_set and params.cv is not None:
            raise ValueError("cv has no effect with an eval_set, which is used for validation instead.")
        if has_eval_set and has_groups:
            raise ValueError("groups has no effect with an eval_set, which is used for validation instead.")
        return
    if has_groups:
        raise ValueError('groups has no effect unless n_estimators="auto".')
    for name in ("early_stopping_rounds", "eval_metric"):
        if not has_eval_set and params.explicit_settings.get(name) is not None:
            raise ValueError(f"{name} has no effect with a fixed n_estimators and no eval_set.")
