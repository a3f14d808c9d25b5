"""The inputs of a report, and the intermediate results that several of its sections use."""

from functools import cached_property
from typing import Any

import numpy as np

from boostcore.data.dataset import get_model_table
from boostcore.data.table import Block, Table
from boostcore.data.table_views import ArrayTable, take_rows
from boostcore.explain.explanation import Explanation
from boostcore.explain.shap import explain_predictions
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.inspection.inputs import get_fitted_model, read_labeled_rows
from boostcore.inspection.metrics import BoundMetric, compute_metrics, get_metric_names
from boostcore.inspection.partial_dependence import PartialDependence, has_grid, partial_dependence
from boostcore.inspection.permutation_importance import PermutationImportance, compute_permutation_importance
from boostcore.model.importance import compute_importance
from boostcore.runtime.thread_count import resolve_thread_count

MIN_SAMPLE_ROWS = 50
MAX_SAMPLE_ROWS = 2000
MAX_SAMPLE_ELEMENTS = 4_000_000  # n_rows * n_columns * n_outputs
N_STAGES = 24
MAX_PERMUTED_COLUMNS = 20
N_PERMUTATIONS = 3
N_PARTIAL_DEPENDENCES = 4
GRID_SIZE = 30
MIN_EXPLAINED_ROWS = 20
MAX_EXPLAINED_NODE_VISITS = 400_000_000  # n_rows * n_nodes; takes a few seconds


class ReportContext:
    """A fitted estimator, the evaluation data, and its raw scores and metrics on that data."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, offset: Any, qid: Any, sample_weight: Any = None
    ) -> None:
        self.estimator = estimator
        self.X = X
        self.y = y
        self.offset = offset
        self.sample_weight = sample_weight
        self.model = get_fitted_model(estimator)
        self.predictor: ModelPredictor = estimator.predictor_
        self.input_table = get_model_table(X, self.model.schema)  # including the rows of weight 0
        self.rows = read_labeled_rows(estimator, self.input_table, y, sample_weight, offset, qid)
        self.table = self.rows.table
        self.target = self.rows.target
        self.raw_scores = self.rows.predict_raw_scores(estimator)
        self.primary_metric_name, *other_names = get_metric_names(self.model)
        self.primary_metric = BoundMetric(self.predictor, self.target, self.primary_metric_name)
        self.primary_score = self.primary_metric.compute_score(self.raw_scores)
        self.metrics = {self.primary_metric_name: self.primary_score}
        self.metrics |= compute_metrics(self.predictor, self.target, self.raw_scores, other_names)

    @property
    def n_threads(self) -> int:
        return resolve_thread_count(self.estimator.n_jobs)

    @cached_property
    def gain_fractions(self) -> np.ndarray:
        gains = compute_importance(self.model, "gain")
        return gains / (gains.sum() or 1)

    @cached_property
    def sample_rows(self) -> np.ndarray:
        """Sorted indices of a random sample of rows, or of complete queries, for the expensive analyses."""
        max_rows = MAX_SAMPLE_ELEMENTS // self.table.n_columns // self.raw_scores.shape[1]
        sample_size = min(MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, max_rows))
        unit_ids = np.arange(len(self.target)) if self.target.query is None else self.target.query
        sort_keys = np.random.default_rng(0).permutation(unit_ids.max() + 1)[unit_ids]
        max_key = np.sort(sort_keys)[:sample_size][-1]
        return np.flatnonzero(sort_keys <= max_key)

    @cached_property
    def sample_values(self) -> np.ndarray:
        """The encoded values of the sample, as dense float64 of shape (n_sample_rows, n_columns)."""
        block: Block = self.table.read(self.sample_rows)
        return np.array(block.toarray() if self.table.is_sparse else block, np.float64)

    @cached_property
    def sample_raw_values(self) -> dict[int, list[Any]]:
        """The texts and vectors of the sample, by column."""
        return {
            column: self.table.read_raw(self.sample_rows, column) for column in self.model.schema.raw_columns
        }

    @cached_property
    def sample_offset(self) -> np.ndarray | None:
        """The offset of the sample, as a user would pass it."""
        offset = self.target.take(self.sample_rows).offset
        if offset is None or not self.model.offset_replaces_base_score:
            return offset
        return offset + self.model.forest.base_score

    @cached_property
    def staged_metric(self) -> tuple[np.ndarray, np.ndarray]:
        """Log-spaced round counts up to n_rounds, and the primary metric of the model truncated to each."""
        forest = self.model.forest
        round_counts = np.unique(np.geomspace(1, max(forest.n_rounds, 1), N_STAGES).round().astype(int))
        table = self.predictor.to_table(self.table)
        raw_scores = np.zeros_like(self.raw_scores) + forest.base_score
        if self.offset is not None:
            raw_scores = raw_scores + self.target.offset
        metric_values = []
        for start, stop in zip([0, *round_counts[:-1]], round_counts, strict=True):
            stage_predictor = ForestPredictor(forest.rounds(start, stop))
            raw_scores += stage_predictor.predict_raw_scores(table, self.n_threads) - forest.base_score
            metric_values.append(self.primary_metric.compute_score(raw_scores).model)
        return round_counts, np.array(metric_values)

    @cached_property
    def sample_table(self) -> Table:
        return ArrayTable(self.sample_values, self.sample_raw_values)

    def compute_permutation_importance(self) -> PermutationImportance:
        """Return the degradation of the primary metric on the sample, for the columns of highest gain."""
        columns = np.argsort(-self.gain_fractions, kind="stable")[:MAX_PERMUTED_COLUMNS].tolist()
        generator = np.random.default_rng(0)
        permutations = [generator.permutation(len(self.sample_rows)) for _ in range(N_PERMUTATIONS)]
        target = self.target.take(self.sample_rows)
        return compute_permutation_importance(
            self.predictor,
            self.sample_table,
            target,
            self.primary_metric_name,
            columns,
            permutations,
            self.n_threads,
        )

    def compute_partial_dependences(self) -> list[PartialDependence]:
        """Return the partial dependence on the sample, for the columns of highest gain that have a grid."""
        columns = self.model.schema.columns
        ranked = np.argsort(-self.gain_fractions, kind="stable")[: np.count_nonzero(self.gain_fractions)]
        names = [columns[index].name for index in ranked if has_grid(columns[index])][:N_PARTIAL_DEPENDENCES]
        options = {"sample_weight": self.rows.get_weight()[self.sample_rows], "offset": self.sample_offset}
        return [
            partial_dependence(self.estimator, self.sample_table, name, grid=GRID_SIZE, ice=True, **options)
            for name in names
        ]

    def explain_sample(self) -> Explanation:
        """Compute SHAP values for a subset of the sample, which is smaller for a forest with more nodes."""
        n_nodes = len(self.model.forest.feature)
        n_rows = np.clip(
            MAX_EXPLAINED_NODE_VISITS // (n_nodes + 1), MIN_EXPLAINED_ROWS, len(self.sample_rows)
        )
        rows = np.random.default_rng(0).permutation(len(self.sample_rows))[:n_rows]
        offset = None if self.sample_offset is None else self.sample_offset[rows]
        table = take_rows(self.sample_table, rows)
        return explain_predictions(self.predictor, table, offset=offset, n_threads=self.n_threads)
