"""The methods and attributes of every fitted estimator."""

import copy
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from boostcore.explain.explanation import Explanation
from boostcore.explain.shap import explain_predictions
from boostcore.formats.model_file import from_bytes, save_model, to_bytes
from boostcore.formats.tree_dump import trees_to_frame, trees_to_text
from boostcore.gpu import predict_raw_on_gpu
from boostcore.inference.model_predictor import ModelPredictor, squeeze_single_output
from boostcore.model.forest import Forest
from boostcore.model.importance import compute_importance
from boostcore.model.model import Model
from boostcore.parameters.serialization import replace_unpicklable
from boostcore.runtime.thread_count import resolve_thread_count


class _RequiresFit:
    """A non-data descriptor that raises until an instance attribute hides it, so the check is then free."""

    def __get__(self, estimator: Any, estimator_class: type) -> Any:
        if estimator is None:
            return self
        raise NotFittedError(f"This {estimator_class.__name__} is not fitted yet: call fit first.")


class FittedEstimator(BaseEstimator):
    """A method that needs both reads `predictor_` once and uses its `model`, since a refit replaces them."""

    if TYPE_CHECKING:
        model_: Model
        predictor_: ModelPredictor
        n_jobs: int | None
    else:
        model_ = predictor_ = _RequiresFit()

    def set_model(self, model: Model) -> Self:
        """Make this estimator predict with a model that was trained or loaded elsewhere.

        Parameters
        ----------
        model : Model
            Of a task that this estimator supports.

        Returns
        -------
        self
        """
        self.predictor_ = ModelPredictor(model, predict_raw_on_gpu)
        self.model_ = model
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = self._get_complete_state()
        if "model_" in state:  # prediction needs no parameter that pickle rejects, such as a local objective
            state.update(
                {name: replace_unpicklable(state[name]) for name in self._get_param_names() if name in state}
            )
        return state

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(vars(self))  # the model is immutable, and its predictor is thread-safe
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        duplicate.__setstate__(copy.deepcopy(self._get_complete_state(), memo))
        return duplicate

    def _get_complete_state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "predictor_"}
        return {**state, "model_": to_bytes(self.model_)} if "model_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "model_" in state:
            self.set_model(from_bytes(state["model_"]))

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X at fit."""
        return len(self.model_.schema)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names of X at fit, of shape (n_columns,). Absent if X had none."""
        schema = self.model_.schema
        if not schema.has_names:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(schema.names, object)

    @property
    def forest_(self) -> Forest:
        """The trees, as the flat arrays that docs/model-format.md describes."""
        return self.model_.forest

    @property
    def best_iteration_(self) -> int:
        """The index of the last round that predictions use, from 0."""
        return self.model_.forest.n_rounds - 1

    @property
    def evals_result_(self) -> dict[str, dict[str, list[float]]]:
        """The value after each round, by evaluation set and metric, including the rounds after the best."""
        return {
            set_name: {metric: curve.tolist() for metric, curve in curves.items()}
            for set_name, curves in self.model_.history.curves.items()
        }

    @property
    def chosen_(self) -> dict[str, Any]:
        """The settings that the model was trained with, including those that the library selected."""
        return self.model_.resolved_params

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total gain, of shape (n_columns,)."""
        gains = self.importance("gain")
        return gains / (gains.sum() or 1.0)

    def importance(self, kind: str = "gain") -> np.ndarray:
        """Return the importance of each input column, including the features derived from it.

        Parameters
        ----------
        kind : {"gain", "weight", "cover"}, default="gain"
            The total gain of the column's splits, their number, or the sum of their nodes' hessians.

        Returns
        -------
        ndarray of shape (n_columns,)
        """
        return compute_importance(self.model_, kind)

    def predict_raw(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> np.ndarray:
        """Return the raw scores: the sum of the trees, before the link function.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or one row as a dict
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. Required if the model was fitted with one.
        n_rounds : int, optional
            Use only the first `n_rounds` rounds. By default, all.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) for several outputs
        """
        predictor = self.predictor_ if n_rounds is None else self.predictor_.select_rounds(n_rounds)
        return predictor.predict_raw(X, offset, self.n_jobs)

    def staged_predict_raw(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the result of `predict_raw` after each round.

        Parameters
        ----------
        X, offset
            As in `predict_raw`.

        Yields
        ------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) for several outputs
        """
        return map(squeeze_single_output, self._iterate_staged_scores(self.predictor_, X, offset))

    def _iterate_staged_scores(self, predictor: ModelPredictor, X: Any, offset: Any) -> Iterator[np.ndarray]:
        return predictor.predict_staged_scores(X, offset, self.n_jobs)

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of int, shape (n_rows, n_trees)
            Node indices within each tree.
        """
        return self.predictor_.predict_leaves(X, self.n_jobs)

    def explain(
        self, X: Any, background: Any = None, interactions: bool = False, *, offset: Any = None
    ) -> Explanation:
        """Return exact SHAP values for the columns of X, which sum to the raw score.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        background : table of shape (n_background_rows, n_columns), optional
            The reference rows of interventional SHAP. By default, path-dependent SHAP uses the trees' cover.
        interactions : bool, default=False
            Whether to compute SHAP interaction values too.
        offset : array-like, optional
            As in `predict_raw`.

        Returns
        -------
        Explanation
        """
        n_threads = resolve_thread_count(self.n_jobs)
        return explain_predictions(self.predictor_, X, background, interactions, offset, n_threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `boostcore.load` reads.

        Parameters
        ----------
        path : str or path-like
            If writing fails, an existing file there is left intact.
        """
        save_model(self.model_, path)

    def export(
        self,
        path: str | os.PathLike[str],
        format: str,
        *,
        dialect: str | None = None,
        table: str | Sequence[str] | None = None,
        keep: str | Sequence[str] | None = None,
        offset: str | Sequence[str] | None = None,
    ) -> None:
        """Write the model in another library's format, as a SQL query, or as a C source file.

        Parameters
        ----------
        path : str or path-like
        format : {"onnx", "lightgbm", "xgboost", "sql", "c"}
            The remaining parameters apply only to "sql", which requires `dialect` and `table`.
        dialect : {"sqlite", "duckdb", "postgresql", "spark"}, optional
        table : str or sequence of str, optional
            The name of the input table, or the parts of its qualified name.
        keep : str or sequence of str, optional
            The columns to copy to the result, such as a key.
        offset : str or sequence of str, optional
            The offset column, or one per output. Required if the model was fitted with an offset.

        Raises
        ------
        ValueError
            If the format cannot represent the model.
        """
        from boostcore.formats.exporting import export_model

        export_model(self.model_, path, format, dialect=dialect, table=table, keep=keep, offset=offset)

    def trees_to_frame(self) -> Any:
        """Return the trees as a table.

        Returns
        -------
        pandas.DataFrame
            One row for each node.
        """
        return trees_to_frame(self.model_)

    def trees_to_text(self) -> str:
        """Return the trees as text.

        Returns
        -------
        str
            Indented if and else lines.
        """
        return trees_to_text(self.model_)
