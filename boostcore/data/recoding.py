"""Conversion of category codes between two schemas that differ only in their labels."""

from itertools import count, repeat
from typing import Any

import numpy as np

from boostcore.data.schema import Schema
from boostcore.data.table import Block, Table, to_dense
from boostcore.data.table_views import ALL, stack_columns

ABSENT = -1  # the code of a label that the target schema lacks


def create_code_maps(source: Schema, target: Schema) -> dict[int, np.ndarray]:
    """Return the target code of each source code, by the index of each column whose labels differ."""
    code_maps = {}
    for index, old in source.encoded_columns.items():
        new = target.columns[index]
        if old is new or old.labels is None or new.labels is None:
            continue
        old_labels, new_labels = old.labels.tolist(), new.labels.tolist()
        if old_labels != new_labels:
            codes = dict(zip(new_labels, count()))
            code_maps[index] = np.fromiter(map(codes.get, old_labels, repeat(ABSENT)), np.int64)
    return code_maps


def recode_table(table: Table, source: Schema, target: Schema) -> Table:
    """Return a view of a table of `source` with the codes of `target`, and NaN for a label that it lacks."""
    code_maps = create_code_maps(source, target)
    return RecodedTable(table, code_maps) if code_maps else table


class RecodedTable(Table):
    """A view of a table that replaces the codes of some columns."""

    def __init__(self, table: Table, code_maps: dict[int, np.ndarray]) -> None:
        self.table = table
        # The last value of each column is for a missing code.
        self.new_values = {
            column: np.append(np.where(code_map == ABSENT, np.nan, code_map), np.nan)
            for column, code_map in code_maps.items()
        }
        self.n_rows, self.n_columns = table.n_rows, table.n_columns
        self.is_sparse = table.is_sparse
        self.is_streamed = table.is_streamed

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        block = self.table.read(rows, columns)
        selected = range(self.n_columns)[columns]
        indices = [selected.index(column) for column in self.new_values if column in selected]
        if not indices:
            return block
        codes = to_dense(block[:, indices])
        codes = np.nan_to_num(codes, nan=-1).astype(np.intp)
        values = np.column_stack(
            [self.new_values[selected[index]][old] for index, old in zip(indices, codes.T, strict=True)]
        )
        if isinstance(block, np.ndarray):
            block = np.array(block, np.promote_types(block.dtype, np.float32))
            block[:, indices] = values
            return block
        order = np.arange(len(selected))
        order[indices] = len(selected) + np.arange(len(indices))
        block = stack_columns([block.astype(np.float64), values])[:, order]
        block.sort_indices()
        return block

    def read_raw(self, rows: slice | np.ndarray, column: int) -> list[Any]:
        return self.table.read_raw(rows, column)

    def get_block_size(self) -> int:
        return self.table.get_block_size()
