#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Compile without -ffast-math and -ffinite-math-only: NaN denotes a missing value."
#endif

/* The children of a node are at `left` and `left + 1`. A numeric split reads features[feature]. A categorical
 * split reads features[~feature], and `value` is the index of its bitset. A leaf reads a NaN and is its own
 * right child; its `value` is the leaf value, or the index of its vector of leaf values. */
typedef struct { double value; int32_t feature, left; } Node;
typedef struct { const char *text; int32_t code; } Label;

/* The volatile prevents a fused multiply-add, which would round differently than boostcore does. */
static inline double multiply(double lhs, double rhs) {
    volatile double product = lhs * rhs;
    return product;
}

/* Return the number of the increasing `keys` that are at most `value`. */
static inline int32_t search_sorted(const double *keys, int32_t n_keys, double value) {
    int32_t start = 0;
    while (n_keys > 1) {
        const int32_t half = n_keys / 2;
        start += keys[start + half] <= value ? half : 0;
        n_keys -= half;
    }
    return start + (keys[start] <= value);
}

/* Return the index of `value` in the increasing `keys`, or `n_keys`. */
static inline int32_t find_key(const double *keys, int32_t n_keys, double value) {
    const int32_t count = search_sorted(keys, n_keys, value);
    return count && keys[count - 1] == value ? count - 1 : n_keys;
}

static inline int compare_label(const void *text, const void *label) {
    return strcmp((const char *)text, ((const Label *)label)->text);
}

/* Return the code of `text`, or NaN if it is NULL or unseen. */
static inline double find_label(const Label *labels, size_t n_labels, const char *text) {
    const void *label = text ? bsearch(text, labels, n_labels, sizeof *labels, compare_label) : NULL;
    return label ? (double)((const Label *)label)->code : (double)NAN;
}

/* Parse the label of a column of numbers or booleans. Set `*status` to 1 if it is neither. */
static inline double parse_label(const char *text, int *status) {
    char *end;
    if (!text) return NAN;
    if (!strcmp(text, "true") || !strcmp(text, "True")) return 1;
    if (!strcmp(text, "false") || !strcmp(text, "False")) return 0;
    const double value = strtod(text, &end);
    if (*end) *status = 1;
    return end == text ? (double)NAN : value;
}

/* A bitset is its size in bits, whether missing values go left, and then its words. */
static inline int is_in_bitset(const uint32_t *bitset, double code) {
    if (!(code > -1 && code < bitset[0])) return isnan(code) && bitset[1];
    const uint32_t bit = (uint32_t)code;
    return bitset[2 + bit / 32] >> bit % 32 & 1;
}

/* Advance `indices` from the roots to the leaves. The trees are interleaved, so that their loads overlap. */
static inline void find_leaves(
    const Node *nodes, const uint32_t *bitsets, const double *features, int32_t *indices
) {
    int32_t changed_bits;
    do {
        changed_bits = 0;
        for (int lane = 0; lane < BOOSTCORE_N_LANES; lane++) {
            const Node *node = nodes + indices[lane];
            const int goes_left = bitsets && node->feature < 0
                ? is_in_bitset(bitsets + (size_t)node->value, features[~node->feature])
                : features[node->feature] <= node->value;
            const int32_t child = node->left + !goes_left;
            changed_bits |= child ^ indices[lane];
            indices[lane] = child;
        }
    } while (changed_bits);
}
