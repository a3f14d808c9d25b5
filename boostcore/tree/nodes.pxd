# The nodes of a tree over bin indices, as built by the grower. tree.py has the matching NumPy dtypes.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

cdef enum:
    LEAF = -1
    MAX_OUTPUTS = 8  # whose gains one split search can sum
    MAX_CHANNELS = 17  # a gradient and a hessian per output, and a row count

# Bin 0 of every feature holds the missing values.
cdef struct SplitCondition:
    int32_t feature
    uint16_t bin  # numeric: the highest bin that goes left
    uint8_t missing_left
    uint8_t is_categorical
    uint32_t categories[8]  # categorical: bit b - 1 is set if bin b goes left

cdef struct TreeNode:
    SplitCondition split
    int32_t left  # the index of the left child, or LEAF; the right child is left + 1
    int32_t uses_parent_value  # the parent's split violates a constraint, which only symmetric growth allows
    double gain
    double cover  # the sum of the hessians

# The value that a node would have as a leaf. Separate from TreeNode, since only the latest tree needs it.
cdef struct NodeValue:
    double value  # the Newton step of the first output
    double lower  # any leaf values within these bounds satisfy the monotone constraints
    double upper

# The sums of the quantized gradient statistics of a set of rows. A histogram has one array of int64 bins per
# channel. Histogram kernels sum the channels without interpreting them; gain.pxd defines their meaning.
cdef struct GradientStats:
    int64_t channels[MAX_CHANNELS]


cdef inline bint goes_left(const SplitCondition* split, int bin) noexcept nogil:
    if bin == 0:
        return split.missing_left
    if split.is_categorical:
        return split.categories[(bin - 1) >> 5] >> ((bin - 1) & 31) & 1
    return bin <= split.bin
