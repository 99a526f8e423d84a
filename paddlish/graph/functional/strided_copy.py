"""Strided copies within each row (pad, slice, tile), and concatenation of sequences."""

from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Value, apply
from paddlish.kernels.cpu import ragged as kernels

LONG_COPY = 128
"""The length of a contiguous copy beside which a loop's overhead no longer counts."""


def copy(
    x: Value, width: int, length: int, *loops: ops.LoopDim, y_start: int = 0, x_start: int = 0
) -> Value:
    """A `StridedCopy` into rows of `width`. `loops` are at most three, outermost first."""
    kept = [loop for loop in loops if loop.trips != 1]
    while kept and kept[-1].y_stride == kept[-1].x_stride == length:
        length *= kept.pop().trips
    if not kept and length == width == x.width:
        return x
    # Threads split the outer loop. The inner one has the least overhead, but interleaves copies.
    while len(kept) < 3:
        kept.insert(1 if length < LONG_COPY else len(kept), ops.LoopDim(1, 0, 0))
    outer, middle, inner = kept
    return apply(
        ops.StridedCopy((outer, middle, inner), length, y_start, x_start), [x], x.rows, width
    )


def pad(x: Value, shape: tuple[int, int, int], ranges: tuple[range, range, range]) -> Value:
    """Zero-pad each row, an array of `shape`, to `ranges`, which start at 0 or before."""
    lines, pixels, channels = (
        max(0, min(size, at.stop)) for size, at in zip(shape, ranges, strict=True)
    )
    pixel_stride = len(ranges[2])
    line_stride = len(ranges[1]) * pixel_stride
    start = -(ranges[0].start * line_stride + ranges[1].start * pixel_stride + ranges[2].start)
    loops = (
        ops.LoopDim(lines, line_stride, shape[1] * shape[2]),
        ops.LoopDim(pixels, pixel_stride, shape[2]),
    )
    return copy(x, len(ranges[0]) * line_stride, channels, *loops, y_start=start)


def concat_sequences(a: Value, b: Value) -> Value:
    """For each sample, the rows of `a` and then those of `b`, as one flat sequence."""
    spans = [ragged.sequence_spans(x.rows) for x in (a, b)]
    both = ragged.index_op(kernels.concat_spans, spans, spans[0].rows, 2)
    return apply(ops.SequenceConcat(), [a, b, *spans, both], ragged.child_rows(both), a.width)
