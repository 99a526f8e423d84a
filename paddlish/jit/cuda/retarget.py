"""Retargets kernels to CUDA or its simulator, by copying them with other primitives in scope.

A `Part` is run by a thread group: a warp, or a single thread. In a `lanes` loop each thread takes
one column. Elsewhere all threads of the group run the same code on the same values.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from paddlish.jit import language
from paddlish.jit.abi import ArgType, ArrayType, Signature, TupleType
from paddlish.jit.fingerprint import fingerprint, functions_reached
from paddlish.jit.language import SUBROUTINES, Array, BlockSize, Part, inline, thread_range

WARP = 32
BLOCK_THREADS = 128
BLOCK_WARPS = 16
"""The warps in a cooperative thread block, which runs a single part."""


class AtStep(NamedTuple):
    """Marks an array that `slice_arguments` slices to the current time step's row."""

    array: Any


class AtSample(NamedTuple):
    """Marks an array that `slice_arguments` slices to the current sample's row."""

    array: Any


def slice_arguments(
    arguments: tuple[Any, ...], part: Part, row: int, sample: int
) -> tuple[Any, ...]:
    """`part`, then the arguments, with the marked ones sliced to one sample at one time step."""
    indices = {AtStep: row, AtSample: sample}
    return part, *(x.array[indices[type(x)] :][:1] if type(x) in indices else x for x in arguments)


def sync_threads() -> None:
    """`__syncthreads`: wait for the block's other warps, and see what they have stored."""


PRIMITIVES: frozenset[Callable[..., Any]] = frozenset(
    [
        language.lanes,
        language.blocks,
        language.lane_mask,
        language.lane_indices,
        language.splat,
        language.cast_like,
        language.where,
        language.lane_any,
        language.lane_sum,
        language.lane_max,
        language.sqrt,
        language.rint,
        language.power_of_two,
        language.binary_exponent,
        language.prefetch,
        language.as_matrix,
    ]
)
"""The primitives that exist on the GPU. A kernel that needs any other runs on the host."""

# A launch's argument words begin with this header. An array takes four, and a scalar one.
PARTS, LAUNCH_ID, HEADER = range(3)
ADDRESS, ROWS, COLUMNS, STRIDE, ARRAY_WORDS = range(5)
NO_FAULT = 2**63 - 1
"""The fault word holds the least launch id + status among the kernels that have failed."""


@dataclass(frozen=True)
class Variant:
    """A kernel specialised for its argument types and its thread layout."""

    signature: Signature
    group_size: int
    """The threads in a part: WARP or 1."""
    is_cooperative: bool = False
    """Whether BLOCK_WARPS warps divide each part's `lanes` loops among them."""

    @property
    def block(self) -> tuple[int, int]:
        return (WARP, BLOCK_WARPS) if self.is_cooperative else (BLOCK_THREADS, 1)

    @property
    def word_count(self) -> int:
        return HEADER + sum(map(_word_count, self.signature.arg_types))


def without_blocks(signature: Signature) -> Signature:
    """A thread group's width is fixed, so calls that differ only in a `Block` are one variant."""
    kinds = tuple(None if isinstance(kind, BlockSize) else kind for kind in signature.arg_types)
    return Signature(signature.kernel, kinds)


def is_portable(signature: Signature) -> bool:
    """Whether every primitive that the kernel reaches exists on the GPU."""
    reached = functions_reached(signature.kernel, signature.arg_types)
    return all(function in SUBROUTINES for function in reached - PRIMITIVES)


def has_lanes(signature: Signature) -> bool:
    reached = functions_reached(signature.kernel, signature.arg_types)
    return language.lanes in reached or language.blocks in reached


def _word_count(kind: ArgType) -> int:
    if isinstance(kind, TupleType):
        return sum(map(_word_count, kind.members))
    return ARRAY_WORDS if isinstance(kind, ArrayType) else kind in (bool, int, float)


@inline
def unbalanced_span_range(part: Part, spans: Array) -> range:
    """Divide spans by count. The GPU has a part for each span, so there is nothing to balance."""
    return thread_range(part, len(spans))


@inline
def _no_prefetch(row: Array) -> None:
    pass


DEVICE_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {language.prefetch: _no_prefetch}
"""What the GPU calls in place of a CPU function. Add entries at import, before any retargeting."""


class Retargeter:
    """Copies a function and its callees, with `substitutes` for their primitives and modules.

    `register` is called with each copy.
    """

    def __init__(
        self,
        group_size: int,
        substitutes: Mapping[Any, Any],
        register: Callable[[FunctionType], object] = lambda _: None,
    ) -> None:
        self._group_size, self._register = group_size, register
        self._substitutes = dict(substitutes)
        self._copies: dict[tuple[FunctionType, str], FunctionType] = {}
        for original, replacement in DEVICE_FUNCTIONS.items():
            self._substitutes[original] = self(replacement)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, BlockSize):
            return None
        if not isinstance(value, FunctionType | ModuleType):
            return value
        if value in self._substitutes or isinstance(value, ModuleType) or value not in SUBROUTINES:
            return self._substitutes.get(value, value)
        if (key := (value, fingerprint(value))) not in self._copies:
            self._copy(value, key)
        return self._copies[key]

    def _copy(self, function: FunctionType, key: tuple[FunctionType, str]) -> None:
        scope: dict[str, Any] = {"__name__": function.__module__}
        cells = tuple(CellType() for _ in function.__code__.co_freevars)
        copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        self._copies[key] = copy  # Already, as it may call itself.
        names = set(_names_in(function.__code__))
        for name in names & function.__globals__.keys():
            scope[name] = self._global(name, function.__globals__[name], names)
        if abs in self._substitutes:
            scope["abs"] = self._substitutes[abs]
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._global("", original.cell_contents, names)
        self._register(copy)

    def _global(self, name: str, value: Any, names: set[str]) -> Any:
        if name == "LANES":
            return self._group_size
        if isinstance(value, ModuleType) and _defines_kernel_code(value):
            used = ModuleType(value.__name__)
            for each in names & vars(value).keys():
                setattr(used, each, self._global(each, getattr(value, each), set()))
            return used
        return self(value)


def _defines_kernel_code(module: ModuleType) -> bool:
    functions = (x for x in vars(module).values() if isinstance(x, FunctionType))
    return module.__name__.startswith("paddlish.") or any(x in SUBROUTINES for x in functions)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
