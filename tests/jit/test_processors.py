"""The microkernels, cross-compiled for other processors."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

AVX512 = "x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"
NEON = "aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"


@pytest.mark.parametrize(
    ("target", "multiply_add", "fmas_per_tile", "spill"),
    [
        (AVX512, r"vfmadd\w+.*zmm", 12, r"zmm.*\(%r[sb]p\)|\(%r[sb]p\).*zmm"),
        (NEON, r"fmla", 24, r"q\d+, \[sp"),
    ],
    ids=["AVX-512", "Arm"],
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
