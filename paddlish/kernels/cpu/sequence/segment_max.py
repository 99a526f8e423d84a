"""Segment max pooling, alone or fused with a matmul, and its gradients through the argmax.

`argmax` holds each maximum's earliest row. An empty span has the maximum 0 and the argmax -1.
"""

import math

from paddlish.jit.language import (
    Array,
    Bfloat16,
    BlockSize,
    Lanes,
    Out,
    Part,
    Real,
    as_matrix,
    blocks,
    count_trailing_zeros,
    inline,
    kernel,
    lane_bitmask,
    lane_mask,
    lanes,
    splat,
    thread_bounds,
    thread_range,
    where,
)
from paddlish.kernels.cpu.elementwise import CACHE_LINE, WIDE
from paddlish.kernels.cpu.gather_scatter import is_target, row_at, split_targets, thread_spans
from paddlish.kernels.cpu.matmul import TRANSPOSED, GemmSpec, gemm

STRIP = WIDE.size
"""How many columns of a matmul are computed at a time, so that they stay in the cache."""
MASK_LANES = 64
MASK = BlockSize(MASK_LANES)


@inline
def _max_and_argmax(
    x: Array, j: Lanes, spans: Array, i: int, index: Array, terms: int
) -> tuple[Real, Real]:
    """The maximum over span i of the sum over k of strip k of x[index[t, k]], and its t."""
    first, stop = spans[i, 0], spans[i, 1]
    best, best_row = (-math.inf, first) if first < stop else (0.0, -1)
    for t in range(first, stop):
        value = 0.0
        for k in range(terms):
            row = row_at(index, t, k)
            if row >= 0:
                value += x[row, j + k * STRIP]
        is_better = (value > best) | (value != value)  # NaNs propagate.
        best, best_row = where(is_better, value, best), where(is_better, splat(t, value), best_row)
    return best, best_row


@kernel
def segment_max(part: Part, y: Out, argmax: Out, x: Array, spans: Array, index: Array) -> None:
    for i in thread_spans(part, spans):
        for j in blocks(y.shape[1], WIDE):
            y[i, j], argmax[i, j] = _max_and_argmax(x, j, spans, i, index, 1)


@kernel
def segment_max_gradient(part: Part, dx: Out, dy: Array, argmax: Array, index: Array) -> None:
    start, stop = thread_bounds(part, dy.shape[1], CACHE_LINE)
    for i in range(len(dy)):
        for j in range(start, stop):
            row = row_at(index, argmax[i, j], 0) if argmax[i, j] >= 0 else -1
            if row >= 0:
                dx[row, j] += dy[i, j]


@kernel
def matmul_segment_max(
    part: Part,
    y: Out,
    argmax: Out,
    x: Array,
    spans: Array,
    index: Array,
    w_transposed: Array,
    bias: Array,
    workspace: Out,
    rounding: Bfloat16 | None,
) -> None:
    """y = bias + the maxima of gather(x, index) @ w. Each row of x is projected just once.

    Each thread has a strip of `workspace` for every row of x and every block of w.
    """
    x_width, strips = x.shape[1], (y.shape[1] + STRIP - 1) // STRIP
    terms = w_transposed.shape[1] // x_width
    if part.number >= strips:
        return
    projected = as_matrix(workspace[part.number * len(x) * terms * STRIP :], len(x), terms * STRIP)
    for strip in thread_range(Part(part.number, min(part.total, strips)), strips):
        start = strip * STRIP
        width = min(STRIP, y.shape[1] - start)
        for k in range(terms):
            out = projected[:, k * STRIP : k * STRIP + width]
            block = w_transposed[start : start + width, k * x_width : (k + 1) * x_width]
            gemm(Part(0, 1), out, out, x, block, GemmSpec(False, TRANSPOSED, False, rounding))
        for i in range(len(spans)):
            for j in blocks(width, WIDE):
                best, best_row = _max_and_argmax(projected, j, spans, i, index, terms)
                if bias is not None:
                    best = where(best_row >= 0, best + bias[0, j + start], 0.0)
                y[i, j + start], argmax[i, j + start] = best, best_row


@kernel
def argmax_rows(part: Part, rows: Out, dy: Array, argmax: Array, index: Array) -> None:
    """For each block of w in turn, the row of x behind each maximum; -1 if it has no gradient."""
    width = dy.shape[1]
    for i in thread_range(part, len(dy)):
        for column in range(width):
            t = argmax[i, column] if dy[i, column] else -1
            for k in range(rows.shape[1] // width):
                rows[i, k * width + column] = row_at(index, t, k) if t >= 0 else -1


@kernel
def matmul_max_input_gradient(
    part: Part, dx: Out, dy: Array, rows: Array, w_transposed: Array, block: BlockSize
) -> None:
    x_width, width = dx.shape[1], dy.shape[1]
    targets = split_targets(part, len(dx), x_width, 4)
    start, stop = targets.left, targets.right
    for i in range(len(dy)):
        for k in range(rows.shape[1] // width):
            sources, first = rows[i, k * width :], 0
            w = w_transposed[:, k * x_width + start :]
            for at in blocks(width, MASK):
                own = lane_bitmask(lane_mask(at) & is_target(targets, sources[at]))
                while own:
                    column = first + count_trailing_zeros(own)
                    own &= own - 1
                    row, gradient = sources[column], dy[i, column]
                    for j in blocks(stop - start, block):
                        dx[row, j + start] += gradient * w[column, j]
                first += MASK_LANES


@kernel
def matmul_max_weight_gradient(
    part: Part, dw_transposed: Out, dy: Array, rows: Array, x: Array, block: BlockSize
) -> None:
    x_width = x.shape[1]
    for j in blocks(x_width, block):
        for column in thread_range(part, dy.shape[1]):
            for k in range(dw_transposed.shape[1] // x_width):
                total = 0.0
                for i in range(len(dy)):
                    row = rows[i, k * dy.shape[1] + column]
                    if row >= 0:
                        total += dy[i, column] * x[row, j]
                dw_transposed[column, j + k * x_width] = total


@kernel
def matmul_max_bias_gradient(dbias: Out, add: bool, dy: Array, argmax: Array) -> None:
    for j in lanes(dy.shape[1]):
        total = dbias[0, j] if add else 0.0
        for i in range(len(dy)):
            total += where(argmax[i, j] >= 0, dy[i, j], 0.0)
        dbias[0, j] = total
