"""The kernel of ordered target statistics."""

from libc.stdint cimport int32_t, int64_t


def compute_ordered_statistics(
    const int32_t[::1] category_indices,
    const int32_t[::1] order,
    const int64_t[::1] block_offsets,
    const int64_t[:, ::1] weighted_targets,
    const int64_t[:, ::1] prefix_sums,
    int64_t[:, ::1] running_sums,
    double smoothing,
    float[::1, :] out,
):
    """For each block, compute the statistics of its rows from `prefix_sums`, then add it to `running_sums`.

    Parameters
    ----------
    category_indices : ndarray of int32, shape (n_rows,)
        The category of each row.
    order : ndarray of int32, shape (n_rows,)
        The row indices, sorted by block.
    block_offsets : ndarray of int64, shape (n_blocks + 1,)
        Block b has the rows `order[block_offsets[b]:block_offsets[b + 1]]`.
    weighted_targets : ndarray of int64, shape (n_rows, n_outputs + 1)
        The weighted, centered targets and then the weight, in fixed point, sorted like `order`.
    prefix_sums, running_sums : ndarray of int64, shape (n_categories, n_outputs + 1)
        Sums of `weighted_targets`. They may be the same array.
    smoothing : float
        The weight of the prior, in the same fixed-point unit.
    out : ndarray of float32, shape (n_rows, n_encoded_outputs)
        Receives the statistics of the first outputs. Fortran order.
    """
    cdef Py_ssize_t block, index, output, row, category
    cdef Py_ssize_t weight_column = weighted_targets.shape[1] - 1
    cdef double total_weight
    with nogil:
        for block in range(block_offsets.shape[0] - 1):
            for index in range(block_offsets[block], block_offsets[block + 1]):
                row = order[index]
                category = category_indices[row]
                total_weight = prefix_sums[category, weight_column] + smoothing
                for output in range(out.shape[1]):
                    out[row, output] = <float>(prefix_sums[category, output] / total_weight)
            for index in range(block_offsets[block], block_offsets[block + 1]):
                category = category_indices[order[index]]
                for output in range(weight_column + 1):
                    running_sums[category, output] += weighted_targets[index, output]
