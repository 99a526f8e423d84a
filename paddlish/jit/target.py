"""The target CPU that kernels are compiled for. Numba's environment variables can override it."""

import os

import llvmlite.binding as llvm

CPU_NAME: str = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
CPU_FEATURES: str = os.environ.get(
    "NUMBA_CPU_FEATURES", "" if CPU_NAME == "generic" else llvm.get_host_cpu_features().flatten()
)
TRIPLE: str = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")
CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


def lanes_of(features: str) -> int:
    """The vector width. Where registers hold only four float32, a vector takes two of them."""
    return 16 if "+avx512f" in features else 8


HAS_FAST_MASKS = "+avx512f" in CPU_FEATURES
HAS_BFLOAT16 = HAS_FAST_MASKS and "+avx512bf16" in CPU_FEATURES
HAS_VNNI = ("+avx512vnni" if HAS_FAST_MASKS else "+avxvnni") in CPU_FEATURES.split(",")
LANES = lanes_of(CPU_FEATURES)
"""The float32 numbers that one step of a vector loop covers."""


def target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=CPU_NAME, features=CPU_FEATURES, opt=3, codemodel="jitdefault", jit=True
    )
