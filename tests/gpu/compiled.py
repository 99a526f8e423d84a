"""Trains as on a card: kernels are compiled, linked, cached and loaded, and their PTX is run.

Call it in a process of its own, as Numba's simulator replaces its compiler.
"""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from paddlish.jit import cache
from paddlish.jit.abi import ArrayType
from paddlish.jit.cuda import binaries
from paddlish.jit.cuda.retarget import WARP
from paddlish.kernels.optim.dense import update
from paddlish.runtime.cuda import executor
from paddlish.runtime.cuda.simulator import StandInDriver
from tests.gpu import zoo
from tests.gpu.devices import has_real_gpu
from tests.gpu.ptx import PtxDevice, ptx_key

SM_80, SM_90 = (8, 0), (9, 0)
KERNELS_FOR_SM_80 = set()


def check_ptx(ptx, variant, capability):
    assert ".target sm_{}{}".format(*capability) in ptx
    assert ".local" not in ptx, f"{variant} keeps an array on its stack"


def checked_ptx(variant, capability, ptx_of=binaries.ptx_of):
    """With the PTX for sm_90, one variant of each kernel is also compiled for sm_80.

    Numba's passes take most of the time and are the same for both, so only NVVM runs twice.
    """
    from numba.cuda.cudadrv import nvvm

    with patch.object(nvvm, "compile_ir", wraps=nvvm.compile_ir) as compile_ir:
        ptx = ptx_of(variant, capability)
    if capability == SM_90 and variant.signature.kernel not in KERNELS_FOR_SM_80:
        ((modules, options),) = compile_ir.call_args_list
        older = nvvm.compile_ir(*modules, **options | {"arch": "compute_80"})
        check_ptx(ptx, variant, SM_90)
        check_ptx(older.decode(), variant, SM_80)
        KERNELS_FOR_SM_80.add(variant.signature.kernel)
    return ptx


def assemble_and_keep(ptx, capability, assemble=binaries.assemble):
    cubin = assemble(ptx, capability)
    cache.write_cached(ptx_key(cubin), ptx.encode())
    return cubin


@contextmanager
def standing_in(device):
    """Make `device` the GPU. Yields the PTX of each variant that is loaded on it."""
    loaded, real_keys, real_binaries = {}, binaries.cache_keys, binaries.binaries

    def own_keys(*arguments):  # What a real card has cached comes with no PTX.
        return {variant: f"{key}_test" for variant, key in real_keys(*arguments).items()}

    def watched(variants, capability):
        cubins = real_binaries(variants, capability)
        loaded.update({x: cache.read_cached(ptx_key(code)).decode() for x, code in cubins.items()})
        return cubins

    spies = {"cache_keys": own_keys, "binaries": watched, "assemble": assemble_and_keep}
    with (
        patch.multiple(binaries, ptx_of=checked_ptx, **spies),
        patch.object(executor, "Driver", lambda number: StandInDriver(number, device)),
    ):
        yield loaded


def has_float64_rows(variant):
    return ArrayType("float64", 2) in variant.signature.arg_types or (
        ArrayType("float64", 1) in variant.signature.arg_types
        and variant.signature.kernel is not update  # Its clock.
    )


def check_model(name, capability=SM_90, multiprocessors=132):
    """Returns the name and the grid of each launch."""
    device = PtxDevice(capability, multiprocessors)
    with standing_in(device) as loaded:
        zoo.compare(name, np.float32, executor.find_driver(0))
    for variant, ptx in loaded.items():
        check_ptx(ptx, variant, capability)
        if variant.group_size == WARP and not has_float64_rows(variant):
            assert ptx not in device.vector_float64, f"{variant} computes in float64"
    if has_real_gpu():
        zoo.compare(name, np.float32)
    return device.grids
