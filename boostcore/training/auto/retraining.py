"""Rebuilds the members that a fitted model records, for `retrain`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from boostcore.data.derived.features import DerivedFeatures
from boostcore.model.model import Model
from boostcore.parameters.declaration import AUTO
from boostcore.training.auto.member import EnsembleMember
from boostcore.training.auto.member_factory import MemberFactory
from boostcore.training.auto.portfolio import PILOT_CONFIG, PORTFOLIO
from boostcore.training.auto.search_space import SEARCH_CONFIGS
from boostcore.training.oblique_features import get_combinable_columns
from boostcore.training.params import DEFAULT_CHECKPOINT_INTERVAL
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import REPORTED_NAMES, restore_settings

# Settings that describe this fit's rows, validation or machine, and not the member.
CURRENT_SETTINGS = ("device", "time_ordered", "eval_metric", "early_stopping_rounds")


def get_retraining_parameters(fitted_model: Model) -> dict[str, Any]:
    """Return the estimator parameters that `retrain` replaces: those that refer to the previous fit."""
    parameters = {
        "n_estimators": AUTO,
        "cv": None,
        "warm_start": False,
        "checkpoint": None,
        "checkpoint_interval": DEFAULT_CHECKPOINT_INTERVAL,
    }
    if "members" in fitted_model.resolved_params:
        return parameters
    n_rounds = fitted_model.forest.n_rounds
    return {**parameters, "n_estimators": n_rounds, "early_stopping_rounds": None, "eval_metric": None}


def check_retraining_columns(fitted_model: Model, problem: TrainingProblem) -> None:
    """Raise ValueError unless the new rows have the columns of the fitted model, in any order."""
    expected, actual = set(fitted_model.schema.names), set(problem.data.schema.names)
    if actual != expected:
        raise ValueError(
            f"retrain needs the columns of the fitted model; X lacks {sorted(expected - actual)[:5]} "
            f"and has the additional columns {sorted(actual - expected)[:5]}."
        )


def restore_members(fitted_model: Model, factory: MemberFactory) -> tuple[list[EnsembleMember], list[float]]:
    """Return the members that have a weight, adapted to the factory's rows, and their weights."""
    transforms = _map_transforms(fitted_model, factory.problem)
    records = [record for record in fitted_model.resolved_params["members"] if record["weight"]]
    members = [_restore_member(record, transforms, factory) for record in records]
    return members, [record["weight"] for record in records]


def _restore_member(
    record: Mapping[str, Any], transforms: Mapping[str, Any], factory: MemberFactory
) -> EnsembleMember:
    """Combine the recorded settings with target statistics that suit the new rows' categories."""
    names = factory.problem.data.schema.names
    recorded_statistics = set(map(frozenset, record["target_statistics"]))

    def count_differing_statistics(member: EnsembleMember) -> int:
        source_tuples = member.feature_spec.statistics.source_tuples
        statistics = {frozenset(names[column] for column in sources) for sources in source_tuples}
        return len(statistics ^ recorded_statistics)

    # Configurations may share a name, and those that no list contains have no features of their own.
    configs = [config for config in (*PORTFOLIO, *SEARCH_CONFIGS) if config.name == record["name"]]
    configs = configs or [PILOT_CONFIG._replace(name=record["name"])]
    members = (factory.create_member(config, record["learning_rate"], 1) for config in configs)
    member = min(members, key=count_differing_statistics)
    recorded = {name: value for name, value in record.items() if name not in CURRENT_SETTINGS}
    settings = restore_settings(member.settings, recorded)
    for name, value in factory.params.explicit_settings.items():
        if name not in CURRENT_SETTINGS and getattr(settings, name) != value:
            raise ValueError(
                f"retrain reuses the fitted members' settings, but {REPORTED_NAMES.get(name, name)} was "
                f"changed from {getattr(settings, name)!r} to {value!r}. Call fit instead."
            )
    arithmetic = tuple(transforms[name] for name in record["arithmetic"] if name in transforms)
    feature_spec = replace(
        member.feature_spec, max_bin=record["max_bin"], arithmetic=DerivedFeatures(transforms=arithmetic)
    )
    return replace(member, settings=settings, feature_spec=feature_spec)


def _map_transforms(fitted_model: Model, problem: TrainingProblem) -> dict[str, Any]:
    """Return the model's functions of numeric columns by feature name, reading the columns of `problem`."""
    new_indices = {name: index for index, name in enumerate(problem.data.schema.names)}
    column_map = [new_indices[name] for name in fitted_model.schema.names]
    combinable_columns = set(get_combinable_columns(problem))
    transforms = {}
    for transform in fitted_model.derived.transforms:
        sources = tuple(column_map[source] for source in transform.sources)
        if combinable_columns.issuperset(sources):
            transforms[transform.get_feature_names(fitted_model.schema)[0]] = replace(
                transform, sources=sources
            )
    return transforms
