"""The commands that write one table about a model: shapes, dependence, importance and label-errors."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow

import boostcore
from boostcore.cli.command_input import CommandInput, NamedColumns
from boostcore.cli.evaluate_commands import load_estimator_and_inputs
from boostcore.cli.input_columns import open_input
from boostcore.cli.model_commands import load_estimator
from boostcore.cli.output import create_table, write_batches
from boostcore.cli.terminal import check_output_path
from boostcore.explain.shape_functions import compute_shape_columns
from boostcore.model.result_columns import name_outputs

AXIS_FIELDS = ("lower", "upper", "category", "missing")


def run_shapes(arguments: Namespace) -> None:
    model = load_estimator(arguments.model).model_
    check_output_path(arguments.output, [arguments.model])
    tables = compute_shape_columns(model)
    suffixes = ("_1", "_2") if any(isinstance(key, tuple) for key in tables) else ("",)
    write_batches((_format_shape(key, table, suffixes) for key, table in tables.items()), arguments.output)


def _format_shape(key: Any, table: dict[str, np.ndarray], suffixes: tuple[str, ...]) -> Any:
    """Return a shape function with the columns that all have. Bounds are text, as they may be times."""
    scores = {name: values for name, values in table.items() if name.startswith("score")}
    no_values = [None] * len(next(iter(scores.values())))
    is_pair = isinstance(key, tuple)
    columns = {}
    for suffix, name in zip(suffixes, key if is_pair else (key, None), strict=False):
        columns[f"column{suffix}"] = _to_texts([name] * len(no_values))
        for field in AXIS_FIELDS:
            values = no_values if name is None else table.get(field + suffix * is_pair, no_values)
            columns[field + suffix] = (
                pyarrow.array(values, pyarrow.bool_()) if field == "missing" else _to_texts(values)
            )
    return pyarrow.table(columns | scores)


def _to_texts(values: Iterable[Any]) -> Any:
    return pyarrow.array(
        [None if value is None or value != value else str(value) for value in values], pyarrow.string()
    )


def run_dependence(arguments: Namespace) -> None:
    estimator = load_estimator(arguments.model)
    model = estimator.model_
    inputs = open_input(arguments.files, arguments, model.schema)
    check_output_path(arguments.output, [arguments.model, *inputs.paths])
    inputs.match_features(model.schema)
    result = boostcore.partial_dependence(
        estimator,
        inputs.read_features(),
        arguments.column,
        grid=arguments.grid,
        raw=arguments.raw,
        sample_weight=inputs.read_role("weight"),
        offset=inputs.read_role("offset") if arguments.constant_offset is None else arguments.constant_offset,
    )
    indices = np.indices([len(values) for values in result.grid]).reshape(len(result.grid), -1)
    columns: NamedColumns = [
        (name, _to_texts(values[index]) if values.dtype == object else values[index])
        for name, values, index in zip(result.columns, result.grid, indices, strict=True)
    ]
    average = result.average.reshape(indices.shape[1], *result.average.shape[len(result.grid) :])
    _write_table(columns + name_outputs("average", average, model), arguments.output)


def run_importance(arguments: Namespace) -> None:
    estimator, inputs = load_estimator_and_inputs(arguments)
    result = boostcore.permutation_importance(
        estimator,
        **_read_labeled_rows(estimator, inputs),
        metric=arguments.metric,
        n_repeats=arguments.n_repeats,
        qid=inputs.read_role("qid"),
    )
    order = np.argsort(-result.importances_mean, kind="stable")
    columns = {
        "column": np.array(result.columns),
        f"{result.metric}_degradation": result.importances_mean,
        "std": result.importances_std,
    }
    _write_table([(name, values[order]) for name, values in columns.items()], arguments.output)


def run_label_errors(arguments: Namespace) -> None:
    estimator, inputs = load_estimator_and_inputs(arguments)
    model = estimator.model_
    result = boostcore.find_label_errors(
        estimator, **_read_labeled_rows(estimator, inputs), cv=arguments.cv, groups=inputs.read_role("groups")
    )
    columns: NamedColumns = []
    if arguments.keep:
        tables = [
            pyarrow.table(dict(batch.passthrough_columns)) for batch in inputs.iter_batches(model.schema, 0)
        ]
        passthrough = pyarrow.concat_tables(tables).take(result.rows)
        columns += zip(passthrough.column_names, passthrough.columns, strict=True)
    columns += [("row", result.rows), ("loss", result.losses)]
    columns += name_outputs("label", result.labels, model) + name_outputs(
        "prediction", result.predictions, model
    )
    _write_table(columns, arguments.output)


def _read_labeled_rows(estimator: Any, inputs: CommandInput) -> dict[str, Any]:
    return {
        "X": inputs.read_features(),
        "y": inputs.read_target(estimator.model_.classes),
        "sample_weight": inputs.read_role("weight"),
        "offset": inputs.read_role("offset"),
    }


def _write_table(columns: NamedColumns, path: str | None) -> None:
    write_batches(iter([create_table(columns)]), path)
