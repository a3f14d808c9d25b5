"""Assigns the columns of an input table to features, targets and roles, and determines their types."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.cli.cell_conversion import ColumnSource
from boostcore.cli.command_input import CommandInput, InputBatch
from boostcore.cli.file_options import FileOptions
from boostcore.cli.input_file import InputFile, expand_patterns
from boostcore.cli.input_table import InputTable
from boostcore.cli.input_warnings import warn_on_suspicious_rows
from boostcore.data.compact_columns import make_default_names
from boostcore.data.schema import Schema, normalize_column_names
from boostcore.data.string_format import DEFAULT_FORMAT

IDENTIFIER_ROLES = ("qid", "groups")
# A passthrough column may also be a feature, so non-feature columns are selected under separate keys.
# The leading newline prevents a collision with a header name.
OFFSET_KEY = "\noffset"
PASSTHROUGH_KEY_PREFIX = "\nkeep "


def open_input(patterns: list[str], arguments: Namespace, schema: Schema | None = None) -> CommandInput:
    """Open the files that match `patterns`. The names in the flags and in `schema` identify the header."""
    options = FileOptions.from_arguments(arguments)
    expected_names = [*getattr(arguments, "target", []), *getattr(arguments, "keep", [])]
    if schema is not None and schema.has_names:
        expected_names += schema.names
    files = [InputFile(path, options, expected_names) for path in expand_patterns(patterns)]
    if any(file.is_libsvm for file in files):
        from boostcore.cli.libsvm_input import LibsvmInput  # deferred: it imports SciPy

        return LibsvmInput(files, options, arguments)
    return InputColumns(files, options, arguments)


class InputColumns(CommandInput):
    """Files that have named columns."""

    def __init__(self, files: list[InputFile], options: FileOptions, arguments: Namespace) -> None:
        super().__init__(files, arguments)
        self.table = InputTable(files, options, getattr(arguments, "n_jobs", None))
        named_columns = [*self.target_names, *self.column_by_role.values()]
        self.table.require_columns([*named_columns, *self.passthrough_names])
        self._non_feature_names = list(map(self.table.resolve_name, named_columns))
        self.features: dict[str, ColumnSource] = {}

    def infer_features(self, ignored_names: list[str], categorical_names: list[str]) -> None:
        all_names = self.table.column_names
        ignored = set(map(self.table.resolve_name, ignored_names))
        categorical = set(map(self.table.resolve_name, categorical_names))
        self.table.require_columns(sorted((ignored | categorical).difference(all_names)))
        excluded_names = ignored.union(self._non_feature_names)
        feature_names = [name for name in all_names if name not in excluded_names]
        if not feature_names:
            raise ValueError(f"{self.paths[0]} has no feature columns in addition to the target.")
        self._scan([name for name in feature_names if name not in categorical], categorical)
        for name in feature_names:
            if name in categorical:
                self.features[name] = self.types.get_label_source(name, "category")
            else:
                hint = f" To read the column as labels pass --categorical-features {name!r}, or --ignore it."
                self.features[name] = self.types.infer_source(name, hint)
        self.n_features = len(self.features)

    def match_features(self, schema: Schema) -> None:
        input_names = self._find_input_names(schema)
        self._scan(input_names, self.passthrough_names)
        for name, column in zip(input_names, schema.columns, strict=True):
            self.features[column.name] = self.types.match_column(name, column)
        self.n_features = len(self.features)

    def resolve_name(self, name: str) -> str:
        return self.table.resolve_name(name)

    def annotate_schema(self, schema: Schema) -> Schema:
        columns = list(schema.columns)
        for index, source in enumerate(self.features.values()):
            if source.kind == columns[index].kind and source.string_format != DEFAULT_FORMAT:
                columns[index] = replace(columns[index], string_format=source.string_format)
        return replace(schema, columns=tuple(columns))

    def read_features(self) -> Any:
        return self.table.read_columns(self.features)

    def iter_training_batches(self) -> Iterator[Any]:
        """Yield Arrow tables of the features and of the weight column, if there is one."""
        selection = dict(self.features)
        if "weight" in self.column_by_role:
            selection[self.column_by_role["weight"]] = self._get_role_source("weight")
        return self.table.iter_batches(selection)

    def iter_batches(self, schema: Schema, n_result_columns: int) -> Iterator[InputBatch]:
        selection = dict(self.features)
        for name in self.passthrough_names:
            selection[PASSTHROUGH_KEY_PREFIX + name] = ColumnSource(name, "verbatim")
        if "offset" in self.column_by_role:
            selection[OFFSET_KEY] = self._get_role_source("offset")
        for batch in warn_on_suspicious_rows(schema, self.table.iter_batches(selection, n_result_columns)):
            yield InputBatch(
                batch.select(range(len(self.features))),
                batch[OFFSET_KEY].to_numpy() if OFFSET_KEY in selection else None,
                [(name, batch[PASSTHROUGH_KEY_PREFIX + name]) for name in self.passthrough_names],
            )

    def read_target(self, classes: np.ndarray | None = None, allow_labels: bool = False) -> np.ndarray:
        is_multi_target = len(self.target_names) > 1
        columns = []
        for name in map(self.table.resolve_name, self.target_names):
            if classes is not None:
                source = self.types.match_labels(name, classes.tolist())
            elif allow_labels and not is_multi_target:
                source = self._infer_target_source(name)
            else:
                source = self.types.require_source(name)
            columns.append(self._read_column(source, allow_missing=is_multi_target))
        if "event" in self.column_by_role:
            columns.append(self.read_role("event"))
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def read_role(self, role: str) -> Any:
        return self._read_column(self._get_role_source(role)) if role in self.column_by_role else None

    def _infer_target_source(self, name: str) -> ColumnSource:
        try:
            source = self.types.infer_source(name, " If its values are classes, pass --task classification.")
        except ValueError:
            if self.task != "classification":
                raise
            return self.types.get_label_source(name)  # classes such as 1, 2 and 3+
        is_label = self.task == "classification" and source.string_format.unit
        return self.types.get_label_source(name) if is_label else source

    def _get_role_source(self, role: str) -> ColumnSource:
        name = self.table.resolve_name(self.column_by_role[role])
        if role not in IDENTIFIER_ROLES:
            return self.types.require_source(name)
        try:
            return self.types.infer_source(name)
        except ValueError:  # identifiers are only compared for equality, so unparsed text is sufficient
            return self.types.get_label_source(name)

    def _read_column(self, source: ColumnSource, allow_missing: bool = False) -> np.ndarray:
        column = self.table.read_columns({source.name: source})[source.name]
        if source.parsed_type == "category":
            column = column.cast(column.type.value_type)
        missing_rows = np.flatnonzero(column.is_null(nan_is_null=True).to_numpy())
        if len(missing_rows) and not allow_missing:
            raise ValueError(
                f"Column {source.name!r} must have a value in every row, but has {len(missing_rows):,} "
                f"missing value(s), the first in row {missing_rows[0] + 1:,} after the header. "
                "Fill or remove those rows."
            )
        return column.to_numpy()

    def _scan(self, feature_names: list[str], label_names: Iterable[str]) -> None:
        self.types = self.table.scan([*feature_names, *self._non_feature_names], label_names)
        self.n_rows = self.table.n_rows

    def _find_input_names(self, schema: Schema) -> list[str]:
        """Return the input column for each column of `schema`: by name if possible, otherwise by index."""
        all_names = self.table.column_names
        names = [name for name in all_names if name not in self._non_feature_names]
        if len(names) > len(schema):
            passthrough_names = set(map(self.table.resolve_name, self.passthrough_names))
            names = [name for name in names if name not in passthrough_names]
        has_header = self.table.files[0].has_header
        if not has_header and len(names) == len(schema):
            return names
        if schema.has_names or (has_header and set(make_default_names(len(schema))) <= set(all_names)):
            normalized_names = normalize_column_names(all_names, schema.spaces_as_underscores)
            input_names = dict(zip(normalized_names, all_names, strict=True))
            return [self.table.resolve_name(input_names.get(name, name)) for name in schema.names]
        if len(names) != len(schema):
            raise ValueError(
                f"The model has no column names, so the file must have exactly {len(schema)} feature columns "
                f"in the training order, or a header with x0, x1, ...; it has {len(names)}."
            )
        return names
