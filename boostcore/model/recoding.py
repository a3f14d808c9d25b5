"""Renumbering of a model's category codes and derived features."""

from dataclasses import replace

import numpy as np

from boostcore.data.derived.features import DerivedFeatures, StoredTransform
from boostcore.data.derived.lookups import CategoryLookup
from boostcore.data.recoding import ABSENT, create_code_maps
from boostcore.data.schema import Schema
from boostcore.model.combine import renumber_features
from boostcore.model.forest import NUMERIC, Forest

KEY_RADIX = 2**24  # of the key of a pair of categories


def get_key_codes(transform: CategoryLookup) -> np.ndarray:
    """Return the codes in the keys of a lookup by category, (n_sources, n_keys) with -1 for missing."""
    keys = transform.keys
    return np.array(np.divmod(keys, KEY_RADIX) if len(transform.sources) == 2 else [keys]) - 1


def recode_derived(derived: DerivedFeatures, source: Schema, target: Schema) -> DerivedFeatures:
    """Convert the lookup tables to the codes of `target`, without the keys of the labels that it lacks."""
    code_maps = create_code_maps(source, target)
    return DerivedFeatures(transforms=tuple(_recode_lookup(item, code_maps) for item in derived.transforms))


def _recode_lookup(transform: StoredTransform, code_maps: dict[int, np.ndarray]) -> StoredTransform:
    if not isinstance(transform, CategoryLookup) or code_maps.keys().isdisjoint(transform.sources):
        return transform
    keys = np.zeros_like(transform.keys)
    is_retained = np.ones(len(keys), bool)
    for column, old_codes in zip(transform.sources, get_key_codes(transform), strict=True):
        codes = np.append(code_maps[column], -1)[old_codes] if column in code_maps else old_codes
        is_retained &= (codes != ABSENT) | (old_codes < 0)
        keys = keys * KEY_RADIX + codes + 1
    rows = np.flatnonzero(is_retained)
    rows = rows[np.argsort(keys[rows])]
    return replace(transform, keys=keys[rows], values=transform.values[np.append(rows, -1)])


def recode_forest(forest: Forest, source: Schema, target: Schema) -> Forest:
    """Convert the categorical splits to the codes of `target`. A new label goes where missing values go."""
    old_code_maps = create_code_maps(target, source)
    nodes = np.flatnonzero(forest.category_set != NUMERIC)
    if not np.isin(forest.feature[nodes], list(old_code_maps)).any():
        return forest
    # Every split gets its own bitset, because splits that share one can differ in `missing_left`.
    old_starts = forest.set_start[forest.category_set[nodes]]
    old_lengths = forest.set_start[forest.category_set[nodes] + 1] - old_starts
    lengths = old_lengths.copy()
    for column, old_codes in old_code_maps.items():
        lengths[forest.feature[nodes] == column] = len(old_codes) // 32 + 1
    set_start = np.append(0, np.cumsum(lengths))
    word_indices = np.arange(set_start[-1]) + np.repeat(old_starts - set_start[:-1], lengths)
    set_words = forest.set_words.take(word_indices, mode="clip")
    for column, old_codes in old_code_maps.items():
        splits = np.flatnonzero(forest.feature[nodes] == column)
        old_words = forest.set_words.take(old_starts[splits, None] + old_codes // 32, mode="clip")
        is_left = (old_words >> (old_codes % 32).astype(np.uint32) & 1).astype(bool)
        is_left &= old_codes // 32 < old_lengths[splits, None]
        is_left[:, old_codes == ABSENT] = forest.missing_left[nodes[splits], None]
        is_left = np.pad(is_left, ((0, 0), (0, 32 - len(old_codes) % 32)))
        words = np.ascontiguousarray(np.packbits(is_left, axis=1, bitorder="little")).view("<u4")
        set_words[set_start[splits, None] + np.arange(words.shape[1])] = words
    category_set = forest.category_set.copy()
    category_set[nodes] = np.arange(len(nodes))
    return replace(forest, category_set=category_set, set_start=set_start, set_words=set_words)


def remove_unused_derived(forest: Forest, derived: DerivedFeatures) -> tuple[Forest, DerivedFeatures]:
    """Remove the derived features that no tree splits on."""
    is_retained = np.bincount(forest.feature + 1, minlength=forest.n_features + 1)[1:] > 0
    start = forest.n_features - len(derived)
    is_retained[:start] = True
    if is_retained.all():
        return forest, derived
    transforms = []
    for transform in derived.transforms:
        used = np.flatnonzero(is_retained[start : start + len(transform)])
        start += len(transform)
        if len(used) == len(transform):
            transforms.append(transform)
        elif len(used):
            transforms.append(transform.select_outputs(used.tolist()))
    forest = renumber_features(forest, np.cumsum(is_retained) - 1, int(is_retained.sum()))
    return forest, DerivedFeatures(transforms=tuple(transforms))
