"""Only Cython code calls this module."""
