"""A Forest as the constant arrays that `find_leaves` in runtime.h traverses."""

import math

import numpy as np

from boostcore.formats.writers.c.source import SourceBuilder, format_number
from boostcore.formats.writers.expansion.expression import Expression, replace_missing, to_expression
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.linear_terms import LinearTerms

N_LANES = 8  # the number of trees that are traversed together
TREE_LOOP = """\
for (int32_t start = 0; start < {n_trees}; start += BOOSTCORE_N_LANES) {{
        int32_t leaves[BOOSTCORE_N_LANES];
        memcpy(leaves, {roots} + start, sizeof leaves);
        find_leaves({nodes}, {bitsets}, features, leaves);
        for (int lane = 0; lane < BOOSTCORE_N_LANES && start + lane < {n_trees}; lane++) {{
            const double value = {nodes}[leaves[lane]].value;
            {accumulation}
        }}
    }}"""
LINEAR_ACCUMULATION = """\
for (size_t i = 0, cell = (size_t)value; i < {leaf_width}; i++, cell++) {{
                double sum = {values}[cell];
                for (int32_t term = {starts}[cell]; term < {starts}[cell + 1]; term++) {{
                    const double deviation = features[{slots}[term]] - {centers}[term];
                    if (isfinite(deviation)) sum += {slopes}[term] * deviation;
                }}
                scores[{outputs}[start + lane] + i] += sum;
            }}"""


def add_raw_scores(source: SourceBuilder, forest: Forest, features: list[Expression]) -> None:
    """Add the statements that compute the array `scores`, and only those `features` that the trees read."""
    source.statements.append(f"double scores[] = {{{', '.join(map(format_number, forest.base_score))}}};")
    if not forest.n_trees:
        return
    is_leaf = forest.feature == LEAF
    is_categorical = forest.category_set != NUMERIC
    # NaN fails every comparison and goes right. Splits that send it left read a copy with -inf instead.
    variants = np.where(
        is_leaf, LEAF, 2 * forest.feature.astype(np.int64) + (forest.missing_left & ~is_categorical)
    )
    used_variants = np.unique(variants)
    if forest.linear_terms is not None:
        used_variants = np.union1d(used_variants, 2 * forest.linear_terms.feature.astype(np.int64))
    slots = np.searchsorted(used_variants, variants)
    inputs = source.add_expressions([_expand_variant(features, variant) for variant in used_variants])
    source.statements.append(f"const double features[] = {{{', '.join(inputs)}}};")

    values = np.where(is_leaf, forest.value[:, 0], forest.threshold)
    bitsets = "NULL"
    if is_categorical.any():
        words, values[is_categorical] = _pack_bitsets(forest, np.flatnonzero(is_categorical))
        bitsets = source.add_array("uint32_t", (f"{word}u" for word in words))
    leaf_width = forest.value.shape[1]
    if forest.linear_terms is not None:
        values[is_leaf] = np.arange(is_leaf.sum()) * leaf_width
        accumulation = _add_linear_leaves(source, forest, forest.linear_terms, used_variants)
    elif leaf_width > 1:
        values[is_leaf] = np.arange(is_leaf.sum()) * leaf_width
        vectors = source.add_array("double", map(format_number, forest.value[is_leaf].ravel().tolist()))
        accumulation = f"for (int i = 0; i < {leaf_width}; i++) scores[i] += {vectors}[(size_t)value + i];"
    elif forest.n_outputs > 1:
        outputs = source.add_array("int32_t", map(str, forest.tree_output.tolist()))
        accumulation = f"scores[{outputs}[start + lane]] += value;"
    else:
        accumulation = "scores[0] += value;"

    positions, left = _order_nodes(forest)
    columns = (
        array[np.argsort(positions)].tolist()
        for array in (values, np.where(is_categorical, ~slots, slots), left)
    )
    nodes = (
        f"{{{format_number(value)}, {slot}, {child}}}" for value, slot, child in zip(*columns, strict=True)
    )
    roots = np.pad(forest.tree_start[:-1], (0, -forest.n_trees % N_LANES), "edge")
    source.statements.append(
        TREE_LOOP.format(
            n_trees=forest.n_trees,
            roots=source.add_array("int32_t", map(str, roots.tolist())),
            nodes=source.add_array("Node", nodes),
            bitsets=bitsets,
            accumulation=accumulation,
        )
    )


def _add_linear_leaves(
    source: SourceBuilder, forest: Forest, terms: LinearTerms, variants: np.ndarray
) -> str:
    """Add the arrays of the leaves, and return the statement that adds a leaf. `value` is its first cell."""
    leaf_width = forest.value.shape[1]
    cells = np.flatnonzero((forest.feature == LEAF).repeat(leaf_width))
    doubles = {"values": forest.value.ravel()[cells], "centers": terms.center, "slopes": terms.slope}
    integers = {
        "starts": np.append(np.searchsorted(terms.get_cells(leaf_width), cells), len(terms)),
        "slots": np.searchsorted(variants, 2 * terms.feature.astype(np.int64)),
        "outputs": forest.tree_output,
    }
    return LINEAR_ACCUMULATION.format(
        leaf_width=leaf_width,
        **{
            key: source.add_array("double", map(format_number, array.tolist()))
            for key, array in doubles.items()
        },
        **{key: source.add_array("int32_t", map(str, array.tolist())) for key, array in integers.items()},
    )


def _expand_variant(features: list[Expression], variant: int) -> Expression:
    if variant == LEAF:
        return to_expression(math.nan)
    feature = features[variant // 2]
    return replace_missing(feature, -math.inf, feature) if variant % 2 else feature


def _pack_bitsets(forest: Forest, nodes: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the words that `is_in_bitset` reads, and the start of the bitset of each of `nodes`."""
    words: list[int] = []
    starts = []
    for node in nodes:
        start, stop = forest.set_start[forest.category_set[node] :][:2].tolist()
        starts.append(len(words))
        words += [32 * (stop - start), int(forest.missing_left[node]), *forest.set_words[start:stop].tolist()]
    return words, starts


def _order_nodes(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's position in an order with adjacent siblings, and its `left` field in that order."""
    trees = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start))
    splits = np.flatnonzero(forest.feature != LEAF)
    roots = forest.tree_start[trees[splits]]
    # Every earlier split adds two nodes, and every tree up to this one adds its root.
    first_children = 2 * np.arange(len(splits)) + trees[splits] + 1
    positions = np.arange(len(trees))
    positions[roots + forest.left[splits]] = first_children
    positions[roots + forest.right[splits]] = first_children + 1
    left = positions - 1
    left[splits] = first_children
    return positions, left
