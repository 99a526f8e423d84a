"""Python's own functions of numbers. Numba's forms are more general, and far slower to compile."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, make_attribute_wrapper, models, register_model

from paddlish.jit.cpu.intrinsic import WORD, Code, Rule, Type, as_word, native


class Range(types.SimpleIterableType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("word_range", RangeLoop())


class RangeLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("word_loop", types.int64)


@register_model(Range)
class RangeModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Range) -> None:
        super().__init__(manager, kind, [(name, types.int64) for name in ("start", "stop", "step")])


@register_model(RangeLoop)
class RangeLoopModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: RangeLoop) -> None:
        cursor = "next", types.EphemeralPointer(types.int64)
        super().__init__(manager, kind, [cursor, ("stop", types.int64), ("step", types.int64)])


make_attribute_wrapper(Range, "start", "start")
make_attribute_wrapper(Range, "stop", "stop")


def _range(*kinds: Type) -> Rule:
    def emit(context: Any, builder: Any, *values: Code) -> Code:
        words = [as_word(context, builder, *each) for each in zip(values, kinds, strict=True)]
        words = [WORD(0), *words] if len(words) == 1 else words
        return cgutils.make_anonymous_struct(builder, [*words, WORD(1)][:3])

    return (Range(), emit) if all(isinstance(kind, types.Integer) for kind in kinds) else None


@native(len, (Range,))
def _(numbers: Type) -> Rule:
    def emit(_: Any, builder: Any, value: Code) -> Code:
        start, stop, step = cgutils.unpack_tuple(builder, value)
        count = builder.neg(_floor_quotient(builder, builder.sub(start, stop), step))
        return builder.select(builder.icmp_signed(">", count, WORD(0)), count, WORD(0))

    return (types.int64, emit) if isinstance(numbers, Range) else None


def _begin(context: Any, builder: Any, signature: Any, values: Any) -> Code:
    start, stop, step = cgutils.unpack_tuple(builder, values[0])
    cursor = cgutils.alloca_once_value(builder, start)
    return cgutils.make_anonymous_struct(builder, [cursor, stop, step])


def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    cursor, stop, step = cgutils.unpack_tuple(builder, values[0])
    at = builder.load(cursor)
    builder.store(builder.add(at, step, flags=["nsw"]), cursor)
    sides = (builder.icmp_signed(side, at, stop) for side in "<>")
    result.set_valid(builder.select(builder.icmp_signed(">", step, WORD(0)), *sides))
    result.yield_(at)


lower_builtin("getiter", Range)(_begin)
lower_builtin("iternext", RangeLoop)(iternext_impl(RefType.UNTRACKED)(_advance))


def _unified(*kinds: Type) -> Type:
    kind = cpu_target.typing_context.unify_types(*kinds)
    return kind if isinstance(kind, types.Number) else None


def _floor_divide(a: Type, b: Type) -> Rule:
    kind = types.int64 if {a, b} <= types.signed_domain else _unified(a, b)

    def emit(context: Any, builder: Any, x: Code, y: Code) -> Code:
        sides = context.cast(builder, x, a, kind), context.cast(builder, y, b, kind)
        if kind == types.int64:
            return _floor_quotient(builder, *sides)
        return context.get_function(operator.floordiv, kind(kind, kind))(builder, sides)

    return (kind, emit) if kind else None


def _floor_quotient(builder: Any, a: Code, b: Code) -> Code:
    """As in NumPy, dividing by zero gives zero."""
    is_zero = builder.icmp_signed("==", b, WORD(0))
    a, b = builder.select(is_zero, WORD(0), a), builder.select(is_zero, WORD(1), b)
    rest = builder.srem(a, b)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, b), WORD(0))
    rounded_up = builder.and_(builder.icmp_signed("!=", rest, WORD(0)), signs_differ)
    return builder.add(builder.sdiv(a, b), builder.sext(rounded_up, WORD))


def _extreme(beats: Callable[..., Any], *kinds: Type) -> Rule:
    """As in Python, the first of equals wins, and so does a NaN that comes first."""
    kind = _unified(*kinds)

    def emit(context: Any, builder: Any, *values: Code) -> Code:
        compare = context.get_function(beats, types.boolean(kind, kind))
        best, *rest = (context.cast(builder, *x, kind) for x in zip(values, kinds, strict=True))
        for other in rest:
            best = builder.select(compare(builder, (other, best)), other, best)
        return best

    return (kind, emit) if kind else None


def _int(number: Type) -> Rule:
    kind = number if isinstance(number, types.Integer) else types.int64
    return kind, lambda context, builder, value: context.cast(builder, value, number, kind)


BUILTINS: dict[Callable[..., Any], Callable[..., Rule]] = {
    range: _range,
    int: _int,
    min: functools.partial(_extreme, operator.lt),
    max: functools.partial(_extreme, operator.gt),
    operator.floordiv: _floor_divide,
}
