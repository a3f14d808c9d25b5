# The stored column and the histogram bins of one feature. See histogram_layout.py.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

cdef enum:
    LANES = 8
    NO_COLUMN = -1
    NO_DEFAULT = 65536

ctypedef fused bin_t:
    uint8_t
    uint16_t

# Must match FEATURE_LAYOUT_DTYPE.
cdef struct FeatureLayout:
    int64_t histogram_offset  # index of the first stored bin in a histogram channel
    int32_t histogram_stride  # distance between consecutive stored bins in a histogram channel
    int32_t column  # index of the stored column, or NO_COLUMN
    int32_t n_bins
    int32_t first_bin  # 1 if the missing bin is not stored because no row uses it, else 0
    int32_t default_bin  # the implicit bin, which is not stored, or NO_DEFAULT
    int32_t first_stored_value  # the value that represents the first stored bin in the column
    int32_t is_categorical
    int32_t is_usable


cdef inline int get_stored_bin_index(const FeatureLayout* layout, int bin) noexcept nogil:
    """Return the index of `bin` among the stored bins of the feature."""
    return bin - layout.first_bin - (bin > layout.default_bin)


cdef inline bint is_stored(const FeatureLayout* layout, int bin) noexcept nogil:
    return bin >= layout.first_bin and bin != layout.default_bin
