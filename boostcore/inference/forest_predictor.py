"""Raw scores of a forest for a table: engine selection, and the division of rows among threads."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from boostcore.data.table import Table
from boostcore.inference.bitvector_engine import BitvectorEngine
from boostcore.inference.engine import ForestAnalysis, PredictionEngine
from boostcore.inference.node_order import TILE_ROWS
from boostcore.inference.quantized_traversal_engine import QuantizedTraversalEngine
from boostcore.inference.traversal_engine import TraversalEngine
from boostcore.model.forest import Forest
from boostcore.runtime.thread_pool import get_thread_pool

# The alternatives to TraversalEngine, which supports every forest and is the default.
BATCH_ENGINES: tuple[type[PredictionEngine], ...] = (BitvectorEngine, QuantizedTraversalEngine)

MIN_TASK_CYCLES = 4e5  # less work amortizes neither another thread nor the construction of a batch engine
MAX_TASK_CYCLES = 4e8  # more work would delay Ctrl-C
TASKS_PER_THREAD = 4
EXPECTED_CALLS = 5  # the number of calls over which the setup cost of an engine is amortized
MAX_ACCUMULATED_SCORES = 128  # with so few scores, an engine call per round costs more than the traversal

Task = TypeVar("Task")


class ForestPredictor:
    """Predicts with the engine of lowest estimated cost.

    Engines are constructed on first use and are immutable, so any number of threads can share a predictor.

    Parameters
    ----------
    forest : Forest
        The trees. Every table passed to a method must have its `n_features` columns.
    """

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self._analysis = ForestAnalysis(forest)
        self._batch_engines: dict[type[PredictionEngine], PredictionEngine] = {}

    def __reduce__(self) -> tuple[type, tuple[Forest]]:
        return ForestPredictor, (self.forest,)

    @cached_property
    def traversal_engine(self) -> TraversalEngine:
        return TraversalEngine(self._analysis)

    @cached_property
    def _traversal_cycles_per_row(self) -> float:
        """Cached for the latency of small batches. The estimate is linear in rows and ignores sparsity."""
        return TraversalEngine.estimate_cycles(self._analysis, 1, False)

    def add_scores(self, table: Table, out: np.ndarray, n_threads: int = 1) -> None:
        """Add the leaf values of every tree, but not the base score, to `out`.

        Parameters
        ----------
        table : Table of shape (n_rows, n_features)
            The feature values.
        out : ndarray of float64, shape (n_rows, n_outputs)
            The C-contiguous scores, updated in place.
        n_threads : int, default=1
            The maximum number of threads.
        """
        expected_shape = (table.n_rows, self.forest.n_outputs)
        if out.shape != expected_shape:
            raise ValueError(f"out must have shape {expected_shape}; got {out.shape}.")
        engine, row_ranges = self._plan_tasks(table, n_threads)

        def add_range(rows: slice) -> None:
            engine.add_scores(table.read(rows), out[rows])

        _run_tasks(add_range, row_ranges, _count_reader_threads(table, n_threads))

    def predict_raw_scores(
        self, table: Table, n_threads: int = 1, offset: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the raw scores. The trees are added to the sum of the base score and `offset`.

        Parameters
        ----------
        table : Table of shape (n_rows, n_features)
            The feature values.
        n_threads : int, default=1
            The maximum number of threads.
        offset : ndarray of shape (n_rows, n_outputs) or (n_rows, 1), optional
            Added to the base score.

        Returns
        -------
        ndarray of float64, shape (n_rows, n_outputs)
        """
        out = np.empty((table.n_rows, self.forest.n_outputs))
        self.stream_scores(table, out.__setitem__, n_threads, offset)
        return out

    def stream_scores(
        self,
        table: Table,
        consume: Callable[[slice, np.ndarray], None],
        n_threads: int = 1,
        offset: np.ndarray | None = None,
    ) -> None:
        """Call `consume(rows, raw_scores)` for each row range, on the thread that has the scores cached.

        The other parameters are those of `predict_raw_scores`.
        """
        engine, row_ranges = self._plan_tasks(table, n_threads)

        def predict_range(rows: slice) -> None:
            scores = self._create_initial_scores(rows, offset)
            engine.add_scores(table.read(rows), scores)
            consume(rows, scores)

        _run_tasks(predict_range, row_ranges, _count_reader_threads(table, n_threads))

    def predict_leaves(self, table: Table, n_threads: int = 1) -> np.ndarray:
        """Return the node index, within its tree, of each row's leaf: int32, shape (n_rows, n_trees)."""
        out = np.empty((table.n_rows, self.forest.n_trees), np.int32)
        engine = self.traversal_engine
        roots = self.forest.tree_start[:-1]

        def predict_range(rows: slice) -> None:
            np.subtract(engine.predict_leaves(table.read(rows)), roots, out=out[rows])

        cycles = table.n_rows * self._traversal_cycles_per_row
        row_ranges = _split_rows(table, cycles, TILE_ROWS, n_threads)
        _run_tasks(predict_range, row_ranges, _count_reader_threads(table, n_threads))
        return out

    def predict_staged_scores(
        self, table: Table, n_threads: int = 1, offset: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the raw scores after each round, in arrays that do not overlap. The table is read once.

        The parameters and the shape of the scores are those of `predict_raw_scores`.
        """
        forest = self.forest
        engine = self.traversal_engine
        out = self._create_initial_scores(slice(0, table.n_rows), offset)
        round_offsets = np.searchsorted(forest.tree_round, np.arange(forest.n_rounds + 1))
        if 0 < out.size <= MAX_ACCUMULATED_SCORES and forest.linear_terms is None:
            yield from self._accumulate_trees(table, out)[round_offsets[1:]]
            return
        cycles = table.n_rows * self._traversal_cycles_per_row
        row_ranges = _split_rows(table, cycles / max(forest.n_rounds, 1), TILE_ROWS, n_threads)
        blocks = [(table.read(rows), out[rows]) for rows in row_ranges]
        for tree_start, tree_stop in pairwise(round_offsets.tolist()):
            tasks = [(block, scores, tree_start, tree_stop) for block, scores in blocks]
            _run_tasks(lambda task: engine.add_scores(*task), tasks, n_threads)
            yield out.copy()

    def _accumulate_trees(self, table: Table, initial_scores: np.ndarray) -> np.ndarray:
        """Return the scores after 0, 1, 2, ... trees, of shape (n_trees + 1, n_rows, n_outputs)."""
        forest = self.forest
        leaves = self.traversal_engine.predict_leaves(table.read(slice(0, table.n_rows)))
        terms = np.full((forest.n_trees + 1, *initial_scores.shape), -0.0)  # x + -0.0 is bitwise x
        terms[0] = initial_scores
        for index, leaf_values in enumerate(forest.value.T):
            terms[np.arange(1, len(terms)), :, forest.tree_output + index] = leaf_values[leaves.T]
        return np.cumsum(terms, axis=0, out=terms)

    def _create_initial_scores(self, rows: slice, offset: np.ndarray | None) -> np.ndarray:
        scores = self.forest.base_score[None].repeat(rows.stop - rows.start, axis=0)
        if offset is not None:
            scores += offset[rows]
        return scores

    def _plan_tasks(self, table: Table, n_threads: int) -> tuple[PredictionEngine, list[slice]]:
        """Return the engine for `table`, and the row range of each task."""
        engine, cycles = self._select_engine(table.n_rows, table.is_sparse)
        return engine, _split_rows(table, cycles, engine.rows_per_block, n_threads)

    def _select_engine(self, n_rows: int, is_sparse: bool) -> tuple[PredictionEngine, float]:
        """Return the cheapest engine that supports the forest, and its estimated cycles without setup."""
        analysis = self._analysis
        best_type = None
        best_cycles = best_cost = n_rows * self._traversal_cycles_per_row
        if best_cycles > MIN_TASK_CYCLES:
            for engine_type in BATCH_ENGINES:
                cost = cycles = engine_type.estimate_cycles(analysis, n_rows, is_sparse)
                is_constructed = engine_type in self._batch_engines
                if not is_constructed:
                    cost += engine_type.estimate_setup_cycles(analysis) / EXPECTED_CALLS
                if cost < best_cost and (is_constructed or engine_type.supports(analysis)):
                    best_type, best_cycles, best_cost = engine_type, cycles, cost
        if best_type is None:
            return self.traversal_engine, best_cycles
        if best_type not in self._batch_engines:
            self._batch_engines[best_type] = best_type(analysis)
        return self._batch_engines[best_type], best_cycles


def _split_rows(table: Table, cycles: float, min_rows: int, n_threads: int) -> list[slice]:
    """Split the rows into ranges of whole tiles, of at least `min_rows` if every thread still gets one."""
    n_rows = table.n_rows
    n_tasks = min(TASKS_PER_THREAD * n_threads, max(n_rows // min_rows, n_threads))
    n_tasks = max(min(n_tasks, int(cycles / MIN_TASK_CYCLES)), int(cycles / MAX_TASK_CYCLES) + 1)
    if n_tasks > n_threads:
        n_tasks -= n_tasks % n_threads
    task_rows = min(TILE_ROWS * math.ceil(max(n_rows, 1) / n_tasks / TILE_ROWS), table.get_block_size())
    return [slice(start, min(start + task_rows, n_rows)) for start in range(0, n_rows, task_rows)]


def _count_reader_threads(table: Table, n_threads: int) -> int:
    return 1 if table.is_streamed else n_threads


def _run_tasks(function: Callable[[Task], None], tasks: list[Task], n_threads: int) -> None:
    if n_threads > 1 and len(tasks) > 1:
        get_thread_pool(n_threads).map(lambda task, _: function(task), tasks)
    else:
        for task in tasks:
            function(task)
