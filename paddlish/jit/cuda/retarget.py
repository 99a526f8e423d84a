"""Copies of kernels whose primitives are those of a card, or of its simulator.

A part is a group of threads: a warp, or a single thread. They take a column each in a `lanes` loop,
and all run the rest of the code alike.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from paddlish.jit import language
from paddlish.jit.abi import ArrayKind, Kind, Signature, TupleKind
from paddlish.jit.language import SUBROUTINES, Array, Block, Part, inline, share
from paddlish.kernels.cpu.gather_scatter import share_spans

WARP = 32
BLOCK_THREADS = 128
TEAM = 16
"""The warps in a block that is one part."""


class AtStep(NamedTuple):
    """An array of which `narrowed` gives the current step's row."""

    array: Array


class AtSample(NamedTuple):
    array: Array


def narrowed(arguments: tuple[Any, ...], part: Part, row: int, sample: int) -> tuple[Any, ...]:
    """`part`, and then the arguments as one sample sees them at one step."""
    places = {AtStep: row, AtSample: sample}
    return part, *(x.array[places[type(x)] :][:1] if type(x) in places else x for x in arguments)


def meet_team() -> None:
    """Wait for the block's other warps, and see what they have stored."""


PRIMITIVES = frozenset(
    getattr(language, name)
    for name in """lanes blocks inside column_numbers spread convert where any_lane lane_sum
    lane_max sqrt nearest power_of_two binary_exponent prefetch as_matrix""".split()  # noqa: SIM905
)
"""Those that a card has. A kernel that needs another runs on the host."""

# A launch's words begin with these. An array then takes four, and any other argument one.
PARTS, TICKET, HEADER = range(3)
ADDRESS, ROWS, COLUMNS, STRIDE, ARRAY_WORDS = range(5)
NO_FAULT = 2**63 - 1
"""The fault cell holds the least ticket + status of the kernels that have returned one."""


@dataclass(frozen=True)
class Variant:
    """A kernel as a card runs it."""

    signature: Signature
    group: int
    """The threads in a part: WARP or 1."""
    is_team: bool = False
    """Whether TEAM such warps share each part's `lanes` loops."""

    @property
    def block(self) -> tuple[int, int]:
        return (WARP, TEAM) if self.is_team else (BLOCK_THREADS, 1)

    @property
    def words(self) -> int:
        return HEADER + sum(map(_words, self.signature.kinds))


def without_blocks(signature: Signature) -> Signature:
    """A group has one width, so calls that differ only in a `Block` are one variant."""
    kinds = tuple(None if isinstance(kind, Block) else kind for kind in signature.kinds)
    return Signature(signature.kernel, kinds)


def _words(kind: Kind) -> int:
    if isinstance(kind, TupleKind):
        return sum(map(_words, kind.members))
    return ARRAY_WORDS if isinstance(kind, ArrayKind) else kind in (bool, int, float)


@inline
def _share_evenly(part: Part, spans: Array) -> range:
    """With a part for each span, there is nothing to balance."""
    return share(part, len(spans))


@inline
def _no_prefetch(row: Array) -> None:
    pass


class Port:
    """`swaps` maps primitives and modules to their stand-ins. `register` sees each new function."""

    def __init__(
        self,
        group: int,
        swaps: Mapping[Any, Any],
        register: Callable[[FunctionType], object] = lambda _: None,
    ) -> None:
        self._group, self._register = group, register
        self._ported: dict[Any, Any] = dict(swaps)
        self._ported[share_spans] = self(_share_evenly)
        self._ported[language.prefetch] = self(_no_prefetch)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Block):
            return None
        if not isinstance(value, FunctionType | ModuleType):
            return value
        if value not in self._ported and value in SUBROUTINES:
            self._copy(value)
        return self._ported.get(value, value)

    def _copy(self, function: Any) -> None:
        scope: dict[str, Any] = {"__name__": function.__module__}
        copy = FunctionType(function.__code__, scope, argdefs=function.__defaults__)
        self._ported[function] = copy
        names = set(_names(function.__code__))
        for name in names & function.__globals__.keys():
            scope[name] = self._global(name, function.__globals__[name], names)
        if abs in self._ported:
            scope["abs"] = self._ported[abs]
        self._register(copy)

    def _global(self, name: str, value: Any, names: set[str]) -> Any:
        if name == "LANES":
            return self._group
        if isinstance(value, ModuleType) and value.__name__.startswith("paddlish."):
            used = ModuleType(value.__name__)
            for each in names & vars(value).keys():
                setattr(used, each, self._global(each, getattr(value, each), set()))
            return used
        return self(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
