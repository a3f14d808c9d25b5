"""LightGBM's model text, with the objective's name and the category labels that a Booster keeps."""

import json
import re
from dataclasses import replace
from typing import NamedTuple

from boostcore.compat.lightgbm.tables import CUSTOM
from boostcore.compat.matrix import CategoryLabels
from boostcore.data.schema import Schema
from boostcore.formats.readers.lightgbm import read_text
from boostcore.formats.writers.lightgbm import to_bytes
from boostcore.model.model import Model

LABELS_PREFIX = "\npandas_categorical:"
OBJECTIVE_LINE = re.compile(r"^objective=(\S+).*\n", re.MULTILINE)
OBJECTIVE_OPTIONS = {
    "binary": " sigmoid:1",
    "multiclass": " num_class:{}",
    "multiclassova": " num_class:{} sigmoid:1",
}


class StoredModel(NamedTuple):
    model: Model  # whose categorical splits are on codes
    objective: str
    column_names: list[str] | None
    category_labels: CategoryLabels


def format_model(stored: StoredModel) -> str:
    forest = stored.model.forest
    schema = Schema.create_numeric(forest.n_features, stored.column_names)
    text = to_bytes(replace(stored.model, schema=schema)).decode().rpartition(LABELS_PREFIX)[0]
    text = OBJECTIVE_LINE.sub("", text, count=1)
    if stored.objective != CUSTOM:
        options = OBJECTIVE_OPTIONS.get(stored.objective, "").format(forest.n_outputs)
        text = text.replace("\nfeature_names=", f"\nobjective={stored.objective}{options}\nfeature_names=", 1)
    return f"{text}{LABELS_PREFIX}{json.dumps(stored.category_labels, default=str)}\n"


def parse_model(text: str) -> StoredModel:
    if not re.match(r"tree\r?\n", text):
        raise ValueError(
            f"Expected a model in LightGBM's text format; got text that starts with {text[:20]!r}."
        )
    text, _, labels = text.partition(LABELS_PREFIX)
    model = read_text(text)
    objective = OBJECTIVE_LINE.search(text)
    names = list(model.schema.names) if model.schema.has_names else None
    return StoredModel(
        model, objective[1] if objective else CUSTOM, names, json.loads(labels or "null") or []
    )
