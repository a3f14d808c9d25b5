"""The roles of a DataFrame's columns in a fit, resolved and validated on the driver."""

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, functions, types

ColumnNames = str | list[str]  # a name selects a 1-D argument, and a list a 2-D one
VECTOR_CLASS_NAME = "VectorUDT"  # pyspark.ml and pyspark.mllib each have one


class ColumnRoles(NamedTuple):
    features: list[str]
    vector_features: list[str]  # those of `features` that have Spark ML's vector type
    arguments: dict[str, ColumnNames]  # y and the other per-row arguments, by their names in FitInputs
    validation: str | None

    def get_used_names(self) -> list[str]:
        names = [*self.features, *_flatten_names([*self.arguments.values(), self.validation])]
        return list(dict.fromkeys(names))


def resolve_column_roles(dataframe: DataFrame, features: Any, **names_by_role: Any) -> ColumnRoles:
    """Validate the column names that `boostcore.spark.fit` takes, which are passed by parameter name."""
    roles = {
        role: read_column_names(dataframe, role, names, allows_list=role in ("target", "offset"))
        for role, names in names_by_role.items()
        if names is not None or role == "target"
    }
    if features is None:
        role_names = set(_flatten_names(list(roles.values())))
        features = [name for name in dataframe.columns if name not in role_names]
        if not features:
            raise ValueError(f"dataframe has no feature columns besides {sorted(role_names)}.")
    features = _flatten_names([read_column_names(dataframe, "features", features, allows_list=True)])
    if leaked_names := sorted(set(features) & set(_flatten_names([roles["target"]]))):
        raise ValueError(f"features must not include the target; got {leaked_names}.")
    for name in features:
        _check_feature_type(dataframe.schema[name])
    validation = roles.pop("validation", None)
    assert not isinstance(validation, list)
    if validation is not None and dataframe.schema[validation].dataType != types.BooleanType():
        actual = dataframe.schema[validation].dataType.simpleString()
        raise TypeError(f"validation must name a boolean column; {validation!r} has the type {actual}.")
    arguments = {"y": roles.pop("target"), **roles}
    return ColumnRoles(features, get_vector_names(dataframe, features), arguments, validation)


def read_column_names(dataframe: DataFrame, parameter: str, names: Any, allows_list: bool) -> ColumnNames:
    """Return `names` as a str or a list, or raise unless each identifies one column of `dataframe`."""
    is_list = allows_list and isinstance(names, list | tuple) and len(names) > 0
    columns = dataframe.columns
    for name in names if is_list else [names]:
        if not isinstance(name, str):
            expected = "a column name, or a list of them" if allows_list else "a column name"
            raise TypeError(f"{parameter} must be {expected}; got {reprlib.repr(names)}.")
        if name not in columns:
            raise ValueError(
                f"{parameter} names the column {name!r}, but dataframe has only {reprlib.repr(columns)}."
            )
        if columns.count(name) > 1:
            raise ValueError(f"dataframe has several columns named {name!r}. Rename or drop all but one.")
    return list(names) if is_list else names


def check_dataframe(dataframe: Any) -> None:
    if not isinstance(dataframe, DataFrame):
        raise TypeError(f"dataframe must be a pyspark.sql.DataFrame; got {type(dataframe).__name__}.")


def get_vector_names(dataframe: DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if type(dataframe.schema[name].dataType).__name__ == VECTOR_CLASS_NAME]


def number_columns(dataframe: DataFrame) -> DataFrame:
    """Name each column by its index. `mapInArrow` fails on a name with a dot, and on duplicate names."""
    return dataframe.toDF(*map(str, range(len(dataframe.columns))))


def get_column(name: str) -> Column:
    """Return the column with exactly this name. Spark would interpret a dot or an asterisk in it."""
    return functions.col("`" + name.replace("`", "``") + "`")


def select_columns(table: Any, names: ColumnNames) -> Any:
    """Return one column of an Arrow table, or a table of several."""
    return table[names] if isinstance(names, str) else table.select(names)


def _flatten_names(items: Sequence[ColumnNames | None]) -> list[str]:
    return [
        name for item in items if item is not None for name in ([item] if isinstance(item, str) else item)
    ]


def _check_feature_type(field: types.StructField) -> None:
    data_type = field.dataType
    is_number_array = isinstance(data_type, types.ArrayType) and isinstance(
        data_type.elementType, types.NumericType
    )
    is_scalar = isinstance(data_type, types.AtomicType | types.NullType)
    if not (is_scalar or is_number_array or type(data_type).__name__ == VECTOR_CLASS_NAME):
        raise TypeError(
            f"Column {field.name!r} has the type {data_type.simpleString()}, which cannot be a feature. "
            "Select its fields as separate columns, or omit it from features."
        )
