"""The CUDA driver API and cuBLAS as C function pointers, so that a tape can call them."""

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from paddlish.errors import DeviceError
from paddlish.jit.abi import ArrayType, Signature
from paddlish.jit.cuda import binaries
from paddlish.jit.cuda.retarget import WARP, Variant
from paddlish.jit.intrinsics import call_c
from paddlish.kernels.cpu.elementwise import copy
from paddlish.runtime.buffers import address_of, words

OUT_OF_MEMORY, NO_DEVICE = 2, 100
MULTIPROCESSORS, MAJOR, MINOR = 16, 75, 76
MIN_CAPABILITY = (7, 0)
"""Volta, the first architecture with `__syncwarp`."""
INSTALL = "install it with `pip install 'paddlish[gpu]'`"


class Driver:
    """One GPU. Every argument is an integer: a number, a handle or an address."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._load_libraries()
        self._initialize()
        count = self.query("cuDeviceGetCount")
        if number >= count:
            raise DeviceError(f"there is no GPU {number}, as CUDA sees {count}{_visible()}")
        self._device = self.query("cuDeviceGet", number)
        name = np.zeros(256, np.uint8)
        self("cuDeviceGetName", address_of(name), len(name) - 1, self._device)
        self.name = ctypes.string_at(address_of(name)).decode()
        self.multiprocessors, major, minor = (
            self.query("cuDeviceGetAttribute", attribute, self._device)
            for attribute in (MULTIPROCESSORS, MAJOR, MINOR)
        )
        self.capability = major, minor
        if self.capability < MIN_CAPABILITY:
            raise DeviceError(
                f"GPU {number}, {self.name}, has compute capability {major}.{minor}, "
                "and paddlish needs {}.{} or later".format(*MIN_CAPABILITY)
            )

    def _load_libraries(self) -> None:
        """Load them through Python, whose errors say more than a status code."""
        for module, package in (("numba_cuda", "numba-cuda"), ("nvmath", "nvmath-python")):
            if find_spec(module) is None:
                raise DeviceError(f"{package} is missing; {INSTALL}")
        try:
            _import("cuda.bindings.driver").cuInit(0)
        except RuntimeError:
            raise DeviceError("NVIDIA's driver (libcuda.so.1) is not installed") from None
        try:
            _import("nvmath.bindings.cublas").get_property(0)
        except RuntimeError:
            raise DeviceError(f"cuBLAS is missing; {INSTALL}") from None

    def _initialize(self) -> None:
        if (status := call_c(self.address("cuInit"), (0,))) == NO_DEVICE:
            raise DeviceError(f"NVIDIA's driver sees no GPU{_visible()}")
        self.check("cuInit", status)
        if (version := self.query("cuDriverGetVersion")) < 12000:
            raise DeviceError(f"NVIDIA's driver is for CUDA {version // 1000}, and not 12 or later")

    def address(self, name: str) -> int:
        capsule = binding(name)
        return int(_capsule_pointer(capsule, _capsule_name(capsule)))

    def __call__(self, name: str, *arguments: int) -> None:
        self.check(name, call_c(self.address(name), arguments))

    def query(self, name: str, *arguments: int) -> int:
        """Call a function whose first argument is an output pointer, and return that output."""
        result = words(0)
        self(name, address_of(result), *arguments)
        return int(result[0])

    def check(self, name: str, status: int) -> None:
        if not status:
            return
        text = words(0)
        if not name.startswith("cublas"):
            call_c(self.address("cuGetErrorName"), (status, address_of(text)))
        reason = ctypes.string_at(int(text[0])).decode() if text[0] else f"status {status}"
        raise DeviceError(f"GPU {self.number} failed in {name}: {reason}")

    def open(self) -> None:
        """Retain the primary context. Nothing before this uses device memory."""
        self._context = self.query("cuDevicePrimaryCtxRetain", self._device)
        self.make_current()

    def make_current(self) -> None:
        """Make the context current on this thread."""
        self("cuCtxSetCurrent", self._context)

    def close(self) -> None:
        self("cuDevicePrimaryCtxRelease", self._device)

    def memory(self) -> tuple[int, int]:
        """Free and total device memory, in bytes."""
        sizes = words(0, 0)
        self("cuMemGetInfo", address_of(sizes), address_of(sizes) + 8)
        return int(sizes[0]), int(sizes[1])

    def allocate(self, size: int) -> int:
        """The address of new memory, or 0 if there is not enough."""
        result = words(0)
        status = call_c(self.address("cuMemAlloc"), (address_of(result), size))
        self.check("cuMemAlloc", 0 if status == OUT_OF_MEMORY else status)
        return 0 if status else int(result[0])

    @property
    def max_warps(self) -> int:
        """About as many warps as can be resident on the GPU at once."""
        return 48 * self.multiprocessors

    def cubins(self, variants: Iterable[Variant]) -> dict[Variant, bytes]:
        return binaries.binaries(variants, self.capability)

    def load(self, variants: Iterable[Variant], stack: ExitStack) -> Iterator[tuple[Variant, int]]:
        """Each variant with its function's handle, which is valid until `stack` is closed."""
        for variant, cubin in self.cubins(variants).items():
            code = np.frombuffer(cubin, np.uint8)
            name = np.frombuffer(binaries.entry_name(variant).encode() + b"\0", np.uint8)
            try:
                module = self.query("cuModuleLoadData", address_of(code))
                stack.callback(self, "cuModuleUnload", module)
                function = self.query("cuModuleGetFunction", module, address_of(name))
            except DeviceError as error:
                raise binaries.KernelError(variant, "load", self.capability, str(error)) from None
            yield variant, function

    def probe(self) -> None:
        """Fail now, before a job depends on this GPU, unless a kernel compiles, links and loads."""
        matrix = ArrayType("float32", 2)
        with ExitStack() as stack:
            self.open()
            stack.callback(self.close)
            list(self.load([Variant(Signature(copy, (matrix, matrix, bool)), WARP)], stack))


def _import(module: str) -> Any:
    try:
        return import_module(module)
    except Exception as error:  # NVIDIA's packages fail in many ways if their versions do not fit.
        raise DeviceError(f"{module} fails on import ({error}); {INSTALL}") from None


def binding(name: str) -> Any:
    """The PyCapsule that exports a C function. The capsule's name is the prototype."""
    module = "nvmath.bindings.cycublas" if name.startswith("cublas") else "cuda.bindings.cydriver"
    return import_module(module).__pyx_capi__[name]


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _visible() -> str:
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if chosen is None else f" with CUDA_VISIBLE_DEVICES='{chosen}'"
