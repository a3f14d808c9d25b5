"""Removes the labels, statistics and parameters that predictions do not need: they can be private."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.derived.lookups import CategoryLookup
from boostcore.data.derived.target_statistics import MAX_ALWAYS_NATIVE_CATEGORIES
from boostcore.data.recoding import create_code_maps
from boostcore.data.table import to_dense
from boostcore.diagnostics.profile_builder import recode_profile
from boostcore.model.forest import LEAF, NUMERIC
from boostcore.model.model import Model
from boostcore.model.recoding import (
    get_key_codes,
    recode_derived,
    recode_forest,
    remove_unused_derived,
)
from boostcore.parameters.serialization import to_json_value
from boostcore.training.params import DEFAULT_CHECKPOINT_INTERVAL
from boostcore.training.problem import TrainingProblem


def prune_model(model: Model, problem: TrainingProblem) -> Model:
    """Return `model`, which has the schema of `problem`, with only what its trees use.

    A column of many labels also loses those of a single row, which then predict like unseen labels.
    With handle_unknown="error" all labels are kept, to tell them from unseen ones.
    All workers must make this call.
    """
    forest, derived = remove_unused_derived(model.forest, model.derived)
    model = replace(model, forest=forest, derived=derived)
    masks = {} if model.schema.rejects_unseen_labels else _mark_required_labels(model, problem)
    masks = {column: mask for column, mask in masks.items() if not mask.all()}
    if not masks:
        return model
    columns = list(model.schema.columns)
    for index, mask in masks.items():
        columns[index] = columns[index].select_labels(mask)
    schema = replace(model.schema, columns=tuple(columns))
    profile = model.profile
    if profile is not None:
        profile = recode_profile(profile, model.schema, create_code_maps(model.schema, schema))
    return replace(
        model,
        schema=schema,
        forest=recode_forest(forest, model.schema, schema),
        derived=recode_derived(derived, model.schema, schema),
        profile=profile,
    )


def remove_private_values(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return estimator parameters without the local paths and row indices, which no prediction needs."""
    values = dict(parameters)
    if values.get("checkpoint") is not None:
        values.update(checkpoint=None, checkpoint_interval=DEFAULT_CHECKPOINT_INTERVAL)
    if isinstance(values.get("cv"), Collection) and not isinstance(values["cv"], str):
        values["cv"] = "<row indices, not saved>"
    elif hasattr(values.get("cv"), "test_fold"):  # scikit-learn's PredefinedSplit has the fold of each row
        values["cv"] = to_json_value(values["cv"])
    return values


def _mark_single_row_labels(problem: TrainingProblem, column: int) -> np.ndarray:
    """Return a mask of the labels of exactly one row of all workers. A column of few labels has none."""
    n_labels = problem.data.schema.columns[column].n_categories
    if n_labels <= MAX_ALWAYS_NATIVE_CATEGORIES:
        return np.zeros(n_labels, bool)
    table = problem.data.table
    counts = np.zeros(n_labels, np.int64)
    block_size = table.get_block_size()
    for start in range(0, table.n_rows, block_size):
        block = table.read(slice(start, min(start + block_size, table.n_rows)), slice(column, column + 1))
        codes = to_dense(block)
        counts += np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_labels)
        if counts.min() > 1:
            break
    return problem.collective.allreduce(counts) == 1


def _mark_required_labels(model: Model, problem: TrainingProblem) -> dict[int, np.ndarray]:
    """Return a mask of the labels to keep, by the index of each categorical column."""
    masks = {
        index: np.zeros(column.n_categories, bool)
        for index, column in model.schema.encoded_columns.items()
        if column.kind == "category"
    }
    if not masks:
        return masks
    forest = model.forest
    is_categorical = forest.category_set != NUMERIC
    native_columns = np.unique(forest.feature[is_categorical])
    if len(native_columns) and not len(model.derived):
        # XGBoost rejects unknown labels even in unused columns, so its export needs these too.
        bin_edges = problem.data.binned.bin_edges
        native_columns = np.union1d(
            native_columns, np.flatnonzero(bin_edges.is_categorical & bin_edges.is_usable)
        )
    for column in native_columns.tolist():
        masks[column] = ~_mark_single_row_labels(problem, column)
    # The columns whose codes are used as numbers, so that they must not change.
    ordinal_columns = set(np.unique(forest.feature[~is_categorical & (forest.feature != LEAF)]).tolist())
    for transform in model.derived.transforms:
        if transform.reads_raw_values:
            continue
        if not isinstance(transform, CategoryLookup):
            ordinal_columns.update(transform.sources)
            continue
        # No lookup table has the key of a single row.
        for column, codes in zip(transform.sources, get_key_codes(transform), strict=True):
            if column in masks:
                masks[column][codes[codes >= 0]] = True
    return {column: mask for column, mask in masks.items() if column not in ordinal_columns}
