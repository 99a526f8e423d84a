"""Lowering of bfloat16 factors: rounding them into words, and the step that multiplies two words.

The intrinsics are declared with integers, as llvmlite has no bfloat type. LLVM converts them.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paddlish.jit import language
from paddlish.jit.cpu import int8, lanes
from paddlish.jit.cpu.lowering import INT, IRValue, Lowering, Type, call_named, lowers
from paddlish.jit.cpu.rounding import MultiplyAdd, by_register, is_native, joined, pieces_of
from paddlish.jit.cpu.vectors import Vector, shuffle, suffix
from paddlish.jit.cpu.views import ViewFields
from paddlish.jit.target import LANES

HALF = ir.IntType(16)
_SIGN, _EXPONENT, _QUIET_NAN, _HIGH_HALF = 1 << 31, 0x7F800000, 1 << 22, 0xFFFF0000


def _rounded(builder: Any, x: IRValue, rounding: Type) -> IRValue:
    """The bits of each number as a bfloat16. `x` fills one register, or an even number."""
    integers, halves = (ir.VectorType(element, x.type.count) for element in (INT, HALF))
    if is_native(rounding):
        pieces = pieces_of(builder, x)
        if len(pieces) == 1:
            return call_named(builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", halves, x)
        name, result = "llvm.x86.avx512bf16.cvtne2ps2bf16.512", ir.VectorType(HALF, 2 * LANES)
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        return joined(builder, [call_named(builder, name, result, b, a) for a, b in pairs])
    bits = builder.bitcast(x, integers)
    is_odd = builder.and_(builder.lshr(bits, integers(16)), integers(1))
    nearest = builder.add(builder.add(bits, integers(0x7FFF)), is_odd)
    is_nan = builder.fcmp_unordered("uno", x, x)
    nearest = builder.select(is_nan, builder.or_(bits, integers(_QUIET_NAN)), nearest)
    is_denormal = builder.icmp_unsigned("==", builder.and_(bits, integers(_EXPONENT)), integers(0))
    nearest = builder.select(is_denormal, builder.and_(bits, integers(_SIGN)), nearest)
    return builder.trunc(builder.lshr(nearest, integers(16)), halves)


@lowers(language.round_pair)
def lower_round_pair(even: Type, odd: Type, rounding: Type) -> Lowering:
    def emit(context: Any, builder: Any, low: IRValue, high: IRValue, _: IRValue) -> IRValue:
        both = joined(builder, [low, context.cast(builder, high, odd, even)])
        halves = _rounded(builder, both, rounding)
        order = [j + side for j in range(even.count) for side in (0, even.count)]
        return builder.bitcast(shuffle(builder, halves, halves, order), low.type)

    return (even, emit) if isinstance(even, Vector) and even.dtype == types.float32 else None


@lowers(language.round_row)
def lower_round_row(words: Type, x: Type, rounding: Type) -> Lowering:
    def emit(_: Any, builder: Any, target: IRValue, source: IRValue, __: IRValue) -> None:
        y, (data, (count,), _) = ViewFields.of(builder, target), ViewFields.of(builder, source)
        number, word = data.type.pointee, count.type
        with cgutils.for_range_slice(builder, word(0), count, word(2 * LANES)) as (at, _):
            remaining = builder.sub(count, at)
            numbers = lanes.load(
                builder, builder.gep(data, [at]), ir.VectorType(number, 2 * LANES), remaining
            )
            lanes.store(
                builder,
                builder.gep(y.data, [builder.lshr(at, word(1))]),
                builder.bitcast(_rounded(builder, numbers, rounding), ir.VectorType(number, LANES)),
                builder.lshr(builder.add(remaining, word(1)), word(1)),
            )

    return (types.none, emit) if x.dtype == types.float32 else None


def multiply_adds(builder: Any, rounding: Type) -> Iterator[MultiplyAdd]:
    """The steps that, one after the other, add a * b to the total.

    A tile takes all its sums through one before the next, so that its factors fit in registers.
    """

    def fused(a: IRValue, b: IRValue, total: IRValue) -> IRValue:
        return call_named(builder, f"llvm.fmuladd.{suffix(total.type)}", total.type, a, b, total)

    def bits(x: IRValue) -> IRValue:
        return builder.bitcast(x, ir.VectorType(INT, x.type.count))

    def dot(a: IRValue, b: IRValue, total: IRValue) -> IRValue:
        return by_register(builder, "llvm.x86.avx512bf16.dpbf16ps.512", total, bits(a), bits(b))

    def odd(x: IRValue) -> IRValue:
        return builder.bitcast(builder.and_(word := bits(x), word.type(_HIGH_HALF)), x.type)

    def even(x: IRValue) -> IRValue:
        return builder.bitcast(builder.shl(word := bits(x), word.type(16)), x.type)

    if rounding == types.none:
        yield fused
    elif rounding.is_int8:
        yield from int8.multiply_adds(builder, rounding.native)
    elif is_native(rounding):
        yield dot
    else:  # The instruction's own order. Its products are exact in float32.
        yield lambda a, b, total: fused(odd(a), odd(b), total)
        yield lambda a, b, total: fused(even(a), even(b), total)
