"""GEMM that skips the zeros of a (activation sparsity), as from ReLU, dropout and many images.

The nonzero terms are added in the same order as by the dense microkernel, so results are the same.
"""

from paddlish.jit.intrinsics import words_at
from paddlish.jit.language import (
    Array,
    BlockSize,
    Out,
    Part,
    as_matrix,
    blocks,
    count_trailing_zeros,
    inline,
    lane_bitmask,
    popcount,
    stack_array,
    subroutine,
    thread_bounds,
)
from paddlish.jit.target import LANES
from paddlish.kernels.cpu.gather_scatter import transpose

# A row's accumulators fill eight registers, and a block of b fills half of the L1 cache.
BLOCK_COLUMNS = 8 * LANES
BLOCK_K = 4096 // BLOCK_COLUMNS
ROW, K_LANES, PACKED_B_SPACE = (
    BlockSize(BLOCK_COLUMNS),
    BlockSize(BLOCK_K),
    BlockSize(BLOCK_K * BLOCK_COLUMNS),
)
# A band of the output of this size stays in the L2 cache.
BAND_ROWS, BAND_COLUMNS = 256, 256
BAND_SPACE = BlockSize(BAND_ROWS * BLOCK_K)
MASKS = BlockSize(BAND_ROWS + 1)

PROBES = 16
MIN_SIDE, MIN_MULTIPLY_ADDS = 32, 1 << 19
MAX_DENSITY = 0.68
"""The fraction of the dense multiply-adds up to which skipping zeros is faster."""


@subroutine
def is_sparse_enough(a: Array, columns: int) -> bool:
    """Whether skipping zeros is faster, from probes along the diagonal of `a` or its transpose."""
    height, width = a.shape
    if min(height, width, columns) < MIN_SIDE or height * width * columns < MIN_MULTIPLY_ADDS:
        return False
    length, nonzeros = min(width, BLOCK_K), 0
    for probe in range(PROBES):
        row, first = height * probe // PROBES, (width - length) * probe // (PROBES - 1)
        for kk in blocks(length, K_LANES):
            nonzeros += popcount(lane_bitmask(a[row, kk + first] != 0))
    padded = (columns + BLOCK_COLUMNS - 1) // BLOCK_COLUMNS * BLOCK_COLUMNS
    return nonzeros * padded <= MAX_DENSITY * PROBES * length * columns


@inline
def _pack(packed_b: Array, b: Array, transposed: bool) -> None:
    """Columns past the end are zeros, so that every load is of full vectors."""
    if transposed:
        for kk in range(b.shape[1] if len(b) < BLOCK_COLUMNS else 0):
            for j in blocks(BLOCK_COLUMNS, ROW):
                packed_b[kk, j] = 0.0
        transpose(Part(0, 1), packed_b[: b.shape[1], : len(b)], b)
        return
    for kk in range(len(b)):
        for j in blocks(b.shape[1], ROW):
            row = b[kk, j]
            for padded in blocks(BLOCK_COLUMNS, ROW):
                packed_b[kk, padded] = row


@subroutine
def _mask_nonzeros(masks: Out, a: Array) -> None:
    """A bit mask of each row's nonzeros. As a separate pass, it gives trip counts early."""
    for i in range(len(a)):
        for kk in blocks(a.shape[1], K_LANES):
            masks[i] = lane_bitmask(a[i, kk] != 0)


@subroutine
def _sparse_microkernel(
    c: Out, addend: Array, has_addend: bool, a: Array, masks: Array, packed_b: Array
) -> None:
    b = as_matrix(packed_b, BLOCK_K, BLOCK_COLUMNS)
    for j in blocks(c.shape[1], ROW):
        next_mask = masks[0]
        for i in range(len(c)):
            nonzeros, next_mask = next_mask, masks[i + 1]
            total = addend[i, j] if has_addend else 0.0
            while nonzeros:
                column = count_trailing_zeros(nonzeros)
                nonzeros &= nonzeros - 1
                for lane in blocks(BLOCK_COLUMNS, ROW):
                    total += a[i, column] * b[column, lane]
            c[i, j] = total


@subroutine
def gemm_sparse(
    c: Out,
    addend: Array,
    has_addend: bool,
    a: Array,
    a_transposed: bool,
    b: Array,
    b_transposed: bool,
) -> None:
    """c[M, N] = addend + a[M, K] @ b[K, N]."""
    (rows, columns), k = c.shape, len(a) if a_transposed else a.shape[1]
    packed_b, transposed_a = (
        stack_array(c, PACKED_B_SPACE),
        as_matrix(stack_array(c, BAND_SPACE), BAND_ROWS, BLOCK_K),
    )
    masks = stack_array(words_at(0, 0), MASKS)
    row_bands, column_bands = (rows - 1) // BAND_ROWS + 1, (columns - 1) // BAND_COLUMNS + 1
    for band in range(row_bands * column_bands):
        top, bottom = thread_bounds(Part(band // column_bands, row_bands), rows, 8)
        left, right = thread_bounds(Part(band % column_bands, column_bands), columns, BLOCK_COLUMNS)
        for k_block in range((k + BLOCK_K - 1) // BLOCK_K):
            k_start, k_stop = k_block * BLOCK_K, min(k, (k_block + 1) * BLOCK_K)
            if a_transposed:
                a_block = transposed_a[: bottom - top, : k_stop - k_start]
                transpose(Part(0, 1), a_block, a[k_start:, top:])
            else:
                a_block = a[top:bottom, k_start:k_stop]
            _mask_nonzeros(masks, a_block)
            for block in range((right - left + BLOCK_COLUMNS - 1) // BLOCK_COLUMNS):
                own_columns = slice(
                    left + block * BLOCK_COLUMNS, min(right, left + (block + 1) * BLOCK_COLUMNS)
                )
                b_block = (
                    b[own_columns, k_start:k_stop]
                    if b_transposed
                    else b[k_start:k_stop, own_columns]
                )
                _pack(as_matrix(packed_b, BLOCK_K, BLOCK_COLUMNS), b_block, b_transposed)
                out = c[top:bottom, own_columns]
                _sparse_microkernel(
                    out,
                    out if k_block else addend[top:, own_columns],
                    has_addend or k_block > 0,
                    a_block,
                    masks,
                    packed_b,
                )
