"""Saves the trainers' states periodically, so that an interrupted fit resumes to the same model.

A fit creates its trainers in a deterministic order: one for a fixed n_estimators, and one for each pilot run,
member and refit of an automatic fit. A checkpoint has the state of each trainer so far, and a fingerprint of
all that the state depends on. A resumed fit runs the same procedure, on any number of workers, in which every
trainer starts from its saved state. Random numbers are keyed by round, so they need no state.
"""

import itertools
import os
from collections.abc import Sequence
from typing import Self

import numpy as np

from boostcore import __version__
from boostcore.data.binning.binned_table import BinnedTable
from boostcore.data.target import Target
from boostcore.model.forest import LEAF
from boostcore.parameters.serialization import to_json_value
from boostcore.runtime.shard_checksum import compute_shard_checksums
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.backends import get_backend
from boostcore.training.checkpoint_archive import (
    DAMAGED_FILE_ERRORS,
    Fingerprint,
    read_archive,
    write_archive,
)
from boostcore.training.checkpoint_storage import CheckpointFile, CheckpointStorage
from boostcore.training.linear_leaves.row_kernels import MAX_TERMS
from boostcore.training.params import ResolvedParams
from boostcore.training.prepared_fold import compute_digest
from boostcore.training.schemes.base import BoostingScheme
from boostcore.training.settings import settings_to_dict
from boostcore.training.trainer import Trainer, TrainerState
from boostcore.tree.tree import Tree, build_forest, get_nodes


class Checkpoint:
    """A context manager that saves to `storage`, by default the file `params.checkpoint` if there is one.

    With `params.checkpoint`, it saves once more when the fit ends or is interrupted by Ctrl-C, and a saved
    state of another fit is an error. Without it, such a state is discarded: the storage then only serves the
    recovery of this fit from the loss of a worker.
    """

    def __init__(self, params: ResolvedParams, storage: CheckpointStorage | None = None) -> None:
        self.path = params.checkpoint
        if storage is None and self.path is not None:
            storage = CheckpointFile(self.path, params.checkpoint_interval)
        self._storage = storage
        self._is_auto = params.is_auto
        self._fingerprints: list[Fingerprint] = []
        self._states: list[TrainerState] = []
        self._active_trainers: dict[int, Trainer] = {}  # by index in `_states`
        self._n_attached = 0
        self._has_saved = False

    def __enter__(self) -> Self:
        if self._storage is not None and (file := self._storage.open_saved_state()) is not None:
            with file:
                try:
                    self._fingerprints, self._states = read_archive(file)
                except DAMAGED_FILE_ERRORS as error:
                    raise self._create_error("is not a checkpoint, or is damaged") from error
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._has_saved and self.path is not None and error_type in (None, KeyboardInterrupt):
            self._save()

    def attach_trainers(self, trainers: Sequence[Trainer]) -> None:
        """Restore the next stage's trainers from the storage, and save them from now on.

        The first call saves at once, so that an invalid path fails before any training.
        """
        if self._storage is None:
            return
        self._collect_snapshots()
        self._active_trainers = dict(enumerate(trainers, self._n_attached))
        self._n_attached += len(trainers)
        for index, trainer in self._active_trainers.items():
            fingerprint = compute_fingerprint(trainer, self._is_auto, checks_objective=self.path is not None)
            if index < len(self._states) and self._check_fingerprint(fingerprint, index):
                self._restore_trainer(trainer, self._states[index])
            else:
                self._fingerprints[index:] = [fingerprint]
                self._states[index:] = [trainer.get_state()]
            trainer.enable_snapshots()
        if not self._has_saved:
            self._save()

    def save_if_due(self) -> None:
        if self._storage is not None and self._storage.is_save_due():
            self._save()

    def _check_fingerprint(self, fingerprint: Fingerprint, index: int) -> bool:
        """Return whether the saved state `index` has this fingerprint. A path requires that it has."""
        assert self._storage is not None
        saved_fingerprint = self._fingerprints[index]
        differing = [name for name, value in fingerprint.items() if saved_fingerprint.get(name) != value]
        if differing and self.path is not None:
            raise self._create_error(f"is the checkpoint of a fit that differs in {', '.join(differing)}")
        if differing and index == 0:  # a later trainer may also differ because of time_limit
            self._storage.report_restart()
        return not differing

    def _restore_trainer(self, trainer: Trainer, state: TrainerState) -> None:
        assert self._storage is not None
        if state.monitor.n_rounds > trainer.settings.n_estimators:
            raise self._create_error(f"has {state.monitor.n_rounds} rounds, which is more than n_estimators")
        try:
            for scheme, fold in zip(trainer.schemes, state.folds, strict=True):
                _check_trees(fold.rounds, scheme, trainer.thread_pool)
            trainer.set_state(state if self._storage.stores_row_arrays else state.without_row_arrays())
        except (LookupError, ValueError) as error:
            raise self._create_error("is not a checkpoint, or is damaged") from error

    def _collect_snapshots(self) -> None:
        for index, trainer in self._active_trainers.items():
            if trainer.snapshot is not None:
                self._states[index] = trainer.snapshot

    def _save(self) -> None:
        assert self._storage is not None
        self._collect_snapshots()
        states = self._states
        if not self._storage.stores_row_arrays:
            states = [state.without_row_arrays() for state in states]
        self._storage.save_state(lambda file: write_archive(file, self._fingerprints, states))
        self._has_saved = True

    def _create_error(self, message: str) -> ValueError:
        if self.path is None:
            return ValueError(f"The state to resume from {message}.")
        path = os.fspath(self.path)
        return ValueError(f"{path!r} {message}. Delete it, or set checkpoint to another path.")


def _check_trees(rounds: Sequence[Sequence[Tree]], scheme: BoostingScheme, thread_pool: ThreadPool) -> None:
    """Raise ValueError unless the trees form a valid Forest on existing bins: the kernels check no index."""
    bin_edges = scheme.binned.bin_edges
    for tree in itertools.chain(*rounds):
        nodes = get_nodes(tree.node_buffer)
        splits = nodes[nodes["left"] != LEAF]
        feature = splits["feature"]
        is_in_range = (feature >= 0) & (splits["bin"] > 0) & (splits["bin"] < bin_edges.n_bins[feature])
        has_feature_type = (splits["is_categorical"] != 0) == bin_edges.is_categorical[feature]
        if not (is_in_range & has_feature_type & bin_edges.is_usable[feature]).all():
            raise ValueError("A tree splits on a bin that the table does not have.")
        expected_shape = (*tree.values.T.shape, MAX_TERMS) if scheme.settings.linear_leaves else None
        if getattr(tree.terms, "shape", None) != expected_shape or (
            tree.terms is not None and tree.terms["feature"].astype(np.uint64).max() >= len(bin_edges.n_bins)
        ):
            raise ValueError("The linear terms of a tree do not match its nodes or the table's features.")
    build_forest(rounds, scheme.base_score, bin_edges, 1.0, thread_pool)


def compute_fingerprint(trainer: Trainer, is_auto: bool, checks_objective: bool) -> Fingerprint:
    """Describe all that an untrained trainer's trees and curves depend on, under names for error messages.

    The result does not depend on the sharding of the rows. `checks_objective` calls the objective, since only
    their gradients distinguish custom objectives.
    """
    problem, settings = trainer.problems[0], trainer.settings
    to_host = get_backend(settings.device).to_host

    def digest_shards(*shards: np.ndarray | None) -> str:
        arrays = (shard for shard in shards if shard is not None)
        is_absent = np.array([shard is None for shard in shards])
        return compute_digest([is_absent, compute_shard_checksums(arrays, problem.collective)])

    def digest_rows(binned: BinnedTable, target: Target) -> str:
        shards = [*to_host(binned.column_major_bins), *vars(target).values()]
        if (entries := binned.sparse_entries) is not None:
            shards += [
                entries.data,
                entries.indices.astype(np.int32),
                np.diff(entries.indptr).astype(np.int32),
            ]
        return digest_shards(*shards) + compute_digest([binned.bin_edges.upper_edges])

    scheme = trainer.schemes[0]
    scores = to_host(scheme.scores)
    gradient_pairs = np.empty((len(scores) * checks_objective, scores.shape[1], 2), np.float32)
    if checks_objective:
        scheme.loss.compute_gradients(scores, gradient_pairs, trainer.thread_pool)
    folds = list(zip(trainer.problems, trainer.features, strict=True))
    fingerprint = {
        "boostcore's version": __version__,
        "the data": [digest_rows(features.binned, rows.target) for rows, features in folds],
        "eval_set": [
            digest_rows(binned, evaluation_set.target)
            for rows, features in folds
            for binned, evaluation_set in zip(features.evaluation, rows.evaluation_sets, strict=True)
        ],
        "the initial scores": digest_shards(*scores),
        "the first gradients": digest_shards(*gradient_pairs),
        "objective": scheme.loss.name,
        "eval_metric": [list(curves) for curves in trainer.monitor.curves.values()],
        "time_column": digest_shards(problem.time_quantiles),
        "monotone_constraints": problem.monotone,
        "interaction_constraints": problem.additive_pairs or problem.interactions,
        **problem.options,
        **settings_to_dict(settings),
        "n_estimators": "auto" if is_auto else None,  # no tree depends on a number, so a fit can be extended
    }
    return {name: to_json_value(value) for name, value in fingerprint.items()}
