"""The interface through which the commands read their input files."""

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from boostcore.cli.arguments import ROLE_HELP
from boostcore.cli.input_file import InputFile
from boostcore.data.schema import Schema

NamedColumns = list[tuple[str, Any]]


class InputBatch(NamedTuple):
    X: Any
    offset: np.ndarray | None
    passthrough_columns: NamedColumns


class CommandInput(ABC):
    """Input files, and the use that the command's flags make of each column.

    Call `infer_features` or `match_features` first: they set `n_rows` and `n_features`.
    """

    n_rows: int
    n_features: int

    def __init__(self, files: list[InputFile], arguments: Namespace) -> None:
        self.paths = [file.path for file in files]
        self.task: str | None = getattr(arguments, "task", None)
        self.target_names: list[str] = getattr(arguments, "target", [])
        self.column_by_role: dict[str, str] = {
            role: getattr(arguments, role) for role in ROLE_HELP if getattr(arguments, role, None) is not None
        }
        self.passthrough_names: list[str] = getattr(arguments, "keep", [])

    def resolve_name(self, name: str) -> str:
        """Return the name of the feature that a flag calls `name`."""
        return name

    @abstractmethod
    def infer_features(self, ignored_names: list[str], categorical_names: list[str]) -> None:
        """Use each column that has no other purpose as a feature, and infer its type from its cells."""

    @abstractmethod
    def match_features(self, schema: Schema) -> None:
        """Use the columns of a fitted model's `schema` as the features, with the types that it specifies."""

    @abstractmethod
    def annotate_schema(self, schema: Schema) -> Schema:
        """Add to the `schema` of the result of `read_features` what is needed to read similar files."""

    @abstractmethod
    def read_features(self) -> Any:
        """Return X, of shape (n_rows, n_features)."""

    @abstractmethod
    def iter_batches(self, schema: Schema, n_result_columns: int) -> Iterator[InputBatch]:
        """Yield the rows in file order, in batches that leave room for `n_result_columns` more columns."""

    @abstractmethod
    def read_target(self, classes: np.ndarray | None = None, allow_labels: bool = False) -> np.ndarray:
        """Return y, of shape (n_rows,) or (n_rows, n_columns): the targets, followed by any event column.

        The targets are parsed to match `classes` if that is not None. Otherwise they must be numeric,
        unless `allow_labels` is True and there is one target. Missing values require several targets.
        """

    @abstractmethod
    def read_role(self, role: str) -> Any:
        """Return the values of the column that has `role`, or None if no column has it."""
