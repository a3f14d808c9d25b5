"""Translation of the LightGBM parameters whose meaning is not that of one boostcore parameter."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.compat.lightgbm.dataset import Dataset
from boostcore.compat.lightgbm.tables import (
    CUSTOM,
    METRIC_ALIASES,
    METRICS,
    OBJECTIVE_ALIASES,
    OBJECTIVES,
    PARAMETERS,
)
from boostcore.compat.metrics import Metric
from boostcore.compat.parameters import create_column_sets, select_device, split_values
from boostcore.compat.session import SessionConfig

CATEGORY_SMOOTHING_FACTOR = 5.0  # boostcore's smoothing counts rows; this maps one default to the other
SEED_NAMES = ("seed", "bagging_seed", "feature_fraction_seed", "extra_seed", "drop_seed")


def get_objective_name(objective: Any) -> str:
    """Return the main name of the `objective` parameter, or raise ValueError if it is not supported."""
    name = CUSTOM if callable(objective) else str(objective).lower()
    name = OBJECTIVE_ALIASES.get(name, name)
    PARAMETERS.look_up_choice("objective", name, OBJECTIVES)
    return name


def parse_metrics(values: Mapping[str, Any]) -> list[Metric]:
    """Return the metrics of parsed parameters, without duplicates. A ranking metric has one per depth."""
    metrics = {}
    for alias in split_values(values["metric"] or ()) or [get_objective_name(values["objective"])]:
        name = METRIC_ALIASES.get(alias.lower(), alias.lower())
        if name not in METRICS and (objective := OBJECTIVES.get(OBJECTIVE_ALIASES.get(name, name))):
            name = objective.default_metric
        if name == CUSTOM:
            continue
        spec = PARAMETERS.look_up_choice("metric", name, METRICS)
        if spec.parameter == "eval_at":
            for depth in sorted(map(int, split_values(values["eval_at"]))):
                metrics[f"{name}@{depth}"] = Metric(f"{name}@{depth}", spec, depth)
        else:
            metrics[name] = Metric(name, spec, values.get(spec.parameter))
    return list(metrics.values())


def create_config(values: Mapping[str, Any], rows: Dataset) -> SessionConfig:
    """Translate parsed parameters for training on `rows`."""
    name = get_objective_name(values["objective"])
    objective = OBJECTIVES[name]
    n_classes = values["num_class"]
    if name != CUSTOM and name.startswith("multiclass") != (n_classes > 1):
        raise ValueError(
            f"num_class must be above 1 for, and only for, a multiclass objective; got {n_classes}."
        )
    hessian_factors = {
        "multiclass": n_classes / max(n_classes - 1, 1),
        "poisson": math.exp(values["poisson_max_delta_step"]),
    }
    categorical = rows.get_categorical_indices(values["categorical_feature"])
    constraints = values["interaction_constraints"]
    if isinstance(constraints, str):
        constraints = json.loads(f"[{constraints}]")
    return SessionConfig(
        settings={
            **PARAMETERS.translate_values(values),
            **_translate_sampling(values),
            "min_samples_leaf": max(1, values["min_data_in_leaf"]),
            "category_smoothing": CATEGORY_SMOOTHING_FACTOR * values["cat_smooth"],
            "category_lambda": values["cat_l2"] if categorical else 0.0,
            "device": select_device(values["device_type"]),
        },
        objective=objective,
        objective_argument=values.get(objective.parameter or ""),
        n_outputs=n_classes,
        hessian_factor=hessian_factors.get(name, 1.0),
        weight_factors=_compute_weight_factors(name, values, rows.label),
        categorical=categorical,
        monotone=None
        if values["monotone_constraints"] is None
        else list(map(int, split_values(values["monotone_constraints"]))) or None,
        interactions=create_column_sets(constraints, rows.get_feature_name()) if constraints else None,
        reads_unseen_nan_as_zero=not values["linear_tree"],
        n_jobs=values["num_threads"] or None,
        seed=hash(tuple(values[name] for name in SEED_NAMES)),
    )


def _translate_sampling(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of row sampling and DART."""
    schemes = {"gbdt": "plain", "gbrt": "plain", "goss": "plain", "dart": "dart"}
    settings: dict[str, Any] = {
        "boosting": PARAMETERS.look_up_choice("boosting", values["boosting"], schemes)
    }
    strategies = {"bagging": False, "goss": True}
    is_goss = PARAMETERS.look_up_choice("data_sample_strategy", values["data_sample_strategy"], strategies)
    if is_goss or values["boosting"] == "goss":
        fraction = values["top_rate"] + values["other_rate"]
        if not 0 < fraction <= 1:
            raise ValueError(f"top_rate + other_rate must be above 0 and at most 1; got {fraction}.")
        settings.update(sampling="goss" if fraction < 1 else "uniform", subsample=fraction)
    elif values["bagging_freq"] <= 0:
        settings["subsample"] = 1.0
    if settings["boosting"] == "dart":
        settings.update(
            drop_rate=values["drop_rate"],
            skip_drop=values["skip_drop"],
            max_dropped_rounds=values["max_drop"] if values["max_drop"] > 0 else math.inf,
            new_round_weight=values["learning_rate"] if values["xgboost_dart_mode"] else 1.0,
        )
    return settings


def _compute_weight_factors(objective: str, values: Mapping[str, Any], y: Any) -> np.ndarray | None:
    if y is None:
        return None
    if objective == "mape":
        return 1 / np.maximum(abs(y), 1)
    factor = values["scale_pos_weight"]
    if not values["is_unbalance"] and factor == 1:
        return None
    if objective == "multiclassova":
        name = "is_unbalance" if values["is_unbalance"] else "scale_pos_weight"
        raise PARAMETERS.create_unsupported_error(name, values[name], " Only objective='binary' supports it.")
    if objective != "binary":
        return None
    if not values["is_unbalance"]:
        return np.where(y > 0, factor, 1.0)
    if factor != 1:
        raise ValueError(f"is_unbalance cannot be combined with scale_pos_weight={factor}.")
    counts = np.bincount(y > 0, minlength=2)
    return (counts.max() / counts.clip(1))[(y > 0).astype(np.intp)]
