"""Compiles a kernel to PTX. Its entry takes the addresses of its arguments and the fault word."""

import functools
from collections.abc import Iterator
from itertools import count
from math import prod
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from paddlish.jit.abi import ArgType, ArrayType, TupleType, takes_part
from paddlish.jit.cpu.lowering import WORD, IRValue, Lowering, Type
from paddlish.jit.cpu.views import ViewFields, read_argument
from paddlish.jit.cuda import intrinsics, numba_cuda
from paddlish.jit.cuda.intrinsics import DeviceView, pointer_to, primitive, special_register
from paddlish.jit.cuda.retarget import ARRAY_WORDS, Retargeter, Variant
from paddlish.jit.language import Part

_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}
_PART = types.NamedUniTuple(types.int64, 2, Part)


@functools.cache
def _retargeter(group_size: int) -> Retargeter:
    def register(function: Any) -> None:
        register_jitable(forceinline=True)(function)

    return Retargeter(group_size, intrinsics.primitives(group_size), register)


def to_ptx(variant: Variant, capability: tuple[int, int]) -> str:
    kernel = _retargeter(variant.group_size)(variant.signature.kernel)
    unpack = primitive(functools.partial(_unpack_arguments, variant))

    def entry(words: int, fault: int) -> None:
        part, launch_id, arguments = unpack(words)
        if part.number < part.total and _load(fault) >= launch_id:
            _report_fault(fault, launch_id, kernel(*arguments))

    entry.__qualname__ = variant.signature.kernel.__name__
    return numba_cuda.compile_kernel(
        entry, (types.int64, types.int64), capability, prod(variant.block)
    )


def _numba_type(kind: ArgType, group_size: int) -> Type:
    if isinstance(kind, ArrayType):
        return DeviceView(getattr(types, kind.dtype), kind.ndim, group_size)
    if isinstance(kind, TupleType):
        members = [_numba_type(member, group_size) for member in kind.members]
        return types.BaseTuple.from_types(members, kind.cls)
    return _SCALAR_TYPES.get(kind) or numba_cuda.type_of(_retargeter(group_size)(kind))


def _unpack_arguments(variant: Variant, address: Type) -> Lowering:
    """Load the arguments. Grid axis z indexes merged launches, at descending addresses."""
    leading = [_PART] if takes_part(variant.signature.kernel) else []
    kinds = [_numba_type(kind, variant.group_size) for kind in variant.signature.arg_types]
    arguments = types.Tuple([*leading, *kinds])
    result = types.Tuple([_PART, types.int64, arguments])

    def emit(context: Any, builder: Any, first: IRValue) -> IRValue:
        offset = builder.mul(special_register(builder, "ctaid.z"), WORD(8 * variant.word_count))
        pointer = pointer_to(builder, builder.sub(first, offset), WORD)
        words = (builder.load(builder.gep(pointer, [WORD(at)])) for at in count())
        first_thread = builder.mul(special_register(builder, "ctaid.x"), WORD(variant.block[0]))
        number = builder.udiv(
            builder.add(first_thread, special_register(builder, "tid.x")), WORD(variant.group_size)
        )
        part, launch_id = context.make_tuple(builder, _PART, [number, next(words)]), next(words)
        values = [part for _ in leading] + [
            read_argument(context, builder, x, words, _read_array) for x in kinds
        ]
        packed = context.make_tuple(builder, arguments, values)
        return context.make_tuple(builder, result, [part, launch_id, packed])

    return result, emit


def _read_array(context: Any, builder: Any, kind: Type, words: Iterator[IRValue]) -> ViewFields:
    address, rows, columns, stride = (next(words) for _ in range(ARRAY_WORDS))
    data = pointer_to(builder, address, context.get_value_type(kind.dtype))
    return ViewFields(data, [rows, columns], stride)


@primitive
def _load(address: Type) -> Lowering:
    return types.int64, lambda _, builder, at: builder.load(pointer_to(builder, at, WORD))


@primitive
def _report_fault(address: Type, launch_id: Type, status: Type) -> Lowering:
    def emit(context: Any, builder: Any, at: IRValue, base: IRValue, result: IRValue) -> None:
        if status != types.none:
            result = context.cast(builder, result, status, types.int64)
            with builder.if_then(cgutils.is_not_null(builder, result), likely=False):
                fault_word = pointer_to(builder, at, WORD)
                builder.atomic_rmw("min", fault_word, builder.add(base, result), "monotonic")

    return types.none, emit
