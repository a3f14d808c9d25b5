"""One run of boostcore's trainer, with another library's meanings of the parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from boostcore.compat.matrix import CategoryLabels, Matrix
from boostcore.compat.objectives import ExternalLoss, ObjectiveSpec, compute_derivative_scales
from boostcore.data.ingest.schema_reader import as_table
from boostcore.data.ingest.targets import read_weights
from boostcore.data.schema import Schema
from boostcore.data.target import Target
from boostcore.formats.writers.categories import replace_category_sets
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.objectives.base import Loss
from boostcore.objectives.registry import OPTIONS
from boostcore.runtime.thread_count import resolve_thread_count
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.constraints import parse_monotone_constraints
from boostcore.training.features import FeatureSpec
from boostcore.training.params import ResolvedParams, check_settings
from boostcore.training.prepared_fold import prepare_problem
from boostcore.training.problem import EvaluationSet, TrainingProblem
from boostcore.training.settings import TrainingSettings
from boostcore.training.trainer import Trainer

LOSS_OPTIONS = {objective: option for option, objective in OPTIONS.items()}
# From raw scores to weighted gradients and hessians, all of shape (n_outputs, n_rows).
DerivativeFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class SessionConfig:
    """A library's parameters, translated for one set of training rows."""

    settings: Mapping[str, Any]  # fields of TrainingSettings, and max_bin, in the library's units
    objective: ObjectiveSpec
    objective_argument: Any = None  # the value of `objective.parameter`
    n_outputs: int = 1
    hessian_factor: float = 1.0  # by which the library multiplies the true hessian
    weight_factors: np.ndarray | None = None  # (n_rows,): multiply the row weights, such as class weights
    categorical: list[int] = field(default_factory=list)  # column indices
    monotone: Sequence[int] | None = None
    interactions: np.ndarray | None = None  # bool (n_sets, n_columns)
    reads_unseen_nan_as_zero: bool = False  # in the columns that have no missing value in training
    n_jobs: int | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class ExternalProblem(TrainingProblem):
    """A problem whose derivatives come from a function outside the trainer."""

    def create_loss(self, target: Target | None = None) -> Loss:
        loss = ExternalLoss(self.target)
        loss.n_outputs = self.target.y.shape[1]
        return loss


class TrainingSession:
    """Adds rounds to given raw scores, and keeps the scores of the training and evaluation rows current.

    Parameters
    ----------
    config : SessionConfig
    rows : Matrix
        The training rows.
    evaluation_rows : sequence of Matrix
    category_labels : list of list
        The labels by which categorical dtypes are encoded.
    is_custom : bool
        Whether `add_round` receives the derivatives. The weights then have no effect, as in both libraries.
    """

    def __init__(
        self,
        config: SessionConfig,
        rows: Matrix,
        evaluation_rows: Sequence[Matrix],
        category_labels: CategoryLabels,
        is_custom: bool,
    ) -> None:
        self.config = config
        self.rows = rows
        self.is_custom = is_custom
        self.thread_pool = get_thread_pool(resolve_thread_count(config.n_jobs))
        self.n_rounds = 0
        settings = dict(config.settings)
        self.learning_rate = settings["learning_rate"]
        data = rows.bin_values(category_labels, config.categorical, settings.pop("max_bin"), self.thread_pool)
        bin_edges = data.binned.bin_edges
        # In these columns, the trees send missing values to the side of 0.
        self._is_zero_filled = ~bin_edges.has_missing & ~bin_edges.is_categorical
        self._is_zero_filled &= config.reads_unseen_nan_as_zero or data.is_sparse

        self.row_weights = (
            None if is_custom else multiply_weights(rows.get_row_weights(), config.weight_factors)
        )
        is_external = is_custom or callable(config.objective.loss)
        weight, self._trained_rows = read_weights(None if is_external else self.row_weights, rows.n_rows)
        target = self._create_target(rows, is_external)
        if self._trained_rows is not None:  # the trainer omits the rows of weight 0
            data, target = data[self._trained_rows], target.take(self._trained_rows)
        self._scored_rows = [
            other for other in evaluation_rows if other is not rows or self._trained_rows is not None
        ]
        loss_name = "" if is_external else str(config.objective.loss)
        problem = (ExternalProblem if is_external else TrainingProblem)(
            data=data,
            target=replace(target, weight=weight),
            task="regression" if is_external else config.objective.task,  # type: ignore[arg-type]
            classes=np.arange(config.n_outputs) if config.objective.task == "multiclass" else None,
            objective=loss_name,
            options={LOSS_OPTIONS[loss_name]: config.objective_argument} if loss_name in LOSS_OPTIONS else {},
            evaluation_sets=tuple(
                EvaluationSet(
                    str(index),
                    as_table(self._fill_zeros(other.get_training_values(category_labels, data)), data.schema),
                    self._create_target(other, is_external),
                )
                for index, other in enumerate(self._scored_rows)
            ),
            monotone=parse_monotone_constraints(config.monotone, data.schema),
            interactions=config.interactions,
            allows_statistics=False,
        )
        self._problem = problem
        _check_conflicts(settings, problem)
        self._start_trainer(settings, is_external)

    def _create_target(self, rows: Matrix, is_external: bool) -> Target:
        if is_external:
            return Target(y=np.zeros((rows.n_rows, self.config.n_outputs)))
        if rows.label is None:
            raise ValueError("Training and evaluation sets require a label.")
        y, task = rows.label, self.config.objective.task
        if task == "multilabel" and y.ndim == 1:  # one class against the others
            y = 1.0 * (y[:, None] == np.arange(self.config.n_outputs))
        elif task in ("binary", "multiclass"):
            y = y.astype(np.float32)
        return Target(y=y, query=rows.get_query_ids() if task == "ranking" else None)

    def _fill_zeros(self, values: Any) -> Any:
        """Replace NaN by 0 in the columns in which the trees will not distinguish them."""
        if sparse.issparse(values):
            is_filled = np.isnan(values.data) & self._is_zero_filled[values.indices]
            return type(values)(
                (np.where(is_filled, 0, values.data), values.indices, values.indptr), values.shape
            )
        if not self._is_zero_filled.any() or not (is_missing := np.isnan(values)).any():
            return values
        return np.where(is_missing & self._is_zero_filled, 0, values)

    def _start_trainer(self, settings: dict[str, Any], is_external: bool) -> None:
        problem = self._problem
        loss = problem.create_loss()
        weights = None if is_external else self.row_weights
        mean_weight = 1.0 if weights is None else float(weights[weights > 0].mean())
        hessian_factor = 1.0 if is_external else self.config.hessian_factor
        self._scales = compute_derivative_scales(loss, mean_weight, hessian_factor)
        step = 1.0 if loss.needs_leaf_refit else self._scales.step
        training_settings = TrainingSettings(
            **{
                **self._scales.convert_settings(settings),
                "learning_rate": lambda _: self.learning_rate * step,
                "first_order": loss.needs_leaf_refit,  # selects splits by the exact, unsmoothed gradients
                "random_state": self.config.seed,
            }
        )
        spec = FeatureSpec(max_bin=problem.data.max_bin, device=training_settings.device)
        features = prepare_problem(problem, is_reusable=True).get_features(spec, self.thread_pool)
        (self._scheme,) = Trainer([problem], [features], training_settings, None, self.thread_pool).schemes
        if loss.link_traits.predicts_positive_values:  # both libraries take full steps from any initial score
            self._scheme.loss.max_step = np.inf

    def estimate_base_score(self, weights: np.ndarray | None) -> np.ndarray:
        """Return the constant raw scores, (n_outputs,), that minimize a built-in loss under these weights."""
        if weights is self.row_weights:
            return self._scheme.base_score
        if weights is not None and self._trained_rows is not None:
            weights = weights[self._trained_rows]
        weights = read_weights(weights, len(self._problem.target))[0]
        return self._problem.create_loss(replace(self._problem.target, weight=weights)).compute_base_score()

    def set_initial_scores(self, predict_scores: Callable[[Matrix], np.ndarray]) -> None:
        """Start from the raw scores, of shape (n_rows, n_outputs), that `predict_scores` returns."""
        scores = predict_scores(self.rows)
        self._scheme.set_initial_scores(
            (scores if self._trained_rows is None else scores[self._trained_rows]).T,
            [predict_scores(rows).T for rows in self._scored_rows],
        )

    def add_round(self, compute_derivatives: DerivativeFunction | None) -> None:
        """Grow the trees of one round, on the given derivatives or else those of the objective."""
        if isinstance(self._scheme.loss, ExternalLoss):
            self._scheme.loss.compute_derivatives = compute_derivatives or partial(
                apply_formula, self.config, self.rows.label, self.row_weights
            )
        self._scheme.boost_one_round(self.n_rounds)
        self.n_rounds += 1

    def get_scores(self, rows: Matrix) -> np.ndarray | None:
        """Return a view of the raw scores of `rows`, (n_rows, n_outputs), or None if they are not tracked."""
        for scored_rows, scores in zip(self._scored_rows, self._scheme.get_validation_scores(), strict=True):
            if rows is scored_rows:
                return self._scheme.backend.to_host(scores).T
        is_tracked = rows is self.rows and self._trained_rows is None
        return self._scheme.backend.to_host(self._scheme.scores).T if is_tracked else None

    def build_forest(self) -> Forest:
        """Return this session's trees, with the library's gains and covers, and splits on its codes."""
        forest = self._scheme.build_forest(n_discarded_rounds=0)
        is_zero_filled = self._is_zero_filled[forest.feature] & (forest.feature != LEAF)
        forest = replace(
            forest,
            gain=forest.gain * self._scales.gain,
            cover=forest.cover * self._scales.hessian,
            missing_left=np.where(is_zero_filled, forest.threshold >= 0, forest.missing_left),
        )
        return _split_on_labels(forest, self._problem.data.schema)


def _check_conflicts(settings: Mapping[str, Any], problem: TrainingProblem) -> None:
    """Raise ValueError for the combinations of settings that the estimators reject."""
    unused_names = () if settings.get("linear_leaves") else ("linear_lambda",)
    params = ResolvedParams(
        estimator_name="",
        task_family="regression",
        saved_parameters={},
        explicit_settings={name: value for name, value in settings.items() if name not in unused_names},
        objective=problem.objective,
        monotone_constraints=problem.monotone,
    )
    check_settings(params)


def multiply_weights(lhs: np.ndarray | None, rhs: np.ndarray | None) -> np.ndarray | None:
    """Return the product of two arrays of row weights, where None means all ones."""
    return rhs if lhs is None else lhs if rhs is None else lhs * rhs


def apply_formula(
    config: SessionConfig, y: np.ndarray, weights: np.ndarray | None, scores: np.ndarray
) -> tuple[Any, Any]:
    """Return the weighted derivatives of an objective that is a formula, at scores (n_outputs, n_rows)."""
    assert callable(config.objective.loss)
    if y is None:
        raise ValueError("The training set requires a label.")
    gradients, hessians = config.objective.loss(y.T, scores, config.objective_argument, weights)
    return (gradients, hessians) if weights is None else (gradients * weights, hessians * weights)


def _split_on_labels(forest: Forest, schema: Schema) -> Forest:
    """Replace each category set by one of labels that excludes missing values, and so all other labels."""
    nodes = np.flatnonzero(forest.category_set != NUMERIC)
    if not len(nodes):
        return forest
    labels = {index: np.array(schema.columns[index].labels, np.int64) for index in set(forest.feature[nodes])}
    label_sets = {}
    for node in nodes.tolist():
        column_labels = labels[forest.feature[node]]
        codes = forest.categories(node)
        is_member = np.full(len(column_labels), forest.missing_left[node])
        is_member[codes[codes < len(column_labels)]] = not forest.missing_left[node]
        label_sets[node] = column_labels[is_member]
    return replace_category_sets(forest, label_sets, (forest.category_set != NUMERIC) & forest.missing_left)
