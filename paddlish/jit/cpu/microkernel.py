"""The two primitives that keep a block of a matrix in registers."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paddlish.jit import language
from paddlish.jit.cpu import lanes
from paddlish.jit.cpu.intrinsic import WORD, Code, Rule, Type, call_named, native
from paddlish.jit.cpu.vectors import shuffle, splat, suffix
from paddlish.jit.cpu.views import Fields, prefetch_line, smaller
from paddlish.jit.language import SQUARE, TILE_COLUMNS, TILE_ROWS
from paddlish.jit.target import LANES

PAIRED_ROWS = 2
"""So few rows would wait on their own sums, so they take two panels at a time."""


@contextmanager
def rolled_loop(builder: Any, count: Code) -> Iterator[Code]:
    """Unrolling a tile gains nothing, and takes long to compile."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        last = builder.block
    module = builder.module
    marks = module.add_metadata([str(len(module.metadata))])
    marks.operands = marks, module.add_metadata(["llvm.loop.unroll.disable"])
    last.terminator.set_metadata("llvm.loop", marks)


def _opaque(builder: Any, pointer: Code) -> Code:
    """Hide where a pointer came from, or the rows' addresses become one chain of additions."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], False)


class _TileRow:
    def __init__(self, builder: Any, *values: Code) -> None:
        self.builder = builder
        self.c, self.start, self.a, self.b, self.ahead = (
            Fields.of(builder, values[i]) for i in (0, 1, 3, 5, 7)
        )
        self.started, transposed, self.step = values[2], values[4], values[6]
        self.row_step = builder.select(transposed, WORD(1), self.a.stride)
        self.depth_step = builder.select(transposed, self.a.stride, WORD(1))

    def emit(self, height: int) -> None:
        builder, columns = self.builder, self.c.shape[1]
        done = WORD(0)
        if height <= PAIRED_ROWS:
            done = self._whole_tiles(height, done, panels=2)
        if height == TILE_ROWS:
            fetching = builder.mul(self.ahead.shape[0], WORD(TILE_COLUMNS))
            done = self._whole_tiles(height, done, limit=fetching)
        done = self._whole_tiles(height, done)
        with builder.if_then(builder.icmp_signed("<", done, columns)):
            self._tile(height, done, 1, LANES, fetches=False)

    def _whole_tiles(
        self, height: int, first: Code, panels: int = 1, limit: Code | None = None
    ) -> Code:
        """Returns the column reached. A tile that fills over half of its last panel is whole.

        Each tile before column `limit` fetches a row of `ahead`.
        """
        builder, width = self.builder, panels * TILE_COLUMNS
        stop = builder.sub(self.c.shape[1], WORD(width - LANES))
        stop = stop if limit is None else smaller(builder, stop, limit)
        reached = cgutils.alloca_once_value(builder, first)
        with cgutils.for_range_slice(builder, first, stop, WORD(width)) as (column, _):
            self._tile(height, column, panels, TILE_COLUMNS, fetches=limit is not None)
            builder.store(builder.add(column, WORD(width)), reached)
        return builder.load(reached)

    def _tile(self, height: int, first: Code, panels: int, width: int, *, fetches: bool) -> None:
        builder, a, b = self.builder, self.a, self.b
        vector = ir.VectorType(self.c.data.type.pointee, width)
        panel = builder.udiv(first, WORD(TILE_COLUMNS))
        lefts = [builder.gep(a.data, [builder.mul(WORD(i), self.row_step)]) for i in range(height)]
        lefts = [_opaque(builder, row) for row in lefts]
        offsets = [builder.mul(builder.add(panel, WORD(p)), self.step) for p in range(panels)]
        sums = {
            cell: cgutils.alloca_once_value(builder, vector(None))
            for cell in product(range(height), range(panels))
        }

        def place(matrix: Fields, i: int, p: int) -> tuple[Code, Code]:
            column = builder.add(first, WORD(p * TILE_COLUMNS))
            address = builder.gep(matrix.row(builder, WORD(i)), [column])
            return address, builder.sub(self.c.shape[1], column)

        with builder.if_then(self.started):
            for cell, total in sums.items():
                address, left = place(self.start, *cell)
                builder.store(lanes.load(builder, address, vector, left), total)
                prefetch_line(builder, builder.gep(address, [WORD(2 * TILE_COLUMNS - 1)]))
        for cell in sums:
            prefetch_line(builder, place(self.c, *cell)[0])
        with rolled_loop(builder, b.shape[0]) as k:
            if fetches:
                prefetch_line(builder, builder.gep(self.ahead.row(builder, panel), [k]))
            rights = [
                lanes.load_whole(builder, builder.gep(b.row(builder, k), [offset]), vector)
                for offset in offsets
            ]
            for (i, p), total in sums.items():
                left = builder.load(builder.gep(lefts[i], [builder.mul(k, self.depth_step)]))
                terms = splat(builder, left, width), rights[p], builder.load(total)
                builder.store(
                    call_named(builder, f"llvm.fmuladd.{suffix(vector)}", vector, *terms), total
                )
        for cell, total in sums.items():
            address, left = place(self.c, *cell)
            lanes.store(builder, address, builder.load(total), left)


@native(language.tiles)
def _(
    c: Type,
    start: Type,
    started: Type,
    a: Type,
    a_transposed: Type,
    b: Type,
    step: Type,
    ahead: Type,
) -> Rule:
    def emit(_: Any, builder: Any, *values: Code) -> None:
        row = _TileRow(builder, *values)
        for height in range(1, TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", row.c.shape[0], WORD(height))):
                row.emit(height)

    return types.none, emit


@native(language.transpose_square)
def _(y: Type, x: Type) -> Rule:
    def emit(_: Any, builder: Any, target: Code, source: Code) -> None:
        out, given = Fields.of(builder, target), Fields.of(builder, source)
        vector = ir.VectorType(given.data.type.pointee, SQUARE)
        rows = [
            lanes.load_whole(builder, given.row(builder, WORD(i)), vector) for i in range(SQUARE)
        ]
        # Each round swaps the off-diagonal blocks of one size.
        for size in (1, 2, 4):
            upper = [j - size + SQUARE if j & size else j for j in range(SQUARE)]
            lower = [j + SQUARE if j & size else j + size for j in range(SQUARE)]
            rows = [
                shuffle(builder, rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(SQUARE)
            ]
        for i, row in enumerate(rows):
            lanes.store_whole(builder, out.row(builder, WORD(i)), row)

    return types.none, emit
