"""Grows a complete tree in a single call, without the GIL."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport ceil
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset
from libc.time cimport time, time_t

from boostcore.runtime.random cimport splitmix64
from boostcore.tree.column_sampler cimport ColumnSampler
from boostcore.tree.default_direction cimport is_default_left, set_default_direction
from boostcore.tree.expansion_queue cimport DEPTH_FIRST, ExpansionQueue
from boostcore.tree.gain cimport (
    ENTROPY,
    NEWTON,
    POISSON_LIKELIHOOD,
    SplitParams,
    has_min_split_rows,
    satisfies_leaf_minimums,
)
from boostcore.tree.histogram_pool cimport HistogramPool
from boostcore.tree.mutable_tree cimport MutableTree, get_left_stats, get_node_stats
from boostcore.tree.nodes cimport NodeValue, TreeNode
from boostcore.tree.reordering_queue cimport create_expansion_queue
from boostcore.tree.small_node_split_finder cimport SmallNodeSplitFinder
from boostcore.tree.split_evaluator cimport SiblingTask, SplitEvaluator
from boostcore.tree.split_finder cimport SplitFinder, SplitRequest, SplitResult
from boostcore.tree.split_scan cimport SplitInput

import numpy as np

from boostcore.tree.histogram_builder import MAX_BATCH_SPLITS

cdef enum:
    NO_LIMIT = 1 << 30

cdef dict SPLIT_CRITERIA = {"newton": NEWTON, "poisson": POISSON_LIKELIHOOD, "entropy": ENTROPY}


cdef SplitParams quantize_split_params(params, quantization):
    """Convert the regularization in the TreeParams `params` to the units of a GradientQuantization."""
    cdef SplitParams split_params
    cdef double gradient_scale = quantization.gradient_scale
    cdef double hessian_scale = quantization.hessian_scale
    cdef double constant_hessian = quantization.constant_hessian
    cdef double max_reg_lambda = 1e60 if quantization.is_wide else 1e15
    split_params.n_outputs = quantization.n_outputs
    split_params.n_channels = quantization.n_channels
    split_params.is_wide = quantization.is_wide
    split_params.has_count_channel = quantization.has_count_channel
    split_params.min_rows = params.min_samples_leaf
    split_params.min_split_rows = params.min_samples_split
    split_params.criterion = SPLIT_CRITERIA[params.split_criterion]
    split_params.unit_gradient = hessian_scale / gradient_scale
    split_params.reg_lambda = min(<double>params.reg_lambda / hessian_scale, max_reg_lambda)
    split_params.reg_alpha = min(<double>params.reg_alpha / gradient_scale, 1e19)
    split_params.path_smooth = min(<double>params.path_smooth, 1e15)
    split_params.constant_hessian = constant_hessian
    # If all rows have the same hessian, `min_hessian` enforces `min_rows` without a count channel.
    split_params.min_hessian = max(
        1, ceil(<double>params.min_child_weight / hessian_scale), split_params.min_rows * constant_hessian
    )
    return split_params


@cython.final
cdef class TreeGrower:
    """Grows one tree after another on the same rows, reusing its buffers.

    Parameters
    ----------
    evaluator : SplitEvaluator
        Holds the rows and their quantized gradients, on the CPU, on a GPU or across workers.
    layout : HistogramLayout
    params : TreeParams
    """

    cdef MutableTree tree
    cdef SplitFinder split_finder
    cdef SmallNodeSplitFinder small_node_finder
    cdef SplitEvaluator evaluator
    cdef ColumnSampler column_sampler
    cdef ExpansionQueue queue
    cdef HistogramPool histogram_pool
    cdef object params
    cdef bint is_symmetric
    cdef bint resample_columns
    cdef int max_depth
    cdef int max_leaves
    cdef int round_index
    cdef int first_derived_feature
    cdef int[::1] batch  # the leaves that are being split
    # One entry for each of the `n_pending` nodes whose split search is in the evaluator's next batch:
    cdef int[::1] pending_nodes
    cdef SplitInput* split_inputs
    cdef uint8_t[:, ::1] feature_masks  # (n_pending, n_features)
    cdef int n_pending

    def __init__(self, SplitEvaluator evaluator, layout, params, n_input_columns=None):
        self.params = params
        self.is_symmetric = params.grow_policy == "symmetric"
        self.resample_columns = params.resample_columns and params.colsample_bynode < 1
        self.first_derived_feature = n_input_columns or NO_LIMIT
        self.max_depth = min(params.max_depth or NO_LIMIT, NO_LIMIT)
        self.max_leaves = min(params.max_leaves or NO_LIMIT, 1 << min(<object>self.max_depth, 30))

        self.evaluator = evaluator
        self.tree = evaluator.tree
        self.split_finder = evaluator.split_finder
        self.small_node_finder = evaluator.small_node_finder
        self.column_sampler = ColumnSampler(layout.feature_layouts["is_usable"], params)
        self.queue = create_expansion_queue(params, self.max_leaves, evaluator)

        capacity = max(2 * MAX_BATCH_SPLITS, self.max_leaves if self.is_symmetric else 0)
        self.batch, self.pending_nodes = np.empty((2, capacity), np.intc)
        self.split_inputs = <SplitInput*>malloc(capacity * sizeof(SplitInput))
        if self.split_inputs == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.split_inputs)

    def grow_tree(self, quantization, uint64_t key, int round_index):
        """Grow a tree on the current gradients of the evaluator.

        Parameters
        ----------
        quantization : GradientQuantization
            The scales and the channel layout of those gradients.
        key : int
            The random key for column sampling and random thresholds.
        round_index : int
            The boosting round, which selects the default side of categorical splits.

        Returns
        -------
        node_buffer : bytes
            One NODE_DTYPE record per node.
        node_value_buffer : bytes
            One NODE_VALUE_DTYPE record per node.
        """
        self.round_index = round_index
        self.begin_tree(quantization)
        with nogil:
            self.initialize_root(key)
            if self.is_symmetric:
                self.grow_symmetric()
            else:
                self.grow_leafwise()
        return (
            (<char*>self.tree.nodes)[:self.tree.n_nodes * sizeof(TreeNode)],
            (<char*>self.tree.node_values)[:self.tree.n_nodes * sizeof(NodeValue)],
        )

    cdef begin_tree(self, quantization):
        """Configure the evaluator and the empty tree for the scales of `quantization`."""
        cdef SplitParams split_params = quantize_split_params(self.params, quantization)
        cdef double gradient_scale = quantization.gradient_scale
        cdef double hessian_scale = quantization.hessian_scale
        cdef double null_split_score = (
            <double>quantization.null_split_score * hessian_scale / (gradient_scale * gradient_scale)
        )
        cdef double smoothing = <double>self.params.category_smoothing * <double>quantization.mean_hessian
        cdef double penalty = <double>self.params.category_penalty * null_split_score
        if split_params.n_channels != self.tree.params.n_channels:
            self.allocate_histograms(split_params.n_channels)
        self.tree.reset(split_params, gradient_scale, hessian_scale)
        self.tree.max_step = self.params.max_step
        self.tree.max_delta_step = self.params.max_delta_step or np.inf
        self.tree.gamma = self.params.gamma
        self.evaluator.begin_tree(smoothing, penalty)

    cdef allocate_histograms(self, int n_channels):
        """Create the histogram pool, and the feature masks for its batch size."""
        cdef int max_queued_leaves = self.max_leaves
        if self.queue.order == DEPTH_FIRST and not self.is_symmetric:  # only the siblings along one path
            max_queued_leaves = min(self.max_leaves, self.max_depth + 2)
        self.histogram_pool = self.evaluator.create_histogram_pool(
            n_channels, max_queued_leaves, self.is_symmetric
        )
        self.feature_masks = np.empty(
            (2 * self.histogram_pool.max_batch_size, self.column_sampler.n_features), np.uint8
        )

    cdef int initialize_root(self, uint64_t key) except -1 nogil:
        """Add the root, and compute its histogram, statistics and value."""
        self.n_pending = 0
        self.queue.clear()
        self.histogram_pool.release_all()
        self.column_sampler.begin_tree(splitmix64(key, 0))
        self.tree.reserve_nodes(1)
        self.tree.add_node(-1, splitmix64(key, 1))
        self.evaluator.add_sibling_task()
        self.request_histogram(0)
        self.evaluator.run_batch()
        self.evaluator.write_root_stats()
        self.tree.update_value_and_cover(0)
        return 0

    cdef int grow_leafwise(self) except -1 nogil:
        """Split batches of leaves from the queue, until it is empty or the tree has `max_leaves` leaves."""
        cdef int i, n_nodes
        cdef time_t last_signal_check = time(NULL)
        if self.can_split(0):
            self.enqueue_split_search(self.evaluator.add_sibling_task(), 0)
            self.evaluate_and_enqueue_leaves()
        while True:
            n_nodes = self.queue.pop_batch(&self.batch[0], self.histogram_pool.max_batch_size)
            if n_nodes == 0:
                break
            self.split_nodes(&self.batch[0], n_nodes)
            if self.queue.n_leaves < self.max_leaves:
                for i in range(n_nodes):
                    self.schedule_children(self.batch[i])
            self.evaluate_and_enqueue_leaves()
            if time(NULL) != last_signal_check:  # at most once per second
                last_signal_check = time(NULL)
                with gil:
                    PyErr_CheckSignals()
        return self.queue.finish_tree()

    cdef int grow_symmetric(self) except -1 nogil:
        """Grow level by level, applying the same split to all nodes of a level."""
        cdef int i, first_node, width = 1
        while 2 * width <= self.max_leaves:
            first_node = width - 1
            if not self.find_level_split(first_node, width):
                break
            for i in range(width):
                self.batch[i] = first_node + i
            self.split_nodes(&self.batch[0], width)
            if 4 * width <= self.max_leaves:  # the last level needs no histograms
                for i in range(width):
                    self.schedule_children(self.batch[i])
                    if i + 1 == width or self.evaluator.n_tasks == self.histogram_pool.max_batch_size:
                        self.evaluator.run_batch()
            width *= 2
        return 0

    cdef int find_level_split(self, int first_node, int width) except -1 nogil:
        """Assign the split with the maximum total gain to the `width` nodes of a level.

        Returns whether there is a valid split whose total gain exceeds `gamma`.
        """
        cdef SiblingTask* task = self.evaluator.add_sibling_task()
        cdef SplitRequest* request = &task.split_requests[0]
        cdef uint8_t* feature_mask = &self.feature_masks[0, 0]
        cdef int node, n_inputs = 0
        for node in range(first_node, first_node + width):
            if self.tree.nodes[node].cover > 0:
                self.split_inputs[n_inputs] = self.tree.get_split_input(node)
                n_inputs += 1
            else:
                memset(get_left_stats(self.tree, node), 0, self.tree.params.n_channels * sizeof(int64_t))
        self.compute_feature_mask(first_node, True, feature_mask)
        request[0] = SplitRequest(self.split_inputs, n_inputs, feature_mask, self.tree.states[first_node].key)
        task.n_split_requests = 1
        self.evaluator.run_batch()
        cdef SplitResult result
        if not self.evaluator.write_best_split(0, 0, &result):
            return False
        return self.assign_split(&result, first_node, width) > self.tree.gamma

    cdef double assign_split(self, SplitResult* result, int first_node, int n_nodes) noexcept nogil:
        """Give consecutive nodes, whose left statistics are set, one split. Return its exact total gain."""
        cdef int node, feature = result.split.feature
        cdef double total_gain = 0
        for node in range(first_node, first_node + n_nodes):
            self.tree.nodes[node].split = result.split
            self.tree.evaluate_split(node, self.split_finder.directions[feature])
            total_gain += self.tree.nodes[node].gain
        if total_gain > self.tree.gamma:
            set_default_direction(
                result,
                self.split_finder.feature_layouts[feature].n_bins,
                is_default_left(self.tree, first_node, n_nodes, self.round_index, self.first_derived_feature),
            )
            for node in range(first_node, first_node + n_nodes):
                self.tree.nodes[node].split = result.split
        return total_gain

    cdef int split_nodes(self, const int* nodes, int n_nodes) except -1 nogil:
        """Add the children of `nodes` to the tree, and partition their rows."""
        cdef int i, feature
        self.tree.reserve_nodes(2 * n_nodes)
        for i in range(n_nodes):
            feature = self.tree.nodes[nodes[i]].split.feature
            self.tree.split_node(nodes[i], self.split_finder.directions[feature])
        return self.evaluator.split_nodes(nodes, n_nodes)

    cdef int schedule_children(self, int parent) except -1 nogil:
        """Add the histograms and split searches of the children of `parent` to the evaluator's batch.

        The smaller child's histogram is built from its rows, and the larger child's by histogram subtraction
        unless the parent's was evicted. If both children are small, they are searched immediately instead.
        """
        cdef int left = self.tree.nodes[parent].left
        cdef int right = left + 1
        cdef int64_t* parent_histogram = self.tree.states[parent].histogram
        if not (self.is_symmetric or self.can_split(left) or self.can_split(right)):
            self.histogram_pool.release(parent_histogram)
            return 0
        # The counts are negative if the evaluator does not know them.
        cdef int64_t n_left_rows = self.evaluator.count_rows(left)
        cdef int64_t n_right_rows = self.evaluator.count_rows(right)
        if 0 < max(n_left_rows, n_right_rows) <= self.small_node_finder.max_rows:
            self.histogram_pool.release(parent_histogram)
            self.evaluate_small_node(left, n_left_rows)
            self.evaluate_small_node(right, n_right_rows)
            return 0

        cdef bint left_is_larger = (
            self.tree.left_has_larger_hessian(parent) if n_left_rows < 0 else n_left_rows > n_right_rows
        )
        cdef int smaller_child = right if left_is_larger else left
        cdef int larger_child = left if left_is_larger else right
        cdef SiblingTask* task = self.evaluator.add_sibling_task()
        self.request_histogram(smaller_child)
        if parent_histogram == NULL:
            self.request_histogram(larger_child)
        else:
            task.parent_histogram = parent_histogram
            self.tree.states[larger_child].histogram = parent_histogram
        if not self.is_symmetric:
            self.enqueue_split_search(task, left)
            self.enqueue_split_search(task, right)
        return 0

    cdef int evaluate_small_node(self, int node, int n_rows) except -1 nogil:
        """Search `node` directly from its rows, and enqueue it if its gain exceeds `gamma`."""
        if n_rows < 2 or not self.can_split(node) or not self.small_node_finder.load_node(node, n_rows):
            return 0
        cdef TreeNode* leaf = &self.tree.nodes[node]
        cdef SplitInput split_input = self.tree.get_split_input(node)
        cdef uint8_t* feature_mask = self.get_feature_mask(node)
        cdef bint has_missing = self.small_node_finder.find_best_split(
            &split_input, feature_mask, &leaf.split, get_left_stats(self.tree, node)
        )
        if leaf.split.feature < 0 and self.resample_columns:
            self.compute_feature_mask(node, False, feature_mask)
            has_missing = self.small_node_finder.find_best_split(
                &split_input, feature_mask, &leaf.split, get_left_stats(self.tree, node)
            )
        if leaf.split.feature >= 0:
            self.tree.evaluate_split(node, self.split_finder.directions[leaf.split.feature])
        if leaf.gain > self.tree.gamma:
            if not has_missing:
                leaf.split.missing_left = is_default_left(
                    self.tree, node, 1, self.round_index, self.first_derived_feature
                )
            self.queue.push(node, self.tree.states[node].depth, leaf.gain)
        return 0

    cdef int evaluate_and_enqueue_leaves(self) except -1 nogil:
        """Run the pending split searches, and enqueue each node whose gain exceeds `gamma`."""
        self.run_pending_searches(self.resample_columns)
        return self.run_pending_searches(False)

    cdef int run_pending_searches(self, bint retry_failed) except -1 nogil:
        """With `retry_failed`, a node without a valid split stays pending, without `colsample_bynode`."""
        cdef int i, node, n_searched = self.n_pending, n_failed = 0
        cdef SplitResult result
        cdef SiblingTask* task = NULL
        if n_searched:
            self.evaluator.run_batch()
        for i in range(n_searched):
            node = self.pending_nodes[i]
            if self.evaluator.write_best_split(i // 2, i % 2, &result):
                self.assign_split(&result, node, 1)
            elif retry_failed and self.can_split(node):
                self.pending_nodes[n_failed] = node
                n_failed += 1
                continue
            if self.tree.nodes[node].gain > self.tree.gamma:
                self.queue.push(node, self.tree.states[node].depth, self.tree.nodes[node].gain)
            if self.tree.nodes[node].gain <= self.tree.gamma or self.histogram_pool.is_nearly_full():
                self.histogram_pool.release(self.tree.states[node].histogram)
                self.tree.states[node].histogram = NULL
        self.n_pending = 0
        for i in range(n_failed):
            if i % 2 == 0:
                task = self.evaluator.add_sibling_task()
            self.enqueue_split_search(task, self.pending_nodes[i])
            self.compute_feature_mask(self.pending_nodes[i], False, &self.feature_masks[i, 0])
        return 0

    cdef bint can_split(self, int node) noexcept nogil:
        return (
            self.tree.states[node].depth < self.max_depth
            and satisfies_leaf_minimums(&self.tree.params, get_node_stats(self.tree, node), 2)
            and has_min_split_rows(&self.tree.params, get_node_stats(self.tree, node))
        )

    cdef void request_histogram(self, int node) noexcept nogil:
        """Acquire a histogram for `node`, to be built by the evaluator's latest task."""
        self.tree.states[node].histogram = self.histogram_pool.acquire()
        self.evaluator.add_histogram_request(node, self.tree.states[node].histogram)

    cdef void enqueue_split_search(self, SiblingTask* task, int node) noexcept nogil:
        """Add a split request for `node` to `task`. It is empty if the node cannot be split."""
        cdef const uint8_t* feature_mask = self.get_feature_mask(node)
        cdef int n_inputs = 1 if self.can_split(node) else 0
        self.pending_nodes[self.n_pending] = node
        self.split_inputs[self.n_pending] = self.tree.get_split_input(node)
        task.split_requests[task.n_split_requests] = SplitRequest(
            &self.split_inputs[self.n_pending], n_inputs, feature_mask, self.tree.states[node].key
        )
        task.n_split_requests += 1
        self.n_pending += 1

    cdef uint8_t* get_feature_mask(self, int node) noexcept nogil:
        """Return the mask of `node`: in row `n_pending`, or in row 0 if all nodes have the root's mask."""
        cdef bint varies_by_node = self.column_sampler.varies_by_node
        cdef uint8_t* feature_mask = &self.feature_masks[self.n_pending if varies_by_node else 0, 0]
        if varies_by_node or node == 0:
            self.compute_feature_mask(node, True, feature_mask)
        return feature_mask

    cdef void compute_feature_mask(self, int node, bint sample_by_node, uint8_t* feature_mask) noexcept nogil:
        """Write the features that `node` may split on. `sample_by_node` enables `colsample_bynode`."""
        cdef int ancestor = self.tree.states[node].parent
        if self.column_sampler.interaction_sets.shape[0]:
            self.column_sampler.begin_path()
            while ancestor >= 0:
                self.column_sampler.add_to_path(self.tree.nodes[ancestor].split.feature)
                ancestor = self.tree.states[ancestor].parent
        self.column_sampler.sample_features(
            self.tree.states[node].depth, self.tree.states[node].key, sample_by_node, feature_mask
        )
