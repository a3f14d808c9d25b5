"""SHAP values of a forest for a table, computed in steps of bounded memory and time.

The sums of each row are accumulated kernel by kernel, and within a kernel tree by tree. Both orders depend
only on the forest and the background, so the result is bitwise identical for any thread count and any batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from boostcore.data.table import Table
from boostcore.explain.feature_groups import FeatureGroups
from boostcore.explain.interventional import InterventionalKernel
from boostcore.explain.linear_terms import LinearTermKernel
from boostcore.explain.lookup_tables import ShapLookupTables
from boostcore.explain.path_dependent import QuadratureKernel
from boostcore.explain.tree_paths import LANES, TreePaths
from boostcore.model.forest import LEAF, Forest
from boostcore.runtime.thread_pool import get_thread_pool

MAX_ELEMENTS_PER_THREAD = 1 << 21  # of the working arrays for one thread's rows
MAX_ROWS_PER_THREAD = 8192
MAX_LOOKUP_TABLE_ELEMENTS = 1 << 23  # per model
MAX_STEP_CYCLES = 400_000_000  # one thread's work between checks for Ctrl-C, by an upper estimate
MAX_PATTERN_TABLE_ROWS = 2048  # the rows that share a table of patterns; more would not fit in the cache
MAX_BACKGROUND_BATCH_ROWS = 4096
MAX_ROWS_FOR_SINGLE_LANE = 4  # for this few, one row at a time is faster than a nearly empty row group
LINEAR_TREE_COST_FACTOR = 8

ShapKernel = QuadratureKernel | ShapLookupTables | InterventionalKernel | LinearTermKernel
KernelPass = tuple[ShapKernel, np.ndarray]  # a kernel, and the indices of the trees that it adds


class Explainer:
    """The state that is computed once per forest. Threads can share it.

    Parameters
    ----------
    forest : Forest
        The trees. Its features are the input columns, followed by the derived features.
    derived_sources : sequence of sequence of int, default=()
        The indices of the source columns of each derived feature.
    """

    def __init__(self, forest: Forest, derived_sources: Sequence[Sequence[int]] = ()) -> None:
        n_columns = forest.n_features - len(derived_sources)
        features = np.unique(forest.feature[forest.feature != LEAF])
        source_columns = [
            (feature,) if feature < n_columns else derived_sources[feature - n_columns]
            for feature in features.tolist()
        ]
        self.feature_groups = FeatureGroups(source_columns, n_columns)
        self.forest = forest
        self.paths = TreePaths(forest, features, self.feature_groups.group_indices)
        self._path_dependent: dict[bool, PathDependentShap] = {}  # by `interactions`
        self._interventional: InterventionalShap | None = None  # the last one, if it has a single batch

    def compute_shap_values(
        self, table: Table, background: Table | None = None, interactions: bool = False, n_threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Compute the SHAP values of the input columns, and optionally their interaction values.

        Parameters
        ----------
        table : Table of shape (n_rows, n_features)
            The rows to explain, including their derived features.
        background : Table of shape (n_background_rows, n_features), optional
            If given, the values are interventional; otherwise they are path-dependent. It must not be
            modified between calls that pass the same object.
        interactions : bool, default=False
            Whether to compute the interaction values.
        n_threads : int, default=1
            The maximum number of threads.

        Returns
        -------
        values : ndarray of float64, shape (n_rows, n_columns, n_outputs)
        interaction_values : ndarray of float64, shape (n_rows, n_columns, n_columns, n_outputs), or None
        """
        n_columns = self.feature_groups.n_columns
        n_outputs = self.paths.n_outputs
        values = np.zeros((table.n_rows, n_columns, n_outputs))
        interaction_values = None
        if interactions:
            interaction_values = np.zeros((table.n_rows, n_columns, n_columns, n_outputs))
        if len(self.feature_groups):
            algorithm = self._get_algorithm(background, interactions)
            for rows in _split_range(0, table.n_rows, algorithm.rows_per_thread * n_threads):
                sums = algorithm.compute_sums(_read_features(table, rows, self.paths.features), n_threads)
                self.feature_groups.write_values(sums, values[rows])
                if interaction_values is not None:
                    self.feature_groups.write_interactions(sums, interaction_values[rows])
        return values, interaction_values

    def _get_algorithm(self, background: Table | None, interactions: bool) -> "ShapAlgorithm":
        if background is not None:
            return self._get_interventional_algorithm(background, interactions)
        if interactions not in self._path_dependent:
            self._path_dependent[interactions] = PathDependentShap(self.forest, self.paths, interactions)
        return self._path_dependent[interactions]

    def _get_interventional_algorithm(self, background: Table, interactions: bool) -> "InterventionalShap":
        cached = self._interventional
        if cached is not None and cached.background is background and cached.interactions == interactions:
            return cached
        algorithm = InterventionalShap(self.forest, self.paths, interactions, background)
        self._interventional = algorithm if algorithm.cached_passes else None
        return algorithm


class ShapAlgorithm(ABC):
    """Runs kernels on a block of rows. Subclasses select the kernels and the size of a row group."""

    background_batch_rows = 0  # the rows that each task processes in addition to the rows to explain

    def __init__(
        self, forest: Forest, paths: TreePaths, interactions: bool, extra_edge_cycles: np.ndarray | int = 0
    ) -> None:
        self.forest = forest
        self.paths = paths
        self.interactions = interactions
        edge_cycles = (paths.tree_n_slots + 2) * paths.leaf_width + extra_edge_cycles
        self.tree_cycles = paths.tree_n_edges * edge_cycles  # per row
        self.linear_trees = np.flatnonzero(forest.count_tree_terms())
        self.tree_cycles[self.linear_trees] *= LINEAR_TREE_COST_FACTOR
        self.n_sums = paths.n_feature_groups
        if interactions:
            self.tree_cycles *= paths.tree_n_slots
            self.n_sums += paths.n_feature_groups * (paths.n_feature_groups - 1) // 2
        n_row_elements = _count_row_elements(paths) + self.n_sums * paths.n_outputs
        max_rows = min(
            MAX_ROWS_PER_THREAD,
            MAX_ELEMENTS_PER_THREAD // n_row_elements,
            MAX_STEP_CYCLES // int(self.tree_cycles.max()),
        )
        self.rows_per_thread = max(max_rows // LANES, 1) * LANES

    @abstractmethod
    def choose_lane_count(self, n_rows: int, n_threads: int) -> int:
        """Return the size of a row group: the number of rows that a kernel processes together."""

    @abstractmethod
    def iter_passes(self) -> Iterator[KernelPass]:
        """Yield the kernels in the order in which they add to the sums."""

    def compute_sums(self, block: np.ndarray, n_threads: int) -> np.ndarray:
        """Map a block of shape (n_rows, len(paths.features)) to sums of shape (n_rows, n_sums, n_outputs).

        The sums are those of the feature groups, followed with `interactions` by those of their pairs.
        """
        columns = _to_row_groups(block, self.choose_lane_count(len(block), n_threads))
        n_row_groups, _, n_lanes = columns.shape
        sums = np.zeros((n_row_groups, self.n_sums, self.paths.n_outputs, n_lanes))
        chunks = _split_range(0, n_row_groups, _divide_up(n_row_groups, 4 * n_threads))
        tasks = [(columns[chunk], sums[chunk]) for chunk in chunks]
        n_thread_rows = _divide_up(n_row_groups, n_threads) * (n_lanes + self.background_batch_rows)
        for kernel, trees in self.iter_passes():
            for step_trees in self._split_trees(trees, n_thread_rows):
                self._run_step(kernel, step_trees, tasks, n_threads)
        return sums.transpose(0, 3, 1, 2).reshape(n_row_groups * n_lanes, self.n_sums, -1)[: len(block)]

    def _run_step(
        self,
        kernel: ShapKernel,
        trees: np.ndarray,
        tasks: list[tuple[np.ndarray, np.ndarray]],
        n_threads: int,
    ) -> None:
        get_thread_pool(n_threads).map(
            lambda task, _: kernel.add_contributions(task[0], task[1], trees, self.interactions), tasks
        )

    def _split_trees(self, trees: np.ndarray, n_rows: int) -> Iterator[np.ndarray]:
        """Split `trees` into consecutive steps of about MAX_STEP_CYCLES for `n_rows` rows."""
        step_indices = self.tree_cycles[trees].cumsum() // max(MAX_STEP_CYCLES // n_rows, 1)
        offsets = (step_indices[1:] != step_indices[:-1]).nonzero()[0] + 1
        return (trees[start:stop] for start, stop in pairwise([0, *offsets.tolist(), len(trees)]))


class PathDependentShap(ShapAlgorithm):
    """Uses lookup tables for the trees with few distinct splits, and quadrature for the others."""

    def __init__(self, forest: Forest, paths: TreePaths, interactions: bool) -> None:
        super().__init__(forest, paths, interactions)
        quadrature = QuadratureKernel(paths)
        lookup_tables = ShapLookupTables(paths, quadrature, interactions, MAX_LOOKUP_TABLE_ELEMENTS)
        other_trees = np.setdiff1d(np.flatnonzero(paths.tree_n_edges), lookup_tables.trees)
        self._passes: list[KernelPass] = [(lookup_tables, lookup_tables.trees), (quadrature, other_trees)]
        if len(self.linear_trees):
            self._passes.append((LinearTermKernel(paths, forest), self.linear_trees))

    def choose_lane_count(self, n_rows: int, n_threads: int) -> int:
        return 1 if n_rows <= MAX_ROWS_FOR_SINGLE_LANE else LANES

    def iter_passes(self) -> Iterator[KernelPass]:
        return ((kernel, trees) for kernel, trees in self._passes if len(trees))


class InterventionalShap(ShapAlgorithm):
    """The values are means over the background rows, so the background can be processed in batches."""

    def __init__(self, forest: Forest, paths: TreePaths, interactions: bool, background: Table) -> None:
        background_row_cycles = (80 if interactions else 16) * int(paths.tree_n_edges.max())
        max_rows = min(
            MAX_ELEMENTS_PER_THREAD // _count_row_elements(paths), MAX_STEP_CYCLES // background_row_cycles
        )
        self.background = background
        self.background_batch_rows = min(max(max_rows, 16), MAX_BACKGROUND_BATCH_ROWS, background.n_rows)
        n_patterns = np.minimum(1 << np.minimum(paths.tree_n_slots, 30), self.background_batch_rows)
        super().__init__(forest, paths, interactions, extra_edge_cycles=n_patterns)
        has_single_batch = self.background_batch_rows == background.n_rows
        self.cached_passes = list(self._read_passes()) if has_single_batch else None

    def choose_lane_count(self, n_rows: int, n_threads: int) -> int:
        n_row_groups = _divide_up(n_rows, MAX_PATTERN_TABLE_ROWS * n_threads) * n_threads
        return _divide_up(n_rows, n_row_groups)

    def iter_passes(self) -> Iterator[KernelPass]:
        return iter(self.cached_passes or self._read_passes())

    def _read_passes(self) -> Iterator[KernelPass]:
        for rows in _split_range(0, self.background.n_rows, self.background_batch_rows):
            batch = _read_features(self.background, rows, self.paths.features).T.copy()
            yield InterventionalKernel(self.paths, batch), np.flatnonzero(self.paths.tree_n_edges)
            if len(self.linear_trees):
                yield LinearTermKernel(self.paths, self.forest, batch), self.linear_trees

    def compute_sums(self, block: np.ndarray, n_threads: int) -> np.ndarray:
        return super().compute_sums(block, n_threads) / self.background.n_rows


def _count_row_elements(paths: TreePaths) -> int:
    """Count the features of one row and the 64-bit words of its patterns."""
    return len(paths.features) + paths.max_depth * (paths.max_slots // 64 + 1)


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _split_range(start: int, stop: int, size: int) -> Iterator[slice]:
    return (slice(offset, min(offset + size, stop)) for offset in range(start, stop, size))


def _read_features(table: Table, rows: slice, features: np.ndarray) -> np.ndarray:
    """Return dense float64 (n_rows, len(features)). The other columns are held for only one block."""
    row_ranges = _split_range(rows.start, rows.stop, table.get_block_size())
    blocks = (table.read(block_rows)[:, features] for block_rows in row_ranges)
    dense_blocks = [block.toarray() if table.is_sparse else block for block in blocks]
    return np.concatenate(dense_blocks, dtype=np.float64)


def _to_row_groups(block: np.ndarray, n_lanes: int) -> np.ndarray:
    """Convert (n_rows, n_features) to (n_row_groups, n_features, n_lanes), padded with rows of zeros."""
    padded = np.zeros((_divide_up(len(block), n_lanes) * n_lanes, block.shape[1]))
    padded[: len(block)] = block
    return padded.reshape(-1, n_lanes, block.shape[1]).swapaxes(1, 2).copy()
