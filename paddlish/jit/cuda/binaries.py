"""Cubins (GPU machine code) of kernels: read from the disk cache, or else compiled."""

import logging
import re
from collections.abc import Iterable
from importlib.metadata import version

from paddlish.errors import DeviceError
from paddlish.jit import cache
from paddlish.jit.cpu.compile_thread import run_numba
from paddlish.jit.cuda.retarget import DEVICE_FUNCTIONS, Variant

_LOG_LINES, _LOG_CHARACTERS = 6, 600


class KernelError(DeviceError):
    """A kernel that fails to compile, link or load."""

    def __init__(self, variant: Variant, step: str, capability: tuple[int, int], log: str) -> None:
        lines = [line.strip() for line in log.splitlines() if line.strip()][:_LOG_LINES]
        super().__init__(
            f"kernel {variant.signature.kernel.__name__} fails to {step} for compute capability "
            f"{capability[0]}.{capability[1]}: {' / '.join(lines)[:_LOG_CHARACTERS]}"
        )
        self.variant = variant


def entry_name(variant: Variant) -> str:
    """PTX allows fewer characters in a name than Python does."""
    return "paddlish_" + re.sub(r"\W", "_", variant.signature.kernel.__name__, flags=re.ASCII)


def cache_keys(variants: Iterable[Variant], capability: tuple[int, int]) -> dict[Variant, str]:
    target = capability, version("numba-cuda"), version("cuda-bindings")
    replaced = tuple(DEVICE_FUNCTIONS.items())
    return {
        x: cache.cache_key(x.signature, target, replaced, x.group_size, x.block, backend="cuda")
        for x in variants
    }


def binaries(variants: Iterable[Variant], capability: tuple[int, int]) -> dict[Variant, bytes]:
    """A warm start imports neither Numba nor NVIDIA's compiler."""
    keys = cache_keys(variants, capability)
    found = {variant: cache.read_cached(key) for variant, key in keys.items()}
    if missing := [variant for variant, code in found.items() if not code]:
        logging.getLogger("paddlish").info(
            "Compiling %d kernel(s) for the GPU on first use; they are kept in %s",
            len(missing),
            cache.cache_folder(),
        )

    def build(variant: Variant) -> None:
        step = "compile"
        try:
            ptx, step = ptx_of(variant, capability), "link"
            found[variant] = assemble(ptx, capability)
        except Exception as error:  # Numba and NVIDIA's packages have no common class of error.
            raise KernelError(variant, step, capability, str(error) or repr(error)) from error
        cache.write_cached(keys[variant], found[variant])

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

    name, architecture = (
        "nvJitLink {}.{}".format(*nvjitlink.version()),
        "sm_{}{}".format(*capability),
    )
    try:
        linker = nvjitlink.create(1, [f"-arch={architecture}"])
    except nvjitlink.nvJitLinkError as error:  # There is no log without a linker.
        raise DeviceError(f"{name} does not know {architecture}, and gives {error}") from None
    try:
        text = ptx.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel.ptx")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
        return bytes(code)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker) + 1)
        nvjitlink.get_error_log(linker, log)
        reason = log.partition(b"\0")[0].decode(errors="replace")
        raise DeviceError(f"{name} gives {error}\n{reason}") from None
    finally:
        nvjitlink.destroy(linker)
