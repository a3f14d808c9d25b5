"""The commands that write one result row per input row, in batches: predict and explain."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow

from boostcore.cli.command_input import NamedColumns
from boostcore.cli.input_columns import open_input
from boostcore.cli.model_commands import load_estimator
from boostcore.cli.output import create_table, write_batches
from boostcore.cli.terminal import check_output_path, escape_text, format_count
from boostcore.explain.explanation import Explanation
from boostcore.model.model import Model
from boostcore.model.result_columns import name_outputs, predict_columns

BatchFunction = Callable[[Any, Any], NamedColumns]  # from (X, offset) of a batch to its result columns


def run_predict(arguments: Namespace) -> None:
    estimator = load_estimator(arguments.model, only_predicts=arguments.interval is None)
    model = estimator.model_
    if arguments.interval is not None and arguments.raw:
        raise ValueError("--interval cannot be combined with --raw.")
    if arguments.interval is not None and model.task != "regression":
        raise ValueError(f"--interval requires a regression model; the model's task is {model.task}.")

    predict_batch = partial(predict_columns, estimator, raw=arguments.raw, interval=arguments.interval)
    _write_results(arguments, model, predict_batch, model.forest.n_outputs)


def run_explain(arguments: Namespace) -> None:
    estimator = load_estimator(arguments.model)
    model = estimator.model_
    if (arguments.direction or arguments.reasons is not None) and (arguments.reasons or 0) < 1:
        raise ValueError(
            f"--reasons must be at least 1, and --direction requires it; got {arguments.reasons}."
        )

    def explain_batch(X: Any, offset: Any) -> NamedColumns:
        explanation = estimator.explain(X, offset=offset)
        if arguments.reasons:
            return _list_reasons(explanation, arguments.reasons, arguments.direction)
        columns = name_outputs("base", explanation.base_values, model)
        for index, name in enumerate(explanation.feature_names):
            columns += name_outputs(f"shap_{name}", explanation.values[:, index], model)
        return columns

    _write_results(arguments, model, explain_batch, model.forest.n_outputs * len(model.schema))


def _write_results(
    arguments: Namespace, model: Model, process_batch: BatchFunction, n_result_columns: int
) -> None:
    """Apply `process_batch` to the input files. `n_result_columns` only determines the batch size."""
    inputs = open_input(arguments.files, arguments, model.schema)
    check_output_path(arguments.output, [arguments.model, *inputs.paths])
    inputs.match_features(model.schema)
    batches = inputs.iter_batches(model.schema, n_result_columns)
    tables = (
        create_table([*batch.passthrough_columns, *process_batch(batch.X, batch.offset)]) for batch in batches
    )
    write_batches(tables, arguments.output)
    if arguments.output is not None:
        print(
            f"Wrote {format_count(inputs.n_rows, 'row')} to {escape_text(arguments.output)}.", file=sys.stderr
        )


def _list_reasons(explanation: Explanation, n_reasons: int, direction: str | None) -> NamedColumns:
    """Return the name and the SHAP value of each row's first, second, ... reason; null if it has fewer."""
    reasons = [
        explanation.top_reasons(row, n_reasons, direction=direction) for row in range(len(explanation))
    ]
    columns: NamedColumns = []
    for rank in range(n_reasons):
        for prefix, field, dtype in (("reason", "feature", "string"), ("shap", "contribution", "float64")):
            values = [getattr(items[rank], field) if rank < len(items) else None for items in reasons]
            columns.append((f"{prefix}_{rank + 1}", pyarrow.array(values, dtype)))
    return columns
