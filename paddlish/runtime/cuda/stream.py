"""The Python side of `launch_queue`: its CUDA streams, staging slots and synchronisation."""

import ctypes
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.call import BoundKernel
from paddlish.jit.cuda.retarget import NO_FAULT, Variant
from paddlish.runtime.buffers import View, address_of, words
from paddlish.runtime.cuda import launch_queue
from paddlish.runtime.cuda.allocator import Allocator
from paddlish.runtime.cuda.driver import Driver

SLOTS = 4
"""How many flushes the host may be ahead of the device."""
COMMANDS = 256
"""The most in one flush, so that the GPU starts a long recurrence while the host enqueues it."""
GRAPHS = 512
INITIAL_DATA_CAPACITY = 1 << 20
GROWTH_FACTOR = 4
"""A slot grows to this many times the data of the launch that found it too small."""
NON_BLOCKING, DISABLE_TIMING = 1, 2


class Stream:
    def __init__(self, driver: Driver, allocator: Allocator, stack: ExitStack) -> None:
        """The callbacks that release its resources are pushed on `stack`."""
        self._driver, self._allocator, self._stack = driver, allocator, stack
        self.multiprocessors = driver.multiprocessors
        self.state = state = np.zeros(launch_queue.STATE_WORDS, np.int64)
        self._slots = np.zeros((SLOTS, launch_queue.SLOT_WORDS), np.int64)
        self._graphs = np.zeros((GRAPHS, launch_queue.GRAPH_WORDS), np.int64)
        self._functions: dict[Variant, int] = {}
        self._scalars = np.zeros(4)
        self._scalars[:1].view(np.float32)[0] = self._scalars[2] = 1

        for at in (launch_queue.STREAM, launch_queue.COPY_STREAM):
            state[at] = self._create("cuStreamCreate", "cuStreamDestroy", NON_BLOCKING)
        self._stream = int(state[launch_queue.STREAM])
        for slot in self._slots:
            for at in (launch_queue.COPIED, launch_queue.DONE):
                slot[at] = self._create("cuEventCreate", "cuEventDestroy", DISABLE_TIMING)
        state[launch_queue.BLAS] = blas = self._create("cublasCreate", "cublasDestroy")
        driver("cublasSetStream", blas, self._stream)
        # With a workspace of its own, cuBLAS allocates nothing inside a graph.
        size = (32 if driver.capability >= (9, 0) else 4) << 20
        driver("cublasSetWorkspace", blas, self._allocate(size, "cuBLAS"), size)
        state[launch_queue.FAULT_AT] = self._allocate(8, "the queue")
        state[launch_queue.SCALARS_AT], state[launch_queue.STATE_AT] = map(
            address_of, (self._scalars, state)
        )
        state[launch_queue.MAX_WARPS] = driver.max_warps
        stack.callback(self._drop_graphs_and_slots)
        self._allocate_slots(INITIAL_DATA_CAPACITY)
        self.upload(int(state[launch_queue.FAULT_AT]), words(NO_FAULT))

        copy = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value or 0
        functions = words(copy, *map(driver.address, launch_queue.FUNCTIONS[1:]))
        commands = np.zeros((COMMANDS, launch_queue.COMMAND_WORDS), np.int64)
        arrays = state, functions, self._slots, commands, self._graphs
        self.queue = launch_queue.Queue(*map(View.of, arrays))
        self._flush = BoundKernel(launch_queue.flush, self.queue).unchecked

    def _create(self, create: str, destroy: str, *arguments: int) -> int:
        handle = self._driver.query(create, *arguments)
        self._stack.callback(self._driver, destroy, handle)
        return handle

    def _allocate(self, size: int, user: str) -> int:
        return self._allocator.allocate(
            size, user, "lower batch_size, or give the job more of the GPU's memory"
        )

    def functions(self, variants: Iterable[Variant]) -> dict[Variant, int]:
        missing = [variant for variant in dict.fromkeys(variants) if variant not in self._functions]
        self._functions.update(self._driver.load(missing, self._stack))
        return self._functions

    def wait(self) -> None:
        """Flush, and block until the device has finished all queued work."""
        self._flush()
        self.check()
        self._driver("cuStreamSynchronize", self._stream)

    def check(self) -> None:
        error, function = self.state[[launch_queue.ERROR, launch_queue.FAILED_FUNCTION]].tolist()
        self._driver.check(launch_queue.FUNCTIONS[function], error)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Call `wait` first."""
        self._copy("cuMemcpyHtoDAsync", address, address_of(array), array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        """Call `wait` first."""
        self._copy("cuMemcpyDtoHAsync", address_of(array), address, array.nbytes)

    def _copy(self, function: str, target: int, source: int, size: int) -> None:
        """The copy is synchronous, so the array may change or be freed on return."""
        if size:
            self._driver(function, target, source, size, self._stream)
            self._driver("cuStreamSynchronize", self._stream)

    def take_fault(self) -> tuple[int, int, int] | None:
        """Wait. If a kernel failed, return its snapshot's number, its own, and its status."""
        self.wait()
        fault, address = words(NO_FAULT), int(self.state[launch_queue.FAULT_AT])
        if self.state[launch_queue.SNAPSHOTS]:
            self.download(fault, address)
        self.state[launch_queue.SNAPSHOTS] = 0
        if fault[0] == NO_FAULT:
            return None
        self.upload(address, words(NO_FAULT))
        launch_id, status = divmod(int(fault[0]), 1 << launch_queue.STATUS_BITS)
        return *divmod(launch_id, 1 << launch_queue.CALL_NUMBER_BITS), status

    def enlarge(self) -> None:
        self.wait()
        self._drop_graphs_and_slots()
        self._allocate_slots(
            max(GROWTH_FACTOR * int(self.state[launch_queue.NEEDED]), INITIAL_DATA_CAPACITY)
        )

    def _allocate_slots(self, capacity: int) -> None:
        for slot in self._slots:
            slot[launch_queue.DEVICE_ADDRESS] = self._allocate(
                launch_queue.ARGUMENT_CAPACITY + capacity, "a batch's data"
            )
            slot[launch_queue.HOST_ADDRESS] = self._driver.query(
                "cuMemHostAlloc", launch_queue.ARGUMENT_CAPACITY + capacity, 0
            )
        self.state[launch_queue.DATA_CAPACITY] = capacity

    def _drop_graphs_and_slots(self) -> None:
        # Even a launch with no data must then ask for slots.
        self.state[launch_queue.DATA_CAPACITY] = -1
        for graph in filter(None, self._graphs[:, launch_queue.GRAPH].tolist()):
            self._driver("cuGraphExecDestroy", graph)
        self._graphs[:] = 0
        for pinned, device_address in self._slots[
            :, [launch_queue.HOST_ADDRESS, launch_queue.DEVICE_ADDRESS]
        ].tolist():
            if pinned:
                self._driver("cuMemFreeHost", pinned)
            if device_address:
                self._allocator.free(device_address)
        self._slots[:, [launch_queue.HOST_ADDRESS, launch_queue.DEVICE_ADDRESS]] = 0
