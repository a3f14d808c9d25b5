"""Resolve the `device` parameter to a Backend."""

from functools import cache

from boostcore.tree.backend import CPU_BACKEND, Backend


@cache
def get_backend(name: str) -> Backend:
    """Return the backend of the device `name`, "cpu" or "cuda". Only "cuda" imports CuPy."""
    if name == "cpu":
        return CPU_BACKEND
    from boostcore.gpu.backend import create_cuda_backend

    return create_cuda_backend()
