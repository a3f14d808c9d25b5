"""Converts a pruned model to the schema and the derived features of the rows of a warm start."""

from dataclasses import replace

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.derived.lookups import CategoryLookup
from boostcore.data.derived.transform import FeatureTransform
from boostcore.data.schema import Schema
from boostcore.model.combine import renumber_features
from boostcore.model.model import Model
from boostcore.model.recoding import recode_derived, recode_forest


def convert_initial_model(model: Model, schema: Schema, derived: DerivedFeatures) -> Model:
    """Return `model` with the category codes of `schema`.

    If `derived`, which was fitted for `schema`, includes all of the model's derived features, as it does
    on the same rows, the result has `derived` itself.
    """
    forest = recode_forest(model.forest, model.schema, schema)
    feature_indices = _match_features(model.derived, recode_derived(derived, schema, model.schema), schema)
    if feature_indices is None:
        derived = recode_derived(model.derived, model.schema, schema)
    else:
        feature_map = np.append(np.arange(len(schema)), len(schema) + np.array(feature_indices, np.intp))
        forest = renumber_features(forest, feature_map, len(schema) + len(derived))
    return replace(model, schema=schema, derived=derived, forest=forest, profile=None)


def _match_features(fitted: DerivedFeatures, current: DerivedFeatures, schema: Schema) -> list[int] | None:
    """Return the index in `current` of each feature of `fitted`, or None if one has no equal."""
    offsets = np.cumsum([0, *map(len, current.transforms)]).tolist()
    indices = []
    for transform in fitted.transforms:
        for offset, candidate in zip(offsets, current.transforms, strict=False):
            outputs = _match_outputs(transform, candidate, schema)
            if outputs is not None:
                indices += [offset + output for output in outputs]
                break
        else:
            return None
    return indices


def _match_outputs(fitted: FeatureTransform, current: FeatureTransform, schema: Schema) -> list[int] | None:
    """Return the index in `current` of each output of `fitted`, if they compute the same values."""
    if fitted.get_cache_key() == current.get_cache_key():
        return list(range(len(fitted)))
    fitted_names, current_names = fitted.get_feature_names(schema), current.get_feature_names(schema)
    if not set(fitted_names) <= set(current_names):
        return None
    outputs = [current_names.index(name) for name in fitted_names]
    if isinstance(fitted, CategoryLookup) and isinstance(current, CategoryLookup) and len(current.keys):
        is_shared = np.isin(fitted.keys, current.keys)  # an older file also has the keys of single rows
        fitted = replace(
            fitted, keys=fitted.keys[is_shared], values=fitted.values[np.append(is_shared, True)]
        )
    return outputs if fitted.get_cache_key() == current.select_outputs(outputs).get_cache_key() else None
