"""Cubins (GPU machine code) of kernels: read from the disk cache, or else compiled."""

import logging
import re
from collections.abc import Iterable
from importlib.metadata import version

from paddlish.jit import cache
from paddlish.jit.cpu.compile_thread import run_numba
from paddlish.jit.cuda.retarget import DEVICE_FUNCTIONS, Variant


def entry_name(variant: Variant) -> str:
    return f"paddlish_{variant.signature.kernel.__name__}"


def binaries(variants: Iterable[Variant], capability: tuple[int, int]) -> dict[Variant, bytes]:
    """A warm start imports neither Numba nor NVIDIA's compiler."""
    target = capability, version("numba-cuda"), version("cuda-bindings")
    replaced = tuple(DEVICE_FUNCTIONS.items())
    names = {
        x: cache.cache_key(x.signature, target, replaced, x.group_size, x.block, backend="cuda")
        for x in variants
    }
    found = {variant: cache.read_cached(name) for variant, name in names.items()}
    if missing := [variant for variant, code in found.items() if not code]:
        logging.getLogger("paddlish").info(
            "Compiling %d kernel(s) for the GPU on first use; they are kept in %s",
            len(missing),
            cache.cache_folder(),
        )

    def build(variant: Variant) -> None:
        found[variant] = assemble(ptx_of(variant, capability), capability)
        cache.write_cached(names[variant], found[variant])

    for variant in missing:
        with cache.compiler_lock:
            run_numba(build, variant)
    return found


def ptx_of(variant: Variant, capability: tuple[int, int]) -> str:
    from paddlish.jit.cuda.build import to_ptx

    ptx = re.sub(r"(?m)^\.common .*NumbaEnv.*\n", "", to_ptx(variant, capability))
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    return ptx.replace(mangled, entry_name(variant))


def assemble(ptx: str, capability: tuple[int, int]) -> bytes:
    """PTX to cubin. A driver accepts any cubin of its major version, but no newer PTX."""
    from cuda.bindings import nvjitlink

    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)])
    try:
        text = ptx.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel.ptx")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
        return bytes(code)
    finally:
        nvjitlink.destroy(linker)
