"""Assembles a Model from the results of training."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.row_sample import RowSample, get_profile_sample_size
from boostcore.data.table_views import ArrayTable
from boostcore.diagnostics.autocorrelation import estimate_autocorrelation_times
from boostcore.diagnostics.holdout_summary import attach_holdout
from boostcore.diagnostics.profile_builder import build_profile
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.model.forest import Forest
from boostcore.model.history import History, Holdout
from boostcore.model.model import Model
from boostcore.objectives.base import Loss
from boostcore.parameters.serialization import to_json_value
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.constraints import is_pairwise
from boostcore.training.pair_selection import PAIRS_KEY
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import TrainingProblem
from boostcore.training.pruning import prune_model, remove_private_values
from boostcore.training.schemes.bagging import OUT_OF_BAG_KEY


def build_model(
    params: ResolvedParams,
    problem: TrainingProblem,
    thread_pool: ThreadPool,
    *,
    forest: Forest,
    derived: DerivedFeatures,
    loss: Loss,
    link: str,
    history: History,
    holdout: Holdout | None,
    resolved_params: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    profile_scores: np.ndarray | None = None,
    profile_forest: tuple[Forest, DerivedFeatures] | None = None,
) -> Model:
    """Return the pruned Model, adding the drift profile and, for survival, the baseline distribution.

    `profile_scores`, of shape (n_rows, n_outputs), are the typical raw scores that drift detection compares
    with. By default they are those of `profile_forest`, or else of `forest`, on sampled training rows.
    """
    data = problem.data
    if problem.task == "survival":
        table = derived.extend_table(data.table)
        scores = ForestPredictor(forest).predict_raw_scores(
            table, thread_pool.n_threads, problem.target.offset
        )
        arrays = {**arrays, **loss.compute_model_arrays(np.ascontiguousarray(scores.T))}
    sample_size = get_profile_sample_size(data.n_columns, data.is_sparse)
    row_sample = RowSample(data.table, sample_size, problem.collective)
    sample = row_sample.read()
    if profile_scores is None:
        typical_forest, typical_derived = profile_forest or (forest, derived)
        raw_values = {column: row_sample.read_raw(column) for column in data.schema.raw_columns}
        table = typical_derived.extend_table(ArrayTable(sample, raw_values))
        profile_scores = ForestPredictor(typical_forest).predict_raw_scores(table, thread_pool.n_threads)
    parameters = remove_private_values(params.saved_parameters)
    if params.random_state is not None:  # a generator cannot be saved, but the seed that it gave can
        parameters["random_state"] = problem.seed
    if is_pairwise(params):
        resolved_params = {**resolved_params, PAIRS_KEY: problem.additive_pairs}
    model = Model(
        schema=data.schema.with_unseen_label_policy(params.handle_unknown),
        derived=derived,
        forest=forest,
        task=problem.task,
        objective=loss.name,
        link=link,
        classes=problem.classes,
        needs_offset=problem.target.offset is not None,
        estimator=params.estimator_name,
        parameters=parameters,
        resolved_params=_to_json_tree(dict(resolved_params)),
        arrays={name: array for name, array in arrays.items() if name != OUT_OF_BAG_KEY},
        out_of_bag_scores=arrays.get(OUT_OF_BAG_KEY),
        history=history,
        profile=build_profile(
            data.schema,
            sample,
            profile_scores,
            problem.n_total_rows,
            estimate_autocorrelation_times(row_sample),
        ),
    )
    model = prune_model(model, problem)
    return model if holdout is None else attach_holdout(model, holdout)


def _to_json_tree(value: Any) -> Any:
    """Convert like `to_json_value`, but keep dicts, whose keys are all strings here, as dicts."""
    if isinstance(value, dict):
        return {name: _to_json_tree(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_tree(item) for item in value]
    return to_json_value(value)
