"""The kernel language's primitives on Numba's simulator, where one thread runs a whole block.

A warp's lanes are a NumPy vector. As on a GPU, a scalar takes the precision of the vector that it
is combined with, and lanes run in lockstep. One warp does the work of a cooperative block. Every
index is bounds-checked.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.jit import language
from paddlish.jit.abi import ArgType, ArrayType, TupleType, takes_part
from paddlish.jit.cuda import numba_cuda
from paddlish.jit.cuda.retarget import ARRAY_WORDS, Retargeter, Variant
from paddlish.jit.language import Part

MemoryLookup = Callable[[int, str], NDArray[Any]]
"""Given a device address and a dtype, the elements from there to the end of the allocation."""


class _Vector:
    __slots__ = ("values",)
    __array_ufunc__ = None

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values

    def __bool__(self) -> bool:
        raise TypeError("the lanes of a warp must all take the same branch")

    def __neg__(self) -> "_Vector":
        return _Vector(-self.values)

    def __abs__(self) -> "_Vector":
        return _Vector(abs(self.values))

    def __rshift__(self, places: int) -> "_Vector":
        return _Vector((self.values.view(np.uint32) >> places).view(np.int32))


def _cast_like(value: Any, like: NDArray[Any]) -> Any:
    if isinstance(value, _Vector):
        return value.values
    return like.dtype.type(value) if like.dtype.kind == "f" else np.int64(value).astype(like.dtype)


def _define_operator(name: str) -> None:
    apply = getattr(operator, f"__{name}__")
    setattr(_Vector, f"__{name}__", lambda a, b: _Vector(apply(a.values, _cast_like(b, a.values))))
    setattr(_Vector, f"__r{name}__", lambda a, b: _Vector(apply(_cast_like(b, a.values), a.values)))


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "and",
    "or",
    "xor",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
):
    _define_operator(_name)


class _Lanes(NamedTuple):
    first: int
    remaining: int
    group_size: int

    def __add__(self, shift: Any) -> "_Lanes":
        return _Lanes(self.first + shift, self.remaining, self.group_size)


class _View:
    __slots__ = ("memory", "shape", "start", "stride")

    def __init__(self, memory: NDArray[Any], start: int, shape: tuple[int, ...], stride: int):
        self.memory, self.start, self.shape, self.stride = memory, start, shape, stride

    def __len__(self) -> int:
        return self.shape[0]

    def _select(self, key: Any) -> tuple[int, tuple[int, ...], _Lanes | None]:
        keys = key if type(key) is tuple else (key,)
        at, kept, lanes = self.start, [], None
        steps = (self.stride, 1)[-len(self.shape) :]
        for index, size, step in zip(keys, self.shape, steps, strict=False):
            if isinstance(index, slice):
                first = index.start or 0
                kept.append((size if index.stop is None else min(index.stop, size)) - first)
            else:
                first = last = index
                if isinstance(index, _Lanes):
                    first, lanes = index.first, index
                    last = first + min(index.remaining, index.group_size) - 1
                if not 0 <= first <= last < size:
                    raise IndexError(f"{key} lies outside an array of shape {self.shape}")
            at += first * step
        return at, (*kept, *self.shape[len(keys) :]), lanes

    def __getitem__(self, key: Any) -> Any:
        at, shape, lanes = self._select(key)
        if shape:
            return _View(self.memory, at, shape, self.stride)
        if lanes:
            values, count = (
                np.zeros(lanes.group_size, self.memory.dtype),
                min(lanes.remaining, lanes.group_size),
            )
            values[:count] = self.memory[at : at + count].reshape(count)
            return _Vector(values)
        number = self.memory.item(at)
        return np.float64(number) if isinstance(number, float) else number

    def __setitem__(self, key: Any, value: Any) -> None:
        at, _, lanes = self._select(key)
        if lanes:
            count = min(lanes.remaining, lanes.group_size)
            target = self.memory[at : at + count].reshape(count)
            target[:] = value.values[:count] if isinstance(value, _Vector) else value
        else:
            self.memory[at] = value


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: _Vector(function(x.values)) if isinstance(x, _Vector) else function(x)


def _reduction(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def reduce(x: Any) -> Any:
        result = function(x.values).item() if isinstance(x, _Vector) else x
        return np.float64(result) if isinstance(result, float) else result

    return reduce


def _where(condition: Any, yes: Any, no: Any) -> Any:
    vector = next((x for x in (yes, no) if isinstance(x, _Vector)), None)
    test = condition.values if isinstance(condition, _Vector) else condition
    if vector is not None:
        return _Vector(
            np.where(test, _cast_like(yes, vector.values), _cast_like(no, vector.values))
        )
    if isinstance(condition, _Vector):  # An accumulator that is still a scalar.
        return _Vector(np.where(test, yes, no))
    return yes if test else no


def _splat(number: Any, like: Any) -> Any:
    if not isinstance(like, _Vector):
        return number
    dtype = like.values.dtype if isinstance(number, float) else np.int32
    return _Vector(np.full(len(like.values), number, dtype))


def _convert(x: Any, like: Any) -> Any:
    if not isinstance(x, _Vector):
        return x
    return _Vector(x.values.astype(like.values.dtype if isinstance(like, _Vector) else float))


def _binary_exponent(x: Any) -> Any:
    """The exponent field of the bits, as on a GPU."""
    info = np.finfo(np.result_type(x))
    exponent = np.where(abs(x) < info.tiny, info.minexp - 1, np.frexp(x)[1] - 1)
    return np.where(np.isfinite(x), exponent, info.maxexp).astype(info.dtype)[()]


class _Simulator:
    """Retargets kernels to the simulator, for one size of thread group."""

    def __init__(self, group_size: int) -> None:
        self._group_size = group_size
        self.block_y = SimpleNamespace(split=0, splits=1)
        functions = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "log1p")}
        substitutes = {
            math: SimpleNamespace(**vars(math) | functions),
            language.lanes: self._lanes,
            language.blocks: self._lanes,
            language.lane_mask: lambda j: _Vector(np.arange(group_size) < j.remaining),
            language.lane_indices: lambda j: _Vector(
                np.arange(group_size, dtype=np.int32) + j.first
            ),
            language.splat: _splat,
            language.cast_like: _convert,
            language.where: _where,
            language.lane_any: _reduction(np.any),
            language.lane_sum: _reduction(np.sum),
            language.lane_max: _reduction(np.max),
            language.sqrt: _elementwise(np.sqrt),
            language.rint: _elementwise(np.rint),
            language.power_of_two: _elementwise(np.exp2),
            language.binary_exponent: _elementwise(_binary_exponent),
            language.as_matrix: lambda x, rows, n: _View(x.memory, x.start, (rows, n), n),
        }
        self.retarget = Retargeter(group_size, substitutes)

    def _lanes(self, count: int, block: None = None) -> Iterator[_Lanes]:
        group_size = self._group_size
        for first in range(
            self.block_y.split * group_size, count, self.block_y.splits * group_size
        ):
            yield _Lanes(first, count - first, group_size)


_simulator = functools.cache(_Simulator)


def launch(
    variant: Variant, grid: tuple[int, int, int], words_at: int, fault_at: int, memory: MemoryLookup
) -> None:
    """Run a kernel as `build` would have compiled it."""
    simulator, fault = _simulator(variant.group_size), memory(fault_at, "int64")
    kernel, parts_per_block = (
        simulator.retarget(variant.signature.kernel),
        variant.block[0] // variant.group_size,
    )

    def unpack(kind: ArgType, words: Iterator[int]) -> Any:
        if isinstance(kind, ArrayType):
            address, rows, columns, stride = (next(words) for _ in range(ARRAY_WORDS))
            shape = (rows, columns) if kind.ndim == 2 else (rows * columns,)
            return _View(memory(address, kind.dtype), 0, shape, stride)
        if isinstance(kind, TupleType):
            members = [unpack(member, words) for member in kind.members]
            return tuple(members) if kind.cls is tuple else kind.cls(*members)
        if kind is float:
            return np.float64(struct.unpack("d", struct.pack("q", next(words)))[0])
        return kind(next(words)) if kind in (int, bool) else simulator.retarget(kind)

    def run_block(block: int, split: int, merged: int) -> None:
        argument_words = memory(words_at - 8 * variant.word_count * merged, "int64")[
            : variant.word_count
        ]
        words = iter(argument_words.tolist())
        parts, launch_id = next(words), next(words)
        arguments = [unpack(kind, words) for kind in variant.signature.arg_types]
        simulator.block_y.split, simulator.block_y.splits = split, grid[1]
        # In reverse, to expose any result that depends on the order of the parts.
        for number in reversed(
            range(block * parts_per_block, min(parts, (block + 1) * parts_per_block))
        ):
            leading = [Part(number, parts)] if takes_part(variant.signature.kernel) else []
            with np.errstate(all="ignore"):
                if fault[0] >= launch_id and (status := kernel(*leading, *arguments)):
                    fault[0] = min(fault[0], launch_id + status)

    numba_cuda.simulate(run_block, grid)
