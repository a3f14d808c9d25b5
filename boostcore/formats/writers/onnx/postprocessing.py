"""The subgraph from raw scores to the outputs: link, calibration and class labels."""

import numpy as np

from boostcore.formats.writers.expansion.outputs import expand_class_indices, expand_predictions
from boostcore.formats.writers.onnx.expressions import add_expressions, split_columns
from boostcore.formats.writers.onnx.graph import GraphBuilder
from boostcore.model.model import Model


def add_outputs(graph: GraphBuilder, model: Model, scores: str) -> None:
    """Add the graph's outputs, computed from the raw `scores` of shape (n_rows, n_outputs)."""
    expressions = expand_predictions(model, split_columns(scores, model.forest.n_outputs))
    predictions = add_expressions(graph, expressions, scores)
    if model.is_classifier:
        _add_labels(graph, model, predictions, len(expressions))
    graph.add_output(
        "probabilities" if model.is_classifier else "prediction", predictions, float, len(expressions)
    )
    graph.add_output("scores", scores, float, model.forest.n_outputs)


def _add_labels(graph: GraphBuilder, model: Model, probabilities: str, n_columns: int) -> None:
    expressions = expand_class_indices(model, split_columns(probabilities, n_columns))
    indices = graph.add_cast(add_expressions(graph, expressions, probabilities), np.int64)
    if model.classes is None:
        graph.add_output("label", indices, np.int64, n_columns)
    else:
        classes = _convert_classes(model.classes)
        labels = graph.add_node("Gather", classes, graph.add_node("Squeeze", indices, [1]))
        graph.add_output("label", labels, classes.dtype)


def _convert_classes(classes: np.ndarray) -> np.ndarray:
    """Convert class labels to a type that ONNX has: boolean, numeric or string."""
    converted = np.array(classes.tolist())
    return converted if converted.dtype.kind in "biuf" else converted.astype(str).astype(object)
