"""A simulated CUDA driver, on Numba's simulator, with NumPy in place of cuBLAS.

It is stricter than a GPU. Work on a stream is deferred until something waits for it, new memory
holds NaNs, and an address must lie within a device allocation.
"""

import bisect
import ctypes
import inspect
import os
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from paddlish.jit.cuda import simulation
from paddlish.jit.cuda.binaries import cache_keys
from paddlish.jit.cuda.retarget import Variant
from paddlish.jit.intrinsics import words_at
from paddlish.runtime.buffers import address_of
from paddlish.runtime.cuda.driver import (
    MAJOR,
    MINOR,
    MULTIPROCESSORS,
    NO_DEVICE,
    OUT_OF_MEMORY,
    Driver,
)

DEVICE_COUNT, MEMORY = 8, 1 << 32
_RAISED = 999
_FIRST_ADDRESS = 1 << 60
"""Device addresses start above any host address."""

_Work = Callable[[], object]


class StandInDriver(Driver):
    """The real driver's code, with a device's Python methods in place of NVIDIA's C functions."""

    def __init__(self, number: int, device: "SimulatedDevice") -> None:
        self.device = device
        super().__init__(number)

    def _load_libraries(self) -> None:
        self._callbacks: dict[str, Any] = {}
        self._raised: BaseException | None = None

    def address(self, name: str) -> int:
        if name not in self._callbacks:
            function = getattr(self.device, name)
            arguments = [ctypes.c_int64] * len(inspect.signature(function).parameters)
            prototype = ctypes.CFUNCTYPE(ctypes.c_int, *arguments)
            self._callbacks[name] = prototype(partial(self._dispatch, function))
        return ctypes.cast(self._callbacks[name], ctypes.c_void_p).value or 0

    def _dispatch(self, function: Callable[..., int | None], *arguments: int) -> int:
        try:
            return function(*arguments) or 0
        except BaseException as error:  # It cannot unwind through C, so `check` raises it.
            self._raised = self._raised or error
            return _RAISED

    def check(self, name: str, status: int) -> None:
        if status and (error := self._raised):
            self._raised = None
            raise error
        super().check(name, status)


class SimulatedDriver(StandInDriver):
    """A tiny GPU, so that small models take the paths of large ones. It runs no compiler."""

    max_warps = 4

    def __init__(self, number: int) -> None:
        super().__init__(number, SimulatedDevice())

    def cubins(self, variants: Iterable[Variant]) -> dict[Variant, bytes]:
        """A kernel's code is its cache key, so a key that two kernels share gives wrong results."""
        keys = cache_keys(variants, self.capability)
        self.device.programs |= {key.encode(): variant for variant, key in keys.items()}
        return {variant: key.encode() + b"\0" for variant, key in keys.items()}


def _device_count() -> int:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return DEVICE_COUNT if visible is None else len(visible.replace(",", " ").split())


def _store(address: int, value: int) -> None:
    words_at(address, 1)[0] = value


def _bytes_at(address: int, size: int) -> NDArray[np.uint8]:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class _Stream:
    def __init__(self) -> None:
        self.pending: deque[_Work] = deque()
        self.captured: list[_Work] | None = None
        self.done = 0

    def add(self, work: _Work) -> None:
        (self.pending if self.captured is None else self.captured).append(work)

    def run_until(self, position: int) -> None:
        while self.pending and self.done < position:
            self.done += 1
            self.pending.popleft()()

    @property
    def end(self) -> int:
        if self.captured is not None:
            raise RuntimeError("a stream cannot be waited for while it is captured")
        return self.done + len(self.pending)


class SimulatedDevice:
    """Each public method with a C name takes that function's arguments."""

    capability, multiprocessors = (8, 0), 1

    def __init__(self) -> None:
        self.programs: dict[bytes, Variant] = {}
        self.objects: dict[int, Any] = {}
        """The object behind each handle."""
        self.memory: dict[int, NDArray[np.uint8]] = {}
        self._pinned: dict[int, NDArray[np.uint8]] = {}
        self._handles, self._next_address = count(1), _FIRST_ADDRESS
        self._starts: list[int] = []

    def new_handle(self, value: object) -> int:
        self.objects[handle := next(self._handles)] = value
        return handle

    def _destroy(self, handle: int) -> None:
        del self.objects[handle]

    cuStreamDestroy = cuEventDestroy = cuGraphDestroy = cuGraphExecDestroy = _destroy
    cuModuleUnload = cublasDestroy = _destroy

    def elements(self, address: int, dtype: str) -> NDArray[Any]:
        """The elements from an address to the end of its allocation. A host address gives none."""
        if address < _FIRST_ADDRESS:
            return np.empty(0, dtype)
        start = self._starts[bisect.bisect(self._starts, address) - 1]
        offset, size = address - start, np.dtype(dtype).itemsize
        if address % size:
            raise ValueError(f"{address:#x} is not aligned for a {dtype}")
        rest = self.memory[start][offset:]
        return rest[: len(rest) // size * size].view(dtype)

    # Device and context

    def cuInit(self, flags: int) -> int:
        return 0 if _device_count() else NO_DEVICE

    def cuDriverGetVersion(self, result: int) -> None:
        _store(result, 12000)

    def cuDeviceGetCount(self, result: int) -> None:
        _store(result, _device_count())

    def cuDeviceGet(self, result: int, number: int) -> None:
        _store(result, number)

    def cuDeviceGetName(self, result: int, size: int, device: int) -> None:
        name = b"Numba's CUDA simulator"
        ctypes.memmove(result, name, len(name))

    def cuDeviceGetAttribute(self, result: int, attribute: int, device: int) -> None:
        major, minor = self.capability
        _store(
            result, {MAJOR: major, MINOR: minor, MULTIPROCESSORS: self.multiprocessors}[attribute]
        )

    def cuDevicePrimaryCtxRetain(self, result: int, device: int) -> None:
        _store(result, 1)

    def cuDevicePrimaryCtxRelease(self, device: int) -> None:
        pass

    def cuCtxSetCurrent(self, context: int) -> None:
        pass

    def cuGetErrorName(self, status: int, result: int) -> None:
        pass

    # Memory

    def _free_bytes(self) -> int:
        return MEMORY - sum(map(len, self.memory.values()))

    def cuMemGetInfo(self, free: int, total: int) -> None:
        _store(free, self._free_bytes())
        _store(total, MEMORY)

    def cuMemAlloc(self, result: int, size: int) -> int:
        if size > self._free_bytes():
            return OUT_OF_MEMORY
        address, self._next_address = self._next_address, self._next_address + MEMORY
        self.memory[address] = np.empty(size, np.uint8)
        self.memory[address][: 1 << 24] = 0xFF
        self._starts.append(address)
        _store(result, address)
        return 0

    def cuMemFree(self, address: int) -> None:
        del self.memory[address]
        self._starts.remove(address)

    def cuMemHostAlloc(self, result: int, size: int, flags: int) -> None:
        memory = np.empty(size, np.uint8)
        self._pinned[address_of(memory)] = memory
        _store(result, address_of(memory))

    def cuMemFreeHost(self, address: int) -> None:
        del self._pinned[address]

    def cuMemcpyHtoDAsync(self, target: int, source: int, size: int, stream: int) -> None:
        """It reads only when the copy executes, as a driver may even for pageable memory."""
        host = _bytes_at(source, size)
        self.objects[stream].add(lambda: np.copyto(self.elements(target, "uint8")[:size], host))

    def cuMemcpyDtoHAsync(self, target: int, source: int, size: int, stream: int) -> None:
        host = _bytes_at(target, size)
        self.objects[stream].add(lambda: np.copyto(host, self.elements(source, "uint8")[:size]))

    # Streams, events and graphs

    def cuStreamCreate(self, result: int, flags: int) -> None:
        _store(result, self.new_handle(_Stream()))

    def cuStreamSynchronize(self, stream: int) -> None:
        self.objects[stream].run_until(self.objects[stream].end)

    def cuEventCreate(self, result: int, flags: int) -> None:
        _store(result, self.new_handle(lambda: None))

    def cuEventRecord(self, event: int, stream: int) -> None:
        self.objects[event] = partial(self.objects[stream].run_until, self.objects[stream].end)

    def cuEventSynchronize(self, event: int) -> None:
        self.objects[event]()

    def cuStreamWaitEvent(self, stream: int, event: int, flags: int) -> None:
        self.objects[stream].add(self.objects[event])

    def cuStreamBeginCapture(self, stream: int, mode: int) -> None:
        self.objects[stream].captured = []

    def cuStreamEndCapture(self, stream: int, result: int) -> None:
        _store(result, self.new_handle(self.objects[stream].captured))
        self.objects[stream].captured = None

    def cuGraphInstantiate(self, result: int, graph: int, flags: int) -> None:
        _store(result, self.new_handle(tuple(self.objects[graph])))

    def cuGraphLaunch(self, graph: int, stream: int) -> None:
        self.objects[stream].pending.extend(self.objects[graph])

    # Kernels

    def cuModuleLoadData(self, result: int, image: int) -> None:
        _store(result, self.new_handle(self.programs[ctypes.string_at(image)]))

    def cuModuleGetFunction(self, result: int, module: int, name: int) -> None:
        _store(result, module)

    def cuLaunchKernel(
        self,
        function: int,
        blocks: int,
        splits: int,
        merged: int,
        threads: int,
        block_y: int,
        block_z: int,
        shared_bytes: int,
        stream: int,
        parameters: int,
        extra: int,
    ) -> None:
        if (threads, block_y, block_z, shared_bytes, extra) != (
            *self.objects[function].block,
            1,
            0,
            0,
        ):
            raise ValueError("each kernel is compiled for blocks of one shape")
        if not (0 < blocks < 2**31 and 0 < splits < 2**16 and 0 < merged < 2**16):
            raise ValueError(f"CUDA takes no grid of {blocks} x {splits} x {merged} blocks")
        words_address, fault = (int(words_at(int(at), 1)[0]) for at in words_at(parameters, 2))
        launch = self.objects[function], (blocks, splits, merged), words_address, fault
        self.objects[stream].add(lambda: self.run_kernel(*launch))

    def run_kernel(self, program: Any, grid: tuple[int, int, int], words: int, fault: int) -> None:
        simulation.launch(program, grid, words, fault, self.elements)

    # cuBLAS

    def cublasCreate(self, result: int) -> None:
        _store(result, self.new_handle(None))

    def cublasSetStream(self, handle: int, stream: int) -> None:
        self.objects[handle] = self.objects[stream]

    def cublasSetWorkspace(self, handle: int, address: int, size: int) -> None:
        if address % 256 or len(self.elements(address, "uint8")) < size:
            raise ValueError("cuBLAS needs a workspace that is aligned to 256 bytes")

    def _gemm(
        self,
        dtype: str,
        handle: int,
        a_transposed: int,
        b_transposed: int,
        m: int,
        n: int,
        k: int,
        alpha_at: int,
        a_at: int,
        lda: int,
        b_at: int,
        ldb: int,
        beta_at: int,
        c_at: int,
        ldc: int,
    ) -> None:
        size = np.dtype(dtype).itemsize
        alpha, beta = (_bytes_at(at, size).view(dtype).item() for at in (alpha_at, beta_at))

        def matrix(address: int, ld: int, rows: int, columns: int, transposed: int) -> NDArray[Any]:
            rows, columns = (columns, rows) if transposed else (rows, columns)
            elements = self.elements(address, dtype)
            if ld < rows or len(elements) < (columns - 1) * ld + rows:
                raise ValueError(
                    f"no {rows} x {columns} matrix with a leading dimension of {ld} lies there"
                )
            found = as_strided(elements, (rows, columns), (size, ld * size))
            return found.T if transposed else found

        @np.errstate(all="ignore")
        def gemm() -> None:
            a, b = (matrix(a_at, lda, m, k, a_transposed), matrix(b_at, ldb, k, n, b_transposed))
            c = matrix(c_at, ldc, m, n, 0)
            c[...] = alpha * (a @ b) + (beta * c if beta else 0)

        self.objects[handle].add(gemm)

    @property
    def cublasSgemm(self) -> Callable[..., None]:
        return partial(self._gemm, "float32")

    @property
    def cublasDgemm(self) -> Callable[..., None]:
        return partial(self._gemm, "float64")
