"""Binary search from values to bin indices, for training and prediction.

All values of a tile advance through the search together, one tree level at a time, in float32. With AVX2,
the top levels are held in registers and the last three are a single comparison with eight edges, so no
gather instruction is needed.

The rank of a value is the number of edges less than it. During the search, `ranks` holds the index of the
current node within its tree level, which after the last level equals the rank.
"""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memset

from boostcore.runtime.simd cimport BASELINE, get_simd_level, inline_void, void_avx2

cdef extern from "avx2.h" nogil:
    ctypedef struct Float32x8:
        pass
    ctypedef struct Int32x8:
        pass
    Float32x8 load_floats(const float* address)
    Float32x8 broadcast_float(float value)
    Int32x8 load_integers(const int32_t* address)
    void store_integers(int32_t* address, Int32x8 values)
    Int32x8 compare_less(Float32x8 left, Float32x8 right)
    Float32x8 permute_8(Float32x8 table, Int32x8 index)
    Float32x8 blend_by_bit_3(Float32x8 if_clear, Float32x8 if_set, Int32x8 index)
    Int32x8 shift_and_subtract(Int32x8 values, int bits, Int32x8 subtrahend)
    Int32x8 pack_masks(Int32x8 first, Int32x8 second, Int32x8 third, Int32x8 fourth)
    Int32x8 sum_packed_masks(Int32x8 first_four, Int32x8 last_four)

cdef enum:
    TILE_SIZE = 256
    LANES = 8
    N_REGISTER_LEVELS = 5
    N_LINEAR_SCAN_LEVELS = 4  # without AVX2, a linear scan of these top levels is faster than a search

MAX_UINT8_EDGES = 254
MAX_EDGES = 65534


def round_down_to_float32(values):
    """Return the largest float32 that is at most each value."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = values.astype(np.float32)
        return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)


cdef class EdgeTable:
    """The bin edges of several columns, as search trees.

    Parameters
    ----------
    edges : sequence of ndarray of float64
        The sorted edges of each column: at most MAX_UINT8_EDGES if `is_uint8`, else MAX_EDGES.
    is_uint8 : bool
        Whether bin indices are uint8 or uint16.
    """

    def __init__(self, edges, bint is_uint8):
        edge_counts = [len(column_edges) for column_edges in edges]
        max_edges = MAX_UINT8_EDGES if is_uint8 else MAX_EDGES
        if max(edge_counts, default=0) > max_edges:
            raise ValueError(f"A column must have at most {max_edges} bin edges; got {max(edge_counts)}.")
        # Each column is padded to a power of two, and to at least one SIMD register.
        depths = [count.bit_length() for count in edge_counts]
        offsets = np.cumsum([0] + [max(1 << depth, LANES) for depth in depths]).tolist()
        self.n_columns = len(edges)
        padded = np.full(offsets[self.n_columns] + LANES, np.inf)
        for start, column_edges in zip(offsets, edges):
            padded[start:start + len(column_edges)] = column_edges
        with np.errstate(over="ignore", under="ignore"):
            rounded = np.stack([round_down_to_float32(padded), padded.astype(np.float32)])

        cdef double[::1] exact_edges = padded
        cdef float[:, ::1] rounded_edges = rounded
        cdef float[:, ::1] pivots = np.zeros_like(rounded)
        cdef uint8_t[::1] column_buffer = np.zeros((self.n_columns + 1) * sizeof(ColumnEdges), np.uint8)
        cdef Py_ssize_t column, offset
        self.buffers = [exact_edges, rounded_edges, pivots, column_buffer]
        self.columns = <ColumnEdges*>&column_buffer[0]
        for column in range(self.n_columns):
            offset = offsets[column]
            self.columns[column] = ColumnEdges(
                is_uint8,
                depths[column],
                &exact_edges[offset],
                build_search_tree(&rounded_edges[0, offset], &pivots[0, offset], depths[column]),
                build_search_tree(&rounded_edges[1, offset], &pivots[1, offset], depths[column]),
            )

    def compute_bins(self, Py_ssize_t column, values):
        """Map values to bin indices.

        Parameters
        ----------
        column : int
            The column whose edges are used.
        values : ndarray of float32 or float64, shape (n_values,)

        Returns
        -------
        ndarray of uint8 or uint16, shape (n_values,)
            0 for NaN, and otherwise 1 + the number of edges less than the value.
        """
        if values.ndim != 1 or values.dtype not in (np.float32, np.float64):
            raise TypeError(
                f"values must be a 1-D array of float32 or float64; got {values.ndim}-D {values.dtype}."
            )
        if not 0 <= column < self.n_columns:
            raise IndexError(f"column must be in [0, {self.n_columns}); got {column}.")
        cdef const ColumnEdges* edges = &self.columns[column]
        bins = np.empty(len(values), np.uint8 if edges.is_uint8 else np.uint16)
        cdef size_t source = values.ctypes.data, target = bins.ctypes.data
        find_bins(<char*>source, values.strides[0], values.itemsize == 8, len(values), edges, <void*>target)
        return bins


cdef SearchTree build_search_tree(const float* edges, float* pivots, int depth) noexcept:
    cdef int level, node
    for level in range(depth):
        for node in range(1 << level):
            pivots[(1 << level) + node] = edges[((2 * node + 1) << (depth - level - 1)) - 1]
    return SearchTree(edges, pivots)


cdef void find_bins(
    const char* values, Py_ssize_t stride, bint is_double, Py_ssize_t n_values, const ColumnEdges* edges,
    void* out,
) noexcept nogil:
    """Write the `find_bin` of each value to `out`, as uint8 if `edges.is_uint8`, else as uint16.

    `values` are float64 if `is_double`, else float32, and `stride` bytes apart.
    """
    cdef Py_ssize_t tile, size
    cdef const char* tile_values
    cdef char* tile_bins
    for tile in range((n_values + TILE_SIZE - 1) // TILE_SIZE):
        size = min(n_values - tile * TILE_SIZE, <Py_ssize_t>TILE_SIZE)
        tile_values = values + tile * TILE_SIZE * stride
        tile_bins = <char*>out + tile * TILE_SIZE * (1 if edges.is_uint8 else 2)
        if get_simd_level() == BASELINE:
            bin_tile(tile_values, stride, is_double, size, edges, tile_bins, False)
        else:
            bin_tile_avx2(tile_values, stride, is_double, size, edges, tile_bins)


cdef void_avx2 bin_tile_avx2(
    const char* values, Py_ssize_t stride, bint is_double, Py_ssize_t n_values, const ColumnEdges* edges,
    void* out,
) noexcept nogil:
    bin_tile(values, stride, is_double, n_values, edges, out, True)


cdef inline inline_void bin_tile(
    const char* values, Py_ssize_t stride, bint is_double, Py_ssize_t n_values, const ColumnEdges* edges,
    void* out, bint has_avx2,
) noexcept nogil:
    cdef float tile_buffer[TILE_SIZE]
    cdef const float* tile = <const float*>values
    cdef int32_t ranks[TILE_SIZE]
    cdef Py_ssize_t row, n_padded = (n_values + LANES - 1) // LANES * LANES
    cdef const SearchTree* tree = &edges.rounded_to_nearest if is_double else &edges.rounded_down
    if is_double or stride != sizeof(float) or n_values != n_padded:
        load_tile(values, stride, is_double, n_values, tile_buffer)
        for row in range(n_values, n_padded):
            tile_buffer[row] = 0
        tile = tile_buffer
    if has_avx2:
        search_tile_avx2(tree, edges.depth, tile, n_padded, ranks)
    else:
        search_tile(tree, edges.depth, tile, n_padded, ranks)
    if is_double:
        resolve_float32_ties(values, stride, n_values, edges, ranks)
    if edges.is_uint8:
        for row in range(n_values):
            (<uint8_t*>out)[row] = ranks[row] + (tile[row] == tile[row])
    else:
        for row in range(n_values):
            (<uint16_t*>out)[row] = ranks[row] + (tile[row] == tile[row])


cdef inline inline_void load_tile(
    const char* values, Py_ssize_t stride, bint is_double, Py_ssize_t n_values, float* tile
) noexcept nogil:
    cdef Py_ssize_t row
    if is_double and stride == sizeof(double):
        for row in range(n_values):
            tile[row] = <float>(<const double*>values)[row]
    elif is_double:
        for row in range(n_values):
            tile[row] = <float>(<const double*>(values + row * stride))[0]
    else:
        for row in range(n_values):
            tile[row] = (<const float*>(values + row * stride))[0]


cdef inline inline_void resolve_float32_ties(
    const char* values, Py_ssize_t stride, Py_ssize_t n_values, const ColumnEdges* edges, int32_t* ranks
) noexcept nogil:
    """Repeat the search in float64 for each value that rounds to the same float32 as a smaller edge."""
    cdef const double* exact_edges = edges.exact_edges
    cdef Py_ssize_t row
    cdef double value
    for row in range(n_values):
        value = (<const double*>(values + row * stride))[0]
        if exact_edges[ranks[row]] < value:
            ranks[row] = find_bin(value, edges) - 1


cdef inline inline_void search_level(
    const float* pivots, const float* tile, Py_ssize_t n_values, int32_t* ranks
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n_values):
        ranks[row] = 2 * ranks[row] + (pivots[ranks[row]] < tile[row])


cdef inline inline_void search_tile(
    const SearchTree* tree, int depth, const float* tile, Py_ssize_t n_values, int32_t* ranks
) noexcept nogil:
    cdef int level, node, n_scanned_levels = min(depth, <int>N_LINEAR_SCAN_LEVELS)
    cdef Py_ssize_t row
    cdef float pivot
    memset(ranks, 0, n_values * sizeof(int32_t))
    for node in range(1, 1 << n_scanned_levels):
        pivot = tree.pivots[node]
        for row in range(n_values):
            ranks[row] += pivot < tile[row]
    for level in range(n_scanned_levels, depth):
        search_level(tree.pivots + (1 << level), tile, n_values, ranks)


cdef void_avx2 search_tile_avx2(
    const SearchTree* tree, int depth, const float* tile, Py_ssize_t n_values, int32_t* ranks
) noexcept nogil:
    cdef const float* pivots = tree.pivots
    cdef int level, n_levels = depth if depth <= N_REGISTER_LEVELS else depth - 3
    cdef float root = pivots[1], left, right
    cdef Py_ssize_t row
    if n_levels <= 1:
        root = tree.edges[0]
        for row in range(n_values):
            ranks[row] = root < tile[row]
        return
    left, right = pivots[2], pivots[3]
    for row in range(n_values):
        ranks[row] = (left < tile[row]) + (root < tile[row]) + (right < tile[row])
    for level in range(2, n_levels):
        if level < N_REGISTER_LEVELS:
            search_level_in_registers(
                pivots + (1 << level), level == N_REGISTER_LEVELS - 1, tile, n_values, ranks
            )
        else:
            search_level(pivots + (1 << level), tile, n_values, ranks)
    if n_levels < depth:
        search_last_three_levels(tree.edges, tile, n_values, ranks)


cdef inline void_avx2 search_level_in_registers(
    const float* pivots, bint has_16_pivots, const float* tile, Py_ssize_t n_values, int32_t* ranks
) noexcept nogil:
    cdef Float32x8 low = load_floats(pivots), high = load_floats(pivots + LANES * has_16_pivots), pivot
    cdef Int32x8 node
    cdef Py_ssize_t row
    for row in range(0, n_values, 8):
        node = load_integers(ranks + row)
        pivot = permute_8(low, node)
        if has_16_pivots:
            pivot = blend_by_bit_3(pivot, permute_8(high, node), node)
        store_integers(ranks + row, shift_and_subtract(node, 1, compare_less(pivot, load_floats(tile + row))))


cdef inline void_avx2 search_last_three_levels(
    const float* edges, const float* tile, Py_ssize_t n_values, int32_t* ranks
) noexcept nogil:
    cdef Int32x8 masks[LANES]
    cdef Int32x8 mask_sums
    cdef Py_ssize_t row, lane
    for row in range(0, n_values, 8):
        for lane in range(LANES):
            masks[lane] = compare_less(
                load_floats(edges + LANES * <size_t>ranks[row + lane]), broadcast_float(tile[row + lane])
            )
        mask_sums = sum_packed_masks(
            pack_masks(masks[0], masks[1], masks[2], masks[3]),
            pack_masks(masks[4], masks[5], masks[6], masks[7]),
        )
        store_integers(ranks + row, shift_and_subtract(load_integers(ranks + row), 3, mask_sums))
