"""Split-based feature importance of the input columns and of the derived features."""

from typing import NamedTuple

import numpy as np

from boostcore.model.forest import LEAF, Forest
from boostcore.model.model import Model

IMPORTANCE_KINDS = ("gain", "weight", "cover")


class DerivedFeature(NamedTuple):
    """A derived feature, the input `columns` that it is computed from, and its fraction of the total gain."""

    name: str
    columns: tuple[str, ...]
    gain_fraction: float


def compute_importance(model: Model, kind: str = "gain") -> np.ndarray:
    """Sum a statistic over the splits on each input column.

    The total of a derived feature is divided equally among its source columns.

    Parameters
    ----------
    model : Model
        The fitted model.
    kind : {"gain", "weight", "cover"}, default="gain"
        The statistic to sum. "weight" counts the splits.

    Returns
    -------
    importances : ndarray of float64, shape (n_columns,)
        The totals, not normalized.
    """
    if kind not in IMPORTANCE_KINDS:
        raise ValueError(f"kind must be one of {IMPORTANCE_KINDS}; got {kind!r}.")
    n_columns = len(model.schema.columns)
    totals = _sum_by_feature(model.forest, kind)
    for total, sources in zip(totals[n_columns:], model.derived.sources, strict=True):
        np.add.at(totals, list(sources), total / len(sources))
    return totals[:n_columns]


def list_derived_features(model: Model) -> list[DerivedFeature]:
    """Return the derived features that have a split, by descending gain. Those of one name count as one."""
    schema, derived = model.schema, model.derived
    gains = _sum_by_feature(model.forest, "gain")
    fractions = gains[len(schema) :] / (gains.sum() or 1.0)
    names, sources, column_names = derived.get_feature_names(schema), derived.sources, schema.names
    totals: dict[tuple[str, tuple[str, ...]], float] = {}
    for index in np.flatnonzero(_sum_by_feature(model.forest, "weight")[len(schema) :]):
        key = names[index], tuple(column_names[source] for source in dict.fromkeys(sources[index]))
        totals[key] = totals.get(key, 0.0) + float(fractions[index])
    features = (DerivedFeature(*key, fraction) for key, fraction in totals.items())
    return sorted(features, key=lambda feature: -feature.gain_fraction)


def _sum_by_feature(forest: Forest, kind: str) -> np.ndarray:
    is_split = forest.feature != LEAF
    split_weights = None if kind == "weight" else getattr(forest, kind)[is_split]
    return np.bincount(forest.feature[is_split], split_weights, forest.n_features).astype(np.float64)
