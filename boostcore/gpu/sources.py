"""The CUDA sources and their compiler options. This module does not require CuPy."""

import re
from importlib.resources import files

# Without fused multiply-add, results are bitwise identical to the CPU's.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")

INCLUDE_PATTERN = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def read_source(file_name: str) -> str:
    """Return common.cuh followed by the .cu file `file_name`, with each quoted #include expanded once."""
    included_paths = set()

    def expand_file(path: str) -> str:
        if path in included_paths:
            return ""
        included_paths.add(path)
        source = (files("boostcore.gpu") / path).read_text().replace("#pragma once\n", "")
        return INCLUDE_PATTERN.sub(lambda match: expand_file(match[1]), source)

    return expand_file("common.cuh") + expand_file(file_name)
