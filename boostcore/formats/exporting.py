"""Export of a model to other libraries' formats and to human-readable forms."""

import importlib
import os
from typing import Any

from boostcore.formats.tree_dump import trees_to_frame, trees_to_text
from boostcore.model.model import Model
from boostcore.runtime.atomic_write import replace_atomically

__all__ = ["FORMATS", "export_model", "trees_to_frame", "trees_to_text"]

FORMATS = ("onnx", "lightgbm", "xgboost", "sql", "c")


def export_model(model: Model, path: str | os.PathLike[str], format: str, **sql_options: Any) -> None:
    """Write a model atomically in another library's format.

    Parameters
    ----------
    model : Model
        The model to export.
    path : str or path-like
        The output file. For "xgboost" it must end in ".json".
    format : {"onnx", "lightgbm", "xgboost", "sql", "c"}
        The output format.
    **sql_options
        The keyword arguments of the estimators' `export`. A value of None is ignored.

    Raises
    ------
    ValueError
        If the format cannot represent the model. The message names the unsupported component.
    """
    if format not in FORMATS:
        raise ValueError(f"format must be one of {FORMATS}; got {format!r}.")
    sql_options = {name: value for name, value in sql_options.items() if value is not None}
    if sql_options and format != "sql":
        raise ValueError(f"{next(iter(sql_options))} applies only to format='sql'; got format={format!r}.")
    if format == "xgboost" and not os.fspath(path).endswith(".json"):
        raise ValueError(
            "path must end in '.json' for format='xgboost', because XGBoost selects its parser by the "
            f"file extension; got {os.fspath(path)!r}."
        )
    text_sources = {
        transform.sources[0] for transform in model.derived.transforms if transform.reads_raw_values
    }
    for index, column in enumerate(model.schema.columns):
        if column.kind == "vector":
            raise ValueError(f"format={format!r} does not support column {column.name!r}, which has vectors.")
        if column.kind == "text" or index in text_sources:
            raise ValueError(
                f"format={format!r} cannot tokenize the text of column {column.name!r}. To export, list it "
                'in categorical_features, or fit without "text" in derived_features.'
            )
        if column.kind == "hashed_category":
            raise ValueError(
                f"format={format!r} does not support column {column.name!r}, a categorical feature of an "
                "imported CatBoost model, which has hashes instead of labels."
            )
    if model.schema.rejects_unseen_labels and any(
        column.labels is not None for column in model.schema.columns
    ):
        raise ValueError(
            f'format={format!r} does not support handle_unknown="error": it treats unseen labels as missing. '
            'To accept that, call set_params(handle_unknown="missing") before export.'
        )
    _check_no_units(model, format)
    data = importlib.import_module(f"boostcore.formats.writers.{format}").to_bytes(model, **sql_options)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def _check_no_units(model: Model, format: str) -> None:
    """An export takes parsed values. For a string such as "12%", users could pass 12 as well as 0.12."""
    for column in model.schema.columns:
        if column.string_format is not None and column.string_format.unit:
            raise ValueError(
                f"format={format!r} cannot parse the strings of column {column.name!r}, whose numbers have "
                f"the unit {column.string_format.unit!r}. Convert the column to numbers before fit."
            )
