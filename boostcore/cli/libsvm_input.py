"""Reads LibSVM files as a sparse matrix."""

import io
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow
from scipy import sparse

from boostcore.cli.command_input import CommandInput, InputBatch
from boostcore.cli.file_options import FileOptions
from boostcore.cli.input_file import InputFile
from boostcore.cli.input_table import BATCH_ELEMENTS, MIN_BATCH_ROWS
from boostcore.data.schema import Schema


class LibsvmInput(CommandInput):
    """The flags can name the columns "label" and "qid". A feature is named by its index in the file."""

    def __init__(self, files: list[InputFile], options: FileOptions, arguments: Namespace) -> None:
        super().__init__(files, arguments)
        self.first_index = options.first_index
        matrices, labels, query_ids = zip(*map(_load_file, files), strict=True)
        width = max(matrix.shape[1] for matrix in matrices)
        for matrix in matrices:
            matrix.resize(matrix.shape[0], width)
        self.matrix = sparse.csr_array(sparse.vstack(matrices))  # column i has the features of index i
        self.n_rows = self.matrix.shape[0]
        self.columns = {"label": np.concatenate(labels)}
        if (self.columns["label"] % 1 == 0).all():
            self.columns["label"] = self.columns["label"].astype(np.int64)
        if sum(map(len, query_ids)) == self.n_rows:
            self.columns["qid"] = np.concatenate(query_ids)
        for name in (*self.target_names, *self.column_by_role.values(), *self.passthrough_names):
            if name not in self.columns:
                raise ValueError(
                    f"{self.paths[0]} is a LibSVM file, in which flags can name only "
                    f"{' and '.join(map(repr, self.columns))}; got {name!r}."
                )

    def infer_features(self, ignored_names: list[str], categorical_names: list[str]) -> None:
        if ignored_names or categorical_names:
            raise ValueError("--ignore and --categorical-features do not apply to a LibSVM file.")
        if self.first_index is None:
            self.first_index = 0 if self._has_index(0) else 1
        self._select_features(self.first_index, self.matrix.shape[1] - self.first_index)

    def match_features(self, schema: Schema) -> None:
        for first_index in (0, 1):
            if self.first_index is None and schema.names == _make_names(first_index, len(schema)):
                # The model was fitted on a LibSVM file. Features that were always absent have no effect.
                self._select_features(first_index, len(schema))
                return
        if self.first_index is None:
            if self._has_index(0) == self._has_index(len(schema)):
                raise ValueError(
                    f"The feature indices of the LibSVM file {self.paths[0]} may begin at 0 or at 1. "
                    "Pass --first-index 0 or --first-index 1."
                )
            self.first_index = 0 if self._has_index(0) else 1
        if self.matrix.shape[1] > self.first_index + len(schema) or self._has_index(self.first_index - 1):
            raise ValueError(
                f"The feature indices of the LibSVM file {self.paths[0]} must be from {self.first_index} to "
                f"{self.first_index + len(schema) - 1} for this model."
            )
        self._select_features(self.first_index, len(schema))

    def annotate_schema(self, schema: Schema) -> Schema:
        names = _make_names(self.first_index or 0, len(schema))
        columns = (replace(column, name=name) for column, name in zip(schema.columns, names, strict=True))
        return replace(schema, columns=tuple(columns))

    def read_features(self) -> Any:
        return self.matrix

    def iter_batches(self, schema: Schema, n_result_columns: int) -> Iterator[InputBatch]:
        batch_size = max(MIN_BATCH_ROWS, BATCH_ELEMENTS // n_result_columns)
        offset = self.read_role("offset")
        for start in range(0, self.n_rows, batch_size):
            rows = slice(start, start + batch_size)
            columns = [(name, self.columns[name][rows]) for name in self.passthrough_names]
            yield InputBatch(self.matrix[rows], None if offset is None else offset[rows], columns)

    def read_target(self, classes: np.ndarray | None = None, allow_labels: bool = False) -> np.ndarray:
        if len(self.target_names) > 1 or "event" in self.column_by_role:
            raise ValueError("A LibSVM file has one target, so --event and a second --target do not apply.")
        return self.columns[self.target_names[0]]

    def read_role(self, role: str) -> Any:
        return self.columns[self.column_by_role[role]] if role in self.column_by_role else None

    def _has_index(self, index: int) -> bool:
        return bool((self.matrix.indices == index).any())

    def _select_features(self, first_index: int, n_features: int) -> None:
        self.matrix.resize(self.n_rows, first_index + n_features)
        self.matrix = self.matrix[:, first_index:]
        self.n_features = n_features


def _make_names(first_index: int, n_features: int) -> tuple[str, ...]:
    return tuple(map(str, range(first_index, first_index + n_features)))


def _load_file(file: InputFile) -> tuple[Any, np.ndarray, np.ndarray]:
    from sklearn.datasets import load_svmlight_file  # slow to import

    with file.translate_errors():
        if not file.is_libsvm:
            raise ValueError("it is not a LibSVM file, unlike the other input files")
        with pyarrow.input_stream(file.local_path) as stream:
            return load_svmlight_file(io.BufferedReader(stream), zero_based=True, query_id=True)
