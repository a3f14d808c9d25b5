"""XGBoost's Booster."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit

from boostcore.compat.booster import BoosterBase, CustomObjective
from boostcore.compat.matrix import Matrix
from boostcore.compat.parameters import split_values
from boostcore.compat.plotting import draw_importances
from boostcore.compat.session import SessionConfig, TrainingSession
from boostcore.compat.xgboost.attributes import AttributeMixin
from boostcore.compat.xgboost.config import (
    Params,
    collect_params,
    create_config,
    estimate_formula_base_score,
    parse_metrics,
    parse_values,
)
from boostcore.compat.xgboost.dmatrix import DMatrix, create_default_names
from boostcore.compat.xgboost.model_document import (
    StoredModel,
    format_model,
    number_breadth_first,
    parse_model,
)
from boostcore.compat.xgboost.tables import PARAMETERS
from boostcore.data.schema import Schema
from boostcore.formats.readers.xgboost import convert_base_score
from boostcore.inference.model_predictor import ModelPredictor, squeeze_single_output
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.importance import compute_importance
from boostcore.runtime.atomic_write import replace_atomically

DEFAULT_BASE_SCORE = 0.5  # a prediction, unless XGBoost estimates it
IMPORTANCE_TYPES = {
    "weight": "weight",
    "gain": "gain",
    "cover": "cover",
    "total_gain": "gain",
    "total_cover": "cover",
}
CustomMetric = Callable[[np.ndarray, DMatrix], Any]


class Booster(AttributeMixin, BoosterBase):
    """A model with the arguments and methods of `xgboost.Booster`."""

    def __init__(
        self, params: Params | None = None, cache: Sequence[DMatrix] | None = None, model_file: Any = None
    ) -> None:
        super().__init__()
        self._params: dict[str, Any] = {}
        self._attributes: dict[str, str] = {}
        self._labeled_columns: list[int] = []  # the index of each entry of `_category_labels`
        if isinstance(model_file, Booster):
            vars(self).update(vars(model_file.copy()))
        elif model_file is not None:
            self.load_model(model_file)
        self._cache = list(dict.fromkeys(cache or ()))
        for rows in self._cache:
            check_dmatrix(rows)
        self.set_param(params or {})

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cache": []}

    def _create_config(self, rows: Matrix) -> SessionConfig:
        assert isinstance(rows, DMatrix)
        if not self._is_fitted:
            self._labeled_columns = list(rows.get_category_dtypes())
        return create_config(self._values, rows)

    def _compute_base_score(self, session: TrainingSession) -> np.ndarray:
        config, base_score = session.config, self._values["base_score"]
        if base_score is not None or session.is_custom or not self._values["boost_from_average"]:
            values = np.array(split_values(DEFAULT_BASE_SCORE if base_score is None else base_score), float)
            return convert_base_score(np.broadcast_to(values, config.n_outputs), config.objective.link)
        if callable(config.objective.loss):
            return estimate_formula_base_score(
                self._values["objective"], config, session.rows.label, session.row_weights
            )
        scores = session.estimate_base_score(session.row_weights)
        if config.weight_factors is not None and config.objective.loss == "logloss":
            return 4 * expit(scores) - 2  # with scale_pos_weight, one Newton step from 0
        if self._values["objective"] == "binary:logitraw":  # XGBoost omits the logit
            return expit(scores)
        return scores - scores.mean() if config.objective.task == "multiclass" else scores

    def _convert_offset(self, offset: np.ndarray, base_score: np.ndarray) -> np.ndarray:
        return offset - base_score

    def _create_schema(self, forest: Forest) -> Schema:
        """Read an absent entry as missing, in the columns in which some split tells that from 0."""
        is_distinguished = (forest.missing_left != (forest.threshold >= 0)) | (forest.category_set != NUMERIC)
        columns = np.unique(forest.feature[is_distinguished & (forest.feature != LEAF)])
        return replace(super()._create_schema(forest), missing_if_absent=tuple(columns.tolist()))

    def set_param(self, params: Params | str, value: Any = None) -> None:
        """Change parameters for the following rounds."""
        changes = collect_params({params: value} if isinstance(params, str) else params)
        self._values = parse_values(self._params | changes)
        self._n_jobs = self._values["nthread"] or None
        self._params |= changes
        if self._session is not None and changes.keys() == {"learning_rate"}:
            self._session.learning_rate = self._values["learning_rate"]
        else:
            self._end_session()

    def update(self, dtrain: DMatrix, iteration: int, fobj: CustomObjective | None = None) -> None:
        """Add a round."""
        self._check_features(dtrain)
        self._add_round(dtrain, [rows for rows in self._cache if rows is not dtrain], fobj)

    def reset(self) -> Self:
        """Release the training and evaluation rows."""
        self._end_session()
        self._cache = []
        return self

    def _evaluate_sets(
        self, evals: Sequence[tuple[DMatrix, str]], feval: CustomMetric | None, output_margin: bool
    ) -> list[tuple[str, str, float]]:
        """Return (set name, metric name, value) for each set and metric."""
        results, custom_results = [], []
        for rows, set_name in evals:
            self._check_features(rows)
            scores = self._get_current_scores(rows)
            predictions = self._apply_link(scores)
            for metric in parse_metrics(self._values):
                if metric.name in ("auc", "aucpr") and rows.group_sizes is not None:
                    raise PARAMETERS.create_unsupported_error(
                        "eval_metric", metric.name, " The rows have queries."
                    )
                results.append((set_name, metric.name, self._evaluate_metric(metric, rows, predictions)))
            if feval is not None:
                result = feval(self._convert_scores(scores, output_margin), rows)
                pairs = result if isinstance(result, list) else [result]
                custom_results += [(set_name, name, float(value)) for name, value in pairs]
        return results + custom_results

    def eval_set(
        self,
        evals: Sequence[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: CustomMetric | None = None,
        output_margin: bool = True,
    ) -> str:
        """Return the metrics as text: "[iteration]", then "set-metric:value" for each."""
        results = self._evaluate_sets(evals, feval, output_margin)
        return f"[{iteration}]" + "".join(f"\t{name}-{metric}:{value}" for name, metric, value in results)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    def _check_features(self, rows: DMatrix) -> None:
        check_dmatrix(rows)
        if self._column_names is not None and rows.column_names not in (None, self._column_names):
            raise ValueError(
                f"feature_names mismatch: expected {self._column_names}; got {rows.column_names}."
            )

    def _convert_scores(self, scores: np.ndarray, output_margin: bool) -> np.ndarray:
        if output_margin:
            return squeeze_single_output(scores).astype(np.float32)
        is_label = self._values["objective"] == "multi:softmax"
        return (scores.argmax(axis=1) if is_label else self._apply_link(scores)).astype(np.float32)

    def _select_range(self, iteration_range: tuple[int, int]) -> ModelPredictor:
        start, stop = iteration_range[0], iteration_range[1] or self._n_rounds
        if self._is_fitted and not 0 <= start <= stop <= self._n_rounds:
            raise ValueError(f"iteration_range must be within (0, {self._n_rounds}); got {iteration_range}.")
        return self._select_rounds(start, stop)

    def predict(
        self,
        data: DMatrix,
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> np.ndarray:
        """Return predictions, margins, leaves or exact SHAP values, as float32 in XGBoost's shapes."""
        (self._check_features if validate_features else check_dmatrix)(data)
        predictor = self._select_range(iteration_range)
        forest = predictor.model.forest
        if pred_leaf:
            leaves = number_breadth_first(
                forest, predictor.predict_leaves(self._encode_rows(data), self._n_jobs)
            )
            return leaves.reshape(data.n_rows, forest.n_rounds, -1, 1) if strict_shape else leaves
        if pred_contribs or pred_interactions:
            compute_values = self._compute_interactions if pred_interactions else self._compute_contributions
            values = compute_values(data, predictor).astype(np.float32)
            return values if strict_shape or forest.n_outputs > 1 else values[:, 0]
        predictions = self._convert_scores(self._predict_scores(data, predictor), output_margin)
        return predictions.reshape(data.n_rows, -1) if strict_shape else predictions

    def _compute_interactions(self, rows: DMatrix, predictor: ModelPredictor) -> np.ndarray:
        """Return (n_rows, n_outputs, n_columns + 1, n_columns + 1), whose last entry is the base value."""
        explanation = self._explain_rows(rows, predictor, interactions=True)
        values = np.reshape(
            np.asarray(explanation.interactions), (rows.n_rows, rows.n_columns, rows.n_columns, -1)
        )
        values = np.pad(np.moveaxis(values, -1, 1), [(0, 0), (0, 0), (0, 1), (0, 1)])
        values[:, :, -1, -1] = explanation.base_values.reshape(rows.n_rows, -1)
        return values

    def inplace_predict(
        self,
        data: Any,
        *,
        predict_type: str = "value",
        missing: float = np.nan,
        base_margin: Any = None,
        **options: Any,
    ) -> np.ndarray:
        """Predict for an array or a dataframe, with the `options` of `predict`."""
        is_margin = PARAMETERS.look_up_choice("predict_type", predict_type, {"value": False, "margin": True})
        return self.predict(
            DMatrix(data, missing=missing, base_margin=base_margin), output_margin=is_margin, **options
        )

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """Return the importance of each feature that has a split. "gain" and "cover" are means per split."""
        model = self._get_predictor().model
        counts = compute_importance(model, "weight")
        values = compute_importance(
            model, PARAMETERS.look_up_choice("importance_type", importance_type, IMPORTANCE_TYPES)
        )
        if importance_type in ("gain", "cover"):
            values /= counts.clip(1)
        names = self._column_names or create_default_names(len(values))
        return {names[index]: float(values[index]) for index in np.flatnonzero(counts)}

    def get_fscore(self) -> dict[str, float]:
        return self.get_score()

    def __getitem__(self, rounds: int | slice) -> Self:
        """Return the Booster of one round, or of a slice of consecutive rounds."""
        indices = range(self._n_rounds)[rounds]
        indices = range(indices, indices + 1) if isinstance(indices, int) else indices
        if indices.step != 1 or not indices:
            raise ValueError(
                f"A slice of a Booster must have consecutive rounds, at least one; got {rounds}."
            )
        sliced = self.copy()
        sliced._set_forest(self._slice_forest(indices.start, indices.stop))
        sliced.set_attr(best_iteration=None, best_score=None)
        return sliced

    def copy(self) -> Self:
        return copy.deepcopy(self)

    @property
    def feature_names(self) -> list[str] | None:
        return self._column_names

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._column_names = None if names is None else list(names)

    def num_boosted_rounds(self) -> int:
        return self._n_rounds

    def num_features(self) -> int:
        return self._get_forest().n_features

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Return the model in XGBoost's "ubj" or "json" format."""
        is_json = PARAMETERS.look_up_choice("raw_format", raw_format, {"ubj": False, "json": True})
        labels = dict(zip(self._labeled_columns, self._category_labels, strict=True))
        stored = StoredModel(
            self._get_predictor().model, self._values, self._attributes, self._column_names, labels
        )
        return bytearray(format_model(stored, is_json))

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write the model as JSON if the extension is .json, and otherwise as UBJSON."""
        with replace_atomically(fname) as path:
            path.write_bytes(self.save_raw("json" if Path(fname).suffix == ".json" else "ubj"))

    def load_model(self, fname: str | os.PathLike[str] | bytearray) -> None:
        """Replace the model by that of a file, or of a result of `save_raw`."""
        data = bytes(fname) if isinstance(fname, bytes | bytearray) else Path(fname).read_bytes()
        model, params, self._attributes, self._column_names, labels = parse_model(data)
        self._labeled_columns, self._category_labels = list(labels), list(labels.values())
        self._link = model.link
        self._set_forest(model.forest)
        self.set_param(params)


def check_dmatrix(data: Any) -> None:
    if not isinstance(data, DMatrix):
        raise TypeError(f"Expected a boostcore.compat.xgboost.DMatrix; got {type(data).__name__}.")


def plot_importance(
    booster: Any,
    *,
    ax: Any = None,
    importance_type: str = "weight",
    max_num_features: int | None = None,
    **options: Any,
) -> Any:
    """Draw the feature importances of a Booster, an estimator or a dict, and return the axes."""
    if not isinstance(booster, dict):
        booster = booster if isinstance(booster, Booster) else booster.get_booster()
        booster = booster.get_score(importance_type=importance_type)
    return draw_importances(booster, ax, max_num_features, **options)
