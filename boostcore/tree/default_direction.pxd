# The side of a split for missing values and categories that no training row of the node has.
#
# A numeric split sends missing values to the child with the larger hessian sum. At categorical splits that
# rule would select the same categories in every round, so an unseen label would be scored as one of them.
# Instead each child is selected in a fraction of the rounds equal to its share of the hessian sum, so that
# the trees add up to the weighted average over the training categories. A Kronecker sequence selects the
# rounds: unlike with random draws, the errors of consecutive rounds cancel. Derived features follow the same
# rule, because the target statistic of an unseen label can be a missing value.

from libc.math cimport floor, sqrt

from boostcore.tree.gain cimport sum_hessians
from boostcore.tree.mutable_tree cimport MutableTree, get_left_stats, get_node_stats
from boostcore.tree.split_finder cimport SplitResult, is_nonempty

cdef enum:
    N_SEQUENCES = 8


cdef inline double get_sequence_value(int round_index, int sequence_index) noexcept nogil:
    """Return a value in [0, 1) that is equidistributed over the rounds, and 0.5 in round 0."""
    cdef double[N_SEQUENCES] primes = [2, 3, 7, 13, 5, 11, 19, 29]  # square roots are rationally independent
    cdef double value = 0.5 + round_index * sqrt(primes[sequence_index % N_SEQUENCES])
    return value - floor(value)


cdef inline int count_ancestor_splits(MutableTree tree, int node, int feature) noexcept nogil:
    """Return the number of ancestors of `node` that split on `feature`."""
    cdef int split_count = 0
    while node > 0:
        node = tree.states[node].parent
        split_count += tree.nodes[node].split.feature == feature
    return split_count


cdef inline bint is_reachable_if_missing(MutableTree tree, int node, int feature) noexcept nogil:
    """Return whether a row with a missing value of `feature` can reach `node`."""
    cdef int parent
    while node > 0:
        parent = tree.states[node].parent
        if tree.nodes[parent].split.feature == feature:
            if (node == tree.nodes[parent].left) != (tree.nodes[parent].split.missing_left != 0):
                return False
        node = parent
    return True


cdef inline bint is_default_left(
    MutableTree tree, int first_node, int n_nodes, int round_index, int first_derived_feature
) noexcept nogil:
    """Return the default side of the evaluated split that `n_nodes` consecutive nodes of one level share."""
    cdef int node, feature = tree.nodes[first_node].split.feature
    cdef bint is_averaged = tree.nodes[first_node].split.is_categorical or feature >= first_derived_feature
    cdef double left_hessian = 0, total_hessian = 0, min_left_share = 0.5
    for node in range(first_node, first_node + n_nodes):
        if n_nodes == 1 or not is_averaged or is_reachable_if_missing(tree, node, feature):
            left_hessian += sum_hessians(&tree.params, get_left_stats(tree, node))
            total_hessian += sum_hessians(&tree.params, get_node_stats(tree, node))
    if is_averaged:
        min_left_share = get_sequence_value(round_index, count_ancestor_splits(tree, first_node, feature))
    return left_hessian >= min_left_share * total_hessian


cdef inline void set_default_direction(SplitResult* result, int n_bins, bint default_left) noexcept nogil:
    """Send the missing values and the categories whose bins are empty to the default side."""
    cdef int bin
    if not is_nonempty(result, 0):
        result.split.missing_left = default_left
    if result.split.is_categorical and default_left:
        for bin in range(1, n_bins):
            if not is_nonempty(result, bin):
                result.split.categories[(bin - 1) >> 5] |= 1U << ((bin - 1) & 31)
