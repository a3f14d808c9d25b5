"""Conversion of categorical splits to the conventions that XGBoost and LightGBM share.

Both libraries recode a pandas categorical by the stored labels, but read a number in an array as a code, and
route a code that they do not know to the side that is not in the category set.
"""

from dataclasses import replace

import numpy as np

from boostcore.data.column import Column
from boostcore.formats.writers.common import ONNX_HINT
from boostcore.model.forest import NUMERIC, Forest, pack_bitsets
from boostcore.model.leaf_paths import route_left
from boostcore.model.model import Model
from boostcore.model.validation import check_condition

MAX_INTEGER_LABEL = 2**17  # the file lists every integer up to the largest label


def normalize_categories(model: Model, library_name: str) -> Model:
    """Return an equivalent model in which integer labels equal their codes, and unseen labels go right."""
    forest = model.forest
    columns = list(model.schema.columns)
    code_maps = {}
    for index, column in enumerate(columns):
        if column.labels is not None:
            unordered = replace(column, kind="category")  # the splits of an ordinal column become sets
            columns[index], code_maps[index] = _recode_column(unordered, column.labels.tolist(), library_name)
    nodes = np.flatnonzero((forest.category_set != NUMERIC) | np.isin(forest.feature, list(code_maps)))
    is_swapped = np.zeros(len(forest.feature), bool)
    category_sets = {}
    for node in nodes.tolist():
        code_map = code_maps.get(int(forest.feature[node]))
        if code_map is None:
            category_sets[node] = forest.categories(node)
            continue
        is_swapped[node] = forest.missing_left[node]
        goes_left = route_left(forest, node, np.arange(len(code_map)))
        category_sets[node] = np.sort(code_map[goes_left != is_swapped[node]])
    forest = replace_category_sets(forest, category_sets, is_swapped)
    return replace(model, schema=replace(model.schema, columns=tuple(columns)), forest=forest)


def replace_category_sets(
    forest: Forest, category_sets: dict[int, np.ndarray], is_swapped: np.ndarray
) -> Forest:
    """Replace all category sets, by node. Where `is_swapped`, swap the children and send NaN right."""
    category_set = forest.category_set.copy()
    category_set[list(category_sets)] = np.arange(len(category_sets))
    set_start, set_words = pack_bitsets(list(category_sets.values()))
    return replace(
        forest,
        left=np.where(is_swapped, forest.right, forest.left),
        right=np.where(is_swapped, forest.left, forest.right),
        missing_left=forest.missing_left & ~is_swapped,
        category_set=category_set,
        set_start=set_start,
        set_words=set_words,
    )


def _recode_column(column: Column, labels: list[object], library_name: str) -> tuple[Column, np.ndarray]:
    """Return the column with the labels to write, and the new code of each of its old codes."""
    check_condition(
        not column.has_converted_labels,
        f"{library_name} cannot match the category labels of column {column.name!r}, which are not strings "
        f"or numbers. Convert them to strings before fit. {ONNX_HINT}",
    )
    if not labels or any(isinstance(label, str) for label in labels):
        return column, np.arange(len(labels))
    for label in labels:
        check_condition(
            isinstance(label, int) and 0 <= label <= MAX_INTEGER_LABEL,
            f"{library_name} reads a number as a category code, so the numeric labels of column "
            f"{column.name!r} must be integers from 0 to {MAX_INTEGER_LABEL:,}; got {label!r}. "
            f"Convert them to strings before fit. {ONNX_HINT}",
        )
    codes = np.array(labels, np.int64)
    new_labels: list[int] = [False, True] if isinstance(labels[0], bool) else []
    new_labels += range(len(new_labels), codes.max() + 1)
    return replace(column, labels=np.array(new_labels, object)), codes
