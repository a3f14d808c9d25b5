"""The validated rows, targets and constraints of a fit, with none of the user's container types left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from boostcore.data.dataset import Dataset
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.table import Table
from boostcore.data.table_views import take_rows
from boostcore.data.target import Target
from boostcore.model.model import Task
from boostcore.objectives.base import Loss
from boostcore.objectives.registry import make_loss
from boostcore.runtime.cached_property import unlocked_cached_property
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.exact_sum import compute_exact_mean


class EvaluationSet(NamedTuple):
    name: str
    table: Table  # of the schema's columns
    target: Target


class RowStructure(NamedTuple):
    """How the rows depend on one another, which determines the folds and the order of target statistics."""

    split: Literal["shuffled", "groups", "time"] = "shuffled"
    reason: str = "no dependence between rows was found"
    time_column: int | None = None  # that orders the rows
    has_detected_groups: bool = False  # rather than groups that the user passed
    entities_may_recur: bool = False  # whether new rows may belong to the detected groups
    entity_columns: tuple[int, ...] = ()  # that identify a detected entity at prediction
    is_identifier: bool = False  # whether the one entity column is only a name, on which no tree may split


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingProblem:
    """This worker's rows of nonzero weight, and what is to be learned from them."""

    data: Dataset
    target: Target  # its weights include the class weights
    task: Task
    classes: np.ndarray | None = None
    objective: Any
    options: Mapping[str, Any] = field(default_factory=dict)  # of the objective
    evaluation_sets: tuple[EvaluationSet, ...] = ()
    sample_weight: np.ndarray | None = None  # without the class weights
    structure: RowStructure = field(default_factory=RowStructure)
    groups: np.ndarray | None = None  # int64 keys; a fold never divides the rows of one key
    time_quantiles: np.ndarray | None = None  # in [0, 1); None if the time order, if any, is the row order
    monotone: np.ndarray | None = None  # int8 (n_columns,)
    interactions: np.ndarray | None = None  # bool (n_sets, n_columns); an additive model has no sets
    # None unless the model is additive. Then the names of the pairs of variables that may interact.
    additive_pairs: tuple[tuple[str, str], ...] | None = None
    calendar: DerivedFeatures = field(default_factory=DerivedFeatures)  # which every boosting run uses
    allows_statistics: bool = True  # whether `derived_features` includes target statistics
    input_mask: np.ndarray | None = None  # bool (n_input_rows,): False for the input rows of weight 0
    seed: int = 0  # drawn from random_state; the same on all workers
    collective: Collective = SINGLE_PROCESS

    @unlocked_cached_property
    def _row_offset_and_total(self) -> tuple[int, int]:
        return self.collective.get_row_offset_and_total(self.data.n_rows)

    @property
    def row_offset(self) -> int:
        """The global index of this worker's first row."""
        return self._row_offset_and_total[0]

    @property
    def n_total_rows(self) -> int:
        """The number of rows on all workers."""
        return self._row_offset_and_total[1]

    @unlocked_cached_property
    def typical_sample_weight(self) -> float:
        """1, or a smaller power of two if a few large weights leave the typical one far below the mean."""
        if self.target.weight is None:
            return 1.0
        exponents = np.frexp(self.target.weight)[1].astype(np.float64)
        return min(1.0, 2.0 ** round(compute_exact_mean(exponents, None, self.collective) + 2))

    @property
    def is_time_ordered(self) -> bool:
        return self.structure.split == "time"

    def allows_derived_from(self, columns: Sequence[int]) -> bool:
        """Return whether the interaction constraints permit a derived feature of these source columns."""
        sets = self.interactions
        return sets is None or len(columns) == 1 or bool(sets[:, list(columns)].all(axis=1).any())

    def assign_time_blocks(self, n_blocks: int) -> np.ndarray:
        """Return each row's index among `n_blocks` consecutive periods with about equal numbers of rows."""
        if self.time_quantiles is not None:
            return (self.time_quantiles * n_blocks).astype(np.int64)
        return (self.row_offset + np.arange(self.data.n_rows)) * n_blocks // self.n_total_rows

    def gather_targets(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return y and sample_weight of all workers' rows."""
        y = self.collective.concatenate(self.target.y)
        return y, None if self.sample_weight is None else self.collective.concatenate(self.sample_weight)

    def create_loss(self, target: Target | None = None) -> Loss:
        """Bind the objective to `target`, by default that of the training rows."""
        return make_loss(
            self.objective,
            self.target if target is None else target,
            task=self.task,
            n_classes=0 if self.classes is None else len(self.classes),
            options=self.options,
            collective=self.collective,
        )

    def take_fold(
        self, train: np.ndarray, test: np.ndarray, data: Dataset | None = None
    ) -> "TrainingProblem":
        """Return the problem of the rows `train`, with the rows `test` as its only evaluation set.

        `data` is `self.data[train]`, if the caller has it already.
        """
        held_out = EvaluationSet("held_out", take_rows(self.data.table, test), self.target.take(test))
        return replace(
            self,
            data=self.data[train] if data is None else data,
            target=self.target.take(train),
            evaluation_sets=(held_out,),
            sample_weight=None if self.sample_weight is None else self.sample_weight[train],
            groups=None if self.groups is None else self.groups[train],
            time_quantiles=None if self.time_quantiles is None else self.time_quantiles[train],
            input_mask=None,
        )
