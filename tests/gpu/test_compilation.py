"""The CUDA sources compile with NVRTC, which needs no GPU, and define the kernels that Python launches."""

import ctypes
import importlib.metadata
import re
import sys
from importlib.resources import files

import pytest

from boostcore.gpu.sources import COMPILE_OPTIONS, read_source

PACKAGE_FILES = list(files("boostcore.gpu").iterdir())
CUDA_FILE_NAMES = sorted(path.name for path in PACKAGE_FILES if path.name.endswith(".cu"))
PYTHON_SOURCE = "".join(path.read_text() for path in PACKAGE_FILES if path.name.endswith(".py"))
REQUESTED_KERNELS = re.findall(r'\bKernel\(\s*"([\w.]+)",\s*"(\w+)"', PYTHON_SOURCE)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The test group has NVRTC only on Linux.")


@pytest.fixture(scope="module")
def nvrtc():
    paths = {path.name: path.locate() for path in importlib.metadata.files("nvidia-cuda-nvrtc")}
    (builtins_name,) = (name for name in paths if name.startswith("libnvrtc-builtins.so"))
    ctypes.CDLL(str(paths[builtins_name]))  # NVRTC loads it by name, and it is not on the search path
    return ctypes.CDLL(str(paths["libnvrtc.so.13"]))


def read_program_output(nvrtc, program, output_name):
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{output_name}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{output_name}")(program, buffer)
    return buffer.value.decode()


def compile_to_ptx(nvrtc, source):
    """Return (PTX, compiler log) for the oldest architecture that CUDA 13 supports."""
    options = [option.encode() for option in (*COMPILE_OPTIONS, "-arch=compute_75")]
    program = ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    outputs = read_program_output(nvrtc, program, "PTX"), read_program_output(nvrtc, program, "ProgramLog")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return outputs


def test_every_kernel_request_names_a_cuda_file():
    assert len(REQUESTED_KERNELS) == len(re.findall(r"\bKernel\(", PYTHON_SOURCE))
    assert sorted({file_name for file_name, _ in REQUESTED_KERNELS}) == CUDA_FILE_NAMES


@pytest.mark.parametrize("file_name", CUDA_FILE_NAMES)
def test_source_compiles_and_defines_exactly_the_requested_kernels(nvrtc, file_name):
    ptx, log = compile_to_ptx(nvrtc, read_source(file_name))
    assert ptx, log
    expected = {name for requested_file, name in REQUESTED_KERNELS if requested_file == file_name}
    assert set(re.findall(r"\.entry (\w+)", ptx)) == expected
