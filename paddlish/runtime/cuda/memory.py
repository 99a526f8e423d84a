"""Device memory: copies of NumPy arrays, the blocks of a tape's buffers, and their coherence."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.runtime.buffers import Buffer, MemoryBlock, Window, address_of
from paddlish.runtime.cuda.allocator import ALIGNMENT, Allocator
from paddlish.runtime.cuda.stream import Stream

MODEL_REMEDY = "keep its layer on the CPU with ExtraAttr(device=-1), or make it smaller"
BATCH_REMEDY = "lower batch_size or shorten the samples"


def base_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array that owns this one's memory. All its views share one device copy."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


@dataclass(eq=False)
class DeviceCopy:
    """An array's device address, if it needs one, and which side has the newer values."""

    base: "weakref.ref[NDArray[Any]]"
    name: str = ""
    address: int = 0
    syncs_on_demand: bool = False
    """Whether it is copied only when the host asks. Others are copied whenever a tape runs."""
    is_resident: bool = False
    """Whether every tape must use the device copy."""
    host_is_newer: bool = True
    device_is_newer: bool = False


class DeviceMemory:
    def __init__(self, allocator: Allocator, stream: Stream) -> None:
        self.allocator, self.stream = allocator, stream
        self._device_copies: dict[int, DeviceCopy] = {}
        self._pending_frees: list[int] = []

    def device_copy(self, array: NDArray[Any]) -> DeviceCopy:
        base = base_of(array)
        if id(base) not in self._device_copies:
            self._device_copies[id(base)] = DeviceCopy(
                weakref.ref(base), syncs_on_demand=not base.flags.writeable
            )
            weakref.finalize(base, _drop, self._device_copies, id(base), self._pending_frees)
        return self._device_copies[id(base)]

    def allocate(self, size: int, user: str, remedy: str) -> int:
        self.stream.wait()
        while self._pending_frees:
            self.allocator.free(self._pending_frees.pop() // ALIGNMENT * ALIGNMENT)
        return self.allocator.allocate(size, user, remedy)

    def free(self, address: int) -> None:
        """The free is deferred, so any thread may call this, even from a finaliser."""
        self._pending_frees.append(address)

    def locate(self, array: NDArray[Any], user: str) -> int:
        """The array's device address, allocated on first use.

        cuBLAS may choose its algorithm by alignment, so that must not depend on the host's
        allocator.
        """
        base, device_copy = base_of(array), self.device_copy(array)
        if not device_copy.address:
            padding = (address_of(base) - address_of(array) // 16 * 16) % ALIGNMENT
            device_copy.address = (
                self.allocate(padding + base.nbytes, device_copy.name or user, MODEL_REMEDY)
                + padding
            )
        return device_copy.address + address_of(array) - address_of(base)

    def sync_to_device(self, device_copy: DeviceCopy) -> None:
        if device_copy.host_is_newer and (base := device_copy.base()) is not None:
            self.stream.upload(device_copy.address, base)
        device_copy.host_is_newer = False

    def sync_to_host(self, device_copies: Iterable[DeviceCopy] | None = None) -> None:
        for device_copy in list(
            self._device_copies.values() if device_copies is None else device_copies
        ):
            if device_copy.device_is_newer and (base := device_copy.base()) is not None:
                self.stream.wait()
                self.stream.download(base, device_copy.address)
            device_copy.device_is_newer = False


def _drop(device_copies: dict[int, DeviceCopy], key: int, pending_frees: list[int]) -> None:
    if address := device_copies.pop(key).address:
        pending_frees.append(address)


@dataclass(eq=False)
class DeviceBlock(MemoryBlock):
    """A memory block on the device. Its host side takes no memory unless the host reads it."""

    memory: DeviceMemory
    pointers: dict[Buffer, Window]
    """Where the launch queue finds each buffer's device address."""
    address: int = 0
    needs_upload: bool = False
    """Whether the contents of a pinned block have yet to be uploaded."""
    _release: Any = field(default=None, repr=False)

    @property
    def host_row_bytes(self) -> int:
        return self.row_bytes if self.buffers[0].persistent else 0

    def allocate(self, rows: int, rows_to_page_in: int) -> None:
        self.sync_to_host()
        if self._release:
            self._release()
        self.address, self.needs_upload = 0, True
        super().allocate(rows, 0)
        widest = max(self.buffers, key=lambda buffer: buffer.row_bytes)
        user = f"layer '{widest.owner}', for {rows:,} rows,"
        self.address = self.memory.allocate(rows * self.row_bytes + 8, user, BATCH_REMEDY)
        self._release = weakref.finalize(self, self.memory.free, self.address)
        for buffer in self.buffers:
            self.pointers[buffer][0] = self.address

    def _contents(self) -> NDArray[Any] | None:
        """The data to keep coherent, if any. There is no address after an out-of-memory error."""
        return self.buffers[0].data if self.address and self.buffers[0].persistent else None

    def sync_to_device(self) -> None:
        if self.needs_upload and (data := self._contents()) is not None:
            self.memory.stream.upload(self.address, data)
        self.needs_upload = False

    def sync_to_host(self) -> None:
        if not self.needs_upload and (data := self._contents()) is not None:
            self.memory.stream.wait()
            self.memory.stream.download(data, self.address)
