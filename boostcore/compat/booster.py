"""The state that LightGBM's and XGBoost's Booster share: the trees so far, and the session that adds more."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from boostcore.compat.matrix import CategoryLabels, Matrix
from boostcore.compat.metrics import BoundMetric, Metric, bind_metric
from boostcore.compat.session import SessionConfig, TrainingSession
from boostcore.data.schema import Schema
from boostcore.explain.explanation import Explanation
from boostcore.explain.shap import explain_predictions
from boostcore.formats.readers.model_builder import build_model
from boostcore.inference.model_predictor import ModelPredictor, squeeze_single_output
from boostcore.model.combine import add_forests
from boostcore.model.forest import Forest
from boostcore.model.links import LINKS
from boostcore.model.model import Model
from boostcore.runtime.random import derive_key
from boostcore.runtime.thread_count import resolve_thread_count
from boostcore.runtime.thread_pool import get_thread_pool

CustomObjective = Callable[[np.ndarray, Any], tuple[Any, Any]]  # of the raw scores and the training Matrix


class BoosterBase(ABC):
    """A model whose columns are all numbers or category codes, and which is trained one round at a time.

    A change of the parameters or of the training rows starts a new session from the current raw scores.
    """

    def __init__(self) -> None:
        self._forest: Forest | None = None  # the trees that precede the session's
        self._link = "identity"
        self._category_labels: CategoryLabels = []
        self._column_names: list[str] | None = None
        self._n_jobs: int | None = None
        self._clear_transient_state()

    def _clear_transient_state(self) -> None:
        self._session: TrainingSession | None = None
        self._session_inputs: list[Any] = []
        self._metrics: dict[tuple[str, Matrix], BoundMetric] = {}
        self._predictor: ModelPredictor | None = None
        self._selection: tuple[tuple[int, int], ModelPredictor] | None = None

    def __getstate__(self) -> dict[str, Any]:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self), _forest=self._get_forest() if self._is_fitted else None)
        duplicate._clear_transient_state()
        return vars(duplicate)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    @abstractmethod
    def _create_config(self, rows: Matrix) -> SessionConfig:
        """Translate the parameters for training on `rows`."""

    @abstractmethod
    def _compute_base_score(self, session: TrainingSession) -> np.ndarray:
        """Return the library's raw scores before the first tree, of shape (n_outputs,)."""

    @abstractmethod
    def _convert_offset(self, offset: np.ndarray, base_score: np.ndarray) -> np.ndarray:
        """Return what a Matrix's offset, of shape (n_rows, n_outputs), adds to the model's raw scores."""

    def _create_schema(self, forest: Forest) -> Schema:
        return Schema.create_numeric(forest.n_features)

    @property
    def _is_fitted(self) -> bool:
        return self._forest is not None

    @property
    def _n_rounds(self) -> int:
        n_previous_rounds = 0 if self._forest is None else self._forest.n_rounds
        return n_previous_rounds + (0 if self._session is None else self._session.n_rounds)

    def _get_forest(self) -> Forest:
        return self._get_predictor().model.forest

    def _set_forest(self, forest: Forest) -> None:
        self._clear_transient_state()
        self._forest = forest

    def _end_session(self) -> None:
        if self._session is not None:
            self._set_forest(self._get_forest())

    def _build_model(self, forest: Forest) -> Model:
        model = build_model(
            forest,
            task="regression",
            link=self._link,
            objective="custom",
            feature_names=None,
            category_labels={},
        )
        return replace(model, schema=self._create_schema(forest))

    def _get_predictor(self) -> ModelPredictor:
        if self._forest is None:
            raise ValueError("This Booster has no model yet: train it or load a model first.")
        if self._predictor is None:
            forest = self._forest
            if self._session is not None and self._session.n_rounds:
                forest = add_forests([forest, self._session.build_forest()], [1, 1])
            self._predictor = ModelPredictor(self._build_model(forest))
        return self._predictor

    def _slice_forest(self, start: int, stop: int) -> Forest:
        return self._get_forest().rounds(start, stop)

    def _select_rounds(self, start: int, stop: int) -> ModelPredictor:
        """Return the predictor of the rounds [start, stop)."""
        if (start, stop) == (0, self._n_rounds):
            return self._get_predictor()
        selection = self._selection
        if selection is None or selection[0] != (start, stop):
            predictor = ModelPredictor(self._build_model(self._slice_forest(start, stop)))
            selection = self._selection = (start, stop), predictor
        return selection[1]

    def _add_round(
        self, rows: Matrix, evaluation_rows: Sequence[Matrix], objective: CustomObjective | None
    ) -> None:
        """Train one round on `rows`, and keep the raw scores of `evaluation_rows` current."""
        inputs = [
            objective is None,
            rows,
            rows.label,
            rows.weight,
            rows.offset,
            rows.group_sizes,
            *evaluation_rows,
        ]
        if self._session is None or list(map(id, inputs)) != list(map(id, self._session_inputs)):
            self._start_session(rows, evaluation_rows, is_custom=objective is not None)
            self._session_inputs = inputs
        assert self._session is not None

        def compute_derivatives(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            assert objective is not None
            gradients, hessians = objective(squeeze_single_output(scores.T).copy(), rows)
            return self._read_derivatives(gradients, scores.shape), self._read_derivatives(
                hessians, scores.shape
            )

        self._session.add_round(None if objective is None else compute_derivatives)
        self._predictor = self._selection = None

    def _read_derivatives(self, values: Any, shape: tuple[int, ...]) -> np.ndarray:
        """Return a custom objective's result as `shape`, which is (n_outputs, n_rows)."""
        values = np.asarray(values)
        if values.size != np.prod(shape) or (values.ndim == 2 and len(values) not in (shape[1], values.size)):
            raise ValueError(f"The objective must return arrays of shape {shape[::-1]}; got {values.shape}.")
        return self._reshape_outputs(values, shape[1]).T

    def _reshape_outputs(self, values: np.ndarray, n_rows: int) -> np.ndarray:
        """Return per-output values, which may be flat, as (n_rows, n_outputs)."""
        return values.reshape(n_rows, -1)

    def _start_session(self, rows: Matrix, evaluation_rows: Sequence[Matrix], is_custom: bool) -> None:
        self._end_session()
        config = self._create_config(rows)
        config = replace(config, seed=derive_key(config.seed % 2**64, self._n_rounds))
        if self._forest is None:
            self._category_labels = rows.get_category_labels()
            self._column_names = rows.column_names
        elif (expected := (self._forest.n_features, self._forest.n_outputs)) != (
            rows.n_columns,
            config.n_outputs,
        ):
            raise ValueError(
                f"Continued training requires the model's numbers of features and outputs, {expected}; "
                f"got {rows.n_columns, config.n_outputs}."
            )
        session = TrainingSession(config, rows, evaluation_rows, self._category_labels, is_custom)
        self._link = config.objective.link
        self._n_jobs = config.n_jobs
        forest = self._forest or replace(session.build_forest(), base_score=self._compute_base_score(session))
        self._set_forest(forest)
        session.set_initial_scores(self._predict_scores)
        self._session = session

    def _predict_scores(self, rows: Matrix, predictor: ModelPredictor | None = None) -> np.ndarray:
        """Return the raw scores of `rows`, including their offset: (n_rows, n_outputs)."""
        predictor = predictor or self._get_predictor()
        forest = predictor.model.forest
        if forest.n_trees:
            scores = predictor.predict_raw_scores(self._encode_rows(rows), None, self._n_jobs)
        else:
            scores = np.tile(forest.base_score, (rows.n_rows, 1))
        offset = self._get_offset(rows, forest)
        return scores if offset is None else scores + offset

    def _get_offset(self, rows: Matrix, forest: Forest) -> np.ndarray | None:
        if rows.offset is None:
            return None
        offset = rows.offset.reshape(rows.n_rows, -1)
        if offset.shape[1] != forest.n_outputs:
            raise ValueError(f"The initial scores need {forest.n_outputs} column(s); got {offset.shape[1]}.")
        return self._convert_offset(offset, forest.base_score)

    def _encode_rows(self, rows: Matrix) -> Any:
        return rows.encode_values(self._category_labels)

    def _explain_rows(
        self, rows: Matrix, predictor: ModelPredictor, interactions: bool = False
    ) -> Explanation:
        offset = self._get_offset(rows, predictor.model.forest)
        n_threads = resolve_thread_count(self._n_jobs)
        return explain_predictions(predictor, self._encode_rows(rows), None, interactions, offset, n_threads)

    def _compute_contributions(self, rows: Matrix, predictor: ModelPredictor) -> np.ndarray:
        """Return the SHAP values, followed by the base value: (n_rows, n_outputs, n_columns + 1)."""
        explanation = self._explain_rows(rows, predictor)
        values = np.concatenate([explanation.values, explanation.base_values[:, None]], axis=1)
        return np.atleast_3d(values).transpose(0, 2, 1)

    def _get_current_scores(self, rows: Matrix) -> np.ndarray:
        """Return the raw scores of `rows`, (n_rows, n_outputs), from the session if it tracks them."""
        scores = None if self._session is None else self._session.get_scores(rows)
        return self._predict_scores(rows) if scores is None else scores

    def _apply_link(self, scores: np.ndarray) -> np.ndarray:
        """Return a new array of predictions: (n_rows,), or (n_rows, n_outputs) for several outputs."""
        return squeeze_single_output(LINKS[self._link].apply(scores))

    def _evaluate_metric(self, metric: Metric, rows: Matrix, predictions: np.ndarray) -> float:
        key = metric.name, rows
        evaluate = self._metrics.get(key) or bind_metric(metric, rows)
        if self._session is not None:  # during which the labels do not change
            self._metrics[key] = evaluate
        return evaluate(predictions, get_thread_pool(resolve_thread_count(self._n_jobs)))
