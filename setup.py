"""Compile every Cython module against the stable ABI of Python 3.11.

BOOSTCORE_BOUNDS_CHECKS=1 checks the bounds of every memoryview access. BOOSTCORE_FLAGS goes to the compiler
and the linker after the flags below, as in "-O1 -g -fsanitize=thread", and keeps the symbols.
"""

import os
import shlex
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECK_BOUNDS = os.environ.get("BOOSTCORE_BOUNDS_CHECKS") == "1"
EXTRA_FLAGS = shlex.split(os.environ.get("BOOSTCORE_FLAGS", ""))

# Cython's memoryview support, compiled once instead of into every module.
SHARED_MODULE = "boostcore.runtime._cython"

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECK_BOUNDS,
    "initializedcheck": CHECK_BOUNDS,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}

# The headers of Python 3.12 and later do not count references to None, even for an older stable ABI. A wheel
# therefore supports the Python that built it and later ones; release wheels are built with the oldest.
WHEEL_TAG = f"cp{sys.version_info.major}{sys.version_info.minor}"

if sys.platform == "win32":
    COMPILE_FLAGS = ["/O2", "/fp:precise", "/std:c11", "/experimental:c11atomics"]
    STRIP_FLAGS = []
else:
    COMPILE_FLAGS = [
        *("-O3", "-g0", "-fno-wrapv", "-fno-strict-aliasing"),
        "-ffp-contract=off",  # fused multiply-adds would round differently at each SIMD level
        # These change no result. They let loops that hold a comparison or a square root be vectorized.
        *("-fno-trapping-math", "-fno-math-errno"),
    ]
    STRIP_FLAGS = ["-Wl,-x" if sys.platform == "darwin" else "-s"]


class BuildCython(build_ext):
    """Translates to C only when something is compiled, so that metadata and the sdist cost nothing."""

    def run(self) -> None:
        translated = cythonize(
            self.extensions,
            build_dir="build/checked" if CHECK_BOUNDS else "build/cython",
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SHARED_MODULE,
            nthreads=self.parallel,
        )
        by_name = {module.name: module for module in translated}
        for module in self.extensions:
            module.sources, module.depends = by_name[module.name].sources, by_name[module.name].depends
        super().run()


def create_extension(name: str, sources: list[Path]) -> Extension:
    return Extension(
        name,
        [source.as_posix() for source in sources],
        include_dirs=["boostcore/runtime", *(source.parent.as_posix() for source in sources)],
        extra_compile_args=COMPILE_FLAGS + EXTRA_FLAGS,
        extra_link_args=EXTRA_FLAGS or STRIP_FLAGS,
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


if __name__ == "__main__":
    sources = sorted(Path("boostcore").rglob("*.pyx"))
    setup(
        ext_modules=[
            create_extension(SHARED_MODULE, []),
            *(create_extension(".".join(source.with_suffix("").parts), [source]) for source in sources),
        ],
        cmdclass={"build_ext": BuildCython},
        options={"bdist_wheel": {"py_limited_api": WHEEL_TAG}, "build_ext": {"parallel": os.cpu_count()}},
    )
