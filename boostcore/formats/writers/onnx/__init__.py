"""Writer for ONNX. The graph covers the complete model, from input columns to calibrated predictions."""

from boostcore.formats.writers.expansion.outputs import add_offsets
from boostcore.formats.writers.onnx.expressions import add_expressions, split_columns
from boostcore.formats.writers.onnx.features import add_features
from boostcore.formats.writers.onnx.graph import GraphBuilder
from boostcore.formats.writers.onnx.postprocessing import add_outputs
from boostcore.formats.writers.onnx.trees import add_raw_scores
from boostcore.model.model import Model


def to_bytes(model: Model) -> bytes:
    """Return the serialized ONNX model."""
    graph = GraphBuilder()
    scores = add_raw_scores(graph, model.forest, add_features(graph, model))
    if model.needs_offset:
        n_outputs = model.forest.n_outputs
        offsets = split_columns(graph.add_input("offset", float, n_outputs), n_outputs)
        scores = add_expressions(graph, add_offsets(model, split_columns(scores, n_outputs), offsets), scores)
    add_outputs(graph, model, scores)
    return graph.to_bytes()
