"""The indirect GEMM microkernel, which finds its rows and ranges of k by indirection buffers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paddlish.jit import language
from paddlish.jit.cpu import lanes
from paddlish.jit.cpu.bfloat16 import multiply_adds
from paddlish.jit.cpu.lowering import WORD, IRValue, Lowering, Type, lowers
from paddlish.jit.cpu.microkernel import rolled_loop
from paddlish.jit.cpu.vectors import splat
from paddlish.jit.cpu.views import ViewFields
from paddlish.jit.language import TILE_COLUMNS, TILE_ROWS
from paddlish.jit.target import LANES


@contextmanager
def _hot_loop(builder: Any, count: IRValue) -> Iterator[IRValue]:
    """A loop marked as hot by branch weights, so that it has priority in register allocation."""
    with rolled_loop(builder, count) as index:
        index.parent.terminator.set_weights([2000, 1])
        yield index


def _load_pair(builder: Any, offsets: ViewFields, index: IRValue) -> list[IRValue]:
    row = builder.gep(offsets.data, [builder.mul(index, WORD(2))])
    return [builder.load(builder.gep(row, [WORD(side)])) for side in (0, 1)]


def _emit_tile(builder: Any, height: int, width: int, rounding: Type, *values: IRValue) -> None:
    c, init, a, b, row_offsets, k_offsets = (
        ViewFields.of(builder, values[i]) for i in (0, 2, 4, 5, 6, 7)
    )
    columns, add, k_length = values[1], values[3], values[8]
    vector = ir.VectorType(c.data.type.pointee, width)

    initial = lanes.load_full(builder, init.data, vector)
    accumulators = [cgutils.alloca_once_value(builder, initial) for _ in range(height)]
    a_rows = [
        builder.gep(a.data, _load_pair(builder, row_offsets, WORD(i))[1:]) for i in range(height)
    ]
    with _hot_loop(builder, k_offsets.shape[0]) as k_range:
        a_offset, b_offset = _load_pair(builder, k_offsets, k_range)
        with _hot_loop(builder, k_length) as k:
            b_index = builder.add(b_offset, builder.mul(k, WORD(TILE_COLUMNS)))
            b_vector = lanes.load_full(builder, builder.gep(b.data, [b_index]), vector)
            for multiply_add in multiply_adds(builder, rounding):
                for row, accumulator in zip(a_rows, accumulators, strict=True):
                    a_value = builder.load(builder.gep(row, [builder.add(a_offset, k)]))
                    operands = splat(builder, a_value, width), b_vector, builder.load(accumulator)
                    builder.store(multiply_add(*operands), accumulator)

    c_rows = [
        builder.gep(c.data, _load_pair(builder, row_offsets, WORD(i))[:1]) for i in range(height)
    ]
    with builder.if_then(add):
        for c_row, accumulator in zip(c_rows, accumulators, strict=True):
            before = lanes.load(builder, c_row, vector, columns)
            builder.store(builder.fadd(before, builder.load(accumulator)), accumulator)
    for c_row, accumulator in zip(c_rows, accumulators, strict=True):
        lanes.store(builder, c_row, builder.load(accumulator), columns)


@lowers(language.indirect_gemm_microkernel)
def lower_indirect_gemm_microkernel(
    c: Type,
    columns: Type,
    init: Type,
    add: Type,
    a: Type,
    b: Type,
    row_offsets: Type,
    k_offsets: Type,
    k_length: Type,
    rounding: Type,
) -> Lowering:
    def emit(_: Any, builder: Any, *values: IRValue) -> None:
        rows = ViewFields.of(builder, values[6]).shape[0]
        is_wide = builder.icmp_signed(">", values[1], WORD(LANES))
        for height in range(1, TILE_ROWS + 1):
            with (
                builder.if_then(builder.icmp_signed("==", rows, WORD(height))),
                builder.if_else(is_wide) as (wide, narrow),
            ):
                with wide:
                    _emit_tile(builder, height, TILE_COLUMNS, rounding, *values)
                with narrow:
                    _emit_tile(builder, height, LANES, rounding, *values)

    return types.none, emit
