"""Collation in a kernel that reads the Python objects directly, with no per-sample bytecode."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.data.collate.layouts import has_known_layouts
from paddlish.data.collate.python import PythonCollator
from paddlish.graph.slots import SKIP, DataType, Slot
from paddlish.jit.call import BoundKernel
from paddlish.kernels.io import collate as kernels
from paddlish.kernels.io.collate import CAPACITY, OFFSETS, REQUIRED, VALUES, WEIGHTS

_INITIAL_CAPACITY = 1 << 11
_LEAF_TYPES = {
    DataType.Dense: kernels.ROW,
    DataType.SparseNonValue: kernels.IDS,
    DataType.SparseValue: kernels.PAIRS,
    DataType.Index: kernels.IDS,
}


class _KernelCollator:
    """Owns the arrays that the collation kernel fills, and grows them on demand."""

    def __init__(self, slots: Sequence[Slot], *, bare: bool = False) -> None:
        descriptors = np.zeros((len(slots), kernels.DESCRIPTOR_SIZE), np.int64)
        self._slots = [
            _SlotArrays(slot, descriptor)
            for slot, descriptor in zip(slots, descriptors, strict=True)
        ]
        self._rejected: list[Any] = []
        state = np.array([0, 0, 0, id(self._rejected), bare])
        self._state = state.data
        self._kernel: BoundKernel | None = None
        if has_known_layouts():
            python = kernels.CPythonLayout.current()
            self._kernel = BoundKernel(
                kernels.collate_samples, python, state, descriptors, uses_python=True
            )
        self._full_columns: dict[str, Column] = {}

    def _collate(self, samples: Iterator[Any], total: int) -> Iterator[Any] | None:
        """Collate until there are `total`. At an unsupported sample, return it and the rest."""
        if self._kernel is None:  # Every sample is unsupported.
            return samples
        self._state[kernels.LIMIT] = total
        rest = samples
        while True:
            self._state[kernels.SAMPLES] = id(rest)
            if (status := self._kernel()) not in (kernels.FULL, kernels.UNSUPPORTED):
                return None
            rest = chain([self._rejected.pop()], samples)
            if status == kernels.UNSUPPORTED:
                return rest
            self._full_columns = {}
            for slot in self._slots:
                slot.grow()


class ReusableCollator(_KernelCollator):
    """Collates into the same arrays on every call, so that a program has nothing to rebind."""

    def fill(self, samples: Iterable[Any], count: int) -> dict[str, Column] | None:
        """Columns with spare capacity, valid until the next call. None if any is unsupported."""
        self._state[kernels.COUNT] = 0
        self._collate(iter(samples), count)
        if self._state[kernels.COUNT] < count:
            return None
        self._full_columns = self._full_columns or {
            slot.name: slot.full_column() for slot in self._slots
        }
        return self._full_columns


class NativeCollator(_KernelCollator):
    """Collates natively. From the first unsupported sample on, the rest go to `fallback`."""

    def __init__(self, slots: Sequence[Slot], fallback: PythonCollator) -> None:
        super().__init__(slots, bare=fallback.bare)
        self._fallback = fallback

    def __len__(self) -> int:
        return self._state[kernels.COUNT] + len(self._fallback)

    def take(self, samples: Iterator[Any], limit: int) -> None:
        """Take up to `limit` samples. Only the user's own code can raise here."""
        total = len(self) + limit
        rest = samples if len(self._fallback) else self._collate(samples, total)
        if rest is not None:
            self._fallback.take(rest, total - len(self))

    def drain(self) -> tuple[int, dict[str, Column]]:
        """Remove and return the count and the columns of the samples that the kernel took."""
        count, self._state[kernels.COUNT] = self._state[kernels.COUNT], 0
        return count, {slot.name: slot.column(count) for slot in self._slots}


class _SlotArrays:
    """The arrays that the kernel fills for one slot, and the descriptor that points to them."""

    def __init__(self, slot: Slot, descriptor: NDArray[np.int64]) -> None:
        self.name = sys.intern(slot.name)  # Dict lookup is faster by identity.
        self._type = input_type = slot.type
        self._descriptor = descriptor
        leaf = _LEAF_TYPES[input_type.type]
        if input_type.type == DataType.Index and not input_type.depth:
            leaf = kernels.ID
        lowest = SKIP if slot.may_skip else 0
        descriptor[:VALUES] = (
            id(self.name),
            leaf,
            input_type.depth,
            input_type.dim,
            lowest,
            slot.id_limit,
        )
        self._arrays: dict[int, NDArray[Any]] = {
            VALUES: np.empty(0, np.float32 if input_type.type == DataType.Dense else np.int32),
            WEIGHTS: np.empty(0, np.float32),
        } | {OFFSETS + level: np.zeros(1, np.int64) for level in range(input_type.depth)}
        descriptor[VALUES + REQUIRED :] = _INITIAL_CAPACITY
        self.grow()

    def grow(self) -> None:
        for index, old in self._arrays.items():
            if (required := self._descriptor[index + REQUIRED]) > len(old):
                self._reallocate(index, 2 * required)[: len(old)] = old

    def full_column(self) -> Column:
        """The arrays themselves, whatever part of them is in use."""
        values, weights, *offsets = self._arrays.values()
        if self._type.type == DataType.Dense:
            values = values[: len(values) - len(values) % self._type.dim]
            values = values.reshape(-1, self._type.dim)
        has_weights = self._type.type == DataType.SparseValue
        return Column(values, tuple(offsets), weights if has_weights else None)

    def column(self, rows: int) -> Column:
        offsets = []
        for level in range(self._type.depth):
            offsets.append(self._arrays[OFFSETS + level][: rows + 1].copy())
            rows = int(offsets[-1][-1])
        if self._type.type == DataType.Dense:
            values = self._take_prefix(VALUES, rows * self._type.dim).reshape(rows, self._type.dim)
            return Column(values, tuple(offsets))
        has_weights = self._type.type == DataType.SparseValue
        weights = self._take_prefix(WEIGHTS, rows) if has_weights else None
        return Column(self._take_prefix(VALUES, rows), tuple(offsets), weights)

    def _take_prefix(self, index: int, count: int) -> NDArray[Any]:
        """The first `count` items. A nearly full array is handed over and replaced, not copied."""
        array = self._arrays[index]
        if count > _INITIAL_CAPACITY:
            self._reallocate(index, count + count // 16)
            if count >= len(array) - len(array) // 8:
                return array[:count]
        return array[:count].copy()

    def _reallocate(self, index: int, length: int) -> NDArray[Any]:
        self._arrays[index] = array = np.empty(length, self._arrays[index].dtype)
        self._descriptor[index], self._descriptor[index + CAPACITY] = array.ctypes.data, length
        return array
