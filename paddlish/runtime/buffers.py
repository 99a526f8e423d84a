"""Buffers whose row count varies with the batch, and the strided views that kernels are given."""

import mmap
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike, NDArray

from paddlish.errors import ResourceError
from paddlish.jit.abi import ArrayArgument, ArrayType, array_type
from paddlish.resources import available_memory, format_size

CACHE_LINE = 64
_MIN_CHECKED_BYTES = 1 << 24
"""Below this, asking the system for its free memory takes longer than filling the buffer."""

Window = NDArray[np.int64]
"""(first row, row count), in memory that kernels can read and write."""


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """The system supplies each page when it is first written, so unused rows cost nothing."""
    return _aligned(np.zeros, shape, dtype)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    size = prod(shape) * np.dtype(dtype).itemsize
    raw: NDArray[np.uint8] = allocate(size + CACHE_LINE, np.uint8)
    skip = -address_of(raw) % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def page_in(*zeros: NDArray[Any]) -> None:
    """Pre-fault these contiguous arrays, so that their memory stops counting as available."""
    for array in zeros:
        array.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE] = 0


def address_of(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def words(*values: int) -> NDArray[np.int64]:
    """An array of 64-bit machine words."""
    return np.array(values, np.int64)


def step_window(size: int = 2) -> Window:
    """A window that a thread writes at every step, padded against false sharing."""
    return aligned_zeros((2 * CACHE_LINE // 8,), np.int64)[:size]


class Extent:
    """A dynamic dimension: the row count of many buffers, which grow when a batch needs more."""

    def __init__(self, count: int = 0) -> None:
        self.descriptor = words(0, count, count)
        """(0, row count, capacity). The first two are the window on all rows."""
        self._blocks: list[MemoryBlock] = []
        self._paged_in = 0

    def add_blocks(self, blocks: "Iterable[MemoryBlock]") -> None:
        """Register and allocate the memory blocks of a tape."""
        self._blocks += blocks
        self._allocate(0, "the model", "use narrower layers")

    def grow(self) -> None:
        # Spare rows are not touched until a batch needs them, so they take no memory.
        advice = "a batch", "lower batch_size or shorten the samples"
        with suppress(ResourceError):  # On a GPU they take some, and the batch may fit without.
            return self._allocate(int(self.descriptor[1]) // 2, *advice)
        self._allocate(0, *advice)

    def _allocate(self, spare_rows: int, requester: str, remedy: str) -> None:
        rows = int(self.descriptor[1])
        row_bytes = sum(block.host_row_bytes for block in self._blocks)
        size = rows * row_bytes
        is_large = size >= _MIN_CHECKED_BYTES
        if is_large:
            available = available_memory() + self._paged_in
            if size > available:
                raise ResourceError(
                    f"{requester} needs {format_size(size)} of memory for {rows:,} rows, but only "
                    f"{format_size(available)} are available. "
                    f"{self._describe_largest_buffer(rows)}; {remedy}."
                )
            spare_rows = min(spare_rows, (available - size) // row_bytes // 2)
            self._paged_in = size
        self.descriptor[2] = 0  # If a block fails, the next batch must ask again.
        for block in self._blocks:
            block.allocate(rows + spare_rows, rows if is_large else 0)
        self.descriptor[2] = rows + spare_rows

    def _describe_largest_buffer(self, rows: int) -> str:
        buffers = (buffer for block in self._blocks for buffer in block.buffers)
        widest = max(buffers, key=lambda buffer: buffer.row_bytes)
        return f"Layer '{widest.owner}' takes {format_size(rows * widest.row_bytes)} or more"


@dataclass(eq=False)
class Buffer:
    extent: Extent
    width: int
    dtype: np.dtype[Any]
    owner: str = ""
    persistent: bool = False
    """Whether the contents outlast their last use on the tape. Other buffers' memory is reused."""
    pointer: NDArray[np.int64] = field(default_factory=lambda: words(0))
    data: NDArray[Any] | None = None
    """Its elements, flattened."""

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def point_at(self, array: NDArray[Any]) -> None:
        self.data = array.reshape(-1).view(self.dtype)
        self.pointer[0] = address_of(array)

    def view(self) -> "View":
        return View(self, self.extent.descriptor, 0, self.width, self.width)


@dataclass(eq=False)
class MemoryBlock:
    """One allocation, which buffers of one extent share because their lifetimes are disjoint."""

    buffers: list[Buffer]

    @property
    def row_bytes(self) -> int:
        return max(buffer.row_bytes for buffer in self.buffers)

    @property
    def host_row_bytes(self) -> int:
        return self.row_bytes

    def allocate(self, rows: int, rows_to_page_in: int) -> None:
        size = (rows * self.row_bytes + 7) // 8 * 8
        first = self.buffers[0]
        memory = (aligned_zeros if first.persistent else aligned_empty)((size,), np.uint8)
        old_data = first.data if first.persistent else None
        height = int(first.extent.descriptor[1])
        for buffer in self.buffers:
            # Centre each buffer, so that a thread's rows lie in memory that it used last.
            margin = (self.row_bytes - buffer.row_bytes) * height // 2
            buffer.point_at(memory[margin - margin % CACHE_LINE :])
        page_in(memory[: rows_to_page_in * self.row_bytes])
        if old_data is not None:
            memory[: old_data.nbytes] = old_data.view(np.uint8)[:size]


@final
@dataclass(frozen=True, eq=False)
class View(ArrayArgument):
    """The rows of `buffer` in `window`, and `width` columns from `offset`. All are in elements."""

    buffer: Buffer
    window: Window
    offset: int
    width: int
    stride: int
    ndim: int = 2
    static_stride: bool = False
    """Whether kernels are specialised for this stride."""

    @staticmethod
    def of(array: NDArray[Any]) -> "View":
        """A view of a C-contiguous array that the caller owns. `rebind` swaps in another."""
        width = array.shape[1] if array.ndim == 2 else 1
        view = Buffer(Extent(), width, array.dtype, persistent=True).view()
        view.rebind(array)
        return replace(view, ndim=array.ndim)

    def rebind(self, array: NDArray[Any]) -> None:
        if not array.flags.c_contiguous or array.dtype != self.buffer.dtype:
            raise ValueError(f"kernels need a contiguous array of {self.buffer.dtype}")
        self.buffer.point_at(array)
        self.window[1] = len(array)

    def arg_type(self) -> ArrayType:
        return array_type(self.buffer.dtype, self.ndim, self.stride if self.static_stride else None)

    def words(self) -> tuple[int, int, int, int, int]:
        pointer, window = address_of(self.buffer.pointer), address_of(self.window)
        return pointer, window, self.offset, self.width, self.stride

    @property
    def is_contiguous(self) -> bool:
        return self.width == self.stride

    @property
    def has_all_columns(self) -> bool:
        """Whether it has every column of its buffer, in the buffer's own shape."""
        return self.offset == 0 and self.width == self.stride == self.buffer.width

    @property
    def is_all_rows(self) -> bool:
        """Whether its window is an extent's own, and not that of a step."""
        return len(self.window) > 2

    def columns(self, start: int, width: int) -> "View":
        return replace(self, offset=self.offset + start, width=width)

    def with_window(self, window: Window) -> "View":
        return replace(self, window=window)

    def reshaped(self, window: Window, width: int, offset: int = 0) -> "View":
        return View(self.buffer, window, self.offset + offset, width, width)

    def broadcast_row(self, window: Window) -> "View":
        """The first row, broadcast to each row of `window`."""
        return replace(self, window=window, stride=0)

    def for_lookups(self) -> "View":
        """Make a tiny stride static, or indexing a row would take longer than adding it."""
        return replace(self, static_stride=self.stride <= 2)

    def flat(self) -> "View":
        if not self.is_contiguous:
            raise ValueError("only a contiguous view has a flat form")
        return replace(self, ndim=1)

    def array(self) -> NDArray[Any]:
        """A NumPy view of the current rows. It is valid until the tape runs again."""
        first, count = self.window[:2].tolist()
        dtype = self.buffer.dtype
        if not count or self.buffer.data is None:
            return np.empty((0, self.width), dtype)
        start = (self.offset + first * self.stride) * dtype.itemsize
        strides = (self.stride * dtype.itemsize, dtype.itemsize)
        return np.ndarray((count, self.width), dtype, self.buffer.data, start, strides)
