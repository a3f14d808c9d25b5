"""Grows one tree from gradient pairs, and keeps the assignment of the training rows to its leaves."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from boostcore.data.binning.binned_table import BinnedTable
from boostcore.objectives.base import Loss
from boostcore.runtime.random import derive_key, draw_row_uniforms
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.backends import get_backend
from boostcore.training.row_sampler import GradientSample
from boostcore.training.settings import TrainingSettings
from boostcore.tree.backend import CPU_BACKEND, Backend
from boostcore.tree.gradient_quantization import (
    WIDE_RANGE,
    GradientQuantization,
    choose_quantization,
    compute_max_magnitudes,
)
from boostcore.tree.grower import TreeGrower
from boostcore.tree.partition import RowPartition
from boostcore.tree.tree import NODE_VALUE_DTYPE, Tree, get_nodes


class TreeLearner:
    """Grows trees on the training rows, one at a time.

    The "current tree" is the argument of the last `apply_tree` or the result of the last `grow_tree`,
    whichever is more recent. Leaf values are in units of raw scores; gradients are in units of
    `loss.gradient_scale`.

    Parameters
    ----------
    binned : BinnedTable
        This worker's training rows.
    loss : Loss
        Provides the gradient scale, the maximum leaf value and the collective.
    settings : TrainingSettings
        Tree parameters and device.
    thread_pool : ThreadPool
        The threads that grow each tree.
    quantization_tolerance : float
        Gradients and hessians below this magnitude may be quantized coarsely.
    n_input_columns : int or None
        The index of the first derived feature, if there are any.
    """

    def __init__(
        self,
        binned: BinnedTable,
        loss: Loss,
        settings: TrainingSettings,
        thread_pool: ThreadPool,
        quantization_tolerance: float,
        n_input_columns: int | None = None,
    ) -> None:
        self.binned = binned
        self.thread_pool = thread_pool
        self.collective = loss.collective
        self.gradient_scale = loss.gradient_scale
        self.quantization_tolerance = quantization_tolerance
        _, self.n_total_rows = self.collective.get_row_offset_and_total(binned.n_rows)
        self.settings = replace(
            settings,
            reg_alpha=settings.reg_alpha / self.gradient_scale,
            gamma=settings.gamma / self.gradient_scale / self.gradient_scale,
            max_step=loss.max_step / self.gradient_scale,
            max_delta_step=settings.max_delta_step and settings.max_delta_step / self.gradient_scale,
        )
        self.backend = get_backend(settings.device)
        self.evaluator = self.backend.create_split_evaluator(
            binned, self.settings, thread_pool, self.collective
        )
        self.grower = TreeGrower(self.evaluator, binned.layout, self.settings, n_input_columns)
        # Together, these partitions assign every local row to a leaf of the current tree.
        self.partitions = [self.evaluator.partition]
        self.quantized_gradients = np.empty((0, binned.n_rows), np.int64)

    @cached_property
    def unsampled_partition(self) -> RowPartition:
        """The rows outside the last sample, or all rows if `assign_leaves` supported the tree."""
        return self.backend.create_partition(self.binned, self.thread_pool)

    @cached_property
    def gradient_buffer(self) -> np.ndarray:
        """Buffer for the gradient pairs of one output: float32, shape (1, n_local_rows, 2)."""
        return np.empty((1, self.binned.n_rows, 2), np.float32)

    def grow_tree(self, sample: GradientSample, key: int, round_index: int) -> bytes:
        """Grow one tree for all outputs of `sample`, and assign all rows to its leaves.

        Parameters
        ----------
        sample : GradientSample
            The rows and gradient pairs that select the splits.
        key : int
            Key of the random number stream for column sampling and sketching.
        round_index : int
            The boosting round, which selects the default side of categorical splits.

        Returns
        -------
        bytes
            The node buffer: one NODE_DTYPE record per node.
        """
        if len(sample.gradient_pairs) > self.settings.sketch_size:
            sketch = self._sketch_gradients(sample.gradient_pairs, key)
            sample = sample._replace(gradient_pairs=sketch, can_overwrite=True)
        quantization = self._load_gradients(sample)
        self.evaluator.partition.reset(sample.row_mask)
        node_buffer, node_value_buffer = self.grower.grow_tree(quantization, key, round_index)
        self.node_values = np.frombuffer(node_value_buffer, NODE_VALUE_DTYPE)
        if self.settings.category_lambda:
            self._shrink_category_values(get_nodes(node_buffer))
        self.partitions = [self.evaluator.partition]
        if sample.row_mask is not None:
            self._assign_unsampled_rows(node_buffer, sample.row_mask)
        return node_buffer

    def _shrink_category_values(self, nodes: np.ndarray) -> None:
        """Apply `category_lambda` to `node_values`."""
        left_children = nodes["left"][(nodes["left"] >= 0) & (nodes["is_categorical"] != 0)]
        children = np.concatenate([left_children, left_children + 1])
        denominators = nodes["cover"][children] + self.settings.reg_lambda
        self.node_values = values = self.node_values.copy()
        values["value"][children] *= denominators / (denominators + self.settings.category_lambda)
        values["value"] = np.clip(values["value"], values["lower"], values["upper"])

    def _sketch_gradients(self, gradient_pairs: np.ndarray, key: int) -> np.ndarray:
        """Project the outputs to `sketch_size` dimensions with random signs, preserving the expected gain."""
        sketch_size = self.settings.sketch_size
        uniforms = draw_row_uniforms(derive_key(key, "sketch"), 0, sketch_size * len(gradient_pairs))
        signs = np.where(uniforms.reshape(sketch_size, -1) < 0.5, 1, -1)
        projection_matrix = (signs / np.sqrt(sketch_size)).astype(np.float32)
        sketch = self.backend.array_module.empty((sketch_size, *gradient_pairs.shape[1:]), np.float32)
        self.backend.sampling_kernels.sketch_gradients(
            gradient_pairs, projection_matrix, sketch, self.thread_pool
        )
        return sketch

    def _load_gradients(self, sample: GradientSample) -> GradientQuantization:
        """Quantize the gradient pairs of `sample`, and pass them to the split evaluator."""
        quantizer = self.backend.create_quantizer(sample.gradient_pairs, self.thread_pool)
        quantization = choose_quantization(
            quantizer,
            n_outputs=len(sample.gradient_pairs),
            n_rows=sample.n_rows,
            needs_count=self.settings.needs_row_counts,
            quantization_tolerance=self.quantization_tolerance,
            collective=self.collective,
        )
        if self.settings.use_power_of_two_scale:
            quantization.round_scale_to_power_of_two()
        quantized = self._prepare_quantization_buffer(sample, quantization)
        quantizer.quantize(
            1 / quantization.gradient_scale, 1 / quantization.hessian_scale, quantization.is_wide, quantized
        )
        self.evaluator.set_gradients(quantized)
        return quantization

    def _prepare_quantization_buffer(
        self, sample: GradientSample, quantization: GradientQuantization
    ) -> np.ndarray:
        """Return an int64 buffer of shape (n_channels, n_local_rows), with ones in any count channel."""
        if sample.can_overwrite and quantization.n_channels == len(sample.gradient_pairs):
            # Quantize in place: one int64 replaces each float32 pair.
            return sample.gradient_pairs.view(np.int64)[..., 0]
        if len(self.quantized_gradients) != quantization.n_channels:
            shape = (quantization.n_channels, self.binned.n_rows)
            self.quantized_gradients = self.backend.array_module.ones(shape, np.int64)
        if quantization.has_count_channel:
            self.quantized_gradients[-1] = 1
        return self.quantized_gradients

    def _assign_unsampled_rows(self, node_buffer: bytes, row_mask: np.ndarray) -> None:
        """Extend `partitions` to the rows that the tree was not grown on."""
        partition = self.unsampled_partition
        if partition.assign_leaves(node_buffer):  # assigns the sampled rows too
            self.partitions = [partition]
        else:
            partition.reset(row_mask, mask_value=False)
            partition.apply_tree(node_buffer)
            self.partitions.append(partition)

    def apply_tree(self, node_buffer: bytes) -> None:
        """Assign all rows to the leaves of a previously grown tree, which becomes the current tree."""
        self.partitions = [self.evaluator.partition]
        apply_tree_to_all_rows(self.evaluator.partition, node_buffer)

    def add_tree_scores(self, tree: Tree, scores: np.ndarray) -> None:
        """Add the leaf values of `tree`, the current tree, to `scores`, shape (n_outputs, n_local_rows)."""
        add_tree_scores(self.partitions, tree, scores, self.backend)

    def get_leaf_indices(self, node_buffer: bytes) -> np.ndarray:
        """Return each row's leaf in the current tree, as a node index: int32 (n_local_rows,), on the host."""
        leaf_indices = self.backend.array_module.empty(self.binned.n_rows, np.int32)
        self.backend.leaf_operations.write_leaf_indices(self.partitions, node_buffer, leaf_indices)
        return self.backend.to_host(leaf_indices)

    def sum_leaf_gradients(
        self, node_buffer: bytes, gradient_pairs: np.ndarray, sampled_only: bool = False
    ) -> np.ndarray:
        """Sum gradient pairs by leaf over all workers, in 64-bit fixed point.

        Parameters
        ----------
        node_buffer : bytes
            The nodes of the current tree.
        gradient_pairs : ndarray of float32, shape (n_outputs, n_local_rows, 2)
            The values to sum.
        sampled_only : bool, default=False
            Whether to sum only the rows that the tree was grown on.

        Returns
        -------
        ndarray of float64, shape (n_nodes, n_outputs, 2)
            The sums of gradients and hessians.
        """
        quantizer = self.backend.create_quantizer(gradient_pairs, self.thread_pool)
        max_magnitudes = compute_max_magnitudes(quantizer, self.collective)
        multipliers = WIDE_RANGE / self.n_total_rows / np.array(max_magnitudes)
        partitions = [self.evaluator.partition] if sampled_only else self.partitions
        sums = self.backend.leaf_operations.sum_gradients(
            partitions, node_buffer, gradient_pairs, multipliers
        )
        return self.collective.allreduce(sums) / multipliers

    def compute_newton_step(self, sums: np.ndarray, values: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the leaf values after one regularized Newton step from `values`.

        Parameters
        ----------
        sums : ndarray of float64, shape (..., 2)
            The sums of gradients and hessians of each leaf, evaluated at `values`.
        values : ndarray of shape (...) or float, default=0.0
            The current leaf values.

        Returns
        -------
        ndarray of float64, shape (...)
            The new leaf values, before the learning rate.
        """
        settings = self.settings
        gradient, hessian = sums[..., 0], sums[..., 1]
        negative_gradient = hessian * (values / self.gradient_scale) - gradient  # extrapolated to value 0
        negative_gradient -= np.clip(negative_gradient, -settings.reg_alpha, settings.reg_alpha)
        steps = negative_gradient / np.maximum(hessian + settings.reg_lambda, 1e-100)
        max_step = min(settings.max_step, settings.max_delta_step or np.inf)
        return np.clip(steps, -max_step, max_step) * self.gradient_scale

    def get_newton_leaf_values(self) -> np.ndarray:
        """Return the grower's node values for the first output of the last grown tree, shape (n_nodes, 1)."""
        return self.node_values["value"][:, None] * self.gradient_scale

    def clip_leaf_values(self, node_buffer: bytes, values: np.ndarray) -> np.ndarray:
        """Apply the value bounds and minimum leaf sizes of the last grown tree to refitted values.

        Parameters
        ----------
        node_buffer : bytes
            The nodes of the last grown tree.
        values : ndarray of float64, shape (n_nodes, leaf_width)
            The refitted leaf values.

        Returns
        -------
        ndarray of float64, shape (n_nodes, leaf_width)
        """
        if self.settings.grow_policy == "symmetric":
            # A symmetric tree can have leaves below the minimum size. They are not refitted.
            fallback_values = self.get_newton_leaf_values() if values.shape[1] == 1 else 0.0
            values = np.where(get_nodes(node_buffer)["uses_parent_value"][:, None], fallback_values, values)
        if self.settings.monotone is None and self.settings.max_delta_step is None:
            return values
        lower = self.node_values["lower"][:, None] * self.gradient_scale
        upper = self.node_values["upper"][:, None] * self.gradient_scale
        return np.clip(values, lower, upper)


def apply_tree_to_all_rows(partition: RowPartition, node_buffer: bytes) -> None:
    """Assign every row of `partition` to its leaf, with the branch-free kernel if it supports the tree."""
    if not partition.assign_leaves(node_buffer):
        partition.reset()
        partition.apply_tree(node_buffer)


def add_tree_scores(
    partitions: list[RowPartition], tree: Tree, scores: np.ndarray, backend: Backend = CPU_BACKEND
) -> None:
    """Add the leaf values of `tree` to `scores`, shape (n_outputs, n_rows), for the rows in `partitions`."""
    output_scores = scores[tree.output : tree.output + tree.values.shape[1]]
    backend.leaf_operations.add_leaf_values(partitions, tree.node_buffer, tree.values, output_scores)
