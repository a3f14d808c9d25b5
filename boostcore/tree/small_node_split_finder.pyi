"""Only Cython code calls this module."""

HISTOGRAM_BINS_PER_ROW: float
