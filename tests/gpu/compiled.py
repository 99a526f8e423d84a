"""Compiles a model's kernels to PTX, and trains with that PTX.

Call it in a process of its own, as Numba's simulator replaces its compiler.
"""

import functools
from unittest.mock import patch

import numpy as np

from paddlish.jit.abi import ArrayType
from paddlish.jit.cuda import binaries
from paddlish.kernels.optim.dense import update
from tests.gpu import zoo
from tests.gpu.devices import has_real_gpu
from tests.gpu.ptx import PtxDriver

ELF = b"\x7fELF"
SM_80, SM_90 = (8, 0), (9, 0)
KERNELS_FOR_SM_80 = set()


def check_ptx(ptx, variant, capability):
    assert ".target sm_{}{}".format(*capability) in ptx
    assert ".local" not in ptx, f"{variant} keeps an array on its stack"


@functools.cache
def compiled(variant, capability):
    ptx = binaries.ptx_of(variant, capability)
    check_ptx(ptx, variant, capability)
    assert f".entry {binaries.entry_name(variant)}(" in ptx
    assert binaries.assemble(ptx, capability).startswith(ELF)
    return ptx


def compiled_for_both(variant):
    """The PTX for sm_90. One variant of each kernel is also compiled for sm_80.

    Numba's passes take most of the time and are the same for both, so only NVVM runs twice.
    """
    from numba.cuda.cudadrv import nvvm

    if variant.signature.kernel in KERNELS_FOR_SM_80:
        return compiled(variant, SM_90)
    with patch.object(nvvm, "compile_ir", wraps=nvvm.compile_ir) as compile_ir:
        ptx = compiled(variant, SM_90)
    ((modules, options),) = compile_ir.call_args_list
    older = nvvm.compile_ir(*modules, **options | {"arch": "compute_80"})
    check_ptx(older.decode(), variant, SM_80)
    KERNELS_FOR_SM_80.add(variant.signature.kernel)
    return ptx


def compiled_for_sm_80(variant):
    return compiled(variant, SM_80)


def has_float64_rows(variant):
    return ArrayType("float64", 2) in variant.signature.arg_types or (
        ArrayType("float64", 1) in variant.signature.arg_types
        and variant.signature.kernel is not update  # Its clock.
    )


def check_model(name, compile_variant):
    driver = PtxDriver(compile_variant)
    zoo.compare(name, np.float32, driver)
    accidents = [
        variant for variant in driver.device.vector_float64 if not has_float64_rows(variant)
    ]
    assert not accidents, accidents
    if has_real_gpu():
        zoo.compare(name, np.float32)
