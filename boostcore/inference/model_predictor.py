"""Prediction from the user's X: input conversion, the forest, and then the link or calibration."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np

from boostcore.data.gpu_table import GpuTable
from boostcore.data.ingest.pandas_blocks import read_single_record
from boostcore.data.ingest.schema_reader import as_table, get_record_reader
from boostcore.data.ingest.sources import is_sequence
from boostcore.data.table import Table
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.inference.single_row import RowPredictor
from boostcore.model.class_labels import select_labels
from boostcore.model.links import LINKS
from boostcore.model.model import Model
from boostcore.runtime.thread_count import resolve_thread_count

PredictionType = Literal["raw_scores", "values", "probabilities"]
MAX_SINGLE_RECORDS = 16  # a longer list is faster to convert column by column


def squeeze_single_output(values: np.ndarray) -> np.ndarray:
    """Return an array of shape (n_rows, 1) as (n_rows,), and any other unchanged."""
    return values[:, 0] if values.shape[1] == 1 else values


class ModelPredictor:
    """Predicts with a model. `load_predictor` returns one, and every fitted estimator has one.

    In every method, X is any supported table, one dict, a list of dicts, or a `Table` of the schema's
    columns. The prediction for a row is bitwise identical whether it is passed alone or in a batch.
    Any number of threads can share a predictor.

    Parameters
    ----------
    model : Model
        The fitted model.
    score_on_gpu : callable, optional
        `score_on_gpu(forest, table, offset)` returns the raw scores of a `GpuTable` in host memory.
    """

    def __init__(self, model: Model, score_on_gpu: Callable[..., np.ndarray] | None = None) -> None:
        self.model = model
        self.forest_predictor = ForestPredictor(model.forest)
        self._score_on_gpu = score_on_gpu
        self._needs_offset = model.needs_offset
        self._calibration = model.calibration
        self._is_classifier = model.is_classifier
        self._is_binary = model.task == "binary"
        self._has_one_class = self._is_binary and model.classes is not None and len(model.classes) == 1
        self._column_names = model.schema.names
        self._is_numeric = all(
            column.kind == "number" and not column.origin for column in model.schema.encoded_columns.values()
        )
        self._needs_no_conversion = self._is_numeric and not model.derived
        self._reads_frame_as_record = model.schema.has_names and not (
            self._is_numeric or model.schema.raw_columns
        )
        # Filled on first use. A cached_property would add about 2% to the latency of a single row.
        self._row_predictors: dict[PredictionType, RowPredictor] = {}
        self._round_selection: tuple[tuple[int, int], ModelPredictor] | None = None  # the latest

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return ModelPredictor, (self.model,)

    @property
    def model_(self) -> Model:
        """The model, under the name that it has in an estimator."""
        return self.model

    @property
    def classes_(self) -> np.ndarray:
        """A classifier's labels, of shape (n_classes,); for a multilabel model, the label indices."""
        model = self.model
        if not self._is_classifier:
            raise AttributeError(f"classes_ requires a classifier; the model's task is {model.task!r}.")
        return np.arange(model.forest.n_outputs) if model.classes is None else model.classes

    def predict(self, X: Any, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return a classifier's labels, or another model's raw scores after the inverse link function.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), dict or list of dict
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. Required if the model was fitted with one.
        n_jobs : int, optional
            The maximum number of threads. By default, all available CPUs.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) for several outputs or labels
        """
        if self._is_classifier:
            return select_labels(self.model, self.predict_probabilities(X, offset, n_jobs))
        values = self._predict("values", X, offset, n_jobs)
        return values.ravel() if values.shape[1] == 1 else values

    def predict_proba(self, X: Any, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return a classifier's probability of each class in `classes_`, or of each label.

        Parameters
        ----------
        X, offset, n_jobs
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_rows, n_labels)
        """
        if not self._is_classifier:
            raise ValueError(f"predict_proba requires a classifier; the model's task is {self.model.task!r}.")
        return self.predict_probabilities(X, offset, n_jobs)

    def predict_raw(self, X: Any, offset: Any = None, n_jobs: int | None = None) -> np.ndarray:
        """Return the raw scores: the sum of the trees, before the link function.

        Parameters
        ----------
        X, offset, n_jobs
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) for several outputs
        """
        return squeeze_single_output(self._predict("raw_scores", X, offset, n_jobs))

    def select_rounds(self, n_rounds: int, start: int = 0) -> "ModelPredictor":
        """Return the predictor of the base score and `n_rounds` rounds, from round `start`.

        Parameters
        ----------
        n_rounds : int
            At least 1, and at most the number of the model's rounds from `start`.
        start : int, default=0
            The index of the first round.

        Returns
        -------
        ModelPredictor
            For a random forest, it averages the selected trees.
        """
        forest = self.model.forest
        n_available = forest.n_rounds - start
        if (
            isinstance(n_rounds, bool)
            or not isinstance(n_rounds, Integral)
            or not 0 < n_rounds <= n_available
        ):
            raise ValueError(f"n_rounds must be an integer from 1 to {n_available}; got {n_rounds!r}.")
        if n_rounds == forest.n_rounds:
            return self
        selection = self._round_selection
        if selection is None or selection[0] != (start, n_rounds):
            selected = forest.rounds(start, start + n_rounds)
            if self.model.estimator.startswith("RandomForest"):  # its leaves are divided by the tree count
                selected = replace(selected, value=selected.value * (forest.n_rounds / n_rounds))
            predictor = ModelPredictor(replace(self.model, forest=selected), self._score_on_gpu)
            selection = self._round_selection = (start, n_rounds), predictor
        return selection[1]

    def to_table(self, X: Any) -> Table:
        """Return the features that the forest reads: the encoded columns of X, then the derived features."""
        if not isinstance(X, Table):
            return self.model.derived.extend_table(as_table(X, self.model.schema))
        from boostcore.data.dataset import get_model_table  # deferred: it imports the binning of training

        return self.model.derived.extend_table(get_model_table(X, self.model.schema))

    def predict_raw_scores(self, X: Any, offset: Any = None, n_jobs: int | None = 1) -> np.ndarray:
        """Return the scores before the link.

        The parameters are those of `predict`.

        Returns
        -------
        ndarray of float64, shape (n_rows, n_outputs)
        """
        return self._predict("raw_scores", X, offset, n_jobs)

    def predict_values(self, X: Any, offset: Any = None, n_jobs: int | None = 1) -> np.ndarray:
        """Return the predictions after the link and calibration.

        The parameters are those of `predict`.

        Returns
        -------
        ndarray of float64, shape (n_rows, n_outputs)
        """
        return self._predict("values", X, offset, n_jobs)

    def predict_probabilities(self, X: Any, offset: Any = None, n_jobs: int | None = 1) -> np.ndarray:
        """Return the class probabilities.

        The parameters are those of `predict`.

        Returns
        -------
        ndarray of float64, shape (n_rows, n_classes), or (n_rows, n_labels) for a multilabel model
        """
        probabilities = self._predict("probabilities", X, offset, n_jobs)
        return np.ones((len(probabilities), 1)) if self._has_one_class else probabilities

    def predict_leaves(self, X: Any, n_jobs: int | None = 1) -> np.ndarray:
        """Return the node index, within its tree, of the leaf that each row reaches.

        The parameters are those of `predict`.

        Returns
        -------
        ndarray of int32, shape (n_rows, n_trees)
        """
        return self.forest_predictor.predict_leaves(self.to_table(X), resolve_thread_count(n_jobs))

    def predict_staged_scores(
        self, X: Any, offset: Any = None, n_jobs: int | None = 1
    ) -> Iterator[np.ndarray]:
        """Return an iterator over the raw scores after each round.

        The parameters are those of `predict`.

        Returns
        -------
        iterator of ndarray of float64, shape (n_rows, n_outputs)
        """
        table = self.to_table(X)
        return self.forest_predictor.predict_staged_scores(
            table, resolve_thread_count(n_jobs), self.read_offset(offset, table.n_rows)
        )

    def convert_to_values(self, scores: np.ndarray) -> np.ndarray:
        """Convert raw scores of shape (n_rows, n_outputs) to the result of `predict_values`."""
        return self._postprocess_scores("values", scores)

    def convert_to_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Convert raw scores of shape (n_rows, n_outputs) to the result of `predict_probabilities`."""
        if self._has_one_class:
            return np.ones((len(scores), 1))
        return self._postprocess_scores("probabilities", scores)

    def read_offset(self, offset: Any, n_rows: int) -> np.ndarray | None:
        """Validate the user's offset, and broadcast it to every output.

        Parameters
        ----------
        offset : float, array-like of shape (n_rows,), (n_rows, 1) or (n_rows, n_outputs), or None
            None is valid only if the model was fitted without an offset.
        n_rows : int
            The number of rows of X.

        Returns
        -------
        read-only ndarray of shape (n_rows, n_outputs), or None if `offset` is None
            The amount to add to the forest's raw scores.
        """
        if offset is None:
            if self._needs_offset:
                raise ValueError("offset is required, because the model was fitted with an offset; got None.")
            return None
        from boostcore.data.ingest.task_targets import read_offsets  # deferred to shorten the process start

        values = read_offsets(offset, n_rows)
        n_columns = values.shape[1]
        n_outputs = self.model.forest.n_outputs
        if n_columns not in (1, n_outputs):
            raise ValueError(f"offset has {n_columns} columns, but the model has {n_outputs} output(s).")
        if n_columns == 1 and self.model.link_traits.predicts_mean_and_std:
            raise ValueError("offset needs 2 columns, for the mean and the log standard deviation; got 1.")
        if self.model.offset_replaces_base_score:
            values = values - self.model.forest.base_score
        return np.broadcast_to(values, (n_rows, n_outputs))

    def _predict(
        self, prediction_type: PredictionType, X: Any, offset: Any, n_jobs: int | None
    ) -> np.ndarray:
        """Try the single-row paths, which return None for any other input, and then the batch path."""
        prediction = None
        if offset is None and not self._needs_offset:
            if type(X) is np.ndarray:
                if self._needs_no_conversion:
                    row_predictors = self._row_predictors or self._create_row_predictors()
                    prediction = row_predictors[prediction_type].predict_array(X)
                elif self._is_numeric and X.shape == (1, len(self._column_names)) and X.dtype.char in "fd":
                    row = self.model.derived.extend_row(X.tolist()[0])
                    row_predictors = self._row_predictors or self._create_row_predictors()
                    prediction = row_predictors[prediction_type].predict_list(row)
            elif type(X) is dict:
                row_predictors = self._row_predictors or self._create_row_predictors()
                prediction = self._predict_record(row_predictors[prediction_type], X)
            elif self._reads_frame_as_record and (record := read_single_record(X)):
                row_predictors = self._row_predictors or self._create_row_predictors()
                prediction = self._predict_record(row_predictors[prediction_type], record)
            elif type(X) is list and 0 < len(X) <= MAX_SINGLE_RECORDS:
                prediction = self._predict_few_records(prediction_type, X)
        if prediction is None:
            return self._predict_table(prediction_type, self.to_table(X), offset, n_jobs)
        if self._calibration is None:
            return prediction
        return self._postprocess_scores(prediction_type, prediction)

    def _predict_record(self, row_predictor: RowPredictor, record: dict[Any, Any]) -> np.ndarray | None:
        """Predict for a dict of scalars. Return None if it may be a dict of columns."""
        if self._needs_no_conversion:
            prediction = row_predictor.predict_float_record(record, self._column_names)
            if prediction is not None:
                return prediction
        if is_sequence(next(iter(record.values()), None)):
            return None
        return row_predictor.predict_list(self.model.derived.extend_row(self._read_record(record)))

    def _predict_few_records(self, prediction_type: PredictionType, records: list[Any]) -> np.ndarray | None:
        """Predict row by row, or return None unless all are dicts of scalars with the same keys."""
        if not all(type(record) is dict and record.keys() == records[0].keys() for record in records):
            return None
        row_predictor = (self._row_predictors or self._create_row_predictors())[prediction_type]
        rows = [self._predict_record(row_predictor, record) for record in records]
        predictions = [row for row in rows if row is not None]
        return np.concatenate(predictions) if len(predictions) == len(rows) else None

    def _predict_table(
        self, prediction_type: PredictionType, table: Table, offset: Any, n_jobs: int | None
    ) -> np.ndarray:
        if self._score_on_gpu and isinstance(table, GpuTable):
            scores = self._score_on_gpu(self.model.forest, table, self.read_offset(offset, table.n_rows))
            return self._postprocess_scores(prediction_type, scores)
        n_threads = resolve_thread_count(n_jobs) if table.n_rows > 1 else 1
        offset = self.read_offset(offset, table.n_rows)
        if table.n_rows == 1 and offset is None and not table.is_sparse:
            row_predictors = self._row_predictors or self._create_row_predictors()
            prediction = row_predictors[prediction_type].predict_array(table.read(slice(0, 1)))
            if prediction is not None:
                if self._calibration is None:
                    return prediction
                return self._postprocess_scores(prediction_type, prediction)
        has_complement = self._is_binary and prediction_type == "probabilities"
        out = np.empty((table.n_rows, self.model.forest.n_outputs + has_complement))

        def store_predictions(rows: slice, scores: np.ndarray) -> None:
            out[rows] = self._postprocess_scores(prediction_type, scores)

        self.forest_predictor.stream_scores(table, store_predictions, n_threads, offset)
        return out

    def _postprocess_scores(self, prediction_type: PredictionType, scores: np.ndarray) -> np.ndarray:
        """Apply the link or the calibration. Binary probabilities get the columns (1 - p, p)."""
        if prediction_type == "raw_scores":
            return scores
        if self._calibration is None:
            values = LINKS[self.model.link].apply(scores)
        else:
            values = self._calibration.apply(scores, self.model.link)
        if prediction_type == "values" or not self._is_binary:
            return values
        probabilities = np.empty((len(values), 2))
        probabilities[:, 0] = 1 - values[:, 0]
        probabilities[:, 1] = values[:, 0]
        return probabilities

    @cached_property
    def _read_record(self) -> Callable[[dict[Any, Any]], list[float]]:
        return get_record_reader(self.model.schema)

    def _create_row_predictors(self) -> dict[PredictionType, RowPredictor]:
        """Create and store the row predictors. With a calibration they all return raw scores."""
        engine = self.forest_predictor.traversal_engine
        base_score = self.model.forest.base_score
        identity_code = LINKS["identity"].code
        is_calibrated = self._calibration is not None
        link_code = identity_code if is_calibrated else LINKS[self.model.link].code
        has_complement = self._is_binary and not is_calibrated
        self._row_predictors = {
            "raw_scores": RowPredictor(engine, base_score, identity_code, False),
            "values": RowPredictor(engine, base_score, link_code, False),
            "probabilities": RowPredictor(engine, base_score, link_code, has_complement),
        }
        return self._row_predictors
