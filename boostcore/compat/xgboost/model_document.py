"""XGBoost's model files, with the objective, attributes and category labels that a Booster keeps."""

import json
import struct
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.column import Column
from boostcore.data.schema import Schema
from boostcore.formats.readers import ubjson
from boostcore.formats.readers.xgboost import read_document
from boostcore.formats.writers.xgboost import encode_categories, order_breadth_first, to_bytes
from boostcore.model.forest import Forest
from boostcore.model.model import Model

# By the prefix of an objective's name: the section of the file that XGBoost requires, and its parameter.
OBJECTIVE_SECTIONS = {
    "reg:pseudohubererror": ("pseudo_huber_param", "huber_slope"),
    "reg:quantileerror": ("quantile_loss_param", "quantile_alpha"),
    "reg:tweedie": ("tweedie_regression_param", "tweedie_variance_power"),
    "count:poisson": ("poisson_regression_param", "max_delta_step"),
    "multi:": ("softmax_multiclass_param", "num_class"),
    "": ("reg_loss_param", "scale_pos_weight"),
}


class StoredModel(NamedTuple):
    model: Model  # whose categorical splits are on codes
    params: dict[str, Any]  # the objective and its parameters
    attributes: dict[str, str]
    column_names: list[str] | None
    category_labels: dict[int, list[Any]]  # by column index


def format_model(stored: StoredModel, is_json: bool) -> bytes:
    """Return the contents of a JSON or UBJSON file."""
    model, objective = stored.model, stored.params["objective"]
    schema = Schema.create_numeric(model.forest.n_features, stored.column_names)
    link = "identity" if model.link_traits.predicts_quantiles else model.link
    document = json.loads(to_bytes(replace(model, schema=schema, link=link, offset_replaces_base_score=True)))
    learner = document["learner"]
    section, parameter = next(entry for key, entry in OBJECTIVE_SECTIONS.items() if objective.startswith(key))
    learner["objective"] = {
        "name": objective,
        section: {parameter: str(np.asarray(stored.params[parameter]).tolist())},
    }
    learner["attributes"] = stored.attributes
    columns = list(schema.columns)
    for index, labels in stored.category_labels.items():
        columns[index] = Column(name=columns[index].name, kind="category", labels=np.array(labels, object))
        learner["feature_types"][index] = "c"
    learner["gradient_booster"]["model"]["cats"] = encode_categories(tuple(columns))
    if is_json:
        return json.dumps(
            document, ensure_ascii=False, separators=(",", ":"), default=np.ndarray.tolist
        ).encode()
    return ubjson.dumps(document)


def parse_model(data: bytes) -> StoredModel:
    try:
        document = json.loads(data) if data.lstrip(b"{ \t\r\n")[:1] == b'"' else ubjson.loads(data)
        learner = document["learner"]
        attributes, learner["attributes"] = learner["attributes"], {}  # or best_iteration would omit rounds
        model = read_document(document)
    except (LookupError, TypeError, struct.error) as error:
        raise ValueError(f"Expected a model in XGBoost's JSON or UBJSON format ({error!r}).") from error
    params = {"objective": learner["objective"]["name"]}
    for section, parameter in OBJECTIVE_SECTIONS.values():
        if parameter in learner["objective"].get(section, ()):
            params[parameter] = learner["objective"][section][parameter]
    columns = model.schema.columns
    labels = {
        index: column.labels.tolist() for index, column in enumerate(columns) if column.labels is not None
    }
    return StoredModel(model, params, attributes, learner.get("feature_names") or None, labels)


def number_breadth_first(forest: Forest, nodes: np.ndarray) -> np.ndarray:
    """Convert node indices of shape (n_rows, n_trees) to those in the model's file, as float32."""
    roots = forest.tree_start[:-1]
    return (np.argsort(order_breadth_first(forest))[nodes + roots] - roots).astype(np.float32)
