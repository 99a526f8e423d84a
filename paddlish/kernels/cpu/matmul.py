"""GEMM: cache blocking and operand packing around a register-tile microkernel, as in BLIS.

Each output is one chain of multiply-adds in order of k, however the work is blocked or threaded.
Only the shapes decide whether it is the sum of several such chains (split-K).
Factors are rounded to bfloat16, if at all, as they are packed.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    TILE_COLUMNS,
    TILE_ROWS,
    TRANSPOSE_TILE,
    Array,
    Bfloat16,
    BlockSize,
    Out,
    Part,
    Shape,
    as_matrix,
    blocks,
    gemm_microkernel,
    inline,
    kernel,
    lane_any,
    lane_sum,
    stack_array,
    subroutine,
    thread_bounds,
    thread_range,
)
from paddlish.kernels.cpu.bfloat16 import terms_per_word, word_count, words_along_rows
from paddlish.kernels.cpu.matmul_pack import PANEL, pack_a, pack_plain, pack_transposed
from paddlish.kernels.cpu.matmul_sparse import gemm_sparse, is_sparse_enough
from paddlish.kernels.cpu.split_k import assign_splits

# A block of b stays in the L2 cache while the rows of a stream past. Large products run near the
# processor's peak, so other block sizes and packing orders gain nothing.
BLOCK_K = 512
BLOCK_COLUMNS = 128
PACKED_B_SPACE = BlockSize(BLOCK_K * BLOCK_COLUMNS)
BLOCK_ROWS = 264
"""The rows in a block of a transposed a, which is packed too."""
PACKED_A_SPACE = BlockSize((BLOCK_K + 1) * BLOCK_ROWS)
MAX_K_UNPACKED_A = 192
# With so few rows, packing b does not pay. It is read in place, in short blocks of k.
SKINNY_ROWS = 12
SKINNY_BLOCK_K = 32
MIN_SPLIT_K = 256
MAX_SPLITS = 16
# Past two splits, each is long enough that adding it up costs one thread about 1%.
LONG_SPLIT_K, SMALL_OUTPUT = 1536, 4096
MAX_DOT_COLUMNS = 4
"""So few columns would leave most of a register tile empty, so `dot_rows` is faster."""
ROUNDED_A_SPACE = BlockSize(TILE_ROWS * BLOCK_K // 2)
# The cost of reading b and a, in rows and columns of the output. Splitting rows is preferred, as
# the layers before and after are split the same way. That does not hold for a weight's gradient.
READING, READING_PACKED, READING_TRANSPOSED = (12, 48), (2, 32), (12, 4)

PLAIN, TRANSPOSED, PACKED = range(3)


class GemmSpec(NamedTuple):
    a_transposed: bool
    b_layout: int
    """PLAIN, TRANSPOSED, or PACKED by `matmul_pack.pack`."""
    has_addend: bool
    """Whether the product is added to `addend`, which may be the output itself."""
    rounding: Bfloat16 | None = None


class Prefetch(NamedTuple):
    """What to prefetch while a block is multiplied."""

    next_a_rows: bool
    """Whether to prefetch the next rows of an a that is not transposed."""
    a: Array
    b: Array
    """With a transposed a, some rows of the next k block of each operand."""


@subroutine
def _leading_zero_rows(a: Array) -> int:
    """How many rows of zeros `a` begins with, as a memory does at its first step."""
    for i in range(len(a)):
        for kk in blocks(a.shape[1], PANEL):
            if lane_any(a[i, kk] != 0):
                return i
    return len(a)


@inline
def _column_parts(parts: int, rows: int, columns: int, reading: tuple[int, int]) -> int:
    """Into how many parts to split the columns, so that threads repeat the least reading."""
    panels = (columns + TILE_COLUMNS - 1) // TILE_COLUMNS
    extra_rows, extra_columns = reading
    best, least = 1, 1 << 62
    for column_parts in range(1, parts + 1):
        if parts % column_parts == 0:
            height = (rows * column_parts + parts - 1) // parts
            width = (panels + column_parts - 1) // column_parts * TILE_COLUMNS
            cost = (height + extra_rows) * (width + extra_columns)
            if cost < least:
                best, least = column_parts, cost
    return best


@inline
def thread_block(
    part: Part, rows: int, columns: int, reading: tuple[int, int]
) -> tuple[int, int, int, int]:
    """The [top, bottom) rows and [first, last) columns of the output that this thread computes."""
    column_parts = _column_parts(part.total, rows, columns, reading)
    top, bottom = thread_bounds(
        Part(part.number // column_parts, part.total // column_parts), rows, 1
    )
    first, last = thread_bounds(
        Part(part.number % column_parts, column_parts), columns, TILE_COLUMNS
    )
    return top, bottom, first, last


@subroutine
def _macrokernel(
    c: Out,
    addend: Array,
    has_addend: bool,
    a: Array,
    a_layout: int,
    b: Array,
    step: int,
    prefetch: Prefetch,
    rounding: Bfloat16 | None,
) -> None:
    """c = addend + a @ b, where `b` is the first of panels that lie `step` apart."""
    panels = c.shape[1] // TILE_COLUMNS
    rows, k, space = len(c), len(b), stack_array(c, ROUNDED_A_SPACE)
    count = (rows + TILE_ROWS - 1) // TILE_ROWS
    for t in range(count):
        top, bottom = t * TILE_ROWS, min(rows, (t + 1) * TILE_ROWS)
        # A last tile of 1 or 2 rows is bound by FMA latency, so it takes rows from the one before.
        if count > 1 and 0 < rows % TILE_ROWS < 3 and a_layout != PACKED:
            top = rows - 4 if t == count - 1 else top
            bottom = rows - 4 if t == count - 2 else bottom
        if a_layout == PLAIN:
            a_block = words_along_rows(space, a[top:bottom], rounding)
            ahead = a[bottom : bottom + TILE_ROWS * prefetch.next_a_rows]
        else:
            a_block = a[t * (k + 1) :] if a_layout == PACKED else a[:, top:]
            later = t * panels - len(prefetch.b)
            ahead = (prefetch.b[t * panels :] if later < 0 else prefetch.a[later:])[:panels]
        out, transposed = c[top:bottom], a_layout != PLAIN
        gemm_microkernel(
            out, addend[top:], has_addend, a_block, transposed, b, step, ahead, rounding
        )


@inline
def _row_slice(x: Array, number: int, total: int) -> Array:
    top, bottom = thread_bounds(Part(number, total), len(x), 1)
    return x[top:bottom]


@subroutine
def _gemm_blocked(
    c: Out, addend: Array, a: Array, b: Array, spec: GemmSpec, k: int, packs_a: bool
) -> None:
    """One thread's part of a GEMM, with the operands sliced to match."""
    (rows, columns), rounding = c.shape, spec.rounding
    terms, words = terms_per_word(rounding), word_count(k, rounding)
    panels = as_matrix(
        stack_array(c, PACKED_B_SPACE), BLOCK_K * BLOCK_COLUMNS // TILE_COLUMNS, TILE_COLUMNS
    )
    strips = as_matrix(
        stack_array(c, PACKED_A_SPACE), (BLOCK_K + 1) * BLOCK_ROWS // TILE_ROWS, TILE_ROWS
    )
    is_skinny = spec.b_layout == PLAIN and rows <= SKINNY_ROWS
    block_k, block_width = SKINNY_BLOCK_K if is_skinny else BLOCK_K, BLOCK_COLUMNS * terms
    # While a stays in the cache, a packed b is best read in longer blocks of k.
    if (
        spec.b_layout == PACKED
        and rows <= BLOCK_ROWS
        and k > BLOCK_K
        and not packs_a
        and terms == 1
    ):
        block_k, block_width = 2 * BLOCK_K, BLOCK_COLUMNS // 2
    k_blocks = max(1, (k + block_k - 1) // block_k)
    for k_block in range(k_blocks):
        k_start, k_stop = thread_bounds(Part(k_block, k_blocks), k, TRANSPOSE_TILE)
        a_block, a_layout = (
            (a[k_start:k_stop], TRANSPOSED) if spec.a_transposed else (a[:, k_start:k_stop], PLAIN)
        )
        if packs_a:
            pack_a(strips, a_block, rounding)
            a_block, a_layout = strips, PACKED
        # The microkernel loads full vectors, which in place must not pass the last row.
        in_place = is_skinny and terms == 1 and (k - k_stop) * columns >= -columns % TILE_COLUMNS
        block_words = word_count(k_stop - k_start, rounding)
        width = columns if in_place else block_width
        count = (columns + width - 1) // width
        # A row is prefetched for the length of a k block, which covers several column blocks.
        blocks_per_prefetch = max(1, (k_stop - k_start) // width)
        next_k_block = slice(k_stop, 2 * k_stop - k_start if spec.b_layout == PLAIN else k_stop)
        for block in range(count):
            first, last = block * width, (block + 1) * width
            b_block, step = panels, block_words * TILE_COLUMNS
            if in_place:
                b_block, step = b[k_start:], TILE_COLUMNS
            elif spec.b_layout == PACKED:
                b_block = b[first // TILE_COLUMNS * words + k_start // terms :]
                step = words * TILE_COLUMNS
            elif spec.b_layout == TRANSPOSED:
                pack_transposed(panels, b[first:last, k_start:k_stop], rounding)
            else:
                pack_plain(panels, b[k_start:k_stop, first:last], rounding)
            out, has_addend = c[:, first:last], spec.has_addend or k_block > 0
            base = out if k_block else addend[:, first:]
            prefetches_rows = rows > BLOCK_ROWS or (block == 0 and spec.b_layout != PACKED)
            lead = block - block % blocks_per_prefetch
            next_b = _row_slice(
                b[next_k_block, lead * width :],
                block - lead,
                min(blocks_per_prefetch, count - lead),
            )
            prefetch = Prefetch(prefetches_rows, _row_slice(a[next_k_block], block, count), next_b)
            _macrokernel(
                out,
                base,
                has_addend,
                a_block,
                a_layout,
                b_block[:block_words],
                step,
                prefetch,
                rounding,
            )


@kernel
def gemm(part: Part, c: Out, addend: Array, a: Array, b: Array, spec: GemmSpec) -> None:
    """c[M, N] = addend + a[M, K] @ b[K, N]."""
    rows, columns = c.shape
    k = a.shape[0] if spec.a_transposed else a.shape[1]
    is_rounded = terms_per_word(spec.rounding) > 1
    is_sparse = spec.b_layout != PACKED and not is_rounded and is_sparse_enough(a, columns)
    reading = READING_PACKED if spec.b_layout == PACKED else READING
    if spec.a_transposed and part.total > 2 and not is_sparse:
        reading = READING_TRANSPOSED
    top, bottom, first, last = thread_block(part, rows, columns, reading)
    if top == bottom or first == last:
        return
    if spec.b_layout == PACKED:
        b_block = b[first // TILE_COLUMNS * word_count(k, spec.rounding) :]
        if not spec.a_transposed and _leading_zero_rows(a) == rows:
            k = 0
    else:
        b_block = b[first:last] if spec.b_layout == TRANSPOSED else b[:, first:last]
    if is_sparse:
        a_block = a[:, top:bottom] if spec.a_transposed else a[top:bottom]
        gemm_sparse(
            c[top:bottom, first:last],
            addend[top:, first:],
            spec.has_addend,
            a_block,
            spec.a_transposed,
            b_block,
            spec.b_layout == TRANSPOSED,
        )
        return
    # Read in place, rows a power of two apart would fall into the same few sets of the cache.
    packing_pays = last - first > TILE_COLUMNS and (
        last - first > BLOCK_COLUMNS or rows % 64 == 0 or k > MAX_K_UNPACKED_A
    )
    packs_a = spec.a_transposed and (packing_pays or is_rounded)
    bands = (bottom - top + BLOCK_ROWS - 1) // BLOCK_ROWS if packs_a else 1
    for band in range(bands):
        band_start, band_stop = thread_bounds(Part(band, bands), bottom - top, TILE_ROWS)
        own_rows = slice(top + band_start, top + band_stop)
        a_block = a[:, own_rows] if spec.a_transposed else a[own_rows]
        _gemm_blocked(
            c[own_rows, first:last], addend[own_rows, first:], a_block, b_block, spec, k, packs_a
        )


@inline
def _split_count(c: Array, partial: Array, k: int) -> int:
    if k < max(2 * len(c), MIN_SPLIT_K):
        return 1
    splits, shortest = 2, MIN_SPLIT_K if len(c) * c.shape[1] <= SMALL_OUTPUT else LONG_SPLIT_K
    while (
        splits < MAX_SPLITS
        and k >= 2 * splits * shortest
        and (2 * splits - 1) * len(c) <= len(partial)
    ):
        splits *= 2
    return splits


@kernel
def gemm_split_k(
    part: Part, c: Out, partial: Out, addend: Array, a: Array, b: Array, spec: GemmSpec
) -> int:
    """addend + a @ b, as c and the partial sums for `add_splits`. Returns 1 if c took all of K.

    Where the operands are larger than the output, it is cheaper to pass the output between threads.
    """
    k = len(b)
    splits = _split_count(c, partial, k)
    zero_rows = _leading_zero_rows(a) if spec.a_transposed else 0
    own_splits, subpart = assign_splits(part, splits)
    for split in own_splits:
        k_start, k_stop = thread_bounds(Part(split, splits), k - zero_rows, TRANSPOSE_TILE)
        k_start, k_stop = k_start + zero_rows, k_stop + zero_rows
        a_block = a[k_start:k_stop] if spec.a_transposed else a[:, k_start:k_stop]
        split_spec = GemmSpec(
            spec.a_transposed, PLAIN, spec.has_addend and split == 0, spec.rounding
        )
        gemm(
            subpart,
            partial[(split - 1) * len(c) : split * len(c)] if split else c,
            addend,
            a_block,
            b[k_start:k_stop],
            split_spec,
        )
    return 1 if splits == 1 else 0


@kernel
def add_splits(part: Part, c: Out, partial: Array, b: Shape) -> None:
    """Add the partial sums of `gemm_split_k` to c, in order."""
    count = _split_count(c, partial, len(b)) - 1
    for i in thread_range(part, len(c)):
        for j in blocks(c.shape[1], PANEL):
            total = c[i, j]
            for split in range(count):
                total += partial[split * len(c) + i, j]
            c[i, j] = total


@kernel
def dot_rows(part: Part, c: Out, addend: Array, a: Array, b: Array) -> None:
    """c[M, N] = addend + a[M, K] @ b[N, K].T, for an N of up to MAX_DOT_COLUMNS."""
    for i in thread_range(part, len(c)):
        for n in range(len(b)):
            total = 0.0
            for j in blocks(b.shape[1], PANEL):
                total += a[i, j] * b[n, j]
            c[i, n] = lane_sum(total) if addend is None else addend[i, n] + lane_sum(total)
