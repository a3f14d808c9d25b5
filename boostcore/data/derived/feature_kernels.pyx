"""A hash index of category keys, and the kernels that compute derived features."""

import numpy as np

from cython cimport final, floating
from libc.math cimport fabs, floor
from libc.stdint cimport int32_t, int64_t, uint64_t

from boostcore.runtime.random cimport splitmix64

ctypedef fused source_t:
    float
    double

cdef enum:
    LOOKUP, DIFFERENCE, RATIO, PRODUCT, PROJECTION_LOOKUP, HASH_LOOKUP, PROJECTION
    CODE_BITS = 24
    MAX_SOURCES = 64

cdef enum:  # as in features.HashTerm
    VALUE, IS_GREATER, IS_GREATER_OR_MISSING, IS_EQUAL

# The stored names, in the order of the enum.
OPERATIONS = ("levels", "difference", "ratio", "product", "projection_lookup", "hash_lookup", "projection")
MAX_PROJECTION_SOURCES = MAX_SOURCES

cdef uint64_t HASH_MULTIPLIER = 0x4906BA494954CB65  # CatBoost's


cdef inline int64_t get_category_id(double code) noexcept nogil:
    """Return code + 1, or 0 for a missing or unseen category."""
    return <int64_t>code + 1 if 0 <= code < (1 << CODE_BITS) - 1 else 0


cdef inline int64_t compute_key(double first_code, double second_code, bint is_pair) noexcept nogil:
    if is_pair:
        return get_category_id(first_code) << CODE_BITS | get_category_id(second_code)
    return get_category_id(first_code)


cdef inline int64_t compute_hash_term(double value, double term, double operand) noexcept nogil:
    if term == IS_GREATER:
        return value > operand
    if term == IS_GREATER_OR_MISSING:
        return not value <= operand
    if term == IS_EQUAL:
        return value == operand
    return <int64_t>value if fabs(value) < 2.0 ** 62 else 0


cdef inline double apply_operator(int operation, double lhs, double rhs) noexcept nogil:
    if operation == DIFFERENCE:
        return lhs - rhs
    if operation == RATIO:
        return lhs / (rhs + 0.0)  # adding 0 converts -0 to 0, as a sparse table does
    return lhs * rhs


def compute_category_keys(const float[::1] first_codes, const float[::1] second_codes=None):
    """Return the int64 key of each row's category or pair of categories, from codes of shape (n_rows,)."""
    keys = np.empty(first_codes.shape[0], np.int64)
    cdef int64_t[::1] out = keys
    cdef bint is_pair = second_codes is not None
    cdef const float[::1] last_codes = second_codes if is_pair else first_codes
    cdef Py_ssize_t row
    with nogil:
        for row in range(out.shape[0]):
            out[row] = compute_key(first_codes[row], last_codes[row], is_pair)
    return keys


@final
cdef class KeyIndex:
    """A hash table from each key to its index in `keys`.

    Parameters
    ----------
    keys : ndarray of int64, shape (n_keys,)
        Distinct keys. The array is not copied.
    """

    cdef const int64_t[::1] keys
    cdef int32_t[::1] slots  # open addressing with a load factor of at most 1/4; n_keys marks an empty slot
    cdef uint64_t mask, salt
    cdef const int32_t[::1] direct_indices  # by key, for the keys from 0 to `mask`

    def __init__(self, const int64_t[::1] keys):
        cdef int32_t index, n_keys = keys.shape[0]
        self.keys = keys
        self.mask = (<uint64_t>1 << (4 * len(keys)).bit_length()) - 1
        # The salt is unpredictable, so that a crafted model file cannot force hash collisions.
        self.salt = hash(str(id(self))) & 0xFFFFFFFFFFFFFFFF
        self.slots = np.full(self.mask + 1, n_keys, np.int32)
        cdef int32_t[::1] direct_indices = np.full(self.mask + 1, n_keys, np.int32)
        for index in range(n_keys):
            if <uint64_t>keys[index] <= self.mask:
                direct_indices[keys[index]] = index
            else:
                self.slots[self.find_slot(keys[index])] = index
        self.direct_indices = direct_indices

    cdef inline int32_t find_index(self, int64_t key) noexcept nogil:
        """Return the index of `key`, or n_keys. A small key, such as a category code, needs no hashing."""
        return self.direct_indices[key] if <uint64_t>key <= self.mask else self.slots[self.find_slot(key)]

    cdef inline uint64_t find_slot(self, int64_t key) noexcept nogil:
        """Return the slot that contains `key`, or the empty slot where it would be inserted."""
        cdef uint64_t slot = splitmix64(self.salt, key) & self.mask
        while self.slots[slot] != self.keys.shape[0] and self.keys[self.slots[slot]] != key:
            slot = (slot + 1) & self.mask
        return slot

    def find_indices(self, const int64_t[:] keys):
        """Return the index of each key.

        Parameters
        ----------
        keys : ndarray of int64, shape (n_rows,)
            The keys to look up.

        Returns
        -------
        ndarray of int32, shape (n_rows,)
            The index among the constructor's keys, or n_keys for an absent key.
        """
        indices = np.empty(keys.shape[0], np.int32)
        cdef int32_t[::1] out = indices
        cdef Py_ssize_t row
        with nogil:
            for row in range(out.shape[0]):
                out[row] = self.find_index(keys[row])
        return indices


@final
cdef class CompiledDerivation:
    """The kernel of arithmetic and of lookup tables. `values` has shape (len(keys) + 1, n_features)."""

    cdef int operation
    cdef int second_operation  # of arithmetic on three sources: applied to the first result and the third
    cdef Py_ssize_t sources[MAX_SOURCES]
    cdef Py_ssize_t n_sources, n_features
    cdef bint is_lookup
    cdef KeyIndex key_index
    cdef const float[:, ::1] values
    cdef const double[:, ::1] coefficients

    def __init__(self, operation, sources, keys, values, coefficients, second_operation=None):
        if len(sources) > MAX_SOURCES:
            raise ValueError(f"A derived feature reads at most {MAX_SOURCES} columns; got {len(sources)}.")
        self.operation = OPERATIONS.index(operation)
        self.second_operation = OPERATIONS.index(second_operation or operation)
        self.n_sources = len(sources)
        for index, source in enumerate(sources):
            self.sources[index] = source
        self.n_features = 1
        self.is_lookup = self.operation in (LOOKUP, PROJECTION_LOOKUP, HASH_LOOKUP)
        if self.is_lookup:
            self.key_index = KeyIndex(np.require(keys, np.int64, ["C", "A"]))
            self.values = np.require(values, np.float32, ["C", "A"])
            self.n_features = self.values.shape[1]
        if self.operation in (PROJECTION_LOOKUP, HASH_LOOKUP, PROJECTION):
            self.coefficients = np.require(coefficients, np.float64, ["C", "A"])

    cdef inline int64_t hash_inputs(self, const double* inputs) noexcept nogil:
        cdef Py_ssize_t index
        cdef uint64_t term, key = 0
        for index in range(self.n_sources):
            term = compute_hash_term(inputs[index], self.coefficients[0, index], self.coefficients[1, index])
            key = HASH_MULTIPLIER * (key + HASH_MULTIPLIER * term)
        return <int64_t>key

    cdef inline int64_t compute_row_key(self, const double* inputs) noexcept nogil:
        """Return the key of the sources' values, or 0 if their projection is too large for an integer."""
        if self.operation == LOOKUP:
            return compute_key(inputs[0], inputs[self.n_sources - 1], self.n_sources == 2)
        if self.operation == HASH_LOOKUP:
            return self.hash_inputs(inputs)
        cdef double total = self.project_inputs(inputs)
        return <int64_t>floor(total) if fabs(total) < 2.0 ** 62 else 0

    cdef inline double project_inputs(self, const double* inputs) noexcept nogil:
        cdef Py_ssize_t index
        cdef double total = 0
        for index in range(self.n_sources):
            if inputs[index] == inputs[index]:
                total += inputs[index] * self.coefficients[0, index]
            else:
                total += self.coefficients[1, index]
        return total

    cdef inline const float* look_up_values(self, const double* inputs) noexcept nogil:
        return &self.values[self.key_index.find_index(self.compute_row_key(inputs)), 0]

    def compute_keys(self, const double[:, :] source_values):
        """Return the int64 key of each row of `source_values`, of shape (n_rows, n_sources)."""
        keys = np.empty(source_values.shape[0], np.int64)
        cdef int64_t[::1] out = keys
        cdef double inputs[MAX_SOURCES]
        cdef Py_ssize_t row, index
        with nogil:
            for row in range(out.shape[0]):
                for index in range(self.n_sources):
                    inputs[index] = source_values[row, index]
                out[row] = self.compute_row_key(inputs)
        return keys

    cdef inline double compute_value(self, const double* inputs) noexcept nogil:
        """Return the one feature of an operation that is not a lookup."""
        if self.operation == PROJECTION:
            return self.project_inputs(inputs)
        cdef double value = apply_operator(self.operation, inputs[0], inputs[1])
        return apply_operator(self.second_operation, value, inputs[2]) if self.n_sources == 3 else value

    cdef int append_features(self, list row, list out) except -1:
        cdef Py_ssize_t feature, index, column
        cdef double inputs[MAX_SOURCES]
        for index in range(self.n_sources):
            column = self.sources[index]
            if column >= len(row):
                raise ValueError(f"A derived feature reads column {column}; the row has {len(row)} values.")
            inputs[index] = row[column]
        if not self.is_lookup:
            out.append(self.compute_value(inputs))
            return 0
        cdef const float* values = self.look_up_values(inputs)
        for feature in range(self.n_features):
            out.append(values[feature])
        return 0

    def transform_row(self, list row):
        """Return the features of `row`, which has the value of every column of the schema."""
        cdef list features = []
        self.append_features(row, features)
        return features

    def transform_block(self, source_values, out):
        """Write to `out`, (n_rows, n_features), the features of `source_values`, (n_rows, n_sources)."""
        sources = [self.sources[index] for index in range(self.n_sources)]
        column_indices = np.zeros(max(sources) + 1, np.intp)
        column_indices[sources] = np.arange(self.n_sources)
        derive_block([self], source_values, column_indices, out)


cdef void apply_compiled(
    CompiledDerivation kernel,
    const source_t[:, :] block,
    const Py_ssize_t[::1] column_indices,
    floating[:, :] out,
    Py_ssize_t start,
) noexcept nogil:
    cdef Py_ssize_t row, feature, index
    cdef Py_ssize_t columns[MAX_SOURCES]
    cdef double inputs[MAX_SOURCES]
    cdef const float* values
    for index in range(kernel.n_sources):
        columns[index] = column_indices[kernel.sources[index]]
    if kernel.is_lookup:
        for row in range(out.shape[0]):
            for index in range(kernel.n_sources):
                inputs[index] = block[row, columns[index]]
            values = kernel.look_up_values(inputs)
            for feature in range(kernel.n_features):
                out[row, start + feature] = values[feature]
    elif kernel.operation != PROJECTION and kernel.n_sources == 2:
        for row in range(out.shape[0]):
            out[row, start] = <floating>apply_operator(
                kernel.operation, block[row, columns[0]], block[row, columns[1]]
            )
    else:
        for row in range(out.shape[0]):
            for index in range(kernel.n_sources):
                inputs[index] = block[row, columns[index]]
            out[row, start] = <floating>kernel.compute_value(inputs)


def derive_block(
    list kernels, const source_t[:, :] block, const Py_ssize_t[::1] column_indices, floating[:, :] out
):
    """Write the features of consecutive `kernels` to `out`, of shape (n_rows, n_features).

    Column c of the schema is `block[:, column_indices[c]]`.
    """
    cdef CompiledDerivation kernel
    cdef Py_ssize_t start = 0
    for kernel in kernels:
        with nogil:
            apply_compiled(kernel, block, column_indices, out, start)
        start += kernel.n_features


def derive_row(list kernels, list row):
    """Return a new list with the values of `row`, followed by the features of each TransformKernel."""
    cdef list extended_row = row[:]
    for kernel in kernels:
        if type(kernel) is CompiledDerivation:
            (<CompiledDerivation>kernel).append_features(row, extended_row)
        else:
            extended_row.extend(kernel.transform_row(row))
    return extended_row
