"""CatBoost's features and split conditions, as columns, derived features and numeric splits.

CatBoost numbers its split conditions consecutively: the borders of the float features, the values of the
one-hot features, and the borders of the counters. A counter (CTR) is a statistic of a combination of
categorical features and split conditions, which is looked up by a hash of their values.
"""

from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.derived.lookups import HashLookup, HashTerm
from boostcore.data.schema import Schema
from boostcore.formats import float32
from boostcore.model.validation import check_condition

EMPTY_SLOT_KEY = 2**64 - 1  # the JSON format also lists the unused slots of a counter's hash table
FREQUENCY_COUNTERS = ("Counter", "FeatureFreq")
MEAN_COUNTERS = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")


class SplitCondition(NamedTuple):
    """A row goes right if its value of `feature`, cast to float32, is greater than `border`."""

    feature: int
    border: float
    missing_left: bool = True


class CatBoostFeatures:
    """The features of a parsed JSON model.

    Attributes
    ----------
    names : list of str, or None
        The column names, or None if the model has none.
    n_columns : int
    derived : DerivedFeatures
        One indicator for each one-hot value, followed by the counters.
    conditions : list of SplitCondition
        By the `split_index` of a split.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        features_info = document["features_info"]
        check_condition(
            not any(features_info.get(key) for key in ("text_features", "embedding_features")),
            "CatBoost's text and embedding features are not supported.",
        )
        # After drop_unused_features, a feature's index is not its position in these lists.
        self._float_features, self._categorical_features = (
            {feature["feature_index"]: feature for feature in features_info.get(key) or ()}
            for key in ("float_features", "categorical_features")
        )
        self._assign_columns()
        self.conditions = [
            SplitCondition(self._get_column(feature), border, feature["nan_value_treatment"] != "AsTrue")
            for feature in self._float_features.values()
            for border in feature.get("borders") or ()
        ]
        self._n_features = self.n_columns
        transforms = [
            self._add_one_hot_indicators(feature)
            for feature in self._categorical_features.values()
            if feature.get("values")
        ]
        counters = features_info.get("ctrs") or ()
        # The counters of one identifier share a table, and differ in their prior or target class.
        for identifier, group in groupby(counters, itemgetter("identifier")):
            transforms.append(self._add_counters(list(group), document["ctr_data"][identifier]))
        self.derived = DerivedFeatures(transforms=tuple(transforms))

    def mark_hashed_columns(self, schema: Schema) -> Schema:
        """Return a numeric `schema` with the kind "hashed_category" for the categorical features."""
        columns = list(schema.columns)
        for index in map(self._get_column, self._categorical_features.values()):
            columns[index] = replace(columns[index], kind="hashed_category")
        return replace(schema, columns=tuple(columns))

    def _assign_columns(self) -> None:
        """Omit the dropped features if columns are matched by name, and otherwise keep their positions."""
        features = [*self._float_features.values(), *self._categorical_features.values()]
        name_by_index = dict(
            sorted((feature["flat_feature_index"], feature.get("feature_id", "")) for feature in features)
        )
        names = list(name_by_index.values())
        has_names = all(names) and names != list(map(str, name_by_index))
        self.names = names if has_names else None
        self._columns = {index: rank if has_names else index for rank, index in enumerate(name_by_index)}
        self.n_columns = max(self._columns.values()) + 1

    def _get_column(self, feature: dict[str, Any]) -> int:
        return self._columns[feature["flat_feature_index"]]

    def _add_feature(self, borders: list[float]) -> None:
        self.conditions.extend(SplitCondition(self._n_features, border) for border in borders)
        self._n_features += 1

    def _add_one_hot_indicators(self, feature: dict[str, Any]) -> HashLookup:
        hashes = feature["values"]
        for _ in hashes:
            self._add_feature([0.5])
        term = self._get_column(feature), HashTerm.VALUE, 0
        empty_lookup = _create_lookup([term], ["empty"], np.empty(0, np.int64), np.zeros((1, 1), np.float32))
        keys = empty_lookup.create_kernel().compute_keys(np.array(hashes, np.float64)[:, None])
        names = [f"has_hash_{value % 2**32:08x}" for value in hashes]
        indicators = np.eye(len(hashes) + 1, len(hashes), dtype=np.float32)
        return _create_lookup([term], names, keys, indicators)

    def _add_counters(self, counters: list[dict[str, Any]], table: dict[str, Any]) -> HashLookup:
        for counter in counters:
            self._add_feature(counter["borders"])
        entries = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
        keys = np.array(list(map(int, entries[:, 0])), np.uint64)
        is_used = keys != EMPTY_SLOT_KEY
        counts = entries[is_used, 1:].astype(np.float64)
        values = [_compute_counter(counter, counts, table["counter_denominator"]) for counter in counters]
        names = [
            f"{counter['ctr_type']}_class_{counter['target_border_idx']}_prior_{counter['prior_numerator']:g}"
            for counter in counters
        ]
        terms = list(map(self._read_hash_term, counters[0]["elements"]))
        return _create_lookup(terms, names, keys[is_used], np.column_stack(values))

    def _read_hash_term(self, element: dict[str, Any]) -> tuple[int, HashTerm, float]:
        """Return the column, the term type and the operand of one element of a combination."""
        if element["combination_element"] == "float_feature":
            feature = self._float_features[element["float_feature_index"]]
            is_missing_greater = feature["nan_value_treatment"] == "AsTrue"
            (threshold,) = float32.from_inclusive_limits(np.array([element["border"]], np.float32))
            term = HashTerm.IS_GREATER_OR_MISSING if is_missing_greater else HashTerm.IS_GREATER
            return self._get_column(feature), term, threshold
        column = self._get_column(self._categorical_features[element["cat_feature_index"]])
        if element["combination_element"] == "cat_feature_exact_value":
            return column, HashTerm.IS_EQUAL, element["value"]
        return column, HashTerm.VALUE, 0


def _compute_counter(counter: dict[str, Any], counts: np.ndarray, total_frequency: int) -> np.ndarray:
    """Return a counter's float32 value for each row of `counts`, followed by that of an unseen key."""
    counter_type, target_class = counter["ctr_type"], counter["target_border_idx"]
    totals = counts.sum(axis=1)
    unseen_total = 0
    if counter_type in FREQUENCY_COUNTERS:
        matches, totals = counts[:, 0], np.full(len(counts), total_frequency)
        unseen_total = total_frequency
    elif counter_type in MEAN_COUNTERS:
        matches, totals = counts.T
    elif counter_type == "Buckets":
        matches = counts[:, target_class]
    else:
        check_condition(counter_type == "Borders", f"CatBoost's counter {counter_type!r} is not supported.")
        matches = counts[:, target_class + 1 :].sum(axis=1)
    # The borders lie within a few float32 steps of attainable values, so each operation rounds to float32.
    numerators = np.append(matches, 0).astype(np.float32) + np.float32(counter["prior_numerator"])
    denominators = np.append(totals, unseen_total).astype(np.float32) + np.float32(
        counter["prior_denomerator"]
    )
    return (numerators / denominators + np.float32(counter["shift"])) * np.float32(counter["scale"])


def _create_lookup(
    terms: list[tuple[int, HashTerm, float]], names: list[str], keys: np.ndarray, values: np.ndarray
) -> HashLookup:
    """Sort 64-bit `keys` as int64, together with all but the last row of `values`."""
    sources, *coefficients = zip(*terms, strict=True)
    order = np.argsort(keys.view(np.int64))
    return HashLookup(
        sources=sources,
        statistic_names=tuple(names),
        keys=keys.view(np.int64)[order],
        values=values[np.append(order, len(keys))],
        coefficients=np.array(coefficients, np.float64),
    )
