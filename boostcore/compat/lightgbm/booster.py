"""LightGBM's Booster."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from boostcore.compat.booster import BoosterBase, CustomObjective
from boostcore.compat.lightgbm.callback import EvalResult
from boostcore.compat.lightgbm.config import create_config, get_objective_name, parse_metrics
from boostcore.compat.lightgbm.dataset import Dataset, create_default_names, reshape_outputs
from boostcore.compat.lightgbm.model_text import StoredModel, format_model, parse_model
from boostcore.compat.lightgbm.tables import CUSTOM, PARAMETERS
from boostcore.compat.matrix import Matrix
from boostcore.compat.plotting import draw_importances
from boostcore.compat.session import SessionConfig, TrainingSession
from boostcore.inference.model_predictor import squeeze_single_output
from boostcore.model.forest import LEAF, Forest
from boostcore.model.importance import compute_importance
from boostcore.runtime.atomic_write import replace_atomically

CustomMetrics = Callable[..., Any] | list[Callable[..., Any]] | None


class Booster(BoosterBase):
    """A model with the arguments and methods of `lightgbm.Booster`.

    Attributes
    ----------
    best_iteration : int
        The number of rounds up to the best one after early stopping, and otherwise at most 0.
    best_score : dict
        The value at that round, by evaluation set and metric.
    """

    def __init__(
        self,
        params: dict[str, Any] | None = None,
        train_set: Dataset | None = None,
        model_file: str | os.PathLike[str] | None = None,
        model_str: str | None = None,
    ) -> None:
        super().__init__()
        self.best_iteration = -1
        self.best_score: dict[str, dict[str, float]] = {}
        self._train_data_name = "training"
        self._objective = CUSTOM
        self.train_set: Dataset | None = None
        self.valid_sets: list[Dataset] = []
        self.name_valid_sets: list[str] = []
        self.params: dict[str, Any] = {}
        if train_set is not None:
            check_dataset(train_set, "train_set")
            self.train_set = train_set
            params = PARAMETERS.resolve_aliases(train_set.params) | PARAMETERS.resolve_aliases(params or {})
        elif model_file is not None or model_str is not None:
            self.model_from_string(model_str or Path(model_file or "").read_text("utf-8"))
        else:
            raise TypeError("Booster requires train_set, model_file or model_str.")
        self.reset_parameter(params or {})

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "train_set": None, "valid_sets": [], "name_valid_sets": []}

    def _create_config(self, rows: Matrix) -> SessionConfig:
        assert isinstance(rows, Dataset)
        self._objective = get_objective_name(self._values["objective"])
        return create_config(self._values, rows)

    def _compute_base_score(self, session: TrainingSession) -> np.ndarray:
        rows = session.rows
        if session.is_custom or rows.offset is not None or not self._values["boost_from_average"]:
            return np.zeros(session.config.n_outputs)
        if callable(session.config.objective.loss):
            return np.array([np.average(rows.label, weights=rows.weight)])
        return session.estimate_base_score(
            rows.weight if self._objective == "binary" else session.row_weights
        )

    def _convert_offset(self, offset: np.ndarray, base_score: np.ndarray) -> np.ndarray:
        return offset

    def _reshape_outputs(self, values: np.ndarray, n_rows: int) -> np.ndarray:
        return reshape_outputs(values, n_rows)

    def _slice_forest(self, start: int, stop: int) -> Forest:
        forest = super()._slice_forest(start, stop)  # LightGBM's first trees include the base score
        return replace(forest, base_score=0 * forest.base_score) if start else forest

    def _get_range(self, start_iteration: int, num_iteration: int | None) -> tuple[int, int]:
        start = min(max(start_iteration, 0), self._n_rounds)
        if num_iteration is None:
            num_iteration = -1 if start else self.best_iteration
        return start, min(start + num_iteration, self._n_rounds) if num_iteration > 0 else self._n_rounds

    def reset_parameter(self, params: dict[str, Any]) -> Self:
        """Change parameters for the following rounds."""
        changes = PARAMETERS.resolve_aliases(params)
        if callable(changes.get("objective")):
            changes["objective"] = CUSTOM
        self._values = PARAMETERS.parse_values(self.params | changes)
        self._metric_list = parse_metrics(self._values)
        self._n_jobs = self._values["num_threads"] or None
        self.params |= changes
        if self._session is not None and changes.keys() == {"learning_rate"}:
            self._session.learning_rate = self._values["learning_rate"]
        else:
            self._end_session()
        return self

    def set_train_data_name(self, name: str) -> Self:
        self._train_data_name = name
        return self

    def add_valid(self, data: Dataset, name: str) -> Self:
        check_dataset(data, "A validation set")
        self.valid_sets.append(data)
        self.name_valid_sets.append(name)
        return self

    def free_dataset(self) -> Self:
        """Release the training and validation rows."""
        self._end_session()
        self.train_set = None
        self.valid_sets, self.name_valid_sets = [], []
        return self

    def update(self, train_set: Dataset | None = None, fobj: CustomObjective | None = None) -> bool:
        """Add a round, and return False: training can always continue."""
        self.train_set = train_set or self.train_set
        if self.train_set is None:
            raise ValueError("update requires a train_set; pass keep_training_booster=True to train.")
        if (fobj is not None) != (get_objective_name(self._values["objective"]) == CUSTOM):
            if fobj is None:
                raise ValueError(f"objective={self._values['objective']!r} requires a function as fobj.")
            self.reset_parameter({"objective": CUSTOM})
        self._add_round(self.train_set, self.valid_sets, fobj)
        return False

    def eval(self, data: Dataset, name: str, feval: CustomMetrics = None) -> list[EvalResult]:
        """Return (name, metric name, value, higher is better) for each metric on `data`."""
        predictions = self._apply_link(self._get_current_scores(data))
        results = [
            (metric.name, self._evaluate_metric(metric, data, predictions), metric.spec.higher_is_better)
            for metric in self._metric_list
        ]
        for function in [feval] if callable(feval) else feval or ():
            result = function(predictions.copy(), data)
            results += result if isinstance(result, list) else [result]
        return [EvalResult((name, *result)) for result in results]

    def eval_train(self, feval: CustomMetrics = None) -> list[EvalResult]:
        return [] if self.train_set is None else self.eval(self.train_set, self._train_data_name, feval)

    def eval_valid(self, feval: CustomMetrics = None) -> list[EvalResult]:
        sets = zip(self.valid_sets, self.name_valid_sets, strict=True)
        return [result for data, name in sets for result in self.eval(data, name, feval)]

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Return predictions, raw scores, leaf indices or SHAP values, in LightGBM's shapes."""
        if isinstance(data, Dataset):
            raise TypeError("predict takes the raw data, not a Dataset.")
        n_jobs = PARAMETERS.parse_values(kwargs)["num_threads"] if kwargs else 0
        rows = Dataset(data)
        if validate_features and rows.column_names not in (None, self.feature_name()):
            raise ValueError(f"Expected the features {self.feature_name()}; got {rows.column_names}.")
        predictor = self._select_rounds(*self._get_range(start_iteration, num_iteration))
        if pred_contrib:
            values = self._compute_contributions(rows, predictor)
            if not sparse.issparse(data):
                return values.reshape(rows.n_rows, -1)
            matrices = [sparse.csr_matrix(output_values) for output_values in values.transpose(1, 0, 2)]
            return matrices if len(matrices) > 1 else matrices[0]
        arguments = self._encode_rows(rows), None, n_jobs or self._n_jobs
        if pred_leaf:
            return _count_previous_leaves(predictor.model.forest, predictor.predict_leaves(*arguments[::2]))
        predict = predictor.predict_raw_scores if raw_score else predictor.predict_values
        return squeeze_single_output(predict(*arguments))

    def feature_importance(self, importance_type: str = "split", iteration: int | None = None) -> np.ndarray:
        """Return each column's number of splits, or their total "gain", of shape (n_columns,)."""
        kind = PARAMETERS.look_up_choice(
            "importance_type", importance_type, {"split": "weight", "gain": "gain"}
        )
        values = compute_importance(self._select_rounds(*self._get_range(0, iteration)).model, kind)
        return values.astype(np.int32) if kind == "weight" else values

    def feature_name(self) -> list[str]:
        return list(self._column_names or create_default_names(self.num_feature()))

    @property
    def pandas_categorical(self) -> list[list[Any]]:
        return self._category_labels

    def num_feature(self) -> int:
        return self._get_forest().n_features

    def current_iteration(self) -> int:
        return self._n_rounds

    def num_model_per_iteration(self) -> int:
        return self._get_forest().n_outputs

    def num_trees(self) -> int:
        return self._get_forest().n_trees

    def model_to_string(
        self, num_iteration: int | None = None, start_iteration: int = 0, importance_type: str = "split"
    ) -> str:
        """Return the model in LightGBM's text format, by default up to the best iteration."""
        model = self._select_rounds(*self._get_range(start_iteration, num_iteration)).model
        return format_model(StoredModel(model, self._objective, self._column_names, self._category_labels))

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        """Write the result of `model_to_string` to a file."""
        with replace_atomically(filename) as path:
            path.write_bytes(self.model_to_string(num_iteration, start_iteration).encode())
        return self

    def model_from_string(self, model_str: str) -> Self:
        """Replace the model by one in LightGBM's text format."""
        model, self._objective, self._column_names, self._category_labels = parse_model(model_str)
        self._link = model.link
        self._set_forest(model.forest)
        return self

    def _continue_from(self, init_model: "Booster | str | os.PathLike[str]") -> None:
        initial = init_model if isinstance(init_model, Booster) else Booster(model_file=init_model)
        self._column_names, self._category_labels = initial._column_names, initial._category_labels
        self._set_forest(initial._get_forest())

    def _discard_rounds_after_best(self) -> None:
        self._set_forest(self._slice_forest(*self._get_range(0, None)))


def check_dataset(data: Any, name: str) -> None:
    if not isinstance(data, Dataset):
        raise TypeError(f"{name} must be a boostcore.compat.lightgbm.Dataset; got {type(data).__name__}.")


def _count_previous_leaves(forest: Forest, nodes: np.ndarray) -> np.ndarray:
    """Convert node indices of shape (n_rows, n_trees) to LightGBM's, which count only leaves."""
    counts = np.pad(np.cumsum(forest.feature == LEAF, dtype=np.int32), (1, 0))
    roots = forest.tree_start[:-1]
    return counts[nodes + roots] - counts[roots]


def plot_importance(
    booster: Any,
    ax: Any = None,
    *,
    importance_type: str = "auto",
    max_num_features: int | None = None,
    ignore_zero: bool = True,
    **options: Any,
) -> Any:
    """Draw the feature importances of a Booster or an estimator, and return the axes."""
    if importance_type == "auto":
        importance_type = getattr(booster, "importance_type", "split")
    booster = booster if isinstance(booster, Booster) else booster.booster_
    pairs = zip(booster.feature_name(), booster.feature_importance(importance_type), strict=True)
    importances = {name: value for name, value in pairs if value or not ignore_zero}
    return draw_importances(importances, ax, max_num_features, **options)
