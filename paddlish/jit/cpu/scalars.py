"""Lowering of Python's scalar builtins. Numba's are more general, and far slower to compile."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, make_attribute_wrapper, models, register_model

from paddlish.jit.cpu.lowering import WORD, IRValue, Lowering, Type, as_word, lowers


class Range(types.SimpleIterableType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("word_range", RangeLoop())


class RangeLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("word_loop", types.int64)


@register_model(Range)
class RangeModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ty: Range) -> None:
        super().__init__(manager, ty, [(name, types.int64) for name in ("start", "stop", "step")])


@register_model(RangeLoop)
class RangeLoopModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ty: RangeLoop) -> None:
        cursor = "next", types.EphemeralPointer(types.int64)
        super().__init__(manager, ty, [cursor, ("stop", types.int64), ("step", types.int64)])


make_attribute_wrapper(Range, "start", "start")
make_attribute_wrapper(Range, "stop", "stop")


def _lower_range(*arg_types: Type) -> Lowering:
    def emit(context: Any, builder: Any, *values: IRValue) -> IRValue:
        words = [as_word(context, builder, *each) for each in zip(values, arg_types, strict=True)]
        words = [WORD(0), *words] if len(words) == 1 else words
        return cgutils.make_anonymous_struct(builder, [*words, WORD(1)][:3])

    return (Range(), emit) if all(isinstance(ty, types.Integer) for ty in arg_types) else None


@lowers(len, (Range,))
def lower_range_len(iterable: Type) -> Lowering:
    def emit(_: Any, builder: Any, value: IRValue) -> IRValue:
        start, stop, step = cgutils.unpack_tuple(builder, value)
        count = builder.neg(_floor_quotient(builder, builder.sub(start, stop), step))
        return builder.select(builder.icmp_signed(">", count, WORD(0)), count, WORD(0))

    return (types.int64, emit) if isinstance(iterable, Range) else None


def _getiter(context: Any, builder: Any, signature: Any, values: Any) -> IRValue:
    start, stop, step = cgutils.unpack_tuple(builder, values[0])
    cursor = cgutils.alloca_once_value(builder, start)
    return cgutils.make_anonymous_struct(builder, [cursor, stop, step])


def _iternext(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    cursor, stop, step = cgutils.unpack_tuple(builder, values[0])
    at = builder.load(cursor)
    builder.store(builder.add(at, step, flags=["nsw"]), cursor)
    in_range = (builder.icmp_signed(symbol, at, stop) for symbol in "<>")
    result.set_valid(builder.select(builder.icmp_signed(">", step, WORD(0)), *in_range))
    result.yield_(at)


lower_builtin("getiter", Range)(_getiter)
lower_builtin("iternext", RangeLoop)(iternext_impl(RefType.UNTRACKED)(_iternext))


def _unified(*arg_types: Type) -> Type:
    ty = cpu_target.typing_context.unify_types(*arg_types)
    return ty if isinstance(ty, types.Number) else None


def _lower_floordiv(a: Type, b: Type) -> Lowering:
    ty = types.int64 if {a, b} <= types.signed_domain else _unified(a, b)

    def emit(context: Any, builder: Any, x: IRValue, y: IRValue) -> IRValue:
        operands = context.cast(builder, x, a, ty), context.cast(builder, y, b, ty)
        if ty == types.int64:
            return _floor_quotient(builder, *operands)
        return context.get_function(operator.floordiv, ty(ty, ty))(builder, operands)

    return (ty, emit) if ty else None


def _floor_quotient(builder: Any, a: IRValue, b: IRValue) -> IRValue:
    """As in NumPy, dividing by zero gives zero."""
    is_zero = builder.icmp_signed("==", b, WORD(0))
    a, b = builder.select(is_zero, WORD(0), a), builder.select(is_zero, WORD(1), b)
    remainder = builder.srem(a, b)
    signs_differ = builder.icmp_signed("<", builder.xor(remainder, b), WORD(0))
    rounded_up = builder.and_(builder.icmp_signed("!=", remainder, WORD(0)), signs_differ)
    return builder.add(builder.sdiv(a, b), builder.sext(rounded_up, WORD))


def _lower_min_or_max(is_better: Callable[..., Any], *arg_types: Type) -> Lowering:
    """As in Python, the first of equals wins, and so does a NaN that comes first."""
    ty = _unified(*arg_types)

    def emit(context: Any, builder: Any, *values: IRValue) -> IRValue:
        compare = context.get_function(is_better, types.boolean(ty, ty))
        best, *rest = (context.cast(builder, *x, ty) for x in zip(values, arg_types, strict=True))
        for other in rest:
            best = builder.select(compare(builder, (other, best)), other, best)
        return best

    return (ty, emit) if ty else None


def _lower_int(number: Type) -> Lowering:
    ty = number if isinstance(number, types.Integer) else types.int64
    return ty, lambda context, builder, value: context.cast(builder, value, number, ty)


BUILTINS: dict[Callable[..., Any], Callable[..., Lowering]] = {
    range: _lower_range,
    int: _lower_int,
    min: functools.partial(_lower_min_or_max, operator.lt),
    max: functools.partial(_lower_min_or_max, operator.gt),
    operator.floordiv: _lower_floordiv,
}
