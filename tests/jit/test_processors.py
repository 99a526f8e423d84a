"""The microkernels, cross-compiled for other processors."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

AVX512 = "x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"
NEON = "aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"
ZEN_5, SAPPHIRE_RAPIDS = (
    ("x86_64-unknown-linux-gnu", cpu, "+avx512f,+avx512bf16", "bfloat16")
    for cpu in ("znver5", "sapphirerapids")
)
X86_SPILL = r"zmm.*\(%r[sb]p\)|\(%r[sb]p\).*zmm"


@pytest.mark.parametrize(
    ("target", "multiply_add", "fmas_per_tile", "spill"),
    [
        (AVX512, r"vfmadd\w+.*zmm", 12, X86_SPILL),
        (ZEN_5, r"vdpbf16ps.*zmm", 12, X86_SPILL),
        (SAPPHIRE_RAPIDS, r"vdpbf16ps.*zmm", 12, X86_SPILL),
        (NEON, r"fmla", 24, r"q\d+, \[sp"),
    ],
    ids=["AVX-512", "Zen 5 in bfloat16", "Sapphire Rapids in bfloat16", "Arm"],
)
def test_full_tiles_keep_their_accumulators_in_registers(
    target, multiply_add, fmas_per_tile, spill
):
    assembly = subprocess.check_output(
        [sys.executable, "-m", "tests.jit.assemble", *target],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        text=True,
    )
    for symbol in ("gemm", "conv2d"):
        (code,) = (each for each in assembly.split(".file") if f"\n{symbol}:" in each)
        loops = re.findall(r"\n(\.LBB\w+):((?:\n\t.*)*?)\n\t\S+\t(?:\S+, )?\1\b", code)
        tiles = [body for _, body in loops if len(re.findall(multiply_add, body)) >= fmas_per_tile]
        assert tiles
        assert not any(re.search(spill, body) for body in tiles)
