"""Read a tile of rows column by column.

Reading one column of a row-major table would load a cache line per value. Instead, a strip of eight columns
is transposed at a time, and each column read prefetches part of the next tile.
"""

from boostcore.data.binning.block_types cimport value_t
from boostcore.runtime.simd cimport BASELINE, CACHE_LINE, get_simd_level, prefetch, void_avx2

cdef extern from "avx2.h" nogil:
    ctypedef struct Float32x8:
        pass
    Float32x8 load_two_m128(const char* low, const char* high)
    Float32x8 unpack_low(Float32x8 left, Float32x8 right)
    Float32x8 unpack_high(Float32x8 left, Float32x8 right)
    void store_floats(float* address, Float32x8 values)

cdef enum:
    MAX_COLUMNS_PER_USED_COLUMN = 4  # above this ratio, transposing is slower than strided reads


cdef void initialize_tile_reader(
    TileReader* reader, const char* values, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t row_stride,
    Py_ssize_t column_stride, bint is_double, Py_ssize_t n_used_columns,
) noexcept nogil:
    """Set up `reader` for a tile of shape (n_rows, n_columns), with `n_rows` at most TILE_ROWS.

    `values` are float64 if `is_double`, else float32, and strides are in bytes. `n_used_columns` is the
    number of columns that will be read.
    """
    cdef Py_ssize_t itemsize = sizeof(double) if is_double else sizeof(float)
    reader.values = values
    reader.n_rows, reader.n_columns = n_rows, n_columns
    reader.row_stride, reader.column_stride = row_stride, column_stride
    reader.is_double = is_double
    reader.n_prefetch_lines = 0
    reader.prefetch_address = values + n_rows * row_stride
    reader.strip_start = -STRIP_COLUMNS
    if (
        column_stride == itemsize
        and n_columns >= STRIP_COLUMNS
        and STRIP_COLUMNS * itemsize <= row_stride <= MAX_COLUMNS_PER_USED_COLUMN * n_used_columns * itemsize
    ):
        reader.n_prefetch_lines = n_rows * row_stride // (CACHE_LINE * n_used_columns) + 1


cdef StridedColumn read_tile_column(TileReader* reader, Py_ssize_t column) noexcept nogil:
    """Return a view of one column, valid until the next call. `column` must not decrease between calls."""
    cdef Py_ssize_t line
    if reader.n_prefetch_lines == 0:
        return StridedColumn(reader.values + column * reader.column_stride, reader.row_stride)
    if column >= reader.strip_start + STRIP_COLUMNS:
        reader.strip_start = min(column, reader.n_columns - STRIP_COLUMNS)
        transpose_strip(reader)
    for line in range(reader.n_prefetch_lines):
        prefetch(reader.prefetch_address + line * CACHE_LINE)
    reader.prefetch_address += reader.n_prefetch_lines * CACHE_LINE
    cdef Py_ssize_t offset = (column - reader.strip_start) * TILE_ROWS * reader.column_stride
    return StridedColumn(<const char*>reader.strip + offset, reader.column_stride)


cdef void transpose_strip(TileReader* reader) noexcept nogil:
    cdef const char* rows = reader.values + reader.strip_start * reader.column_stride
    cdef Py_ssize_t n_simd_rows = 0
    if reader.is_double:
        transpose_rows(rows, reader.row_stride, 0, reader.n_rows, <double*>reader.strip)
        return
    if get_simd_level() != BASELINE:
        n_simd_rows = reader.n_rows // 8 * 8
        transpose_8x8(rows, reader.row_stride, n_simd_rows, <float*>reader.strip)
    transpose_rows(rows, reader.row_stride, n_simd_rows, reader.n_rows, <float*>reader.strip)


cdef inline void transpose_rows(
    const char* rows, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop, value_t* strip
) noexcept nogil:
    cdef Py_ssize_t row, column
    for row in range(start, stop):
        for column in range(STRIP_COLUMNS):
            strip[column * TILE_ROWS + row] = (<const value_t*>(rows + row * stride))[column]


cdef void_avx2 transpose_8x8(
    const char* rows, Py_ssize_t stride, Py_ssize_t n_rows, float* strip
) noexcept nogil:
    """Transpose `n_rows` rows, a multiple of 8, in 8x8 blocks.

    Two rounds of unpacking transpose a 4x4 block, and the two halves of the registers hold one block each.
    """
    cdef Float32x8 loaded[4]
    cdef Float32x8 unpacked[4]
    cdef const char* source
    cdef float* target
    cdef Py_ssize_t row, half, i
    for row in range(0, n_rows, 8):
        for half in range(2):
            source = rows + row * stride + half * 4 * sizeof(float)
            target = strip + half * 4 * TILE_ROWS + row
            for i in range(4):
                loaded[i] = load_two_m128(source + i * stride, source + (i + 4) * stride)
            for i in range(2):
                unpacked[i] = unpack_low(loaded[i], loaded[i + 2])
                unpacked[i + 2] = unpack_high(loaded[i], loaded[i + 2])
            for i in range(2):
                store_floats(target + 2 * i * TILE_ROWS, unpack_low(unpacked[2 * i], unpacked[2 * i + 1]))
                store_floats(
                    target + (2 * i + 1) * TILE_ROWS, unpack_high(unpacked[2 * i], unpacked[2 * i + 1])
                )
