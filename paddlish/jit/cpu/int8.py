"""Lowering of the step that multiplies words of four 8-bit integers, and adds them to an int32."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from llvmlite import ir

from paddlish.jit.cpu.lowering import INT, IRValue
from paddlish.jit.cpu.rounding import MultiplyAdd, by_register
from paddlish.jit.cpu.vectors import shuffle
from paddlish.jit.target import LANES


def multiply_adds(builder: Any, native: bool) -> Iterator[MultiplyAdd]:
    if native:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * LANES}"
        yield lambda a, b, total: by_register(builder, name, total, a, b)
    else:
        # vpmaddubsw would saturate at 16 bits. So the even bytes are widened, and then the odd.
        yield partial(_add_two_bytes, builder, 8)
        yield partial(_add_two_bytes, builder, 0)


def _add_two_bytes(builder: Any, shift: int, a: IRValue, b: IRValue, total: IRValue) -> IRValue:
    """`shift` brings a byte to the top of each half of a word."""
    count = 2 * total.type.count
    halves, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(INT, count)
    left, right = (builder.shl(builder.bitcast(x, halves), halves(shift)) for x in (a, b))
    left, right = builder.lshr(left, halves(8)), builder.ashr(right, halves(8))
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even, odd = (shuffle(builder, products, products, range(at, count, 2)) for at in (0, 1))
    return builder.add(total, builder.add(even, odd))
