cpdef enum LinkCode:
    IDENTITY = 0
    LOGISTIC = 1
    SOFTMAX = 2
    EXP = 3
    SORT = 4
    NORMAL = 5
    PROBABILITY = 6

cdef void apply_link(LinkCode link, double* scores, Py_ssize_t n_rows, Py_ssize_t n_outputs) noexcept nogil
