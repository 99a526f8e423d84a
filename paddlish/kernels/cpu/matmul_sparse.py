"""Products that skip the zeros of their left factor, as ReLU, dropout and many images leave them.

The other terms are added in the same order as by the register tile, so the results are the same.
"""

from paddlish.jit.intrinsics import words_at
from paddlish.jit.language import (
    Array,
    Block,
    Part,
    as_matrix,
    blocks,
    count_bits,
    cut,
    inline,
    lane_bits,
    lowest_bit,
    stack,
    subroutine,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.gather_scatter import transpose

# A row's sums fill eight registers, and a square of the right factor fills half of the first cache.
WIDTH = 8 * LANES
DEPTH = 4096 // WIDTH
ROW, TERMS, SQUARE_SPACE = Block(WIDTH), Block(DEPTH), Block(DEPTH * WIDTH)
# So much of the product stays in the second cache.
BAND_ROWS, BAND_COLUMNS = 256, 256
BAND_SPACE = Block(BAND_ROWS * DEPTH)
MASKS = Block(BAND_ROWS + 1)

PROBES = 16
SHORTEST_SIDE, LEAST_WORK = 32, 1 << 19
MOST_TERMS = 0.68
"""The share of the tile's multiply-adds up to which skipping is the faster."""


@subroutine
def skipping_pays(a: Array, columns: int) -> bool:
    """Judged from stretches along the diagonal of `a`, which may be transposed."""
    height, width = a.shape
    if min(height, width, columns) < SHORTEST_SIDE or height * width * columns < LEAST_WORK:
        return False
    length, terms = min(width, DEPTH), 0
    for probe in range(PROBES):
        row, first = height * probe // PROBES, (width - length) * probe // (PROBES - 1)
        for k in blocks(length, TERMS):
            terms += count_bits(lane_bits(a[row, k + first] != 0))
    padded = (columns + WIDTH - 1) // WIDTH * WIDTH
    return terms * padded <= MOST_TERMS * PROBES * length * columns


@inline
def _pack(square: Array, b: Array, transposed: bool) -> None:
    """Columns past the end are zeros, so that every load is of whole vectors."""
    if transposed:
        for k in range(b.shape[1] if len(b) < WIDTH else 0):
            for j in blocks(WIDTH, ROW):
                square[k, j] = 0.0
        transpose(Part(0, 1), square[: b.shape[1], : len(b)], b)
        return
    for k in range(len(b)):
        for j in blocks(b.shape[1], ROW):
            row = b[k, j]
            for padded in blocks(WIDTH, ROW):
                square[k, padded] = row


@subroutine
def _find_terms(masks: Array, a: Array) -> None:
    """A pass of its own, so that the end of each row's loop is known early."""
    for i in range(len(a)):
        for k in blocks(a.shape[1], TERMS):
            masks[i] = lane_bits(a[i, k] != 0)


@subroutine
def _add_terms(
    c: Array, start: Array, started: bool, a: Array, masks: Array, square: Array
) -> None:
    b = as_matrix(square, DEPTH, WIDTH)
    for j in blocks(c.shape[1], ROW):
        following = masks[0]
        for i in range(len(c)):
            terms, following = following, masks[i + 1]
            total = start[i, j] if started else 0.0
            while terms:
                term = lowest_bit(terms)
                terms &= terms - 1
                for whole in blocks(WIDTH, ROW):
                    total += a[i, term] * b[term, whole]
            c[i, j] = total


@subroutine
def multiply_skipping(
    c: Array,
    start: Array,
    started: bool,
    a: Array,
    a_transposed: bool,
    b: Array,
    b_transposed: bool,
) -> None:
    """c = start + a @ b."""
    (rows, columns), depth = c.shape, len(a) if a_transposed else a.shape[1]
    square, turned = stack(c, SQUARE_SPACE), as_matrix(stack(c, BAND_SPACE), BAND_ROWS, DEPTH)
    masks = stack(words_at(0, 0), MASKS)
    down, across = (rows - 1) // BAND_ROWS + 1, (columns - 1) // BAND_COLUMNS + 1
    for band in range(down * across):
        top, bottom = cut(Part(band // across, down), rows, 8)
        left, right = cut(Part(band % across, across), columns, WIDTH)
        for slab in range((depth + DEPTH - 1) // DEPTH):
            near, far = slab * DEPTH, min(depth, (slab + 1) * DEPTH)
            terms = (
                turned[: bottom - top, : far - near] if a_transposed else a[top:bottom, near:far]
            )
            if a_transposed:
                transpose(Part(0, 1), terms, a[near:, top:])
            _find_terms(masks, terms)
            for block in range((right - left + WIDTH - 1) // WIDTH):
                own = slice(left + block * WIDTH, min(right, left + (block + 1) * WIDTH))
                factor = b[own, near:far] if b_transposed else b[near:far, own]
                _pack(as_matrix(square, DEPTH, WIDTH), factor, b_transposed)
                out = c[top:bottom, own]
                _add_terms(
                    out,
                    out if slab else start[top:, own],
                    started or slab > 0,
                    terms,
                    masks,
                    square,
                )
