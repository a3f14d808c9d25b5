"""The CuPy import, kernel compilation and launch, and device checks."""

from functools import cache
from typing import Any

from boostcore.gpu.sources import COMPILE_OPTIONS, read_source
from boostcore.runtime.optional_imports import import_optional

cupy = import_optional("cupy", "gpu")

GpuArray = Any  # a cupy.ndarray; C-contiguous unless its strides are passed with it

THREADS_PER_BLOCK = 512  # must match common.cuh
MAX_BLOCKS_PER_MULTIPROCESSOR = 8  # in a FOR_EACH launch


def check_gpu_available() -> None:
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(f'device="cuda" needs an NVIDIA GPU, but CUDA detected none: {error}') from error


def check_device_memory(n_bytes: int, description: str) -> None:
    """Raise MemoryError unless `n_bytes` are free. `description` names the operation in the message.

    Checking in advance reports the total requirement, which a failed allocation would not.
    """
    memory_pool = cupy.get_default_memory_pool()
    free_bytes = cupy.cuda.runtime.memGetInfo()[0] + memory_pool.free_bytes()
    if memory_pool.get_limit():
        free_bytes = min(free_bytes, memory_pool.get_limit() - memory_pool.used_bytes())
    if n_bytes > free_bytes:
        raise MemoryError(
            f"{description} needs {n_bytes / 1e6:,.0f} MB of GPU memory, but only "
            f'{free_bytes / 1e6:,.0f} MB are free. Use fewer rows or columns, or device="cpu".'
        )


@cache
def get_multiprocessor_count() -> int:
    return int(cupy.cuda.Device().attributes["MultiProcessorCount"])


@cache
def _load_module(file_name: str) -> Any:
    return cupy.RawModule(code=read_source(file_name), options=COMPILE_OPTIONS)


class Kernel:
    """A CUDA kernel, compiled on first use.

    A Python int is passed to it as int64, a float as double, and None as a null pointer.

    Parameters
    ----------
    file_name : str
        A .cu file of this package.
    name : str
        The name of the kernel in that file.
    shared_memory_bytes : int
        Dynamic shared memory per block.
    """

    def __init__(self, file_name: str, name: str, shared_memory_bytes: int = 0) -> None:
        self.file_name = file_name
        self.name = name
        self.shared_memory_bytes = shared_memory_bytes
        self._functions_by_device: dict[int, Any] = {}

    def launch(self, grid: tuple[int, ...], *arguments: Any) -> None:
        """Launch the kernel on the current device, with THREADS_PER_BLOCK threads per block of `grid`."""
        device_id = cupy.cuda.runtime.getDevice()
        if device_id not in self._functions_by_device:
            function = _load_module(self.file_name).get_function(self.name)
            function.max_dynamic_shared_size_bytes = self.shared_memory_bytes
            self._functions_by_device[device_id] = function
        function = self._functions_by_device[device_id]
        function(grid, (THREADS_PER_BLOCK,), arguments, shared_mem=self.shared_memory_bytes)

    def launch_for_each(self, n_items: int, *arguments: Any, grid_yz: tuple[int, ...] = ()) -> None:
        """Launch a kernel whose first parameter, `n_items`, is the length of its FOR_EACH loop.

        The grid's x dimension is derived from `n_items`; `grid_yz` gives any further dimensions.
        """
        max_blocks = MAX_BLOCKS_PER_MULTIPROCESSOR * get_multiprocessor_count()
        n_blocks = min(n_items // THREADS_PER_BLOCK + 1, max_blocks)
        self.launch((n_blocks, *grid_yz), n_items, *arguments)
