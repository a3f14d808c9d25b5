cdef enum:
    TILE_ROWS = 256
    STRIP_COLUMNS = 8  # number of adjacent columns that are transposed together

# Reads the columns of a tile of at most TILE_ROWS rows. Columns must be requested in increasing order.
cdef struct TileReader:
    const char* values
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride  # in bytes
    bint is_double
    Py_ssize_t n_prefetch_lines  # cache lines of the next tile to prefetch per column; 0 to read in place
    const char* prefetch_address
    Py_ssize_t strip_start  # index of the first column in `strip`
    double strip[STRIP_COLUMNS * TILE_ROWS]  # column-major; contains floats unless is_double

cdef struct StridedColumn:
    const char* values
    Py_ssize_t stride  # in bytes


cdef void initialize_tile_reader(
    TileReader* reader, const char* values, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t row_stride,
    Py_ssize_t column_stride, bint is_double, Py_ssize_t n_used_columns,
) noexcept nogil
cdef StridedColumn read_tile_column(TileReader* reader, Py_ssize_t column) noexcept nogil
