"""Python entry points of the histogram, split scan and partition kernels, through which the tests call them.

Training does not use this module. Like the kernels, these functions do not validate their arguments.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from boostcore.data.binning.feature_layout cimport LANES, FeatureLayout, bin_t
from boostcore.tree cimport histogram, partition_kernels, split_scan
from boostcore.tree.gain cimport NEWTON, SplitParams
from boostcore.tree.nodes cimport GradientStats, TreeNode
from boostcore.tree.partition cimport RowPartition

import numpy as np


def accumulate_histogram(
    table, RowPartition partition, const int64_t[:, ::1] gradients, int node, int64_t start, int64_t stop,
    int64_t[:, ::1] out,
):
    """Add the positions [start, stop) among the rows of `node` to `out`, shape (n_channels, n_total_bins)."""
    cdef const int64_t[::1] group_offsets = table.layout.group_offsets
    cdef const int64_t[::1] sparse_row_offsets
    cdef const uint32_t[::1] sparse_bin_offsets
    cdef histogram.RowRange rows = histogram.RowRange(node, start, stop)
    cdef histogram.HistogramInput data
    data.row_major_bins = <const uint8_t*><size_t>table.row_major_bins.ctypes.data
    data.n_rows = table.n_rows
    data.bin_itemsize = table.row_major_bins.itemsize
    data.groups_per_panel = table.row_major_bins.shape[2] // LANES
    data.n_columns = table.layout.n_columns
    data.group_offsets = &group_offsets[0]
    data.quantized_gradients = &gradients[0, 0]
    data.n_channels = gradients.shape[0]
    data.n_total_bins = out.shape[1]
    histogram.accumulate_groups(&data, partition, rows, 0, group_offsets.shape[0] - 1, &out[0, 0])
    if table.sparse_entries is not None and table.sparse_entries.nnz:
        sparse_row_offsets, sparse_bin_offsets = table.sparse_bin_offsets
        data.sparse_row_offsets = &sparse_row_offsets[0]
        data.sparse_bin_offsets = &sparse_bin_offsets[0]
        histogram.accumulate_sparse_entries(&data, partition, rows, &out[0, 0])


def add_histograms(int64_t[::1] out, const int64_t[::1] operand):
    histogram.add_histograms(&out[0], &operand[0], out.shape[0])


def subtract_histograms(int64_t[::1] out, const int64_t[::1] operand):
    histogram.subtract_histograms(&out[0], &operand[0], out.shape[0])


def scan_thresholds(
    const int64_t[:, :, ::1] bins, totals, float[:, ::1] gains, *, int n_outputs, bint is_wide,
    bint missing_left, active_lanes, directions, double reg_lambda, double reg_alpha, double min_hessian,
    int64_t min_rows, double lower=-INFINITY, double upper=INFINITY, bint accumulate=False,
):
    """Scan `bins`, shape (n_channels, n_bins, LANES), into `gains`, shape (n_bins - 1, LANES).

    `totals` has one sum per channel. Returns the maximum gain, and its lane and threshold index.
    """
    cdef int n_channels = bins.shape[0], n_thresholds = bins.shape[1] - 1, lane, channel
    cdef int64_t[:, ::1] scratch = np.zeros((n_channels + 3, n_thresholds * LANES), np.int64)
    cdef split_scan.ScanBuffers buffers
    buffers.gains = &gains[0, 0]
    buffers.scores = &scratch[0, 0]
    buffers.hessians = &scratch[1, 0]
    buffers.left_sums = &scratch[3, 0]
    cdef SplitParams params
    params.n_outputs = n_outputs
    params.n_channels = n_channels
    params.is_wide = is_wide
    params.has_count_channel = n_channels > n_outputs * (1 + is_wide)
    params.criterion = NEWTON
    params.reg_lambda = reg_lambda
    params.reg_alpha = reg_alpha
    params.min_hessian = min_hessian
    params.min_rows = min_rows
    cdef GradientStats stats
    for channel in range(n_channels):
        stats.channels[channel] = totals[channel]
    cdef split_scan.SplitInput node = split_scan.SplitInput(&bins[0, 0, 0], &stats, lower, upper, NULL, 0, 0)
    cdef split_scan.FeatureGroupHistogram group
    group.bins = &bins[0, 0, 0]
    group.channel_stride = bins.shape[1] * LANES
    group.n_bins = bins.shape[1]
    group.is_monotone = any(directions)
    for lane in range(LANES):
        group.lane_mask[lane] = -1 if active_lanes[lane] else 0
        group.directions[lane] = directions[lane]
    cdef float gain = split_scan.scan_thresholds(&params, &node, &group, missing_left, accumulate, &buffers)
    cdef int gain_index = split_scan.find_gain_index(buffers.gains, n_thresholds, gain)
    return gain, split_scan.unpack_lane(gain_index), split_scan.unpack_threshold(gain_index)


def partition_rows(uint16_t[::1] rows, bin_t[::1] column, const uint8_t[::1] is_left):
    """Stably move the rows with `is_left[column[row]]` to the front of `rows`, and return their count."""
    cdef uint16_t[::1] right_rows = np.empty(rows.shape[0], np.uint16)
    return partition_kernels.partition_rows(&rows[0], rows.shape[0], &column[0], &is_left[0], &right_rows[0])


def select_rows(const uint8_t[::1] row_mask, uint8_t mask_value):
    """Return the uint16 indices at which `row_mask` equals `mask_value`."""
    rows = np.empty(row_mask.shape[0], np.uint16)
    cdef uint16_t[::1] view = rows
    return rows[: partition_kernels.select_rows(&row_mask[0], mask_value, view.shape[0], &view[0])]


def build_direction_table(const uint8_t[::1] node, const uint8_t[::1] feature_layout, uint8_t[::1] is_left):
    """Fill `is_left`, given the bytes of one NODE_DTYPE record and of one FEATURE_LAYOUT_DTYPE record."""
    partition_kernels.build_direction_table(
        &(<const TreeNode*>&node[0]).split, <const FeatureLayout*>&feature_layout[0], &is_left[0]
    )
