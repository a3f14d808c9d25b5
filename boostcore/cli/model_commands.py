"""The commands whose only input is a model file: info and convert."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import boostcore
from boostcore.cli.terminal import (
    check_output_path,
    escape_text,
    format_count,
    format_list,
    print_importances,
    print_saved_file,
    print_table,
)
from boostcore.formats.model_file import MAGIC
from boostcore.model.importance import list_derived_features
from boostcore.model.model import Model

FORMAT_BY_EXTENSION = {
    ".boost": "boostcore",
    ".onnx": "onnx",
    ".txt": "lightgbm",
    ".json": "xgboost",
    ".sql": "sql",
    ".c": "c",
}
VALIDATION_KEYS = ("validation_split", "validation_reason")
SQL_OPTIONS = ("dialect", "table", "keep", "offset")


def load_estimator(path: str, only_predicts: bool = False) -> Any:
    """Load a boostcore model file, or import the model file of another library.

    With `only_predicts`, the former gives a ModelPredictor, which saves the import of scikit-learn.
    """
    with open(path, "rb") as file:
        is_native = file.read(len(MAGIC)) == MAGIC or path.endswith(".boost")
    if not is_native:
        return boostcore.import_model(path)
    return boostcore.load_predictor(path) if only_predicts else boostcore.load(path)


def format_forest_size(model: Model) -> str:
    n_leaves = int((model.forest.feature < 0).sum())
    return f"{format_count(model.forest.n_trees, 'tree')} with {format_count(n_leaves, 'leaf', 'leaves')}"


def format_validation_split(model: Model) -> str | None:
    """Return how the validation rows were selected and why, or None if the model does not record it."""
    split, reason = map(model.resolved_params.get, VALIDATION_KEYS)
    if split is None:
        return None
    return escape_text(f"{split} ({reason})" if reason else split)


def run_info(arguments: Namespace) -> None:
    model = load_estimator(arguments.model).model_
    properties = [
        ("task", model.task),
        ("objective", escape_text(model.objective)),
        ("size", format_forest_size(model)),
    ]
    if (split := format_validation_split(model)) is not None:
        properties.append(("validation split", split))
    if model.classes is not None:
        properties.append(("classes", format_list(model.classes.tolist())))
    if model.needs_offset:
        properties.append(("offset", "required for prediction"))
    if model.calibration is not None:
        properties.append(("calibrated", "yes"))
    print(f"{model.estimator} on {format_count(len(model.schema), 'column')}")
    print_table(properties, "<<")
    print()
    print_importances(model)
    if derived_features := list_derived_features(model):
        print("\nDerived features, whose gain is included in that of their columns")
        print_table([(escape_text(name), f"{fraction:.1%}") for name, _, fraction in derived_features], "<>")
    params = [
        (escape_text(name), escape_text(value))
        for name, value in model.resolved_params.items()
        if value is not None and name not in VALIDATION_KEYS
    ]
    if params:
        print("\nTrained with")
        print_table(params, "<<")


def run_convert(arguments: Namespace) -> None:
    output_format = arguments.format or FORMAT_BY_EXTENSION.get(Path(arguments.output).suffix.lower())
    if output_format is None:
        raise ValueError(
            f"Without --format, --output must end in one of {', '.join(FORMAT_BY_EXTENSION)}; "
            f"got {arguments.output}."
        )
    estimator = load_estimator(arguments.model)
    check_output_path(arguments.output, [arguments.model])
    sql_options = {name: value for name in SQL_OPTIONS if (value := getattr(arguments, name))}
    if sql_options and output_format != "sql":
        raise ValueError(f"--{next(iter(sql_options))} applies only to SQL; the format is {output_format}.")
    if output_format == "boostcore":
        estimator.save(arguments.output)
    else:
        estimator.export(arguments.output, output_format, **sql_options)
    print_saved_file(arguments.output)
