"""From the arguments of `fit` to a TrainingProblem: validation, class weights and binning."""

import reprlib
import secrets
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from boostcore.data.binning.bin_edges import MAX_UINT8_BINS
from boostcore.data.dataset import Dataset, bin_columns, create_binned_dataset, get_model_table
from boostcore.data.ingest.encoded_input import encode_input
from boostcore.data.ingest.group_labels import read_groups
from boostcore.data.ingest.schema_extension import extend_schema
from boostcore.data.ingest.schema_reader import as_table, infer_schema
from boostcore.data.ingest.sources import create_input_adapter
from boostcore.data.schema import Schema, normalize_column_names
from boostcore.data.string_format import create_string_options
from boostcore.data.table import Table
from boostcore.data.table_views import take_rows
from boostcore.data.target import Target
from boostcore.objectives.registry import get_loss_class
from boostcore.parameters.validators import POSITIVE
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.exact_sum import compute_exact_mean, compute_exact_sums
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.backends import get_backend
from boostcore.training.class_order import resolve_class_order
from boostcore.training.constraints import (
    convert_to_ordinal,
    is_additive,
    parse_interaction_constraints,
    parse_monotone_constraints,
)
from boostcore.training.eval_set_check import check_eval_set_scale
from boostcore.training.fit_inputs import FitInputs, check_target_names
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import EvaluationSet, TrainingProblem


def read_problem(
    params: ResolvedParams,
    inputs: FitInputs,
    eval_sets: Sequence[FitInputs],
    thread_pool: ThreadPool,
    collective: Collective = SINGLE_PROCESS,
) -> TrainingProblem:
    """Validate this worker's inputs, drop the rows of weight 0 and bin the others."""
    if params.device != "cpu" and collective.world_size > 1:
        raise ValueError('device="cuda" cannot be combined with several workers.')
    if params.task_family != "ranking" and any(rows.qid is not None for rows in (inputs, *eval_sets)):
        raise ValueError("qid has no effect except in BoostRanker. To keep rows together, use groups.")
    X = inputs.X if isinstance(inputs.X, Table) else encode_input(inputs.X)
    n_rows = X.n_rows
    initial_model = params.initial_model
    if initial_model is None:
        target, task, classes, rows = inputs.read_target(params.task_family, None, n_rows, collective)
    else:
        target, task, classes, rows = inputs.read_target(
            initial_model.task, initial_model.classes, n_rows, collective
        )
        if initial_model.needs_offset and target.offset is None:
            raise ValueError("warm_start needs an offset, since the model was fitted with one.")
    weighted_target = _apply_class_weights(target, classes, params.class_weight, collective)
    options = params.objective_options
    if classes is not None and "class_order" in get_loss_class(params.objective).options:
        order = resolve_class_order(
            options.get("class_order"), inputs.fill_from_dataset().y, classes, collective
        )
        options = {**options, "class_order": order}
    data = _create_dataset(X, rows, params, thread_pool, collective)
    problem = TrainingProblem(
        data=data,
        target=weighted_target,
        task=task,
        classes=classes,
        objective=params.objective,
        options=options,
        sample_weight=target.weight,
        groups=None
        if inputs.groups is None
        else read_groups(inputs.groups, n_rows, "groups", rows, collective),
        monotone=parse_monotone_constraints(params.monotone_constraints, data.schema),
        interactions=parse_interaction_constraints(params, data.schema),
        additive_pairs=() if is_additive(params) else None,
        input_mask=None if rows is None else np.bincount(rows, minlength=n_rows) > 0,
        collective=collective,
    )
    if target.y.ndim == 2:
        for eval_inputs in eval_sets:
            check_target_names(eval_inputs.y, inputs.y)
    evaluation_sets = tuple(
        _read_evaluation_set(f"validation_{index}", eval_inputs.fill_from_dataset(), problem)
        for index, eval_inputs in enumerate(eval_sets)
    )
    return replace(problem, evaluation_sets=evaluation_sets, seed=collective.allgather(draw_seed(params))[0])


def _apply_class_weights(
    target: Target, classes: np.ndarray | None, class_weight: Any, collective: Collective
) -> Target:
    """Return the target with each row's weight multiplied by its class weight, normalized to mean 1."""
    if class_weight is None:
        return target
    if classes is None:
        raise ValueError("class_weight cannot be used with several labels a row; use sample_weight.")
    codes = target.y.astype(np.intp)
    weight = np.ones(len(target)) if target.weight is None else target.weight
    if isinstance(class_weight, str):
        factors = 1 / np.maximum(compute_exact_sums(weight, codes, len(classes), collective), 1e-300)
    else:
        labels = classes.tolist()
        for label, factor in class_weight.items():
            if label not in labels and not set(labels) <= set(class_weight):
                raise ValueError(f"class_weight names {label!r}, which is not among the classes {labels}.")
            if not POSITIVE.is_valid(factor):
                raise ValueError(f"class_weight of {label!r} must be {POSITIVE.description}; got {factor!r}.")
        factors = np.array([class_weight.get(label, 1.0) for label in labels])
    weight = weight * factors[codes]
    return replace(target, weight=weight / compute_exact_mean(weight, None, collective))


def _create_dataset(
    X: Any, rows: np.ndarray | None, params: ResolvedParams, thread_pool: ThreadPool, collective: Collective
) -> Dataset:
    """Return the `rows` of X (all if None) as a Dataset. A warm start extends the fitted model's schema."""
    initial_model = params.initial_model
    if isinstance(X, Dataset):
        column_params = params.categorical_features, params.text_features, params.decimal, params.date_format
        if any(value is not None for value in column_params) or params.max_bin not in (None, X.max_bin):
            raise ValueError(
                "A Dataset is binned already: pass max_bin, categorical_features, text_features, decimal and "
                "date_format to it instead."
            )
        if not collective.get_row_offset_and_total(X.n_rows)[1]:
            raise ValueError("The Dataset has no rows.")
        get_model_table(X, X.schema if initial_model is None else initial_model.schema)
        return X if rows is None else X[rows]
    if initial_model is None:
        string_options = create_string_options(params.decimal, params.date_format)
        text_features = params.text_features
        if text_features is None and not params.allows_derived("text"):
            text_features = False
        schema = infer_schema(X, params.categorical_features, rows, collective, string_options, text_features)
        schema = convert_to_ordinal(params.monotone_constraints, schema, X, collective)
    else:
        _check_no_new_columns(X, initial_model.schema)
        schema = initial_model.schema.with_unseen_label_policy("missing")
        schema = extend_schema(schema, X, params.categorical_features, rows, collective)
    table = take_rows(as_table(X, schema), rows)
    max_bin = int(params.max_bin or MAX_UINT8_BINS)
    bin_table = get_backend(params.device).bin_for_training
    binned = bin_columns(
        table,
        schema,
        max_bin,
        thread_pool,
        collective,
        bin_table=bin_table,
        allows_statistics=params.allows_derived("statistics"),
    )
    return create_binned_dataset(schema, table, binned, max_bin)


def _check_no_new_columns(X: Any, schema: Schema) -> None:
    """Raise ValueError if X has columns that a warm start from `schema` would ignore."""
    adapter = create_input_adapter(X)
    if adapter.names is None or adapter.n_columns <= len(schema):
        return
    known_names = set(schema.names)
    names = normalize_column_names(adapter.names, schema.spaces_as_underscores)
    raise ValueError(
        f"warm_start cannot add columns: X has {adapter.n_columns}, but the fitted model has {len(schema)}, "
        f"without {reprlib.repr([name for name in names if name not in known_names])}. Drop the new columns, "
        "or fit with warm_start=False."
    )


def _read_evaluation_set(name: str, inputs: FitInputs, problem: TrainingProblem) -> EvaluationSet:
    training_offset = problem.target.offset
    if (inputs.offset is None) != (training_offset is None):
        raise ValueError(
            'An evaluation set needs an offset if, and only if, fit has one: (X, y, {"offset": ...}).'
        )
    table = get_model_table(inputs.X, problem.data.schema)
    target, _, _, rows = inputs.read_target(problem.task, problem.classes, table.n_rows, problem.collective)
    if target.offset is not None and training_offset is not None:
        actual, expected = target.offset.shape[1], training_offset.shape[1]
        if actual != expected:
            raise ValueError(
                f"An evaluation set's offset needs {expected} column(s), as in fit; got {actual}."
            )
    table = take_rows(table, rows)
    if problem.collective.world_size == 1:
        has_lost_names = not problem.data.schema.has_names and hasattr(type(inputs.X), "columns")
        check_eval_set_scale(name, table, problem.data, has_lost_names)
    return EvaluationSet(name, table, target)


def draw_seed(params: ResolvedParams) -> int:
    """Return the seed of the fit. A warm start reuses the model's: k rounds and then m must equal k + m."""
    if isinstance(params.random_state, Integral):
        return int(params.random_state)
    if params.initial_model is not None:
        fitted_seed = params.initial_model.resolved_params.get("random_state")
        if isinstance(fitted_seed, Integral):
            return int(fitted_seed)
    if params.random_state is None:
        return secrets.randbits(63)
    return int.from_bytes(params.random_state.bytes(7))
