"""Fuzz the model loader with corrupted files that have valid checksums, and run every model it accepts.

Usage: python ci/fuzz_model_file.py SECONDS [SEED]

Each file must either be rejected with ValueError or give a model that can predict and explain.
`run_case(seed, case)` reproduces one case.
"""

import argparse
import copy
import faulthandler
import hashlib
import itertools
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from reference.forests import make_random_rows
from reference.models import make_full_model, make_random_model

from boostcore.data.column import COLUMN_TYPES
from boostcore.data.table_views import ArrayTable
from boostcore.explain.explainer import Explainer
from boostcore.formats.exporting import trees_to_text
from boostcore.formats.model_file import HEADER, MAGIC, VERSION, from_bytes, pack_file, to_bytes
from boostcore.formats.serialization import serialize, shuffle_bytes
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.model.calibration import CALIBRATION_METHODS
from boostcore.model.forest import LEAF, NUMERIC
from boostcore.model.importance import compute_importance
from boostcore.model.links import LINKS
from boostcore.model.model import Model, Task
from boostcore.runtime import simd

TIMEOUT_SECONDS = 60
INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 31, 32, 255, 256, 2**24, 2**31 - 1, 2**32, 2**63 - 1]
FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e308, -1e308, 0.5, -1.0, 2.0**31]
DTYPES = ["|b1", "|u1", "<i4", "<i8", "<u8", "<f4", "<f8"]
STRINGS = [
    "",
    "\ud800",
    "object",
    "text",
    "ratio",
    *DTYPES,
    *COLUMN_TYPES,
    *CALIBRATION_METHODS,
    *LINKS,
    *get_args(Task),
]
VALUES = [None, True, [], {}, [[]], 10**400, *INTEGERS, *FLOATS, *STRINGS]


@cache
def get_seed_models() -> list[Model]:
    rng = np.random.default_rng(0)
    return [
        make_full_model(rng),
        make_full_model(rng, n_outputs=1),
        make_full_model(rng, vector_leaves=True),
        make_random_model(rng, n_trees=2, n_leaves=300),
        make_random_model(rng, n_trees=3, n_leaves=2, link="normal", n_outputs=2),
        make_random_model(rng, n_trees=1, n_leaves=1),
        make_random_model(rng, n_trees=0, link="sort", n_outputs=3),
        make_degenerate_tree(make_random_model(rng, n_trees=1, n_leaves=300)),
    ]


def make_degenerate_tree(model: Model) -> Model:
    """Rebuild a single-tree model with the maximum depth for its node count: every left child is a leaf."""
    forest = model.forest
    nodes = np.arange(len(model.forest.feature))
    is_split = (nodes % 2 == 0) & (nodes < nodes[-1])
    chain = replace(
        forest,
        feature=np.where(is_split, nodes % 5, LEAF),
        category_set=np.full(len(nodes), NUMERIC),
        left=np.where(is_split, nodes + 1, LEAF),
        right=np.where(is_split, nodes + 2, LEAF),
        value=np.where(is_split[:, None], 0, forest.cover[:, None]),
    )
    return replace(model, forest=chain)


def iterate_entries(value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield (container, key) for every entry of a description, recursively."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iterate_entries(value[key])


def mutate_description(generator: random.Random, description: Any, arrays: list[np.ndarray]) -> None:
    entries = list(iterate_entries(description))
    (container, key), (source, source_key) = generator.choices(entries, k=2)
    old_value = container[key]
    similar_value: Any = None
    if type(old_value) is int:
        similar_value = old_value + generator.choice([-1, 1])
    elif type(old_value) is list:
        similar_value = [*old_value, *old_value[:1]]
    container[key] = copy.deepcopy(
        generator.choice([similar_value, source[source_key], *generator.choices(VALUES, k=2)])
    )
    if generator.random() < 0.1:
        del container[key]


def mutate_array_element(generator: random.Random, description: Any, arrays: list[np.ndarray]) -> None:
    array = generator.choice([array for array in arrays if array.size])
    index = generator.randrange(array.size)
    source_index = generator.randrange(array.size)
    extreme = np.array(generator.choice(FLOATS if array.dtype.kind == "f" else INTEGERS))
    new_value = generator.choice(
        [extreme, array.flat[source_index], array.flat[index] + 1, array.flat[index] - 1]
    )
    array.flat[slice(index, None) if generator.random() < 0.1 else index] = new_value.astype(array.dtype)


def mutate_array_layout(generator: random.Random, description: Any, arrays: list[np.ndarray]) -> None:
    """Change the shape or dtype of both an array and its description, so that the file still parses."""
    array_descriptions = [
        container
        for container, key in iterate_entries(description)
        if key == "dtype" and not container.keys() & {"items", "mask"}
    ]
    with suppress(ValueError):  # an earlier mutation may have removed an array description
        index, entry = generator.choice(list(zip(range(len(arrays)), array_descriptions, strict=True)))
        array = arrays[index]
        retyped = array.astype(generator.choice(DTYPES))
        array = generator.choice(
            [array[:0], array[:-1], array[..., :1], array[None], array.repeat(2, -1), retyped]
        )
        arrays[index] = array
        entry.update(shape=list(array.shape), dtype=array.dtype.str)


def mutate_bytes(generator: random.Random, data: bytes) -> bytes:
    start = generator.randrange(len(data))
    length = generator.choice([1, 1, 4, 64])
    return (
        data[:start] + generator.randbytes(generator.choice([length, length, 0, 1])) + data[start + length :]
    )


def make_corrupted_file(generator: random.Random) -> bytes:
    stored: list[np.ndarray] = []
    description = serialize(generator.choice(get_seed_models()), stored)
    arrays = [array.copy() for array in stored]
    for _ in range(generator.choice([0, 1, 1, 1, 2, 4])):
        with suppress(IndexError):
            mutate = generator.choice(
                [mutate_description, mutate_array_element, mutate_array_element, mutate_array_layout]
            )
            mutate(generator, description, arrays)
    array_bytes = b"".join(map(shuffle_bytes, arrays))
    if generator.random() < 0.2 and array_bytes:
        array_bytes = mutate_bytes(generator, array_bytes)
    body = pack_file(description, array_bytes)[HEADER.size :]
    if generator.random() < 0.05:
        body = mutate_bytes(generator, body)
    return HEADER.pack(MAGIC, VERSION, hashlib.sha256(body).digest()) + body


def exercise_model(model: Model, generator: random.Random) -> None:
    rng = np.random.default_rng(generator.getrandbits(32))
    rows = make_random_rows(rng, generator.choice([1, 7, 300]), len(model.schema.columns), (45,))
    rows.flat[rng.integers(rows.size, size=5)] = rng.choice(FLOATS, 5)
    predictor = ModelPredictor(model)
    table = ArrayTable(rows)
    n_threads = generator.choice([1, 2])
    offset = np.zeros((len(rows), model.forest.n_outputs)) if model.needs_offset else None
    predictor.predict_values(table, offset, n_threads)
    predictor.predict_leaves(table, n_threads)
    list(itertools.islice(predictor.predict_staged_scores(table, offset), 20))
    with suppress(ValueError, TypeError):  # the record may not match the mutated schema
        predictor.predict_probabilities(
            dict(zip(model.schema.names, ["t1", 10, 0.5, None, -1.0], strict=False))
        )
    small_table = predictor.to_table(ArrayTable(rows[:7]))
    explainer = Explainer(model.forest, model.derived.sources)
    explainer.compute_shap_values(
        small_table, generator.choice([None, small_table]), generator.random() < 0.3, n_threads
    )
    compute_importance(model)
    trees_to_text(model)
    from_bytes(to_bytes(model))


@np.errstate(all="ignore")
def run_case(seed: int, case: int) -> str:
    generator = random.Random(f"{seed} {case}")
    data = make_corrupted_file(generator)
    try:
        model = from_bytes(data)
    except ValueError:
        return "rejected"
    original_level = simd.get_simd_level_name()
    simd.set_max_simd_level(generator.choice(simd.get_available_simd_levels()))
    try:
        exercise_model(model, generator)
    finally:
        simd.set_max_simd_level(original_level)
    return "accepted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    options = parser.parse_args()
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + options.seconds
    faulthandler.enable()
    while time.monotonic() < deadline:
        # Printed before the case runs, because nothing else identifies it after a crash.
        print(f"seed {options.seed}, case {outcomes.total()}", end="\r", file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        outcomes[run_case(options.seed, outcomes.total())] += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"\n{outcomes.total()} files: {outcomes['rejected']} rejected, {outcomes['accepted']} accepted")


if __name__ == "__main__":
    main()
