"""Packs the operands of a GEMM in the order in which its microkernel reads them.

With `rounding`, it also rounds them, and a packed row holds the words of two values of k.
"""

from paddlish.jit.language import (
    TILE_COLUMNS,
    TILE_ROWS,
    TRANSPOSE_TILE,
    Array,
    Bfloat16,
    BlockSize,
    Out,
    Part,
    as_matrix,
    blocks,
    inline,
    kernel,
    stack_array,
    subroutine,
    thread_range,
    transpose_tile,
)
from paddlish.kernels.cpu.bfloat16 import word_count, word_row, words_along_rows

PANEL = BlockSize(TILE_COLUMNS)
STRIP = BlockSize(TRANSPOSE_TILE)
PACK_K = 64
"""Threads split a matrix into pieces of panels this long."""
ROUNDED_K = 256
"""How much of a transposed panel is rounded at a time, so that it stays in the L1 cache."""
ROUNDED_SPACE = BlockSize(TILE_COLUMNS * ROUNDED_K // 2)


def packed_rows(k: int, columns: int, rounding: Bfloat16 | None) -> int:
    """The height of a packed matrix. Its width is TILE_COLUMNS."""
    return word_count(k, rounding) * -(-columns // TILE_COLUMNS)


@subroutine
def pack_plain(panels: Out, b: Array, rounding: Bfloat16 | None) -> None:
    k, columns = word_count(len(b), rounding), b.shape[1]
    full_panels = columns // TILE_COLUMNS
    for band in range((k + TRANSPOSE_TILE - 1) // TRANSPOSE_TILE):
        for p in range(full_panels):
            for kk in range(band * TRANSPOSE_TILE, min(k, (band + 1) * TRANSPOSE_TILE)):
                for j in blocks(TILE_COLUMNS, PANEL):
                    panels[p * k + kk, j] = word_row(b, kk, j + p * TILE_COLUMNS, rounding)
    if full_panels * TILE_COLUMNS < columns:
        for kk in range(k):
            for j in blocks(columns - full_panels * TILE_COLUMNS, PANEL):
                tail = word_row(b, kk, j + full_panels * TILE_COLUMNS, rounding)
                for padded in blocks(TILE_COLUMNS, PANEL):
                    panels[full_panels * k + kk, padded] = tail


@subroutine
def _transpose_panels(panels: Out, b: Array) -> None:
    columns, k = b.shape
    for strip in range(
        (columns + TILE_COLUMNS - 1) // TILE_COLUMNS * TILE_COLUMNS // TRANSPOSE_TILE
    ):
        first = strip * TRANSPOSE_TILE
        out = panels[first // TILE_COLUMNS * k :, first % TILE_COLUMNS :]
        squares = k // TRANSPOSE_TILE if first + TRANSPOSE_TILE <= columns else 0
        for square in range(squares):
            transpose_tile(out[square * TRANSPOSE_TILE :], b[first:, square * TRANSPOSE_TILE :])
        for kk in range(squares * TRANSPOSE_TILE, k):
            for j in range(TRANSPOSE_TILE):
                out[kk, j] = b[first + j, kk] if first + j < columns else 0


@inline
def pack_transposed(panels: Array, b: Array, rounding: Bfloat16 | None) -> None:
    if rounding is None:
        _transpose_panels(panels, b)
    else:
        space, k = stack_array(b, ROUNDED_SPACE), b.shape[1]
        for p in range((len(b) + TILE_COLUMNS - 1) // TILE_COLUMNS):
            rows, panel = (
                b[p * TILE_COLUMNS :][:TILE_COLUMNS],
                panels[p * word_count(k, rounding) :],
            )
            for block in range((k + ROUNDED_K - 1) // ROUNDED_K):
                start = block * ROUNDED_K
                words = words_along_rows(space, rows[:, start : start + ROUNDED_K], rounding)
                _transpose_panels(panel[start // 2 :], words)


@kernel
def pack(part: Part, panels: Out, b: Array, transposed: bool, rounding: Bfloat16 | None) -> None:
    """Pack b, or its transpose, into stacked panels of TILE_COLUMNS, padded with zeros."""
    k, columns = (b.shape[1], b.shape[0]) if transposed else b.shape
    pieces = (k + PACK_K - 1) // PACK_K
    for unit in thread_range(part, (columns + TILE_COLUMNS - 1) // TILE_COLUMNS * pieces):
        p, start = unit // pieces, unit % pieces * PACK_K
        first = p * TILE_COLUMNS
        panel = panels[p * word_count(k, rounding) + word_count(start, rounding) :]
        if transposed:
            block = b[first : first + TILE_COLUMNS, start : start + PACK_K]
            pack_transposed(panel, block, rounding)
        else:
            pack_plain(panel, b[start : start + PACK_K, first : first + TILE_COLUMNS], rounding)


@subroutine
def pack_a(strips: Out, a: Array, rounding: Bfloat16 | None) -> None:
    """Pack a transposed a into contiguous strips of TILE_ROWS columns."""
    k, rows = word_count(len(a), rounding), a.shape[1]
    for band in range((k + TRANSPOSE_TILE - 1) // TRANSPOSE_TILE):
        for t in range((rows + TILE_ROWS - 1) // TILE_ROWS):
            strip = as_matrix(strips[t * (k + 1)], 1, (k + 1) * TILE_ROWS)[0]
            for j in blocks(min(rows - t * TILE_ROWS, TRANSPOSE_TILE), STRIP):
                for kk in range(band * TRANSPOSE_TILE, min(k, (band + 1) * TRANSPOSE_TILE)):
                    column = word_row(a, kk, j + t * TILE_ROWS, rounding)
                    # The next row overwrites the excess.
                    for padded in blocks(TRANSPOSE_TILE, STRIP):
                        strip[padded + kk * TILE_ROWS] = column
