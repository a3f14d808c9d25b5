"""Writer for one SELECT statement, whose result has the columns of the `predict` command."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from boostcore.data.column import Column
from boostcore.data.string_format import DEFAULT_FORMAT
from boostcore.formats.writers.common import get_categorical_features
from boostcore.formats.writers.expansion.columns import (
    check_column_kind,
    check_plain_values,
    expand_category_code,
)
from boostcore.formats.writers.expansion.expression import Expression, floor, reduce_pairwise, where
from boostcore.formats.writers.expansion.features import expand_features
from boostcore.formats.writers.expansion.outputs import add_offsets, expand_class_indices, expand_predictions
from boostcore.formats.writers.sql.dialects import DIALECTS, Dialect
from boostcore.formats.writers.sql.stages import (
    SOURCE_ALIAS,
    create_sql_expression,
    format_mapping,
    format_query,
    format_step_function,
)
from boostcore.formats.writers.sql.trees import expand_raw_scores
from boostcore.model.model import Model
from boostcore.model.output_names import get_output_names
from boostcore.model.validation import check_condition

MICROSECONDS_PER_SECOND = 10**6
Names = str | Sequence[str]


def to_bytes(
    model: Model,
    dialect: str | None = None,
    table: Names | None = None,
    keep: Names = (),
    offset: Names | None = None,
) -> bytes:
    """Return the statement in UTF-8. The parameters are those of the estimators' `export`."""
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {tuple(DIALECTS)} for format='sql'; got {dialect!r}.")
    if not table:
        raise ValueError(f"table must name the input table for format='sql'; got {table!r}.")
    syntax = DIALECTS[dialect]
    kept_names = _to_names(keep, "keep")
    offset_names = _get_offset_names(model, offset)
    syntax.check_distinct_names(list(dict.fromkeys([*model.schema.names, *kept_names, *offset_names])))
    outputs = [(name, create_sql_expression(partial(_refer_to_column, syntax, name))) for name in kept_names]
    outputs += _expand_results(syntax, model, offset_names)
    syntax.check_distinct_names([name for name, _ in outputs])
    table_name = ".".join(map(syntax.quote_identifier, _to_names(table, "table")))
    return format_query(syntax, table_name, dict(outputs)).encode()


def _to_names(names: Names, parameter_name: str) -> list[str]:
    items = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(item, str) for item in items):
        raise TypeError(f"{parameter_name} must be a string or a sequence of strings; got {names!r}.")
    return items


def _get_offset_names(model: Model, offset: Names | None) -> list[str]:
    """Return the offset column of each output, or none."""
    if offset is None:
        check_condition(
            not model.needs_offset,
            "offset must name the table's offset column, because the model was fitted with an offset.",
        )
        return []
    names = _to_names(offset, "offset")
    n_outputs = model.forest.n_outputs
    if len(names) == 1 and not model.link_traits.predicts_mean_and_std:
        return names * n_outputs
    check_condition(len(names) == n_outputs, f"offset must name {n_outputs} column(s); got {names}.")
    return names


def _expand_results(dialect: Dialect, model: Model, offset_names: list[str]) -> list[tuple[str, Expression]]:
    """Return the name and the expression of each result column."""
    scores = expand_raw_scores(dialect, model.forest, _expand_all_features(dialect, model))
    offsets = [_expand_column(dialect, Column(name=name)) for name in offset_names]
    if offsets:
        scores = add_offsets(model, scores, offsets)
    values = expand_predictions(model, scores)
    predictions = expand_class_indices(model, values) if model.is_classifier else values
    if model.classes is not None:
        predictions = [create_sql_expression(partial(_format_class, dialect, model.classes), *predictions)]
    is_scalar = len(predictions) == 1 and model.task != "multilabel"
    names = ["prediction"] if is_scalar else get_output_names(model, "prediction", len(predictions))
    if model.is_classifier:
        names += get_output_names(model, "probability", len(values))
        predictions = predictions + values
    if offsets:  # a row without a finite offset has no prediction
        zero = reduce_pairwise("add", offsets) * 0
        format_sql = "CASE WHEN {} IS NOT NULL THEN {} END".format
        predictions = [create_sql_expression(format_sql, zero, value) for value in predictions]
    return list(zip(names, predictions, strict=True))


def _format_class(dialect: Dialect, classes: np.ndarray, index: str) -> str:
    def format_label(label: object) -> str:
        if isinstance(label, int):  # or bool
            return str(label).upper()
        return dialect.format_number(label) if isinstance(label, float) else dialect.format_string(str(label))

    labels = list(map(format_label, map(str, classes) if classes.dtype.kind in "mM" else classes.tolist()))
    return format_step_function(index, list(map(str, range(1, len(labels)))), labels)


def _expand_all_features(dialect: Dialect, model: Model) -> list[Expression]:
    columns = model.schema.columns
    features = [_expand_column(dialect, column) for column in columns]
    features += expand_features(model, features, "sql")
    for index in get_categorical_features(model.forest):
        if index >= len(columns) or columns[index].labels is None:  # the integer part is the code
            value = features[index]
            features[index] = where(value < 0, 0 - floor(0 - value), floor(value))
    return features


def _refer_to_column(dialect: Dialect, name: str) -> str:
    """Qualify the name, since SQLite reads an unknown unqualified one as a string."""
    return f"{SOURCE_ALIAS}.{dialect.quote_identifier(name)}"


def _expand_column(dialect: Dialect, column: Column) -> Expression:
    """Return the converted value of a column. Nothing is formatted or checked unless the model reads it."""
    check_column_kind(column, "sql")

    def refer_to_column() -> str:
        check_plain_values(column, "sql")
        _check_notation(column)
        return _refer_to_column(dialect, column.name)

    def find_string(labels: list[str]) -> Expression:
        text = create_sql_expression(lambda: dialect.text_template.format(refer_to_column()))
        return create_sql_expression(partial(_format_label_index, dialect, labels), text)

    if column.kind in ("datetime", "duration"):
        ticks = create_sql_expression(lambda: dialect.read_microseconds(refer_to_column(), column.kind))
        seconds = floor(ticks / MICROSECONDS_PER_SECOND)  # the sum rounds as that of data.ingest does
        return seconds + (ticks - seconds * MICROSECONDS_PER_SECOND) / MICROSECONDS_PER_SECOND
    number = create_sql_expression(lambda: dialect.replace_nan(dialect.read_number(refer_to_column())))
    return number if column.labels is None else expand_category_code(column, number, find_string)


def _format_label_index(dialect: Dialect, labels: list[str], text: str) -> str:
    keys = [dialect.format_comparand(dialect.format_string(label), text) for label in labels]
    return format_mapping(text, keys, 0, dialect.format_number(math.nan))


def _check_notation(column: Column) -> None:
    """An engine would cast a string such as "1.234" with another meaning than it had at fit."""
    notation = column.string_format or DEFAULT_FORMAT
    has_numeric_token = any(map(str.isdigit, "".join(notation.missing_tokens)))
    check_condition(
        notation.decimal != "comma" and not has_numeric_token,
        f"format='sql' cannot parse column {column.name!r}, whose strings have a decimal comma or a "
        "numeric missing-value token. Convert the column before fit.",
    )
