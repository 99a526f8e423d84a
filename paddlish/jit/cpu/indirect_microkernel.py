"""The register tile whose rows and depth come from tables of offsets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paddlish.jit import language
from paddlish.jit.cpu import lanes
from paddlish.jit.cpu.intrinsic import WORD, Code, Rule, Type, call_named, native
from paddlish.jit.cpu.microkernel import rolled_loop
from paddlish.jit.cpu.vectors import splat, suffix
from paddlish.jit.cpu.views import Fields
from paddlish.jit.language import TILE_COLUMNS, TILE_ROWS
from paddlish.jit.target import LANES


@contextmanager
def _hot_loop(builder: Any, count: Code) -> Iterator[Code]:
    """Told that it runs long, LLVM gives it the registers that the code around it wants too."""
    with rolled_loop(builder, count) as index:
        index.parent.terminator.set_weights([2000, 1])
        yield index


def _pair(builder: Any, table: Fields, index: Code) -> list[Code]:
    row = builder.gep(table.data, [builder.mul(index, WORD(2))])
    return [builder.load(builder.gep(row, [WORD(side)])) for side in (0, 1)]


def _emit(builder: Any, height: int, width: int, *values: Code) -> None:
    c, start, a, b, places, runs = (Fields.of(builder, values[i]) for i in (0, 2, 4, 5, 6, 7))
    columns, add, length = values[1], values[3], values[8]
    vector = ir.VectorType(c.data.type.pointee, width)
    fma = f"llvm.fmuladd.{suffix(vector)}"

    first = lanes.load_whole(builder, start.data, vector)
    sums = [cgutils.alloca_once_value(builder, first) for _ in range(height)]
    lefts = [builder.gep(a.data, _pair(builder, places, WORD(i))[1:]) for i in range(height)]
    with _hot_loop(builder, runs.shape[0]) as run:
        a_offset, b_offset = _pair(builder, runs, run)
        with _hot_loop(builder, length) as step:
            b_step = builder.add(b_offset, builder.mul(step, WORD(TILE_COLUMNS)))
            right = lanes.load_whole(builder, builder.gep(b.data, [b_step]), vector)
            for row, total in zip(lefts, sums, strict=True):
                left = builder.load(builder.gep(row, [builder.add(a_offset, step)]))
                terms = splat(builder, left, width), right, builder.load(total)
                builder.store(call_named(builder, fma, vector, *terms), total)

    outs = [builder.gep(c.data, _pair(builder, places, WORD(i))[:1]) for i in range(height)]
    with builder.if_then(add):
        for out, total in zip(outs, sums, strict=True):
            before = lanes.load(builder, out, vector, columns)
            builder.store(builder.fadd(before, builder.load(total)), total)
    for out, total in zip(outs, sums, strict=True):
        lanes.store(builder, out, builder.load(total), columns)


@native(language.indirect_tile)
def _(
    c: Type,
    columns: Type,
    start: Type,
    add: Type,
    a: Type,
    b: Type,
    places: Type,
    runs: Type,
    length: Type,
) -> Rule:
    def emit(_: Any, builder: Any, *values: Code) -> None:
        rows = Fields.of(builder, values[6]).shape[0]
        is_wide = builder.icmp_signed(">", values[1], WORD(LANES))
        for height in range(1, TILE_ROWS + 1):
            with (
                builder.if_then(builder.icmp_signed("==", rows, WORD(height))),
                builder.if_else(is_wide) as (wide, narrow),
            ):
                with wide:
                    _emit(builder, height, TILE_COLUMNS, *values)
                with narrow:
                    _emit(builder, height, LANES, *values)

    return types.none, emit
