"""Only Cython code calls this module."""

BUDGET_BYTES: int
