"""Merges the members' trees into one forest, with one copy of each derived feature that they use."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boostcore.data.derived.features import DerivedFeatures, StoredTransform
from boostcore.model.combine import add_forests
from boostcore.model.forest import Forest
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.member import MemberResult


class WeightedForest(NamedTuple):
    forest: Forest
    derived: DerivedFeatures
    weight: float  # of the trees, not of the base score


def build_fold_forests(
    results: Sequence[MemberResult], weights: Sequence[float], thread_pool: ThreadPool
) -> list[WeightedForest]:
    """Return each member's forest on each fold. A member's folds share its weight equally."""
    return [
        WeightedForest(fold.build_forest(thread_pool), fold.features.derived, weight / len(result.folds))
        for result, weight in zip(results, weights, strict=True)
        for fold in result.folds
    ]


def merge_members(members: Sequence[WeightedForest], n_columns: int) -> tuple[Forest, DerivedFeatures]:
    """Interleave the members over the rounds of the longest, so that every prefix is an ensemble too."""
    transforms: list[StoredTransform] = []
    merged_offsets: dict[Hashable, int] = {}  # each transform's first feature in the merged forest
    feature_maps = []
    for forest, derived, _ in members:
        feature_map = np.zeros(forest.n_features, np.int32)
        feature_map[:n_columns] = np.arange(n_columns)
        is_used = np.isin(np.arange(forest.n_features), forest.feature)
        start = n_columns
        for transform in derived.transforms:
            stop = start + len(transform)
            if is_used[start:stop].any():
                key = transform.get_cache_key()
                if key not in merged_offsets:
                    merged_offsets[key] = n_columns + sum(map(len, transforms))
                    transforms.append(transform)
                feature_map[start:stop] = merged_offsets[key] + np.arange(len(transform))
            start = stop
        feature_maps.append(feature_map)
    forests = [replace(forest, gain=forest.gain * min(weight, 1.0)) for forest, _, weight in members]
    merged = add_forests(forests, [member.weight for member in members], feature_maps, interleave=True)
    base_score = np.mean([forest.base_score for forest in forests], axis=0)
    return replace(merged, base_score=base_score), DerivedFeatures(transforms=tuple(transforms))
