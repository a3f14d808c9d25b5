"""Tokenization, hashing, statistics and TF-IDF weights of texts, and the product of sparse and dense rows.

The n-grams and their hashes are part of the model file format: a stored model has only the hashes.
"""

import numpy as np

from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from boostcore.runtime.random cimport splitmix64

cdef enum:
    SPACE = 32
    MAX_PREFIX_LENGTH = 256  # character n-grams come from this many characters; a long text has enough words
    TILE_WIDTH = 8
    MAX_NUMBER_DIGITS = 9  # before the decimal mark; a longer run of digits is an identifier

cdef enum:  # the lowest bit of a key
    CHARACTER_NGRAM, WORD_NGRAM

cdef enum CharacterClass:
    SEPARATOR, LETTER, SINGLE_CHARACTER_WORD

cdef uint64_t FNV_PRIME = 0x100000001B3


cdef struct RowCounter:
    # Appends each distinct key of one row to `keys`, and counts its occurrences.
    int64_t* keys
    float* counts
    int32_t* slots  # open addressing; the index in `keys` plus 1, or 0 for an empty slot
    uint64_t mask
    int32_t n_keys


cdef inline CharacterClass classify_character(uint32_t code) noexcept nogil:
    """Classify by fixed ranges of code points, so that the result does not depend on the Unicode version."""
    if code < 0x80:
        return LETTER if 97 <= (code | 32) <= 122 or 48 <= code <= 57 else SEPARATOR
    if code < 0xC0 or 0x2000 <= code < 0x2070 or 0x3000 <= code < 0x3005 or 0x3008 <= code < 0x3020:
        return SEPARATOR
    if code in (0x60C, 0x61B, 0x61F, 0x6D4, 0x964, 0x965, 0xF0B, 0x1361, 0x1362):  # punctuation marks
        return SEPARATOR
    # Scripts without spaces between words (Thai, Lao, Myanmar, Khmer, Chinese, Japanese), symbols and emoji.
    if 0xE00 <= code < 0xF00 or 0x1000 <= code < 0x10A0 or 0x1780 <= code < 0x1800:
        return SINGLE_CHARACTER_WORD
    if 0x20A0 <= code < 0x2C00 or 0x2E80 <= code < 0xA000 or 0xF900 <= code < 0xFB00 or code >= 0x1F000:
        return SINGLE_CHARACTER_WORD
    return LETTER


cdef inline void add_ngram(RowCounter* counter, uint64_t hash_value, uint64_t kind) noexcept nogil:
    cdef int64_t key = (splitmix64(hash_value, 0) >> 33) << 1 | kind
    cdef uint64_t slot = (key >> 1) & counter.mask
    while counter.slots[slot]:
        if counter.keys[counter.slots[slot] - 1] == key:
            counter.counts[counter.slots[slot] - 1] += 1
            return
        slot = (slot + 1) & counter.mask
    counter.keys[counter.n_keys] = key
    counter.counts[counter.n_keys] = 1
    counter.n_keys += 1
    counter.slots[slot] = counter.n_keys


cdef void add_word_ngrams(RowCounter* counter, const uint32_t* text, int64_t length) noexcept nogil:
    """Add each word, and each pair of consecutive words."""
    cdef int64_t index = 0
    cdef uint64_t word, previous_word = 0
    cdef CharacterClass character_class
    while index < length:
        character_class = classify_character(text[index])
        word = text[index]
        index += 1
        if character_class == SEPARATOR:
            continue
        while character_class == LETTER and index < length and classify_character(text[index]) == LETTER:
            word = word * FNV_PRIME + text[index]
            index += 1
        add_ngram(counter, word, WORD_NGRAM)
        if previous_word:
            add_ngram(counter, splitmix64(previous_word, 0) + word, WORD_NGRAM)
        previous_word = word


cdef void add_character_ngrams(RowCounter* counter, const uint32_t* text, int64_t length) noexcept nogil:
    """Add the 3-grams and 4-grams of the text between two spaces, with each run of white space as one."""
    cdef int64_t index
    cdef uint64_t code, unigram = SPACE, bigram = 0, trigram = 0  # the hashes of the latest characters
    for index in range(length + 1):
        code = text[index] if index < length and text[index] > SPACE else SPACE
        if code == SPACE and unigram == SPACE:
            continue
        if trigram:
            add_ngram(counter, trigram * FNV_PRIME + code, CHARACTER_NGRAM)
        if bigram:
            trigram = bigram * FNV_PRIME + code
            add_ngram(counter, trigram, CHARACTER_NGRAM)
        bigram = unigram * FNV_PRIME + code
        unigram = code


cdef inline int64_t get_max_ngram_count(int64_t length) noexcept nogil:
    return 2 * length + 2 * min(length, <int64_t>MAX_PREFIX_LENGTH)


cdef inline uint64_t get_slot_count(int64_t length) noexcept nogil:
    cdef uint64_t n_slots = 16
    while n_slots <= <uint64_t>(2 * get_max_ngram_count(length)):
        n_slots *= 2
    return n_slots


def count_ngrams(const uint32_t[::1] code_points, const int64_t[::1] text_offsets):
    """Count the word 1-grams and 2-grams and the character 3-grams and 4-grams of each text.

    Parameters
    ----------
    code_points : ndarray of uint32, shape (n_characters,)
        The concatenated texts.
    text_offsets : ndarray of int64, shape (n_rows + 1,)
        The start of each text in `code_points`, and the end of the last.

    Returns
    -------
    offsets : ndarray of int64, shape (n_rows + 1,)
        The start of each row in `keys` and `counts`.
    keys : ndarray of int64, shape (n_entries,)
        The distinct 32-bit hashes of each row, by first occurrence. Those of word n-grams are odd.
    counts : ndarray of float32, shape (n_entries,)
    """
    cdef Py_ssize_t row, n_rows = text_offsets.shape[0] - 1
    cdef int64_t length, max_length = 0, max_entries = 1
    for row in range(n_rows):
        length = text_offsets[row + 1] - text_offsets[row]
        max_length = max(max_length, length)
        max_entries += get_max_ngram_count(length)
    offsets = np.zeros(n_rows + 1, np.int64)
    keys = np.empty(max_entries, np.int64)
    counts = np.empty(max_entries, np.float32)
    cdef int64_t[::1] offset_view = offsets, key_view = keys
    cdef float[::1] count_view = counts
    cdef int32_t[::1] slots = np.empty(get_slot_count(max_length), np.int32)
    cdef RowCounter counter
    cdef uint64_t n_slots
    cdef const uint32_t* text
    cdef int64_t start = 0
    with nogil:
        for row in range(n_rows):
            length = text_offsets[row + 1] - text_offsets[row]
            if length:
                n_slots = get_slot_count(length)
                counter = RowCounter(&key_view[start], &count_view[start], &slots[0], n_slots - 1, 0)
                memset(counter.slots, 0, n_slots * sizeof(int32_t))
                text = &code_points[text_offsets[row]]
                add_word_ngrams(&counter, text, length)
                add_character_ngrams(&counter, text, min(length, <int64_t>MAX_PREFIX_LENGTH))
                start += counter.n_keys
            offset_view[row + 1] = start
    return offsets, keys[:start], counts[:start]


cdef inline int64_t count_digits(const uint32_t* text, int64_t start, int64_t stop) noexcept nogil:
    """Return the length of the run of ASCII digits that begins at `start`."""
    cdef int64_t index = start
    while index < stop and c"0" <= text[index] <= c"9":
        index += 1
    return index - start


cdef double parse_number(const uint32_t* text, int64_t* position, int64_t stop) noexcept nogil:
    """Parse the unsigned number at the digit `position`, and advance past it. Return NaN for an identifier.

    A comma between a nonzero value and exactly three digits separates thousands. Any other comma or point
    before a digit is the decimal mark.
    """
    cdef double value = 0, divisor = 1
    cdef int64_t index, n_integer_digits = 0, n_digits = count_digits(text, position[0], stop)
    cdef bint is_fraction = False
    while True:
        for index in range(position[0], position[0] + min(n_digits, <int64_t>MAX_NUMBER_DIGITS)):
            value = 10 * value + (text[index] - c"0")
            divisor *= 10 if is_fraction else 1
        position[0] += n_digits
        n_integer_digits += 0 if is_fraction else n_digits
        n_digits = count_digits(text, position[0] + 1, stop)
        if is_fraction or not n_digits or text[position[0]] not in (c".", c","):
            return value / divisor if n_integer_digits <= MAX_NUMBER_DIGITS else NAN
        is_fraction = text[position[0]] == c"." or n_digits != 3 or value == 0
        position[0] += 1


def compute_text_statistics(const uint32_t[::1] code_points, const int64_t[::1] text_offsets):
    """Return the length, the first number and the largest number of each text: float32, (n_rows, 3).

    The parameters are those of `count_ngrams`. All three are NaN for an empty text.
    """
    statistics = np.empty((text_offsets.shape[0] - 1, 3), np.float32)
    cdef float[:, ::1] out = statistics
    cdef Py_ssize_t row
    cdef int64_t position, stop
    cdef double number, first_number, max_number
    with nogil:
        for row in range(out.shape[0]):
            position, stop = text_offsets[row], text_offsets[row + 1]
            out[row, 0] = stop - position if stop > position else NAN
            first_number = max_number = NAN
            while position < stop:
                if not c"0" <= code_points[position] <= c"9":
                    position += 1
                    continue
                number = parse_number(&code_points[0], &position, stop)
                if first_number != first_number:
                    first_number = max_number = number
                elif number > max_number:
                    max_number = number
            out[row, 1], out[row, 2] = first_number, max_number
    return statistics


def apply_tf_idf(
    int64_t[::1] offsets,
    const int64_t[::1] keys,
    int32_t[::1] indices,
    float[::1] values,
    const float[::1] idf,
):
    """Convert counts to `sqrt(count) * idf` in place, with unit norm for the words and for the characters.

    `offsets`, `keys` and `values` are the results of `count_ngrams`, and `indices` are those of the keys in
    `idf`. An entry whose index is len(idf) is removed, and `offsets` is updated.
    """
    cdef Py_ssize_t row
    cdef int64_t entry, start = 0, stop, run_start, n_retained = 0
    cdef int64_t kind
    cdef float value, scale
    cdef double sum_of_squares
    with nogil:
        for row in range(offsets.shape[0] - 1):
            stop = offsets[row + 1]
            while start < stop:  # the entries of one kind are consecutive
                kind = keys[start] & 1
                run_start = n_retained
                sum_of_squares = 0
                while start < stop and keys[start] & 1 == kind:
                    if indices[start] < idf.shape[0]:
                        value = <float>sqrt(values[start]) * idf[indices[start]]
                        sum_of_squares += value * value
                        indices[n_retained] = indices[start]
                        values[n_retained] = value
                        n_retained += 1
                    start += 1
                scale = <float>(1 / sqrt(sum_of_squares)) if sum_of_squares > 0 else 0
                for entry in range(run_start, n_retained):
                    values[entry] *= scale
            offsets[row + 1] = n_retained


cdef inline void multiply_tile(
    const int32_t* indices,
    const float* values,
    int64_t n_entries,
    const float* matrix,
    Py_ssize_t n_matrix_rows,
    Py_ssize_t stride,
    Py_ssize_t width,
    float* out,
) noexcept nogil:
    cdef float sums[TILE_WIDTH]
    cdef Py_ssize_t column
    cdef int64_t entry
    for column in range(width):
        sums[column] = 0
    for entry in range(n_entries):
        if indices[entry] < n_matrix_rows:
            for column in range(width):
                sums[column] += values[entry] * matrix[indices[entry] * stride + column]
    for column in range(width):
        out[column] = sums[column]


def multiply_rows(
    const int64_t[::1] offsets,
    const int32_t[::1] indices,
    const float[::1] values,
    const float[:, ::1] matrix,
    float[:, ::1] out,
):
    """Write the product of CSR rows and `matrix` to `out`, of shape (len(offsets) - 1, matrix.shape[1]).

    An entry whose index is beyond the rows of `matrix` is skipped. Each sum is in the order of the entries.
    """
    cdef Py_ssize_t row, column, n_matrix_rows = matrix.shape[0], n_columns = matrix.shape[1]
    cdef int64_t start, n_entries
    with nogil:
        for row in range(out.shape[0]):
            start = offsets[row]
            n_entries = offsets[row + 1] - start
            column = 0
            while column < n_columns:
                if n_entries == 0 or n_matrix_rows == 0:
                    out[row, column] = 0
                    column += 1
                elif column + TILE_WIDTH <= n_columns:  # a constant width keeps the sums in registers
                    multiply_tile(
                        &indices[start], &values[start], n_entries,
                        &matrix[0, column], n_matrix_rows, n_columns, TILE_WIDTH, &out[row, column],
                    )
                    column += TILE_WIDTH
                else:
                    multiply_tile(
                        &indices[start], &values[start], n_entries,
                        &matrix[0, column], n_matrix_rows, n_columns, n_columns - column, &out[row, column],
                    )
                    column = n_columns
