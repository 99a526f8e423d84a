"""A persistent RNN kernel: in one launch, each thread block takes a sample through all its steps.

The block's warps divide each `lanes` loop among them, and synchronise between the calls of a step.
"""

from typing import Any, NamedTuple

from paddlish.jit.cuda.retarget import slice_arguments, sync_threads
from paddlish.jit.language import (
    Array,
    Formula,
    Out,
    Part,
    Shape,
    inline,
    kernel,
    lane_indices,
    lane_max,
    lanes,
    thread_range,
)

UNROLL = 16
"""How many weight loads a thread keeps in flight."""


class StepCalls(NamedTuple):
    """The kernel calls of one time step, as a linked list."""

    call: Formula
    arguments: tuple[Any, ...]
    rest: "StepCalls | None"


@inline
def _run_step(body: Any, row: int, sample: int) -> None:
    if body is not None:
        body.call(*slice_arguments(body.arguments, Part(0, 1), row, sample))
        sync_threads()
        _run_step(body.rest, row, sample)


@kernel
def run_recurrence(part: Part, body: StepCalls, spans: Array, rows: Array, backward: bool) -> None:
    """Run `body` on each row of each sample, in time order or, if `backward`, in reverse."""
    for sample in thread_range(part, len(spans)):
        first, stop = spans[sample, 0], spans[sample, 1]
        for t in range(first, stop):
            _run_step(body, rows[first + stop - 1 - t if backward else t, 0], sample)


@kernel
def list_rows(rows: Out, spans: Array, limits: Array, steps: Array, segment_ids: Array) -> None:
    """Fill each sample's span of `rows` with its row numbers, in time order."""
    for t in range(limits[1]):
        for row in range(steps[limits[0] + t, 0], steps[limits[0] + t, 1]):
            rows[spans[segment_ids[row, 0], 0] + t, 0] = row


@kernel
def has_more_samples(spans: Shape, limit: int) -> int:
    return 1 if len(spans) > limit else 0


@kernel
def gemv_split_k(part: Part, partials: Out, a: Array, b: Array) -> None:
    """Split-K GEMV: the p-th partial is a[0, K] @ b[K], where K is the p-th range of k.

    The partials lie side by side in one row. If there are several, b's width is a multiple of a
    warp.
    """
    k_size, width = b.shape
    for j in lanes(partials.shape[1]):
        partial = min(lane_max(lane_indices(j)), partials.shape[1] - 1) // width
        k_range = thread_range(Part(partial, partials.shape[1] // width), k_size)
        column, k, total = j + -partial * width, k_range.start, 0.0
        while k + UNROLL <= k_range.stop:
            for ahead in range(UNROLL):
                total += a[0, k + ahead] * b[k + ahead, column]
            k += UNROLL
        for last in range(k, k_range.stop):
            total += a[0, last] * b[last, column]
        partials[0, j] = total


@kernel
def reduce_split_k(part: Part, c: Out, addend: Array, has_addend: bool, partials: Array) -> None:
    """c[0] = (addend[0] if has_addend else 0) + the sum of the partials."""
    for j in lanes(c.shape[1]):
        total = addend[0, j] if has_addend else 0.0
        for partial in range(partials.shape[1] // c.shape[1]):
            total += partials[0, j + partial * c.shape[1]]
        c[0, j] = total
