"""The queue of work for a card: what `kernels.cuda.queue` needs, and how Python waits for it."""

import ctypes
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.jit import cache
from paddlish.jit.cuda.binaries import entry_name
from paddlish.jit.cuda.retarget import NO_FAULT, Variant
from paddlish.runtime.buffers import View, address_of, words
from paddlish.runtime.cuda import launch_queue
from paddlish.runtime.cuda.allocator import Pool
from paddlish.runtime.cuda.driver import Driver
from paddlish.runtime.executor import NativeCall
from paddlish.runtime.tape import Call

SLOTS = 4
"""How many flushes the host may be ahead of the card."""
COMMANDS = 256
"""The most in one flush, so that the card starts on a long recurrence while the host queues it."""
GRAPHS = 512
FIRST_DATA_ROOM = 1 << 20
BATCHES_OF_ROOM = 4
"""A slot grows to this many times the data of the launch that found it too small."""
NON_BLOCKING, UNTIMED = 1, 2


class Stream:
    def __init__(self, driver: Driver, pool: Pool, stack: ExitStack) -> None:
        """`stack` gets what undoes all this."""
        self._driver, self._pool, self._stack = driver, pool, stack
        self.processors = driver.multiprocessors
        self.state = state = np.zeros(launch_queue.STATE_WORDS, np.int64)
        self._slots = np.zeros((SLOTS, launch_queue.SLOT_WORDS), np.int64)
        self._graphs = np.zeros((GRAPHS, launch_queue.GRAPH_WORDS), np.int64)
        self._functions: dict[Variant, int] = {}
        self._scalars = np.zeros(4)
        self._scalars[:1].view(np.float32)[0] = self._scalars[2] = 1

        for at in (launch_queue.STREAM, launch_queue.COPY_STREAM):
            state[at] = self._make("cuStreamCreate", "cuStreamDestroy", NON_BLOCKING)
        self._stream = int(state[launch_queue.STREAM])
        for slot in self._slots:
            for at in (launch_queue.COPIED, launch_queue.DONE):
                slot[at] = self._make("cuEventCreate", "cuEventDestroy", UNTIMED)
        state[launch_queue.BLAS] = blas = self._make("cublasCreate", "cublasDestroy")
        driver("cublasSetStream", blas, self._stream)
        # With a workspace of its own, cuBLAS allocates nothing inside a graph.
        size = (32 if driver.capability >= (9, 0) else 4) << 20
        driver("cublasSetWorkspace", blas, self._take(size, "cuBLAS"), size)
        state[launch_queue.FAULT_AT] = self._take(8, "the queue")
        state[launch_queue.SCALARS_AT], state[launch_queue.OWN_ADDRESS] = map(
            address_of, (self._scalars, state)
        )
        state[launch_queue.MOST_WARPS] = driver.most_warps
        stack.callback(self._drop_graphs_and_slots)
        self._give_slots(FIRST_DATA_ROOM)
        self.upload(int(state[launch_queue.FAULT_AT]), words(NO_FAULT))

        copy = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value or 0
        functions = words(copy, *map(driver.address, launch_queue.FUNCTIONS[1:]))
        commands = np.zeros((COMMANDS, launch_queue.COMMAND_WORDS), np.int64)
        arrays = state, functions, self._slots, commands, self._graphs
        self.queue = launch_queue.Queue(*map(View.of, arrays))
        flush = Call(launch_queue.flush, [self.queue], "")
        self._flush = NativeCall(flush, cache.addresses([flush.signature()]))

    def _make(self, maker: str, unmaker: str, *arguments: int) -> int:
        handle = self._driver.fetch(maker, *arguments)
        self._stack.callback(self._driver, unmaker, handle)
        return handle

    def _take(self, size: int, user: str) -> int:
        return self._pool.take(size, user, "lower batch_size, or give the job more of the card")

    def functions(self, variants: Iterable[Variant]) -> dict[Variant, int]:
        missing = [variant for variant in dict.fromkeys(variants) if variant not in self._functions]
        for variant, image in self._driver.images(missing).items():
            code = np.frombuffer(image, np.uint8)
            name = np.frombuffer(entry_name(variant).encode() + b"\0", np.uint8)
            module = self._make("cuModuleLoadData", "cuModuleUnload", address_of(code))
            self._functions[variant] = self._driver.fetch(
                "cuModuleGetFunction", module, address_of(name)
            )
        return self._functions

    def wait(self) -> None:
        """Until the card has done all that is queued."""
        self._flush()
        self.check()
        self._driver("cuStreamSynchronize", self._stream)

    def check(self) -> None:
        error, culprit = self.state[[launch_queue.ERROR, launch_queue.CULPRIT]].tolist()
        self._driver.check(launch_queue.FUNCTIONS[culprit], error)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Call `wait` first."""
        self._copy("cuMemcpyHtoDAsync", address, address_of(array), array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        """Call `wait` first."""
        self._copy("cuMemcpyDtoHAsync", address_of(array), address, array.nbytes)

    def _copy(self, function: str, target: int, source: int, size: int) -> None:
        """It is over on return, so the array may then change or be freed."""
        if size:
            self._driver(function, target, source, size, self._stream)
            self._driver("cuStreamSynchronize", self._stream)

    def take_fault(self) -> tuple[int, int, int] | None:
        """Wait. If a kernel has failed, return the number of its note, its own, and its status."""
        self.wait()
        fault, address = words(NO_FAULT), int(self.state[launch_queue.FAULT_AT])
        if self.state[launch_queue.NOTES]:
            self.download(fault, address)
        self.state[launch_queue.NOTES] = 0
        if fault[0] == NO_FAULT:
            return None
        self.upload(address, words(NO_FAULT))
        ticket, status = divmod(int(fault[0]), 1 << launch_queue.STATUS_BITS)
        return *divmod(ticket, 1 << launch_queue.NUMBER_BITS), status

    def enlarge(self) -> None:
        self.wait()
        self._drop_graphs_and_slots()
        self._give_slots(
            max(BATCHES_OF_ROOM * int(self.state[launch_queue.NEEDED]), FIRST_DATA_ROOM)
        )

    def _give_slots(self, room: int) -> None:
        for slot in self._slots:
            slot[launch_queue.ON_CARD] = self._take(launch_queue.WORD_ROOM + room, "a batch's data")
            slot[launch_queue.PINNED] = self._driver.fetch(
                "cuMemHostAlloc", launch_queue.WORD_ROOM + room, 0
            )
        self.state[launch_queue.DATA_ROOM] = room

    def _drop_graphs_and_slots(self) -> None:
        self.state[
            launch_queue.DATA_ROOM
        ] = -1  # Even a launch with no data must then ask for slots.
        for graph in filter(None, self._graphs[:, launch_queue.GRAPH].tolist()):
            self._driver("cuGraphExecDestroy", graph)
        self._graphs[:] = 0
        for pinned, on_card in self._slots[:, [launch_queue.PINNED, launch_queue.ON_CARD]].tolist():
            if pinned:
                self._driver("cuMemFreeHost", pinned)
            if on_card:
                self._pool.give_back(on_card)
        self._slots[:, [launch_queue.PINNED, launch_queue.ON_CARD]] = 0
