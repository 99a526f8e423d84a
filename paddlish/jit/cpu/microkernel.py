"""Register-tiled microkernels: GEMM over packed panels, and the transpose of a square tile."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paddlish.jit import language
from paddlish.jit.cpu import lanes
from paddlish.jit.cpu.bfloat16 import multiply_adds
from paddlish.jit.cpu.lowering import WORD, IRValue, Lowering, Type, lowers
from paddlish.jit.cpu.rounding import is_native
from paddlish.jit.cpu.vectors import shuffle, splat
from paddlish.jit.cpu.views import ViewFields, prefetch_line, signed_min
from paddlish.jit.language import TILE_COLUMNS, TILE_ROWS, TRANSPOSE_TILE
from paddlish.jit.target import LANES

PAIRED_ROWS = 4 if LANES == 16 else 2
"""So few rows would stall on FMA latency, so they take two panels at a time."""


@contextmanager
def rolled_loop(builder: Any, count: IRValue) -> Iterator[IRValue]:
    """A loop that LLVM must not unroll: in a tile that gains nothing, and is slow to compile."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        last = builder.block
    module = builder.module
    loop_id = module.add_metadata([str(len(module.metadata))])
    loop_id.operands = loop_id, module.add_metadata(["llvm.loop.unroll.disable"])
    last.terminator.set_metadata("llvm.loop", loop_id)


def _opaque(builder: Any, pointer: IRValue) -> IRValue:
    """Hide where a pointer came from, or the rows' addresses become one chain of additions."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], False)


class _TileRow:
    """Emits the tiles that cover up to TILE_ROWS rows of c, from left to right."""

    def __init__(self, builder: Any, rounding: Type, *values: IRValue) -> None:
        self.builder, self.rounding = builder, rounding
        self.c, self.init, self.a, self.b, self.to_prefetch = (
            ViewFields.of(builder, values[i]) for i in (0, 1, 3, 5, 7)
        )
        self.has_init, transposed, self.panel_stride = values[2], values[4], values[6]
        self.a_row_stride = builder.select(transposed, WORD(1), self.a.stride)
        self.a_k_stride = builder.select(transposed, self.a.stride, WORD(1))

    def emit(self, height: int) -> None:
        builder, columns = self.builder, self.c.shape[1]
        done = WORD(0)
        # Dot instructions have a longer latency, and AVX-512 has the registers to hide it.
        panels = 2 if height <= PAIRED_ROWS or (is_native(self.rounding) and LANES == 16) else 1
        if height == TILE_ROWS:
            prefetch_limit = builder.mul(self.to_prefetch.shape[0], WORD(TILE_COLUMNS))
            done = self._full_tiles(height, done, panels, prefetch_limit)
        if panels > 1:
            done = self._full_tiles(height, done, panels)
        done = self._full_tiles(height, done)
        with builder.if_then(builder.icmp_signed("<", done, columns)):
            self._tile(height, done, 1, LANES, prefetches=False)

    def _full_tiles(
        self, height: int, first: IRValue, panels: int = 1, limit: IRValue | None = None
    ) -> IRValue:
        """Returns the column reached. A tile that fills over half of its last panel counts as full.

        Each panel before column `limit` prefetches a row of `to_prefetch`.
        """
        builder, width = self.builder, panels * TILE_COLUMNS
        stop = builder.sub(self.c.shape[1], WORD(width - LANES))
        stop = stop if limit is None else signed_min(builder, stop, limit)
        reached = cgutils.alloca_once_value(builder, first)
        with cgutils.for_range_slice(builder, first, stop, WORD(width)) as (column, _):
            self._tile(height, column, panels, TILE_COLUMNS, prefetches=limit is not None)
            builder.store(builder.add(column, WORD(width)), reached)
        return builder.load(reached)

    def _tile(
        self, height: int, first: IRValue, panels: int, width: int, *, prefetches: bool
    ) -> None:
        builder, a, b = self.builder, self.a, self.b
        vector = ir.VectorType(self.c.data.type.pointee, width)
        panel = builder.udiv(first, WORD(TILE_COLUMNS))
        a_rows = [
            builder.gep(a.data, [builder.mul(WORD(i), self.a_row_stride)]) for i in range(height)
        ]
        a_rows = [_opaque(builder, row) for row in a_rows]
        offsets = [
            builder.mul(builder.add(panel, WORD(p)), self.panel_stride) for p in range(panels)
        ]
        accumulators = {
            position: cgutils.alloca_once_value(builder, vector(None))
            for position in product(range(height), range(panels))
        }

        def locate(matrix: ViewFields, i: int, p: int) -> tuple[IRValue, IRValue]:
            column = builder.add(first, WORD(p * TILE_COLUMNS))
            address = builder.gep(matrix.row(builder, WORD(i)), [column])
            return address, builder.sub(self.c.shape[1], column)

        with builder.if_then(self.has_init):
            for position, accumulator in accumulators.items():
                address, remaining = locate(self.init, *position)
                builder.store(lanes.load(builder, address, vector, remaining), accumulator)
                prefetch_line(builder, builder.gep(address, [WORD(2 * TILE_COLUMNS - 1)]))
        for position in accumulators:
            prefetch_line(builder, locate(self.c, *position)[0])
        with rolled_loop(builder, b.shape[0]) as k:
            for p in range(panels if prefetches else 0):
                row = self.to_prefetch.row(builder, builder.add(panel, WORD(p)))
                term = k if self.rounding == types.none else builder.mul(k, WORD(2))
                prefetch_line(builder, builder.gep(row, [term]))
            b_vectors = [
                lanes.load_full(builder, builder.gep(b.row(builder, k), [offset]), vector)
                for offset in offsets
            ]
            a_index = builder.mul(k, self.a_k_stride)
            for multiply_add in multiply_adds(builder, self.rounding):
                for (i, p), accumulator in accumulators.items():
                    left = splat(builder, builder.load(builder.gep(a_rows[i], [a_index])), width)
                    total = multiply_add(left, b_vectors[p], builder.load(accumulator))
                    builder.store(total, accumulator)
        for position, accumulator in accumulators.items():
            address, remaining = locate(self.c, *position)
            lanes.store(builder, address, builder.load(accumulator), remaining)


@lowers(language.gemm_microkernel)
def lower_gemm_microkernel(
    c: Type,
    init: Type,
    has_init: Type,
    a: Type,
    a_transposed: Type,
    b: Type,
    panel_stride: Type,
    to_prefetch: Type,
    rounding: Type,
) -> Lowering:
    def emit(_: Any, builder: Any, *values: IRValue) -> None:
        row = _TileRow(builder, rounding, *values)
        for height in range(1, TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", row.c.shape[0], WORD(height))):
                row.emit(height)

    return types.none, emit


@lowers(language.transpose_tile)
def lower_transpose_tile(y: Type, x: Type) -> Lowering:
    def emit(_: Any, builder: Any, target: IRValue, source: IRValue) -> None:
        y_view, x_view = ViewFields.of(builder, target), ViewFields.of(builder, source)
        vector = ir.VectorType(x_view.data.type.pointee, TRANSPOSE_TILE)
        rows = [
            lanes.load_full(builder, x_view.row(builder, WORD(i)), vector)
            for i in range(TRANSPOSE_TILE)
        ]
        # Each round swaps the off-diagonal blocks of one size.
        for size in (1, 2, 4):
            upper = [j - size + TRANSPOSE_TILE if j & size else j for j in range(TRANSPOSE_TILE)]
            lower = [j + TRANSPOSE_TILE if j & size else j + size for j in range(TRANSPOSE_TILE)]
            rows = [
                shuffle(builder, rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(TRANSPOSE_TILE)
            ]
        for i, row in enumerate(rows):
            lanes.store_full(builder, y_view.row(builder, WORD(i)), row)

    return types.none, emit
