"""The hand-tiled kernels, compiled for processors other than this one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

AVX512 = "x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"
NEON = "aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"


@pytest.mark.parametrize(
    ("target", "multiply_add", "in_a_tile", "stack"),
    [
        (AVX512, r"vfmadd\w+.*zmm", 12, r"zmm.*\(%r[sb]p\)|\(%r[sb]p\).*zmm"),
        (NEON, r"fmla", 24, r"q\d+, \[sp"),
    ],
    ids=["AVX-512", "Arm"],
)
def test_whole_tiles_keep_their_sums_in_registers(target, multiply_add, in_a_tile, stack):
    assembly = subprocess.check_output(
        [sys.executable, "-m", "tests.jit.assemble", *target],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        text=True,
    )
    for kernel in ("multiply", "convolve"):
        (code,) = (each for each in assembly.split(".file") if f"\n{kernel}:" in each)
        loops = re.findall(r"\n(\.LBB\w+):((?:\n\t.*)*?)\n\t\S+\t(?:\S+, )?\1\b", code)
        tiles = [body for _, body in loops if len(re.findall(multiply_add, body)) >= in_a_tile]
        assert tiles
        assert not any(re.search(stack, body) for body in tiles)
