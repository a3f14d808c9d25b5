"""Fail unless the installed kernels contain the SIMD instructions that their performance depends on.

A compiler can silently fail to vectorize a loop, which no test detects. Requires objdump and x86-64.
"""

import importlib.util
import platform
import re
import subprocess
import sys

AVX2, AVX512 = "ymm", "zmm"

# (module, regular expression for a characteristic instruction, register types that it must occur with)
KERNELS = [
    ("data.binning.bin_search", "vcmp\\w*p[sd]", [AVX2]),
    ("data.binning.tile_reader", "vunpcklps", [AVX2]),
    ("explain.interventional", "vmulpd", [AVX2, AVX512]),
    ("explain.path_dependent", "vmulpd", [AVX2, AVX512]),
    ("inference.bitmaps", "vpand", [AVX2]),
    ("inference.quantized_columns", "vcmp\\w*p[sd]", [AVX2]),
    ("inference.bitvector_kernel", "vpand", [AVX2]),
    ("metrics.rank_kernels", "vcmp\\w*pd", [AVX2, AVX512]),
    ("model.link_kernels", "vdivpd", [AVX2, AVX512]),
    ("objectives.pairwise_kernel", "vdivp[sd]", [AVX2, AVX512]),
    ("objectives.pointwise_kernel", "vdivp[sd]", [AVX2, AVX512]),
    ("tree.sampling_kernels", "vsqrtp[sd]", [AVX2, AVX512]),
    ("tree.small_node_split_finder", "vpminub", [AVX2]),
    ("tree.gradient_quantizer", "vmulp[sd]", [AVX2, AVX512]),
    ("tree.gradient_quantizer", "vpmaxud", [AVX2, AVX512]),
    ("tree.histogram", "vp(add|sub)q", [AVX2]),
    ("tree.leaf_assignment", "vpcmpgtb", [AVX2]),
    ("tree.split_scan", "vdivp[sd]", [AVX2]),
    ("tree.partition_kernels", "vpshufb", ["xmm"]),
]


def disassemble_module(module: str) -> str:
    path = importlib.util.find_spec(f"boostcore.{module}").origin
    return subprocess.check_output(["objdump", "--disassemble", "--no-show-raw-insn", path], text=True)


def main() -> None:
    if platform.machine() != "x86_64":
        print("Skipped: only x86-64 has SIMD levels to check.")
        return
    errors = []
    for module, instruction, registers in KERNELS:
        assembly = disassemble_module(module)
        for register in registers:
            count = len(re.findall(rf"\t{instruction} .*%{register}", assembly))
            print(f"{module:30} {instruction:14} {register} {count:5}")
            if not count:
                errors.append(f"{module} has no {instruction} on {register} registers.")
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
