"""Matrix products on a register tile.

Each output is one chain of multiply-adds in order of depth, however the work is blocked or shared.
Only the shapes decide whether it is the sum of two such chains.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    SQUARE,
    TILE_COLUMNS,
    TILE_ROWS,
    Array,
    Block,
    Part,
    any_lane,
    as_matrix,
    blocks,
    cut,
    inline,
    kernel,
    lane_sum,
    share,
    stack,
    subroutine,
    tiles,
    transpose_square,
)
from paddlish.kernels.cpu.matmul_sparse import multiply_skipping, skipping_pays
from paddlish.kernels.cpu.split_k import take_halves

# A block of the right factor stays in the second-level cache while rows of the left pass by.
BLOCK_DEPTH = 512
BLOCK_COLUMNS = 128
RIGHT_SPACE = Block(BLOCK_DEPTH * BLOCK_COLUMNS)
BLOCK_ROWS = 264
"""Of a transposed left factor, which is packed too."""
LEFT_SPACE = Block((BLOCK_DEPTH + 1) * BLOCK_ROWS)
DEEPEST_IN_PLACE = 192
# So few rows do not repay the packing of the right factor. It is read in place, in thin slabs.
LOW_ROWS = 12
LOW_DEPTH = 32
SHALLOWEST_HALVED = 256
FEW_COLUMNS = 4
"""So few would leave most of a tile empty."""
PANEL = Block(TILE_COLUMNS)
STRIP = Block(SQUARE)

PLAIN, TRANSPOSED, PACKED = range(3)


class Product(NamedTuple):
    left_transposed: bool
    right_form: int
    """PLAIN, TRANSPOSED, or PACKED by `pack`."""
    started: bool
    """Whether the product is added to `start`, which may be the output itself."""


class Wanted(NamedTuple):
    """What to bring from memory while a block is multiplied."""

    own_rows: bool
    """The coming rows of a plain left factor."""
    left: Array
    right: Array
    """With a transposed left factor, some rows of the next slab of each."""


def packed_rows(depth: int, columns: int) -> int:
    """The height of a packed matrix. Its width is TILE_COLUMNS."""
    return depth * -(-columns // TILE_COLUMNS)


@subroutine
def _pack_plain(panels: Array, b: Array) -> None:
    depth, columns = b.shape
    whole = columns // TILE_COLUMNS
    for band in range((depth + SQUARE - 1) // SQUARE):
        for p in range(whole):
            for k in range(band * SQUARE, min(depth, (band + 1) * SQUARE)):
                for j in blocks(TILE_COLUMNS, PANEL):
                    panels[p * depth + k, j] = b[k, j + p * TILE_COLUMNS]
    if whole * TILE_COLUMNS < columns:
        for k in range(depth):
            for j in blocks(columns - whole * TILE_COLUMNS, PANEL):
                rest = b[k, j + whole * TILE_COLUMNS]
                for padded in blocks(TILE_COLUMNS, PANEL):
                    panels[whole * depth + k, padded] = rest


@subroutine
def _pack_transposed(panels: Array, b: Array) -> None:
    columns, depth = b.shape
    for strip in range((columns + TILE_COLUMNS - 1) // TILE_COLUMNS * TILE_COLUMNS // SQUARE):
        first = strip * SQUARE
        out = panels[first // TILE_COLUMNS * depth :, first % TILE_COLUMNS :]
        squares = depth // SQUARE if first + SQUARE <= columns else 0
        for square in range(squares):
            transpose_square(out[square * SQUARE :], b[first:, square * SQUARE :])
        for k in range(squares * SQUARE, depth):
            for j in range(SQUARE):
                out[k, j] = b[first + j, k] if first + j < columns else 0


@kernel
def pack(part: Part, panels: Array, b: Array, transposed: bool) -> None:
    """Cut b, or its transpose, into panels of TILE_COLUMNS, padded with zeros and stacked."""
    depth, columns = (b.shape[1], b.shape[0]) if transposed else b.shape
    for p in share(part, (columns + TILE_COLUMNS - 1) // TILE_COLUMNS):
        first = p * TILE_COLUMNS
        if transposed:
            _pack_transposed(panels[p * depth :], b[first : first + TILE_COLUMNS])
        else:
            _pack_plain(panels[p * depth :], b[:, first : first + TILE_COLUMNS])


@subroutine
def _blank_rows(a: Array) -> int:
    """How many rows of zeros `a` begins with, as a memory does at its first step."""
    for i in range(len(a)):
        for k in blocks(a.shape[1], PANEL):
            if any_lane(a[i, k] != 0):
                return i
    return len(a)


@inline
def _column_parts(parts: int, rows: int, columns: int, packs: bool) -> int:
    """Into how many parts to cut the columns, so that threads repeat the least reading."""
    panels = (columns + TILE_COLUMNS - 1) // TILE_COLUMNS
    # What it costs to bring in the right and the left factor, in rows and columns of the product.
    # Rows are the better cut: the layers before and after are cut the same way.
    extra_rows, extra_columns = (12, 48) if packs else (2, 32)
    best, least = 1, 1 << 62
    for across in range(1, parts + 1):
        if parts % across == 0:
            height = (rows * across + parts - 1) // parts
            width = (panels + across - 1) // across * TILE_COLUMNS
            cost = (height + extra_rows) * (width + extra_columns)
            if cost < least:
                best, least = across, cost
    return best


@subroutine
def _pack_left(strips: Array, a: Array) -> None:
    """Cut a transposed left factor into strips of TILE_ROWS columns, each contiguous."""
    depth, rows = a.shape
    for band in range((depth + SQUARE - 1) // SQUARE):
        for t in range((rows + TILE_ROWS - 1) // TILE_ROWS):
            strip = as_matrix(strips[t * (depth + 1)], 1, (depth + 1) * TILE_ROWS)[0]
            for j in blocks(min(rows - t * TILE_ROWS, SQUARE), STRIP):
                for k in range(band * SQUARE, min(depth, (band + 1) * SQUARE)):
                    column = a[k, j + t * TILE_ROWS]
                    for padded in blocks(SQUARE, STRIP):  # The next row overwrites the excess.
                        strip[padded + k * TILE_ROWS] = column


@subroutine
def _multiply_block(
    c: Array,
    start: Array,
    started: bool,
    a: Array,
    a_form: int,
    b: Array,
    step: int,
    wanted: Wanted,
) -> None:
    """c = start + a @ b, where `b` is the first of panels that lie `step` apart."""
    each = c.shape[1] // TILE_COLUMNS
    rows, depth = len(c), len(b)
    count = (rows + TILE_ROWS - 1) // TILE_ROWS
    for t in range(count):
        top, bottom = t * TILE_ROWS, min(rows, (t + 1) * TILE_ROWS)
        # A last tile of few rows would wait on its own sums, so it borrows some.
        if count > 1 and 0 < rows % TILE_ROWS < 3 and a_form != PACKED:
            top = rows - 4 if t == count - 1 else top
            bottom = rows - 4 if t == count - 2 else bottom
        if a_form == PLAIN:
            left, ahead = a[top:], a[bottom : bottom + TILE_ROWS * wanted.own_rows]
        else:
            left = a[t * (depth + 1) :] if a_form == PACKED else a[:, top:]
            later = t * each - len(wanted.right)
            ahead = (wanted.right[t * each :] if later < 0 else wanted.left[later:])[:each]
        tiles(c[top:bottom], start[top:], started, left, a_form != PLAIN, b, step, ahead)


@inline
def _share_of(x: Array, number: int, total: int) -> Array:
    top, bottom = cut(Part(number, total), len(x), 1)
    return x[top:bottom]


@subroutine
def _multiply_own(
    c: Array, start: Array, a: Array, b: Array, how: Product, depth: int, packs_left: bool
) -> None:
    """One thread's piece of a product, with the factors cut to match."""
    rows, columns = c.shape
    panels = as_matrix(
        stack(c, RIGHT_SPACE), BLOCK_DEPTH * BLOCK_COLUMNS // TILE_COLUMNS, TILE_COLUMNS
    )
    strips = as_matrix(stack(c, LEFT_SPACE), (BLOCK_DEPTH + 1) * BLOCK_ROWS // TILE_ROWS, TILE_ROWS)
    is_low = how.right_form == PLAIN and rows <= LOW_ROWS
    slab_depth, block_width = LOW_DEPTH if is_low else BLOCK_DEPTH, BLOCK_COLUMNS
    # With the left factor at hand, a packed right one is best read in longer runs.
    if how.right_form == PACKED and rows <= BLOCK_ROWS and depth > BLOCK_DEPTH and not packs_left:
        slab_depth, block_width = 2 * BLOCK_DEPTH, BLOCK_COLUMNS // 2
    slabs = max(1, (depth + slab_depth - 1) // slab_depth)
    for slab in range(slabs):
        near, far = cut(Part(slab, slabs), depth, SQUARE)
        left, form = (a[near:far], TRANSPOSED) if how.left_transposed else (a[:, near:far], PLAIN)
        if packs_left:
            _pack_left(strips, left)
            left, form = strips, PACKED
        # Tiles read whole vectors, which in place must not run past the last row.
        in_place = is_low and (depth - far) * columns >= -columns % TILE_COLUMNS
        width = columns if in_place else block_width
        count = (columns + width - 1) // width
        # A row is fetched for the length of a slab, which covers several blocks.
        together = max(1, (far - near) // width)
        next_slab = slice(far, 2 * far - near if how.right_form == PLAIN else far)
        for block in range(count):
            first, last = block * width, (block + 1) * width
            right, step = panels, (far - near) * TILE_COLUMNS
            if in_place:
                right, step = b[near:], TILE_COLUMNS
            elif how.right_form == PACKED:
                right, step = b[first // TILE_COLUMNS * depth + near :], depth * TILE_COLUMNS
            elif how.right_form == TRANSPOSED:
                _pack_transposed(panels, b[first:last, near:far])
            else:
                _pack_plain(panels, b[near:far, first:last])
            out, started = c[:, first:last], how.started or slab > 0
            base = out if slab else start[:, first:]
            is_far = rows > BLOCK_ROWS or (block == 0 and how.right_form != PACKED)
            lead = block - block % together
            next_b = _share_of(
                b[next_slab, lead * width :], block - lead, min(together, count - lead)
            )
            wanted = Wanted(is_far, _share_of(a[next_slab], block, count), next_b)
            _multiply_block(out, base, started, left, form, right[: far - near], step, wanted)


@kernel
def multiply(part: Part, c: Array, start: Array, a: Array, b: Array, how: Product) -> None:
    """c[M, N] = start + a[M, K] @ b[K, N]."""
    rows, columns = c.shape
    depth = a.shape[0] if how.left_transposed else a.shape[1]
    across = _column_parts(part.total, rows, columns, how.right_form != PACKED)
    top, bottom = cut(Part(part.number // across, part.total // across), rows, 1)
    first, last = cut(Part(part.number % across, across), columns, TILE_COLUMNS)
    if top == bottom or first == last:
        return
    if how.right_form == PACKED:
        right = b[first // TILE_COLUMNS * depth :]
        if not how.left_transposed and _blank_rows(a) == rows:
            depth = 0
    else:
        right = b[first:last] if how.right_form == TRANSPOSED else b[:, first:last]
    if how.right_form != PACKED and skipping_pays(a, columns):
        left = a[:, top:bottom] if how.left_transposed else a[top:bottom]
        multiply_skipping(
            c[top:bottom, first:last],
            start[top:, first:],
            how.started,
            left,
            how.left_transposed,
            right,
            how.right_form == TRANSPOSED,
        )
        return
    # Read in place, rows a power of two apart would fall into the same few sets of the cache.
    packs_left = (
        how.left_transposed
        and last - first > TILE_COLUMNS
        and (last - first > BLOCK_COLUMNS or rows % 64 == 0 or depth > DEEPEST_IN_PLACE)
    )
    bands = (bottom - top + BLOCK_ROWS - 1) // BLOCK_ROWS if packs_left else 1
    for band in range(bands):
        high, low = cut(Part(band, bands), bottom - top, TILE_ROWS)
        own = slice(top + high, top + low)
        left = a[:, own] if how.left_transposed else a[own]
        _multiply_own(c[own, first:last], start[own, first:], left, right, how, depth, packs_left)


@kernel
def multiply_halves(
    part: Part, c: Array, rest: Array, start: Array, a: Array, b: Array, how: Product
) -> int:
    """c + rest = start + a @ b, each from half of the depth. Returns 1 if c took all of it.

    Where the factors are larger than the product, it costs less to pass that between threads.
    """
    depth = len(b)
    halves = 2 if depth >= max(2 * len(c), SHALLOWEST_HALVED) else 1
    blank = _blank_rows(a) if how.left_transposed else 0
    own, member = take_halves(part, halves)
    for half in own:
        near, far = cut(Part(half, halves), depth - blank, SQUARE)
        near, far = near + blank, far + blank
        left = a[near:far] if how.left_transposed else a[:, near:far]
        form = Product(how.left_transposed, PLAIN, how.started and half == 0)
        multiply(member, rest[: len(c)] if half else c, start, left, b[near:far], form)
    return 2 - halves


@kernel
def dot_rows(part: Part, c: Array, start: Array, a: Array, b: Array) -> None:
    """c[M, N] = start + a[M, K] @ b[N, K].T, for an N of up to FEW_COLUMNS."""
    for i in share(part, len(c)):
        for n in range(len(b)):
            total = 0.0
            for j in blocks(b.shape[1], PANEL):
                total += a[i, j] * b[n, j]
            c[i, n] = lane_sum(total) if start is None else start[i, n] + lane_sum(total)
