"""The explanation of a model's predictions: from the user's X to the SHAP values of its columns."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from boostcore.data.ingest.schema_reader import SchemaReader
from boostcore.data.ingest.sources import is_sequence
from boostcore.data.table import Table
from boostcore.data.table_views import MAX_COPIED_ELEMENTS, ArrayTable
from boostcore.explain.explainer import Explainer
from boostcore.explain.explanation import Explanation
from boostcore.explain.input_values import get_input_values, get_record_values
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.model.model import Model

_EXPLAINER_CACHE: WeakKeyDictionary[Model, tuple[Explainer, SchemaReader]] = WeakKeyDictionary()
_BACKGROUND_CACHE: WeakKeyDictionary[Model, tuple[ArrayTable, np.ndarray]] = WeakKeyDictionary()


def explain_predictions(
    predictor: ModelPredictor,
    X: Any,
    background: Any = None,
    interactions: bool = False,
    offset: Any = None,
    n_threads: int = 1,
) -> Explanation:
    """Compute exact SHAP values.

    Parameters
    ----------
    predictor : ModelPredictor
        The predictor of the model to explain.
    X : table-like of shape (n_rows, n_columns), dict or list of dict
        The rows to explain.
    background : table-like of shape (n_background_rows, n_columns), optional
        If given, an absent column takes its value from each background row (interventional SHAP). Otherwise
        a row follows both children of a split on an absent column, weighted by cover (path-dependent SHAP).
    interactions : bool, default=False
        Whether to compute the SHAP interaction values too.
    offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Added to the base values. Required if the model was fitted with an offset.
    n_threads : int, default=1
        The maximum number of threads.

    Returns
    -------
    Explanation
        Its base values and SHAP values sum to `predictor.predict_raw_scores(X, offset)`.
    """
    if not isinstance(interactions, bool | np.bool_):
        raise TypeError(f"interactions must be True or False; got {interactions!r}.")
    explainer, reader = _get_explainer(predictor.model)
    table, input_values = _read_rows(predictor, X, reader)
    offset = predictor.read_offset(offset, table.n_rows)
    if background is None:
        expected_scores = explainer.paths.expected_scores
    else:
        background, expected_scores = _read_background(predictor, background, n_threads)
    base_values = np.tile(expected_scores, (table.n_rows, 1)) if offset is None else expected_scores + offset
    values, interaction_values = explainer.compute_shap_values(
        table, background, bool(interactions), n_threads
    )
    outputs = 0 if len(expected_scores) == 1 else slice(None)
    return Explanation(
        values=values[..., outputs],
        base_values=base_values[..., outputs],
        data=input_values,
        feature_names=list(reader.names),
        interactions=None if interaction_values is None else interaction_values[..., outputs],
        output_names=get_output_labels(predictor.model),
        compute_probabilities=_get_probability_function(predictor.model),
    )


def _get_explainer(model: Model) -> tuple[Explainer, SchemaReader]:
    if model not in _EXPLAINER_CACHE:
        _EXPLAINER_CACHE[model] = Explainer(model.forest, model.derived.sources), SchemaReader(model.schema)
    return _EXPLAINER_CACHE[model]


def _read_rows(predictor: ModelPredictor, X: Any, reader: SchemaReader) -> tuple[Table, np.ndarray]:
    """Return the features that the forest reads, and the values of X as the user passed them."""
    if type(X) is dict and not any(map(is_sequence, X.values())):
        row = reader.read_record(X)
        features = np.array([predictor.model.derived.extend_row(row)])
        return ArrayTable(features), get_record_values(X, row, reader)
    table = _materialize_small_table(predictor.to_table(X))
    return table, get_input_values(X, table, reader)


def _read_background(predictor: ModelPredictor, background: Any, n_threads: int) -> tuple[Table, np.ndarray]:
    """Return the features of the background, and its mean raw score of shape (n_outputs,)."""
    try:
        table = _materialize_small_table(predictor.to_table(background))
        if table.n_rows:
            return _get_cached_background(predictor, table, n_threads)
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"background must be a table with the columns of X: {error}") from error
    raise ValueError("background must have at least one row; got 0.")


def _get_cached_background(
    predictor: ModelPredictor, table: Table, n_threads: int
) -> tuple[Table, np.ndarray]:
    """Return a table equal to `table`, and its mean raw score.

    The last small, dense background of each model is cached. It is compared by value, because the user's
    object may have been modified in place.
    """
    predict_raw_scores = predictor.forest_predictor.predict_raw_scores
    if not isinstance(table, ArrayTable) or table.is_sparse or table.block.size > MAX_COPIED_ELEMENTS:
        return table, predict_raw_scores(table, n_threads).mean(axis=0)
    entry = _BACKGROUND_CACHE.get(predictor.model)
    if entry is None or not np.array_equal(entry[0].block, table.block, equal_nan=True):
        table_copy = ArrayTable(table.block.copy())
        entry = table_copy, predict_raw_scores(table_copy, n_threads).mean(axis=0)
        _BACKGROUND_CACHE[predictor.model] = entry
    return entry


def _materialize_small_table(table: Table) -> Table:
    """Convert a table of one block now: it is read repeatedly, and each read costs as much as SHAP itself."""
    if 0 < table.n_rows <= table.get_block_size():
        return ArrayTable(table.read(slice(0, table.n_rows)))
    return table


def _get_probability_function(model: Model) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return a function that does not refer to the trees, so that an explanation does not retain them."""
    if not model.is_classifier:
        return None
    return (
        model.link_traits.apply
        if model.calibration is None
        else partial(model.calibration.apply, link=model.link)
    )


def get_output_labels(model: Model) -> list[str] | None:
    """Return the class or the index of each output as a string, or None for a single output."""
    n_outputs = model.forest.n_outputs
    if n_outputs == 1:
        return None
    if model.task == "multiclass" and model.classes is not None:
        return [str(label) for label in model.classes.tolist()]
    return [str(output) for output in range(n_outputs)]
