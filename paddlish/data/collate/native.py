"""Packs and checks samples in a kernel, with no Python for each."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.data.collate.python import Stage
from paddlish.data.packed import Column
from paddlish.graph.slots import SKIP, DataType, Slot
from paddlish.jit.call import Direct
from paddlish.kernels.io import collate as kernels
from paddlish.kernels.io.collate import OFFSETS, ROOM, VALUES, WANTED, WEIGHTS

_FIRST_ROOM = 1 << 11
_LEAVES = {
    DataType.Dense: kernels.ROW,
    DataType.SparseNonValue: kernels.IDS,
    DataType.SparseValue: kernels.PAIRS,
    DataType.Index: kernels.IDS,
}


class NativePacker:
    """Fills arrays of its own with the samples that the kernel takes."""

    def __init__(self, slots: Sequence[Slot], *, bare: bool = False) -> None:
        plan = np.zeros((len(slots), kernels.SLOT_WORDS), np.int64)
        self._slots = [_SlotArrays(slot, words) for slot, words in zip(slots, plan, strict=True)]
        self._refused: list[Any] = []
        state = np.array([0, 0, 0, id(self._refused), bare])
        self._state = state.data
        python = kernels.Python.running()
        self._kernel = Direct(kernels.pack_samples, python, state, plan, uses_python=True)
        self._whole: dict[str, Column] = {}

    def _pack(self, samples: Iterator[Any], total: int) -> Iterator[Any] | None:
        """Pack until there are `total`. At a sample that it cannot take, it gives the rest."""
        self._state[kernels.LIMIT] = total
        rest = samples
        while True:
            self._state[kernels.SAMPLES] = id(rest)
            if (status := self._kernel()) not in (kernels.FULL, kernels.ODD):
                return None
            rest = chain([self._refused.pop()], samples)
            if status == kernels.ODD:
                return rest
            self._whole = {}
            for slot in self._slots:
                slot.grow()


class Tray(NativePacker):
    """Packs into the memory that it used last time, so that a program has nothing to rebind."""

    def fill(self, samples: Iterable[Any], count: int) -> dict[str, Column] | None:
        """Columns with room to spare, valid until the next call. None if any sample is odd."""
        self._state[kernels.COUNT] = 0
        self._pack(iter(samples), count)
        if self._state[kernels.COUNT] < count:
            return None
        self._whole = self._whole or {slot.name: slot.whole() for slot in self._slots}
        return self._whole


class NativeStage(NativePacker):
    """From the first sample that the kernel does not take, the rest go to `others`."""

    def __init__(self, slots: Sequence[Slot], others: Stage) -> None:
        super().__init__(slots, bare=others.bare)
        self._others = others

    def __len__(self) -> int:
        return self._state[kernels.COUNT] + len(self._others)

    def take(self, samples: Iterator[Any], limit: int) -> None:
        """Take up to `limit` samples. Only the user's own code can raise here."""
        total = len(self) + limit
        rest = samples if len(self._others) else self._pack(samples, total)
        if rest is not None:
            self._others.take(rest, total - len(self))

    def drain(self) -> tuple[int, dict[str, Column]]:
        """Hand over the samples that the kernel took, and their count."""
        count, self._state[kernels.COUNT] = self._state[kernels.COUNT], 0
        return count, {slot.name: slot.column(count) for slot in self._slots}


class _SlotArrays:
    """The arrays that the kernel fills for one slot, and the words that tell it where they are."""

    def __init__(self, slot: Slot, words: NDArray[np.int64]) -> None:
        self.name = sys.intern(slot.name)  # A dict finds the very same string sooner.
        self._kind = kind = slot.type
        self._words = words
        leaf = _LEAVES[kind.type]
        if kind.type == DataType.Index and not kind.depth:
            leaf = kernels.ID
        lowest = SKIP if slot.may_skip else 0
        words[:VALUES] = id(self.name), leaf, kind.depth, kind.dim, lowest, slot.id_limit
        self._arrays: dict[int, NDArray[Any]] = {
            VALUES: np.empty(0, np.float32 if kind.type == DataType.Dense else np.int32),
            WEIGHTS: np.empty(0, np.float32),
        } | {OFFSETS + level: np.zeros(1, np.int64) for level in range(kind.depth)}
        words[VALUES + WANTED :] = _FIRST_ROOM
        self.grow()

    def grow(self) -> None:
        for at, old in self._arrays.items():
            if (wanted := self._words[at + WANTED]) > len(old):
                self._renew(at, 2 * wanted)[: len(old)] = old

    def whole(self) -> Column:
        """The arrays themselves, whatever part of them is in use."""
        values, weights, *offsets = self._arrays.values()
        if self._kind.type == DataType.Dense:
            values = values[: len(values) - len(values) % self._kind.dim]
            values = values.reshape(-1, self._kind.dim)
        has_weights = self._kind.type == DataType.SparseValue
        return Column(values, tuple(offsets), weights if has_weights else None)

    def column(self, rows: int) -> Column:
        offsets = []
        for level in range(self._kind.depth):
            offsets.append(self._arrays[OFFSETS + level][: rows + 1].copy())
            rows = int(offsets[-1][-1])
        if self._kind.type == DataType.Dense:
            values = self._first(VALUES, rows * self._kind.dim).reshape(rows, self._kind.dim)
            return Column(values, tuple(offsets))
        has_weights = self._kind.type == DataType.SparseValue
        weights = self._first(WEIGHTS, rows) if has_weights else None
        return Column(self._first(VALUES, rows), tuple(offsets), weights)

    def _first(self, at: int, count: int) -> NDArray[Any]:
        """An array that is nearly full is given away, which spares a copy."""
        array = self._arrays[at]
        if count > _FIRST_ROOM:
            self._renew(at, count + count // 16)
            if count >= len(array) - len(array) // 8:
                return array[:count]
        return array[:count].copy()

    def _renew(self, at: int, length: int) -> NDArray[Any]:
        self._arrays[at] = array = np.empty(length, self._arrays[at].dtype)
        self._words[at], self._words[at + ROOM] = array.ctypes.data, length
        return array
