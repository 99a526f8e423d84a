"""Compile a kernel for a card. Its entry takes the address of its words, and of the fault cell."""

import functools
from collections.abc import Iterator
from itertools import count
from math import prod
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from paddlish.jit.abi import ArrayKind, Kind, TupleKind, takes_part
from paddlish.jit.cpu.intrinsic import WORD, Code, Rule, Type
from paddlish.jit.cpu.views import Fields, read_argument
from paddlish.jit.cuda import intrinsics, numba_cuda
from paddlish.jit.cuda.intrinsics import CardView, pointer_to, primitive, special
from paddlish.jit.cuda.retarget import ARRAY_WORDS, Port, Variant
from paddlish.jit.language import Part

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
_PART = types.NamedUniTuple(types.int64, 2, Part)


@functools.cache
def _port(group: int) -> Port:
    def register(function: Any) -> None:
        register_jitable(forceinline=True)(function)

    return Port(group, intrinsics.primitives(group), register)


def to_ptx(variant: Variant, capability: tuple[int, int]) -> str:
    kernel = _port(variant.group)(variant.signature.kernel)
    unpack = primitive(functools.partial(_unpacking, variant))

    def entry(words: int, fault: int) -> None:
        part, ticket, arguments = unpack(words)
        if part.number < part.total and _load(fault) >= ticket:
            _report(fault, ticket, kernel(*arguments))

    entry.__qualname__ = variant.signature.kernel.__name__
    return numba_cuda.compile_kernel(
        entry, (types.int64, types.int64), capability, prod(variant.block)
    )


def _numba_type(kind: Kind, group: int) -> Type:
    if isinstance(kind, ArrayKind):
        return CardView(getattr(types, kind.dtype), kind.ndim, group)
    if isinstance(kind, TupleKind):
        members = [_numba_type(member, group) for member in kind.members]
        return types.BaseTuple.from_types(members, kind.cls)
    return _NUMBERS.get(kind) or numba_cuda.type_of(_port(group)(kind))


def _unpacking(variant: Variant, address: Type) -> Rule:
    """The grid's third axis counts launches that were joined. Their words lie one below another."""
    leading = [_PART] if takes_part(variant.signature.kernel) else []
    kinds = [_numba_type(kind, variant.group) for kind in variant.signature.kinds]
    arguments = types.Tuple([*leading, *kinds])
    result = types.Tuple([_PART, types.int64, arguments])

    def emit(context: Any, builder: Any, first: Code) -> Code:
        back = builder.mul(special(builder, "ctaid.z"), WORD(8 * variant.words))
        cells = pointer_to(builder, builder.sub(first, back), WORD)
        words = (builder.load(builder.gep(cells, [WORD(at)])) for at in count())
        before = builder.mul(special(builder, "ctaid.x"), WORD(variant.block[0]))
        number = builder.udiv(builder.add(before, special(builder, "tid.x")), WORD(variant.group))
        part, ticket = context.make_tuple(builder, _PART, [number, next(words)]), next(words)
        values = [part for _ in leading] + [
            read_argument(context, builder, x, words, _locate) for x in kinds
        ]
        packed = context.make_tuple(builder, arguments, values)
        return context.make_tuple(builder, result, [part, ticket, packed])

    return result, emit


def _locate(context: Any, builder: Any, kind: Type, words: Iterator[Code]) -> Fields:
    address, rows, columns, stride = (next(words) for _ in range(ARRAY_WORDS))
    data = pointer_to(builder, address, context.get_value_type(kind.dtype))
    return Fields(data, [rows, columns], stride)


@primitive
def _load(address: Type) -> Rule:
    return types.int64, lambda _, builder, at: builder.load(pointer_to(builder, at, WORD))


@primitive
def _report(address: Type, ticket: Type, status: Type) -> Rule:
    def emit(context: Any, builder: Any, at: Code, base: Code, result: Code) -> None:
        if status != types.none:
            result = context.cast(builder, result, status, types.int64)
            with builder.if_then(cgutils.is_not_null(builder, result), likely=False):
                cell = pointer_to(builder, at, WORD)
                builder.atomic_rmw("min", cell, builder.add(base, result), "monotonic")

    return types.none, emit
