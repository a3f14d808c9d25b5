"""Translation of the XGBoost parameters whose meaning is not that of one boostcore parameter."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boostcore.compat.metrics import Metric
from boostcore.compat.objectives import ObjectiveSpec
from boostcore.compat.parameters import create_column_sets, select_device, split_values
from boostcore.compat.session import SessionConfig, apply_formula
from boostcore.compat.xgboost.dmatrix import DMatrix, create_default_names
from boostcore.compat.xgboost.tables import (
    CLASS_WEIGHTED_OBJECTIVES,
    METRICS,
    OBJECTIVE_ALIASES,
    OBJECTIVES,
    PARAMETERS,
    POISSON_MAX_DELTA_STEP,
)
from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.objectives.options import parse_quantile_levels

Params = Mapping[str, Any] | Iterable[tuple[str, Any]]


def collect_params(params: Params) -> dict[str, Any]:
    """Return a dict or a list of pairs under the main names. In a list, `eval_metric` may be repeated."""
    if isinstance(params, Mapping):
        return PARAMETERS.resolve_aliases(params)
    pairs = list(params)
    metrics = [metric for name, value in pairs if name == "eval_metric" for metric in split_values(value)]
    return PARAMETERS.resolve_aliases({**dict(pairs), "eval_metric": metrics or None})


def parse_values(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the value of every supported parameter, including the defaults that depend on the objective."""
    values = PARAMETERS.parse_values(params)
    if isinstance(values["objective"], str):
        values["objective"] = OBJECTIVE_ALIASES.get(values["objective"], values["objective"])
    if values["objective"] == "count:poisson" and "max_delta_step" not in params:
        values["max_delta_step"] = POISSON_MAX_DELTA_STEP
    if values["quantile_alpha"] is not None:
        values["quantile_alpha"] = parse_quantile_levels(
            np.array(split_values(values["quantile_alpha"]), float)
        )
    return values


def get_objective(values: Mapping[str, Any]) -> ObjectiveSpec:
    return PARAMETERS.look_up_choice("objective", values["objective"], OBJECTIVES)


def parse_metrics(values: Mapping[str, Any]) -> list[Metric]:
    """Return the metrics of parsed parameters. A name may end in "@" and the metric's argument."""
    names = split_values(values["eval_metric"])
    if not names and not values["disable_default_eval_metric"]:
        name = get_objective(values).default_metric
        names = [f"{name}@{values['tweedie_variance_power']:g}" if name == "tweedie-nloglik" else name]
    metrics = []
    for name in dict.fromkeys(names):
        base_name, _, argument = name.partition("@")
        spec = PARAMETERS.look_up_choice("eval_metric", name if name.endswith("-") else base_name, METRICS)
        metrics.append(Metric(name, spec, float(argument) if argument else values.get(spec.parameter)))
    return metrics


def create_config(values: Mapping[str, Any], rows: DMatrix) -> SessionConfig:
    """Translate parsed parameters for training on `rows`."""
    name, objective = values["objective"], get_objective(values)
    y = rows.label
    n_outputs = y.shape[1] if y is not None and y.ndim == 2 else values["num_target"]
    if objective.task == "multiclass" and values["num_class"] < 2:
        raise ValueError(f"objective={name!r} requires num_class of at least 2; got {values['num_class']}.")
    if objective.task == "binary" and y is not None and (y.ndim == 2 or ((y != 0) & (y != 1)).any()):
        objective = objective._replace(task="regression")  # whose log loss takes any labels from 0 to 1
    if objective.parameter == "quantile_alpha":
        if values["quantile_alpha"] is None:
            raise ValueError(f"objective={name!r} requires quantile_alpha.")
        n_outputs = len(values["quantile_alpha"])
    weight_factors = None
    if values["scale_pos_weight"] != 1 and name in CLASS_WEIGHTED_OBJECTIVES and y is not None:
        if y.ndim == 2:
            hint = " Only a label of one column supports it."
            raise PARAMETERS.create_unsupported_error("scale_pos_weight", values["scale_pos_weight"], hint)
        weight_factors = np.where(y == 1, values["scale_pos_weight"], 1.0)
    hessian_factor = 2.0 if objective.task in ("multiclass", "ranking") else 1.0
    names = rows.column_names or create_default_names(rows.n_columns)
    return SessionConfig(
        settings=_translate_settings(values),
        objective=objective,
        objective_argument=values.get(objective.parameter or ""),
        n_outputs=max(values["num_class"], n_outputs),
        hessian_factor=math.exp(values["max_delta_step"]) if name == "count:poisson" else hessian_factor,
        weight_factors=weight_factors,
        categorical=rows.get_categorical_indices(),
        monotone=_parse_monotone_constraints(values["monotone_constraints"], names),
        interactions=_parse_interaction_constraints(values["interaction_constraints"], names),
        n_jobs=values["nthread"] or None,
        seed=values["seed"],
    )


def estimate_formula_base_score(
    objective: str, config: SessionConfig, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return the quantiles of y, or else one Newton step: from the mean for absolute errors, or from 0."""
    if y is None:
        raise ValueError("The training set requires a label.")
    if objective == "reg:quantileerror":
        return np.quantile(y, config.objective_argument, weights=weights, method="inverted_cdf")
    start = np.zeros(config.n_outputs)
    if objective == "reg:absoluteerror":
        start += np.average(y, axis=0, weights=weights)
    gradients, hessians = apply_formula(config, y, weights, start[:, None].repeat(len(y), axis=1))
    return start - gradients.sum(axis=1) / hessians.sum(axis=1)


def _translate_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    def look_up(name: str, choices: Mapping[str, Any]) -> Any:
        return PARAMETERS.look_up_choice(name, values[name], choices)

    look_up("booster", dict.fromkeys(("gbtree", "dart")))
    look_up("tree_method", dict.fromkeys(("auto", "hist", "approx", "exact")))
    sampling = look_up("sampling_method", {"uniform": "uniform", "gradient_based": "mvs"})
    settings = {
        **PARAMETERS.translate_values(values),
        "sampling": sampling if values["subsample"] < 1 else "uniform",
        "vector_leaves": look_up("multi_strategy", {"one_output_per_tree": False, "multi_output_tree": True}),
        "category_smoothing": 0.0,
        "category_penalty": 0.0,
        "device": select_device(values["device"]),
    }
    if values["rate_drop"]:
        settings.update(
            boosting="dart",
            drop_rate=values["rate_drop"],
            skip_drop=values["skip_drop"],
            max_dropped_rounds=math.inf,
            new_round_weight=values["learning_rate"],
        )
    return settings


def _parse_monotone_constraints(constraints: Any, names: list[str]) -> list[int]:
    """Return one direction per column. XGBoost pads a shorter list with zeros."""
    if not isinstance(constraints, Mapping):
        directions = list(map(int, split_values(constraints)))
        return directions + [0] * (len(names) - len(directions))
    indices = resolve_column_indices(constraints, names, "monotone_constraints")
    by_index = dict(zip(indices, constraints.values(), strict=True))
    return [by_index.get(index, 0) for index in range(len(names))]


def _parse_interaction_constraints(constraints: Any, names: list[str]) -> np.ndarray | None:
    """Return the listed sets, and a set for each unlisted column, which interacts with no other."""
    if isinstance(constraints, str):
        constraints = json.loads(constraints or "[]")
    if not len(constraints):
        return None
    sets = create_column_sets(constraints, names)
    return np.vstack([sets, np.flatnonzero(~sets.any(axis=0))[:, None] == np.arange(len(names))])
