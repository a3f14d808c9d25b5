"""The fit command."""

import time
from argparse import Namespace
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

import boostcore
from boostcore.cli.arguments import PARAMETERS, format_flag
from boostcore.cli.command_input import CommandInput
from boostcore.cli.evaluate_commands import check_required_roles, evaluate_estimator
from boostcore.cli.input_columns import InputColumns, open_input
from boostcore.cli.model_commands import format_forest_size, format_validation_split
from boostcore.cli.terminal import (
    check_output_path,
    escape_text,
    format_count,
    format_list,
    print_importances,
    print_saved_file,
    print_scores,
)
from boostcore.data.column import COLUMN_TYPES
from boostcore.data.ingest.schema_reader import infer_schema
from boostcore.data.ingest.targets import read_weights
from boostcore.data.schema import Schema
from boostcore.data.target import Target
from boostcore.formats.model_file import save_model
from boostcore.inspection.metrics import compute_metrics, get_metric_names

ESTIMATOR_NAME_BY_TASK = {
    "classification": "BoostClassifier",
    "regression": "BoostRegressor",
    "ranking": "BoostRanker",
    "survival": "BoostSurvival",
}
CLASSIFICATION_OBJECTIVES = ("logloss", "exponential", "focal", "ordinal")
# An integer target with more distinct values, or with fewer rows per value, is inferred to be regression.
MAX_INFERRED_CLASSES = 10
MIN_ROWS_PER_INFERRED_CLASS = 5
MAX_ELEMENTS_IN_MEMORY = 50_000_000  # a larger table is streamed and binned in batches
N_PRINTED_IMPORTANCES = 5


def run_fit(arguments: Namespace) -> None:
    training = open_input(arguments.files, arguments)
    validation = open_input(arguments.validation, arguments) if arguments.validation else None
    validation_paths = [] if validation is None else validation.paths
    check_output_path(arguments.output, [*training.paths, *validation_paths])
    training.infer_features(arguments.ignore, arguments.categorical_features)
    task, y = _read_task_and_target(arguments, training)
    if getattr(arguments, "time_column", None) not in (None, "auto"):
        arguments.time_column = training.resolve_name(arguments.time_column)
    estimator = _create_estimator(task, arguments)
    fit_params = _read_fit_params(training, "weight", "offset", "qid", "groups")
    _, nonzero_weight_rows = read_weights(fit_params.get("sample_weight"), training.n_rows)
    if _is_streamed(training, arguments.bins_directory):
        X = _create_streamed_dataset(training, estimator, arguments.bins_directory)
        schema = X.schema
        if nonzero_weight_rows is not None:  # the Dataset has dropped the rows of weight 0
            y = y[nonzero_weight_rows]
            fit_params = {name: values[nonzero_weight_rows] for name, values in fit_params.items()}
    else:
        X = training.read_features()
        schema = infer_schema(X, None, nonzero_weight_rows)
    schema = training.annotate_schema(schema)
    _print_data_summary(arguments, training, schema, task, y)
    if validation is not None:
        fit_params["eval_set"] = [_read_eval_set(validation, schema, _get_classes(task, y))]
    start_time = time.monotonic()
    estimator.fit(X, y, **fit_params)
    model = replace(estimator.model_, schema=training.annotate_schema(estimator.model_.schema))
    save_model(model, arguments.output)
    print(f"Fitted {format_forest_size(model)} in {time.monotonic() - start_time:.1f} s.\n")
    _print_validation_scores(estimator, validation)
    print("\nMost important columns")
    print_importances(model, N_PRINTED_IMPORTANCES)
    print()
    print_saved_file(arguments.output)


def _read_task_and_target(arguments: Namespace, training: CommandInput) -> tuple[str, np.ndarray]:
    """Return the task, inferred from the target if no flag determines it, and y."""
    task = _get_task_from_flags(arguments)
    y = training.read_target(allow_labels=task in (None, "classification"))
    if y.dtype.kind in "mM":
        raise ValueError(
            f"--target must contain numbers or class labels; {training.target_names[0]!r} contains "
            "datetimes or durations."
        )
    if task is None:
        task = "classification" if _is_classification_target(y) else "regression"
    check_required_roles(task, training)
    return task, y


def _get_task_from_flags(arguments: Namespace) -> str | None:
    if arguments.task is not None:
        return arguments.task
    if arguments.qid is not None:
        return "ranking"
    if arguments.event is not None:
        return "survival"
    if "objective" in arguments:
        return "classification" if arguments.objective in CLASSIFICATION_OBJECTIVES else "regression"
    return None


def _is_classification_target(y: np.ndarray) -> bool:
    if y.dtype.kind not in "iuf":
        return True
    values = np.unique(y[~np.isnan(y)])
    if y.ndim == 2:
        return bool(np.isin(values, (0, 1)).all())
    max_classes = np.clip(len(y) // MIN_ROWS_PER_INFERRED_CLASS, 2, MAX_INFERRED_CLASSES)
    return bool(len(values) <= max_classes and (values == np.round(values)).all())


def _get_classes(task: str, y: np.ndarray) -> np.ndarray | None:
    """Return the class labels of a single-label classification target, and None for any other target."""
    return np.unique(y) if task == "classification" and y.ndim == 1 else None


def _create_estimator(task: str, arguments: Namespace) -> Any:
    estimator = getattr(boostcore, ESTIMATOR_NAME_BY_TASK[task])()
    for name in ("objective", *(declaration.name for declaration in PARAMETERS)):
        if name in arguments:
            if name not in estimator.get_params():
                raise ValueError(f"{format_flag(name)} does not apply to the task {task}. See --task.")
            estimator.set_params(**{name: getattr(arguments, name)})
    estimator.resolve_params()  # reports an invalid parameter before a large input is binned
    return estimator


def _is_streamed(training: CommandInput, bins_directory: str | None) -> TypeGuard[InputColumns]:
    if isinstance(training, InputColumns):
        return bins_directory is not None or training.n_rows * training.n_features > MAX_ELEMENTS_IN_MEMORY
    if bins_directory is not None:
        raise ValueError("--bins-folder does not apply to a LibSVM file, which is held in memory.")
    return False


def _create_streamed_dataset(training: InputColumns, estimator: Any, bins_directory: str | None) -> Any:
    """Bin the features in batches. These include the weights, so rows of weight 0 affect no bin edge."""
    binning_params = {} if estimator.max_bin == "auto" else {"max_bin": estimator.max_bin}
    return boostcore.Dataset.from_batches(
        training.iter_training_batches,
        sample_weight=training.column_by_role.get("weight"),
        path=bins_directory,
        n_jobs=estimator.n_jobs,
        **binning_params,
    )


def _read_fit_params(inputs: CommandInput, *roles: str) -> dict[str, Any]:
    """Read the columns that have one of `roles`, as keyword arguments of the estimator's `fit`."""
    return {
        "sample_weight" if role == "weight" else role: inputs.read_role(role)
        for role in roles
        if role in inputs.column_by_role
    }


def _read_eval_set(
    validation: CommandInput, schema: Schema, classes: np.ndarray | None
) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """Read the validation files as one entry of `eval_set`."""
    validation.match_features(schema)
    y = validation.read_target(classes)
    metadata = _read_fit_params(validation, "weight", "offset", "qid")
    return validation.read_features(), y, metadata


def _print_data_summary(
    arguments: Namespace, training: CommandInput, schema: Schema, task: str, y: np.ndarray
) -> None:
    """Print the inferred column types and task, so that the user can notice a wrong inference."""
    print(f"Read {format_count(training.n_rows, 'row')} and {format_count(len(schema), 'feature')}")
    for column_type in COLUMN_TYPES:
        names = [column.name for column in schema.columns if column.kind == column_type]
        if names:
            print(f"  {column_type + ':':<10}{format_list(names)}")
    task_line = f"Task: {task} of {', '.join(map(escape_text, training.target_names))}"
    classes = _get_classes(task, y)
    if classes is not None:
        task_line += f" into {format_list(classes.tolist())}"
        if y.dtype.kind in "iuf" and _get_task_from_flags(arguments) is None:
            task_line += " (for a continuous target, pass --task regression)"
    print(task_line, flush=True)


def _print_validation_scores(estimator: Any, validation: CommandInput | None) -> None:
    model = estimator.model_
    holdout = model.holdout
    history = model.history
    if (split := format_validation_split(model)) is not None:
        print(f"Validation split: {split}")
    if validation is not None:
        print(f"Validation on {format_count(validation.n_rows, 'row')}")
        print_scores(evaluate_estimator(estimator, validation))
    elif holdout is not None and model.task not in ("ranking", "survival") and not model.needs_offset:
        print(f"Validation on {format_count(len(holdout.y), 'held-out row')}")
        target = Target(y=holdout.y, weight=holdout.weight)
        print_scores(compute_metrics(estimator.predictor_, target, holdout.scores, get_metric_names(model)))
    elif history.deciding_set and history.deciding_metric:
        curve = history.curves[history.deciding_set][history.deciding_metric]
        print(f"Validation {history.deciding_metric} on held-out rows: {curve[history.best_round]:#.5g}")
    else:
        print("No rows were held out. For a score, pass --validation FILE or omit --n-estimators.")
