"""The format of a checkpoint: a NumPy archive with the fingerprint and the state of each trainer."""

import itertools
import json
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from boostcore.model.linear_terms import TERM_DTYPE
from boostcore.training.evaluation_monitor import MonitorState
from boostcore.training.trainer import FoldState, TrainerState
from boostcore.tree.tree import NODE_DTYPE, Tree

Fingerprint = dict[str, Any]

# What zipfile, NumPy and `read_archive` raise for a damaged archive.
DAMAGED_FILE_ERRORS = (
    zipfile.BadZipFile,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
    EOFError,
    OSError,
)


def write_archive(file: BinaryIO, fingerprints: list[Fingerprint], states: list[TrainerState]) -> None:
    folds = [fold for state in states for fold in state.folds]
    rounds = [trees for fold in folds for trees in fold.rounds]
    trees = list(itertools.chain(*rounds))
    header = [
        {
            "fingerprint": fingerprint,
            "monitor": state.monitor,
            "folds": [{"n_rounds": len(fold.rounds), "arrays": list(fold.arrays)} for fold in state.folds],
        }
        for fingerprint, state in zip(fingerprints, states, strict=True)
    ]
    fold_arrays = [array for fold in folds for array in fold.arrays.values()]
    terms = [tree.terms for tree in trees if tree.terms is not None]
    np.savez(
        file,
        *fold_arrays,  # stored as arr_0, arr_1, ...
        header=np.frombuffer(json.dumps(header).encode(), np.uint8),
        nodes=np.frombuffer(b"".join(tree.node_buffer for tree in trees), NODE_DTYPE),
        values=np.concatenate([tree.values for tree in trees] or [np.empty((0, 1))]),
        tree_sizes=np.array([len(tree.values) for tree in trees], np.int64),
        tree_outputs=np.array([tree.output for tree in trees], np.int64),
        is_linear=np.array([tree.terms is not None for tree in trees], bool),
        terms=np.concatenate(terms or [np.empty((1, 0, 1), TERM_DTYPE)], axis=1),
        round_sizes=np.array([len(trees) for trees in rounds], np.int64),
    )


def read_archive(file: BinaryIO) -> tuple[list[Fingerprint], list[TrainerState]]:
    with np.lib.npyio.NpzFile(file) as archive:
        header = json.loads(archive["header"].tobytes())
        rounds = _iterate_rounds(archive)
        arrays = (archive[f"arr_{index}"] for index in itertools.count())

        def read_fold(fold: Mapping[str, Any]) -> FoldState:
            fold_rounds = list(itertools.islice(rounds, fold["n_rounds"]))
            return FoldState(fold_rounds, {name: next(arrays) for name in fold["arrays"]})

        states = [
            TrainerState(MonitorState(*entry["monitor"]), list(map(read_fold, entry["folds"])))
            for entry in header
        ]
    return [dict(entry["fingerprint"]) for entry in header], states


def _iterate_rounds(archive: Mapping[str, np.ndarray]) -> Iterator[list[Tree]]:
    tree_ends = np.cumsum(archive["tree_sizes"])
    nodes = np.split(archive["nodes"].astype(NODE_DTYPE), tree_ends)
    values = np.split(archive["values"], tree_ends)
    is_linear = archive["is_linear"]
    terms = np.split(
        archive["terms"].astype(TERM_DTYPE), np.cumsum(archive["tree_sizes"] * is_linear), axis=1
    )
    trees = (
        Tree(
            nodes[index].tobytes(),
            values[index],
            int(output),
            terms[index].copy() if is_linear[index] else None,
        )
        for index, output in enumerate(archive["tree_outputs"])
    )
    return (list(itertools.islice(trees, size)) for size in archive["round_sizes"])
