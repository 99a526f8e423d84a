"""Run as a program: compile some models' kernels, and train with the PTX.

It needs a process of its own, as Numba's simulator replaces its compiler.
"""

import functools
import sys

import numpy as np

from paddlish.jit.abi import ArrayType
from paddlish.jit.cuda import binaries
from paddlish.kernels.optim.dense import update
from tests.gpu import zoo
from tests.gpu.devices import has_real_gpu
from tests.gpu.ptx import PtxDriver

ELF = b"\x7fELF"


def checked_ptx(variant, capability):
    ptx = binaries.ptx_of(variant, capability)
    assert ".target sm_{}{}".format(*capability) in ptx
    assert f".entry {binaries.entry_name(variant)}(" in ptx
    assert ".local" not in ptx, f"{variant} keeps an array on its stack"
    return ptx


KERNELS_FOR_SM_80 = set()


@functools.cache
def compiled(variant):
    """Each target costs a full compilation, so the older gets one variant of each kernel."""
    if variant.signature.kernel not in KERNELS_FOR_SM_80:
        KERNELS_FOR_SM_80.add(variant.signature.kernel)
        checked_ptx(variant, (8, 0))
    ptx = checked_ptx(variant, (9, 0))
    assert binaries.assemble(ptx, (9, 0)).startswith(ELF)
    return ptx


def has_float64_rows(variant):
    return ArrayType("float64", 2) in variant.signature.arg_types or (
        ArrayType("float64", 1) in variant.signature.arg_types
        and variant.signature.kernel is not update  # Its clock.
    )


def check(name):
    driver = PtxDriver(compiled)
    zoo.compare(name, np.float32, driver)
    accidents = [
        variant for variant in driver.device.vector_float64 if not has_float64_rows(variant)
    ]
    assert not accidents, accidents
    if has_real_gpu():
        zoo.compare(name, np.float32)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, flush=True)
        check(name)
