"""The groups of features that receive Shapley values, and the mapping of those values to input columns."""

from collections.abc import Sequence

import numpy as np


class FeatureGroups:
    """Features that have the same source columns form one group, which is present or absent as a unit.

    So a statistic of one column is attributed to that column. A feature of several columns is in a separate
    group, whose value is divided equally among those columns.

    Parameters
    ----------
    source_columns : sequence of sequence of int
        The source columns of each feature that the forest uses.
    n_columns : int
        The number of input columns.

    Attributes
    ----------
    group_indices : ndarray of int32, shape (len(source_columns),)
        The group of each feature. The groups of a single column come first.
    """

    def __init__(self, source_columns: Sequence[Sequence[int]], n_columns: int) -> None:
        keys = [tuple(sorted(set(columns))) for columns in source_columns]
        distinct_keys = sorted(set(keys), key=lambda key: (len(key), key))
        group_by_key = {key: group for group, key in enumerate(distinct_keys)}
        self.group_indices = np.array([group_by_key[key] for key in keys], np.int32)
        self.n_columns = n_columns
        self._single_columns = np.array([key[0] for key in distinct_keys if len(key) == 1], np.intp)
        self._multi_columns = [list(key) for key in distinct_keys if len(key) > 1]

    def __len__(self) -> int:
        return len(self._single_columns) + len(self._multi_columns)

    def write_values(self, sums: np.ndarray, out: np.ndarray) -> None:
        """Distribute `sums`, (n_rows, n_sums, ...), into zeroed `out`, (n_rows, n_columns, ...)."""
        n_single = len(self._single_columns)
        out[:, self._single_columns] = sums[:, :n_single]
        for group, columns in enumerate(self._multi_columns, n_single):
            out[:, columns] += sums[:, group, None] / len(columns)

    def write_interactions(self, sums: np.ndarray, out: np.ndarray) -> None:
        """Distribute the sums of the groups and their pairs, with the main effects on the diagonal.

        `sums` has shape (n_rows, n_groups + n_pairs, n_outputs). `out` is zeroed and has shape
        (n_rows, n_columns, n_columns, n_outputs).
        """
        n_rows, _, n_outputs = sums.shape
        n_groups = len(self)
        group_by_group = np.zeros((n_rows, n_groups, n_groups, n_outputs))
        high, low = np.tril_indices(n_groups, -1)
        group_by_group[:, high, low] = group_by_group[:, low, high] = sums[:, n_groups:] / 2
        groups = np.arange(n_groups)
        group_by_group[:, groups, groups] = sums[:, :n_groups] - group_by_group.sum(axis=2)
        column_by_group = np.zeros((n_rows, self.n_columns, n_groups, n_outputs))
        self.write_values(group_by_group, column_by_group)
        self.write_values(column_by_group.swapaxes(1, 2), out)
